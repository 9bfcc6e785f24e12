//! A spec's groups and agents in the supervisor's terms, and the supervisor's goals in the record's.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nbs_runtime::supervisor::{Budget, Exhausted, Goal, Group, Intensity, Leaf, Node, Policy};

use super::record::Standing;
use crate::spec::{AgentSpec, ChildSpec, GroupSpec, Recovery, TeamSpec};
use crate::status::Branch;

pub fn supervision_tree(spec: &TeamSpec) -> Group {
    let agents = spec.agents.iter().map(|agent| (agent.name.as_str(), agent)).collect();
    let top = spec.top_with_guests();
    // The team has no supervisor to escalate to.
    group(&top, Recovery { escalate: false, ..top.recovery }, &agents)
}

pub fn outline(group: &GroupSpec) -> Branch {
    let children = group.children.iter().map(|child| match child {
        ChildSpec::Agent(name) => Branch::Agent(name.clone()),
        ChildSpec::Group(group) => outline(group),
    });
    Branch::Group {
        name: group.name.clone(),
        strategy: group.strategy,
        children: children.collect(),
    }
}

/// The agents below the group of this name.
pub fn agents_in<'a>(top: &'a GroupSpec, name: &str) -> Vec<&'a str> {
    let below = top.children.iter().flat_map(|child| match child {
        ChildSpec::Agent(agent) => Vec::from_iter((top.name == name).then_some(agent.as_str())),
        ChildSpec::Group(group) => {
            agents_in(group, if top.name == name { &group.name } else { name })
        }
    });
    below.collect()
}

impl Standing {
    pub(super) fn of(goal: Goal) -> Self {
        match goal {
            Goal::Run | Goal::RunNow => Self::Wanted,
            Goal::Restart { .. } | Goal::Held(_) => Self::AwaitingRestart,
            Goal::Failed { retry_at } => Self::Failed { retry_at: wall_time(retry_at) },
            Goal::Finished => Self::Finished,
            Goal::Stopped => Self::Stopped,
        }
    }

    pub(super) fn goal(self, now: Instant) -> Goal {
        match self {
            Self::Wanted => Goal::Run,
            Self::AwaitingRestart => Goal::Restart { at: now },
            Self::Failed { retry_at } => {
                let left = Duration::try_from(retry_at.duration_since(Timestamp::now()));
                Goal::Failed { retry_at: now + left.unwrap_or_default() }
            }
            Self::Finished => Goal::Finished,
            Self::Stopped => Goal::Stopped,
        }
    }
}

pub fn wall_time(at: Instant) -> Timestamp {
    Timestamp::now()
        .saturating_add(at.saturating_duration_since(Instant::now()))
        .unwrap_or(Timestamp::MAX)
}

fn group(spec: &GroupSpec, recovery: Recovery, agents: &HashMap<&str, &AgentSpec>) -> Group {
    let children = spec.children.iter().map(|child| match child {
        ChildSpec::Group(inner) => Node::Group(group(inner, inner.recovery, agents)),
        ChildSpec::Agent(name) => {
            let AgentSpec { recovery, after, .. } = agents[name.as_str()];
            Node::Leaf(Leaf { name: name.clone(), policy: policy(*recovery), after: after.clone() })
        }
    });
    Group {
        name: spec.name.clone(),
        strategy: spec.strategy,
        intensity: spec.intensity,
        policy: policy(recovery),
        children: children.collect(),
    }
}

fn policy(
    Recovery { restart, max_restarts, period, backoff, cool_off, escalate }: Recovery,
) -> Policy {
    let exhausted = if escalate { Exhausted::Escalate } else { Exhausted::Fail { cool_off } };
    let intensity = Intensity { max_restarts, period };
    Policy { restart, budget: Some(Budget { intensity, backoff, exhausted }) }
}
