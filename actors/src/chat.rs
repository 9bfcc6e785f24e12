//! The chat actor: it watches the team's chat file and tells each sidecar what its agent has not read.
//!
//! The file is the truth, and anyone may write it. This actor only reads.

use std::collections::HashMap;
use std::sync::Arc;

use actix::prelude::*;
use nbs_runtime::watch::Change;
use nbs_store::chat::{Chat, Mention, Message as Post};

use crate::events::Event;
use crate::team::Commons;

pub struct ChatActor {
    commons: Arc<Commons>,
    chat: Chat,
    /// As of the last look.
    tally: Tally,
    /// The file changed during the look that is under way.
    is_stale: bool,
    is_looking: bool,
    askers: Vec<tokio::sync::oneshot::Sender<HashMap<String, u64>>>,
}

/// One reader's unread messages, sent to its sidecar at each change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Message)]
#[rtype(result = "()")]
pub struct Mail {
    pub unread: u64,
    /// The number after the newest of them.
    pub end: u64,
    /// One mentions the reader, or comes from a person.
    pub is_urgent: bool,
}

/// The members have changed.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Recount;

/// From a sidecar that has just started.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Resend(pub String);

#[derive(Message)]
#[rtype(result = "HashMap<String, u64>")]
pub struct UnreadCounts;

#[derive(Clone, Default)]
struct Tally {
    /// The number after the last message seen. `None` before the first look.
    end: Option<u64>,
    /// Each reader's position, and what lies beyond it.
    readers: HashMap<String, (u64, Mail)>,
}

impl ChatActor {
    pub fn new(commons: Arc<Commons>) -> Self {
        let (chat, tally) = (commons.id.chat(), Tally::default());
        Self { commons, chat, tally, is_stale: false, is_looking: false, askers: Vec::new() }
    }

    fn look(&mut self, ctx: &mut Context<Self>) {
        self.is_stale = self.is_looking;
        if std::mem::replace(&mut self.is_looking, true) {
            return;
        }
        let (commons, old) = (Arc::clone(&self.commons), self.tally.clone());
        let looked = self.commons.mail_lane.run(move || {
            let chat = commons.id.chat();
            if !chat.path().exists() {
                commons.id.create_project_dir()?;
                chat.ensure()?;
            }
            let members: Vec<String> =
                commons.members().iter().map(|member| member.name.clone()).collect();
            anyhow::Ok(old.update(&chat, members)?)
        });
        ctx.spawn(looked.into_actor(self).map(|looked, this, ctx| {
            this.is_looking = false;
            match looked {
                Ok((tally, arrivals)) => this.announce(tally, arrivals),
                Err(error) => tracing::warn!("{error:#}"),
            }
            this.answer();
            if this.is_stale {
                this.look(ctx);
            }
        }));
    }

    fn announce(&mut self, tally: Tally, arrivals: Vec<Event>) {
        let old = std::mem::replace(&mut self.tally, tally);
        for (name, (_, mail)) in &self.tally.readers {
            if old.readers.get(name).is_none_or(|(_, told)| told != mail) {
                self.send(name);
            }
        }
        arrivals.into_iter().for_each(|event| self.commons.journal.record(event));
    }

    fn send(&self, name: &str) {
        if let (Some(member), Some((_, mail))) =
            (self.commons.member(name), self.tally.readers.get(name))
        {
            member.sidecar.tell(*mail);
        }
    }

    fn answer(&mut self) {
        for asker in self.askers.drain(..) {
            let counts =
                self.tally.readers.iter().map(|(name, (_, mail))| (name.clone(), mail.unread));
            let _ = asker.send(counts.collect());
        }
    }
}

impl Tally {
    /// Blocks. It reads only new messages, and those beyond a position that has moved.
    fn update(
        mut self,
        chat: &Chat,
        members: Vec<String>,
    ) -> Result<(Self, Vec<Event>), nbs_store::chat::Error> {
        let (positions, end) = (chat.positions()?, chat.end()?);
        // A chat that has shrunk was replaced.
        let seen = self.end.filter(|seen| *seen <= end);
        let mut readers = HashMap::with_capacity(members.len());
        for name in members {
            let offered = positions.get(&name).map_or(0, |position| position.offered);
            let (from, mail) = match (self.readers.remove(&name), seen) {
                (Some((was, mail)), Some(seen)) if was == offered => (seen.max(offered), mail),
                _ => (offered, Mail::default()),
            };
            readers.insert(name, (offered, from, mail));
        }

        let first = readers.values().map(|(_, from, _)| *from).chain(seen).min().unwrap_or(end);
        let posts = if first < end { chat.since(first)? } else { Vec::new() };
        let mut arrivals = Vec::new();
        for post in posts.iter().take_while(|post| post.number < end) {
            let (is_from_person, mentions) =
                (!readers.contains_key(&post.sender) && !is_ours(post), post.mentions());
            for (name, (_, from, mail)) in &mut readers {
                if post.number >= *from && post.sender != *name {
                    let names_it = |mention: &Mention| {
                        mention.handle == *name || mention.handle == Mention::TEAM
                    };
                    mail.is_urgent |= is_from_person || mentions.iter().any(names_it);
                    (mail.unread, mail.end) = (mail.unread + 1, post.number + 1);
                }
            }
            if seen.is_some_and(|seen| post.number >= seen) {
                arrivals.push(Event::Message { number: post.number, sender: post.sender.clone() });
            }
        }
        let readers = readers.into_iter().map(|(name, (offered, _, mail))| (name, (offered, mail)));
        Ok((Self { end: Some(end), readers: readers.collect() }, arrivals))
    }
}

/// Whether the runtime or a tool wrote it.
pub fn is_ours(post: &Post) -> bool {
    post.sender.starts_with('[') || post.sender == "sidecar"
}

impl Actor for ChatActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        match self.commons.id.watch(&self.chat.path().with_file_name("")) {
            Some(changes) => drop(ctx.add_stream(changes)),
            None => return ctx.stop(),
        }
        self.look(ctx);
    }
}

impl StreamHandler<Change> for ChatActor {
    fn handle(&mut self, change: Change, ctx: &mut Context<Self>) {
        match change {
            Change::File(name) if self.chat.is_own_file(&name).is_none() => {}
            Change::File(_) | Change::Unknown => self.look(ctx),
            // Our successor makes the directory again.
            Change::Gone => ctx.stop(),
        }
    }
}

impl Handler<Recount> for ChatActor {
    type Result = ();

    fn handle(&mut self, _: Recount, ctx: &mut Context<Self>) {
        self.look(ctx);
    }
}

impl Handler<Resend> for ChatActor {
    type Result = ();

    fn handle(&mut self, Resend(name): Resend, _: &mut Context<Self>) {
        self.send(&name);
    }
}

impl Handler<UnreadCounts> for ChatActor {
    type Result = ResponseFuture<HashMap<String, u64>>;

    fn handle(&mut self, _: UnreadCounts, _: &mut Context<Self>) -> Self::Result {
        let (asker, counts) = tokio::sync::oneshot::channel();
        self.askers.push(asker);
        if !self.is_looking {
            self.answer();
        }
        Box::pin(async { counts.await.unwrap_or_default() })
    }
}
