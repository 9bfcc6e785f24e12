//! How far each reader has got.
//!
//! `<chat>.positions` is ours and absolute. `<chat>.cursors` mirrors it for the original tools, as
//! the index in the chat file of the last message read. Where the mirror is not as we left it,
//! someone else moved a cursor, and the cursor wins.
//!
//! The new mirror is written as `<chat>.cursors.pending` before the positions change, and renamed
//! after. While that file exists the old mirror is known to lag, and is not taken for a change.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::file::{self, Doing};
use crate::text;

pub(super) const POSITIONS: &str = ".positions";
pub(super) const CURSORS: &str = ".cursors";
const PENDING: &str = ".cursors.pending";

/// Each field is the number of the next message to read, and `confirmed <= offered`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The reader was shown everything before this.
    pub offered: u64,
    /// The reader has dealt with everything before this.
    pub confirmed: u64,
}

pub(super) type Readers = BTreeMap<String, Position>;
type Cursors = BTreeMap<String, u64>;

pub(super) struct Positions {
    pub readers: Readers,
    chat: PathBuf,
    saved: Saved,
}

/// What the two files hold.
struct Saved {
    /// The number of the chat's first line when the mirror was written.
    first: u64,
    readers: Readers,
    cursors: Cursors,
    mirror_lags: bool,
}

impl Position {
    pub(super) fn at(next: u64) -> Self {
        Self { offered: next, confirmed: next }
    }
}

impl Positions {
    /// Reads the positions in a chat whose lines have these numbers. Call it under the lock.
    pub fn load(chat: &Path, numbers: &Range<u64>) -> Result<Self, file::Error> {
        let (first, readers) =
            parse_positions(&file::read_text(&file::with_suffix(chat, POSITIONS))?);
        let saved = Saved {
            first,
            readers,
            cursors: parse_cursors(&file::read_text(&file::with_suffix(chat, CURSORS))?),
            mirror_lags: file::with_suffix(chat, PENDING).exists(),
        };
        let mut positions = Self { readers: saved.import(numbers.start), chat: chat.into(), saved };
        positions.clamp(numbers.end);
        Ok(positions)
    }

    /// Writes whichever files are out of date. Call it under the exclusive lock.
    pub fn save(&mut self, numbers: &Range<u64>) -> Result<(), file::Error> {
        self.clamp(numbers.end);
        let first = numbers.start;
        let cursors: Cursors = (self.readers.iter())
            .filter_map(|(reader, at)| Some((reader.clone(), cursor(at, first)?)))
            .collect();
        let [positions, mirror, pending, temp] =
            [POSITIONS, CURSORS, PENDING, ".tmp"].map(|end| file::with_suffix(&self.chat, end));

        let is_mirror_stale = self.saved.mirror_lags || cursors != self.saved.cursors;
        if is_mirror_stale {
            file::stage(&pending, render_cursors(&cursors).as_bytes()).doing("write", &mirror)?;
        }
        if self.readers != self.saved.readers || first != self.saved.first {
            // The directory is not synced: to lose the rename is only to deliver something twice.
            file::stage(&temp, render_positions(first, &self.readers).as_bytes())
                .and_then(|file| file.sync_data())
                .and_then(|()| fs::rename(&temp, &positions))
                .doing("write", &positions)?;
        }
        if is_mirror_stale {
            fs::rename(&pending, &mirror).doing("write", &mirror)?;
        }
        self.saved = Saved { first, readers: self.readers.clone(), cursors, mirror_lags: false };
        Ok(())
    }

    /// Removes the positions in an earlier chat of this name.
    pub fn forget(chat: &Path) -> Result<(), file::Error> {
        [POSITIONS, CURSORS, PENDING]
            .iter()
            .try_for_each(|end| file::remove(&file::with_suffix(chat, end)))
    }

    /// A position past the end, as when the chat was cut short, would hide the next messages.
    fn clamp(&mut self, end: u64) {
        for position in self.readers.values_mut() {
            position.offered = position.offered.min(end);
            position.confirmed = position.confirmed.min(position.offered);
        }
    }
}

impl Saved {
    /// The saved positions, with outside changes to the mirror applied.
    fn import(&self, first: u64) -> Readers {
        let archived_since = first.saturating_sub(self.first);
        // Without the index, the numbers of deleted lines are forgotten and later ones fall.
        let lower = |next: u64| next.saturating_sub(self.first.saturating_sub(first));
        let is_as_we_left_it = |reader: &str, position: &Position| {
            let (left, found) = (cursor(position, self.first), self.cursors.get(reader).copied());
            // When the original tools archive, they shift every cursor and stop at 0.
            let shifted = left.map(|index| index.saturating_sub(archived_since));
            self.mirror_lags || found == left || found == shifted
        };
        let resolve = |reader: &String| match self.readers.get(reader) {
            Some(position) if is_as_we_left_it(reader, position) => {
                Position { offered: lower(position.offered), confirmed: lower(position.confirmed) }
            }
            _ => {
                let read = self.cursors.get(reader).map_or(0, |index| index.saturating_add(1));
                Position::at(first.saturating_add(read))
            }
        };
        let everyone = self.readers.keys().chain(self.cursors.keys());
        everyone.map(|reader| (reader.clone(), resolve(reader))).collect()
    }
}

/// A reader who has read nothing in the chat file has no cursor.
fn cursor(position: &Position, first: u64) -> Option<u64> {
    position.offered.checked_sub(first)?.checked_sub(1)
}

fn parse_positions(text: &str) -> (u64, Readers) {
    let mut lines = text::lines(text);
    let first = lines.next().and_then(|line| line.strip_prefix("first ")?.parse().ok());
    let readers = lines.filter_map(|line| {
        let (offered, rest) = line.split_once(' ')?;
        let (confirmed, reader) = rest.split_once(' ')?;
        let (offered, confirmed) = (offered.parse().ok()?, confirmed.parse().ok()?);
        Some((reader.to_owned(), Position { offered, confirmed }))
    });
    (first.unwrap_or(0), readers.collect())
}

fn render_positions(first: u64, readers: &Readers) -> String {
    let lines =
        readers.iter().map(|(name, at)| format!("{} {} {name}\n", at.offered, at.confirmed));
    format!("first {first}\n{}", lines.collect::<String>())
}

fn parse_cursors(text: &str) -> Cursors {
    // In reverse, so that the first of several lines for one handle wins.
    (text::lines(text).rev())
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.rsplit_once('='))
        .filter_map(|(reader, index)| Some((reader.to_owned(), index.trim().parse().ok()?)))
        .collect()
}

fn render_cursors(cursors: &Cursors) -> String {
    let lines: String = cursors.iter().map(|(name, index)| format!("{name}={index}\n")).collect();
    format!("# The index of the last message that each handle has read\n{lines}")
}
