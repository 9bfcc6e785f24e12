//! The bus actor: it watches the project's event queue, tells the sidecars what is pending, and
//! keeps the queue from growing without bound.

use std::sync::Arc;

use actix::prelude::*;
use nbs_runtime::watch::Change;
use nbs_store::bus::{self, Event};

use crate::chat::Resend;
use crate::team::Commons;

/// The queue is tidied after this many changes, so that an idle team needs no timer.
const TIDY_EVERY: u32 = 1000;

pub struct BusActor {
    commons: Arc<Commons>,
    news: News,
    changes: u32,
    /// The queue changed during the look that is under way.
    is_stale: bool,
    is_looking: bool,
}

/// The pending events, oldest first, without those that only echo the chat.
#[derive(Clone, Default, Message)]
#[rtype(result = "()")]
pub struct News(pub Arc<[Event]>);

#[derive(Message)]
#[rtype(result = "News")]
pub struct Pending;

impl BusActor {
    pub fn new(commons: Arc<Commons>) -> Self {
        Self { commons, news: News::default(), changes: 0, is_stale: false, is_looking: false }
    }

    fn look(&mut self, ctx: &mut Context<Self>) {
        self.is_stale = self.is_looking;
        if std::mem::replace(&mut self.is_looking, true) {
            return;
        }
        let bus = self.commons.id.bus();
        let looked = self.commons.disk_lane.run(move || bus.pending_news());
        ctx.spawn(looked.into_actor(self).map(|looked, this, ctx| {
            this.is_looking = false;
            match looked {
                Ok(mut events) => {
                    events.sort_by_key(|event| event.micros);
                    this.news = News(events.into());
                    this.commons
                        .members()
                        .iter()
                        .for_each(|member| member.sidecar.tell(this.news.clone()));
                }
                Err(error) => tracing::warn!("{error}"),
            }
            if this.is_stale {
                this.look(ctx);
            }
        }));
    }

    fn tidy(&self) {
        let bus = self.commons.id.bus();
        self.commons
            .disk_lane
            .detach(move || bus.tidy().unwrap_or_else(|error| tracing::warn!("{error}")));
    }
}

impl Actor for BusActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let bus = self.commons.id.bus();
        match self.commons.id.watch(bus.dir()) {
            Some(changes) => drop(ctx.add_stream(changes)),
            None => return ctx.stop(),
        }
        self.look(ctx);
        self.tidy();
    }
}

impl StreamHandler<Change> for BusActor {
    fn handle(&mut self, change: Change, ctx: &mut Context<Self>) {
        self.changes += 1;
        if self.changes.is_multiple_of(TIDY_EVERY) {
            self.tidy();
        }
        match change {
            Change::File(name) if !bus::is_news(&name) => {}
            Change::File(_) | Change::Unknown => self.look(ctx),
            // Our successor makes the directory again.
            Change::Gone => ctx.stop(),
        }
    }
}

impl Handler<Resend> for BusActor {
    type Result = ();

    /// By the same route as later news, so that it cannot arrive after any.
    fn handle(&mut self, Resend(name): Resend, _: &mut Context<Self>) {
        if let Some(member) = self.commons.member(&name) {
            member.sidecar.tell(self.news.clone());
        }
    }
}

impl Handler<Pending> for BusActor {
    type Result = MessageResult<Pending>;

    fn handle(&mut self, _: Pending, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.news.clone())
    }
}
