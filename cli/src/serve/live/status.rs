//! A team's state for a page: its agents, its tasks and its restarts.

use std::io;
use std::os::fd::AsFd;

use jiff::{SignedDuration, Timestamp};
use nbs_actors::events::Reader;
use nbs_actors::home::TeamDir;
use nbs_actors::status::TeamStatus;
use nbs_store::tasks::{State, Tasks};
use serde::Serialize;
use serde_json::json;

use super::board::Note;
use super::watchers::Pen;
use crate::client::Team;
use crate::task::view::Record;
use crate::team::report::timeline::Timeline;
use crate::tui::watch::{Link, TeamWatch};

const WINDOW: SignedDuration = SignedDuration::from_hours(24);
/// A timeline forgets nothing, so it is begun again at this age.
const TIMELINE_LIFE: SignedDuration = SignedDuration::from_hours(1);
const RESTARTS_SHOWN: usize = 300;
const TASKS_SHOWN: usize = 300;

#[derive(Serialize)]
struct Standing<'a> {
    link: &'static str,
    /// Why the runtime does not answer.
    cause: Option<&'a str>,
    status: Option<&'a TeamStatus>,
}

struct Chronicle {
    begun: Timestamp,
    events: Reader,
    timeline: Timeline,
}

pub fn follow(team: &Team, pen: &Pen) -> io::Result<()> {
    let (mut watch, dir) = (TeamWatch::passive(team)?, team.dir());
    let mut chronicle = Chronicle::begin(&dir);
    loop {
        watch.refresh();
        pen.replace(Note::new("standing", Standing::of(&watch)));
        pen.replace(tasks(&team.id.tasks()));
        if Timestamp::now().duration_since(chronicle.begun) > TIMELINE_LIFE {
            chronicle = Chronicle::begin(&dir);
        }
        pen.replace(chronicle.restarts()?);
        if !pen.wait(Some(watch.as_fd()), None)? {
            return Ok(());
        }
    }
}

impl<'a> Standing<'a> {
    fn of(watch: &'a TeamWatch) -> Self {
        let (link, cause) = match watch.link() {
            Link::Connecting => ("connecting", None),
            Link::Up => ("up", None),
            Link::Down | Link::NeverUp => ("down", None),
            Link::Reconnecting(cause) => ("reconnecting", Some(cause.as_str())),
        };
        Self { link, cause, status: watch.status() }
    }
}

/// Those that are done are the first to be left out, and the oldest of them.
fn tasks(tasks: &Tasks) -> Note {
    let board = match tasks.read() {
        Ok(board) => board,
        Err(error) => {
            return Note::new(
                "tasks",
                json!({ "shown": [], "count": 0, "fault": error.to_string() }),
            );
        }
    };
    let (done, open): (Vec<_>, Vec<_>) =
        board.tasks().iter().partition(|task| board.state(task) == State::Done);
    let shown = open.into_iter().chain(done.into_iter().rev()).take(TASKS_SHOWN);
    let shown: Vec<_> = shown.map(|task| Record::of(&board, task)).collect();
    Note::new("tasks", json!({ "shown": shown, "count": board.tasks().len() }))
}

impl Chronicle {
    fn begin(dir: &TeamDir) -> Self {
        let begun = Timestamp::now();
        Self { begun, events: Reader::new(dir), timeline: Timeline::since(begun - WINDOW) }
    }

    /// Newest first.
    fn restarts(&mut self) -> io::Result<Note> {
        while let Some(entry) = self.events.next_entry()? {
            self.timeline.take(entry);
        }
        let history = self.timeline.so_far();
        let mut all: Vec<_> = (history.agents.iter())
            .flat_map(|(agent, account)| account.restarts.iter().map(move |it| (agent, it)))
            .collect();
        all.sort_by_key(|(_, restart)| restart.time);
        let shown = all.iter().rev().take(RESTARTS_SHOWN);
        let shown =
            shown.map(|(agent, it)| json!({ "agent": agent, "time": it.time, "cause": it.cause }));
        let shown: Vec<_> = shown.collect();
        Ok(Note::new(
            "restarts",
            json!({ "shown": shown, "count": all.len(), "runtime": history.runtime_restarts }),
        ))
    }
}
