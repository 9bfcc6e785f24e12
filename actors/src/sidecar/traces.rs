//! Telling work from mere replies for a CLI with no hooks, whose tools are out of our sight.
//!
//! A post follows work if it took long to come, or if a file has changed since the last one.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use actix::prelude::*;

use super::Sidecar;
use crate::clock;
use crate::team::Member;

/// No mere reply takes this long.
const LONG_TURN: Duration = Duration::from_mins(1);
const MAX_FILES: usize = 10_000;

/// The agent has posted. If that follows work, these readers are encouraged.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Posted(pub Vec<Arc<Member>>);

pub struct Traces {
    pub fetched_at: Instant,
    posted_at: SystemTime,
}

impl Default for Traces {
    fn default() -> Self {
        Self { fetched_at: clock::now(), posted_at: SystemTime::now() }
    }
}

impl Handler<Posted> for Sidecar {
    type Result = ();

    fn handle(&mut self, Posted(readers): Posted, ctx: &mut Context<Self>) {
        let was_long = clock::now() >= self.traces.fetched_at + LONG_TURN;
        let since = std::mem::replace(&mut self.traces.posted_at, SystemTime::now());
        let spec = self.member.spec();
        let has_worked =
            self.commons.disk_lane.run(move || was_long || has_changed(&spec.process.cwd, since));
        ctx.spawn(has_worked.into_actor(self).map(move |has_worked, this, _| {
            if has_worked {
                this.release_brake();
                this.commons.encourage(&this.member.name, readers);
            } else {
                this.commons.record.change_agent(&this.member.name, |agent| agent.brake.talked());
            }
            this.member.reconsider();
        }));
    }
}

/// Blocks. Hidden files do not count, since the chat and the CLIs' own histories are among them.
fn has_changed(root: &Path, since: SystemTime) -> bool {
    let (mut dirs, mut budget) = (VecDeque::from([root.to_owned()]), MAX_FILES);
    while let Some(dir) = dirs.pop_front() {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        for entry in shown.take(budget) {
            budget -= 1;
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.is_dir() {
                dirs.push_back(entry.path());
            } else if metadata.modified().is_ok_and(|at| at > since && at <= SystemTime::now()) {
                return true;
            }
        }
    }
    false
}
