//! Running, finding, awaiting and ending our own descendants.

use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nbs_runtime::signals::{Signals, wait_readable};
use nix::libc::{SIGHUP, SIGINT, SIGTERM};
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, pidfd_open, pidfd_send_signal, wait};

/// Where [`install`] puts the program.
pub const NBS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/nbs");

/// Anything that takes longer than this has failed.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// A wait fails once this is readable, so that Ctrl-C unwinds through the clean-up.
static INTERRUPTS: OnceLock<Signals> = OnceLock::new();

/// Keeps daemons among our descendants, and kills whatever is left of them when it is dropped.
pub struct Keeper(());

/// A handle that cannot come to mean another process.
pub struct Process(OwnedFd);

impl Keeper {
    pub fn new() -> Result<Self> {
        nix::sys::prctl::set_child_subreaper(true)?;
        let _ = INTERRUPTS.set(Signals::new(&[SIGINT, SIGTERM, SIGHUP])?);
        Ok(Self(()))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // The children of those that we kill become ours, until there are none to wait for.
        loop {
            for child in children_of(std::process::id()) {
                let _ = Process::open(child).and_then(|child| child.signal(Signal::KILL));
            }
            if wait(WaitOptions::empty()).is_err() {
                break;
            }
            reap();
        }
    }
}

impl Process {
    pub fn open(pid: u32) -> Result<Self> {
        let pid = Pid::from_raw(pid.try_into()?).context("0 is no pid")?;
        Ok(Self(pidfd_open(pid, PidfdFlags::empty())?))
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(pidfd_send_signal(&self.0, signal)?)
    }

    /// This is part of the clean-up, so no interrupt cuts it short.
    pub fn await_exit(&self) -> Result<()> {
        let [has_exited] = wait_readable([Some(self.0.as_fd())], Some(Instant::now() + PATIENCE))?;
        ensure!(has_exited, "a process did not exit in {PATIENCE:?}");
        Ok(())
    }
}

/// Copies the program, as installing it does. The page cache holds the linker's own file in larger
/// pieces, so a process maps more of it than a user's would.
pub fn install() -> Result<()> {
    let _ = fs::remove_file(NBS);
    Ok(fs::copy(env!("CARGO_BIN_EXE_nbs"), NBS).map(drop)?)
}

/// Builds an empty Rust program in `dir`, linked as `nbs` is: the floor for any command's time.
pub fn do_nothing(dir: &Path) -> Result<Command> {
    let (source, program) = (dir.join("nothing.rs"), dir.join("nothing"));
    fs::write(&source, "fn main() {}")?;
    let flags = ["-O", "-Ctarget-feature=+crt-static", "-Crelocation-model=static", "-o"];
    output(Command::new("rustc").args(flags).args([&program, &source]))?;
    Ok(Command::new(program))
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}\n{complaint}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

pub fn await_readable(source: BorrowedFd) -> Result<()> {
    ensure!(is_readable_within(Some(source), PATIENCE)?, "gave up after {PATIENCE:?}");
    Ok(())
}

pub fn rest(duration: Duration) -> Result<()> {
    is_readable_within(None, duration).map(drop)
}

/// Collects the children that have ended.
pub fn reap() {
    while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
}

pub fn children_of(pid: u32) -> Vec<u32> {
    let lists = threads_of(pid).flat_map(|thread| fs::read_to_string(thread.join("children")));
    lists.collect::<String>().split_ascii_whitespace().flat_map(str::parse).collect()
}

/// The process and all its descendants.
pub fn tree_of(pid: u32) -> Vec<u32> {
    [pid].into_iter().chain(children_of(pid).into_iter().flat_map(tree_of)).collect()
}

/// Their directories in `/proc`.
pub fn threads_of(pid: u32) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// The number on the `key: number` line of a file in `/proc`.
pub fn counter(text: &str, key: &str) -> Result<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    let number = value.and_then(|value| value.split_ascii_whitespace().next());
    Ok(number.with_context(|| format!("/proc gave no `{key}`"))?.parse()?)
}

pub fn load_average() -> Result<String> {
    Ok(fs::read_to_string("/proc/loadavg")?.chars().take_while(|&c| c != ' ').collect())
}

fn is_readable_within(source: Option<BorrowedFd>, duration: Duration) -> Result<bool> {
    let sources = [source, INTERRUPTS.get().map(AsFd::as_fd)];
    let deadline = Instant::now() + duration;
    loop {
        let [is_readable, is_interrupted] = wait_readable(sources, Some(deadline))?;
        ensure!(!is_interrupted, "interrupted");
        if is_readable || Instant::now() >= deadline {
            return Ok(is_readable);
        }
    }
}
