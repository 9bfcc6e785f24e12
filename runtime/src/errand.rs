//! A short command that needs no terminal and no supervision.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::linux;

/// Blocks. Its process group is killed when it ends or its time is up.
pub fn run(mut command: Command, timeout: Duration) -> io::Result<ExitStatus> {
    see_out(command.stdout(Stdio::null()), timeout)
}

/// As [`run`], with what it printed: no more than a socket holds unread.
pub fn ask(mut command: Command, timeout: Duration) -> io::Result<(ExitStatus, String)> {
    let (mut ours, theirs) = UnixStream::pair()?;
    let status = see_out(command.stdout(OwnedFd::from(theirs)).stderr(Stdio::null()), timeout)?;
    // What it detached may hold the other end for ever.
    ours.set_nonblocking(true)?;
    let mut output = Vec::new();
    let _ = ours.read_to_end(&mut output);
    Ok((status, String::from_utf8_lossy(&output).into_owned()))
}

fn see_out(command: &mut Command, timeout: Duration) -> io::Result<ExitStatus> {
    let mut child = linux::set_apart(command.stdin(Stdio::null())).spawn()?;
    linux::await_exit(child.id(), Instant::now() + timeout);
    // It is not reaped yet, so the group's number is still its own.
    let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
    child.wait()
}
