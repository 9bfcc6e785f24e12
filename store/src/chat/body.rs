//! An open chat file or archive, and its lines.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::header::Header;
use super::message::{self, Line};
use super::{Error, Result};
use crate::file::Doing;

/// Enough for a few dozen ordinary messages in one read.
const CHUNK: usize = 16 * 1024;

pub(super) struct Body {
    pub path: PathBuf,
    pub file: File,
    pub metadata: Metadata,
    pub header: Header,
    /// Where the lines are. Once written they never change, so reading them needs no lock.
    pub bytes: Range<u64>,
}

/// A non-empty line.
pub(super) struct Row {
    /// Counted from 1, with the header and the empty lines.
    pub in_file: usize,
    pub line: Vec<u8>,
}

/// What the next writer makes of a body.
pub(super) struct Mended {
    pub lines: Vec<u8>,
    /// An unterminated last line that is left out, or nothing.
    pub dropped: Vec<u8>,
}

/// What an unterminated last line is.
#[derive(PartialEq)]
enum Tail {
    /// Perhaps part of a send that was never acknowledged. Cut base64 can read as a shorter message.
    Torn,
    /// The start of a line whose end the file has lost.
    Cut,
    /// Base64 that lacks only its newline, which an editor may drop.
    Whole,
    /// Text that was put there by hand.
    Stray,
}

impl Body {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(path, File::open(path).doing("open", path)?)
    }

    pub fn new(path: &Path, file: File) -> Result<Self> {
        let metadata = file.metadata().doing("read", path)?;
        let header = Header::read(&mut BufReader::new((&file).take(metadata.len())));
        let (header, start) =
            header.doing("read", path)?.ok_or_else(|| Error::NotAChat(path.to_owned()))?;
        Ok(Self { path: path.to_owned(), file, header, bytes: start..metadata.len(), metadata })
    }

    /// Counts the lines, and leaves a last one that is not whole out of `bytes`.
    pub fn survey(&mut self) -> Result<u64> {
        let (mut lines, mut end) = (0, self.bytes.start);
        self.for_each_line(|_, line_end| (lines, end) = (lines + 1, line_end))?;
        self.bytes.end = end;
        Ok(lines)
    }

    /// Calls `visit` with each whole, non-empty line and the offset after it, oldest first.
    pub fn for_each_line(&self, mut visit: impl FnMut(&[u8], u64)) -> Result<()> {
        let mut offset =
            (&self.file).seek(SeekFrom::Start(self.bytes.start)).doing("read", &self.path)?;
        let mut input = BufReader::with_capacity(4 * CHUNK, (&self.file).take(self.size()));
        let mut line = Vec::new();
        loop {
            line.clear();
            offset += input.read_until(b'\n', &mut line).doing("read", &self.path)? as u64;
            let is_whole = line.pop_if(|byte| *byte == b'\n').is_some()
                || (!line.is_empty() && self.judge(&line) == Tail::Whole);
            if !is_whole {
                return Ok(());
            }
            if let Some(content) = content(&line) {
                visit(content, offset);
            }
        }
    }

    /// Whether a surveyed file is as a finished write leaves it.
    pub fn is_sound(&self) -> Result<bool> {
        let end = self.bytes.end;
        Ok(self.header.length == Some(end)
            && end == self.metadata.len()
            && self.read(end - 1..end)? == b"\n")
    }

    /// All the lines of a surveyed file, with an unterminated last one dropped or finished.
    pub fn mended(&self) -> Result<Mended> {
        let (mut lines, mut dropped) = (self.read(self.bytes.clone())?, Vec::new());
        let tail = self.read(self.bytes.end..self.metadata.len())?;
        if !tail.trim_ascii().is_empty() {
            match self.judge(&tail) {
                Tail::Torn => dropped = [&tail[..], b"\n"].concat(),
                // The mark keeps it from decoding.
                Tail::Cut => lines.extend([&tail[..], b" (cut short)"].concat()),
                Tail::Whole | Tail::Stray => lines.extend(tail),
            }
        }
        if lines.last().is_some_and(|&byte| byte != b'\n') {
            lines.push(b'\n');
        }
        Ok(Mended { lines, dropped })
    }

    /// `tail` is all that follows the file's last newline.
    fn judge(&self, tail: &[u8]) -> Tail {
        let length = self.metadata.len();
        let could_be_sent = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=\0".contains(byte);
        if self.header.length == length.checked_sub(tail.len() as u64)
            && tail.iter().all(could_be_sent)
        {
            return Tail::Torn;
        }
        let decodes = !matches!(message::decode(0, tail), Line::Corrupt);
        let is_short = self.header.claims_more(self.bytes.start, length - self.bytes.start + 1);
        match (decodes, is_short) {
            (true, false) if !tail.trim_ascii().is_empty() => Tail::Whole,
            // Base64 has `=` only at its very end.
            (true, true) if tail.ends_with(b"=") => Tail::Whole,
            (_, true) => Tail::Cut,
            (_, false) => Tail::Stray,
        }
    }

    /// The non-empty ones of the [mended](Self::mended) lines.
    pub fn rows(&self) -> Result<Vec<Row>> {
        let header_lines = memchr::memchr_iter(b'\n', &self.read(0..self.bytes.start)?).count();
        let row = |(line, in_file)| Some(Row { in_file, line: content(line)?.to_vec() });
        let lines = self.mended()?.lines;
        Ok(lines.split(|&byte| byte == b'\n').zip(header_lines + 1..).filter_map(row).collect())
    }

    /// The non-empty lines, newest first, read only as far back as they are asked for.
    pub fn backwards(&self) -> Backwards<'_> {
        Backwards { body: self, unread: self.bytes.clone(), buffer: Vec::new() }
    }

    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    pub fn read(&self, bytes: Range<u64>) -> Result<Vec<u8>> {
        let size = usize::try_from(bytes.end - bytes.start).map_err(io::Error::other);
        let mut buffer = vec![0; size.doing("read", &self.path)?];
        self.file.read_exact_at(&mut buffer, bytes.start).doing("read", &self.path)?;
        Ok(buffer)
    }
}

pub(super) struct Backwards<'a> {
    body: &'a Body,
    unread: Range<u64>,
    buffer: Vec<u8>,
}

impl Backwards<'_> {
    pub fn next_line(&mut self) -> Result<Option<Vec<u8>>> {
        while !(self.buffer.is_empty() && self.unread.is_empty()) {
            let newline = memchr::memrchr(b'\n', &self.buffer);
            if newline.is_none() && !self.unread.is_empty() {
                self.read_more()?;
                continue;
            }
            let line = content(&self.buffer[newline.map_or(0, |at| at + 1)..]).map(<[u8]>::to_vec);
            self.buffer.truncate(newline.unwrap_or(0));
            if line.is_some() {
                return Ok(line);
            }
        }
        Ok(None)
    }

    /// At least doubles the buffer, so a long line costs linear time.
    fn read_more(&mut self) -> Result<()> {
        let wanted = CHUNK.max(self.buffer.len()) as u64;
        let start = self.unread.end.saturating_sub(wanted).max(self.unread.start);
        let mut chunk = self.body.read(start..self.unread.end)?;
        chunk.append(&mut self.buffer);
        self.buffer = chunk;
        self.unread.end = start;
        Ok(())
    }
}

/// A line without its CR. An empty line has no content and takes no number.
fn content(line: &[u8]) -> Option<&[u8]> {
    Some(line.strip_suffix(b"\r").unwrap_or(line)).filter(|line| !line.is_empty())
}
