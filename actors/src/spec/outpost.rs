//! The team that another machine runs for one of ours.

use nbs_runtime::supervisor::{Restart, Strategy};
use serde::{Deserialize, Serialize};

use super::{AgentSpec, ChildSpec, GroupSpec, Staffing, TeamSpec, names};
use crate::afar::Place;

/// What makes a team an outpost of a team elsewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outpost {
    /// Tells that team from another of the same name.
    pub token: String,
    /// Rises whenever that team wants the agent started anew.
    pub generation: u64,
    /// Rises whenever its operator lifts the holds.
    pub lifts: u64,
    /// Its other agents.
    pub mates: Vec<String>,
}

impl AgentSpec {
    /// `None` for an agent of this machine.
    pub fn place_in(&self, team: &str) -> Option<Place> {
        let (host, root) = (self.process.host.clone()?, self.process.cwd.clone());
        Some(Place { host, root, team: outpost_name(team, &self.name) })
    }
}

impl TeamSpec {
    pub(crate) fn outpost_of(
        &self,
        agent: &AgentSpec,
        token: String,
        generation: u64,
        lifts: u64,
    ) -> Self {
        let name = outpost_name(&self.name, &agent.name);
        let mates = self.mates().filter(|mate| *mate != agent.name).map(String::from).collect();
        let mut agent = AgentSpec { after: Vec::new(), ..agent.clone() };
        agent.process.host = None;
        if self.ending_concerns_others(&agent.name) {
            (agent.recovery.restart, agent.recovery.escalate) = (Restart::Temporary, false);
        }
        Self {
            top: GroupSpec {
                name: names::top(&name),
                strategy: Strategy::OneForOne,
                intensity: None,
                recovery: self.top.recovery,
                children: vec![ChildSpec::Agent(agent.name.clone())],
            },
            name,
            goal: self.goal.clone(),
            operator: self.operator.clone(),
            staffing: Staffing {
                template: agent.process.program.assistant().map(|_| agent.as_template()),
                oracles: Vec::new(),
                ..self.staffing
            },
            agents: vec![agent],
            token_budget: None,
            on_attention: None,
            nudge_after: self.nudge_after,
            guests: Vec::new(),
            // Our workspaces mean nothing to the other machine.
            workspace: Default::default(),
            named_workspace: None,
            outpost: Some(Outpost { token, generation, lifts, mates }),
        }
    }

    /// Whether its crashes can restart another agent, or count against its group.
    pub(crate) fn ending_concerns_others(&self, agent: &str) -> bool {
        let is_strict =
            |group: &GroupSpec| group.strategy != Strategy::OneForOne || group.intensity.is_some();
        self.top.parent_of(agent).is_some_and(is_strict)
            || self.agents.iter().any(|it| it.name == agent && it.recovery.escalate)
    }
}

impl GroupSpec {
    fn parent_of(&self, agent: &str) -> Option<&Self> {
        self.children.iter().find_map(|child| match child {
            ChildSpec::Agent(name) => (name == agent).then_some(self),
            ChildSpec::Group(group) => group.parent_of(agent),
        })
    }
}

/// It differs from the team's own, as two machines may share one project directory.
fn outpost_name(team: &str, agent: &str) -> String {
    format!("{team}.{agent}")
}
