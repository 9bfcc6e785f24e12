//! A workspace's teams for a page, as they come and go.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nbs_actors::home::Home;
use nbs_runtime::linux::DirWatch;
use nbs_store::accounts::WorkspaceId;

use super::board::Note;
use super::watchers::Pen;
use crate::serve::teams::listing;

/// Between two looks, as every event of any team stirs its directory.
const GAP: Duration = Duration::from_millis(500);

pub fn follow(home: &Home, workspace: &WorkspaceId, pen: &Pen) -> io::Result<()> {
    let changes = DirWatch::empty()?;
    loop {
        changes.clear();
        home.visit_team_dirs(|dir| _ = changes.add(dir));
        pen.replace(Note::new("teams", listing(home, workspace)));
        let rested = Instant::now() + GAP;
        if !pen.wait(Some(changes.as_fd()), None)? || !pen.wait(None, Some(rested))? {
            return Ok(());
        }
    }
}
