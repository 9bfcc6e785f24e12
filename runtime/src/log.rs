//! An append-only stream on disk, of which only the newest part is kept.
//!
//! It is a run of files, `<name>.<offset of its first byte>.log`, so an offset names the same
//! byte before and after a rotation. One append never spans two files.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct Log {
    pub dir: PathBuf,
    pub name: &'static str,
    /// A file that has reached this size is followed by a new one.
    pub segment_bytes: u64,
    pub segments_kept: usize,
}

pub struct Writer {
    log: Log,
    file: File,
    segment_start: u64,
    end: u64,
}

/// Reads on from an offset. Where that part has been rotated away, it skips to the oldest kept.
pub struct Reader {
    log: Log,
    segment: Option<(u64, File)>,
    offset: u64,
}

impl Log {
    pub fn writer(self) -> io::Result<Writer> {
        let segment_start = self.segments()?.last().copied().unwrap_or(0);
        let file = self.open_to_append(segment_start)?;
        let end = segment_start + file.metadata()?.len();
        Ok(Writer { log: self, file, segment_start, end })
    }

    pub fn reader(self, offset: u64) -> Reader {
        Reader { log: self, segment: None, offset }
    }

    /// The offset after the last byte.
    pub fn end(&self) -> io::Result<u64> {
        match self.segments()?.last() {
            Some(&start) => Ok(start + fs::metadata(self.path(start))?.len()),
            None => Ok(0),
        }
    }

    /// The offsets at which the kept files start, oldest first.
    pub fn segments(&self) -> io::Result<Vec<u64>> {
        let start_of = |file: &str| {
            file.strip_prefix(self.name)?
                .strip_prefix('.')?
                .strip_suffix(".log")?
                .parse::<u64>()
                .ok()
        };
        let mut starts: Vec<u64> = Vec::new();
        for entry in fs::read_dir(&self.dir)? {
            starts.extend(entry?.file_name().to_str().and_then(start_of));
        }
        starts.sort_unstable();
        Ok(starts)
    }

    /// For a log that nobody writes any more.
    pub fn remove(&self) -> io::Result<()> {
        self.segments()?.into_iter().try_for_each(|start| fs::remove_file(self.path(start)))
    }

    fn path(&self, start: u64) -> PathBuf {
        self.dir.join(format!("{}.{start:016}.log", self.name))
    }

    fn open_to_append(&self, start: u64) -> io::Result<File> {
        OpenOptions::new().append(true).create(true).mode(0o600).open(self.path(start))
    }
}

impl Writer {
    /// Appends all of the bytes or, as on a full disk, none.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.end - self.segment_start >= self.log.segment_bytes {
            self.rotate()?;
        }
        if let Err(error) = self.file.write_all(bytes) {
            self.file.set_len(self.end - self.segment_start)?;
            return Err(error);
        }
        self.end += bytes.len() as u64;
        Ok(())
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    fn rotate(&mut self) -> io::Result<()> {
        self.file = self.log.open_to_append(self.end)?;
        self.segment_start = self.end;
        let mut expired = self.log.segments()?.into_iter().rev().skip(self.log.segments_kept);
        expired.try_for_each(|start| fs::remove_file(self.log.path(start)))
    }
}

impl Reader {
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Opens the file that holds the offset. Says whether that is a different one.
    fn move_on(&mut self) -> io::Result<bool> {
        loop {
            let starts = self.log.segments()?;
            let holding = starts.iter().rfind(|&&start| start <= self.offset);
            let Some(&start) = holding.or(starts.first()) else { return Ok(false) };
            if self.segment.as_ref().is_some_and(|(open, _)| *open == start) {
                return Ok(false);
            }
            match File::open(self.log.path(start)) {
                // It was rotated away after the listing.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => self.segment = Some((start, file?)),
            }
            self.offset = self.offset.max(start);
            return Ok(true);
        }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = match &self.segment {
                Some((start, file)) => file.read_at(buffer, self.offset - start)?,
                None => 0,
            };
            self.offset += count as u64;
            if count > 0 || !self.move_on()? {
                return Ok(count);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log_in(dir: &tempfile::TempDir) -> Log {
        Log { dir: dir.path().into(), name: "test", segment_bytes: 4, segments_kept: 2 }
    }

    #[test]
    fn offsets_outlast_rotation_and_reopening() {
        let dir = tempfile::tempdir().unwrap();
        for part in ["0123", "4567", "89ab", "cd"] {
            log_in(&dir).writer().unwrap().append(part.as_bytes()).unwrap();
        }
        assert_eq!(log_in(&dir).segments().unwrap(), [8, 12]);
        assert_eq!(log_in(&dir).end().unwrap(), 14);
        assert_eq!(io::read_to_string(log_in(&dir).reader(10)).unwrap(), "abcd");
    }

    #[test]
    fn a_reader_that_fell_behind_skips_what_is_gone() {
        let dir = tempfile::tempdir().unwrap();
        let (mut writer, mut reader) = (log_in(&dir).writer().unwrap(), log_in(&dir).reader(0));
        writer.append(b"0123").unwrap();
        assert_eq!(io::read_to_string(&mut reader).unwrap(), "0123");
        for part in ["4567", "89ab", "cd"] {
            writer.append(part.as_bytes()).unwrap();
        }
        assert_eq!(io::read_to_string(&mut reader).unwrap(), "89abcd");
        assert_eq!(reader.offset(), 14);
    }
}
