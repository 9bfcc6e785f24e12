//! Workers' task files: `.nbs/workers/<name>.md`, in which a worker says how it is getting on.

use std::fmt::Write as _;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::file::{self, Doing};
use crate::{clock, lock, text};

const STATE: &str = "State:";
const COMPLETED: &str = "Completed:";
const LOG: &str = "## Log";

/// A project's directory of task files.
#[derive(Clone, Debug)]
pub struct Workers(PathBuf);

#[derive(Clone, Debug)]
pub struct TaskFile(PathBuf);

/// What a task file holds. People and models edit it, so nothing about it is certain.
pub struct Task(String);

/// The states after which a worker has no more to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Completed,
    Failed,
    Escalated,
    Dismissed,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no worker `{0}`\nhelp: `nbs-workers list` shows them")]
    NotFound(String),
    #[error("there is a worker `{0}` already")]
    Exists(String),
    #[error(transparent)]
    Io(#[from] file::Error),
}

type Result<T> = std::result::Result<T, Error>;

/// Whether this is a name that we give out: a slug, and then four or eight hex digits.
pub fn is_worker_name(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(_, digits)| {
        matches!(digits.len(), 4 | 8)
            && digits.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    })
}

impl Workers {
    pub fn of_project(root: &Path) -> Self {
        Self(root.join(".nbs/workers"))
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// `name` must be one part of a path.
    pub fn file(&self, name: &str) -> TaskFile {
        TaskFile(self.0.join(format!("{name}.md")))
    }

    /// In order. The original tools keep role prompts here too, and those are left out.
    pub fn names(&self) -> Result<Vec<String>> {
        let files =
            file::names_in(&self.0)?.into_iter().filter(|file| !file.ends_with("-skill.md"));
        let mut names: Vec<_> =
            files.filter_map(|file| Some(file.strip_suffix(".md")?.to_owned())).collect();
        names.sort_unstable();
        Ok(names)
    }
}

impl TaskFile {
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Where the worker's terminal output is kept once it has left.
    pub fn log_path(&self) -> PathBuf {
        self.0.with_extension("log")
    }

    pub fn create(&self, task: &str, instructions: Option<&str>) -> Result<()> {
        let mut text = format!("# Worker: {}\n\n## Task\n\n{}\n", self.name(), inert(task));
        if let Some(instructions) = instructions {
            let _ = write!(text, "## Task Instructions\n\n{}\n", inert(instructions));
        }
        let _ = write!(
            text,
            "## Status\n\n{STATE} running\nStarted: {}\n{COMPLETED}\n\n{LOG}\n",
            now()
        );
        let dir = file::directory_of(&self.0);
        file::create_dirs(dir).doing("create", dir)?;
        match file::private().create_new(true).open(&self.0) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(Error::Exists(self.name()))
            }
            opened => Ok(opened
                .and_then(|mut file| {
                    file.write_all(text.as_bytes()).and_then(|()| file.sync_data())
                })
                .doing("write", &self.0)?),
        }
    }

    pub fn read(&self) -> Result<Task> {
        let bytes = file::if_present(fs::read(&self.0)).doing("read", &self.0)?;
        let bytes = bytes.ok_or_else(|| Error::NotFound(self.name()))?;
        Ok(Task(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Sets the state and the time, and adds `report` to the end of the log, in one step.
    pub fn conclude(&self, end: End, report: &str) -> Result<()> {
        self.revise(end.word(), &now(), report)
    }

    /// For a worker that goes on after all.
    pub fn reopen(&self) -> Result<()> {
        self.revise("running", "", "")
    }

    fn revise(&self, state: &str, completed: &str, report: &str) -> Result<()> {
        self.read()?;
        let _lock = lock::directory(file::directory_of(&self.0))?;
        let Task(old) = self.read()?;
        let mut lines: Vec<String> = text::lines(&old).map(String::from).collect();
        for (key, value) in [(STATE, state), (COMPLETED, completed)] {
            let line = format!("{key} {value}").trim_end().to_owned();
            match lines.iter().position(|line| field(line, key).is_some()) {
                Some(index) => lines[index] = line,
                None => lines.push(line),
            }
        }
        if !report.trim().is_empty() {
            if log_of(&lines).is_none() {
                lines.extend([String::new(), LOG.into()]);
            }
            let end = log_of(&lines).map_or(lines.len(), |log| log.end);
            lines.insert(end, format!("\n{}", inert(report).trim_end()));
        }
        Ok(file::replace(&self.0, (lines.join("\n") + "\n").as_bytes()).doing("write", &self.0)?)
    }

    fn name(&self) -> String {
        self.0.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }
}

impl Task {
    /// As it is written on the first line that gives one.
    pub fn state(&self) -> Option<&str> {
        text::lines(&self.0).find_map(|line| field(line, STATE))
    }

    pub fn end(&self) -> Option<End> {
        let word =
            self.state()?.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty())?;
        match word.to_lowercase().as_str() {
            "completed" | "complete" | "done" => Some(End::Completed),
            "failed" => Some(End::Failed),
            "escalated" => Some(End::Escalated),
            "dismissed" => Some(End::Dismissed),
            _ => None,
        }
    }

    /// The lines of the log, its heading first.
    pub fn log(&self) -> Option<Vec<&str>> {
        let lines: Vec<&str> = text::lines(&self.0).collect();
        Some(lines[log_of(&lines)?].to_vec())
    }

    /// The log without its heading.
    pub fn report(&self) -> String {
        self.log().map(|lines| lines[1..].join("\n").trim().to_owned()).unwrap_or_default()
    }
}

impl End {
    pub fn word(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Escalated => "escalated",
            Self::Dismissed => "dismissed",
        }
    }
}

/// The value on a line such as `State: done`, or `**State:** done` as a model may put it.
fn field<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    Some(line.trim_start_matches('*').strip_prefix(key)?.trim_matches(['*', ' ', '\t']))
}

fn log_of(lines: &[impl AsRef<str>]) -> Option<std::ops::Range<usize>> {
    let start = lines.iter().position(|line| line.as_ref().trim_end() == LOG)?;
    let length = lines[start + 1..].iter().position(|line| line.as_ref().starts_with("## "));
    Some(start..length.map_or(lines.len(), |length| start + 1 + length))
}

/// Indents the lines that would be taken for the file's own. Markdown shows them as before.
fn inert(text: &str) -> String {
    let is_live = |line: &str| {
        line.starts_with("## ") || [STATE, COMPLETED].iter().any(|key| field(line, key).is_some())
    };
    text::lines(text.trim_end())
        .flat_map(|line| [if is_live(line) { " " } else { "" }, line, "\n"])
        .collect()
}

fn now() -> String {
    clock::now().strftime("%Y-%m-%d %H:%M:%S").to_string()
}
