//! A project's tasks, in `.nbs/tasks/log.jsonl`.
//!
//! The file is a line with its format, and then a line for each change. Replaying those gives the
//! [`Board`]. A change is judged and appended under one lock, so of many claimants one wins.

mod board;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::file::{self, Doing};
use crate::lock;
pub use board::{Board, Change, Draft, Entry, Id, Refusal, Right, State, Task};

const FORMAT: u32 = 1;
pub(crate) const DIR: &str = ".nbs/tasks";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{} is damaged at line {line}: {cause}\nhelp: mend that line, or move the file away", path.display())]
    Damaged { path: PathBuf, line: usize, cause: String },
    #[error("{} is from a newer nbs\nhelp: upgrade this one", .0.display())]
    Newer(PathBuf),
    #[error(transparent)]
    File(#[from] file::Error),
}

/// Whoever acts on a task or claims a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Party {
    pub name: String,
    /// Two teams of a project may each have an agent of this name. A person has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Tasks {
    path: PathBuf,
}

/// The board under its lock. Changes last only if they are committed.
pub struct Transaction {
    board: Board,
    path: PathBuf,
    /// Where the last whole entry ends.
    end: u64,
    pending: Vec<u8>,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
}

impl Party {
    /// One with no team is taken for its namesake in any.
    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name && other.team.as_deref().is_none_or(|team| self.may_be_in(team))
    }

    pub fn may_be_in(&self, team: &str) -> bool {
        self.team.as_deref().is_none_or(|own| own == team)
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = self.name.escape_debug();
        match &self.team {
            Some(team) => write!(f, "{name} (team {})", team.escape_debug()),
            None => name.fmt(f),
        }
    }
}

impl Tasks {
    pub fn of_project(root: &Path) -> Self {
        Self { path: root.join(DIR).join("log.jsonl") }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// It has the claims too.
    pub fn dir(&self) -> &Path {
        file::directory_of(&self.path)
    }

    /// Creates nothing. A project with no file has no tasks.
    pub fn read(&self) -> Result<Board, Error> {
        let bytes = {
            let _lock = lock::directory_shared(self.dir())?;
            self.bytes()?
        };
        Ok(self.replay(&bytes)?.0)
    }

    pub fn begin(&self) -> Result<Transaction, Error> {
        let _lock = lock_for_writing(self.dir())?;
        let bytes = self.bytes()?;
        let (board, end) = self.replay(&bytes)?;
        let pending = match bytes[..end].last() {
            None => line_of(&Header { format: FORMAT }),
            Some(b'\n') => Vec::new(),
            Some(_) => b"\n".into(),
        };
        Ok(Transaction { board, path: self.path.clone(), end: end as u64, pending, _lock })
    }

    /// One whole transaction.
    pub fn change<T>(
        &self,
        act: impl FnOnce(&mut Transaction) -> Result<T, Refusal>,
    ) -> Result<T, Error> {
        let mut transaction = self.begin()?;
        let outcome = act(&mut transaction)?;
        transaction.commit().map(|_| outcome)
    }

    fn bytes(&self) -> Result<Vec<u8>, file::Error> {
        Ok(file::if_present(fs::read(&self.path)).doing("read", &self.path)?.unwrap_or_default())
    }

    /// Also says how many of the bytes count.
    fn replay(&self, bytes: &[u8]) -> Result<(Board, usize), Error> {
        let (mut board, mut start) = (Board::default(), 0);
        let ends = memchr::memchr_iter(b'\n', bytes).map(|at| at + 1).chain([bytes.len()]);
        for (index, end) in ends.enumerate() {
            let line = &bytes[start..end];
            let damaged =
                |cause: String| Error::Damaged { path: self.path.clone(), line: index + 1, cause };
            let parsed = if index == 0 {
                serde_json::from_slice(line).map(|header: Header| header.check(&self.path))
            } else {
                serde_json::from_slice(line).map(|entry| board.replay(entry).map_err(damaged))
            };
            match parsed {
                Ok(applied) => applied?,
                // Its writer died, and so never said that it was done.
                Err(_) if !line.ends_with(b"\n") => break,
                Err(error) => return Err(damaged(error.to_string())),
            }
            start = end;
        }
        Ok((board, start))
    }
}

impl Transaction {
    pub fn board(&self) -> &Board {
        &self.board
    }

    pub fn add(&mut self, by: &Party, draft: Draft) -> Result<Id, Refusal> {
        let id = self.board.next_id();
        self.apply(id, by, Change::Added(draft), Right::Own).map(|()| id)
    }

    /// A change that is already so, such as a holder's second claim, succeeds and is not recorded.
    pub fn apply(
        &mut self,
        task: Id,
        by: &Party,
        change: Change,
        right: Right,
    ) -> Result<(), Refusal> {
        let entry = Entry { task, at: Timestamp::now(), by: by.clone(), change };
        if self.board.is_news(&entry, right)? {
            self.pending.extend(line_of(&entry));
            self.board.replay(entry).expect("the board has just allowed it");
        }
        Ok(())
    }

    /// Returns once the changes are on disk.
    pub fn commit(self) -> Result<Board, Error> {
        if !self.pending.is_empty() {
            self.append().doing("write", &self.path)?;
        }
        Ok(self.board)
    }

    fn append(&self) -> io::Result<()> {
        let file = file::private().open(&self.path)?;
        file.set_len(self.end)?;
        let written = file.write_all_at(&self.pending, self.end).and_then(|()| file.sync_data());
        written.inspect_err(|_| drop(file.set_len(self.end)))?;
        if self.end == 0 { file::sync_directory_of(&self.path) } else { Ok(()) }
    }
}

impl Header {
    fn check(&self, path: &Path) -> Result<(), Error> {
        if self.format <= FORMAT { Ok(()) } else { Err(Error::Newer(path.into())) }
    }
}

pub(crate) fn lock_for_writing(dir: &Path) -> Result<File, file::Error> {
    file::create_dirs(dir).doing("create", dir)?;
    lock::directory(dir)
}

fn line_of(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("it is only text and numbers");
    line.push(b'\n');
    line
}
