//! The steward actor: it reaps a team's workers and oracles, and starts the oracles that are due.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use actix::prelude::*;
use jiff::Timestamp;
use nbs_runtime::alarm::Alarm;
use nbs_runtime::watch::Change;

use super::judge::{self, Facts, Step};
use super::{Hire, Job, Parting, schedule};
use crate::clock;
use crate::home::REMAKE_AFTER;
use crate::mail::{Look, SIDECAR_HANDLE};
use crate::protocol::{Author, Refusal};
use crate::spec::Duty;
use crate::team::record::Lull;
use crate::team::{Commons, Presence};

pub struct Steward {
    commons: Arc<Commons>,
    started: Timestamp,
    /// What is known of each hire, by name and by when it was hired.
    notes: HashMap<(String, Timestamp), Notes>,
    is_watching: bool,
    is_hiring: bool,
    look: Look,
    alarm: Alarm,
}

#[derive(Default)]
struct Notes {
    done_at: Option<Instant>,
    /// Idleness counts from here at the earliest.
    prodded_at: Option<Instant>,
    is_leaving: bool,
}

/// Something has changed that may bear on a hire or an oracle's turn.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Review;

impl Steward {
    pub fn new(commons: Arc<Commons>) -> Self {
        Self {
            commons,
            started: clock::wall(),
            notes: HashMap::new(),
            is_watching: false,
            is_hiring: false,
            look: Look::Done,
            alarm: Alarm::default(),
        }
    }

    fn review(&mut self, ctx: &mut Context<Self>) {
        if !self.look.begin() {
            return;
        }
        self.watch_task_files(ctx);
        let commons = Arc::clone(&self.commons);
        let surveyed = async move { commons.survey().await }.into_actor(self);
        ctx.spawn(surveyed.map(|hires, this, ctx| {
            // A team actor that restarts has us look again.
            let hires = hires.unwrap_or_default();
            this.notes.retain(|(name, _), _| this.commons.member(name).is_some());
            let steps = hires
                .iter()
                .filter_map(|(presence, outcome)| this.mind(presence, outcome.is_some()));
            let deadline = steps.min().into_iter().chain(this.start_oracle(ctx)).min();
            this.alarm.set(deadline.map(clock::for_timer), ctx, Self::review);
            if this.look.finish() {
                this.review(ctx);
            }
        }));
    }

    /// A team that never has a worker gets no directory for them.
    fn watch_task_files(&mut self, ctx: &mut Context<Self>) {
        let has_worker = || {
            self.commons
                .spec()
                .agents
                .iter()
                .any(|agent| agent.duty().is_some_and(|duty| *duty != Duty::Oracle))
        };
        if !self.is_watching && has_worker() {
            let changes = self.commons.id.watch(self.commons.id.workers().dir());
            self.is_watching = changes.map(|changes| ctx.add_stream(changes)).is_some();
        }
    }

    /// Does what is due, or says when something will be.
    fn mind(
        &mut self,
        Presence { member, state, since }: &Presence,
        is_done: bool,
    ) -> Option<Instant> {
        let (spec, now, name) = (member.spec(), clock::now(), &member.name);
        let assignment = spec.assignment.as_ref()?;
        let notes = self.notes.entry((name.clone(), assignment.since)).or_default();
        notes.done_at = is_done.then(|| notes.done_at.unwrap_or(now));
        let (prodded, is_parting) =
            self.commons.record.agent(name, |agent| (agent.prodded, agent.parting.is_some()));
        let next = judge::next(Facts {
            is_oracle: assignment.duty == Duty::Oracle,
            state: *state,
            since: notes.prodded_at.map_or(*since, |at| at.max(*since)),
            done_at: notes.done_at,
            deadline: assignment.deadline().map(clock::instant_of),
            is_held: self.commons.hold(member).is_some(),
            prodded,
        });
        // An earlier runtime may have begun to reap it.
        let (step, at) = if is_parting { (Step::Reap, now) } else { next? };
        let (text, lull) = match step {
            _ if at > clock::now() => return Some(at),
            Step::Reap => {
                if !std::mem::replace(&mut notes.is_leaving, true) {
                    let (commons, member) = (Arc::clone(&self.commons), Arc::clone(member));
                    actix_rt::spawn(async move {
                        commons
                            .teams
                            .upgrade()?
                            .remove(&commons, &member, Parting::Silent)
                            .await
                            .ok()
                    });
                }
                return None;
            }
            Step::Nudge => (
                format!(
                    "@{name} You are idle, and your task is not finished. Go on with it, or end it with `nbs-workers finish`."
                ),
                Lull::Nudged,
            ),
            Step::Report => {
                let sponsor = self.commons.heir_of(&assignment.sponsor);
                (
                    format!(
                        "@{sponsor} worker {name} has stopped without finishing its task. Write to it, or run `nbs-workers dismiss {name}`."
                    ),
                    Lull::Reported,
                )
            }
        };
        notes.prodded_at = Some(now);
        self.commons.record.change_agent(name, |agent| agent.prodded = lull);
        self.commons.post(self.commons.id.chat(), SIDECAR_HANDLE.parse().ok()?, text);
        self.commons.steward.tell(Review);
        None
    }

    /// Starts one that is due, or says when one will be.
    fn start_oracle(&mut self, ctx: &mut Context<Self>) -> Option<Instant> {
        let (commons, spec) = (Arc::clone(&self.commons), self.commons.spec());
        let is_one_running = spec.agents.iter().any(|agent| agent.duty() == Some(&Duty::Oracle));
        if self.is_hiring || is_one_running || commons.ensure_may_hire().is_err() {
            return None;
        }
        let (name, at) = commons
            .record
            .read(|record| schedule::next(&spec.staffing.oracles, &record.oracles, self.started))?;
        if at > clock::wall() {
            return Some(clock::instant_of(at));
        }
        // Now, so that one that cannot be started is not tried again at once.
        commons.note_oracle_run(name);
        self.is_hiring = true;
        let job = Job::Oracle { name: name.into(), role: None, prompt: None };
        let hire = Hire { team: commons.id.clone(), job, basis: None, by: Author::Operator };
        // A task of its own, as half a hire must not end with this actor.
        let hired = actix_rt::spawn(async move {
            if let Err(error) = commons.teams.upgrade()?.hire(hire).await {
                tracing::warn!("an oracle could not be started: {error}");
            }
            Some(())
        });
        ctx.spawn(hired.into_actor(self).map(|_, this, ctx| {
            this.is_hiring = false;
            this.review(ctx);
        }));
        None
    }
}

impl Commons {
    /// The workers and oracles, each with how its job ended if it has.
    pub(crate) async fn survey(
        self: &Arc<Self>,
    ) -> Result<Vec<(Presence, Option<Parting>)>, Refusal> {
        if self.spec().guests.is_empty() {
            return Ok(Vec::new());
        }
        let (hires, commons) = (self.hires().await?, Arc::clone(self));
        let judge = move |hire: Presence| {
            let outcome = hire
                .member
                .spec()
                .assignment
                .as_ref()
                .and_then(|it| commons.outcome(&hire.member.name, it));
            (hire, outcome)
        };
        Ok(self.mail_lane.run(move || hires.into_iter().map(judge).collect()).await)
    }

    /// A hire would be stopped at its first tool.
    pub(crate) fn ensure_may_hire(&self) -> anyhow::Result<()> {
        let is_held = self.record.read(|record| record.paused) || self.is_over_budget();
        anyhow::ensure!(!is_held, "the team is paused\nhelp: `nbs-team resume` ends that");
        Ok(())
    }

    /// What an oracle or a digest does is no reason for another to run.
    pub(crate) fn note_work_by(&self, name: &str) {
        if self
            .member(name)
            .is_some_and(|member| member.spec().duty().is_none_or(|duty| *duty == Duty::Worker))
        {
            self.note_activity();
        }
    }

    /// Real work, a person's post or a failure: something for the oracles to look at.
    pub(crate) fn note_activity(&self) {
        let spec = self.spec();
        let names = || spec.staffing.oracles.iter().map(|oracle| &oracle.agent.name);
        let is_known = |name: &String| {
            self.record.read(|record| record.oracles.get(name).is_some_and(|it| it.has_news))
        };
        if !names().all(is_known) {
            self.record.change(|record| {
                names().for_each(|name| {
                    record.oracles.entry(name.clone()).or_default().has_news = true
                })
            });
            self.steward.tell(Review);
        }
    }

    pub(crate) fn note_oracle_run(&self, name: &str) {
        self.record.change(|record| {
            let oracle = record.oracles.entry(name.into()).or_default();
            (oracle.last_run, oracle.has_news) = (Some(clock::wall()), false);
        });
    }
}

impl Actor for Steward {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.review(ctx);
    }
}

impl Handler<Review> for Steward {
    type Result = ();

    fn handle(&mut self, _: Review, ctx: &mut Context<Self>) {
        self.review(ctx);
    }
}

impl StreamHandler<Change> for Steward {
    fn handle(&mut self, change: Change, ctx: &mut Context<Self>) {
        match change {
            Change::File(name) if name.as_encoded_bytes().ends_with(b".md") => self.review(ctx),
            Change::File(_) | Change::Deleted(_) => {}
            Change::Unknown => self.review(ctx),
            Change::Gone => _ = ctx.run_later(REMAKE_AFTER, |_, ctx| ctx.stop()),
        }
    }
}
