//! The settings of the agents' CLIs in a project. They are the user's files, and we add to them.

pub mod hooks;
mod json;
pub mod mcp;
pub mod rules;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use nbs_actors::spec::Cli;
use nbs_actors::studio::{BACKENDS, Git, IdentityFile, Repo, read_text, write_local};
use nbs_store::file;
use nbs_store::text::printable;

use json::Json;

const CLAUDE: &str = ".claude/settings.local.json";
const GEMINI: &str = ".gemini/settings.json";

/// A project's top directory, with the changes that are planned there.
///
/// Nothing is written before [`save`](Self::save), so a file that cannot be parsed stops it all.
pub struct Site {
    pub dir: PathBuf,
    kind: Kind,
    /// By relative path. `None` removes the file.
    planned: BTreeMap<String, Option<String>>,
    /// The main worktree, if this is another.
    main: Option<Box<Site>>,
}

#[derive(PartialEq)]
enum Kind {
    OutsideGit,
    Main,
    /// We are here for a linked worktree, and change no file that git tracks.
    Linked,
}

impl Site {
    pub fn here() -> anyhow::Result<Self> {
        Self::around(&env::current_dir()?)
    }

    pub fn around(dir: &Path) -> anyhow::Result<Self> {
        let (dir, kind) = match Git(dir).root() {
            Ok(root) if root.join(".git").is_file() => (root, Kind::Linked),
            Ok(root) => (root, Kind::Main),
            Err(_) => (dir.into(), Kind::OutsideGit),
        };
        let site = |dir, kind, main| Self { dir, kind, planned: BTreeMap::new(), main };
        let main = (kind == Kind::Linked).then(|| Repo::around(&dir)).transpose()?;
        let main = main.map(|repo| repo.main).filter(|it| it.path.join(".git").is_dir());
        Ok(site(dir, kind, main.map(|it| Box::new(site(it.path, Kind::Linked, None)))))
    }

    /// Codex takes every worktree's hooks from the main one.
    fn for_hooks_of(&mut self, cli: &Cli) -> &mut Self {
        match (cli, self.main.is_some()) {
            (Cli::Codex, true) => self.main.as_mut().expect("it was just seen"),
            _ => self,
        }
    }

    /// The identity file's, or else the first that has settings here, or else Claude Code.
    pub fn backend(&self) -> anyhow::Result<Cli> {
        let named = IdentityFile::load(&self.dir)?.map(|it| it.cli()).transpose()?.flatten();
        // `.codex` itself may be there only for a studio's hooks.
        let signs = [".claude", ".codex/config.toml", ".gemini"];
        let seen = || {
            backends().zip(signs).find_map(|(cli, it)| self.dir.join(it).exists().then_some(cli))
        };
        Ok(named.or_else(seen).unwrap_or(Cli::Claude))
    }

    pub fn read(&self, file: &str) -> anyhow::Result<Option<String>> {
        self.planned.get(file).cloned().map_or_else(|| read_text(&self.dir.join(file)), Ok)
    }

    /// Returns whether the file will have this text.
    pub fn plan(&mut self, file: &str, text: Option<String>) -> anyhow::Result<bool> {
        if self.read(file)? == text {
            return Ok(true);
        }
        // An agent's `git commit -a` would take our change with it.
        if self.kind == Kind::Linked && self.tracks(file) {
            let path = self.dir.join(file);
            warn(format_args!(
                "{} is left alone, as git tracks it; `sb` does not need it",
                path.display()
            ));
            return Ok(false);
        }
        self.planned.insert(file.into(), text);
        Ok(true)
    }

    fn json(&self, file: &str) -> anyhow::Result<Json> {
        Json::parse(self.dir.join(file), &self.read(file)?.unwrap_or_default())
    }

    /// A file that had nothing but our entries goes with them.
    fn plan_json(&mut self, file: &str, json: &Json) -> anyhow::Result<bool> {
        if !json.is_changed() {
            return Ok(true);
        }
        let is_spent = json.is_blank() && !self.tracks(file) && !self.dir.join(file).is_symlink();
        self.plan(file, (!is_spent).then(|| json.to_string()))
    }

    fn tracks(&self, file: &str) -> bool {
        self.kind != Kind::OutsideGit && Git(&self.dir).tracks(file)
    }

    pub fn save(&mut self) -> anyhow::Result<()> {
        for (file, text) in std::mem::take(&mut self.planned) {
            let path = self.dir.join(&file);
            let Some(text) = text else {
                fs::remove_file(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
                continue;
            };
            if file.starts_with(".ink/") {
                write_local(&path, &text)?;
                continue;
            }
            if self.tracks(&file) {
                warn(format_args!("git tracks {file}, and this change is for this machine alone"));
            } else if self.kind != Kind::OutsideGit {
                Git(&self.dir).exclude(&file)?;
            }
            rewrite(&path, &text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        self.main.as_mut().map_or(Ok(()), |main| main.save())
    }
}

/// Atomically, through a link if it is one, and with the mode that it had.
fn rewrite(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let path = file::if_present(path.canonicalize())?.unwrap_or_else(|| path.into());
    let before = file::if_present(path.metadata())?;
    file::replace(&path, text.as_bytes())?;
    before.map_or(Ok(()), |before| fs::set_permissions(&path, before.permissions()))
}

pub fn backends() -> impl Iterator<Item = Cli> {
    BACKENDS.into_iter().map(|(_, cli)| cli)
}

/// The absolute path of this program, as `nbs`: it tells its tools apart by name.
pub fn program() -> anyhow::Result<String> {
    let path = env::current_exe()?.with_file_name("nbs");
    let path = if path.exists() { path } else { env::current_exe()? };
    Ok(path.to_str().with_context(|| format!("{} is not UTF-8", path.display()))?.into())
}

/// Prints a line that may have users' text in it.
pub fn say(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(line.to_string().as_bytes()))
}

pub fn warn(line: impl Display) {
    let _ = writeln!(io::stderr(), "warning: {}", printable(line.to_string().as_bytes()));
}
