//! The supervision rules as a state machine. It does no I/O and reads no clock.
//!
//! Each leaf has a [`Phase`], which is what it is doing, and a [`Goal`], which is what it should
//! do. Events change those; [`Tree::step`] then starts and stops whatever the order allows.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::policy::{Exhausted, Exit, Policy, Restart, Strategy, Window};
use super::shape::{Group, Shape};

#[derive(Debug)]
pub struct Tree {
    shape: Shape,
    leaves: Vec<LeafState>,
    groups: Vec<GroupState>,
    restarts: Restarts,
    effects: Vec<Effect>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Down,
    Starting,
    Up,
    /// To be stopped once those that depend on it have stopped.
    Retiring,
    Stopping,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    /// Run, once those before it have started.
    #[default]
    Run,
    /// Run, whatever the others do.
    RunNow,
    /// Run again, no sooner than this.
    Restart {
        at: Instant,
    },
    /// It exited while restarts were held.
    Held(Exit),
    Failed {
        retry_at: Instant,
    },
    /// It exited and earned no restart.
    Finished,
    /// Its owner stopped it, and only its owner starts it.
    Stopped,
}

/// Events that name no leaf of the tree, or that come late or twice, change nothing.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The leaf is ready. One that was not asked to start is adopted.
    Started(&'a str),
    Exited(&'a str, Exit),
    /// Start it if it is down, with a full budget.
    Start(&'a str),
    /// Stop it, leaving it with this goal.
    Stop(&'a str, Goal),
    /// Stop and start it alone, at no cost to any budget.
    Kick(&'a str),
    StopAll,
    HoldRestarts,
    ReleaseRestarts,
}

/// The owner answers each start with `Started` or `Exited`, and each stop with `Exited`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Start(String),
    /// A start that a failure caused.
    Restart(String),
    Stop(String),
    /// The leaf has no restarts left and is cooling off.
    Failed(String),
    /// The group is stopping its children, and exits with [`Exit::Shutdown`].
    GaveUp(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Restarts {
    Allowed,
    Held,
}

#[derive(Clone, Debug, Default)]
struct LeafState {
    phase: Phase,
    goal: Goal,
    budget: Window,
}

#[derive(Clone, Debug, Default)]
struct GroupState {
    intensity: Window,
    budget: Window,
    /// A restart's leaves, none of which may start until all have stopped.
    draining: Range<usize>,
}

#[derive(Clone, Copy)]
enum Unit {
    Leaf(usize),
    Group(usize),
}

impl Tree {
    /// The first [`step`](Self::step) starts every leaf.
    pub fn new(top: Group) -> Self {
        let shape = Shape::new(top);
        Self {
            leaves: vec![LeafState::default(); shape.leaves.len()],
            groups: vec![GroupState::default(); shape.groups.len()],
            shape,
            restarts: Restarts::Allowed,
            effects: Vec::new(),
        }
    }

    /// Leaves and groups that keep their names keep their state. Stop a leaf before dropping it.
    pub fn reshape(&mut self, top: Group) {
        let old = std::mem::replace(self, Self::new(top));
        self.restarts = old.restarts;
        for (leaf, state) in old.shape.leaves.iter().zip(old.leaves) {
            if let Some(&id) = self.shape.by_name.get(&leaf.name) {
                self.leaves[id] = state;
            }
        }
        for (group, state) in old.shape.groups.iter().zip(old.groups) {
            if let Some(id) = self.shape.groups.iter().position(|new| new.name == group.name) {
                self.groups[id] = GroupState { draining: 0..0, ..state };
            }
        }
    }

    /// Takes any number of events; call it with none when [`deadline`](Self::deadline) passes.
    pub fn step<'a>(
        &mut self,
        events: impl IntoIterator<Item = Event<'a>>,
        now: Instant,
    ) -> Vec<Effect> {
        for event in events {
            self.handle(event, now);
        }
        if self.restarts == Restarts::Allowed {
            self.take_up_overdue(now);
        }
        self.stop_in_reverse_order();
        self.start_in_order(now);
        std::mem::take(&mut self.effects)
    }

    /// When the next backoff or cool-off ends, given the time of the last step.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let due = self.leaves.iter().filter_map(|leaf| match leaf.goal {
            Goal::Restart { at } | Goal::Failed { retry_at: at } if at > now => Some(at),
            _ => None,
        });
        due.min().filter(|_| self.restarts == Restarts::Allowed)
    }

    pub fn state(&self, name: &str) -> Option<(Phase, Goal)> {
        let leaf = &self.leaves[*self.shape.by_name.get(name)?];
        Some((leaf.phase, leaf.goal))
    }

    /// Nothing runs, and nothing will unless the owner starts it.
    pub fn is_over(&self) -> bool {
        self.leaves.iter().all(|leaf| {
            leaf.phase == Phase::Down && matches!(leaf.goal, Goal::Finished | Goal::Stopped)
        })
    }

    fn handle(&mut self, event: Event, now: Instant) {
        use {Event::*, Phase::*};
        let name = match event {
            StopAll => return self.leaves.iter_mut().for_each(|leaf| leaf.retire(Goal::Stopped)),
            HoldRestarts => return self.restarts = Restarts::Held,
            ReleaseRestarts => return self.restarts = Restarts::Allowed,
            Started(name) | Exited(name, _) | Start(name) | Stop(name, _) | Kick(name) => name,
        };
        let Some(&id) = self.shape.by_name.get(name) else { return };
        let leaf = &mut self.leaves[id];
        match (leaf.phase, event) {
            (Starting, Started(_)) => leaf.phase = Up,
            (Down, Started(_)) if leaf.goal.is_to_run() => {
                (leaf.phase, leaf.goal) = (Up, Goal::Run)
            }
            (Down, Started(_)) => leaf.phase = Retiring,
            (Starting | Up, Exited(_, exit)) => {
                leaf.phase = Down;
                leaf.goal = Goal::Held(exit);
                if !self.shape.leaves[id].policy.restart.applies_to(exit) {
                    leaf.goal = Goal::Finished;
                }
                self.recover_if_allowed(id, now);
            }
            // We wanted this exit, so it spends no budget.
            (Retiring | Stopping, Exited(..)) => leaf.phase = Down,
            (Down | Retiring | Stopping, Start(_)) => leaf.begin_again(Goal::Run),
            (_, Kick(_)) => leaf.begin_again(Goal::RunNow),
            (_, Stop(_, goal)) => leaf.retire(goal),
            (Up | Retiring | Stopping, Started(_))
            | (Down, Exited(..))
            | (Starting | Up, Start(_))
            | (_, StopAll | HoldRestarts | ReleaseRestarts) => {}
        }
    }

    fn recover_if_allowed(&mut self, leaf: usize, now: Instant) {
        if let (Goal::Held(exit), Restarts::Allowed) = (self.leaves[leaf].goal, self.restarts) {
            self.recover(Unit::Leaf(leaf), exit, now);
        }
    }

    fn take_up_overdue(&mut self, now: Instant) {
        for id in 0..self.leaves.len() {
            self.recover_if_allowed(id, now);
            if matches!(self.leaves[id].goal, Goal::Failed { retry_at } if retry_at <= now) {
                self.leaves[id].budget = Window::on_probation(now);
                self.restart_with_siblings(Unit::Leaf(id), now);
            }
        }
    }

    /// Decides what follows the exit of a leaf, or of a group that gave up.
    fn recover(&mut self, unit: Unit, exit: Exit, now: Instant) {
        let (policy, parent, leaves) = self.describe(unit);
        if !policy.restart.applies_to(exit) {
            return self.retire_all(leaves, Goal::Finished);
        }
        let mut delay = Duration::ZERO;
        if let Some(budget) = policy.budget {
            match (self.budget_of(unit).spend(budget.intensity, now), budget.exhausted, parent) {
                (Some(earlier), ..) => delay = budget.delay(earlier),
                (None, Exhausted::Fail { cool_off }, _) => return self.fail(unit, now + cool_off),
                (None, Exhausted::Escalate, Some(parent)) => return self.give_up(parent, now),
                (None, Exhausted::Escalate, None) => {
                    return self.retire_all(leaves, Goal::Finished);
                }
            }
        }
        if let Some(parent) = parent
            && let Some(limit) = self.shape.groups[parent].intensity
            && self.groups[parent].intensity.spend(limit, now).is_none()
        {
            return self.give_up(parent, now);
        }
        self.restart_with_siblings(unit, now + delay);
    }

    fn give_up(&mut self, group: usize, now: Instant) {
        self.effects.push(Effect::GaveUp(self.shape.groups[group].name.clone()));
        self.recover(Unit::Group(group), Exit::Shutdown, now);
    }

    fn fail(&mut self, unit: Unit, retry_at: Instant) {
        *self.budget_of(unit) = Window::on_probation(retry_at);
        for id in self.describe(unit).2 {
            if self.retire_for_restart(id, Goal::Failed { retry_at }) {
                self.effects.push(Effect::Failed(self.shape.leaves[id].name.clone()));
            }
        }
    }

    fn restart_with_siblings(&mut self, unit: Unit, at: Instant) {
        let (_, parent, own) = self.describe(unit);
        let supervisor = parent.unwrap_or(0);
        let all = self.shape.groups[supervisor].leaves.clone();
        let range = match self.shape.groups[supervisor].strategy {
            Strategy::OneForOne => own.clone(),
            Strategy::RestForOne => own.start..all.end,
            Strategy::OneForAll => all,
        };
        if let Unit::Group(group) = unit {
            // A restarted supervisor remembers nothing of its children's restarts.
            let below = self.shape.groups[group].groups.clone();
            self.groups[below.start + 1..below.end].fill(GroupState::default());
            self.groups[group].intensity = Window::default();
            self.groups[group].draining = own.clone();
            self.leaves[own.clone()].iter_mut().for_each(|leaf| leaf.budget = Window::default());
        }
        if range != own {
            let draining = &mut self.groups[supervisor].draining;
            let start = if Range::is_empty(draining) { range.start } else { draining.start };
            *draining = start.min(range.start)..range.end;
        }
        for id in range {
            // A sibling's crash does not cut a cool-off short.
            if own.contains(&id) || !matches!(self.leaves[id].goal, Goal::Failed { .. }) {
                self.retire_for_restart(id, Goal::Restart { at });
            }
        }
    }

    /// Says whether the leaf took the goal, which one that is stopped or temporary does not.
    fn retire_for_restart(&mut self, id: usize, goal: Goal) -> bool {
        let taken = match (self.leaves[id].goal, self.shape.leaves[id].policy.restart) {
            (Goal::Stopped, _) => Goal::Stopped,
            (_, Restart::Temporary) => Goal::Finished,
            (_, Restart::Permanent | Restart::Transient) => goal,
        };
        self.leaves[id].retire(taken);
        taken == goal
    }

    fn retire_all(&mut self, leaves: Range<usize>, goal: Goal) {
        for leaf in self.leaves[leaves].iter_mut().filter(|leaf| leaf.goal != Goal::Stopped) {
            leaf.retire(goal);
        }
    }

    fn stop_in_reverse_order(&mut self) {
        let mut is_awaited = vec![false; self.leaves.len()];
        for &id in self.shape.start_order.iter().rev() {
            let leaf = &mut self.leaves[id];
            if leaf.phase == Phase::Retiring && !is_awaited[id] {
                leaf.phase = Phase::Stopping;
                self.effects.push(Effect::Stop(self.shape.leaves[id].name.clone()));
            }
            if leaf.is_leaving() || is_awaited[id] {
                self.shape.leaves[id].after.iter().for_each(|&earlier| is_awaited[earlier] = true);
            }
        }
    }

    fn start_in_order(&mut self, now: Instant) {
        let mut is_draining = vec![false; self.leaves.len()];
        for group in &mut self.groups {
            if !self.leaves[group.draining.clone()].iter().any(LeafState::is_leaving) {
                group.draining = 0..0;
            }
            is_draining[group.draining.clone()].fill(true);
        }

        let allowed = self.restarts == Restarts::Allowed;
        let mut is_pending = vec![false; self.leaves.len()];
        for &id in &self.shape.start_order {
            let (shape, leaf) = (&self.shape.leaves[id], &mut self.leaves[id]);
            let waits = shape.after.iter().any(|&earlier| is_pending[earlier]);
            let is_next = !waits && !is_draining[id];
            let effect: Option<fn(String) -> Effect> = match (leaf.phase, leaf.goal) {
                (Phase::Down, Goal::RunNow) => Some(Effect::Start),
                (Phase::Down, Goal::Run) if is_next => Some(Effect::Start),
                (Phase::Down, Goal::Restart { at }) if is_next && allowed && at <= now => {
                    Some(Effect::Restart)
                }
                _ => None,
            };
            if let Some(effect) = effect {
                (leaf.phase, leaf.goal) = (Phase::Starting, Goal::Run);
                self.effects.push(effect(shape.name.clone()));
            }
            let is_coming = match leaf.goal {
                Goal::Restart { .. } => allowed,
                goal => goal.is_to_run(),
            };
            is_pending[id] = waits || (is_coming && leaf.phase != Phase::Up);
        }
    }

    /// Its policy, its supervisor and its leaves.
    fn describe(&self, unit: Unit) -> (Policy, Option<usize>, Range<usize>) {
        match unit {
            Unit::Leaf(id) => {
                let leaf = &self.shape.leaves[id];
                (leaf.policy, Some(leaf.parent), id..id + 1)
            }
            Unit::Group(id) => {
                let group = &self.shape.groups[id];
                (group.policy, group.parent, group.leaves.clone())
            }
        }
    }

    fn budget_of(&mut self, unit: Unit) -> &mut Window {
        match unit {
            Unit::Leaf(id) => &mut self.leaves[id].budget,
            Unit::Group(id) => &mut self.groups[id].budget,
        }
    }
}

impl Goal {
    pub fn is_to_run(self) -> bool {
        matches!(self, Self::Run | Self::RunNow | Self::Restart { .. })
    }
}

impl LeafState {
    fn retire(&mut self, goal: Goal) {
        self.goal = goal;
        if matches!(self.phase, Phase::Starting | Phase::Up) {
            self.phase = Phase::Retiring;
        }
    }

    fn begin_again(&mut self, goal: Goal) {
        self.budget = Window::default();
        self.retire(goal);
    }

    fn is_leaving(&self) -> bool {
        matches!(self.phase, Phase::Retiring | Phase::Stopping)
    }
}
