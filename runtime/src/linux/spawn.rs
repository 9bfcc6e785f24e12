//! Starting a program in the foreground of our terminal.
//!
//! `Command` forks as soon as it has anything to do before the exec, and every page that either
//! side then touches is a fault. Here the child borrows our memory, as that of `posix_spawn` does,
//! which itself cannot hand over a terminal before glibc 2.35, or search another PATH than ours.

use std::convert::Infallible;
use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null;

use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, setpgid};
use rustix::fs::Mode;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::process::{shed_inheritance, take_foreground};

/// For the child, besides the copy of the argument list that `execvp` may make there.
const STACK_BYTES: usize = 256 << 10;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// Everything is allocated beforehand, as the child must not use our heap.
pub struct Spawn {
    arguments: Strings,
    variables: Strings,
    cwd: CString,
    umask: Option<Mode>,
}

/// C strings, one after another.
#[derive(Default)]
struct Strings(Vec<u8>);

impl Spawn {
    /// `program` is looked for on the PATH of `variables`.
    pub fn new<'a>(
        program: &'a str,
        args: &'a [String],
        variables: impl IntoIterator<Item = (&'a OsStr, &'a OsStr)>,
        cwd: &Path,
        umask: Option<u32>,
    ) -> io::Result<Self> {
        let mut spawn = Self {
            arguments: Strings::default(),
            variables: Strings::default(),
            cwd: CString::new(cwd.as_os_str().as_bytes())?,
            umask: umask.map(Mode::from_bits_truncate),
        };
        for word in [program].into_iter().chain(args.iter().map(String::as_str)) {
            spawn.arguments.push(&[word.as_bytes()])?;
        }
        for (name, value) in variables {
            spawn.variables.push(&[name.as_bytes(), b"=", value.as_bytes()])?;
        }
        Ok(spawn)
    }

    /// Only for a process with one thread. Returns once the program runs, or has failed to.
    pub fn on(&self, tty: BorrowedFd) -> io::Result<Pid> {
        let (arguments, variables) = (self.arguments.list(), self.variables.list());
        let mut failure = None;
        let mut child = || {
            let Err(error) = self.prepare(tty).and_then(|()| {
                // SAFETY: both lists end with a null, and outlive the call. No thread reads
                // `environ` meanwhile, and the parent puts its own back.
                unsafe {
                    environ = variables.as_ptr();
                    libc::execvp(arguments[0], arguments.as_ptr());
                }
                Err::<Infallible, _>(io::Error::last_os_error())
            });
            failure = Some(error);
        };
        // SAFETY: the child makes only system calls, and a holder, our one caller, has one thread.
        let pid = unsafe {
            let own = environ;
            let pid = vfork(&mut child, STACK_BYTES + size_of_val(&arguments[..]));
            environ = own;
            pid?
        };
        match failure {
            None => Ok(pid),
            Some(error) => {
                let _ = waitpid(pid, None);
                Err(error)
            }
        }
    }

    fn prepare(&self, tty: BorrowedFd) -> io::Result<()> {
        dup2_stdin(tty).and(dup2_stdout(tty)).and(dup2_stderr(tty))?;
        rustix::process::chdir(self.cwd.as_c_str())?;
        self.umask.map(rustix::process::umask);
        setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
        take_foreground(tty)?;
        shed_inheritance()
    }
}

impl Strings {
    fn push(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        self.0.extend(CString::new(parts.concat())?.as_bytes_with_nul());
        Ok(())
    }

    /// As `exec` takes it.
    fn list(&self) -> Vec<*const c_char> {
        let strings = self.0.split_inclusive(|&byte| byte == 0);
        strings.map(|string| string.as_ptr().cast()).chain([null()]).collect()
    }
}

/// Runs `child` in a new process that shares our memory, and returns when that execs or ends.
/// It starts with every signal blocked, so that none of our handlers runs there.
///
/// # Safety
///
/// `child` must not allocate, lock or panic, nor need more stack than this.
unsafe fn vfork<F: FnMut()>(child: &mut F, stack_bytes: usize) -> io::Result<Pid> {
    extern "C" fn enter<F: FnMut()>(child: *mut c_void) -> c_int {
        // SAFETY: this is the reference below, whose owner is suspended.
        unsafe { (*child.cast::<F>())() };
        libc::EXIT_FAILURE
    }
    // Of `u128` for the alignment. Only the pages that the child reaches are ever touched.
    let mut stack = Vec::<u128>::with_capacity(stack_bytes / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // SAFETY: we are suspended for as long as the child uses the stack and the closure.
    let pid = unsafe { libc::clone(enter::<F>, top.cast(), flags, (&raw mut *child).cast()) };
    let pid = nix::errno::Errno::result(pid);
    mask.thread_set_mask()?;
    Ok(Pid::from_raw(pid?))
}
