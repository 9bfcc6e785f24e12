//! One incarnation's PTY. Each gets a fresh one, as a reused one would hand on stale input.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::PollFlags;
use nix::unistd::Pid;
use portable_pty::{MasterPty, PtySize, native_pty_system};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use super::protocol::{Launch, Size};
use crate::linux;

/// Input that a child has not read is kept up to this much.
const MAX_BACKLOG: usize = 1 << 20;
/// In canonical mode the kernel drops the rest of a line that is longer than this.
const MAX_LINE: usize = 4095;

pub struct Terminal {
    pty: Box<dyn MasterPty + Send>,
    /// With the child's end held open too, the master never hangs up under a living child.
    tty: File,
    master: File,
    backlog: VecDeque<u8>,
    has_had_input: bool,
}

impl Terminal {
    pub fn open(size: Size) -> io::Result<Self> {
        let pty = native_pty_system().openpty(size.into()).map_err(io::Error::other)?;
        let master = linux::descriptor_of(&*pty.master)?;
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let path = pty.master.tty_name().ok_or(io::ErrorKind::NotFound)?;
        let tty = OpenOptions::new()
            .read(true)
            .write(true)
            .custom_flags(OFlag::O_NOCTTY.bits())
            .open(path)?;
        // If the child led the session, its exit would hang up on all that it had started, and a
        // program behind a wrapper script would get no time to shut down.
        linux::take_terminal(&tty)?;
        Ok(Self { pty: pty.master, tty, master, backlog: VecDeque::new(), has_had_input: false })
    }

    /// portable-pty's own spawn hides a failed exec and swaps a missing directory for `$HOME`.
    pub fn spawn(&self, launch: &Launch) -> io::Result<Pid> {
        let Launch { program, args, cwd, environment, overrides, umask } = launch;
        let mut variables: BTreeMap<_, _> = environment.iter().collect();
        for (name, value) in overrides {
            match value {
                Some(value) => variables.insert(name.as_ref(), value),
                None => variables.remove(OsStr::new(name)),
            };
        }
        linux::Spawn::new(program, args, variables, cwd, *umask)?.on(self.tty.as_fd())
    }

    pub fn resize(&self, size: Size) {
        let _ = self.pty.resize(size.into());
    }

    /// Takes what the child has written so far, up to the size of the buffer.
    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> &'a [u8] {
        let count = self.master.read(buffer).unwrap_or(0);
        &buffer[..count]
    }

    /// Says whether the bytes were taken.
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        let has_room = self.backlog.is_empty() || self.backlog.len() + bytes.len() <= MAX_BACKLOG;
        if has_room {
            self.has_had_input = true;
            self.backlog.extend(bytes);
            self.flush();
        }
        has_room
    }

    pub fn would_cut(&self, bytes: &[u8]) -> bool {
        let is_canonical =
            || tcgetattr(&self.tty).is_ok_and(|now| now.local_modes.contains(LocalModes::ICANON));
        bytes.split(|byte| b"\r\n".contains(byte)).any(|line| line.len() > MAX_LINE)
            && is_canonical()
    }

    /// For when the child has gone. Says how much it had left unread.
    pub fn discard_input(&mut self) -> u64 {
        let queued = if self.has_had_input { self.drain().unwrap_or(0) } else { 0 };
        (queued + std::mem::take(&mut self.backlog).len()) as u64
    }

    /// Reads what the kernel has queued for the child.
    fn drain(&mut self) -> io::Result<usize> {
        linux::take_foreground(self.tty.as_fd())?;
        // In raw mode an unfinished line can be read, and a queued Ctrl-C signals nobody.
        let mut modes = tcgetattr(&self.master)?;
        modes.make_raw();
        tcsetattr(&self.master, OptionalActions::Now, &modes)?;
        fcntl(&self.tty, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let mut queued = Vec::new();
        let _would_block = self.tty.read_to_end(&mut queued);
        Ok(queued.len())
    }

    pub fn flush(&mut self) {
        while !self.backlog.is_empty()
            && let Ok(count @ 1..) = self.master.write(self.backlog.as_slices().0)
        {
            self.backlog.drain(..count);
        }
    }

    pub fn interest(&self) -> (BorrowedFd<'_>, PollFlags) {
        let writing = if self.backlog.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
        (self.master.as_fd(), PollFlags::POLLIN | writing)
    }
}

impl From<Size> for PtySize {
    fn from(Size { columns, rows }: Size) -> Self {
        Self { cols: columns, rows, ..Self::default() }
    }
}
