//! The file that keeps what was entered in an [`Editor`](super::editor::Editor).
//!
//! It has a JSON string on each line, and is appended to, so that several programs can share it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

const KEPT: usize = 1000;
/// A longer entry is a pasted document, which would slow each start.
const LONGEST: usize = 16 << 10;

pub struct History(pub PathBuf);

impl History {
    /// Oldest first. A file that is missing or damaged costs only its entries.
    pub fn load(&self) -> Vec<String> {
        let bytes = fs::read(&self.0).unwrap_or_default();
        let lines: Vec<&[u8]> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
        let kept = &lines[lines.len().saturating_sub(KEPT)..];
        if lines.len() > 2 * KEPT {
            let _ = nbs_store::file::replace(&self.0, &kept.concat());
        }
        kept.iter().filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    pub fn append(&self, entry: &str) -> io::Result<()> {
        if entry.len() > LONGEST {
            return Ok(());
        }
        let mut file = File::options().append(true).create(true).mode(0o600).open(&self.0)?;
        file.write_all((serde_json::to_string(entry)? + "\n").as_bytes())
    }
}
