//! An open chat file or archive, and its lines.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::header::Header;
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

    /// Counts the lines, and leaves an unterminated last one out of `bytes`.
    pub fn survey(&mut self) -> Result<u64> {
        let (mut lines, mut end) = (0, self.bytes.start);
        self.for_each_line(|_, line_end| (lines, end) = (lines + 1, line_end))?;
        self.bytes.end = end;
        Ok(lines)
    }

    /// Calls `visit` with each complete, non-empty line and the offset after it, oldest first.
    pub fn for_each_line(&self, mut visit: impl FnMut(&[u8], u64)) -> Result<()> {
        let mut offset =
            (&self.file).seek(SeekFrom::Start(self.bytes.start)).doing("read", &self.path)?;
        let mut input = BufReader::with_capacity(4 * CHUNK, (&self.file).take(self.size()));
        let mut line = Vec::new();
        loop {
            line.clear();
            offset += input.read_until(b'\n', &mut line).doing("read", &self.path)? as u64;
            if line.pop() != Some(b'\n') {
                return Ok(());
            }
            if let Some(content) = content(&line) {
                visit(content, offset);
            }
        }
    }

    /// All the lines of a surveyed file, with an unterminated last one dropped or finished.
    pub fn mended(&self) -> Result<Vec<u8>> {
        let mut lines = self.read(self.bytes.clone())?;
        let tail = self.read(self.bytes.end..self.metadata.len())?;
        // Part of a send that was never acknowledged must go: cut base64 can read as a shorter
        // message. Anything else was put there by hand, and stays.
        let is_torn_send = self.header.length == Some(self.bytes.end)
            && tail.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=\0".contains(byte));
        if !is_torn_send && !tail.trim_ascii().is_empty() {
            // More is missing than the newline that an editor may drop, so the line must not decode.
            let is_cut = self.header.length > Some(self.metadata.len() + 1);
            lines.extend(tail);
            lines.extend(if is_cut { " (cut short)\n" } else { "\n" }.bytes());
        }
        Ok(lines)
    }

    /// The non-empty ones of the [mended](Self::mended) lines.
    pub fn rows(&self) -> Result<Vec<Row>> {
        let header_lines = memchr::memchr_iter(b'\n', &self.read(0..self.bytes.start)?).count();
        let row = |(line, in_file)| Some(Row { in_file, line: content(line)?.to_vec() });
        let lines = self.mended()?;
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
