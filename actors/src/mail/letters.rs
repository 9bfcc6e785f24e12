//! The inbox actor: it listens for letters to the members that have a lasting identity.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use actix::prelude::*;
use nbs_runtime::alarm::Alarm;
use nbs_runtime::watch::{Change, watch};
use nbs_store::identity::{BELL, Letter, Store};

use super::{Look, Mail, MembersChanged, Urgency};
use crate::clock;
use crate::home::REMAKE_AFTER;
use crate::team::{Commons, Member};

pub struct InboxActor {
    commons: Arc<Commons>,
    /// A team in which nobody has an identity never touches the store.
    is_watching: bool,
    look: Look,
    retry: Alarm,
    next_reminder: Alarm,
}

impl InboxActor {
    pub fn new(commons: Arc<Commons>) -> Self {
        Self {
            commons,
            is_watching: false,
            look: Look::Done,
            retry: Alarm::default(),
            next_reminder: Alarm::default(),
        }
    }

    fn look(&mut self, ctx: &mut Context<Self>) {
        let mut members = self.commons.members();
        members.retain(|member| member.identity().is_some());
        let Some(dir) = members.first().map(|member| member.store_dir.clone()) else { return };
        if let Err(error) = self.watch(&dir, ctx) {
            return self.look_again_after(error.into(), ctx);
        }
        if !self.look.begin() {
            return;
        }
        let looked = self.commons.mail_lane.run(move || {
            let due = Store::open(&dir)?.next_due()?;
            members.iter().try_for_each(|it| it.count_letters()).map(|()| due)
        });
        ctx.spawn(looked.into_actor(self).map(|looked, this, ctx| {
            match looked {
                Ok(due) => this.next_reminder.set(due.map(clock::instant_of), ctx, Self::look),
                Err(error) => this.look_again_after(error, ctx),
            }
            if this.look.finish() {
                this.look(ctx);
            }
        }));
    }

    fn watch(&mut self, dir: &Path, ctx: &mut Context<Self>) -> std::io::Result<()> {
        if !self.is_watching {
            nbs_store::file::create_dirs(dir)?;
            ctx.add_stream(watch(dir)?);
            self.is_watching = true;
        }
        Ok(())
    }

    fn look_again_after(&mut self, error: anyhow::Error, ctx: &mut Context<Self>) {
        tracing::warn!("cannot look for letters: {error:#}");
        self.retry.set(Some(Instant::now() + Look::RETRY), ctx, Self::look);
    }
}

impl Member {
    /// Blocks. The letters that its conversation has not been given.
    pub fn letters(&self) -> anyhow::Result<Vec<Letter>> {
        let Some(agent) = self.identity() else { return Ok(Vec::new()) };
        Ok(Store::open(&self.store_dir)?.undelivered(&agent, &self.session_id)?)
    }

    /// Blocks.
    pub(super) fn count_letters(&self) -> anyhow::Result<()> {
        let letters = self.letters()?;
        let wakes = letters.iter().any(|letter| letter.wakes);
        let mail = Mail {
            unread: letters.len() as u64,
            urgency: if wakes { Urgency::Now } else { Urgency::None },
            has_person: letters.iter().any(|letter| letter.wakes && letter.is_from_person),
            ..Mail::default()
        };
        if std::mem::replace(&mut self.inbox.lock().letters, mail) != mail {
            self.nudge();
        }
        Ok(())
    }
}

impl Actor for InboxActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.look(ctx);
    }
}

impl StreamHandler<Change> for InboxActor {
    fn handle(&mut self, change: Change, ctx: &mut Context<Self>) {
        match change {
            // Even a look touches the store's other files.
            Change::File(name) | Change::Deleted(name) if name != BELL => {}
            Change::File(_) | Change::Deleted(_) | Change::Unknown => self.look(ctx),
            Change::Gone => _ = ctx.run_later(REMAKE_AFTER, |_, ctx| ctx.stop()),
        }
    }
}

impl Handler<MembersChanged> for InboxActor {
    type Result = ();

    fn handle(&mut self, _: MembersChanged, ctx: &mut Context<Self>) {
        self.look(ctx);
    }
}
