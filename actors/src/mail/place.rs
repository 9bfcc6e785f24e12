//! Moving a member's position in its chats, and in its identity's inbox.
//!
//! A move that cannot be saved, as on a full disk, is kept and tried again. Until then that chat
//! gives the member no mail, which would be the wrong mail: what it has had, or less than it lost.

use std::path::Path;

use nbs_store::chat::{Chat, Edition, Error};
use nbs_store::identity::Store;

use super::{Inbox, Mail};
use crate::team::{Member, Receipt};

#[derive(Clone, PartialEq)]
pub enum Move {
    /// It was given the messages before `end`.
    Offer {
        end: u64,
        edition: Edition,
    },
    OfferLetters(Vec<i64>),
    Settle(Receipt),
}

impl Member {
    /// Blocks.
    pub fn move_in(&self, chat: &Path, next: Move) {
        let mut inbox = self.inbox.lock();
        let unsaved = inbox.unsaved.entry(chat.into()).or_default();
        // With no offer between them, a second settling has nothing to settle.
        if !matches!((unsaved.back(), &next), (Some(Move::Settle(_)), Move::Settle(_))) {
            unsaved.push_back(next);
        }
        drop(inbox);
        if let Err(error) = self.save_moves_in(chat) {
            tracing::warn!("{error:#}");
            self.nudge();
        }
    }

    pub fn takes_letters(&self, inbox: &Inbox) -> bool {
        inbox.unsaved.is_empty() || !inbox.unsaved.contains_key(&self.store_dir)
    }

    /// Whether the disk still says that it has mail which it has lost.
    pub fn awaits_a_rewind(&self) -> bool {
        self.inbox
            .lock()
            .unsaved
            .values()
            .any(|it| it.front() == Some(&Move::Settle(Receipt::Lost)))
    }

    /// Blocks.
    pub fn retry_moves(&self) {
        let chats: Vec<_> = self.inbox.lock().unsaved.keys().cloned().collect();
        chats.iter().for_each(|chat| drop(self.save_moves_in(chat)));
    }

    fn save_moves_in(&self, path: &Path) -> anyhow::Result<()> {
        let oldest = || self.inbox.lock().unsaved.get(path)?.front().cloned();
        while let Some(oldest) = oldest() {
            if path == self.store_dir {
                self.save_in_inbox(oldest)?;
            } else {
                match self.save(&Chat::at(path), oldest) {
                    Err(Error::NotFound(_)) => {}
                    saved => saved?,
                }
            }
            self.inbox.lock().unsaved.get_mut(path).map(|unsaved| unsaved.pop_front());
        }
        self.inbox.lock().unsaved.remove(path);
        Ok(())
    }

    fn save_in_inbox(&self, change: Move) -> anyhow::Result<()> {
        let Some(agent) = self.identity() else { return Ok(()) };
        let (store, session) = (Store::open(&self.store_dir)?, &self.session_id);
        match change {
            Move::OfferLetters(letters) => store.offer(&agent, session, &letters)?,
            Move::Settle(Receipt::Taken) => store.confirm(&agent, session)?,
            Move::Settle(Receipt::Lost) => store.rewind(&agent, session)?,
            Move::Offer { .. } => {}
        }
        self.count_letters()
    }

    fn save(&self, chat: &Chat, change: Move) -> Result<(), Error> {
        match change {
            // The numbers may now be those of other messages.
            Move::Offer { edition, .. } if chat.edition()? != edition => {}
            Move::Offer { end, .. } => {
                chat.offer(&self.handle, end)?;
                // A short turn could end, and be woken for the same mail, before the next count.
                let mut inbox = self.inbox.lock();
                if let Some(mail) = inbox.chats.get_mut(chat.path()).filter(|it| it.end <= end) {
                    *mail = Mail::default();
                }
            }
            Move::OfferLetters(_) => {}
            Move::Settle(Receipt::Taken) => chat.confirm(&self.handle, u64::MAX)?,
            Move::Settle(Receipt::Lost) => chat.rewind(&self.handle)?,
        }
        Ok(())
    }
}
