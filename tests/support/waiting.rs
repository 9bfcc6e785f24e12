//! Waiting for files to change, the event stream's among them.

use std::os::fd::AsFd;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use nbs_actors::events::{Entry, Event, Reader};
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::wait_readable;

use super::TestTeam;

/// Only a test that fails ever waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A cursor in a team's event stream.
pub struct Events<'a> {
    team: &'a TestTeam,
    reader: Reader,
}

impl<'a> Events<'a> {
    #[track_caller]
    pub(super) fn new(team: &'a TestTeam) -> Self {
        Self { team, reader: Reader::new(&team.dir()) }
    }

    /// Moves past the next event that passes, and returns it.
    #[track_caller]
    pub fn wait_for(&mut self, passes: impl FnMut(&Event) -> bool) -> Entry {
        self.up_to(passes).pop().unwrap()
    }

    /// As [`wait_for`](Self::wait_for), but returns those before it too.
    #[track_caller]
    pub fn up_to(&mut self, mut passes: impl FnMut(&Event) -> bool) -> Vec<Entry> {
        let mut seen: Vec<Entry> = Vec::new();
        let found = in_dir(self.team.dir().path(), || {
            loop {
                seen.push(self.reader.next_entry().unwrap()?);
                if passes(&seen.last()?.event) {
                    return Some(());
                }
            }
        });
        let (count, team) = (seen.len(), self.team);
        assert!(found.is_some(), "it is not among the last {count} {}", team.diagnosis());
        seen
    }

    /// Moves past the events that have happened, and returns them.
    pub fn so_far(&mut self) -> Vec<Entry> {
        std::iter::from_fn(|| self.reader.next_entry().unwrap()).collect()
    }
}

/// Looks now and whenever the directory changes, or comes to be. `None` at the deadline.
pub fn in_dir<T>(dir: &Path, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    let changes = watch(dir)?;
    while Instant::now() < deadline {
        if let Some(found) = look() {
            return Some(found);
        }
        if wait_readable([Some(changes.as_fd())], Some(deadline)).unwrap() == [false] {
            break;
        }
        changes.clear();
    }
    None
}

/// For the little that has no event, such as a process coming to be. `None` at the deadline.
pub fn poll<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match look() {
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(5)),
            found => return found,
        }
    }
}

fn watch(dir: &Path) -> Option<DirWatch> {
    if !dir.exists() {
        in_dir(dir.parent()?, || dir.exists().then_some(()))?;
    }
    Some(DirWatch::new(dir).unwrap())
}
