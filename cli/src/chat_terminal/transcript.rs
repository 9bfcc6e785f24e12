//! The chat's messages among the terminal's own notes, and the part of them that is in view.
//!
//! Both reading and laying out go back from the newest message, and only as far as is looked.

use std::collections::VecDeque;

use nbs_store::chat::{Chat, Edition, Error, Message};
use ratatui::text::Line;

use super::entry::{Content, Lens, Note, Typesetter};

/// How many messages are read at first. Each later read doubles what is held.
const FIRST_READ: u64 = 100;

pub struct Transcript {
    chat: Chat,
    edition: Edition,
    /// The numbers of the messages that have been read.
    read: std::ops::Range<u64>,
    entries: Vec<Entry>,
    lens: Lens,
    /// The row at the bottom of the view. With none, the view follows the chat.
    anchor: Option<Row>,
    /// Rows to scroll back by, once the width is known.
    travel: isize,
    /// The last entry is a note whose top is yet to be brought into view.
    has_new_note: bool,
    /// Messages that have come since the view stopped following.
    missed: usize,
}

struct Entry {
    /// A note has the number of the message that follows it.
    number: u64,
    content: Content,
    is_shown: bool,
    lines: Option<Vec<Line<'static>>>,
}

#[derive(Clone, Copy)]
struct Row {
    entry: usize,
    /// How many of the entry's rows are below this one.
    below: usize,
}

impl Transcript {
    pub fn open(chat: Chat) -> Result<Self, Error> {
        let (edition, end) = (chat.edition()?, chat.end()?);
        let (entries, lens) = Default::default();
        let (anchor, travel, has_new_note, missed) = Default::default();
        Ok(Self {
            chat,
            edition,
            read: end..end,
            entries,
            lens,
            anchor,
            travel,
            has_new_note,
            missed,
        })
    }

    /// Takes in what has changed in the file, and returns the messages that are new.
    pub fn catch_up(&mut self) -> Result<Vec<Message>, Error> {
        let (edition, end) = (self.chat.edition()?, self.chat.end()?);
        if edition != self.edition || end < self.read.end {
            self.read_again(end)?;
            self.edition = edition;
        }
        let news = self.chat.since(self.read.end)?;
        for message in &news {
            self.read.end = message.number + 1;
            let entry = self.entry(message.number, Content::Post(message.clone()));
            self.missed += usize::from(entry.is_shown);
            self.entries.push(entry);
        }
        Ok(news)
    }

    pub fn note(&mut self, note: Note) {
        self.entries.push(self.entry(self.read.end, Content::Note(note)));
        self.has_new_note = true;
    }

    pub fn lens(&self) -> &Lens {
        &self.lens
    }

    /// Notes are dropped, as they would be taken for matches.
    pub fn refocus(&mut self, change: impl FnOnce(&mut Lens)) {
        change(&mut self.lens);
        self.entries.retain(|entry| matches!(entry.content, Content::Post(_)));
        self.entries.iter_mut().for_each(|it| it.is_shown = self.lens.shows(&it.content));
        self.restyle();
        self.follow();
    }

    /// Forgets how the entries were laid out.
    pub fn restyle(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.lines = None);
    }

    pub fn scroll_back(&mut self, rows: isize) {
        self.travel = self.travel.saturating_add(rows);
    }

    pub fn follow(&mut self) {
        (self.anchor, self.travel) = (None, 0);
    }

    pub fn go_to_start(&mut self) -> Result<(), Error> {
        while self.read_further()? {}
        self.anchor = self.shown_from(0).map(|entry| Row { entry, below: usize::MAX });
        self.travel = 0;
        Ok(())
    }

    /// How many messages have come below the view, unless it follows the chat.
    pub fn missed(&self) -> Option<usize> {
        self.anchor.map(|_| self.missed)
    }

    /// The rows in view, from the top. They are fewer than `height` only if there are no more.
    pub fn view(&mut self, height: usize, setter: &mut Typesetter) -> Vec<Line<'static>> {
        let has_new_note = std::mem::take(&mut self.has_new_note);
        if self.anchor.is_none() {
            self.missed = 0;
            if let Some(last) = self.entries.len().checked_sub(1).filter(|_| has_new_note) {
                self.travel += self.lines(last, setter).len().saturating_sub(height) as isize;
            }
        }
        let mut travel = std::mem::take(&mut self.travel);
        loop {
            let start = self.anchor.or_else(|| self.last_row());
            let bottom = start.map(|row| self.moved(row, travel, setter));
            let rows = bottom.map(|(row, _)| self.rows_up_to(row, height, setter));
            let (rows, short) = (rows.unwrap_or_default(), bottom.map_or(0, |(_, short)| short));
            // A chat that cannot be read is reported by `catch_up`.
            if (rows.len() < height || short > 0) && self.read_further().unwrap_or(false) {
                continue;
            }
            let is_last = |row: &Row| row.below == 0 && self.shown_from(row.entry + 1).is_none();
            self.anchor = bottom.map(|(row, _)| row).filter(|row| !is_last(row));
            if rows.len() == height || self.anchor.is_none() {
                return rows.into();
            }
            // It went past the start.
            travel = rows.len() as isize - height as isize;
        }
    }

    /// The row that is `travel` rows further back, and by how many the entries fell short.
    fn moved(&mut self, from: Row, travel: isize, setter: &mut Typesetter) -> (Row, usize) {
        let mut entry = from.entry;
        let below = from.below.min(self.lines(entry, setter).len() - 1);
        let mut below = travel.saturating_add_unsigned(below);
        while below < 0 {
            let Some(next) = self.shown_from(entry + 1) else {
                return (Row { entry, below: 0 }, 0);
            };
            (entry, below) = (next, below + self.lines(next, setter).len() as isize);
        }
        let mut below = below.unsigned_abs();
        loop {
            let rows = self.lines(entry, setter).len();
            match self.shown_before(entry) {
                _ if below < rows => return (Row { entry, below }, 0),
                Some(earlier) => (entry, below) = (earlier, below - rows),
                None => return (Row { entry, below: rows - 1 }, below - (rows - 1)),
            }
        }
    }

    fn rows_up_to(
        &mut self,
        Row { entry, mut below }: Row,
        height: usize,
        setter: &mut Typesetter,
    ) -> VecDeque<Line<'static>> {
        let (mut rows, mut next) = (VecDeque::new(), Some(entry));
        while let Some(entry) = next.filter(|_| rows.len() < height) {
            let lines = self.lines(entry, setter).iter().rev().skip(std::mem::take(&mut below));
            lines.take(height - rows.len()).for_each(|line| rows.push_front(line.clone()));
            next = self.shown_before(entry);
        }
        rows
    }

    /// Never empty.
    fn lines(&mut self, index: usize, setter: &mut Typesetter) -> &[Line<'static>] {
        let Entry { content, lines, .. } = &mut self.entries[index];
        lines.get_or_insert_with(|| setter.set(content, &self.lens))
    }

    fn last_row(&self) -> Option<Row> {
        self.shown_before(self.entries.len()).map(|entry| Row { entry, below: 0 })
    }

    fn shown_before(&self, index: usize) -> Option<usize> {
        self.entries[..index].iter().rposition(|entry| entry.is_shown)
    }

    fn shown_from(&self, index: usize) -> Option<usize> {
        (index..self.entries.len()).find(|index| self.entries[*index].is_shown)
    }

    /// False at the start of the oldest archive.
    fn read_further(&mut self) -> Result<bool, Error> {
        let (start, end) = (self.read.start, self.read.end);
        if start == 0 {
            return Ok(false);
        }
        let from = start.saturating_sub(FIRST_READ.max(end - start));
        let older = self.posts(from..start)?;
        self.anchor.iter_mut().for_each(|row| row.entry += older.len());
        self.entries.splice(..0, older);
        self.read.start = from;
        Ok(true)
    }

    /// For a chat that was archived, edited or made anew. The notes and the view keep their places.
    fn read_again(&mut self, end: u64) -> Result<(), Error> {
        let read = self.read.start.min(end)..self.read.end.min(end);
        let posts = self.posts(read.clone())?;
        let place = |it: &Entry| (it.number, matches!(it.content, Content::Post(_)));
        let anchor = self.anchor.map(|row| (place(&self.entries[row.entry]), row.below));
        self.entries.retain(|it| matches!(it.content, Content::Note(_)) && it.number <= read.end);
        self.entries.extend(posts);
        self.entries.sort_by_key(place);
        self.read = read;
        self.anchor = anchor.and_then(|(was, below)| {
            let entry = self.shown_from(self.entries.partition_point(|it| place(it) < was))?;
            Some(Row { entry, below })
        });
        Ok(())
    }

    fn posts(&self, numbers: std::ops::Range<u64>) -> Result<Vec<Entry>, Error> {
        let messages = self.chat.since(numbers.start)?.into_iter();
        let messages = messages.take_while(|message| message.number < numbers.end);
        Ok(messages.map(|message| self.entry(message.number, Content::Post(message))).collect())
    }

    fn entry(&self, number: u64, content: Content) -> Entry {
        Entry { number, is_shown: self.lens.shows(&content), content, lines: None }
    }
}
