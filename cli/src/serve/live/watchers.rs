//! One watcher for each thing that is looked at, for as long as any page looks.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use nbs_actors::home::{Home, TeamId};
use nbs_runtime::signals::wait_readable;
use nbs_store::accounts::WorkspaceId;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::board::{Board, Note};
use super::{chat, roster, screen, status};
use crate::client::Team;

pub const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Teams(WorkspaceId),
    Team(TeamId),
    Screen(TeamId, String),
}

#[derive(Default)]
pub struct Watchers(Mutex<HashMap<Subject, Weak<Watcher>>>);

/// Its threads end when it is dropped.
pub struct Watcher {
    pub board: watch::Receiver<Board>,
    _lifeline: PipeWriter,
}

/// A watcher's thread writes on the board with this.
#[derive(Clone)]
pub struct Pen {
    board: watch::Sender<Board>,
    lifeline: Arc<PipeReader>,
}

impl Watchers {
    pub fn of(&self, home: &Home, subject: Subject) -> io::Result<Arc<Watcher>> {
        let mut watchers = self.0.lock();
        watchers.retain(|_, watcher| watcher.strong_count() > 0);
        if let Some(watcher) = watchers.get(&subject).and_then(Weak::upgrade) {
            return Ok(watcher);
        }
        let watcher = Arc::new(Watcher::start(home.clone(), subject.clone())?);
        watchers.insert(subject, Arc::downgrade(&watcher));
        Ok(watcher)
    }
}

impl Watcher {
    fn start(home: Home, subject: Subject) -> io::Result<Self> {
        let ((sender, board), (lifeline, _lifeline)) =
            (watch::channel(Board::default()), io::pipe()?);
        let pen = Pen { board: sender, lifeline: lifeline.into() };
        match subject {
            Subject::Teams(workspace) => {
                pen.lend(move |pen| roster::follow(&home, &workspace, pen))
            }
            Subject::Team(id) => {
                // Apart, so that no post waits for the runtime.
                let (chat, team) = (id.chat(), Team { home, id });
                pen.clone().lend(move |pen| chat::follow(&chat, pen))?;
                pen.lend(move |pen| status::follow(&team, pen))
            }
            Subject::Screen(id, agent) => {
                let team = Team { home, id };
                pen.lend(move |pen| screen::follow(&team, &agent, pen))
            }
        }?;
        Ok(Self { board, _lifeline })
    }
}

impl Pen {
    pub fn replace(&self, note: Note) {
        self.board.send_if_modified(|board| board.replace(note));
    }

    /// Pages see all of the change or none of it.
    pub fn change(&self, change: impl FnOnce(&mut Board)) {
        self.board.send_modify(change);
    }

    /// Until `source` is readable, or the deadline. Says whether any page is still looking.
    pub fn wait(&self, source: Option<BorrowedFd>, deadline: Option<Instant>) -> io::Result<bool> {
        let [is_deserted, _] = wait_readable([Some(self.lifeline.as_fd()), source], deadline)?;
        Ok(!is_deserted)
    }

    /// The work is tried again while it fails, as it does for want of descriptors.
    fn lend(self, work: impl Fn(&Self) -> io::Result<()> + Send + 'static) -> io::Result<()> {
        let persist = move || {
            while let Err(error) = work(&self) {
                self.replace(Note::new("fault", format!("the server cannot watch: {error}")));
                if !self.wait(None, Some(Instant::now() + RETRY)).unwrap_or(false) {
                    break;
                }
                self.replace(Note::new("fault", ()));
            }
        };
        thread::Builder::new().name("watcher".into()).spawn(persist).map(drop)
    }
}
