//! The six lines that open a chat file.
//!
//! The participants line is padded with spaces, so that a send can update the header in place.

use std::io::{self, BufRead, Read};

use jiff::ZonedDateTime;

use crate::text;

const MAGIC: &str = "=== nbs-chat ===";
const END: &str = "\n---\n";
const NO_WRITER: &str = "system";
/// Fresh padding has at least this much room, and more in a crowded chat.
const ROOM: usize = 256;
/// A padded header's size is a multiple of this, which tells trimmed padding from a cut body.
const BLOCK: u64 = 256;

#[derive(Clone, Debug)]
pub(super) struct Header {
    writer: String,
    written: String,
    /// The size of the whole file, as the header claims it.
    pub length: Option<u64>,
    /// Senders in order of first post, with counts that include archived messages.
    pub participants: Vec<(String, u64)>,
}

impl Header {
    pub fn new(now: &ZonedDateTime) -> Self {
        let writer = NO_WRITER.to_owned();
        Self { writer, written: local_time(now), length: None, participants: Vec::new() }
    }

    /// Returns the header and its size in bytes, or nothing if this is not a chat.
    pub fn read(input: &mut impl BufRead) -> io::Result<Option<(Self, u64)>> {
        let mut line = Vec::new();
        // The limit spares us reading a large file of another kind in search of a newline.
        let mut size = input.take(64).read_until(b'\n', &mut line)?;
        if text::lines(&String::from_utf8_lossy(&line)).next().map(str::trim_end) != Some(MAGIC) {
            return Ok(None);
        }
        let (writer, written) = Default::default();
        let mut header = Self { writer, written, length: None, participants: Vec::new() };
        loop {
            line.clear();
            size += input.read_until(b'\n', &mut line)?;
            if line.is_empty() {
                return Ok(None);
            }
            let line = String::from_utf8_lossy(&line);
            match line.split_once(':').map(|(key, value)| (key, value.trim())) {
                Some(("last-writer", writer)) => header.writer = writer.to_owned(),
                Some(("last-write", written)) => header.written = written.to_owned(),
                Some(("file-length", length)) => header.length = length.parse().ok(),
                Some(("participants", list)) => header.participants = parse_participants(list),
                None if line.trim_end() == "---" => return Ok(Some((header, size as u64))),
                _ => {}
            }
        }
    }

    /// Whether a header could hold this line.
    pub fn has_line(line: &[u8]) -> bool {
        let starts = [MAGIC, "last-writer:", "last-write:", "file-length:", "participants:"];
        line.trim_ascii_end() == b"---" || starts.iter().any(|key| line.starts_with(key.as_bytes()))
    }

    pub fn record_post(&mut self, sender: &str, now: &ZonedDateTime) {
        self.written = local_time(now);
        self.count(sender);
    }

    pub fn count(&mut self, sender: &str) {
        // The original tools let through names that would break these lines.
        if sender.contains(|c: char| c == ',' || c.is_control()) {
            return;
        }
        sender.clone_into(&mut self.writer);
        match self.participants.iter_mut().find(|(name, _)| name == sender) {
            Some((_, count)) => *count = count.saturating_add(1),
            None => self.participants.push((sender.to_owned(), 1)),
        }
    }

    pub fn forget_senders(&mut self) {
        NO_WRITER.clone_into(&mut self.writer);
        self.participants.clear();
    }

    /// Whether the length promises more than `body_size` bytes after a header that now has `size`.
    pub fn claims_more(&self, size: u64, body_size: u64) -> bool {
        let size_if_whole = self.length.unwrap_or(0).saturating_sub(body_size);
        let was_trimmed = size_if_whole.is_multiple_of(BLOCK) && !size.is_multiple_of(BLOCK);
        size_if_whole > size && !was_trimmed
    }

    /// The header in exactly `size` bytes, if that is a padded header's size and it fits.
    pub fn padded(&self, size: u64, body_size: u64) -> Option<String> {
        let fields = self.fields(size + body_size, &self.participant_list());
        let padding = (size as usize).checked_sub(fields.len() + END.len())?;
        size.is_multiple_of(BLOCK).then(|| fields + &" ".repeat(padding) + END)
    }

    /// A whole chat file, with room for the header to grow.
    pub fn file_with(&self, body: &[u8]) -> Vec<u8> {
        let list = self.participant_list();
        let wanted = self.fields(u64::MAX, &list).len() + ROOM + list.len() + END.len();
        let header = self.padded((wanted as u64).next_multiple_of(BLOCK), body.len() as u64);
        [header.expect("there is room for any length").as_bytes(), body].concat()
    }

    /// A whole archive, which is never written to again.
    pub fn archive_with(&self, body: &[u8]) -> Vec<u8> {
        // The length counts its own digits.
        let mut length = 0;
        loop {
            let fields = self.fields(length, "(archived)");
            let actual = (fields.len() + END.len() + body.len()) as u64;
            if actual == length {
                return [fields.as_bytes(), END.as_bytes(), body].concat();
            }
            length = actual;
        }
    }

    fn fields(&self, length: u64, participants: &str) -> String {
        let Self { writer, written, .. } = self;
        format!(
            "{MAGIC}\nlast-writer: {writer}\nlast-write: {written}\n\
             file-length: {length}\nparticipants: {participants}"
        )
    }

    fn participant_list(&self) -> String {
        let entries = self.participants.iter().map(|(name, count)| format!("{name}({count})"));
        entries.collect::<Vec<_>>().join(", ")
    }
}

fn local_time(now: &ZonedDateTime) -> String {
    now.strftime("%Y-%m-%dT%H:%M:%S%z").to_string()
}

fn parse_participants(list: &str) -> Vec<(String, u64)> {
    let entries = list.split(',').map(str::trim).map(|entry| {
        let (name, count) = entry.rsplit_once('(').unwrap_or((entry, ""));
        (name.to_owned(), count.trim_end_matches(')').parse().unwrap_or(0))
    });
    // `(none)` and `(archived)` have no name.
    entries.filter(|(name, _)| !name.is_empty()).collect()
}
