//! What a watcher has to tell, kept once for any number of pages.
//!
//! A page has no queue, only the serial number of the last note that it was sent. One that falls
//! behind skips the notes that have been replaced meanwhile.

use std::collections::BTreeMap;

use axum::extract::ws::Utf8Bytes;
use serde::Serialize;

/// The most that is kept of a series, though its newest note always is.
pub const SERIES_NOTES: usize = 100;
const SERIES_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Board {
    notes: BTreeMap<Serial, Note>,
    newest: Serial,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Serial(u64);

/// A message for a page, ready to be sent.
pub struct Note {
    topic: &'static str,
    json: Utf8Bytes,
}

impl Note {
    pub fn new(topic: &'static str, content: impl Serialize) -> Self {
        let json = serde_json::to_string(&(topic, content));
        // A path that is not UTF-8 has no JSON.
        let json = json
            .unwrap_or_else(|error| serde_json::json!(["fault", error.to_string()]).to_string());
        Self { topic, json: json.into() }
    }
}

impl Board {
    /// Puts it in place of its topic's last note. Says whether that said something else.
    pub fn replace(&mut self, note: Note) -> bool {
        let is_news = self.notes.values().all(|old| old.json != note.json);
        if is_news {
            self.erase(note.topic);
            self.pin(note);
        }
        is_news
    }

    /// Adds it to its topic's series, whose oldest notes make room.
    pub fn append(&mut self, note: Note) {
        let topic = note.topic;
        self.pin(note);
        let mut bytes = 0;
        let series = self.notes.iter().rev().filter(|(_, note)| note.topic == topic);
        let excess = series.enumerate().find_map(|(newer, (serial, note))| {
            bytes += note.json.len();
            (newer >= SERIES_NOTES || newer > 0 && bytes > SERIES_BYTES).then_some(*serial)
        });
        self.notes.retain(|serial, note| note.topic != topic || Some(*serial) > excess);
    }

    pub fn erase(&mut self, topic: &str) {
        self.notes.retain(|_, note| note.topic != topic);
    }

    pub fn after(&self, Serial(sent): Serial) -> Option<(Serial, Utf8Bytes)> {
        let (serial, note) = self.notes.range(Serial(sent + 1)..).next()?;
        Some((*serial, note.json.clone()))
    }

    fn pin(&mut self, note: Note) {
        self.newest.0 += 1;
        self.notes.insert(self.newest, note);
    }
}

#[cfg(test)]
mod tests {
    use std::iter::successors;

    use super::*;

    fn read(board: &Board, sent: Serial) -> Vec<String> {
        let notes = successors(board.after(sent), |(serial, _)| board.after(*serial));
        notes.map(|(_, json)| json.to_string()).collect()
    }

    #[test]
    fn a_page_that_is_behind_gets_only_the_newest_of_a_topic() {
        let mut board = Board::default();
        assert!(board.replace(Note::new("a", 1)) && board.replace(Note::new("b", 1)));
        let sent = board.newest;
        assert!(!board.replace(Note::new("b", 1)));
        assert!(board.replace(Note::new("a", 2)) && board.replace(Note::new("a", 3)));
        assert_eq!(read(&board, sent), [r#"["a",3]"#]);
        assert_eq!(read(&board, Serial::default()), [r#"["b",1]"#, r#"["a",3]"#]);
    }

    #[test]
    fn a_series_is_bounded_in_notes_and_in_bytes() {
        let mut board = Board::default();
        board.replace(Note::new("other", ()));
        (0..SERIES_NOTES + 5).for_each(|number| board.append(Note::new("post", number)));
        let notes = read(&board, Serial::default());
        assert_eq!((notes.len(), notes[1].as_str()), (SERIES_NOTES + 1, r#"["post",5]"#));

        board.append(Note::new("post", "x".repeat(SERIES_BYTES)));
        assert_eq!(read(&board, Serial::default()).len(), 2);
    }
}
