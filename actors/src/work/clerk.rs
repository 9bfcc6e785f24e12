//! The clerk actor: it settles the tasks and claims whenever they change, or a member does.

use std::sync::Arc;

use actix::prelude::*;
use nbs_runtime::watch::Change;

use crate::home::REMAKE_AFTER;
use crate::mail::{Look, SIDECAR_HANDLE, defused};
use crate::team::Commons;

pub struct Clerk {
    commons: Arc<Commons>,
    look: Look,
}

/// This member has come or gone.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Moved(pub String);

/// This plain command has been restarted. An assistant is reminded by the note of its restart.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Remind(pub String);

impl Clerk {
    pub fn new(commons: Arc<Commons>) -> Self {
        Self { commons, look: Look::Done }
    }

    fn review(&mut self, ctx: &mut Context<Self>) {
        if !self.look.begin() {
            return;
        }
        let commons = Arc::clone(&self.commons);
        let settled = async move { commons.settle_work().await }.into_actor(self);
        ctx.spawn(settled.map(|(), this, ctx| {
            if this.look.finish() {
                this.review(ctx);
            }
        }));
    }

    /// What is being read now may turn out to name it.
    fn may_concern(&self, name: &str) -> bool {
        self.look != Look::Done || self.commons.last_overview.lock().concerns(name)
    }
}

impl Actor for Clerk {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        match self.commons.id.watch(self.commons.id.tasks().dir()) {
            Some(changes) => drop(ctx.add_stream(changes)),
            None => return ctx.stop(),
        }
        self.review(ctx);
    }
}

impl Handler<Moved> for Clerk {
    type Result = ();

    fn handle(&mut self, Moved(name): Moved, ctx: &mut Context<Self>) {
        if self.may_concern(&name) {
            self.review(ctx);
        }
    }
}

impl Handler<Remind> for Clerk {
    type Result = ();

    fn handle(&mut self, Remind(name): Remind, _: &mut Context<Self>) {
        if !self.may_concern(&name) {
            return;
        }
        let commons = Arc::clone(&self.commons);
        self.commons.mail_lane.detach(move || {
            let Some(holdings) = commons.holdings_of(&name) else { return };
            let text =
                format!("@{name} You were restarted, and still hold:\n{}", defused(&holdings));
            let sender = SIDECAR_HANDLE.parse().expect("it is a plain word");
            commons.post(commons.id.chat(), sender, text);
        });
    }
}

impl StreamHandler<Change> for Clerk {
    fn handle(&mut self, change: Change, ctx: &mut Context<Self>) {
        match change {
            Change::File(_) | Change::Deleted(_) | Change::Unknown => self.review(ctx),
            // Our successor makes the directory again.
            Change::Gone => _ = ctx.run_later(REMAKE_AFTER, |_, ctx| ctx.stop()),
        }
    }
}
