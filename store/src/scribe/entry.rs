//! One decision, as it is written and as it is read.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use super::{Error, MAX_FIELD, MAX_SUMMARY};
use crate::text;

const RULE: &str = "---";
pub(super) const SUPERSEDES: &str = "[SUPERSEDES";

/// `D-` and a number, which in ours is a time in seconds since the epoch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id(String);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Decided,
    Superseded,
    Reversed,
    Mitigated,
}

/// A decision to be logged. All but the summary, participants and rationale may be empty.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub summary: String,
    pub supersedes: Option<Id>,
    pub chat_ref: String,
    pub participants: String,
    pub artefacts: String,
    pub risk_tags: String,
    pub status: Status,
    pub rationale: String,
}

/// An entry of a log, written by a tool or by hand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub id: Id,
    pub supersedes: Option<Id>,
    pub summary: String,
    /// From its heading through the next rule, with LF endings.
    pub text: String,
}

impl Id {
    pub(super) fn at_second(second: i64) -> Self {
        Self(format!("D-{second}"))
    }

    /// When it was logged, as far as its number tells.
    pub fn time(&self) -> Option<jiff::Timestamp> {
        let digits = self.0.strip_prefix("D-")?.split(|c: char| !c.is_ascii_digit()).next()?;
        jiff::Timestamp::from_second(digits.parse().ok()?).ok()
    }

    /// The id that a text starts with, and the rest. Hand-written ones can go on, as in `D-17b`.
    fn split(text: &str) -> Option<(Self, &str)> {
        text.strip_prefix("D-").filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let (id, rest) = text.split_at(end.unwrap_or(text.len()));
        Some((Self(id.to_owned()), rest))
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match Self::split(text) {
            Some((id, "")) if text.len() <= MAX_FIELD => Ok(id),
            _ => Err(Error::BadId),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Decided => "decided",
            Self::Superseded => "superseded",
            Self::Reversed => "reversed",
            Self::Mitigated => "mitigated",
        }
    }
}

impl FromStr for Status {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self, Error> {
        let all = [Self::Decided, Self::Superseded, Self::Reversed, Self::Mitigated];
        all.into_iter().find(|status| status.as_str() == word).ok_or(Error::BadStatus)
    }
}

impl Draft {
    pub(super) fn validate(&self) -> Result<(), Error> {
        let required = [
            ("summary", &self.summary, MAX_SUMMARY),
            ("participants", &self.participants, MAX_FIELD),
            ("rationale", &self.rationale, MAX_FIELD),
        ];
        let optional = [
            ("chat ref", &self.chat_ref, MAX_FIELD),
            ("artefacts", &self.artefacts, MAX_FIELD),
            ("risk tags", &self.risk_tags, MAX_FIELD),
        ];
        if let Some((name, ..)) = required.iter().find(|(_, value, _)| value.trim().is_empty()) {
            return Err(Error::Empty(name));
        }
        for (name, value, limit) in required.into_iter().chain(optional) {
            if value.contains(['\n', '\r']) {
                return Err(Error::LineBreak(name));
            }
            if value.len() > limit {
                return Err(Error::TooLong(name, limit));
            }
        }
        Ok(())
    }

    /// What is added to the log.
    pub(super) fn render(&self, id: &Id) -> String {
        let link = self.supersedes.as_ref().map(|old| format!("{SUPERSEDES} {old}] "));
        let mut entry =
            format!("\n{RULE}\n\n### {id} {}{}\n", link.unwrap_or_default(), self.summary);
        for (key, value, default) in [
            ("Chat ref", self.chat_ref.as_str(), "—"),
            ("Participants", &self.participants, ""),
            ("Artefacts", &self.artefacts, "—"),
            ("Risk tags", &self.risk_tags, "none"),
            ("Status", self.status.as_str(), ""),
            ("Rationale", &self.rationale, ""),
        ] {
            entry += &format!("- **{key}:** {}\n", if value.is_empty() { default } else { value });
        }
        entry
    }
}

impl Decision {
    /// The entries of a log, in its order. Whatever lies between them is passed over.
    pub fn all_in(log: &[u8]) -> Vec<Self> {
        let mut entries = headings(log).peekable();
        std::iter::from_fn(|| {
            let (start, id) = entries.next()?;
            let end = entries.peek().map_or(log.len(), |(next, _)| *next);
            Some(Self::parse(id, &String::from_utf8_lossy(&log[start..end])))
        })
        .collect()
    }

    /// The value after `- **<key>:**`, with the lines that it wraps onto joined by spaces.
    pub fn field(&self, key: &str) -> Option<String> {
        let mut lines = self.body().lines().map(str::trim);
        let (_, first) = lines
            .by_ref()
            .filter_map(split_field)
            .find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        let rest = lines.take_while(|line| split_field(line).is_none());
        let parts: Vec<_> = [first].into_iter().chain(rest).filter(|it| !it.is_empty()).collect();
        Some(parts.join(" "))
    }

    /// Like [`Decision::field`], but a mark that stands for nothing gives nothing.
    pub fn value(&self, key: &str) -> Option<String> {
        self.field(key).filter(|value| !["", "-", "—", "none"].contains(&value.as_str()))
    }

    /// The items of a value that is separated by commas.
    pub fn list(&self, key: &str) -> Vec<String> {
        let value = self.value(key).unwrap_or_default();
        value.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
    }

    /// Its text without the closing rule, which depends on what follows it.
    pub fn body(&self) -> &str {
        let text = self.text.trim_end();
        text.strip_suffix(RULE).filter(|rest| rest.ends_with('\n')).unwrap_or(text).trim_end()
    }

    /// `section` runs from the heading to that of the next decision.
    fn parse(id: Id, section: &str) -> Self {
        let mut lines = text::lines(section);
        let heading = lines.next().unwrap_or_default();
        let mut text = format!("{heading}\n");
        for line in lines.take_while(|line| !line.starts_with("### ")) {
            text.extend([line, "\n"]);
            if line.trim_end() == RULE {
                break;
            }
        }
        let title = split_heading(heading).map_or("", |(_, title)| title);
        let title = title.trim_start_matches(':').trim();
        let link = title.strip_prefix(SUPERSEDES).and_then(|rest| {
            let (old, rest) = Id::split(rest.trim_start())?;
            Some((old, rest.strip_prefix(']')?.trim_start()))
        });
        let (supersedes, summary) = link.map_or((None, title), |(old, rest)| (Some(old), rest));
        Self { id, supersedes, summary: summary.to_owned(), text }
    }
}

/// Where each decision's heading starts, and its id.
pub(super) fn headings(log: &[u8]) -> impl Iterator<Item = (usize, Id)> {
    let first = if log.starts_with("\u{feff}".as_bytes()) { '\u{feff}'.len_utf8() } else { 0 };
    let starts = [first].into_iter().chain(memchr::memchr_iter(b'\n', log).map(|end| end + 1));
    starts
        .filter(|start| log[*start..].starts_with(b"### "))
        .filter_map(|start| Some((start, split_heading(&first_line(&log[start..]))?.0)))
}

fn first_line(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&bytes[..memchr::memchr(b'\n', bytes).unwrap_or(bytes.len())])
}

fn split_heading(line: &str) -> Option<(Id, &str)> {
    Id::split(line.strip_prefix("### ")?.trim_start())
}

/// Hand-written logs vary in the bullet, and in the side of the stars that has the colon.
fn split_field(line: &str) -> Option<(&str, &str)> {
    let item = line.strip_prefix("- ").or(line.strip_prefix("* ")).unwrap_or(line);
    let (key, rest) = item.trim_start().strip_prefix("**")?.split_once("**")?;
    match key.strip_suffix(':') {
        Some(key) => Some((key, rest.trim())),
        None => Some((key, rest.strip_prefix(':')?.trim())),
    }
}
