//! The small process that forks the holders, kills what a dead holder left, and restarts the daemon.
//!
//! It has one thread and little memory, so a holder costs a fork and a few pages.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use signal_hook::consts::SIGCHLD;

use crate::holder;
use crate::linux::{self, Side};
use crate::signals::{Signals, wait_readable};
use crate::site::{Mandate, Role, Site};
use crate::supervisor::Backoff;

/// From a daemon that has just started from a newer file than the guardian's.
pub(crate) const RENEW: rustix::process::Signal = rustix::process::Signal::USR2;

/// How long a new holder is kept waiting for the strays of a dead one to die.
const STRAY_PATIENCE: Duration = Duration::from_secs(1);

/// Nobody is there to continue a holder or a daemon that was stopped, and the team depends on it.
const STOP_PATIENCE: Duration = Duration::from_secs(1);

struct Guardian {
    site: Site,
    mandate: Mandate,
    daemon: Daemon,
    /// Only a daemon that we started is our child.
    daemon_pid: Option<Pid>,
    backoff: Backoff,
    holders: HashSet<Pid>,
    child_exits: Signals,
    renewals: Signals,
    /// Children that are stopped, and when to continue each.
    stopped: HashMap<Pid, Instant>,
}

enum Daemon {
    Linked(UnixStream),
    Due(Instant),
}

/// Why this process is a guardian no longer.
enum End {
    Dismissed,
    /// We are the child of a fork, with a holder's listening socket and directory.
    Forked([OwnedFd; 2]),
}

/// The body of the guardian process, and of each holder that is forked from it.
pub fn run(site: Site) -> io::Result<()> {
    linux::set_name(c"nbs-guardian");
    linux::adopt_orphans()?;
    crate::signals::survive_size_limits()?;
    // Whoever started us stands in for the daemon. If it is not one, it hangs up at once.
    let (mandate, link) = Mandate::inherit()?;
    let mut guardian = Guardian {
        site: site.clone(),
        mandate,
        daemon: Daemon::Linked(link),
        daemon_pid: None,
        backoff: Backoff::default(),
        // Those of the program that this one has replaced, if any.
        holders: linux::own_children().collect(),
        renewals: Signals::new(&[RENEW.as_raw()])?,
        stopped: HashMap::new(),
        child_exits: Signals::new(&[SIGCHLD])?,
    };
    match guardian.serve()? {
        End::Dismissed => Ok(()),
        End::Forked([listener, dir]) => {
            // A holder must not keep the lock, or nobody could tell that the pair had died.
            drop(guardian);
            holder::run(&site, listener.into(), dir)
        }
    }
}

impl Guardian {
    fn serve(&mut self) -> io::Result<End> {
        loop {
            let (link, due) = match &self.daemon {
                Daemon::Linked(link) => (Some(link), None),
                Daemon::Due(at) => (None, Some(*at)),
            };
            let sources = [
                Some(self.child_exits.as_fd()),
                link.map(AsFd::as_fd),
                Some(self.renewals.as_fd()),
            ];
            let [_, has_request, is_outdated] =
                wait_readable(sources, self.stopped.values().copied().chain(due).min())?;
            if is_outdated {
                return Err(self.renew());
            }
            let request = link.filter(|_| has_request).map(linux::receive_descriptors);
            self.clear_up();
            for (pid, _) in self.stopped.extract_if(|_, at| *at <= Instant::now()) {
                let _ = kill(pid, Signal::SIGCONT);
            }
            match request {
                Some(Ok(Some(descriptors))) => match linux::fork() {
                    Ok(Side::Child) => return Ok(End::Forked(descriptors)),
                    Ok(Side::Parent(holder)) => _ = self.holders.insert(holder),
                    Err(error) => complain!("guardian: cannot fork a holder: {error}"),
                },
                Some(Ok(None)) => return Ok(End::Dismissed),
                Some(Err(_)) => self.daemon = Daemon::Due(self.backoff.next(Instant::now())),
                None if due.is_none_or(|due| due > Instant::now()) => {}
                // The holders, if any are left, start a new pair.
                None if self.mandate.has_lapsed() || !self.site.dir.exists() => {
                    return Ok(End::Dismissed);
                }
                None => self.start_daemon(),
            }
        }
    }

    /// Becomes the site's program. An exec keeps our children, and that we inherit their orphans.
    fn renew(&mut self) -> io::Error {
        if let Some(daemon) = self.daemon_pid.take() {
            let _ = kill(daemon, Signal::SIGKILL).and_then(|()| waitpid(daemon, None));
        }
        self.clear_up();
        self.site
            .command(Role::Guardian, &self.mandate)
            .map_or_else(|error| error, |(mut command, _link)| command.exec())
    }

    fn start_daemon(&mut self) {
        self.daemon = match self.site.start(Role::Daemon, &self.mandate) {
            Ok((child, link)) => {
                self.daemon_pid = Some(Pid::from_raw(child.id() as i32));
                Daemon::Linked(link)
            }
            Err(error) => {
                complain!("guardian: cannot start {}: {error}", self.site.program.display());
                Daemon::Due(self.backoff.next(Instant::now()))
            }
        };
    }

    /// Any child that is neither a holder nor the daemon came to us from one that died.
    fn clear_up(&mut self) {
        let deadline = Instant::now() + STRAY_PATIENCE;
        while self.reap() {
            let is_ours = |pid: &Pid| self.holders.contains(pid) || self.daemon_pid == Some(*pid);
            if linux::kill_children(is_ours).flatten().count() > 0 {
                let _ = wait_readable([Some(self.child_exits.as_fd())], Some(deadline));
            }
        }
    }

    /// Says whether a child ended that may have left processes behind.
    fn reap(&mut self) -> bool {
        self.child_exits.clear();
        let mut may_have_strays = false;
        while let Ok(status) = waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED))
            && let Some(pid) = status.pid()
        {
            if let WaitStatus::Stopped(..) = status {
                self.stopped.insert(pid, Instant::now() + STOP_PATIENCE);
                continue;
            }
            self.stopped.remove(&pid);
            self.daemon_pid.take_if(|daemon| *daemon == pid);
            let was_holder = self.holders.remove(&pid);
            may_have_strays |= !(was_holder && status == WaitStatus::Exited(pid, 0));
        }
        may_have_strays
    }
}
