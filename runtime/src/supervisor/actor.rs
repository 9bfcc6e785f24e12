//! The actor that runs other actors by a [`Tree`].

use std::collections::HashMap;
use std::time::Instant;

use actix::prelude::*;
use tokio::sync::oneshot;

use super::child::Child;
use super::policy::{Exit, Intensity, Policy, Restart, Strategy};
use super::shape::{Group, Leaf, Node};
use super::tree::{Effect, Event, Goal, Phase, Tree};
use crate::alarm::Alarm;

/// Starts its children in order, restarts them by its strategy and stops them in reverse.
///
/// Past its intensity it stops them all and exits. If it dies, they are dropped.
pub struct Supervisor {
    strategy: Strategy,
    intensity: Option<Intensity>,
    children: Vec<Child>,
    positions: HashMap<String, usize>,
    running: HashMap<String, Option<oneshot::Sender<()>>>,
    /// Children to forget once they are down, each with whoever waits for that.
    leaving: HashMap<String, oneshot::Sender<()>>,
    tree: Tree,
    mode: Mode,
    alarm: Alarm,
}

/// Adds and starts children, except any whose name is taken.
#[derive(Message)]
#[rtype(result = "()")]
pub struct AddChildren(pub Vec<Child>);

/// Stops a child and forgets it. The answer comes when it is down.
#[derive(Message)]
#[rtype(result = "()")]
pub struct RemoveChild(pub String);

/// Stops and starts one child, at no cost to any budget.
#[derive(Message)]
#[rtype(result = "()")]
pub struct RestartChild(pub String);

#[derive(Message)]
#[rtype(result = "()")]
struct ChildExited(String, Exit);

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Supervising,
    Terminating,
}

impl Supervisor {
    /// With OTP's default intensity: one restart in five seconds.
    pub fn new(strategy: Strategy) -> Self {
        Self {
            strategy,
            intensity: Some(Intensity::DEFAULT),
            children: Vec::new(),
            positions: HashMap::new(),
            running: HashMap::new(),
            leaving: HashMap::new(),
            tree: Tree::new(Group::default()),
            mode: Mode::Supervising,
            alarm: Alarm::default(),
        }
    }

    /// With `None`, only the children's own budgets limit restarts.
    pub fn intensity(mut self, intensity: Option<Intensity>) -> Self {
        self.intensity = intensity;
        self
    }

    pub fn child(mut self, child: Child) -> Self {
        self.add(child);
        self
    }

    fn add(&mut self, child: Child) {
        if !self.positions.contains_key(&child.name) {
            self.positions.insert(child.name.clone(), self.children.len());
            self.children.push(child);
        }
    }

    fn reshape(&mut self) {
        let leaf = |child: &Child| {
            Node::Leaf(Leaf { name: child.name.clone(), policy: child.policy, after: Vec::new() })
        };
        self.tree.reshape(Group {
            name: String::new(),
            strategy: self.strategy,
            intensity: self.intensity,
            // Restarting this supervisor is its own supervisor's business.
            policy: Policy { restart: Restart::Temporary, budget: None },
            children: self.children.iter().map(leaf).collect(),
        });
    }

    fn step(&mut self, event: Option<Event>, ctx: &mut Context<Self>) {
        let now = Instant::now();
        let mut effects = self.tree.step(event, now);
        while !effects.is_empty() {
            let started: Vec<_> =
                effects.into_iter().filter_map(|e| self.perform(e, ctx)).collect();
            effects = self.tree.step(started.iter().map(|name| Event::Started(name)), now);
        }
        self.forget_the_departed();
        self.alarm.set(self.tree.deadline(now), ctx, |this, ctx| this.step(None, ctx));
        if self.mode == Mode::Terminating && self.tree.is_over() {
            ctx.stop();
        }
    }

    /// Returns the name of the child that it started, if any.
    fn perform(&mut self, effect: Effect, ctx: &mut Context<Self>) -> Option<String> {
        match effect {
            Effect::Start(name) | Effect::Restart(name) => {
                let (stop, life) = self.children[self.positions[&name]].start();
                self.running.insert(name.clone(), Some(stop));
                let (supervisor, child) = (ctx.address(), name.clone());
                actix_rt::spawn(async move { supervisor.do_send(ChildExited(child, life.await)) });
                return Some(name);
            }
            Effect::Stop(name) => {
                if let Some(stop) = self.running.get_mut(&name).and_then(Option::take) {
                    let _ = stop.send(());
                }
            }
            Effect::Failed(name) => tracing::error!("actor `{name}` keeps crashing; cooling off"),
            Effect::GaveUp(_) => self.mode = Mode::Terminating,
        }
        None
    }

    /// As in OTP, a temporary child is forgotten when it ends.
    fn forget_the_departed(&mut self) {
        let before = self.children.len();
        self.children.retain(|child| {
            let is_wanted = child.policy.restart != Restart::Temporary
                && (self.leaving.is_empty() || !self.leaving.contains_key(&child.name));
            let has_ended = || matches!(self.tree.state(&child.name), Some((Phase::Down, goal)) if !goal.is_to_run());
            is_wanted || !has_ended()
        });
        if self.children.len() < before {
            let names = self.children.iter().map(|child| child.name.clone());
            self.positions = names.zip(0..).collect();
            self.reshape();
        }
        self.leaving.retain(|name, _| self.positions.contains_key(name));
    }
}

impl Actor for Supervisor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.reshape();
        self.step(None, ctx);
    }

    fn stopping(&mut self, ctx: &mut Context<Self>) -> Running {
        self.mode = Mode::Terminating;
        self.step(Some(Event::StopAll), ctx);
        if self.tree.is_over() { Running::Stop } else { Running::Continue }
    }
}

impl Handler<ChildExited> for Supervisor {
    type Result = ();

    fn handle(&mut self, ChildExited(name, exit): ChildExited, ctx: &mut Context<Self>) {
        if exit == Exit::Crash {
            tracing::error!("actor `{name}` crashed");
        }
        self.running.remove(&name);
        self.step(Some(Event::Exited(&name, exit)), ctx);
    }
}

impl Handler<AddChildren> for Supervisor {
    type Result = ();

    fn handle(&mut self, AddChildren(children): AddChildren, ctx: &mut Context<Self>) {
        if self.mode == Mode::Supervising {
            children.into_iter().for_each(|child| self.add(child));
            self.reshape();
            self.step(None, ctx);
        }
    }
}

impl Handler<RemoveChild> for Supervisor {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, RemoveChild(name): RemoveChild, ctx: &mut Context<Self>) -> Self::Result {
        let (forgotten, wait) = oneshot::channel();
        self.leaving.insert(name.clone(), forgotten);
        self.step(Some(Event::Stop(&name, Goal::Stopped)), ctx);
        Box::pin(async move { drop(wait.await) })
    }
}

impl Handler<RestartChild> for Supervisor {
    type Result = ();

    fn handle(&mut self, RestartChild(name): RestartChild, ctx: &mut Context<Self>) {
        if self.mode == Mode::Supervising && !self.leaving.contains_key(&name) {
            self.step(Some(Event::Kick(&name)), ctx);
        }
    }
}
