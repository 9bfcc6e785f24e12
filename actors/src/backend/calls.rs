//! Telling from a transcript whether a tool is running. Hooks cannot: none follows a denied call.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

/// A call that is still running is among the last things written.
const TAIL_BYTES: u64 = 4 << 20;

pub enum Step {
    /// Calls that an earlier turn left open are over.
    NewTurn,
    Call(String),
    Result(String),
}

pub fn is_any_open<S>(transcript: &Path, steps_of: impl Fn(&[u8]) -> S) -> io::Result<bool>
where
    S: IntoIterator<Item = Step>,
{
    let mut file = File::open(transcript)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut open = BTreeSet::new();
    for line in BufReader::new(file).split(b'\n') {
        for step in steps_of(&line?) {
            match step {
                Step::NewTurn => open.clear(),
                Step::Call(id) => _ = open.insert(id),
                Step::Result(id) => _ = open.remove(&id),
            }
        }
    }
    Ok(!open.is_empty())
}
