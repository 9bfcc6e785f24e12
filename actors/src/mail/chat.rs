//! The chat actor: it watches one chat file for the members that listen to it.

use std::sync::Arc;
use std::time::Instant;

use actix::prelude::*;
use nbs_runtime::alarm::Alarm;
use nbs_runtime::watch::Change;
use nbs_store::chat::{Chat, MentionKind};
use tokio::sync::oneshot;

use super::tally::{Post, Tally};
use super::{Look, MembersChanged, Sender, Urgency};
use crate::backend;
use crate::events::Event;
use crate::home::REMAKE_AFTER;
use crate::sidecar::{PostScreen, Posted};
use crate::staff::Review;
use crate::team::record::Lull;
use crate::team::{Commons, Member};

pub struct ChatActor {
    commons: Arc<Commons>,
    chat: Chat,
    tally: Tally,
    look: Look,
    retry: Alarm,
    waiters: Vec<oneshot::Sender<()>>,
}

/// Answered once the inboxes show what we have heard of so far.
#[derive(Message)]
#[rtype(result = "()")]
pub struct CaughtUp;

impl ChatActor {
    pub fn new(commons: Arc<Commons>, chat: Chat) -> Self {
        Self {
            commons,
            chat,
            tally: Tally::default(),
            look: Look::Done,
            retry: Alarm::default(),
            waiters: Vec::new(),
        }
    }

    fn is_the_teams_own(&self) -> bool {
        self.chat.path() == self.commons.id.chat().path()
    }

    fn listeners(&self) -> Vec<Arc<Member>> {
        let mut members = self.commons.members();
        members.retain(|member| member.inbox.lock().chats.contains_key(self.chat.path()));
        members
    }

    fn look(&mut self, ctx: &mut Context<Self>) {
        if !self.look.begin() {
            return;
        }
        let (commons, chat, mut tally) =
            (Arc::clone(&self.commons), self.chat.clone(), self.tally.clone());
        let names = self.listeners().iter().map(|member| member.name.clone()).collect();
        let is_own = self.is_the_teams_own();
        let looked = self.commons.mail_lane.run(move || {
            if is_own && !chat.path().exists() {
                commons.id.create_project_dir()?;
                chat.ensure()?;
            }
            let arrivals = tally.update(&chat, &commons.spec(), names)?;
            anyhow::Ok((tally, arrivals))
        });
        ctx.spawn(looked.into_actor(self).map(|looked, this, ctx| {
            match looked {
                Ok((tally, arrivals)) => this.publish(tally, &arrivals),
                Err(error) => {
                    tracing::warn!("{error:#}");
                    this.retry.set(Some(Instant::now() + Look::RETRY), ctx, Self::look);
                }
            }
            this.waiters.clear();
            if this.look.finish() {
                this.look(ctx);
            }
        }));
    }

    fn publish(&mut self, tally: Tally, arrivals: &[Post]) {
        let listeners = self.listeners();
        for member in &listeners {
            let Some(&(_, mail)) = tally.readers.get(&member.name) else { continue };
            let mut inbox = member.inbox.lock();
            let before = inbox.chats.insert(self.chat.path().into(), mail).unwrap_or_default();
            let has_more =
                mail.unread > before.unread || arrivals.iter().any(|post| post.name != member.name);
            inbox.arrivals += u64::from(has_more);
            if has_more || mail != before {
                member.nudge();
            }
        }
        self.tally = tally;
        arrivals.iter().for_each(|post| self.act_on(post, &listeners));
    }

    fn act_on(&self, post: &Post, listeners: &[Arc<Member>]) {
        for member in listeners {
            if post.mentions(&member.name, MentionKind::Query) {
                member
                    .sidecar
                    .tell(PostScreen { chat: self.chat.clone(), asker: post.name.clone() });
            }
        }
        let readers = listeners.iter().filter(|member| {
            post.mentions.is_empty() || post.urgency_for(&member.name) == Urgency::Now
        });
        match self.commons.member(&post.name) {
            Some(sender) if !backend::of(&sender.spec().process.program).has_hooks() => {
                sender.sidecar.tell(Posted(readers.cloned().collect()))
            }
            Some(sender) if sender.take_work_done() => {
                self.commons.encourage(&sender.name, readers.cloned())
            }
            _ => {}
        }
        match post.sender {
            Sender::Hired => self.commons.steward.tell(Review),
            Sender::Operator | Sender::Visitor => self.commons.note_activity(),
            Sender::TeamMate | Sender::Runtime => {}
        }
        if post.sender.is_person() && self.commons.record.read(|record| record.lull != Lull::None) {
            self.commons.record.change(|record| record.lull = Lull::None);
        }
        if self.is_the_teams_own() {
            self.commons
                .journal
                .record(Event::Message { number: post.number, sender: post.name.clone() });
        }
    }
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
            Change::File(name) | Change::Deleted(name)
                if self.chat.is_own_file(&name).is_none() => {}
            Change::File(_) | Change::Unknown => self.look(ctx),
            Change::Deleted(_) => _ = ctx.run_later(REMAKE_AFTER, Self::look),
            // Our successor makes the directory again.
            Change::Gone => _ = ctx.run_later(REMAKE_AFTER, |_, ctx| ctx.stop()),
        }
    }
}

impl Handler<MembersChanged> for ChatActor {
    type Result = ();

    fn handle(&mut self, _: MembersChanged, ctx: &mut Context<Self>) {
        self.look(ctx);
    }
}

impl Handler<CaughtUp> for ChatActor {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, _: CaughtUp, _: &mut Context<Self>) -> Self::Result {
        let (waiter, done) = oneshot::channel();
        if self.look != Look::Done {
            self.waiters.push(waiter);
        }
        Box::pin(async { drop(done.await) })
    }
}
