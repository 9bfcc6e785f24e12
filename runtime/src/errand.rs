//! A short command that needs no terminal and no supervision.

use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::linux::{self, Apart};

/// Blocks. Its process group is killed when it ends or its time is up.
pub fn run(mut command: Command, timeout: Duration) -> io::Result<ExitStatus> {
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let mut child = linux::set_apart(&mut command, Apart::Session).spawn()?;
    linux::await_exit(child.id(), Instant::now() + timeout);
    // It is not reaped yet, so the group's number is still its own.
    let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
    child.wait()
}
