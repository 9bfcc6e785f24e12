//! A command and all that it starts, for a program that has no holder to own them.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::linux::{self, Held};
use crate::signals::{Signals, wait_readable};

/// With this as its first argument, our program must hand the rest to [`keep`].
pub const KEEPER_FLAG: &str = "--brood-keeper";
/// A shell's exit code for a signal is this plus its number.
const SIGNALLED: i32 = 128;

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

/// The same command under a keeper, which ends all that it has started even if we are killed.
/// Its program, arguments and environment are carried over.
pub fn kept(command: &Command) -> Command {
    let mut keeper = Command::new(linux::own_program());
    keeper.arg0("nbs").arg(KEEPER_FLAG).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => keeper.env(name, value),
            None => keeper.env_remove(name),
        };
    }
    keeper
}

/// The keeper: runs the program until it exits or we get TERM. Returns its code as a shell would.
pub fn keep(program: &OsStr, args: &[OsString]) -> io::Result<u8> {
    linux::set_name(c"nbs-keeper");
    let stops = Signals::new(&[signal_hook::consts::SIGTERM])?;
    let mut command = Command::new(program);
    command.arg0(Path::new(program).file_name().unwrap_or(program)).args(args);
    let mut brood = Brood::spawn(command)?;
    wait_readable([Some(stops.as_fd()), Some(brood.as_fd())], None)?;
    Ok(brood.sweep().unwrap_or(1) as u8)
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
        let code = self.sweep().filter(|&code| code != 0)?;
        Some(match Signal::try_from(code - SIGNALLED) {
            Ok(signal) => format!("was ended by {signal}"),
            Err(_) => format!("exited with code {code}"),
        })
    }

    /// Returns the command's exit code, the first time.
    fn sweep(&mut self) -> Option<i32> {
        let leader = self.leader.take()?;
        // It is not reaped yet, so the group's number is still its own.
        let _ = killpg(leader, Signal::SIGTERM);
        linux::await_exit(leader.as_raw().cast_unsigned(), Instant::now() + GRACE);
        let _ = killpg(leader, Signal::SIGKILL);
        let status = waitpid(leader, None);
        // The children of each become ours.
        let is_elder = |pid: &Pid| self.elders.contains(pid);
        while let killed @ [_, ..] = &Vec::from_iter(linux::kill_children(is_elder).flatten())[..] {
            killed.iter().for_each(|pid| _ = waitpid(*pid, None));
        }
        match status {
            Ok(WaitStatus::Exited(_, code)) => Some(code),
            Ok(WaitStatus::Signaled(_, signal, _)) => Some(SIGNALLED + signal as i32),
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
