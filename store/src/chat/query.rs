//! Choosing which messages to read.

use std::ops::{ControlFlow, Range};
use std::path::Path;

use jiff::Timestamp;

use super::message::{Line, Message};
use super::snapshot::Snapshot;
use super::{Handle, Result};

/// Filters, which apply in the order of the fields.
#[derive(Clone, Debug)]
pub struct Query {
    pub start: Start,
    /// Drops this number and up.
    pub before: Option<u64>,
    pub period: Period,
    /// Drops this many of the newest.
    pub offset: usize,
    /// Keeps only this many of the newest.
    pub last: Option<usize>,
}

/// Both bounds include the second that they fall in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Period {
    pub after: Option<Timestamp>,
    pub before: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub enum Start {
    /// All that is not archived.
    Live,
    /// What follows this sender's last post, or else all that is not archived.
    AfterPostBy(String),
    /// This number and up, archived or not.
    Number(u64),
    /// Other people's posts from this reader's position on, archived or not.
    Unread(Handle),
}

#[derive(Clone, Debug, Default)]
pub struct Page {
    pub messages: Vec<Message>,
    /// The numbers of the lines that the chat file had.
    pub live: Range<u64>,
    /// The numbers of the corrupt lines that were met.
    pub corrupt: Vec<u64>,
    /// For [`Start::Unread`], where the reader stands once shown this page, if that is further on.
    /// It stops at the first unread message that the filters left out.
    pub read_up_to: Option<u64>,
    /// For [`Start::Unread`], how many unread messages the filters left out.
    pub left_out: usize,
}

impl Query {
    pub fn new(start: Start) -> Self {
        Self { start, before: None, period: Period::default(), offset: 0, last: None }
    }

    pub(super) fn run(&self, chat: &Path) -> Result<Page> {
        let (snapshot, from) = self.locate(chat)?;
        let mut page = Page { live: snapshot.numbers.clone(), ..Page::default() };
        let mut to_drop = self.offset;
        let mut read_up_to = snapshot.numbers.end;
        let is_full = |page: &Page| self.last.is_some_and(|last| page.messages.len() >= last);

        snapshot.walk_back(from, |number, line| {
            match (line, &self.start) {
                (Line::Foreign, _) => {}
                (Line::Corrupt, _) => page.corrupt.push(number),
                (Line::Message(own), Start::Unread(reader)) if own.sender == reader.as_str() => {}
                (Line::Message(post), Start::AfterPostBy(sender)) if post.sender == *sender => {
                    return ControlFlow::Break(());
                }
                (Line::Message(message), start) => {
                    let is_in_time = self.before.is_none_or(|end| number < end)
                        && self.period.contains(&message);
                    if is_in_time && to_drop == 0 && !is_full(&page) {
                        page.messages.push(message);
                    } else if matches!(start, Start::Unread(_)) {
                        page.left_out += 1;
                        read_up_to = number;
                    }
                    to_drop = to_drop.saturating_sub(is_in_time.into());
                }
            }
            // A reader's position depends on the oldest message left out, so that walk goes on.
            if is_full(&page) && !matches!(self.start, Start::Unread(_)) {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        })?;

        page.messages.reverse();
        page.corrupt.reverse();
        if matches!(self.start, Start::Unread(_)) && read_up_to > from {
            page.read_up_to = Some(read_up_to);
        }
        Ok(page)
    }

    /// Takes a snapshot and finds the lowest number that the query can reach in it.
    fn locate(&self, chat: &Path) -> Result<(Snapshot, u64)> {
        match &self.start {
            Start::Live | Start::AfterPostBy(_) => {
                let snapshot = Snapshot::take(chat)?;
                let first = snapshot.numbers.start;
                Ok((snapshot, first))
            }
            Start::Number(number) => Ok((Snapshot::take(chat)?, *number)),
            Start::Unread(reader) => {
                let (snapshot, positions) = Snapshot::take_with_positions(chat)?;
                Ok((snapshot, positions.readers.get(reader.as_str()).map_or(0, |at| at.offered)))
            }
        }
    }
}

impl Period {
    pub fn contains(&self, message: &Message) -> bool {
        let second = message.second();
        self.after.is_none_or(|after| second >= after.as_second())
            && self.before.is_none_or(|before| second <= before.as_second())
    }
}
