//! Finding messages by their text, in a chat and its archives.

use std::num::NonZero;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{panic, thread};

use memchr::memmem::Finder;

use super::archive::{self, Numbering};
use super::body::Body;
use super::message::{self, Line, Message};
use super::snapshot::Snapshot;
use super::{Chat, Period, Result};

/// A message must pass all of these.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub pattern: Option<Pattern>,
    /// Any of these, or anyone if there are none.
    pub senders: Vec<String>,
    pub period: Period,
}

/// A substring, in either ASCII case.
#[derive(Clone, Debug)]
pub struct Pattern(Box<Finder<'static>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Live,
    Archives,
}

/// What one file had to offer.
#[derive(Clone, Debug)]
pub struct Hits {
    /// Nothing for the chat file itself.
    pub archive: Option<PathBuf>,
    /// The number of the file's first line.
    pub first: u64,
    pub messages: Vec<Message>,
    /// The numbers of its corrupt lines.
    pub corrupt: Vec<u64>,
}

impl Chat {
    /// The chat file comes first, and then the archives from the newest to the oldest.
    pub fn search(&self, filter: &Filter, reach: Reach) -> Result<Vec<Hits>> {
        let snapshot = Snapshot::take(&self.resolve()?)?;
        let mut found = vec![filter.scan(&snapshot.body, &Numbering::exact(&snapshot.numbers))?];
        if reach == Reach::Live {
            return Ok(found);
        }
        let archives = snapshot.archives()?;
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let scan_all = |share: &[(PathBuf, Range<u64>)]| -> Result<Vec<Hits>> {
            let scans = share.iter().map(|(path, numbers)| filter.scan_archive(path, numbers));
            scans.filter_map(Result::transpose).collect()
        };
        thread::scope(|scope| {
            let shares = archives.chunks(archives.len().div_ceil(cores).max(1));
            let scans: Vec<_> = shares.map(|share| scope.spawn(|| scan_all(share))).collect();
            for scan in scans {
                found.extend(scan.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?);
            }
            Ok(found)
        })
    }
}

impl Filter {
    pub fn passes(&self, message: &Message) -> bool {
        (self.senders.is_empty() || self.senders.contains(&message.sender))
            && self.period.contains(message)
            && self
                .pattern
                .as_ref()
                .is_none_or(|pattern| pattern.0.find(&message.text.to_ascii_lowercase()).is_some())
    }

    fn scan_archive(&self, path: &Path, listed: &Range<u64>) -> Result<Option<Hits>> {
        let Some(body) = archive::open(path)? else { return Ok(None) };
        let hits = self.scan(&body, &Numbering::of(&body, listed)?)?;
        Ok(Some(Hits { archive: Some(path.to_owned()), ..hits }))
    }

    fn scan(&self, body: &Body, numbering: &Numbering) -> Result<Hits> {
        let first = numbering.first;
        let mut hits = Hits { archive: None, first, messages: Vec::new(), corrupt: Vec::new() };
        let mut index = 0;
        body.for_each_line(|line, _| {
            let number = numbering.number(index);
            match message::decode(number, line) {
                Line::Message(message) if self.passes(&message) => hits.messages.push(message),
                Line::Message(_) | Line::Foreign => {}
                Line::Corrupt => hits.corrupt.push(number),
            }
            index += 1;
        })?;
        Ok(hits)
    }
}

impl std::str::FromStr for Pattern {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(Box::new(Finder::new(&text.to_ascii_lowercase()).into_owned())))
    }
}
