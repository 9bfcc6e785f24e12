//! A chat: an append-only file of messages, its archives, and how far each reader has got.
//!
//! Every non-empty body line has an absolute number that archiving does not change. A corrupt
//! line keeps its number, so it hides no other message and shifts none. `docs/chat.md` describes
//! the files.

mod archive;
mod body;
mod bridge;
mod draft;
mod handle;
mod header;
mod lock;
mod mention;
mod message;
mod mirror;
mod positions;
mod query;
mod repair;
mod revision;
mod salvage;
mod search;
mod snapshot;
mod writer;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use draft::{Draft, Edit, Mistake};
pub use handle::{Handle, HandleError};
pub use mention::{Mention, MentionKind};
pub use message::Message;
pub use mirror::{Letter, Mirror, Waybill};
pub use positions::Position;
pub use query::{Page, Period, Query, Start};
pub use repair::{Damage, Repair};
pub use revision::{Deletion, Mode};
pub use search::{Filter, Hits, Pattern, Reach};

use crate::file::{self, Doing};
use message::Line;
use snapshot::Snapshot;
use writer::Writer;

/// The longest text, in bytes. Its encoded line stays under the 1 MiB that the original tools read.
pub const MAX_TEXT: usize = 786_000;

/// How many messages back [`Chat::send_once`] looks.
const KEYS_KEPT: u64 = 1000;

const MEMBERS: &str = ".members";

/// The path of a chat. It holds no file open, so any number of these can share one chat.
#[derive(Clone, Debug)]
pub struct Chat {
    path: PathBuf,
}

/// What a changed file means to someone who watches the chat's directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Body,
    Positions,
}

/// Stays the same for as long as a chat is only appended to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edition {
    first: u64,
    inode: u64,
    /// Inode numbers are used again.
    born: Option<SystemTime>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no chat at {0}\nhelp: check the path, or make it with `nbs-chat create`")]
    NotFound(PathBuf),
    #[error("{0} already exists\nhelp: use it as it is, or choose another name")]
    Exists(PathBuf),
    #[error("there is no directory {0}\nhelp: create it first")]
    NoDirectory(PathBuf),
    #[error(
        "{0} is not a chat: it lacks a header from `=== nbs-chat ===` to `---`\n\
         help: check the path; `nbs-chat-repair` mends a header, `nbs-chat create` makes a new chat"
    )]
    NotAChat(PathBuf),
    #[error("the message is over {MAX_TEXT} bytes\nhelp: put it in a file and send the path")]
    TooLong,
    #[error("the message holds a NUL byte\nhelp: put binary data in a file and send the path")]
    Nul,
    #[error("line {line} of the edited text: {mistake}")]
    Draft { line: usize, mistake: Mistake },
    #[error(
        "the lines that you edited were archived or changed meanwhile\n\
         help: start the edit again"
    )]
    Overtaken,
    #[error(transparent)]
    Io(#[from] file::Error),
}

type Result<T, E = Error> = std::result::Result<T, E>;

impl Chat {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes an empty chat. It inherits nothing from an earlier chat of the same name.
    pub fn create(&self) -> Result<()> {
        writer::create(&self.path)
    }

    /// Makes the chat and its directory, unless it exists.
    pub fn ensure(&self) -> Result<()> {
        let directory = file::directory_of(&self.path);
        file::create_dirs(directory).doing("create", directory)?;
        match self.create() {
            Err(Error::Exists(_)) => Ok(()),
            other => other,
        }
    }

    /// Stores a message durably, tells the project's bus, and returns the message's number.
    pub fn send(&self, sender: &Handle, text: &[u8]) -> Result<u64> {
        self.store(sender, None, text)
    }

    /// As [`send`](Self::send), for a sender that may have to try again. If one of the recent
    /// messages was sent with this key, nothing is stored.
    pub fn send_once(&self, sender: &Handle, key: u128, text: &[u8]) -> Result<u64> {
        // No link has a name with brackets.
        let postmark = format!("{}[key]/{key:x}", Message::POSTMARK);
        let path = self.resolve()?;
        // A second try waits for the first.
        let _alone = crate::lock::directory(file::directory_of(&path))?;
        let (snapshot, mut stored) = (Snapshot::take(&path)?, None);
        snapshot.walk_back(snapshot.numbers.end.saturating_sub(KEYS_KEPT), |number, line| {
            match line {
                Line::Message(old) if old.postmark.as_ref() == Some(&postmark) => {
                    stored = Some(number)
                }
                _ => return ControlFlow::Continue(()),
            }
            ControlFlow::Break(())
        })?;
        stored.map_or_else(|| self.store(sender, Some(&postmark), text), Ok)
    }

    fn store(&self, sender: &Handle, postmark: Option<&str>, text: &[u8]) -> Result<u64> {
        check_text(text)?;
        let path = self.resolve()?;
        let appended = Writer::lock(&path)?.append(sender, postmark, text)?;
        // The lock is free again, so readers and other senders do not wait for our disk.
        appended.file.sync_data().doing("sync", &path)?;
        if !sender.is_reserved() && !text.is_empty() {
            bridge::announce(&path, sender, text, appended.visitors);
        }
        Ok(appended.number)
    }

    /// The number that the next message will get.
    pub fn end(&self) -> Result<u64> {
        Ok(self.numbers()?.end)
    }

    /// The numbers of the lines that are not archived.
    pub fn numbers(&self) -> Result<Range<u64>> {
        Ok(Snapshot::take(&self.resolve()?)?.numbers)
    }

    /// What was learnt about a chat's messages holds until this changes.
    pub fn edition(&self) -> Result<Edition> {
        let Snapshot { body, numbers } = Snapshot::take(&self.resolve()?)?;
        let (inode, born) = (body.metadata.ino(), body.metadata.created().ok());
        Ok(Edition { first: numbers.start, inode, born })
    }

    /// The senders in order of first post, and how often each has posted.
    pub fn participants(&self) -> Result<Vec<(String, u64)>> {
        Ok(Snapshot::take(&self.resolve()?)?.body.header.participants)
    }

    /// The messages numbered `from` and up, archived ones included.
    pub fn since(&self, from: u64) -> Result<Vec<Message>> {
        Ok(self.read(&Query::new(Start::Number(from)))?.messages)
    }

    /// Other people's messages that `reader` has not been offered. Moves nothing.
    pub fn unread(&self, reader: &Handle) -> Result<Vec<Message>> {
        Ok(self.read(&Query::new(Start::Unread(reader.clone())))?.messages)
    }

    /// Selects messages. The cost follows how far back the query reaches, not the chat's size.
    pub fn read(&self, query: &Query) -> Result<Page> {
        query.run(&self.resolve()?)
    }

    /// Where each reader stands. One that is missing stands at 0.
    pub fn positions(&self) -> Result<HashMap<String, Position>> {
        let (_, positions) = Snapshot::take_with_positions(&self.resolve()?)?;
        Ok(positions.readers.into_iter().collect())
    }

    /// Records that `reader` was shown the messages before `up_to`. It only ever moves forwards.
    pub fn offer(&self, reader: &Handle, up_to: u64) -> Result<()> {
        self.move_position(reader, |position| position.offered = position.offered.max(up_to))
    }

    /// Records that `reader` has dealt with the offered messages before `up_to`.
    pub fn confirm(&self, reader: &Handle, up_to: u64) -> Result<()> {
        self.move_position(reader, |position| {
            position.confirmed = position.confirmed.max(up_to.min(position.offered));
        })
    }

    /// Makes all that `reader` was offered and has not confirmed unread again.
    pub fn rewind(&self, reader: &Handle) -> Result<()> {
        self.move_position(reader, |position| position.offered = position.confirmed)
    }

    /// Makes the line at `index` in the chat file the next that `reader` reads.
    pub fn seek(&self, reader: &Handle, index: u64) -> Result<()> {
        Writer::lock(&self.resolve()?)?.move_positions(|readers, numbers| {
            readers.insert(reader.to_string(), Position::at(numbers.start.saturating_add(index)));
        })
    }

    /// Starts a reader that has no position at the next message.
    pub fn enrol(&self, reader: &Handle) -> Result<()> {
        Writer::lock(&self.resolve()?)?.move_positions(|readers, numbers| {
            readers.entry(reader.to_string()).or_insert(Position::at(numbers.end));
        })
    }

    /// For a reader that has left for good.
    pub fn forget(&self, reader: &Handle) -> Result<()> {
        Writer::lock(&self.resolve()?)?
            .move_positions(|readers, _| _ = readers.remove(reader.as_str()))
    }

    /// The directory in which the chat's files change.
    pub fn directory(&self) -> Result<PathBuf> {
        Ok(file::directory_of(&self.resolve()?).to_owned())
    }

    /// The operator, and then the agents, of the team whose chat this is, if it is a team's.
    pub fn members(&self) -> Vec<String> {
        self.resolve().map(|path| members_of(&path)).unwrap_or_default()
    }

    /// Everyone who has posted in the chat or reads it, member or not.
    pub fn visitors(&self) -> Result<Vec<String>> {
        let (snapshot, positions) = Snapshot::take_with_positions(&self.resolve()?)?;
        Ok(snapshot.senders().chain(positions.readers.into_keys()).collect())
    }

    pub fn set_members<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
        if !self.members().iter().eq(names.clone()) {
            let path = file::with_suffix(&self.resolve()?, MEMBERS);
            let text: String = names.flat_map(|name| [name, "\n"]).collect();
            file::replace(&path, text.as_bytes()).doing("write", &path)?;
        }
        Ok(())
    }

    /// The paths of the chats in this one's directory, itself included. Archives and the hub's
    /// chat are records that no team talks in, and are left out.
    pub fn neighbours(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let is_live_chat = |path: &PathBuf| {
            let name = path.to_str().filter(|_| !path.ends_with(crate::hub::CHAT));
            name.is_some_and(|name| name.ends_with(".chat") && !name.ends_with("-archive.chat"))
        };
        let entries = fs::read_dir(file::directory_of(&self.path)).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(is_live_chat)
    }

    /// Says what a file name in the chat's directory is to this chat.
    pub fn is_own_file(&self, name: &OsStr) -> Option<Part> {
        let suffix = name.as_bytes().strip_prefix(self.path.file_name()?.as_bytes())?;
        match str::from_utf8(suffix).ok()? {
            "" => Some(Part::Body),
            positions::POSITIONS | positions::CURSORS => Some(Part::Positions),
            _ => None,
        }
    }

    fn move_position(&self, reader: &Handle, change: impl FnOnce(&mut Position)) -> Result<()> {
        Writer::lock(&self.resolve()?)?
            .move_positions(|readers, _| change(readers.entry(reader.to_string()).or_default()))
    }

    /// Follows symbolic links, so that all names of a chat lead to one lock.
    fn resolve(&self) -> Result<PathBuf> {
        match fs::canonicalize(&self.path) {
            Ok(path) if path.is_file() => Ok(path),
            Ok(_) => Err(Error::NotAChat(self.path.clone())),
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Err(Error::NotFound(self.path.clone()))
            }
            Err(error) => Ok(Err(error).doing("open", &self.path)?),
        }
    }
}

fn check_text(text: &[u8]) -> Result<()> {
    match text {
        _ if text.len() > MAX_TEXT => Err(Error::TooLong),
        _ if text.contains(&0) => Err(Error::Nul),
        _ => Ok(()),
    }
}

fn members_of(resolved: &Path) -> Vec<String> {
    let text = file::read_text(&file::with_suffix(resolved, MEMBERS)).unwrap_or_default();
    crate::text::lines(&text).map(String::from).collect()
}
