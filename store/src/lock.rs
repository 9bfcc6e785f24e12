//! `<file>.lock`, which guards a file that is replaced by renaming and so cannot be locked itself.
//!
//! It is an open file description lock. Unlike `flock` it excludes the fcntl locks of the original
//! tools, and unlike those it also works between threads. Closing the file unlocks.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use crate::file::{self, Doing};

pub(crate) fn exclusive(guarded: &Path) -> Result<File, file::Error> {
    let path = path_of(guarded);
    let file = file::private().read(true).open(&path);
    file.and_then(|file| wait(file, libc::F_WRLCK)).doing("lock", &path)
}

/// Gives nothing if no writer has made the lock file yet: a reader creates no files.
pub(crate) fn shared(guarded: &Path) -> Result<Option<File>, file::Error> {
    let path = path_of(guarded);
    let lock = File::open(&path).and_then(|file| wait(file, libc::F_RDLCK));
    file::if_present(lock).doing("lock", &path)
}

/// A lock of our own on a directory, which needs no file. The original tools do not take it.
pub(crate) fn directory(dir: &Path) -> Result<File, file::Error> {
    File::open(dir).and_then(|file| file.lock().map(|()| file)).doing("lock", dir)
}

/// Keeps out [`directory`]. Gives nothing if there is no such directory.
pub(crate) fn directory_shared(dir: &Path) -> Result<Option<File>, file::Error> {
    let lock = File::open(dir).and_then(|file| file.lock_shared().map(|()| file));
    file::if_present(lock).doing("lock", dir)
}

fn wait(file: File, kind: libc::c_int) -> io::Result<File> {
    let (l_type, l_whence) = (kind as libc::c_short, libc::SEEK_SET as libc::c_short);
    let whole_file = libc::flock { l_type, l_whence, l_start: 0, l_len: 0, l_pid: 0 };
    loop {
        match fcntl(&file, FcntlArg::F_OFD_SETLKW(&whole_file)) {
            Ok(_) => return Ok(file),
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}

fn path_of(guarded: &Path) -> PathBuf {
    file::with_suffix(guarded, ".lock")
}
