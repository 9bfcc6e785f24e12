//! A child's process tree, from its start until nothing of it is left.
//!
//! Only our own unreaped children are ever signalled, so no number can have been reused. Killing
//! them makes their children ours, and so on down, until `waitpid` says that there are no more.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid};
use rustix::process::{WaitOptions, wait};

use super::protocol::{Ending, Life};
use crate::linux;

/// What is still there this long after KILL is reported, and tried again.
const KILL_PATIENCE: Duration = Duration::from_secs(1);

pub struct Incarnation {
    child: Pid,
    ending: Option<Ending>,
    mode: Mode,
    was_stopped: bool,
}

enum Mode {
    Running,
    Terminating { until: Instant, told: HashSet<Pid> },
    Killing { check_at: Instant },
}

impl Incarnation {
    pub fn new(child: Pid) -> Self {
        Self { child, ending: None, mode: Mode::Running, was_stopped: false }
    }

    /// A second stop can shorten the grace but not lengthen it.
    pub fn stop(&mut self, grace: Duration, now: Instant) {
        match &mut self.mode {
            Mode::Running => {
                if !grace.is_zero() {
                    terminate(|signal| killpg(self.child, signal));
                }
                self.was_stopped = true;
                let told = HashSet::new();
                self.mode = Mode::Terminating { until: now + grace, told };
            }
            Mode::Terminating { until, .. } => *until = (*until).min(now + grace),
            Mode::Killing { .. } => {}
        }
    }

    /// Whether it was told to stop while its child ran.
    pub fn was_stopped(&self) -> bool {
        self.was_stopped
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.mode {
            Mode::Running => None,
            Mode::Terminating { until: at, .. } | Mode::Killing { check_at: at } => Some(at),
        }
    }

    /// Call this when a child exits or the deadline passes. Returns any news.
    pub fn advance(&mut self, now: Instant) -> Option<Life> {
        if !self.reap() {
            return self.ending.take().map(Life::Ended);
        }
        match &mut self.mode {
            Mode::Running if self.ending.is_none() => None,
            Mode::Terminating { until, told } if now < *until => {
                // What the child leaves behind shares the rest of its grace. Its group has had TERM.
                let orphans = self.ending.iter().flat_map(|_| linux::own_children());
                let is_apart = |orphan: &Pid| getpgid(Some(*orphan)) != Ok(self.child);
                for orphan in orphans.filter(is_apart).filter(|&orphan| told.insert(orphan)) {
                    terminate(|signal| kill(orphan, signal));
                }
                None
            }
            Mode::Running | Mode::Terminating { .. } => {
                kill_children();
                self.mode = Mode::Killing { check_at: now + KILL_PATIENCE };
                None
            }
            Mode::Killing { check_at } => {
                let survivors = kill_children();
                let is_overdue = now >= *check_at;
                if is_overdue {
                    *check_at = now + KILL_PATIENCE;
                }
                is_overdue.then_some(Life::Lingering { survivors })
            }
        }
    }

    /// Says whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                // There is no shell to bring it back from Ctrl-Z.
                Ok(Some((pid, status))) if status.stopped() => {
                    if status.stopping_signal() == Some(libc::SIGTSTP) {
                        let _ = killpg(Pid::from_raw(pid.as_raw_pid()), Signal::SIGCONT);
                    }
                }
                Ok(Some((pid, status))) if pid.as_raw_pid() == self.child.as_raw() => {
                    let code = status.exit_status().map(Ending::Code);
                    let signal = status.terminating_signal().unwrap_or(libc::SIGKILL);
                    self.ending.get_or_insert(code.unwrap_or(Ending::Signal(signal)));
                }
                Ok(Some(_orphan)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}

/// A process that is stopped acts on TERM only once it is continued.
fn terminate(send: impl Fn(Signal) -> nix::Result<()>) {
    let _ = send(Signal::SIGTERM).and_then(|()| send(Signal::SIGCONT));
}

fn kill_children() -> Vec<u32> {
    linux::kill_children(|_| false).map(|(Ok(child) | Err(child))| child.as_raw() as u32).collect()
}
