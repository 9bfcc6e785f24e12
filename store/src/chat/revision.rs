//! Changing lines that are already in a chat: what delete, edit and repair have in common.
//!
//! A revision never lowers a line's number. To close the gap that removed lines leave, the lines
//! before them move up. So a position from before a revision, whether a reader is about to record
//! it or a crash kept it from being remapped, can repeat a message but never skip one.

use std::ops::Range;
use std::path::PathBuf;

use jiff::Timestamp;

use super::body::Row;
use super::message::{self, Line};
use super::snapshot::Snapshot;
use super::writer::Writer;
use super::{Chat, Result};

/// Whether a change is made, or only worked out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Apply,
    DryRun,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deletion {
    pub deleted: usize,
    pub kept: usize,
    /// The chat file that holds what was deleted.
    pub copy: Option<PathBuf>,
}

/// All the lines that a chat file is to have.
pub(super) struct Revision(pub Vec<Entry>);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    /// The index of the line that this one is, or replaces.
    pub was: Option<usize>,
    pub line: Vec<u8>,
}

impl Chat {
    /// Cuts the chat file off at its first message from `time` or later.
    pub fn delete_from(&self, time: Timestamp, mode: Mode) -> Result<Deletion> {
        let ((deleted, kept), copy) = self.revise(mode, |_, rows| {
            let is_due = |row: &Row| match message::decode(0, &row.line) {
                Line::Message(message) => message.second() >= time.as_second(),
                Line::Foreign | Line::Corrupt => false,
            };
            let kept = rows.iter().position(is_due).unwrap_or(rows.len());
            Ok((Revision::keeping(&rows[..kept]), (rows.len() - kept, kept)))
        })?;
        Ok(Deletion { deleted, kept, copy })
    }

    /// Shows `plan` the number of the first line, and the lines. Returns its verdict, and the file
    /// that holds the lines that its revision removed or changed.
    pub(super) fn revise<T>(
        &self,
        mode: Mode,
        plan: impl FnOnce(u64, &[Row]) -> Result<(Revision, T)>,
    ) -> Result<(T, Option<PathBuf>)> {
        let path = self.resolve()?;
        if mode == Mode::DryRun {
            let snapshot = Snapshot::take(&path)?;
            return Ok((plan(snapshot.numbers.start, &snapshot.body.rows()?)?.1, None));
        }
        let writer = Writer::lock(&path)?;
        let rows = writer.body.rows()?;
        let (revision, verdict) = plan(writer.numbers.start, &rows)?;
        if revision.0 == Revision::keeping(&rows).0 {
            return Ok((verdict, None));
        }
        Ok((verdict, writer.revise(&rows, &revision)?))
    }
}

impl Revision {
    pub fn keeping(rows: &[Row]) -> Self {
        let entry = |(index, row): (_, &Row)| Entry { was: Some(index), line: row.line.clone() };
        Self(rows.iter().enumerate().map(entry).collect())
    }

    pub fn body(&self) -> Vec<u8> {
        joined(self.0.iter().map(|entry| &entry.line[..]))
    }

    /// The lines that it removes or changes, as a body.
    pub fn casualties(&self, rows: &[Row]) -> Vec<u8> {
        let mut lost: Vec<_> = rows.iter().map(|row| Some(&row.line[..])).collect();
        for (now, was) in self.moves() {
            lost[was].take_if(|line| *line == self.0[now].line);
        }
        joined(lost.into_iter().flatten())
    }

    /// The numbers of its lines, given those of the lines that it replaces.
    pub fn numbers(&self, old: &Range<u64>) -> Range<u64> {
        let old_end = (self.index_after(|_| true), (old.end - old.start) as usize);
        let falls = self.moves().chain([old_end]).map(|(now, was)| was.saturating_sub(now));
        let first = old.start + falls.max().unwrap_or(0) as u64;
        first..first + self.0.len() as u64
    }

    /// Where a reader stands who had read the first `read` of the old lines.
    pub fn remap(&self, read: usize) -> usize {
        let after_read = self.index_after(|was| was < read);
        let first_unread = self.moves().find(|(_, was)| *was >= read);
        first_unread.map_or(after_read, |(now, _)| now.min(after_read))
    }

    /// The index after the last line whose old index passes.
    fn index_after(&self, passes: impl Fn(usize) -> bool) -> usize {
        self.moves().rfind(|(_, was)| passes(*was)).map_or(0, |(now, _)| now + 1)
    }

    /// The new and the old index of each line that is not new.
    fn moves(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.0.iter().enumerate().filter_map(|(now, entry)| Some((now, entry.was?)))
    }
}

fn joined<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    lines.flat_map(|line| [line, b"\n"]).collect::<Vec<_>>().concat()
}
