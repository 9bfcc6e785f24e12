//! The team actor: it supervises the members' processes by the spec's tree.
//!
//! It never touches a process. It sets each member's [`Wish`], and turns the reports of the agent
//! actors into the events of a [`Tree`].

mod apply;
mod care;
mod commands;
mod commons;
mod describe;
mod guests;
mod member;
mod persona;
pub mod record;
mod shape;
mod vigil;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use jiff::Timestamp;
use nbs_runtime::alarm::Alarm;
use nbs_runtime::holder::Ending;
use nbs_runtime::linux::Children;
use nbs_runtime::supervisor::{AddChildren, Effect, Event as Cue, Exit, Goal, Phase, Tree};

pub use apply::Baseline;
pub use care::{Hold, Receipt};
pub use commands::Manner;
pub use commons::{ACTOR_BUDGET, Commons, actor};
pub use guests::Presence;
pub use member::Member;
pub use persona::IDENTITY_VARIABLES;
use record::{Note, PastExit, Standing};

use crate::agent::{Reconsider, Stage, View, Wish};
use crate::clock;
use crate::events::Event;
use crate::spec::TeamSpec;
use crate::status::State;
use crate::work::{Departure, Moved, Remind};

pub struct Team {
    commons: Arc<Commons>,
    spec: Arc<TeamSpec>,
    tree: Tree,
    rows: HashMap<String, Row>,
    /// Reports that came together are given to the tree together.
    news: Vec<(String, News)>,
    is_step_due: bool,
    waiters: Vec<Waiter>,
    /// A lull counts from here at the earliest.
    quiet_since: Instant,
    alarm: Alarm,
}

/// Called after every step until it returns true.
type Waiter = Box<dyn FnMut(&Team) -> bool>;

struct Row {
    member: Arc<Member>,
    /// `None` until its agent actor has reported.
    view: Option<View>,
    has_new_view: bool,
    /// The last incarnation that was ready, that ended unasked, and that failed so.
    last_ready: u64,
    last_crash: u64,
    last_failure: u64,
    /// What the event stream last said.
    announced: Option<(State, Option<String>)>,
    /// When it said so.
    since: Instant,
    /// What the record and the event stream were last brought up to date with.
    settled: Option<(Phase, Goal)>,
    is_kicked: bool,
    /// Those of the view's holder, from the first `status` on.
    children: OnceCell<Option<Children>>,
    /// What the clerk was last told: why it is gone, if it is.
    departure: Option<Option<Departure>>,
}

#[derive(Clone, Copy)]
enum News {
    Started,
    Exited(Exit),
}

#[derive(Message)]
#[rtype(result = "()")]
pub struct Report {
    pub agent: String,
    pub view: View,
}

#[derive(Message)]
#[rtype(result = "()")]
struct Step;

impl Team {
    fn new(commons: Arc<Commons>) -> Self {
        let spec = commons.spec();
        Self {
            tree: Tree::new(shape::supervision_tree(&spec)),
            commons,
            spec,
            rows: HashMap::new(),
            news: Vec::new(),
            is_step_due: false,
            waiters: Vec::new(),
            quiet_since: clock::now(),
            alarm: Alarm::default(),
        }
    }

    /// Takes on the current spec's members. Those that are new to us are as the record left them.
    fn enrol(&mut self, cues: &[Cue], ctx: &mut Context<Self>) {
        self.spec = self.commons.spec();
        self.tree.reshape(shape::supervision_tree(&self.spec));
        let mut old = std::mem::take(&mut self.rows);
        let mut newcomers = Vec::new();
        for member in self.commons.members() {
            let row = old.remove(&member.name).filter(|row| Arc::ptr_eq(&row.member, &member));
            // An outpost is told who its team-mates are.
            member.link.tell(Reconsider);
            let row = row.unwrap_or_else(|| {
                newcomers.push(Arc::clone(&member));
                Row::new(Arc::clone(&member))
            });
            self.rows.insert(member.name.clone(), row);
        }
        let children = newcomers.iter().map(|member| self.commons.member_as_child(member));
        self.commons.supervisor.tell(AddChildren(children.collect()));

        let now = Instant::now();
        let mut cues = cues.to_vec();
        for member in &newcomers {
            let standing = self.commons.record.agent(&member.name, |agent| agent.standing);
            cues.push(Cue::Stop(&member.name, standing.goal(now)));
            member.reconsider();
        }
        self.commons.record.read(|record| {
            cues.extend(record.holds_restarts().then_some(Cue::HoldRestarts));
            cues.extend(record.closing.then_some(Cue::StopAll));
        });
        self.step(&cues, ctx);
    }

    fn step(&mut self, cues: &[Cue], ctx: &mut Context<Self>) {
        let (now, news) = (Instant::now(), std::mem::take(&mut self.news));
        let reported = news.iter().map(|(name, news)| match news {
            News::Started => Cue::Started(name),
            News::Exited(exit) => Cue::Exited(name, *exit),
        });
        let effects = self.tree.step(reported.chain(cues.iter().copied()), now);
        let is_starting =
            effects.iter().any(|e| matches!(e, Effect::Start(_) | Effect::Restart(_)));
        effects.into_iter().for_each(|effect| self.perform(effect));
        for agent in &Arc::clone(&self.spec).agents {
            self.settle(&agent.name);
        }
        // A start is followed by a report, so the disk need not compete with the new process.
        if !is_starting {
            self.commons.record.save_soon();
        }

        let mut waiters = std::mem::take(&mut self.waiters);
        waiters.retain_mut(|is_done| !is_done(self));
        self.waiters = waiters;
        self.update_demand();
        let vigil = self.keep_vigil(clock::now()).map(clock::for_timer);
        self.alarm.set(self.tree.deadline(now).into_iter().chain(vigil).min(), ctx, |this, ctx| {
            this.step(&[], ctx)
        });
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Start(name) => self.run(&name, Cause::Request),
            Effect::Restart(name) => self.run(&name, Cause::Failure),
            Effect::Stop(name) => {
                // A new runtime must not take the exit that we ask for as one of its own.
                self.write_off(&name);
                self.rows[&name].halt(None);
            }
            Effect::Failed(name) => self.announce_failure(&name),
            Effect::GaveUp(group) => self.announce_giving_up(group),
        }
    }

    fn run(&mut self, name: &str, cause: Cause) {
        let Some(row) = self.rows.get_mut(name) else { return };
        let is_interrupted = std::mem::take(&mut row.is_kicked) || cause == Cause::Failure;
        let (incarnation, restarts) = self.commons.record.edit_agent(name, |agent| {
            agent.restarts += u32::from(cause == Cause::Failure);
            agent.given_up_by = None;
            agent.owed = is_interrupted.then_some(Note::Restarted).or(agent.owed);
            (agent.written_off + 1, agent.restarts)
        });
        row.wish_for(Wish::Run { incarnation });
        if is_interrupted && row.member.spec().process.program.assistant().is_none() {
            self.commons.clerk.tell(Remind(name.into()));
        }
        if cause == Cause::Failure {
            self.commons.journal.record(Event::Restarting { agent: name.into(), restarts });
            self.commons.note_activity();
        }
    }

    /// Brings a member's wish, its record and the event stream up to date with the tree.
    fn settle(&mut self, name: &str) {
        let (Some(row), Some(state)) = (self.rows.get_mut(name), self.tree.state(name)) else {
            return;
        };
        let (before, (phase, goal)) = (row.settled.replace(state), state);
        if !std::mem::take(&mut row.has_new_view) && before == Some(state) {
            return;
        }
        // A restart that the record awaited may have begun in our very first step.
        let is_new_goal = before.map_or(goal == Goal::Run, |(_, earlier)| earlier != goal);
        // One that only waits its turn may be running already, and is then adopted.
        if phase == Phase::Down && (goal != Goal::Run || row.member.wish() != Wish::Unknown) {
            row.halt(None);
        }
        // It was adopted with no start, and only a process that is wished for gets its mail.
        if phase == Phase::Up && row.member.wish() == Wish::Unknown {
            row.wish_for(Wish::Run { incarnation: row.incarnation() });
        }
        // What `down` stops is not stopped for good.
        if is_new_goal && self.commons.record.read(|record| !record.closing) {
            self.commons.record.edit_agent(name, |agent| agent.standing = Standing::of(goal));
        }
        let departure = row.departure_under(goal);
        if row.departure.replace(departure) != Some(departure) {
            self.commons.clerk.tell(Moved(name.into()));
        }
        self.announce_state(name);
    }

    fn update_demand(&self) {
        let may_run = || self.commons.environment.lock().is_some();
        let has_holder = |row: &Row| row.view.as_ref().is_none_or(|view| view.holder_pid.is_some());
        let is_wanted = may_run() || self.rows.values().any(has_holder);
        let mut demand = self.commons.demand.lock();
        if is_wanted != demand.is_some() {
            *demand = is_wanted.then(|| self.commons.daemon.demand());
        }
    }

    /// What a report means to the tree.
    fn interpret(&mut self, name: &str, view: &View) -> &'static [News] {
        let Some(row) = self.rows.get_mut(name) else { return &[] };
        let is_new = self.commons.record.agent(name, |agent| view.incarnation > agent.written_off);
        match &view.stage {
            Stage::Live { .. } | Stage::Afar { .. } if is_new => {
                row.last_ready = view.incarnation;
                &[News::Started]
            }
            Stage::Ended { ending, output, was_ready } if is_new => {
                let exit = PastExit {
                    ending: ending.clone(),
                    time: Timestamp::now(),
                    output: output.clone(),
                };
                self.commons.record.edit_agent(name, |agent| {
                    (agent.written_off, agent.last_exit) = (view.incarnation, Some(exit));
                    // Now, as it may be `up` or `start` that brings it back.
                    if !view.stage.is_success() {
                        agent.owed = Some(Note::Restarted);
                    }
                });
                if matches!(view.wish, Wish::Run { .. }) {
                    row.last_crash = view.incarnation;
                    row.last_ready = view.incarnation;
                    if !(*was_ready && view.stage.is_success()) {
                        row.last_failure = view.incarnation;
                    }
                }
                // It may have ended while no runtime watched, so the tree hears that it ran.
                let is_unknown = matches!(self.tree.state(name), Some((Phase::Down, Goal::Run)));
                let news: &[News; 2] = match ending {
                    Ending::Code(0) => &[News::Started, News::Exited(Exit::Normal)],
                    _ => &[News::Started, News::Exited(Exit::Crash)],
                };
                if is_unknown { news } else { &news[1..] }
            }
            _ if view.is_halted() && view.wish == row.member.wish() => {
                &[News::Exited(Exit::Normal)]
            }
            _ => &[],
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Request,
    Failure,
}

impl Row {
    fn new(member: Arc<Member>) -> Self {
        Self {
            member,
            view: None,
            has_new_view: false,
            last_ready: 0,
            last_crash: 0,
            last_failure: 0,
            announced: None,
            since: clock::now(),
            settled: None,
            is_kicked: false,
            children: OnceCell::new(),
            departure: None,
        }
    }

    /// A grace that was cut short stays short.
    fn halt(&self, grace: Option<Duration>) {
        let grace = match (grace, self.member.wish()) {
            (Some(grace), _) | (None, Wish::Halt { grace }) => grace,
            (None, _) => self.member.spec().shutdown,
        };
        self.wish_for(Wish::Halt { grace });
    }

    fn wish_for(&self, wish: Wish) {
        if std::mem::replace(&mut *self.member.wish.lock(), wish) != wish {
            self.member.reconsider();
        }
    }

    fn is_halted(&self) -> bool {
        self.view.as_ref().is_some_and(View::is_halted)
    }

    /// Only once its process has ended, as until then it may be at work.
    fn departure_under(&self, goal: Goal) -> Option<Departure> {
        let departure = match goal {
            Goal::Run | Goal::RunNow | Goal::Restart { .. } | Goal::Held(_) => return None,
            _ if self.member.spec().assignment.is_some() => Departure::Left,
            Goal::Stopped => Departure::Stopped,
            Goal::Failed { .. } => Departure::Failed,
            Goal::Finished => Departure::Finished,
        };
        self.is_halted().then_some(departure)
    }

    /// Whether its machine cannot be told what is wished now.
    fn is_unreachable(&self) -> bool {
        self.view.as_ref().is_some_and(|view| {
            matches!(view.stage, Stage::Unreachable(_)) && view.wish == self.member.wish()
        })
    }

    fn is_afar(&self) -> bool {
        self.view.as_ref().is_some_and(|view| matches!(view.stage, Stage::Afar { .. }))
    }

    /// Whether its own machine has stopped it, or holds back its restart.
    fn is_down_afar(&self) -> bool {
        self.view.as_ref().is_some_and(|view| matches!(view.stage, Stage::Afar { pid: None, .. }))
    }

    /// The newest incarnation that exists or has been asked for.
    fn incarnation(&self) -> u64 {
        let seen = self.view.as_ref().map_or(0, |view| view.incarnation);
        match self.member.wish() {
            Wish::Run { incarnation } => incarnation.max(seen),
            Wish::Halt { .. } | Wish::Unknown => seen,
        }
    }
}

impl Actor for Team {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        // A wish that an earlier team actor left says nothing about this one's tree.
        self.commons.members().iter().for_each(|member| *member.wish.lock() = Wish::Unknown);
        self.enrol(&[], ctx);
        self.commons.steward.tell(crate::staff::Review);
    }
}

impl Handler<Report> for Team {
    type Result = ();

    fn handle(&mut self, Report { agent, view }: Report, ctx: &mut Context<Self>) {
        // The next report is a moment away, and a step now would have the disk compete with it.
        let is_launching = view.stage == Stage::Launching;
        let news = self.interpret(&agent, &view);
        self.news.extend(news.iter().map(|news| (agent.clone(), *news)));
        if let Some(row) = self.rows.get_mut(&agent) {
            if row.view.as_ref().is_some_and(|old| old.holder_pid != view.holder_pid) {
                row.children.take();
            }
            (row.view, row.has_new_view) = (Some(view), true);
        }
        if !is_launching && !std::mem::replace(&mut self.is_step_due, true) {
            ctx.notify(Step);
        }
    }
}

impl Handler<Step> for Team {
    type Result = ();

    fn handle(&mut self, _: Step, ctx: &mut Context<Self>) {
        self.is_step_due = false;
        self.step(&[], ctx);
    }
}
