//! What the event stream says of a stretch of time. Does no I/O and reads no clock.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use nbs_actors::events::{Entry, Event};
use nbs_actors::spec::Duty;
use nbs_actors::staff::Parting;
use nbs_actors::status::{State, Tokens};
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct History {
    /// Set if events in the window may have been dropped from the stream.
    pub events_kept_from: Option<Timestamp>,
    pub up_seconds: u64,
    pub paused_seconds: u64,
    /// Since when, if it is up and paused now.
    pub paused_since: Option<Timestamp>,
    pub runtime_restarts: u32,
    /// The agents that are blocked or have failed now.
    pub unwell: Vec<Condition>,
    pub agents: BTreeMap<String, Account>,
    pub hires: Vec<Hire>,
    pub tokens: Tokens,
}

#[derive(Clone, Serialize)]
pub struct Condition {
    pub agent: String,
    pub state: State,
    pub reason: Option<String>,
    pub since: Timestamp,
}

#[derive(Default, Serialize)]
pub struct Account {
    pub restarts: Vec<Restart>,
    pub stalls: u32,
    pub working_seconds: u64,
    pub blocked_seconds: u64,
    pub waiting_seconds: u64,
    pub failed_seconds: u64,
    pub tokens: Tokens,
}

#[derive(Serialize)]
pub struct Restart {
    pub time: Timestamp,
    pub cause: String,
}

#[derive(Serialize)]
pub struct Hire {
    pub name: String,
    pub kind: Kind,
    pub by: String,
    pub started: Timestamp,
    /// Both are `None` while it is at work.
    pub ended: Option<Timestamp>,
    pub parting: Option<Parting>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Worker,
    Oracle,
}

/// It takes in the whole stream, as what held in the window may have begun before it.
pub struct Timeline {
    since: Timestamp,
    history: History,
    last: Option<Timestamp>,
    up_since: Option<Timestamp>,
    conditions: BTreeMap<String, Condition>,
    /// What agents were doing when a runtime was last heard of, and when the next took over.
    unconfirmed: HashMap<String, (Condition, Timestamp)>,
    exits: HashMap<String, String>,
}

impl Timeline {
    pub fn since(since: Timestamp) -> Self {
        Self {
            since,
            history: History::default(),
            last: None,
            up_since: None,
            conditions: BTreeMap::new(),
            unconfirmed: HashMap::new(),
            exits: HashMap::new(),
        }
    }

    pub fn take(&mut self, Entry { seq, time, event }: Entry) {
        if self.last.is_none() && seq > 1 {
            self.history.events_kept_from = Some(time).filter(|time| *time > self.since);
            self.up_since = Some(time);
        }
        let before = self.last.replace(time).unwrap_or(time);
        let is_inside = time >= self.since;
        match event {
            Event::Up => _ = self.up_since.get_or_insert(time),
            Event::Down => self.close(time),
            Event::Paused => _ = self.history.paused_since.get_or_insert(time),
            Event::Resumed => {
                self.credit_pause(time);
                self.history.paused_since = None;
            }
            // The machine may have been off meanwhile. Only an adoption shows that it was not.
            Event::Recovered { .. } => {
                self.history.runtime_restarts += u32::from(is_inside);
                self.unconfirmed.clear();
                for (agent, condition) in std::mem::take(&mut self.conditions) {
                    self.credit(&condition, before);
                    self.unconfirmed
                        .insert(agent, (Condition { since: before, ..condition }, time));
                }
            }
            Event::Adopted { agent, .. } => {
                if let Some((condition, until)) = self.unconfirmed.remove(&agent) {
                    self.credit(&condition, until);
                }
            }
            Event::State { agent, state, reason } => {
                self.end_condition(&agent, time);
                self.conditions
                    .insert(agent.clone(), Condition { agent, state, reason, since: time });
            }
            Event::Removed { agent } => self.end_condition(&agent, time),
            Event::Started { agent, .. } => _ = self.exits.remove(&agent),
            Event::Exited { agent, ending } => _ = self.exits.insert(agent, ending.to_string()),
            Event::Restarting { agent, .. } if is_inside => {
                let cause = self.exits.remove(&agent).unwrap_or("ended unseen".into());
                self.account(agent).restarts.push(Restart { time, cause });
            }
            Event::Kicked { agent } if is_inside => {
                self.account(agent).restarts.push(Restart { time, cause: "was kicked".into() });
            }
            Event::Stalled { agent } if is_inside => self.account(agent).stalls += 1,
            Event::Used { agent, tokens } if is_inside => {
                self.history.tokens = self.history.tokens + tokens;
                let account = self.account(agent);
                account.tokens = account.tokens + tokens;
            }
            Event::Hired { agent: name, duty, sponsor: by } => {
                let kind = if duty == Duty::Oracle { Kind::Oracle } else { Kind::Worker };
                let hire = Hire { name, kind, by, started: time, ended: None, parting: None };
                self.history.hires.push(hire);
            }
            Event::Parted { agent, parting } => {
                if let Some(hire) = self.history.hires.iter_mut().rfind(|hire| hire.name == agent) {
                    (hire.ended, hire.parting) = (Some(time), Some(parting));
                }
            }
            _ => {}
        }
    }

    /// Without the stretches that have not ended.
    pub fn so_far(&self) -> &History {
        &self.history
    }

    /// For a team that is up with no runtime, of which nothing later is known.
    pub fn until_last_event(self) -> History {
        let last = self.last.unwrap_or(self.since);
        self.until(last)
    }

    pub fn until(mut self, now: Timestamp) -> History {
        let is_unwell = |it: &&Condition| matches!(it.state, State::Blocked | State::Failed);
        self.history.unwell = self.conditions.values().filter(is_unwell).cloned().collect();
        let paused_since = self.up_since.and(self.history.paused_since);
        self.close(now);
        self.history.hires.retain(|hire| hire.ended.is_none_or(|ended| ended >= self.since));
        History { paused_since, ..self.history }
    }

    /// Ends everything but a pause, which holds again at the next `up`.
    fn close(&mut self, time: Timestamp) {
        self.credit_pause(time);
        let up_since = self.up_since.take();
        self.history.up_seconds += self.overlap(up_since, time);
        for condition in std::mem::take(&mut self.conditions).into_values() {
            self.credit(&condition, time);
        }
    }

    fn credit_pause(&mut self, until: Timestamp) {
        let from = self.history.paused_since.zip(self.up_since).map(|(paused, up)| paused.max(up));
        self.history.paused_seconds += self.overlap(from, until);
    }

    fn end_condition(&mut self, agent: &str, time: Timestamp) {
        if let Some(condition) = self.conditions.remove(agent) {
            self.credit(&condition, time);
        }
    }

    fn credit(&mut self, condition: &Condition, until: Timestamp) {
        let seconds @ 1.. = self.overlap(Some(condition.since), until) else { return };
        let account = self.account(condition.agent.clone());
        match condition.state {
            State::Working => account.working_seconds += seconds,
            State::Blocked => account.blocked_seconds += seconds,
            State::Waiting => account.waiting_seconds += seconds,
            State::Failed => account.failed_seconds += seconds,
            State::Starting | State::Idle | State::Running | State::Stopped | State::Unknown => {}
        }
    }

    /// The seconds of a stretch that are in the window. A clock that was set back gives none.
    fn overlap(&self, from: Option<Timestamp>, until: Timestamp) -> u64 {
        let seconds = from.map_or(0, |from| until.as_second() - from.max(self.since).as_second());
        seconds.try_into().unwrap_or(0)
    }

    fn account(&mut self, agent: String) -> &mut Account {
        self.history.agents.entry(agent).or_default()
    }
}
