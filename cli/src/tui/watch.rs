//! A team's status and events, kept current by a thread that sleeps until a file changes.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{io, iter, thread};

use nbs_actors::events::{Entry, Reader};
use nbs_actors::status::TeamStatus;
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::wait_readable;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::mailbox::{Mailbox, Sender, mailbox};
use crate::client::Team;

const EVENTS_KEPT: usize = 2000;
/// Between two looks, so that a burst of changes costs a few.
pub const GAP: Duration = Duration::from_millis(50);
/// The runtime hears of a change to the chat or the tasks when we do, so we look once more.
const SETTLING: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(1);
/// The most that a first frame waits for the first status.
const FIRST_LOOK: Duration = Duration::from_millis(200);

/// Readable when [`refresh`](Self::refresh) has news.
pub struct TeamWatch {
    link: Link,
    status: Option<TeamStatus>,
    events: VecDeque<Entry>,
    news: Mailbox<News>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Link {
    /// Nothing is known yet.
    Connecting,
    Up,
    Down,
    NeverUp,
    /// The team is up, but its runtime does not answer, for this reason.
    Reconnecting(String),
}

enum News {
    Status(Box<TeamStatus>),
    Absent(Link),
    History(Vec<Entry>),
    Events(Vec<Entry>),
}

impl TeamWatch {
    /// The team need not exist yet.
    pub fn start(team: &Team) -> io::Result<Self> {
        Self::begin(team, true)
    }

    /// Never starts a runtime, even for a team that is up and has none.
    pub fn passive(team: &Team) -> io::Result<Self> {
        Self::begin(team, false)
    }

    fn begin(team: &Team, may_start: bool) -> io::Result<Self> {
        let (sender, news) = mailbox()?;
        let lookout = Lookout { team: team.clone(), changes: DirWatch::empty()?, sender };
        thread::spawn(move || lookout.run(may_start));
        let mut watch =
            Self { link: Link::Connecting, status: None, events: VecDeque::new(), news };
        wait_readable([Some(watch.as_fd())], Some(Instant::now() + FIRST_LOOK))?;
        watch.refresh();
        Ok(watch)
    }

    /// Takes in the news, and returns the events in it, but none from before the start.
    pub fn refresh(&mut self) -> Vec<Entry> {
        let mut fresh = Vec::new();
        for news in self.news.take() {
            match news {
                News::Status(status) => (self.link, self.status) = (Link::Up, Some(*status)),
                News::Absent(link) => {
                    self.status.take_if(|_| !matches!(link, Link::Reconnecting(_)));
                    self.link = link;
                }
                News::History(entries) => self.events.extend(entries),
                News::Events(entries) => fresh.extend(entries),
            }
        }
        self.events.extend(fresh.iter().cloned());
        self.events.drain(..self.events.len().saturating_sub(EVENTS_KEPT));
        fresh
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    /// While reconnecting, this is the last that was known.
    pub fn status(&self) -> Option<&TeamStatus> {
        self.status.as_ref()
    }

    /// The recent ones, oldest first.
    pub fn events(&self) -> &VecDeque<Entry> {
        &self.events
    }
}

impl AsFd for TeamWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.news.as_fd()
    }
}

struct Lookout {
    team: Team,
    changes: DirWatch,
    sender: Sender<News>,
}

impl Lookout {
    /// Until the watch is dropped.
    fn run(self, may_start: bool) -> io::Result<()> {
        let dir = self.team.dir();
        let mut reader = Reader::recent(&dir).unwrap_or_else(|_| Reader::new(&dir));
        let mut read = || iter::from_fn(|| reader.next_entry().ok()?).collect::<Vec<_>>();
        let (mut is_first, mut has_changed) = (true, false);
        loop {
            self.watch_directories();
            let runtime = self.look(is_first && may_start);
            match read() {
                entries if is_first => self.sender.send(News::History(entries)),
                entries if entries.is_empty() => {}
                entries => self.sender.send(News::Events(entries)),
            }
            is_first = false;

            let rested = Instant::now() + GAP;
            let retry = (runtime.is_none() && dir.is_up()).then_some(RETRY);
            let pause = has_changed.then_some(SETTLING).or(retry);
            let (ours, theirs) = (Some(self.sender.as_fd()), runtime.as_ref().map(AsFd::as_fd));
            let [is_dropped, has_died, is_stirred] = wait_readable(
                [ours, theirs, Some(self.changes.as_fd())],
                pause.map(|pause| Instant::now() + pause),
            )?;
            if is_dropped {
                return Ok(());
            }
            if has_died && dir.is_up() {
                self.sender.send(News::Absent(Link::Reconnecting("the runtime ended".into())));
            }
            has_changed = is_stirred;
            thread::sleep(rested.saturating_duration_since(Instant::now()));
        }
    }

    /// For a directory that is not there yet, the nearest above it stands in.
    fn watch_directories(&self) {
        self.changes.clear();
        let Team { id, .. } = &self.team;
        self.team.dir().path().ancestors().find(|dir| self.changes.add(dir).is_ok());
        // Reading mail and taking a task are no events. The runtime makes both directories.
        for dir in id.chat().path().parent().into_iter().chain([id.tasks().dir()]) {
            let _ = self.changes.add(dir);
        }
    }

    /// Reports how the team is. Returns a descriptor that is readable once its runtime has ended.
    fn look(&self, may_start: bool) -> Option<OwnedFd> {
        let dir = self.team.dir();
        let link = match dir.is_up().then(|| self.ask(may_start)) {
            Some(Ok(status)) => {
                let pid = Pid::from_raw(status.runtime_pid.cast_signed());
                self.sender.send(News::Status(Box::new(status)));
                return pidfd_open(pid?, PidfdFlags::empty()).ok();
            }
            Some(Err(cause)) if dir.is_up() => Link::Reconnecting(cause),
            _ if dir.exists() => Link::Down,
            _ => Link::NeverUp,
        };
        self.sender.send(News::Absent(link));
        None
    }

    /// Only the first look may start a runtime, as any command does.
    fn ask(&self, may_start: bool) -> Result<TeamStatus, String> {
        if may_start {
            return self.team.status().map_err(|failure| failure.message());
        }
        self.team.status_if_running().map_err(|error| format!("{error:#}"))
    }
}
