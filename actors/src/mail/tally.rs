//! Counting each reader's unread messages, and judging how urgent they are.

use std::collections::HashMap;

use nbs_store::chat::{Chat, Edition, Error, Mention, MentionKind, Message};

use super::{Mail, Sender, Urgency, is_for_hire};
use crate::spec::TeamSpec;

#[derive(Clone, Default)]
pub struct Tally {
    /// The number after the last message seen. `None` before the first look.
    end: Option<u64>,
    edition: Option<Edition>,
    /// Each reader's position, and what lies beyond it.
    pub readers: HashMap<String, (u64, Mail)>,
}

/// A message, less its text.
pub struct Post {
    pub number: u64,
    pub name: String,
    pub sender: Sender,
    pub mentions: Vec<Mention>,
}

impl Tally {
    /// Blocks. It reads only new messages, which it returns, and those beyond a position that
    /// has moved. After a delete or an edit it counts afresh.
    pub fn update(
        &mut self,
        chat: &Chat,
        team: &TeamSpec,
        names: Vec<String>,
    ) -> Result<Vec<Post>, Error> {
        // This comes first, so that the next look notices a revision made during this one.
        let edition = Some(chat.edition()?);
        if std::mem::replace(&mut self.edition, edition) != edition {
            self.readers.clear();
        }
        let (positions, end) = (chat.positions()?, chat.end()?);
        // A chat that has shrunk was replaced.
        let seen = self.end.filter(|seen| *seen <= end);
        let start_for = |name: String| {
            let offered = positions.get(&name).map_or(0, |position| position.offered);
            match (self.readers.get(&name), seen) {
                (Some(&(was, mail)), Some(seen)) if was == offered => {
                    (name, offered, seen.max(offered), mail)
                }
                _ => (name, offered, offered, Mail::default()),
            }
        };
        let mut readers: Vec<_> = names.into_iter().map(start_for).collect();

        let first = readers.iter().map(|(_, _, from, _)| *from).chain(seen).min().unwrap_or(end);
        let messages = if first < end { chat.since(first)? } else { Vec::new() };
        let messages = messages.into_iter().take_while(|message| message.number < end);
        let mut posts: Vec<Post> = messages.map(|message| Post::of(message, team)).collect();
        for (name, _, from, mail) in &mut readers {
            let unread = &posts[posts.partition_point(|post| post.number < *from)..];
            let is_hired = team.has_guest(name) && team.is_hired(name);
            let is_mail = |post: &&Post| {
                post.name != *name && (!is_hired || is_for_hire(&post.mentions, name))
            };
            unread.iter().filter(is_mail).for_each(|post| mail.add(post, name));
        }
        self.readers =
            readers.into_iter().map(|(name, offered, _, mail)| (name, (offered, mail))).collect();
        self.end = Some(end);
        posts.retain(|post| seen.is_some_and(|seen| post.number >= seen));
        Ok(posts)
    }
}

impl Post {
    fn of(message: Message, team: &TeamSpec) -> Self {
        let (sender, mentions) = (Sender::of(&message, team), message.mentions());
        Self { number: message.number, name: message.sender, sender, mentions }
    }

    pub fn mentions(&self, reader: &str, kind: MentionKind) -> bool {
        let names_it =
            |mention: &Mention| mention.handle == reader || mention.handle == Mention::TEAM;
        self.name != reader
            && self.mentions.iter().any(|mention| mention.kind == kind && names_it(mention))
    }

    pub fn urgency_for(&self, reader: &str) -> Urgency {
        let only_asks_for_screens =
            self.mentions.iter().map(|mention| mention.kind == MentionKind::Query).min();
        match self.sender {
            _ if self.mentions(reader, MentionKind::Plain)
                || self.mentions(reader, MentionKind::Interrupt) =>
            {
                Urgency::Now
            }
            _ if only_asks_for_screens == Some(true) => Urgency::None,
            Sender::Operator | Sender::Visitor => Urgency::Now,
            Sender::TeamMate => Urgency::Batched,
            Sender::Hired | Sender::Runtime => Urgency::None,
        }
    }
}

impl Mail {
    fn add(&mut self, post: &Post, reader: &str) {
        let urgency = post.urgency_for(reader);
        (self.unread, self.end) = (self.unread + 1, post.number + 1);
        self.urgency = self.urgency.max(urgency);
        self.has_person |= post.sender.is_person() && urgency == Urgency::Now;
        if post.mentions(reader, MentionKind::Interrupt) {
            self.interrupt = self.end;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mentions_and_people_wake_at_once() {
        for (sender, text, expected) in [
            (Sender::TeamMate, "@bob go", Urgency::Now),
            (Sender::TeamMate, "@team! stop", Urgency::Now),
            (Sender::TeamMate, "@bobby go", Urgency::Batched),
            (Sender::Visitor, "hello", Urgency::Now),
            (Sender::Operator, "@bob?", Urgency::None),
            (Sender::Operator, "@bob? @ann look", Urgency::Now),
            (Sender::Runtime, "ann has failed", Urgency::None),
            (Sender::Runtime, "@bob here is the screen", Urgency::Now),
        ] {
            let message = Message {
                number: 0,
                sender: "x".into(),
                time: None,
                text: text.into(),
                postmark: None,
            };
            let post = Post { number: 0, name: "x".into(), sender, mentions: message.mentions() };
            assert_eq!(post.urgency_for("bob"), expected, "{sender:?}: {text}");
        }
    }
}
