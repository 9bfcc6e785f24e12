//! Finding processes, and ending those that are provably ours.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::signals::wait_readable;

/// The children of a process with one thread.
pub fn children_of(pid: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    list.split_ascii_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

/// These are safe to signal by number: none can be reused until we reap it.
pub fn own_children() -> impl Iterator<Item = nix::unistd::Pid> {
    children_of(std::process::id()).into_iter().map(|pid| nix::unistd::Pid::from_raw(pid as i32))
}

pub fn parent_of(pid: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}

/// Its arguments, joined by spaces. A process that has ended has none.
pub fn command_line(pid: u32) -> Option<String> {
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let line = String::from_utf8_lossy(&arguments).replace('\0', " ").trim_end().to_owned();
    Some(line).filter(|line| !line.is_empty())
}

/// Returns once the process has exited and its children have a new parent, or at the deadline.
pub fn await_exit(pid: u32, deadline: Instant) {
    if let Some(process) = open(pid) {
        has_exited(&process, deadline);
    }
}

/// Kills every process with an environment entry that starts with `marker`.
/// Returns those that are still there at the deadline.
pub fn kill_marked(marker: &[u8], deadline: Instant) -> Vec<u32> {
    let is_marked = |pid: &u32| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry.starts_with(marker))
    };
    // The dying may have forked, so only a scan that finds nothing is the last.
    loop {
        let signalled: Vec<_> = all_processes()
            .filter(is_marked)
            // Read again with the pidfd open, since the number may have been reused in between.
            .filter_map(|pid| Some((pid, open(pid).filter(|_| is_marked(&pid))?)))
            .inspect(|(_, process)| _ = pidfd_send_signal(process, Signal::KILL))
            .collect();
        let survivors = signalled.iter().filter(|(_, process)| !has_exited(process, deadline));
        let survivors: Vec<u32> = survivors.map(|(pid, _)| *pid).collect();
        if signalled.is_empty() || !survivors.is_empty() {
            return survivors;
        }
    }
}

fn all_processes() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn open(pid: u32) -> Option<OwnedFd> {
    pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()
}

fn has_exited(process: &OwnedFd, deadline: Instant) -> bool {
    matches!(wait_readable([Some(process.as_fd())], Some(deadline)), Ok([true]))
}
