//! Processes that are left of a session whose holder and guardian were both killed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{MARKER, PROCESS_NAME};
use crate::linux;

const PATIENCE: Duration = Duration::from_secs(2);

pub struct Stray {
    pub pid: u32,
    pub session: PathBuf,
    /// The entry in its environment, which is the proof that it is ours.
    entry: Vec<u8>,
}

impl Stray {
    /// Those of the sessions below this canonical path.
    pub fn all_under(dir: &Path) -> Vec<Self> {
        let prefix = [MARKER.as_bytes(), b"="].concat();
        let marked = linux::all_processes().filter_map(|pid| {
            let entry = linux::environment_entry(pid, &prefix)?;
            let end = entry.iter().rposition(|byte| *byte == b'#')?;
            let session = PathBuf::from(OsStr::from_bytes(entry.get(prefix.len()..end)?));
            session.starts_with(dir).then_some(Self { pid, session, entry })
        });
        let mut strays: Vec<Self> = marked.collect();
        // Afterwards, as a holder is older than what it holds. To connect would displace the daemon.
        let held = linux::directories_of(PROCESS_NAME);
        strays.retain(|stray| {
            !held.contains(&stray.session) && linux::environment_entry(stray.pid, &prefix).is_some()
        });
        strays
    }

    /// With all of its incarnation. Returns any survivors.
    pub fn kill(&self) -> std::io::Result<Vec<u32>> {
        linux::kill_marked(&self.entry, Instant::now() + PATIENCE)
    }
}
