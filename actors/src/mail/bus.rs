//! The bus actor: it watches one event queue for the members that listen to it, and keeps the
//! team's own from growing without bound.

use std::sync::Arc;
use std::time::Instant;

use actix::prelude::*;
use nbs_runtime::alarm::Alarm;
use nbs_runtime::watch::Change;
use nbs_store::bus::{self, Bus, Event};

use super::{Look, MembersChanged};
use crate::home::REMAKE_AFTER;
use crate::sidecar::Reconsider;
use crate::spec::TeamSpec;
use crate::team::Commons;
use crate::team::record::{AgentRecord, Applied, BusPosition, TeamRecord};

/// The queue is tidied after this many changes, so that an idle team needs no timer.
const TIDY_EVERY: u32 = 1000;

pub struct BusActor {
    commons: Arc<Commons>,
    bus: Bus,
    changes: u32,
    look: Look,
    retry: Alarm,
}

impl BusActor {
    pub fn new(commons: Arc<Commons>, bus: Bus) -> Self {
        Self { commons, bus, changes: 0, look: Look::Done, retry: Alarm::default() }
    }

    fn look(&mut self, ctx: &mut Context<Self>) {
        if !self.look.begin() {
            return;
        }
        let bus = self.bus.clone();
        let looked = self.commons.disk_lane.run(move || bus.pending_news());
        ctx.spawn(looked.into_actor(self).map(|looked, this, ctx| {
            match looked {
                Ok(events) => this.publish(events),
                Err(error) => {
                    tracing::warn!("{error:#}");
                    this.retry.set(Some(Instant::now() + Look::RETRY), ctx, Self::look);
                }
            }
            if this.look.finish() {
                this.look(ctx);
            }
        }));
    }

    fn publish(&self, mut events: Vec<Event>) {
        events.sort_by_key(|event| event.micros);
        let events: Arc<[Event]> = events.into();
        for member in self.commons.members() {
            if let Some(pending) = member.inbox.lock().buses.get_mut(self.bus.dir()) {
                *pending = Arc::clone(&events);
                member.sidecar.tell(Reconsider);
            }
        }
    }

    fn tidy(&self) {
        if self.commons.id.bus().dir() == self.bus.dir() {
            let commons = Arc::clone(&self.commons);
            let job = move || tidy(&commons).unwrap_or_else(|error| tracing::warn!("{error:#}"));
            self.commons.disk_lane.detach(job);
        }
    }
}

impl Actor for BusActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        match self.commons.id.watch(self.bus.dir()) {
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
            Change::File(name) | Change::Deleted(name) if !bus::is_news(&name) => {}
            Change::File(_) | Change::Deleted(_) | Change::Unknown => self.look(ctx),
            // Our successor makes the directory again.
            Change::Gone => _ = ctx.run_later(REMAKE_AFTER, |_, ctx| ctx.stop()),
        }
    }
}

impl Handler<MembersChanged> for BusActor {
    type Result = ();

    fn handle(&mut self, _: MembersChanged, ctx: &mut Context<Self>) {
        self.look(ctx);
    }
}

/// Blocks. The teams of a project share its bus, so the agents of all that are up have a say.
fn tidy(commons: &Commons) -> anyhow::Result<()> {
    let (home, own, spec) = (&commons.home, &commons.id, commons.spec());
    let mut everyone = commons.record.read(|record| listeners(&spec, record));
    for other in home.teams_in(&own.root).iter().filter(|id| *id != own).map(|id| home.team(id)) {
        if other.is_up()
            && let Some(applied) = Applied::load(&other.spec_file())?
        {
            everyone.extend(listeners(&applied.spec, &TeamRecord::load(&other.state_file())?));
        }
    }
    Ok(own.bus().tidy(|event| {
        everyone.iter().any(|(name, position)| event.source != *name && position.is_new(event))
    })?)
}

/// The agents that are told of events, running or not, and how far each has got.
fn listeners(spec: &TeamSpec, record: &TeamRecord) -> Vec<(String, BusPosition)> {
    // What a turn was given is given again if that turn dies.
    let confirmed =
        |agent: &AgentRecord| agent.bus_confirmed.as_ref().unwrap_or(&agent.bus).clone();
    let position = |name| record.agents.get(name).map(confirmed).unwrap_or_default();
    (spec.agents.iter())
        .filter(|agent| agent.notify || agent.process.program.assistant().is_some())
        .map(|agent| (agent.name.clone(), position(&agent.name)))
        .collect()
}
