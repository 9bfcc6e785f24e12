//! Making processes.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use nix::libc;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{self, ForkResult, Pid};
use portable_pty::MasterPty;
use rustix::fs::Mode;

/// The soft and hard limits on open files before we raised ours.
static FILE_LIMIT: OnceLock<(u64, u64)> = OnceLock::new();

pub enum Side {
    Parent(Pid),
    Child,
}

/// Only for a process with one thread.
pub fn fork() -> io::Result<Side> {
    // SAFETY: the guardian, its one caller, starts no threads, so the child inherits no held lock.
    Ok(match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => Side::Parent(child),
        ForkResult::Child => Side::Child,
    })
}

/// Forks a child of our parent, which therefore is no descendant of ours. It must exec or leave.
pub fn fork_sibling() -> io::Result<Side> {
    // SAFETY: with no new stack and nothing shared this is `fork`, and a holder, its one caller,
    // starts no threads. libc's record of the thread id goes stale, which an exec never reads.
    match unsafe { libc::syscall(libc::SYS_clone, libc::CLONE_PARENT | libc::SIGCHLD, 0, 0, 0, 0) }
    {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(Side::Child),
        sibling => Ok(Side::Parent(Pid::from_raw(sibling as i32))),
    }
}

/// Ends a forked process without running the exit handlers of the one that it is a copy of.
pub fn leave_fork(code: i32) -> ! {
    signal_hook::low_level::exit(code)
}

/// Has the command start in a session of its own, with no terminal and nothing else of ours.
pub fn set_apart(command: &mut Command) -> &mut Command {
    let prepare = || {
        // A guardian that replaces itself has one already.
        if unistd::getsid(None)? != unistd::getpid() {
            unistd::setsid()?;
        }
        shed_inheritance()
    };
    // SAFETY: `prepare` makes system calls only; it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) }
}

/// Has the command get TERM when the calling thread ends.
pub fn end_with_us(command: &mut Command) -> &mut Command {
    let parent = unistd::getpid();
    let prepare = move || {
        prctl::set_pdeathsig(Signal::SIGTERM)?;
        // No signal comes for a death that was before the call.
        if unistd::getppid() == parent { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
    };
    // SAFETY: `prepare` makes system calls only; it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) }
}

/// Keeps our descriptors, signal settings and raised limits from the program that we exec next.
pub(super) fn shed_inheritance() -> io::Result<()> {
    for each in Signal::iterator() {
        // SAFETY: the default disposition runs none of our code. KILL and STOP refuse it.
        let _ = unsafe { signal(each, SigHandler::SigDfl) };
    }
    SigSet::empty().thread_set_mask()?;
    if let Some(&(soft, hard)) = FILE_LIMIT.get() {
        setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
    }
    // SAFETY: this only sets a flag. Closing now would break the pipe that reports exec errors.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    Ok(())
}

/// Ours. Reading it changes it for a moment, so no other thread may be making a file.
pub fn umask() -> u32 {
    let mask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
    rustix::process::umask(mask);
    mask.bits()
}

/// Puts the process group that we lead in the foreground of our terminal.
pub fn take_foreground(tty: BorrowedFd) -> io::Result<()> {
    // Until it is in the foreground, asking to be would stop it.
    SigSet::from(Signal::SIGTTOU).thread_block()?;
    Ok(unistd::tcsetpgrp(tty, unistd::getpid())?)
}

/// Makes this the controlling terminal of the session that we lead, in place of any other.
pub fn take_terminal(tty: &File) -> io::Result<()> {
    // Giving one up sends a hang-up to its foreground group, which may be ours.
    SigSet::from(Signal::SIGHUP).thread_block()?;
    if let Ok(old) = File::open("/dev/tty") {
        // SAFETY: the descriptor is open, and this request takes no argument.
        unsafe { libc::ioctl(old.as_raw_fd(), libc::TIOCNOTTY) };
    }
    Ok(rustix::process::ioctl_tiocsctty(tty)?)
}

/// Takes as many open files as we may. Processes that we start get the limit that we had.
pub fn raise_file_limit() -> io::Result<()> {
    let limit = getrlimit(Resource::RLIMIT_NOFILE)?;
    let (_, hard) = *FILE_LIMIT.get_or_init(|| limit);
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?)
}

/// From now on, a descendant whose parent dies becomes our child.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(prctl::set_child_subreaper(true)?)
}

/// The name that `ps` and `top` show.
pub fn set_name(name: &CStr) {
    let _ = prctl::set_name(name);
}

/// The running program, even if its file has been deleted.
pub fn own_program() -> &'static Path {
    Path::new("/proc/self/exe")
}

/// portable-pty's own reader and writer block, and its writer types Ctrl-D when dropped.
pub fn descriptor_of(master: &dyn MasterPty) -> io::Result<File> {
    let raw = master.as_raw_fd().ok_or(io::ErrorKind::Unsupported)?;
    // SAFETY: `master` owns the descriptor and outlives this borrow.
    Ok(unsafe { BorrowedFd::borrow_raw(raw) }.try_clone_to_owned()?.into())
}

/// Keeps large blocks out of the heap. glibc by itself stops doing so once one has been freed, and
/// then a buffer that is never touched, as each screen has, holds on to pages that others dirtied.
pub(crate) fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and holds the allocator's own locks.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10)
    };
}

/// Gives the heap's free pages back. glibc by itself returns only those at the heap's end.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and holds the allocator's own locks.
    unsafe {
        libc::malloc_trim(0)
    };
}
