//! Processes, held by a pidfd so that a number that is reused can never be signalled.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Child, Output};
use std::time::Instant;
use std::{fmt, fs, thread};

use nbs_runtime::holder::MARKER;
use nbs_runtime::linux::command_line;
use nbs_runtime::signals::wait_readable;
pub use rustix::process::Signal;
use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, getrlimit, pidfd_open, pidfd_send_signal, prlimit,
};

use super::PATIENCE;

pub struct Process {
    pub pid: u32,
    descriptor: OwnedFd,
}

impl Process {
    #[track_caller]
    pub fn open(pid: u32) -> Self {
        Self::find(pid).expect("the process has gone")
    }

    pub fn signal(&self, signal: Signal) {
        let _ = pidfd_send_signal(&self.descriptor, signal);
    }

    /// With no limit, to the hard one, as the runtime itself sets it.
    pub fn limit_files(&self, limit: Option<u64>) {
        self.limit(Resource::Nofile, limit);
    }

    /// With no limit, to the hard one.
    pub fn limit(&self, resource: Resource, limit: Option<u64>) {
        let maximum = getrlimit(resource).maximum;
        if self.is_alive() {
            let limit = Rlimit { current: limit.or(maximum), maximum };
            let _ = prlimit(Pid::from_raw(self.pid as i32), resource, limit);
        }
    }

    /// `kill -9`. Returns once it is dead.
    #[track_caller]
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.wait_for_exit();
    }

    /// `kill -9` of all, none of which gets to see another die.
    #[track_caller]
    pub fn kill_together<'a>(processes: impl IntoIterator<Item = &'a Self> + Clone) {
        processes.clone().into_iter().for_each(|process| process.signal(Signal::STOP));
        processes.into_iter().for_each(Self::kill);
    }

    /// A zombie is not.
    pub fn is_alive(&self) -> bool {
        !self.exits_by(Instant::now())
    }

    #[track_caller]
    pub fn wait_for_exit(&self) {
        assert!(self.exits_in_time(), "{self:?} is still alive");
    }

    pub(super) fn exits_in_time(&self) -> bool {
        self.exits_by(Instant::now() + PATIENCE)
    }

    fn exits_by(&self, deadline: Instant) -> bool {
        wait_readable([Some(self.descriptor.as_fd())], Some(deadline)).unwrap() == [true]
    }

    pub fn find(pid: u32) -> Option<Self> {
        let descriptor = pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()?;
        Some(Self { pid, descriptor })
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "pid {} ({})", self.pid, command_line(self.pid).unwrap_or_default())
    }
}

/// Collects a child's output. One that hangs is killed, so that its test fails and goes no further.
pub fn finish(child: Child) -> Output {
    let process = Process::open(child.id());
    thread::scope(|scope| {
        scope.spawn(|| {
            if !process.exits_in_time() {
                process.signal(Signal::KILL);
            }
        });
        child.wait_with_output().unwrap()
    })
}

/// A guardian, a runtime and a holder each have their home as their last argument.
pub(super) fn named(home: &Path, name: &str) -> Vec<Process> {
    let last_argument = [b"\0", home.as_os_str().as_bytes(), b"\0"].concat();
    matching(|proc| {
        read(proc, "comm").trim_ascii_end() == name.as_bytes()
            && read(proc, "cmdline").ends_with(&last_argument)
    })
}

/// A holder works in the team's directory, and marks what it starts with a path in there.
pub(super) fn of_team(dir: &Path) -> Vec<Process> {
    let marker = [MARKER.as_bytes(), b"=", dir.as_os_str().as_bytes(), b"/"].concat();
    matching(|proc| {
        fs::read_link(proc.join("cwd")).is_ok_and(|cwd| cwd.starts_with(dir))
            || read(proc, "environ").split(|&byte| byte == 0).any(|set| set.starts_with(&marker))
    })
}

/// Those that were started with this variable, or by one that was.
pub(super) fn with_variable(name: &str, value: &Path) -> Vec<Process> {
    let wanted = [name.as_bytes(), b"=", value.as_os_str().as_bytes()].concat();
    matching(|proc| read(proc, "environ").split(|&byte| byte == 0).any(|set| set == wanted))
}

fn matching(is_wanted: impl Fn(&Path) -> bool) -> Vec<Process> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let found = entries.filter_map(|entry| {
        let pid = entry.file_name().to_str()?.parse().ok().filter(|_| is_wanted(&entry.path()))?;
        // Again with the pidfd open, since the number may have been reused in between.
        Process::find(pid).filter(|process| is_wanted(&entry.path()) && process.is_alive())
    });
    found.collect()
}

fn read(proc: &Path, file: &str) -> Vec<u8> {
    fs::read(proc.join(file)).unwrap_or_default()
}
