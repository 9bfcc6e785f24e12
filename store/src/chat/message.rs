//! One message, and its line in the body: base64 of `handle|EPOCH: text`.

use std::fmt;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::Simd;
use base64::engine::general_purpose::PAD;
use jiff::Timestamp;

use super::Handle;
use super::mention::Mention;
use crate::text::printable;

/// Decoding is most of what a search does.
static BASE64: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD));

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Absolute and 0-based: archiving does not change it.
    pub number: u64,
    pub sender: String,
    /// The oldest format has no time.
    pub time: Option<Timestamp>,
    pub text: Vec<u8>,
    /// Where a mirror copied it from, or the key that it was sent with. The original tools take
    /// this field for a signature.
    pub postmark: Option<String>,
}

/// What a body line turns out to hold.
pub(super) enum Line {
    Message(Message),
    /// Base64 of something else, or the blanks that a repair leaves.
    Foreign,
    /// Not base64: stray text, or a cut line.
    Corrupt,
}

impl Message {
    pub(super) const POSTMARK: &str = "via/";
    pub fn mentions(&self) -> Vec<Mention> {
        Mention::all_in(&self.text)
    }

    /// A message with no time is infinitely old.
    pub(super) fn second(&self) -> i64 {
        self.time.map_or(i64::MIN, Timestamp::as_second)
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

/// A message's body line, without its newline.
pub(super) fn encode(sender: &str, time: Option<Timestamp>, text: &[u8]) -> Vec<u8> {
    encode_copy(sender, time, None, text)
}

pub(super) fn encode_copy(
    sender: &str,
    time: Option<Timestamp>,
    postmark: Option<&str>,
    text: &[u8],
) -> Vec<u8> {
    let epoch = time.map(|time| format!("|{}", time.as_second())).unwrap_or_default();
    let postmark = postmark.map(|postmark| format!("|{postmark}")).unwrap_or_default();
    BASE64
        .encode([sender.as_bytes(), epoch.as_bytes(), postmark.as_bytes(), b": ", text].concat())
        .into()
}

pub(super) fn decode(number: u64, line: &[u8]) -> Line {
    match BASE64.decode(line.trim_ascii_end()) {
        Ok(record) => parse(number, record).map_or(Line::Foreign, Line::Message),
        Err(_) => Line::Corrupt,
    }
}

fn parse(number: u64, mut record: Vec<u8>) -> Option<Message> {
    let colon = memchr::memmem::find(&record, b": ")?;

    let mut fields = record[..colon].split(|&byte| byte == b'|');
    let sender = fields.next().filter(|name| (1..=Handle::MAX_LEN).contains(&name.len()))?;
    let sender = String::from_utf8_lossy(sender).into_owned();
    let time = fields.next().and_then(|epoch| {
        let second = str::from_utf8(epoch).ok()?.parse().ok().filter(|&second| second > 0)?;
        Timestamp::from_second(second).ok()
    });
    // Any other third field is a signature, which is ignored.
    let postmark = fields.next().filter(|field| field.starts_with(Message::POSTMARK.as_bytes()));
    let postmark = postmark.map(|field| String::from_utf8_lossy(field).into_owned());
    record.drain(..colon + 2);
    Some(Message { number, sender, time, text: record, postmark })
}
