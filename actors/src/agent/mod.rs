//! The agent actor: it makes one member's process what the team wishes, and says what it is doing.

mod conversation;
mod launch;
mod life;

use std::sync::Arc;
use std::time::Instant;

use actix::prelude::*;
use nbs_runtime::alarm::Alarm;
use nbs_runtime::holder::{Ending, Life, Status};

use conversation::Attempt;

pub use life::{Condition, Stage, View, Wish};
use life::{Lifecycle, Order};

use crate::backend::{self, Backend, Reading};
use crate::events::Event;
use crate::session::{Observer, Process, Spawn, Stop, Subscribe};
use crate::sidecar::Outlook;
use crate::team::record::Note;
use crate::team::{Commons, Member, Report};

pub struct Agent {
    commons: Arc<Commons>,
    member: Arc<Member>,
    /// That of the running process, which a new spec may have outdated.
    backend: Arc<dyn Backend>,
    life: Lifecycle,
    /// The launch whose outcome decides what becomes of the conversation.
    attempt: Option<(u64, Attempt)>,
    reported: Option<View>,
    alarm: Alarm,
}

/// The wish or the environment has changed, or someone needs to hear again how things stand.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Reconsider;

#[derive(Message)]
#[rtype(result = "()")]
struct Seen {
    incarnation: u64,
    reading: Reading,
}

impl Agent {
    pub fn new(commons: Arc<Commons>, member: Arc<Member>) -> Self {
        let backend = backend::of(&member.spec().process.program);
        let life = Lifecycle::new(backend.converses(), Instant::now());
        Self {
            commons,
            member,
            backend,
            life,
            attempt: None,
            reported: None,
            alarm: Alarm::default(),
        }
    }

    fn subscribe(&self, ctx: &mut Context<Self>) {
        let (backend, agent) = (Arc::clone(&self.backend), ctx.address());
        let mut last = None;
        let observer: Observer = Box::new(move |incarnation, screen| {
            let seen = (incarnation, backend.read(screen));
            if last.replace(seen.clone()).as_ref() != Some(&seen) {
                agent.do_send(Seen { incarnation, reading: seen.1 });
            }
        });
        let observer = self.backend.converses().then_some(observer);
        self.member.session.tell(Subscribe { changes: ctx.address().recipient(), observer });
    }

    fn step(&mut self, ctx: &mut Context<Self>) {
        let (wish, now) = (self.member.wish(), Instant::now());
        let environment = self.commons.environment_of(&self.member);
        let has_environment = environment.is_some();
        // With no environment left either, it was a reboot, and that is no crash.
        if has_environment {
            self.notice_unseen_death(now);
        }
        match (self.life.next_order(wish, has_environment), environment) {
            (Some(Order::Launch(incarnation)), Some(environment)) => {
                self.launch(incarnation, environment, ctx)
            }
            (Some(Order::Stop(grace)), _) => {
                self.member
                    .session
                    .tell(Stop { grace: grace.unwrap_or(self.member.spec().shutdown) });
            }
            _ => {}
        }

        let Some(view) = self.life.view(wish, has_environment, now) else { return };
        let reading = self.life.reading(wish);
        self.member.sidecar.tell(Outlook {
            incarnation: view.incarnation,
            reading,
            backend: Arc::clone(&self.backend),
        });
        if self.reported.as_ref() != Some(&view) {
            self.reported = Some(view.clone());
            self.commons.team.tell(Report { agent: self.member.name.clone(), view });
        }
        self.alarm.set(self.life.deadline(now), ctx, Self::step);
    }

    fn spawn(&mut self, spawn: Spawn, ctx: &mut Context<Self>) {
        if self.member.wish() == (Wish::Run { incarnation: spawn.incarnation }) {
            self.member.session.tell(spawn);
        } else {
            self.life.cancel_launch();
            self.step(ctx);
        }
    }

    /// An incarnation that we knew of has gone, holder and all, while no runtime watched.
    fn notice_unseen_death(&mut self, now: Instant) {
        if self.life.status().is_none_or(|status| status.life != Life::Unborn) {
            return;
        }
        let unaccounted = self.commons.record.agent(&self.member.name, |agent| {
            Some(agent.started).filter(|n| *n > agent.written_off)
        });
        if let Some(incarnation) = unaccounted {
            let (agent, ending) = (self.member.name.clone(), Ending::HolderDied);
            self.life.observe(
                None,
                Status { incarnation, life: Life::Ended(ending.clone()), ..Status::default() },
                now,
            );
            self.commons.journal.record(Event::Exited { agent, ending });
        }
    }
}

impl Actor for Agent {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.subscribe(ctx);
    }
}

impl Handler<Reconsider> for Agent {
    type Result = ();

    fn handle(&mut self, _: Reconsider, ctx: &mut Context<Self>) {
        self.reported = None;
        self.step(ctx);
    }
}

impl Handler<Process> for Agent {
    type Result = ();

    fn handle(&mut self, process: Process, ctx: &mut Context<Self>) {
        self.commons.inherit_environment(&self.member, &process);
        if matches!(process.status.life, Life::Running { .. }) {
            self.commons.record.edit_agent(&self.member.name, |agent| {
                // The last runtime restarted it, and died before it had saved that.
                let is_unsaved = self.life.status().is_none()
                    && (1..process.status.incarnation).contains(&agent.started);
                if is_unsaved && agent.conversation.is_some() {
                    agent.owed = Some(Note::Restarted);
                }
                agent.started = process.status.incarnation;
            });
        }
        let (agent, incarnation) = (self.member.name.clone(), process.status.incarnation);
        let is_unrecorded =
            || self.commons.record.agent(&agent, |record| incarnation > record.written_off);
        let event = match (self.life.status(), &process.status.life) {
            (Some(known), _)
                if (known.incarnation, &known.life) == (incarnation, &process.status.life) =>
            {
                None
            }
            (None, &Life::Running { pid }) => Some(Event::Adopted { agent, pid }),
            (Some(_), &Life::Running { pid }) => Some(Event::Started { agent, pid }),
            (known, Life::Ended(ending)) if known.is_some() || is_unrecorded() => {
                Some(Event::Exited { agent, ending: ending.clone() })
            }
            _ => None,
        };
        // The team has written off one that it means to stop, and may hear of no crash.
        let has_crashed =
            matches!(&event, Some(Event::Exited { ending, .. }) if *ending != Ending::Code(0));
        if has_crashed && process.status.has_ended_unasked {
            self.commons
                .record
                .edit_agent(&self.member.name, |agent| agent.owed = Some(Note::Restarted));
        }
        self.life.observe(process.holder_pid, process.status, Instant::now());
        self.judge_attempt();
        self.step(ctx);
        event.into_iter().for_each(|event| self.commons.journal.record(event));
    }
}

impl Handler<Seen> for Agent {
    type Result = ();

    fn handle(&mut self, Seen { incarnation, reading }: Seen, ctx: &mut Context<Self>) {
        self.life.see(incarnation, reading, Instant::now());
        self.judge_attempt();
        self.step(ctx);
    }
}
