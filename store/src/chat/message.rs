//! One message, and its line in the body: base64 of `handle|EPOCH: text`.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;

use super::Handle;
use super::mention::Mention;
use crate::text::printable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Absolute and 0-based: archiving does not change it.
    pub number: u64,
    pub sender: String,
    /// The oldest format has no time.
    pub time: Option<Timestamp>,
    pub text: Vec<u8>,
}

/// What a body line turns out to hold.
pub(super) enum Line {
    Message(Message),
    /// Base64 of something else.
    Foreign,
    /// Not base64: stray text, a cut line, or the blanks that a repair leaves.
    Corrupt,
}

impl Message {
    pub fn mentions(&self) -> Vec<Mention> {
        Mention::all_in(&self.text)
    }
}

/// `[time] sender: text`, safe for a terminal.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(time) = self.time {
            write!(f, "[{time}] ")?;
        }
        write!(f, "{}: {}", printable(self.sender.as_bytes()), printable(&self.text))
    }
}

/// The body line of a new message, with its newline.
pub(super) fn encode(sender: &Handle, time: Timestamp, text: &[u8]) -> String {
    let prefix = format!("{sender}|{}: ", time.as_second());
    BASE64_STANDARD.encode([prefix.as_bytes(), text].concat()) + "\n"
}

pub(super) fn decode(number: u64, line: &[u8]) -> Line {
    match BASE64_STANDARD.decode(line) {
        Ok(record) => parse(number, record).map_or(Line::Foreign, Line::Message),
        Err(_) => Line::Corrupt,
    }
}

fn parse(number: u64, mut record: Vec<u8>) -> Option<Message> {
    let colon = memchr::memmem::find(&record, b": ")?;
    // A third field, the signature, is ignored.
    let mut fields = record[..colon].split(|&byte| byte == b'|');
    let sender = fields.next().filter(|name| (1..=Handle::MAX_LEN).contains(&name.len()))?;
    let sender = String::from_utf8_lossy(sender).into_owned();
    let time = fields.next().and_then(|epoch| {
        let second = str::from_utf8(epoch).ok()?.parse().ok().filter(|&second| second > 0)?;
        Timestamp::from_second(second).ok()
    });
    record.drain(..colon + 2);
    Some(Message { number, sender, time, text: record })
}
