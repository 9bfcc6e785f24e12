//! The decision log: a Markdown file with one entry per decision, and its archives.
//!
//! People edit these files too, so a write keeps every byte that is there. It replaces the file by
//! a rename, which a crash or a full disk cannot leave half done. `docs/decisions.md` describes
//! the format.

mod archive;
mod entry;
mod pattern;
mod query;

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

pub use entry::{Decision, Draft, Id, Status};
pub use pattern::Pattern;
pub use query::{Filter, Records, Volume};

use crate::bus::{self, Bus, Dedup, Priority};
use crate::file::{self, Doing};
use crate::lock;

/// The longest summary, in bytes.
pub const MAX_SUMMARY: usize = 1023;
/// The longest of any other field, in bytes.
pub const MAX_FIELD: usize = 2047;

/// [`Log::compact`] leaves a log with no more entries than this alone.
pub const COMPACT_ABOVE: usize = 100;

/// A log with more entries than this loses its oldest [`ARCHIVED_AT_ONCE`] to an archive.
const MAX_ENTRIES: usize = 500;
const ARCHIVED_AT_ONCE: usize = 250;

#[derive(Clone, Debug)]
pub struct Log {
    path: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a Markdown file\nhelp: name a log such as .nbs/scribe/live-log.md")]
    NotMarkdown(PathBuf),
    #[error(
        "there is no decision log {0:?}\n\
         help: check the chat's path; the first `nbs-scribe-log` creates the log"
    )]
    NoLog(PathBuf),
    #[error("no {0} given\nhelp: a decision needs a summary, participants and a rationale")]
    Empty(&'static str),
    #[error("there is a line break in the {0}\nhelp: write it on one line")]
    LineBreak(&'static str),
    #[error("over {1} bytes of {0}\nhelp: put the details in a file and name it in --artefacts")]
    TooLong(&'static str, usize),
    #[error("not a decision's id\nhelp: write it as in D-1777887000")]
    BadId,
    #[error("unknown status\nhelp: use decided, superseded, reversed or mitigated")]
    BadStatus,
    #[error("bad regular expression: {0}\nhelp: without --regex the pattern is taken literally")]
    BadPattern(regex_lite::Error),
    #[error(transparent)]
    Io(#[from] file::Error),
}

type Result<T, E = Error> = std::result::Result<T, E>;

impl Log {
    /// The file need not exist. A link stands for its target, which a rename would not reach.
    pub fn at(path: &Path) -> Result<Self> {
        if path.extension().is_none_or(|extension| extension != "md") {
            return Err(Error::NotMarkdown(path.to_owned()));
        }
        let target = file::if_present(fs::canonicalize(path)).doing("find", path)?;
        Ok(Self { path: target.unwrap_or_else(|| path.to_owned()) })
    }

    /// Stores a decision durably, making the log and its directory if need be.
    pub fn append(&self, draft: &Draft) -> Result<Id> {
        draft.validate()?;
        let dir = self.make_directory()?;
        let _log = lock::exclusive(&self.path)?;
        // One query reads several logs of a directory, so they draw their ids one at a time.
        let _ids = lock::directory(dir)?;

        let now = Timestamp::now();
        let id = self.unused_id(now)?;
        let mut content = read(&self.path)?;
        if content.is_empty() {
            content = header("", now).into();
        } else if !content.ends_with(b"\n") {
            content.push(b'\n');
        }
        content.extend(draft.render(&id).bytes());

        let starts: Vec<usize> = entry::headings(&content).map(|(start, _)| start).collect();
        if starts.len() > MAX_ENTRIES {
            let cut = starts[ARCHIVED_AT_ONCE];
            self.archive(&content[..cut], now)?;
            content.drain(starts[0]..cut);
        }
        self.replace(&self.path, &content)?;
        Ok(id)
    }

    /// Makes an empty log that says whose it is, unless there is one.
    pub fn ensure(&self, project: &str, chat: &str) -> Result<()> {
        self.make_directory()?;
        let _log = lock::exclusive(&self.path)?;
        if !read(&self.path)?.is_empty() {
            return Ok(());
        }
        let about = format!("Project: {project}\nScribe: scribe\nChat: {chat}.chat\n");
        self.replace(&self.path, header(&about, Timestamp::now()).as_bytes())
    }

    /// Its entries, less those in archives.
    pub fn count(&self) -> Result<usize> {
        Ok(entry::headings(&read(&self.path)?).count())
    }

    /// Moves every entry of a long log to an archive, which the log then names.
    pub fn compact(&self) -> Result<()> {
        let _log = lock::exclusive(&self.path)?;
        let mut content = read(&self.path)?;
        let starts: Vec<usize> = entry::headings(&content).map(|(start, _)| start).collect();
        if starts.len() <= COMPACT_ABOVE {
            return Ok(());
        }
        let archive = self.archive(&content, Timestamp::now())?;
        let name = archive.file_name().unwrap_or_default().display();
        content.truncate(starts[0]);
        content.extend(format!("### ARCHIVE-LINK\nPrevious log: {name}\n").bytes());
        self.replace(&self.path, &content)
    }

    fn make_directory(&self) -> Result<&Path> {
        let dir = file::directory_of(&self.path);
        file::create_dirs(dir).doing("create", dir)?;
        Ok(dir)
    }

    /// Ids run ahead of the clock when several decisions are made within a second.
    fn unused_id(&self, now: Timestamp) -> Result<Id> {
        let mut taken = HashSet::new();
        for path in archive::family_of(&self.path)? {
            taken.extend(entry::headings(&read(&path)?).map(|(_, id)| id));
        }
        let mut ids = (now.as_second()..).map(Id::at_second);
        Ok(ids.find(|id| !taken.contains(id)).expect("only so many are taken"))
    }

    /// Until the log is replaced as well, these entries are in both files. Readers allow for that,
    /// and after a crash in between the next attempt finds its archive made.
    fn archive(&self, content: &[u8], now: Timestamp) -> Result<PathBuf> {
        let archives = archive::all_of(&self.path)?;
        match archives.first() {
            Some(newest) if read(&newest.path)? == content => Ok(newest.path.clone()),
            newest => {
                let path = archive::path_after(newest, &self.path, now);
                self.replace(&path, content).map(|()| path)
            }
        }
    }

    /// Gives `path`, which is the log or an archive, this content and the log's permissions.
    fn replace(&self, path: &Path, content: &[u8]) -> Result<()> {
        let temp = file::with_suffix(&self.path, ".tmp");
        let settle = |staged: File| {
            if let Some(log) = file::if_present(fs::metadata(&self.path))? {
                staged.set_permissions(log.permissions())?;
            }
            staged.sync_all()?;
            fs::rename(&temp, path)?;
            file::sync_directory_of(path)
        };
        Ok(file::stage(&temp, content).and_then(settle).doing("write", path)?)
    }
}

/// Tells a bus of a decision. No two are alike, so none is dropped as a duplicate.
pub fn announce(bus: &Bus, id: &Id, summary: &str) -> Result<(), bus::Error> {
    let (priority, payload) = (Priority::Normal, &format!("{id} {summary}"));
    let event = bus::Draft { source: "scribe", kind: "decision-logged", priority, payload };
    bus.publish(&event, Dedup::Off).map(drop)
}

fn header(about: &str, now: Timestamp) -> String {
    format!("# Decision Log\n\n{about}Created: {now:.0}\nDecision count: 0\n\n---\n")
}

/// A file that is not there reads as empty.
fn read(path: &Path) -> Result<Vec<u8>> {
    Ok(file::if_present(fs::read(path)).doing("read", path)?.unwrap_or_default())
}
