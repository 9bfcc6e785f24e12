//! `<chat>.lock`, which guards a chat and its side files.
//!
//! It is an open file description lock. Unlike `flock` it excludes the fcntl locks of the original
//! tools, and unlike those it also works between threads.
//!
//! The file's content is a memo of the chat's message numbers, which saves counting the lines. It
//! names the exact state of the chat that it is about, so losing it costs only a recount.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use crate::file::{self, Doing};

const MEMO_SIZE: usize = 128;

/// Dropping it unlocks.
pub(super) struct Lock(File);

impl Lock {
    pub fn exclusive(chat: &Path) -> Result<Self, file::Error> {
        let path = path_of(chat);
        let file = file::private().read(true).open(&path);
        file.and_then(|file| Self::wait(file, libc::F_WRLCK)).doing("lock", &path)
    }

    /// Gives nothing if no writer has made the lock file yet: a reader creates no files.
    pub fn shared(chat: &Path) -> Result<Option<Self>, file::Error> {
        let path = path_of(chat);
        let lock = File::open(&path).and_then(|file| Self::wait(file, libc::F_RDLCK));
        file::if_present(lock).doing("lock", &path)
    }

    /// The numbers of the chat's lines, if it has not changed since they were remembered.
    pub fn recall(&self, chat: &Metadata) -> Option<Range<u64>> {
        let mut memo = [0; MEMO_SIZE];
        self.0.read_exact_at(&mut memo, 0).ok()?;
        let numbers = str::from_utf8(&memo).ok()?.strip_prefix(&stamp(chat))?;
        let (first, end) = numbers.trim_end().split_once("..")?;
        Some(first.parse().ok()?..end.parse().ok()?)
    }

    pub fn remember(&self, chat: &File, numbers: &Range<u64>) {
        if let Ok(chat) = chat.metadata() {
            let memo = format!("{}{numbers:?}", stamp(&chat));
            let _ = self.0.write_all_at(format!("{memo:MEMO_SIZE$}").as_bytes(), 0);
        }
    }

    fn wait(file: File, kind: libc::c_int) -> io::Result<Self> {
        let (l_type, l_whence) = (kind as libc::c_short, libc::SEEK_SET as libc::c_short);
        let whole_file = libc::flock { l_type, l_whence, l_start: 0, l_len: 0, l_pid: 0 };
        loop {
            match fcntl(&file, FcntlArg::F_OFD_SETLKW(&whole_file)) {
                Ok(_) => return Ok(Self(file)),
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
    }
}

fn path_of(chat: &Path) -> PathBuf {
    file::with_suffix(chat, ".lock")
}

fn stamp(chat: &Metadata) -> String {
    format!("{} {} {}.{:09} ", chat.ino(), chat.len(), chat.mtime(), chat.mtime_nsec())
}
