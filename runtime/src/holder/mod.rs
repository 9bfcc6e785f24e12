//! The process that owns one terminal session, and outlives both the daemon and its own child.
//!
//! A holder is its child's parent and subreaper, so whatever the child starts stays its
//! descendant. It has a directory, with its socket and the session's output log.

mod client;
mod incarnation;
mod process;
mod protocol;
mod spool;
mod stray;
mod terminal;

use std::ffi::CStr;
use std::fs::{File, TryLockError};
use std::path::Path;

pub use client::{Holder, Notices, Sweep};
pub(crate) use process::run;
pub use protocol::{
    Command, Ending, Environment, Hello, Input, Launch, Life, Notice, Size, Status, Typed,
};
pub use stray::Stray;

use crate::log::Log;

/// Set for every process of a session, to `<session directory>#<incarnation>`.
pub const MARKER: &str = "NBS_INCARNATION";

const SOCKET: &str = "holder.sock";
const PROCESS_NAME: &CStr = c"nbs-holder";

/// Whether the directory has a living holder. Unlike connecting, this does not disturb it.
pub fn is_held(dir: &Path) -> bool {
    File::open(dir).is_ok_and(|dir| matches!(dir.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Everything that the session's programs have written: the last 24 to 32 MiB.
pub fn output_log(dir: &Path) -> Log {
    Log { dir: dir.into(), name: "output", segment_bytes: 8 << 20, segments_kept: 4 }
}
