//! Finding processes, and ending those that are provably ours.

use std::collections::HashSet;
use std::ffi::CStr;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, io};

use nix::sys::signal::{SIGKILL, kill};
use nix::unistd;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::signals::wait_readable;

/// A process, held so that another with its number is never taken for it.
pub struct Held(OwnedFd);

impl AsFd for Held {
    /// Readable once it has exited.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Held {
    /// If it is alive, and is the one of which [`birth_of`] said this.
    pub fn if_born(pid: u32, birth: &str) -> Option<Self> {
        Self::open(pid).filter(|_| birth_of(pid).as_deref() == Some(birth))
    }

    pub fn open(pid: u32) -> Option<Self> {
        open(pid).map(Self)
    }

    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(pidfd_send_signal(&self.0, signal)?)
    }

    /// Signals it, and waits for its exit.
    pub fn end(&self, signal: Signal, deadline: Instant) -> io::Result<()> {
        match pidfd_send_signal(&self.0, signal) {
            Ok(()) | Err(Errno::SRCH) if has_exited(&self.0, deadline) => Ok(()),
            Ok(()) => Err(io::ErrorKind::TimedOut.into()),
            Err(error) => Err(error.into()),
        }
    }
}

/// The children of a process with one thread. Opening the list costs several times as much as
/// reading it again.
pub struct Children(File);

impl Children {
    pub fn of(pid: u32) -> io::Result<Self> {
        File::open(format!("/proc/{pid}/task/{pid}/children")).map(Self)
    }

    pub fn now(&self) -> Vec<u32> {
        let (mut list, mut buffer) = (Vec::new(), [0; 256]);
        while let Ok(count) = self.0.read_at(&mut buffer, list.len() as u64) {
            list.extend(&buffer[..count]);
            if count < buffer.len() {
                break;
            }
        }
        String::from_utf8_lossy(&list).split_ascii_whitespace().flat_map(str::parse).collect()
    }
}

pub fn children_of(pid: u32) -> Vec<u32> {
    Children::of(pid).map(|children| children.now()).unwrap_or_default()
}

/// These are safe to signal by number: none can be reused until we reap it.
pub fn own_children() -> impl Iterator<Item = unistd::Pid> {
    children_of(std::process::id()).into_iter().map(|pid| unistd::Pid::from_raw(pid as i32))
}

/// Yields each that is not spared: as an error if it refuses the signal, being another user's by now.
pub fn kill_children(
    is_spared: impl Fn(&unistd::Pid) -> bool,
) -> impl Iterator<Item = Result<unistd::Pid, unistd::Pid>> {
    let doomed = own_children().filter(move |pid| !is_spared(pid));
    doomed.map(|pid| kill(pid, SIGKILL).map(|()| pid).map_err(|_| pid))
}

/// What tells a living process from any other that has had its number. An exec keeps it.
pub fn birth_of(pid: u32) -> Option<String> {
    const STATE_TO_START_TIME: usize = 19;
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let ticks = fields.get(STATE_TO_START_TIME).filter(|_| fields[0] != "Z")?;
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{ticks}.{}", boot.trim()))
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

/// The first word of its command line.
pub fn program_name(pid: u32) -> Option<Vec<u8>> {
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    arguments.split(|&byte| byte == 0).next().map(Vec::from)
}

/// A link to the file that it runs.
pub fn running_file(pid: u32) -> PathBuf {
    format!("/proc/{pid}/exe").into()
}

pub fn runs_our_file(pid: u32) -> io::Result<bool> {
    let identity = |file: &Path| fs::metadata(file).map(|it| (it.dev(), it.ino()));
    Ok(identity(&running_file(pid))? == identity(super::own_program())?)
}

/// Its place in each cgroup hierarchy, to compare with another's.
pub fn control_group(pid: u32) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/cgroup")).ok()
}

/// Returns once the process has exited and its children have a new parent, or at the deadline.
pub fn await_exit(pid: u32, deadline: Instant) {
    if let Some(process) = open(pid) {
        has_exited(&process, deadline);
    }
}

/// Kills every process with an environment entry that starts with `marker`.
/// Returns those that are still there at the deadline.
pub fn kill_marked(marker: &[u8], deadline: Instant) -> io::Result<Vec<u32>> {
    let is_marked =
        |pid: u32| io::Result::Ok(if_ours(read_entry(pid, marker))?.flatten().is_some());
    // The dying may have forked, so only a scan that finds nothing is the last.
    loop {
        let mut signalled = Vec::new();
        for pid in list_processes()? {
            // Read again with the pidfd open, since the number may have been reused in between.
            if is_marked(pid)?
                && let Some(process) = if_ours(try_open(pid))?
                && is_marked(pid)?
            {
                let _ = pidfd_send_signal(&process, Signal::KILL);
                signalled.push((pid, process));
            }
        }
        let survivors = signalled.iter().filter(|(_, process)| !has_exited(process, deadline));
        let survivors: Vec<u32> = survivors.map(|(pid, _)| *pid).collect();
        if signalled.is_empty() || !survivors.is_empty() {
            return Ok(survivors);
        }
    }
}

/// A process that has gone or is another user's gives `None`. Our own shortages prove nothing.
fn if_ours<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result.as_ref().map_err(Errno::from_io_error) {
        Err(Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => result.map(Some),
        _ => Ok(result.ok()),
    }
}

/// The first that starts like this, as the process began with it.
pub fn environment_entry(pid: u32, start: &[u8]) -> Option<Vec<u8>> {
    read_entry(pid, start).ok()?
}

fn read_entry(pid: u32, start: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let environment = fs::read(format!("/proc/{pid}/environ"))?;
    Ok(environment.split(|&byte| byte == 0).find(|entry| entry.starts_with(start)).map(Vec::from))
}

pub fn directory_of(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// The working directories of the processes with this name.
pub fn directories_of(name: &CStr) -> HashSet<PathBuf> {
    let is_named = |pid: &u32| {
        fs::read(format!("/proc/{pid}/comm"))
            .is_ok_and(|own| own.trim_ascii_end() == name.to_bytes())
    };
    all_processes().filter(is_named).filter_map(directory_of).collect()
}

pub fn all_processes() -> impl Iterator<Item = u32> {
    list_processes().into_iter().flatten()
}

fn list_processes() -> io::Result<impl Iterator<Item = u32>> {
    Ok(fs::read_dir("/proc")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
}

fn open(pid: u32) -> Option<OwnedFd> {
    try_open(pid).ok()
}

fn try_open(pid: u32) -> io::Result<OwnedFd> {
    let pid = pid.try_into().ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
    Ok(pidfd_open(pid, PidfdFlags::empty())?)
}

fn has_exited(process: &OwnedFd, deadline: Instant) -> bool {
    matches!(wait_readable([Some(process.as_fd())], Some(deadline)), Ok([true]))
}
