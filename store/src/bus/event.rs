//! One event, its file and its file name: `<µs>-<source>-<type>-<pid>.event`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;

use super::{Error, MAX_PAYLOAD, MAX_WORD};
use crate::text;

/// The most urgent sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    Critical,
    High,
    Normal,
    Low,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// The file name, by which the event is acknowledged.
    pub name: String,
    /// When it was published, in microseconds since the epoch.
    pub micros: u64,
    pub source: String,
    pub kind: String,
    pub priority: Priority,
    pub payload: String,
}

/// An event to be published.
#[derive(Clone, Copy, Debug)]
pub struct Draft<'a> {
    pub source: &'a str,
    pub kind: &'a str,
    pub priority: Priority,
    pub payload: &'a str,
}

impl Priority {
    pub const ALL: [Self; 4] = [Self::Critical, Self::High, Self::Normal, Self::Low];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::High => "high",
            Self::Normal => "normal",
            Self::Low => "low",
        }
    }
}

impl FromStr for Priority {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|priority| priority.as_str() == word).ok_or(Error::BadPriority)
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl Event {
    /// When it was published. A name from beyond the calendar gives the calendar's end.
    pub fn time(&self) -> Timestamp {
        let micros = self.micros.try_into().unwrap_or(i64::MAX);
        Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX)
    }

    pub fn age(&self) -> Duration {
        age(self.micros)
    }

    /// Reads by line prefix, as the file is not quite YAML. Needs a source, a type and a priority.
    pub fn parse(name: &str, content: &[u8]) -> Option<Self> {
        let (name, content) = (Name::parse(name)?, &String::from_utf8_lossy(content));
        let field =
            |key| text::lines(content).find_map(|line| line.strip_prefix(key)).map(str::trim);
        // A blank line of the payload is indented. Bare ones at the end are an editor's.
        let payload: Vec<_> = text::lines(content.trim_end_matches(['\r', '\n']))
            .skip_while(|line| !line.starts_with("payload:"))
            .skip(1)
            .map_while(|line| line.strip_prefix("  ").or(line.is_empty().then_some("")))
            .collect();
        Some(Self {
            name: name.text,
            micros: name.micros,
            source: field("source:")?.to_owned(),
            kind: field("type:")?.to_owned(),
            priority: field("priority:")?.parse().unwrap_or(Priority::Normal),
            payload: payload.join("\n"),
        })
    }
}

impl Draft<'_> {
    pub fn validate(&self) -> Result<(), Error> {
        for (field, word) in [("source", self.source), ("type", self.kind)] {
            let is_unfit = |c: char| c.is_whitespace() || c.is_control() || c == '/';
            if !(1..=MAX_WORD).contains(&word.len()) || word.contains(is_unfit) {
                return Err(Error::BadWord(field));
            }
        }
        if self.payload.len() > MAX_PAYLOAD {
            return Err(Error::TooLong);
        }
        Ok(())
    }

    /// The payload as it reads back: lines joined by LF, with none after the last.
    pub fn stored_payload(&self) -> String {
        self.payload_lines().collect::<Vec<_>>().join("\n")
    }

    /// Readers accept CRLF files, so a CR at the end of a line could not be read back.
    fn payload_lines(&self) -> impl Iterator<Item = &str> {
        self.payload.lines().map(|line| line.trim_end_matches('\r'))
    }

    /// The content of its file.
    pub fn render(&self, time: Timestamp) -> String {
        let Self { source, kind, priority, payload } = self;
        let mut content = format!(
            "source: {source}\ntype: {kind}\npriority: {priority}\n\
             timestamp: {time:.0}\ndedup-key: {source}:{kind}\n"
        );
        if !payload.is_empty() {
            content += "payload: |\n";
            content.extend(self.payload_lines().flat_map(|line| ["  ", line, "\n"]));
        }
        content
    }
}

/// The name of a finished event file. Names sort oldest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub micros: u64,
    pub text: String,
}

impl Name {
    pub fn parse(text: &str) -> Option<Self> {
        let (micros, _) = text.strip_suffix(".event")?.split_once('-')?;
        Some(Self { micros: micros.parse().ok()?, text: text.to_owned() })
    }

    /// Whether the event only repeats a chat message.
    pub fn is_from_bridge(&self) -> bool {
        let rest = self.text.split_once('-').map_or("", |(_, rest)| rest);
        rest.starts_with("nbs-chat-chat-") || rest.starts_with("nbs-chat-terminal-human-input-")
    }
}

pub(super) fn now_micros() -> u64 {
    Timestamp::now().as_microsecond().try_into().unwrap_or(0)
}

pub(super) fn age(micros: u64) -> Duration {
    Duration::from_micros(now_micros().saturating_sub(micros))
}
