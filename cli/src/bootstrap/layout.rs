//! What a project lacks of `.nbs/`, as steps that can be shown or taken.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use nbs_actors::home::{TeamId, digest};
use nbs_actors::spec::standard::{self, MANUAL};
use nbs_store::file;
use nbs_store::scribe::Log;

use super::charter::Charter;

const MANUAL_TEXT: &str = include_str!("../../../team-configs/tools.md");
const BUS_CONFIG: &str = "dedup-window: 300\nack-timeout: 120\nretention-max-bytes: 16777216\n";

/// The pages that are installed beside the manual.
macro_rules! pages {
    ($($name:literal),*) => {
        [$((concat!(".nbs/docs/", $name), include_str!(concat!("../../../docs/", $name)))),*]
    };
}

pub struct Step {
    /// From the project's root.
    path: PathBuf,
    action: Action,
}

enum Action {
    MakeDirectory,
    MakeChat,
    MakeLog {
        project: String,
    },
    Write(String),
    Install(&'static str),
    /// We installed it, and it has not been edited since.
    Update(&'static str),
    Keep {
        why: &'static str,
    },
}

pub fn log_of(team: &TeamId) -> PathBuf {
    format!(".nbs/scribe/{}-log.md", team.name).into()
}

pub fn plan(team: &TeamId, project: &str, charter: &Charter) -> anyhow::Result<Vec<Step>> {
    let root = &team.root;
    let project_id = digest(root.as_os_str().as_encoded_bytes(), 2) + "\n";
    let essentials = [
        (".nbs/events/processed".into(), Action::MakeDirectory),
        (".nbs/events/config.yaml".into(), Action::Write(BUS_CONFIG.into())),
        (team.chat().path().strip_prefix(root)?.to_owned(), Action::MakeChat),
        (log_of(team), Action::MakeLog { project: project.into() }),
        (".nbs/workers".into(), Action::MakeDirectory),
        (".nbs/pids".into(), Action::MakeDirectory),
        (".nbs/project-id".into(), Action::Write(project_id)),
    ];
    let missing = essentials.into_iter().filter(|(path, _)| !root.join(path).exists());
    let mut steps: Vec<_> = missing.map(|(path, action)| Step { path, action }).collect();

    let pages = pages![
        "chat.md",
        "tasks.md",
        "bus.md",
        "decisions.md",
        "workers.md",
        "sessions.md",
        "logs.md"
    ];
    let pages = [(MANUAL, MANUAL_TEXT)].into_iter().chain(pages);
    for (path, text) in standard::prompts().chain(pages.map(|(path, text)| (path.into(), text))) {
        steps.extend(installation(root, path, text, charter)?);
    }
    steps.dedup_by(|step, other| step.path == other.path);
    Ok(steps)
}

fn installation(
    root: &Path,
    path: PathBuf,
    text: &'static str,
    charter: &Charter,
) -> anyhow::Result<Option<Step>> {
    // What a link leads to may be shared with other projects.
    if let Some(link) = path.ancestors().take(2).find(|path| root.join(path).is_symlink()) {
        return Ok(Some(Step { path: link.into(), action: Action::Keep { why: "is a link" } }));
    }
    let found = file::if_present(fs::read(root.join(&path)))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let action = match found {
        None => Action::Install(text),
        Some(found) if found == text.as_bytes() => return Ok(None),
        Some(found) if charter.installed.get(&path) == Some(&mark(&found)) => Action::Update(text),
        Some(_) => Action::Keep { why: "was edited" },
    };
    Ok(Some(Step { path, action }))
}

impl Step {
    pub fn take(&self, team: &TeamId, charter: &mut Charter) -> anyhow::Result<()> {
        let path = team.root.join(&self.path);
        let write = |text: &str| {
            path.parent().map_or(Ok(()), file::create_dirs)?;
            file::replace(&path, text.as_bytes())
        };
        match &self.action {
            Action::MakeDirectory => file::create_dirs(&path)?,
            Action::MakeChat => team.chat().ensure()?,
            Action::MakeLog { project } => Log::at(&path)?.ensure(project, &team.name)?,
            Action::Write(text) => write(text)?,
            Action::Install(text) | Action::Update(text) => {
                write(text)?;
                charter.installed.insert(self.path.clone(), mark(text.as_bytes()));
            }
            Action::Keep { .. } => {}
        }
        Ok(())
    }

    /// As in `create .nbs/workers`.
    pub fn describe(&self) -> String {
        let verb = match self.action {
            Action::Update(_) => "update",
            Action::Keep { .. } => "keep",
            _ => "create",
        };
        let mut text = format!("{verb} {}", self.path.display());
        if let Action::Keep { why } = self.action {
            let _ = write!(text, ", which {why}");
        }
        text
    }
}

fn mark(content: &[u8]) -> String {
    digest(content, 16)
}
