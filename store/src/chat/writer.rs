//! Everything that changes a chat, under its exclusive lock.
//!
//! A send appends its line and then updates the header. A writer that finds the header's length
//! wrong knows that the last one died in between, and mends the file first. Every other change
//! replaces a file by rename.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::ZonedDateTime;

use super::archive::{self, Archives, PENDING, unused_stamp};
use super::body::{Body, Mended, Row};
use super::header::Header;
use super::lock::Lock;
use super::message::{self, Line};
use super::positions::{Positions, Readers};
use super::revision::Revision;
use super::salvage::Wreck;
use super::{Error, Handle, Result, snapshot};
use crate::clock;
use crate::file::{self, Doing};

/// A chat file holds at most this many lines,
const MAX_LINES: u64 = 2000;
/// and they leave it in multiples of this many.
const ARCHIVE_LINES: u64 = 1000;
/// A signal can cut a write short, but only at the edge of a page.
const PAGE: usize = 4096;

pub(super) struct Writer {
    lock: Lock,
    pub body: Body,
    pub numbers: Range<u64>,
}

/// A message that readers can see, and that is not synced yet.
pub(super) struct Appended {
    pub number: u64,
    pub file: File,
    /// Everyone who has posted in the chat or reads it.
    pub visitors: BTreeSet<String>,
}

pub(super) fn create(chat: &Path) -> Result<()> {
    let directory = file::directory_of(chat);
    if !directory.is_dir() {
        return Err(Error::NoDirectory(directory.to_owned()));
    }
    let must_be_absent = || match chat.symlink_metadata() {
        Ok(_) => Err(Error::Exists(chat.to_owned())),
        Err(_) => Ok(()),
    };
    // Checking before we lock as well leaves no lock file beside something that is not a chat.
    must_be_absent()?;
    let _lock = Lock::exclusive(chat)?;
    must_be_absent()?;
    Positions::forget(chat)?;
    Archives::disown(chat)?;
    replace(chat, chat, &Header::new(&clock::now()).file_with(b""))
}

/// Gives a [`Wreck`] a new header. Returns the copy of all that the file held.
pub(super) fn rebuild_header(chat: &Path) -> Result<Option<PathBuf>> {
    let _lock = Lock::exclusive(chat)?;
    let old = fs::read(chat).doing("read", chat)?;
    let Some(wreck) = Wreck::recognise(&old) else { return Ok(None) };
    let (copy, lines) = (keep_copy(chat, &old)?, wreck.body());
    rewrite(chat, &recount(&Header::new(&clock::now()), &Archives::load(chat)?, &lines)?, &lines)?;
    Ok(copy)
}

/// Durably replaces one of the chat's files. The lock makes one temporary name enough.
pub(super) fn replace(chat: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    Ok(file::replace_through(&file::with_suffix(chat, ".tmp"), path, bytes).doing("write", path)?)
}

impl Writer {
    pub fn lock(chat: &Path) -> Result<Self> {
        let lock = Lock::exclusive(chat)?;
        // Only now is it safe to open: whoever held the lock may have replaced the file.
        let mut body = open(chat)?;
        let numbers = match lock.recall(&body.metadata) {
            Some(numbers) => numbers,
            None => {
                file::remove(&file::with_suffix(chat, PENDING))?;
                let archives = Archives::load(chat)?;
                archives.save()?;
                let mut numbers = snapshot::count(&mut body, &archives)?;
                if !body.is_sound()? {
                    let Mended { lines, dropped } = body.mended()?;
                    // A word typed by hand looks just like the start of a send.
                    keep_copy(chat, &dropped)?;
                    body = rewrite(chat, &recount(&body.header, &archives, &lines)?, &lines)?;
                    numbers = snapshot::count(&mut body, &archives)?;
                }
                lock.remember(&body.file, &numbers);
                numbers
            }
        };
        Ok(Self { lock, body, numbers })
    }

    pub fn append(
        mut self,
        sender: &Handle,
        postmark: Option<&str>,
        text: &[u8],
    ) -> Result<Appended> {
        // Imported and clamped positions must be saved before the numbers move on.
        let mut positions = Positions::load(&self.body.path, &self.numbers)?;
        positions.save(&self.numbers)?;
        let now = clock::now();
        if self.numbers.end - self.numbers.start >= MAX_LINES {
            self.archive(&now)?;
            positions.save(&self.numbers)?;
        }

        let mut line = message::encode_copy(sender.as_str(), Some(now.timestamp()), postmark, text);
        line.push(b'\n');
        let mut header = self.body.header.clone();
        header.record_post(sender.as_str(), &now);
        match header.padded(self.body.bytes.start, self.body.size() + line.len() as u64) {
            Some(header) => self.write_in_place(&header, &line).doing("write", &self.body.path)?,
            None => {
                let lines = [self.body.read(self.body.bytes.clone())?, line].concat();
                self.body = rewrite(&self.body.path, &header, &lines)?;
            }
        }
        let number = self.numbers.end;
        self.lock.remember(&self.body.file, &(self.numbers.start..number + 1));

        let senders = header.participants.into_iter().map(|(name, _)| name);
        let visitors = senders.chain(positions.readers.into_keys()).collect();
        Ok(Appended { number, file: self.body.file, visitors })
    }

    pub fn move_positions(self, change: impl FnOnce(&mut Readers, &Range<u64>)) -> Result<()> {
        let mut positions = Positions::load(&self.body.path, &self.numbers)?;
        change(&mut positions.readers, &self.numbers);
        Ok(positions.save(&self.numbers)?)
    }

    /// Replaces `rows`, which are all the chat file's lines. Returns the copy of those it loses.
    pub fn revise(self, rows: &[Row], revision: &Revision) -> Result<Option<PathBuf>> {
        let (chat, old) = (&self.body.path, &self.numbers);
        let (new, lines) = (revision.numbers(old), revision.body());
        let mut positions = Positions::load(chat, old)?;
        positions.save(old)?;
        let archives = Archives::load(chat)?;
        let revised = recount(&self.body.header, &archives, &lines)?.file_with(&lines);

        // In this order, no line has a lower number after any step than it had at the start.
        let pending = file::with_suffix(chat, PENDING);
        let commit = || -> Result<_> {
            self.lock.forget().doing("write the lock of", chat)?;
            replace(chat, &pending, &revised)?;
            let copy = keep_copy(chat, &revision.casualties(rows))?;
            archives.skip(new.start - old.start)?;
            fs::rename(&pending, chat).doing("replace", chat)?;
            file::sync_directory_of(chat).doing("sync", chat)?;
            Ok(copy)
        };
        let copy = commit().inspect_err(|_| drop(fs::remove_file(&pending)))?;
        self.lock.remember(&open(chat)?.file, &new);

        for position in positions.readers.values_mut() {
            for next in [&mut position.offered, &mut position.confirmed] {
                if let Some(read) = next.checked_sub(old.start) {
                    *next = new.start + revision.remap(read as usize) as u64;
                }
            }
        }
        positions.save(&new)?;
        Ok(copy)
    }

    fn write_in_place(&self, header: &str, line: &[u8]) -> io::Result<()> {
        let Body { file, bytes, .. } = &self.body;
        let write = || {
            file.write_all_at(line, bytes.end)?;
            // The first page holds the length, which vouches for the rest, so it goes last.
            let mut pages = header.as_bytes().chunks(PAGE).enumerate().rev();
            pages.try_for_each(|(index, page)| file.write_all_at(page, (index * PAGE) as u64))
        };
        write().inspect_err(|_| drop(file.set_len(bytes.end)))
    }

    fn archive(&mut self, now: &ZonedDateTime) -> Result<()> {
        let Body { path, header, bytes, .. } = &self.body;
        let moved = ((self.numbers.end - self.numbers.start) / ARCHIVE_LINES - 1) * ARCHIVE_LINES;
        let mut line_ends = Vec::new();
        self.body.for_each_line(|_, end| line_ends.push(end))?;
        let cut = line_ends.get(moved as usize - 1).copied().unwrap_or(bytes.end);

        let archive = Header::new(now).archive_with(&self.body.read(bytes.start..cut)?);
        let rest = header.file_with(&self.body.read(cut..bytes.end)?);
        Archives::load(path)?.add(&archive, moved, &rest, now)?;
        self.body = open(path)?;
        self.numbers.start += moved;
        Ok(())
    }
}

/// Saves lines as a chat file of their own, if there are any.
fn keep_copy(chat: &Path, lines: &[u8]) -> Result<Option<PathBuf>> {
    if lines.is_empty() {
        return Ok(None);
    }
    let (now, path) =
        (clock::now(), |stamp: &str| file::with_suffix(chat, format!(".removed-{stamp}")));
    let copy = path(&unused_stamp(&now, |stamp| path(stamp).exists()));
    replace(chat, &copy, &Header::new(&now).archive_with(lines))?;
    Ok(Some(copy))
}

/// The header for a chat file of these lines.
fn recount(header: &Header, archives: &Archives, lines: &[u8]) -> Result<Header> {
    let mut header = header.clone();
    header.forget_senders();
    let mut tally = |line: &[u8]| {
        if let Line::Message(message) = message::decode(0, line) {
            header.count(&message.sender);
        }
    };
    for (path, _) in archives.files() {
        if let Some(body) = archive::open(&path)? {
            body.for_each_line(|line, _| tally(line))?;
        }
    }
    lines.split(|&byte| byte == b'\n').for_each(|line| tally(line.trim_ascii_end()));
    Ok(header)
}

fn rewrite(chat: &Path, header: &Header, lines: &[u8]) -> Result<Body> {
    replace(chat, chat, &header.file_with(lines))?;
    open(chat)
}

fn open(chat: &Path) -> Result<Body> {
    Body::new(chat, File::options().read(true).write(true).open(chat).doing("open", chat)?)
}
