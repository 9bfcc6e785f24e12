//! A command and all that it starts, for a program that has no holder to own them.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::linux::{self, Held};

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(1);

/// Readable once the command has exited. Dropping it ends every descendant, `setsid` and double
/// forks included, and with them any child that was started meanwhile and not waited for.
///
/// It is for the main thread, to which orphans come.
pub struct Brood {
    /// Until it is reaped.
    leader: Option<Pid>,
    held: Held,
    /// Children that we had before, such as a shell's `>(tee log)`.
    elders: Vec<Pid>,
}

impl Brood {
    /// The command has no terminal, and gets TERM if we are killed.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        linux::adopt_orphans()?;
        let elders = linux::own_children().collect();
        let mut child = linux::end_with_us(linux::set_apart(&mut command)).spawn()?;
        let Some(held) = Held::open(child.id()) else {
            child.kill().and_then(|()| child.wait())?;
            return Err(io::Error::other("cannot follow the process"));
        };
        Ok(Self { leader: Some(Pid::from_raw(child.id().cast_signed())), held, elders })
    }

    /// Ends what is left. Says how the command ended, unless that was with success.
    pub fn end(&mut self) -> Option<String> {
        let leader = self.leader.take()?;
        // It is not reaped yet, so the group's number is still its own.
        let _ = killpg(leader, Signal::SIGTERM);
        linux::await_exit(leader.as_raw().cast_unsigned(), Instant::now() + GRACE);
        let _ = killpg(leader, Signal::SIGKILL);
        let status = waitpid(leader, None);
        // The children of each become ours. One that is another user's by now refuses the signal.
        let is_killed =
            |pid: &Pid| !self.elders.contains(pid) && kill(*pid, Signal::SIGKILL).is_ok();
        while let killed @ [_, ..] =
            &linux::own_children().filter(is_killed).collect::<Vec<_>>()[..]
        {
            killed.iter().for_each(|pid| _ = waitpid(*pid, None));
        }
        match status {
            Ok(WaitStatus::Exited(_, code @ 1..)) => Some(format!("exited with code {code}")),
            Ok(WaitStatus::Signaled(_, signal, _)) => Some(format!("was ended by {signal}")),
            _ => None,
        }
    }
}

impl AsFd for Brood {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.held.as_fd()
    }
}

impl Drop for Brood {
    fn drop(&mut self) {
        self.end();
    }
}
