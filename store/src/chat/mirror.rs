//! Keeping two chats in step over a link that may break at any moment.
//!
//! The link is a reader of each chat, whose position moves only once the other has stored a
//! parcel. A copy carries a postmark in its own line, so the one append both stores it and records
//! that it came: a parcel that is sent again is not stored twice, and no copy is sent back.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::message::{Line, Message};
use super::snapshot::Snapshot;
use super::{Chat, Edition, Handle, Query, Result, Start, check_text};

/// A parcel takes no further letter once it is this large.
const PARCEL_BYTES: usize = 4 << 20;
/// Each letter is synced by itself, and meanwhile the link does nothing else.
const PARCEL_LETTERS: usize = 500;

/// One chat's end of a link.
#[derive(Clone)]
pub struct Mirror {
    pub chat: Chat,
    /// Both ends give the link this name.
    pub link: Handle,
    /// Whose position says how much the other chat has. Its own posts are not sent.
    pub reader: Handle,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Letter {
    sender: String,
    #[serde(with = "serde_bytes")]
    text: Vec<u8>,
    postmark: String,
}

/// Stands for a parcel that is on its way.
pub struct Waybill {
    edition: Edition,
    end: u64,
}

impl Mirror {
    /// The oldest of what the other chat lacks.
    pub fn pack(&self) -> Result<Option<(Vec<Letter>, Waybill)>> {
        let edition = self.chat.edition()?;
        let page = self.chat.read(&Query::new(Start::Unread(self.reader.clone())))?;
        let Some(end) = page.read_up_to else { return Ok(None) };
        let (mut waybill, mut letters, mut bytes) = (Waybill { edition, end }, Vec::new(), 0);
        // One that only an edit by hand could make would be refused there, and hold up the rest.
        let is_due =
            |message: &Message| !self.has_brought(message) && check_text(&message.text).is_ok();
        for message in page.messages.into_iter().filter(is_due) {
            if bytes >= PARCEL_BYTES || letters.len() >= PARCEL_LETTERS {
                waybill.end = message.number;
                break;
            }
            bytes += message.text.len();
            // With the time, as a delete gives a number out again.
            let postmark = format!("{}{}/{}", self.prefix(), message.number, message.second());
            letters.push(Letter { sender: message.sender, text: message.text, postmark });
        }
        if letters.is_empty() {
            return self.sign_off(&waybill).map(|()| None);
        }
        Ok(Some((letters, waybill)))
    }

    /// For a parcel that the other chat has stored.
    pub fn sign_off(&self, Waybill { edition, end }: &Waybill) -> Result<()> {
        // After a delete, that number would pass over messages that were never sent.
        if self.chat.edition()? != *edition {
            return Ok(());
        }
        self.chat.move_position(&self.reader, |position| {
            position.offered = position.offered.max(*end);
            position.confirmed = position.offered;
        })
    }

    /// Durably stores those of the letters that the chat lacks.
    pub fn unpack(&self, letters: &[Letter]) -> Result<()> {
        let last = self.last_postmark()?;
        let stored = letters.iter().rposition(|letter| Some(&letter.postmark) == last.as_ref());
        for Letter { sender, text, postmark } in &letters[stored.map_or(0, |index| index + 1)..] {
            self.chat.store(&Handle::nearest_to(sender), Some(postmark), text)?;
        }
        Ok(())
    }

    /// Leaves all that the chat has so far out of later parcels.
    pub fn skip_all(&self) -> Result<()> {
        self.sign_off(&Waybill { edition: self.chat.edition()?, end: self.chat.end()? })
    }

    /// A long outage may have left it in an archive.
    fn last_postmark(&self) -> Result<Option<String>> {
        let (snapshot, mut last) = (Snapshot::take(&self.chat.resolve()?)?, None);
        snapshot.walk_back(0, |_, line| match line {
            Line::Message(message) if self.has_brought(&message) => {
                last = message.postmark;
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        })?;
        Ok(last)
    }

    fn has_brought(&self, message: &Message) -> bool {
        message.postmark.as_ref().is_some_and(|mark| mark.starts_with(&self.prefix()))
    }

    fn prefix(&self) -> String {
        format!("{}{}/", Message::POSTMARK, self.link)
    }
}
