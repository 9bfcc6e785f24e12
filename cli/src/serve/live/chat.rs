//! A team's chat for a page: its newest posts as they come, and older ones on request.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::time::Instant;

use jiff::Timestamp;
use nbs_runtime::linux::DirWatch;
use nbs_store::chat::{Chat, Edition, Error, Query, Start};
use nbs_store::text::printable;
use serde::Serialize;

use super::board::{Note, SERIES_NOTES};
use super::markup::{self, Mark};
use super::watchers::{Pen, RETRY};

/// A page of history takes no further post once its texts are this long.
const PAGE_BYTES: usize = 1 << 20;

#[derive(Serialize)]
pub struct Page {
    /// Older posts are numbered below this.
    from: u64,
    /// Oldest first.
    posts: Vec<Post>,
}

#[derive(Serialize)]
struct Post {
    /// No post is numbered from here up to this one. By this a page knows that it has missed none.
    from: u64,
    number: u64,
    sender: String,
    time: Option<Timestamp>,
    body: Vec<Mark>,
}

/// How far the board has followed the chat.
#[derive(Clone, Copy)]
struct Place {
    edition: Edition,
    /// How often the chat has become shorter within its edition.
    cuts: u32,
    end: u64,
}

pub fn follow(chat: &Chat, pen: &Pen) -> io::Result<()> {
    let (changes, mut place) = (DirWatch::empty()?, None);
    loop {
        changes.clear();
        // For a directory that is not there, the nearest above it stands in.
        let dir = chat.directory().unwrap_or_else(|_| chat.path().into());
        dir.ancestors().find(|dir| changes.add(dir).is_ok());

        let outcome = catch_up(chat, place, pen).map(|reached| place = Some(reached));
        let retry = matches!(outcome, Err(Error::Io(_))).then(|| Instant::now() + RETRY);
        pen.replace(Note::new("chat-fault", outcome.err().map(|error| error.to_string())));
        if !pen.wait(Some(changes.as_fd()), retry)? {
            return Ok(());
        }
    }
}

/// The newest page of the posts with these numbers.
pub fn page(chat: &Chat, numbers: Range<u64>) -> Result<Page, Error> {
    let first = numbers.end.saturating_sub(SERIES_NOTES as u64).max(numbers.start);
    let mut messages = chat
        .read(&Query { before: Some(numbers.end), ..Query::new(Start::Number(first)) })?
        .messages;
    let mut bytes = 0;
    let left_out = messages.iter().rposition(|message| {
        let is_full = bytes >= PAGE_BYTES;
        bytes += message.text.len();
        is_full
    });
    let from = left_out.map_or(first, |index| messages[index].number + 1);
    let mut next = from;
    let posts = messages.drain(left_out.map_or(0, |index| index + 1)..).map(|message| Post {
        from: std::mem::replace(&mut next, message.number + 1),
        number: message.number,
        sender: printable(message.sender.as_bytes()).into(),
        time: message.time,
        body: markup::of(&printable(&message.text)),
    });
    Ok(Page { from, posts: posts.collect() })
}

fn catch_up(chat: &Chat, last: Option<Place>, pen: &Pen) -> Result<Place, Error> {
    let (edition, end) = (chat.edition()?, chat.end()?);
    let mut place = match last.filter(|last| last.edition == edition) {
        Some(last) if last.end == end => return Ok(last),
        Some(last) if last.end < end => last,
        Some(last) => Place { edition, cuts: last.cuts + 1, end: 0 },
        None => Place { edition, cuts: 0, end: 0 },
    };
    let posts = page(chat, place.end..end)?.posts;
    place.end = posts.last().map_or(place.end, |post| post.number + 1);
    let notes: Vec<_> = posts.iter().map(|post| Note::new("post", post)).collect();
    pen.change(|board| {
        if board.replace(Note::new("edition", place.name())) {
            board.erase("post");
        }
        notes.into_iter().for_each(|note| board.append(note));
    });
    Ok(place)
}

impl Place {
    /// A page keeps the posts that it has while this stays the same, through restarts of the server.
    fn name(self) -> String {
        format!(
            "{:x}",
            BuildHasherDefault::<DefaultHasher>::new().hash_one((self.edition, self.cuts))
        )
    }
}
