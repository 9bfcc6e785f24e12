//! `nbs-claude` and `nbs-sidecar`: commands that last as long as one agent does.

mod claude;
mod options;
mod sidecar;

use std::io;
use std::os::fd::AsFd;

use nbs_actors::events::{Entry, Reader};
use nbs_actors::protocol::{Author, Request};
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::{Signals, wait_readable};

use crate::client::{self, Team, author};
use crate::failure::Failure;
use crate::progress::Progress;
pub use options::{Claude, variable};
pub use sidecar::Sidecar;

pub fn dismiss(team: &Team, guest: &str) -> Result<(), Failure> {
    team.ensure_up()?;
    client::ask(
        &team.home,
        &Request::Leave {
            team: team.id.clone(),
            guest: guest.into(),
            by: Some(author(&team.home)),
        },
    )
    .map(drop)
}

/// Mail from whoever ran us. A prompt is never typed.
fn mail(team: &Team, operator: &str, agent: &str, text: &str) -> Result<(), Failure> {
    let sender = match author(&team.home) {
        Author::Operator => operator.parse()?,
        Author::Agent { name, .. } => name.parse()?,
    };
    team.id.chat().send(&sender, format!("@{agent} {text}").as_bytes())?;
    Ok(())
}

/// A team's events from now on. They come from its files, so they outlast any runtime.
pub struct Feed<'a> {
    team: &'a Team,
    reader: Reader,
    /// Made at the first wait, by when the team's directory exists.
    changes: Option<DirWatch>,
}

impl<'a> Feed<'a> {
    pub fn from_now(team: &'a Team) -> io::Result<Self> {
        let mut reader = Reader::new(&team.dir());
        while team.dir().exists() && reader.next_entry()?.is_some() {}
        Ok(Self { team, reader, changes: None })
    }

    pub fn next_so_far(&mut self) -> io::Result<Option<Entry>> {
        self.reader.next_entry()
    }

    /// Returns when there may be more, and says whether one of `stops` came instead.
    pub fn wait(&mut self, stops: Option<&Signals>) -> io::Result<bool> {
        let Some(changes) = &self.changes else {
            self.changes = Some(DirWatch::new(self.team.dir().path())?);
            return Ok(false);
        };
        let [is_stopped, _] = wait_readable([stops.map(AsFd::as_fd), Some(changes.as_fd())], None)?;
        changes.clear();
        Ok(is_stopped)
    }

    /// As [`wait`](Self::wait), for a person who is kept waiting.
    pub fn wait_showing(&mut self, progress: &mut Progress) -> io::Result<()> {
        if let Some(changes) = &self.changes {
            progress.wait(changes)?;
        }
        self.wait(None).map(drop)
    }
}
