//! The archives of a chat, and `<chat>.index`, which says how many lines went into each.
//!
//! The index keeps numbers steady when an archive is deleted. An archive that it does not list was
//! made by the original tools or just before a crash, and follows the listed ones. The index also
//! lists the numbers that revisions have left unused, as if they were in a deleted archive.
//!
//! Archiving changes two files and must look atomic. So the shortened chat is first written as
//! `<archive>.pending`, and an archive is void while that file exists. Renaming it over the chat
//! drops the lines there and validates the archive in one step.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jiff::{ToSpan, ZonedDateTime};

use super::body::Body;
use super::{Error, Result};
use crate::file::{self, Doing};
use crate::text;

const INDEX: &str = ".index";
const ENDING: &str = "-archive.chat";
const UNUSED: &str = "unused";
pub(super) const PENDING: &str = ".pending";

pub(super) struct Archives {
    chat: PathBuf,
    /// The stamp in each archive's name and its number of lines, oldest first.
    entries: Vec<(String, u64)>,
    /// How many of the entries the index has.
    listed: usize,
    void: BTreeSet<String>,
}

/// Gives a file's lines their numbers, even if it has gained or lost some since it was listed.
///
/// Which lines those are is unknown. So a line's number may rise, and it is delivered again, but
/// never falls, which would hide it from a reader.
pub(super) struct Numbering {
    pub first: u64,
    pub lines: u64,
    /// Surplus lines share the number before this, which belongs to the next file.
    end: u64,
}

impl Numbering {
    /// For a file that is known to have one line for each of these numbers.
    pub fn exact(numbers: &Range<u64>) -> Self {
        Self { first: numbers.start, lines: numbers.end - numbers.start, end: numbers.end }
    }

    /// For an archive that the index gives these numbers.
    pub fn of(archive: &Body, listed: &Range<u64>) -> Result<Self> {
        let (mut lines, mut end) = (0, archive.bytes.start);
        archive.for_each_line(|_, line_end| (lines, end) = (lines + 1, line_end))?;
        // No send is under way in an archive, so a last line counts without its newline.
        lines += u64::from(!matches!(archive.read(end..archive.bytes.end)?[..], [] | [b'\r']));
        Ok(Self {
            first: listed.end.saturating_sub(lines).max(listed.start),
            lines,
            end: listed.end,
        })
    }

    pub fn number(&self, index: u64) -> u64 {
        (self.first + index).min(self.end.saturating_sub(1))
    }
}

/// An archive that has lost its header is as good as deleted.
pub(super) fn open(path: &Path) -> Result<Option<Body>> {
    match Body::open(path) {
        Err(Error::NotAChat(_)) => Ok(None),
        opened => opened.map(Some),
    }
}

impl Archives {
    pub fn load(chat: &Path) -> Result<Self> {
        let index = file::read_text(&file::with_suffix(chat, INDEX))?;
        let entries: Vec<_> = text::lines(&index)
            .filter_map(|line| line.split_once(' '))
            .filter_map(|(stamp, lines)| Some((stamp.to_owned(), lines.parse().ok()?)))
            .collect();
        let (mut unlisted, void) = find(chat)?;
        for stamp in entries.iter().map(|(stamp, _)| stamp).chain(&void) {
            unlisted.remove(stamp);
        }
        let mut archives = Self { chat: chat.to_owned(), listed: entries.len(), entries, void };
        for stamp in unlisted {
            let lines = open(&archives.path(&stamp))?.map_or(Ok(0), |mut body| body.survey())?;
            archives.entries.push((stamp, lines));
        }
        Ok(archives)
    }

    /// Lists the archives of an earlier chat of this name as holding none of the new one's lines.
    pub fn disown(chat: &Path) -> Result<()> {
        file::remove(&file::with_suffix(chat, INDEX))?;
        let entries = find(chat)?.0.into_iter().map(|stamp| (stamp, 0)).collect();
        Self { chat: chat.to_owned(), entries, listed: 0, void: BTreeSet::new() }.save()
    }

    /// The number of the chat's first line.
    pub fn end(&self) -> u64 {
        self.entries.iter().map(|(_, lines)| lines).sum()
    }

    /// The archives that are still there, oldest first, with the numbers of their lines.
    pub fn files(&self) -> Vec<(PathBuf, Range<u64>)> {
        let mut end = 0;
        let numbered = self.entries.iter().map(|(stamp, lines)| {
            end += lines;
            (self.path(stamp), end - lines..end)
        });
        numbered.filter(|(path, numbers)| !numbers.is_empty() && path.exists()).collect()
    }

    /// Adds an archive of `lines` lines and replaces the chat by `rest`, both or neither.
    pub fn add(
        mut self,
        archive: &[u8],
        lines: u64,
        rest: &[u8],
        now: &ZonedDateTime,
    ) -> Result<()> {
        self.sweep()?;
        let stamp = unused_stamp(now, |stamp| self.entries.iter().any(|(used, _)| used == stamp));
        if let Err(error) = self.commit(&self.path(&stamp), archive, rest) {
            // On a full disk the leftovers hold space. The next attempt sweeps if this fails too.
            let _ = Self::load(&self.chat).and_then(|archives| archives.sweep());
            return Err(error);
        }
        self.entries.push((stamp, lines));
        self.save()
    }

    /// Raises the numbers of the chat file's lines.
    pub fn skip(mut self, numbers: u64) -> Result<()> {
        self.entries.extend((numbers > 0).then(|| (UNUSED.to_owned(), numbers)));
        self.save()
    }

    pub fn save(&self) -> Result<()> {
        if self.listed == self.entries.len() {
            return Ok(());
        }
        let index: String =
            self.entries.iter().map(|(stamp, lines)| format!("{stamp} {lines}\n")).collect();
        super::writer::replace(&self.chat, &file::with_suffix(&self.chat, INDEX), index.as_bytes())
    }

    fn commit(&self, path: &Path, archive: &[u8], rest: &[u8]) -> Result<()> {
        let pending = file::with_suffix(path, PENDING);
        super::writer::replace(&self.chat, &pending, rest)?;
        super::writer::replace(&self.chat, path, archive)?;
        fs::rename(&pending, &self.chat).doing("replace", &self.chat)?;
        Ok(file::sync_directory_of(&self.chat).doing("sync", &self.chat)?)
    }

    /// Removes what interrupted attempts left, each archive before the file that voids it.
    fn sweep(&self) -> Result<()> {
        for path in self.void.iter().map(|stamp| self.path(stamp)) {
            file::remove(&path)?;
            file::remove(&file::with_suffix(&path, PENDING))?;
        }
        Ok(())
    }

    fn path(&self, stamp: &str) -> PathBuf {
        let mut name = name_prefix(&self.chat);
        name.push(format!("{stamp}{ENDING}"));
        self.chat.with_file_name(name)
    }
}

/// Stamps run ahead of the clock when several files are made within a second.
pub(super) fn unused_stamp(now: &ZonedDateTime, is_used: impl Fn(&str) -> bool) -> String {
    let mut time = now.datetime();
    loop {
        let stamp = time.strftime("%Y%m%d-%H%M%S").to_string();
        if !is_used(&stamp) {
            return stamp;
        }
        time += 1.second();
    }
}

/// The stamps of the archives in the chat's directory, and those of the `.pending` files.
fn find(chat: &Path) -> Result<(BTreeSet<String>, BTreeSet<String>)> {
    let (directory, prefix) = (file::directory_of(chat), name_prefix(chat));
    let (mut archives, mut pending) = (BTreeSet::new(), BTreeSet::new());
    for entry in fs::read_dir(directory).doing("list", directory)? {
        let name = entry.doing("list", directory)?.file_name();
        let rest = name.as_bytes().strip_prefix(prefix.as_bytes());
        match rest.and_then(|rest| str::from_utf8(rest).ok()?.split_once(ENDING)) {
            Some((stamp, "")) if is_stamp(stamp) => archives.insert(stamp.to_owned()),
            Some((stamp, PENDING)) if is_stamp(stamp) => pending.insert(stamp.to_owned()),
            _ => continue,
        };
    }
    Ok((archives, pending))
}

fn name_prefix(chat: &Path) -> OsString {
    let is_chat = chat.extension().is_some_and(|extension| extension == "chat");
    let stem = if is_chat { chat.file_stem() } else { chat.file_name() };
    let mut prefix = stem.unwrap_or_default().to_owned();
    prefix.push("-");
    prefix
}

fn is_stamp(text: &str) -> bool {
    text.replace(|c: char| c.is_ascii_digit(), "0") == "00000000-000000"
}
