//! Where mail comes from: the actors that watch chats and buses, and the one that knows who
//! listens to which.
//!
//! The files are the truth, and anyone may write them. What these actors find they put in each
//! member's [`Inbox`], and then nudge its sidecar.

mod bus;
mod chat;
mod letters;
mod place;
mod registry;
mod tally;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nbs_store::bus::Event;
use nbs_store::chat::{Mention, MentionKind, Message};
use nbs_store::workers::is_worker_name;

pub use bus::BusActor;
pub use chat::{CaughtUp, ChatActor};
pub use letters::InboxActor;
pub use place::Move;
pub use registry::{MembersChanged, Registry};

use crate::spec::{self, TeamSpec};

/// The handle under which the runtime posts what was asked for.
pub const SIDECAR_HANDLE: &str = "sidecar";

/// What is waiting for one member. The keys are the chats and buses that it listens to.
#[derive(Clone, Default)]
pub struct Inbox {
    pub chats: BTreeMap<PathBuf, Mail>,
    /// Rises with each new message. Numbers do not, when a chat is replaced.
    pub arrivals: u64,
    /// Pending events, oldest first, without those that only echo a chat.
    pub buses: BTreeMap<PathBuf, Arc<[Event]>>,
    /// In the inbox of its lasting identity.
    pub letters: Mail,
    /// Moves that are not on disk yet, oldest first, by chat or identity store.
    pub unsaved: BTreeMap<PathBuf, VecDeque<Move>>,
}

/// One reader's unread messages in one chat.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mail {
    pub unread: u64,
    /// The number after the newest of them.
    pub end: u64,
    /// That of the most urgent.
    pub urgency: Urgency,
    /// The number after the newest that interrupts the reader, or 0.
    pub interrupt: u64,
    pub has_person: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// It is worth no model call of its own, and comes along with other mail.
    #[default]
    None,
    Batched,
    Now,
}

/// What a message's sender is to a team.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sender {
    Operator,
    /// Another person, or a program that we do not supervise.
    Visitor,
    TeamMate,
    /// A worker or an oracle, which may have left by now.
    Hired,
    Runtime,
}

impl Inbox {
    /// The chats from which it can be given mail now.
    pub fn open_chats(&self) -> impl Iterator<Item = (&PathBuf, &Mail)> {
        self.chats.iter().filter(|(path, _)| !self.unsaved.contains_key(*path))
    }
    pub fn all(&self) -> impl Iterator<Item = &Mail> {
        self.chats.values().chain([&self.letters])
    }

    pub fn unread(&self) -> u64 {
        self.all().map(|mail| mail.unread).sum()
    }
}

impl Sender {
    pub fn of(message: &Message, team: &TeamSpec) -> Self {
        if team.is_hired(&message.sender) {
            Self::Hired
        } else {
            Self::among(&message.sender, team.members())
        }
    }

    /// The first of `members` is the operator.
    pub fn among<'a>(name: &str, members: impl IntoIterator<Item = &'a str>) -> Self {
        let mut members = members.into_iter();
        match name {
            name if members.next() == Some(name) => Self::Operator,
            name if members.any(|member| member == name) => Self::TeamMate,
            SIDECAR_HANDLE | "session-end" => Self::Runtime,
            name if name.starts_with('[') => Self::Runtime,
            name if is_worker_name(name) || spec::built_in(name).is_some() => Self::Hired,
            _ => Self::Visitor,
        }
    }

    pub fn is_person(self) -> bool {
        matches!(self, Self::Operator | Self::Visitor)
    }
}

/// Lets one look at the files run at a time, and remembers whether another is needed.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Look {
    #[default]
    Done,
    UnderWay,
    /// The files changed during it.
    Outdated,
}

impl Look {
    /// A look can fail for want of space or descriptors, and no change need follow.
    pub const RETRY: Duration = Duration::from_secs(1);

    /// Says whether to look now.
    pub fn begin(&mut self) -> bool {
        *self = if *self == Self::Done { Self::UnderWay } else { Self::Outdated };
        *self == Self::UnderWay
    }

    /// Says whether to begin again.
    pub fn finish(&mut self) -> bool {
        std::mem::take(self) == Self::Outdated
    }
}

/// A worker or an oracle is given only what names it, or interrupts everyone.
pub fn is_for_hire(mentions: &[Mention], name: &str) -> bool {
    mentions.iter().any(|Mention { handle, kind }| {
        handle == name || (handle == Mention::TEAM && *kind == MentionKind::Interrupt)
    })
}

/// Makes text that is quoted in a post mention nobody.
pub fn defused(text: &str) -> String {
    text.replace('@', "＠")
}
