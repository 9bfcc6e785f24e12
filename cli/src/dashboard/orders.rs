//! What the dashboard asks the runtime to do.

use nbs_actors::protocol::{AgentRequest, Memory, TeamRequest, Verdict};

use crate::client::Team;
use crate::failure::Failure;

#[derive(Debug, PartialEq)]
pub enum Order {
    Kick(String, Memory),
    Stop(String),
    Start(String),
    Answer { agent: String, request: String, verdict: Verdict },
    Pause,
    Resume,
}

impl Order {
    /// For as long as it takes.
    pub fn label(&self) -> String {
        match self {
            Self::Kick(agent, _) => format!("Restarting {agent}"),
            Self::Stop(agent) => format!("Stopping {agent}"),
            Self::Start(agent) => format!("Starting {agent}"),
            Self::Answer { agent, .. } => format!("Answering {agent}"),
            Self::Pause => "Pausing".into(),
            Self::Resume => "Resuming".into(),
        }
    }

    /// Returns what was done, once it has been.
    pub fn give(self, team: &Team) -> Result<String, Failure> {
        let of_team = |request, done| team.ask(request).map(|_| format!("{done} the team."));
        let of_agent = |agent: String, request, done| {
            team.ask_agent(&agent, request).map(|_| format!("{done} {agent}."))
        };
        match self {
            Self::Kick(agent, memory) => of_agent(agent, AgentRequest::Kick(memory), "Restarted"),
            Self::Stop(agent) => of_agent(agent, AgentRequest::Stop, "Stopped"),
            Self::Start(agent) => of_agent(agent, AgentRequest::Start, "Started"),
            Self::Answer { agent, request, verdict } => {
                let done = match verdict {
                    Verdict::Approve => "Approved the request of",
                    Verdict::Deny => "Denied the request of",
                };
                of_agent(agent, AgentRequest::Answer { request, verdict }, done)
            }
            Self::Pause => of_team(TeamRequest::Pause, "Paused"),
            // One key must not grant a budget again.
            Self::Resume => of_team(TeamRequest::Unpause, "Resumed"),
        }
    }
}
