//! `<chat>.lock`, which guards a chat and its side files.
//!
//! The file's content is a memo of the chat's message numbers, which saves counting the lines. It
//! names the exact state of the chat that it is about, so losing it costs only a recount.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use crate::{file, lock};

const MEMO_SIZE: usize = 128;

/// Dropping it unlocks.
pub(super) struct Lock(File);

impl Lock {
    pub fn exclusive(chat: &Path) -> Result<Self, file::Error> {
        lock::exclusive(chat).map(Self)
    }

    /// Gives nothing if no writer has made the lock file yet: a reader creates no files.
    pub fn shared(chat: &Path) -> Result<Option<Self>, file::Error> {
        Ok(lock::shared(chat)?.map(Self))
    }

    /// The numbers of the chat's lines, if it has not changed since they were remembered.
    pub fn recall(&self, chat: &Metadata) -> Option<Range<u64>> {
        let mut memo = [0; MEMO_SIZE];
        self.0.read_exact_at(&mut memo, 0).ok()?;
        let numbers = str::from_utf8(&memo).ok()?.strip_prefix(&stamp(chat))?;
        let (first, end) = numbers.trim_end().split_once("..")?;
        Some(first.parse().ok()?..end.parse().ok()?)
    }

    /// For a change to the numbers that the chat file does not show.
    pub fn forget(&self) -> io::Result<()> {
        self.0.set_len(0).and_then(|()| self.0.sync_data())
    }

    pub fn remember(&self, chat: &File, numbers: &Range<u64>) {
        if let Ok(chat) = chat.metadata() {
            let memo = format!("{}{numbers:?}", stamp(&chat));
            let _ = self.0.write_all_at(format!("{memo:MEMO_SIZE$}").as_bytes(), 0);
        }
    }
}

fn stamp(chat: &Metadata) -> String {
    format!("{} {} {}.{:09} ", chat.ino(), chat.len(), chat.mtime(), chat.mtime_nsec())
}
