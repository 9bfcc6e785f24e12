//! The tasks as their changes leave them, and which changes are allowed. It does no I/O.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Party;

const MAX_TITLE: usize = 500;
const MAX_DETAIL: usize = 16 << 10;

/// Tasks are numbered from 1, in the order that they were added.
pub type Id = usize;

#[derive(Debug, Default)]
pub struct Board {
    tasks: Vec<Task>,
}

#[derive(Debug)]
pub struct Task {
    pub id: Id,
    pub draft: Draft,
    /// Oldest first. The first is [`Change::Added`], whose draft has been moved to `draft`.
    pub history: Vec<Entry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Draft {
    pub title: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// What must be done first. These are always earlier tasks, so there can be no cycle.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Id>,
    /// Who is woken when it is ready. Anyone may claim it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignee: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub task: Id,
    pub at: Timestamp,
    pub by: Party,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Added(Draft),
    Claimed,
    Done,
    Released,
    /// The runtime took it back from the entry's party, which "was stopped" or the like.
    Reopened(String),
    /// The entry's party, its assignee, was told that it is ready.
    Told,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Open,
    /// It comes after a task that is not done.
    Blocked,
    Claimed,
    Done,
}

/// Whose holdings a change may touch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Right {
    Own,
    Any,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no task {0}\nhelp: `nbs task list` shows them")]
    NoSuchTask(Id),
    #[error(
        "task {0} is held by {1}\nhelp: ask them for it, or take another from `nbs task list --ready`"
    )]
    Held(Id, Party),
    #[error("task {0} waits for task {1}\nhelp: `nbs task list --ready` shows what can be begun")]
    Blocked(Id, Id),
    #[error("task {0} is done\nhelp: add a new task for what is left")]
    Done(Id),
    #[error(
        "a title is one line of 1 to {MAX_TITLE} bytes\nhelp: put the rest in the task's detail"
    )]
    Title,
    #[error(
        "a task's detail takes at most {MAX_DETAIL} bytes\nhelp: put it in a file, and name that"
    )]
    Detail,
}

impl Board {
    /// By id.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    pub fn task(&self, id: Id) -> Result<&Task, Refusal> {
        self.tasks.get(id.wrapping_sub(1)).ok_or(Refusal::NoSuchTask(id))
    }

    pub fn state(&self, task: &Task) -> State {
        match task.last_move().change {
            Change::Done => State::Done,
            Change::Claimed => State::Claimed,
            _ if self.awaited(task).next().is_some() => State::Blocked,
            _ => State::Open,
        }
    }

    /// The tasks that it comes after, and that are not done.
    pub fn awaited(&self, task: &Task) -> impl Iterator<Item = Id> {
        let is_done = |id: Id| self.task(id).is_ok_and(|it| it.last_move().change == Change::Done);
        task.draft.after.iter().copied().filter(move |id| !is_done(*id))
    }

    pub(super) fn next_id(&self) -> Id {
        self.tasks.len() + 1
    }

    /// Whether an entry would change anything, if it is allowed.
    pub(super) fn is_news(&self, entry: &Entry, right: Right) -> Result<bool, Refusal> {
        if let Change::Added(draft) = &entry.change {
            return self.check(draft).map(|()| true);
        }
        let task = self.task(entry.task)?;
        if let Some(holder) = task.holder().filter(|it| right == Right::Own && !it.is(&entry.by)) {
            return Err(Refusal::Held(task.id, holder.clone()));
        }
        match (self.state(task), &entry.change, self.awaited(task).next()) {
            (State::Done, Change::Done, _) | (State::Claimed, Change::Claimed, _) => Ok(false),
            (State::Done, ..) => Err(Refusal::Done(task.id)),
            (State::Open | State::Blocked, Change::Released | Change::Reopened(_), _) => Ok(false),
            (State::Blocked, _, Some(first)) if right == Right::Own => {
                Err(Refusal::Blocked(task.id, first))
            }
            _ => Ok(true),
        }
    }

    /// It fails, with the cause, only for an entry that no writer of ours would make.
    pub(super) fn replay(&mut self, mut entry: Entry) -> Result<(), String> {
        let id = entry.task;
        match &mut entry.change {
            Change::Added(draft) => {
                if id != self.next_id() || draft.after.iter().any(|it| !(1..id).contains(it)) {
                    return Err(format!("task {id} is out of order"));
                }
                let draft = std::mem::take(draft);
                self.tasks.push(Task { id, draft, history: vec![entry] });
            }
            _ => match self.tasks.get_mut(id.wrapping_sub(1)) {
                Some(task) => task.history.push(entry),
                None => return Err(format!("task {id} was never added")),
            },
        }
        Ok(())
    }

    fn check(&self, Draft { title, detail, after, .. }: &Draft) -> Result<(), Refusal> {
        if title.trim().is_empty() || title.len() > MAX_TITLE || title.contains(['\n', '\r']) {
            return Err(Refusal::Title);
        }
        if detail.len() > MAX_DETAIL {
            return Err(Refusal::Detail);
        }
        after.iter().try_for_each(|id| self.task(*id).map(drop))
    }
}

impl Task {
    pub fn holder(&self) -> Option<&Party> {
        let last = self.last_move();
        (last.change == Change::Claimed).then_some(&last.by)
    }

    /// The last entry that changed its state.
    pub fn last_move(&self) -> &Entry {
        let last = self.history.iter().rfind(|entry| entry.change != Change::Told);
        last.expect("a task's history begins with its adding")
    }

    /// Whether this party has been told since the task last moved, or itself let it go.
    pub fn is_known_to(&self, party: &Party) -> bool {
        let told = self.history.iter().rev().take_while(|entry| entry.change == Change::Told);
        let released = Some(self.last_move()).filter(|entry| entry.change == Change::Released);
        told.chain(released).any(|entry| entry.by.is(party))
    }
}

impl Change {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Added(_) => "added",
            Self::Claimed => "claimed",
            Self::Done => "done",
            Self::Released => "released",
            Self::Reopened(_) => "reopened",
            Self::Told => "told",
        }
    }
}

/// What happened, less when and to which task.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.change {
            Change::Reopened(cause) => write!(f, "reopened: {} {}", self.by, cause.escape_debug()),
            Change::Told => write!(f, "{} was told that it is ready", self.by),
            change => write!(f, "{} by {}", change.name(), self.by),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Open => "open",
            Self::Blocked => "blocked",
            Self::Claimed => "claimed",
            Self::Done => "done",
        })
    }
}
