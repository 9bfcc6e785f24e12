//! Which of our tools may run, and which files may be read as skills or edited.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::fs::File;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::ValueEnum;
use globset::{GlobBuilder, GlobMatcher};
use jiff::Timestamp;
use nbs_actors::spec;
use nbs_actors::studio::user_dir;
use nbs_store::file;
use serde::{Deserialize, Serialize};

use super::delegation::Mandate;
use super::settings::{Mode, Settings};

/// They only read, or keep the agent's own books.
pub const HARMLESS: [&str; 6] =
    ["recall", "inbox_read", "inbox_mark", "session_note", "document_read", "reminder_list"];
const MAX_BYTES: usize = 256 << 10;
const MAX_PATTERN: usize = 1024;

/// What lasts from one session to the next. An empty list of patterns restricts nothing.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    pub allow_tools: BTreeSet<String>,
    pub deny_tools: BTreeSet<String>,
    pub skill_trust: Trust,
    pub allow_skills: Patterns,
    pub read_paths: Patterns,
    pub write_paths: Patterns,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Trust {
    #[default]
    All,
    TrustedOnly,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Patterns(pub BTreeSet<String>);

/// It is read for each decision, so what one session denies holds in the others at once.
pub struct PolicyFile(pub PathBuf);

/// The uses that are left of each grant.
#[derive(Default)]
pub struct Grants(pub BTreeMap<String, u32>);

#[derive(Debug, PartialEq)]
pub enum Ruling {
    Allow,
    Ask,
    Refuse(String),
}

impl Policy {
    /// Spends a use of a grant, if nothing else allows the call. A denial beats everything, and on
    /// a delegated task only the token counts.
    pub fn rule(
        &self,
        tool: &str,
        settings: &Settings,
        grants: &mut Grants,
        mandate: Option<&Mandate>,
    ) -> Ruling {
        if let Err(denial) = self.tolerate(tool) {
            return Ruling::Refuse(denial.to_string());
        }
        if let Some(mandate) = mandate {
            return match mandate.covers(tool, Timestamp::now()) {
                true => Ruling::Allow,
                false => Ruling::Refuse(format!("`{tool}` is outside this task's delegation")),
            };
        }
        let is_allowed = settings.mode == Mode::Privileged
            || HARMLESS.contains(&tool)
            || self.allow_tools.contains(tool)
            || settings.granted.contains(tool)
            || grants.spend(tool);
        if is_allowed { Ruling::Allow } else { Ruling::Ask }
    }

    /// Fails if it is denied.
    pub fn tolerate(&self, tool: &str) -> anyhow::Result<()> {
        let is_denied = self.deny_tools.contains(tool);
        anyhow::ensure!(
            !is_denied,
            "the tool policy denies `{tool}`\nhelp: /allow {tool} undoes that"
        );
        Ok(())
    }

    pub fn allow(&mut self, tool: &str) {
        self.deny_tools.remove(tool);
        self.allow_tools.insert(tool.into());
    }

    pub fn deny(&mut self, tool: &str) {
        self.allow_tools.remove(tool);
        self.deny_tools.insert(tool.into());
    }
}

impl Grants {
    fn spend(&mut self, tool: &str) -> bool {
        let is_granted = self.0.get_mut(tool).map(|uses| *uses -= 1).is_some();
        self.0.retain(|_, uses| *uses > 0);
        is_granted
    }
}

impl Patterns {
    pub fn admit(&self, name: impl AsRef<Path>) -> bool {
        self.0.is_empty() || self.0.iter().any(|it| matcher(it).is_ok_and(|it| it.is_match(&name)))
    }

    /// By where it leads, so that neither `..` nor a link gets around them.
    pub fn admit_file(&self, path: &Path) -> bool {
        self.0.is_empty() || resolved(path).is_some_and(|path| self.admit(path))
    }
}

impl PolicyFile {
    pub fn locate() -> anyhow::Result<Self> {
        match env::var_os("INK_TOOL_POLICY_PATH").filter(|path| !path.is_empty()) {
            Some(path) => Ok(Self(std::path::absolute(path)?)),
            None => Ok(Self(user_dir()?.join("security/tool-policy.json"))),
        }
    }

    pub fn load(&self) -> anyhow::Result<Policy> {
        let load = || {
            if !self.0.try_exists()? {
                return Ok(Policy::default());
            }
            let text = spec::read_text(&self.0, MAX_BYTES).map_err(|why| anyhow!("it {why}"))?;
            let text = text.trim_start_matches('\u{feff}').trim();
            let policy: Policy = serde_json::from_str(if text.is_empty() { "{}" } else { text })?;
            let lists = [&policy.allow_skills, &policy.read_paths, &policy.write_paths];
            lists.iter().flat_map(|list| &list.0).try_for_each(|it| matcher(it).map(drop))?;
            // A denial of `Forget` would deny nothing.
            let is_name = |it: &&String| it.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
            match policy.allow_tools.union(&policy.deny_tools).find(|it| !is_name(it)) {
                Some(tool) => Err(anyhow!("{tool:?} is no tool's name, such as \"inbox_send\"")),
                None => anyhow::Ok(policy),
            }
        };
        load().map_err(|error| {
            anyhow!("cannot use {}: {error:#}\nhelp: correct it, or remove it", self.0.display())
        })
    }

    /// Under a lock, as other sessions change it too.
    pub fn change(&self, change: impl FnOnce(&mut Policy)) -> anyhow::Result<()> {
        let (path, fault) = (resolved(&self.0), || format!("cannot write {}", self.0.display()));
        let path = path.with_context(fault)?;
        let dir = path.with_file_name("");
        let lock = file::create_dirs(&dir).and_then(|()| File::open(dir));
        let _lock = lock.and_then(|it| it.lock().map(|()| it)).with_context(fault)?;
        let mut policy = self.load()?;
        change(&mut policy);
        let text = serde_json::to_string_pretty(&policy)? + "\n";
        file::replace(&path, text.as_bytes()).with_context(fault)
    }
}

/// `*` stays within a directory, and `**` does not.
pub fn matcher(pattern: &str) -> anyhow::Result<GlobMatcher> {
    anyhow::ensure!(pattern.len() <= MAX_PATTERN, "a pattern may have {MAX_PATTERN} bytes");
    Ok(GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher())
}

/// A pattern for paths, such that it means the same from any directory.
pub fn anchored(pattern: &str) -> anyhow::Result<String> {
    let (base, rest) = match pattern.strip_prefix("~/") {
        Some(rest) => (env::home_dir().context("there is no home directory")?, rest),
        None => (env::current_dir()?, pattern),
    };
    let is_literal = |part: &&Path| !part.to_string_lossy().contains(['*', '?', '[', '{', '\\']);
    let stem = Path::new(rest).ancestors().find(is_literal).unwrap_or(Path::new(""));
    let dir =
        resolved(&base.join(stem)).context("it leads nowhere\nhelp: write it without `..`")?;
    let mut whole = PathBuf::from(globset::escape(&dir.to_string_lossy()));
    whole.extend(Path::new(rest).strip_prefix(stem)?);
    Ok(whole.to_string_lossy().into())
}

/// With links followed as far as it exists. `None` for a broken link, or a `..` beyond that.
fn resolved(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|it| it.symlink_metadata().is_ok())?;
    let (mut real, rest) = (existing.canonicalize().ok()?, path.strip_prefix(existing).ok()?);
    real.extend(rest);
    rest.components().all(|part| part != Component::ParentDir).then_some(real)
}
