//! Tasks as text and as JSON.

use std::fmt::Write;

use jiff::Timestamp;
use nbs_store::tasks::{Board, Change, Id, State, Task};
use nbs_store::text::printable;
use serde::Serialize;

/// These names are the JSON that scripts read.
#[derive(Serialize)]
pub struct Record<'a> {
    id: Id,
    title: &'a str,
    detail: &'a str,
    state: State,
    holder: Option<&'a str>,
    team: Option<&'a str>,
    assignee: Option<&'a str>,
    after: &'a [Id],
    changed: Timestamp,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    history: Vec<Step<'a>>,
}

#[derive(Serialize)]
struct Step<'a> {
    time: Timestamp,
    change: &'static str,
    by: &'a str,
    cause: Option<&'a str>,
}

impl<'a> Record<'a> {
    pub fn of(board: &Board, task: &'a Task) -> Self {
        Self {
            id: task.id,
            title: &task.draft.title,
            detail: &task.draft.detail,
            state: board.state(task),
            holder: task.holder().map(|holder| holder.name.as_str()),
            team: task.holder().and_then(|holder| holder.team.as_deref()),
            assignee: task.draft.assignee.as_deref(),
            after: &task.draft.after,
            changed: task.last_move().at,
            history: Vec::new(),
        }
    }

    pub fn with_history(board: &Board, task: &'a Task) -> Self {
        let steps = task.history.iter().map(|entry| Step {
            time: entry.at,
            change: entry.change.name(),
            by: &entry.by.name,
            cause: if let Change::Reopened(cause) = &entry.change { Some(cause) } else { None },
        });
        Self { history: steps.collect(), ..Self::of(board, task) }
    }
}

pub fn line(board: &Board, task: &Task) -> String {
    let (id, state) = (task.id, board.state(task));
    let mut text = format!("{id:>4}  {state:7}  {}", printable(task.draft.title.as_bytes()));
    let _ = match (state, &task.draft.assignee) {
        (State::Claimed | State::Done, _) => {
            write!(text, "  (by {})", task.last_move().by.name.escape_debug())
        }
        (_, Some(assignee)) => write!(text, "  (for {})", assignee.escape_debug()),
        (_, None) => Ok(()),
    };
    if state == State::Blocked {
        let awaited: Vec<_> = board.awaited(task).map(|id| id.to_string()).collect();
        let _ = write!(text, "  (after {})", awaited.join(", "));
    }
    text + "\n"
}

pub fn page(board: &Board, task: &Task) -> String {
    let mut text = line(board, task).trim_start().to_owned();
    if !task.draft.detail.is_empty() {
        let _ = writeln!(text, "\n{}", printable(task.draft.detail.trim_end().as_bytes()));
    }
    if !task.draft.after.is_empty() {
        text += "\nIt comes after:\n";
        text.extend(
            task.draft.after.iter().flat_map(|id| board.task(*id)).map(|it| line(board, it)),
        );
    }
    text += "\n";
    text.extend(task.history.iter().map(|entry| format!("{:.0}  {entry}\n", entry.at)));
    text
}
