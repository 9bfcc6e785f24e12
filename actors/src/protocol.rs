//! What the commands ask of the runtime, and what it answers.

use nbs_runtime::control;
use nbs_runtime::holder::{Environment, Size};
use serde::{Deserialize, Serialize};

use crate::afar::Orders;
use crate::home::TeamId;
use crate::loose::SessionRequest;
use crate::session::Frame;
use crate::spec::{Party, TeamSpec};
use crate::staff::{Hire, Parting};
use crate::status::{AgentStatus, TeamStatus};

pub struct Control;

impl control::Protocol for Control {
    const VERSION: u32 = 1;
    type Request = Request;
    type Response = Result<Response, Refusal>;
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered by `Up`.
    Up {
        team: TeamId,
        spec: Box<TeamSpec>,
        environment: Environment,
        by: Author,
    },
    /// Answered by `Up` if the team had lost its environment, as in a reboot, and else by `Done`.
    Revive {
        team: TeamId,
        environment: Environment,
    },
    /// Keeps the runtime until the client hangs up.
    Stay,
    /// Answered by `Up`. A guest that could not start has left again by then.
    Join(Box<Join>),
    /// Stops a guest and takes it out of its team, as happens unasked once it earns no restart.
    Leave {
        team: TeamId,
        guest: String,
        #[serde(default)]
        by: Option<Author>,
    },
    /// Starts a worker or an oracle. Answered as `Join` is.
    Hire(Box<Hire>),
    /// From `nbs link`, with its environment. Answered by `Done` once they are carried out.
    Obey {
        team: TeamId,
        orders: Box<Orders>,
        environment: Environment,
    },
    Team(TeamId, TeamRequest),
    Agent {
        team: TeamId,
        agent: String,
        request: AgentRequest,
    },
    Session(Box<SessionRequest>),
    /// Puts the clock forward for the waits of minutes and hours.
    #[cfg(debug_assertions)]
    AdvanceClock(std::time::Duration),
    /// Of every team that is up. Answered by `Sidecars`.
    RestartSidecars {
        handle: Option<String>,
        session_name: Option<String>,
    },
    /// For tests. Answered by `Done` once that kind of actor has panicked and is back.
    #[cfg(debug_assertions)]
    Panic {
        team: TeamId,
        agent: String,
        actor: String,
    },
}

/// Adds a guest to a team, which comes up for it if need be.
#[derive(Debug, Serialize, Deserialize)]
pub struct Join {
    pub team: TeamId,
    pub party: Party,
    /// One to resume, in place of a new one.
    pub conversation: Option<String>,
    /// For the guest alone, in a team that is up.
    pub environment: Environment,
    pub by: Author,
}

/// Each is answered by `Done` once it is carried out, except where it says otherwise.
#[derive(Debug, Serialize, Deserialize)]
pub enum TeamRequest {
    /// Answered by `Status`.
    Status,
    Pause,
    Resume(Author),
    Down,
    Kill,
    /// Gives the team's own agents new conversations, with this digest as their first mail.
    Restart {
        digest: Option<String>,
    },
    /// Reaps those that have posted or timed out. Answered by `Oracles`.
    ReapOracles,
    /// Turns automatic restarts on or off, until it is asked again.
    AutoRestart(bool),
    /// Ends a pause, unless the team's budget is used up. Unlike `Resume`, it grants nothing.
    Unpause,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum AgentRequest {
    /// `Start`, `Stop` and `Kick` are answered by `Status`.
    Start,
    Stop,
    Kick(Memory),
    /// Restarts it on this model, until the next `up`. Answered by `Status`.
    Remodel(String),
    /// The client then sends [`Keyboard`] messages, and gets a `Frame` for each change.
    Attach(Size),
    /// What the agent's CLI gave its hook. Answered by `HookOutput`, for which the client sends
    /// `()` once it has printed it.
    Hook(String),
    /// As `Hook`, for the agent's mail as plain text.
    FetchMail,
    /// Answered by `Explanation`.
    Explain,
    /// Answers the dialog, if it still shows this request.
    Answer {
        request: String,
        verdict: Verdict,
    },
    /// Answered by `Wake` when the agent should start a turn, or by `Done` if another waits.
    AwaitWake,
    /// A team-mate on another machine has written to the agent after real work.
    Encourage,
    /// As `Attach`, for a viewer whose keys and size have no effect.
    Watch,
}

/// Who asks. This guards against mistakes, and is no security boundary within one user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Author {
    Operator,
    Agent { team: TeamId, name: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Approve,
    Deny,
}

/// The evidence for an agent's state.
#[derive(Debug, Serialize, Deserialize)]
pub struct Explanation {
    pub status: AgentStatus,
    /// Its CLI's last status report.
    pub report: Option<String>,
    pub is_in_turn: bool,
    pub input: Option<String>,
    pub last_hook: Option<(String, jiff::Timestamp)>,
    /// What it asks permission for.
    pub request: Option<String>,
    /// Why mail would not reach it now.
    pub obstacle: Option<String>,
    pub screen: Vec<String>,
}

/// What becomes of a conversation in a restart.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Memory {
    Keep,
    Fresh,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Keyboard {
    Keys(#[serde(with = "serde_bytes")] Vec<u8>),
    Resize(Size),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    Done,
    Up {
        status: Box<TeamStatus>,
        changes: Changes,
        not_started: Vec<String>,
    },
    Status(Box<TeamStatus>),
    /// The names of their sessions.
    Sidecars(Vec<String>),
    /// Each that was running, and why it was reaped if it was.
    Oracles(Vec<(String, Option<Parting>)>),
    Frame(Frame),
    Explanation(Box<Explanation>),
    HookOutput(String),
    Wake(String),
}

/// What an `up` did to a team that was up already.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    pub was_up: bool,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub restarted: Vec<String>,
    /// They had failed, or a reboot had ended them.
    pub started: Vec<String>,
}

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Refusal {
    #[error("team `{0}` is down\nhelp: `nbs-team up` starts it")]
    NotUp(String),
    #[error("the team has no agent `{name}`\nhelp: its agents are {}", .known.join(", "))]
    NoSuchAgent { name: String, known: Vec<String> },
    #[error("{0}")]
    Failed(String),
}

impl Request {
    /// Whether it may be sent again when the runtime died before it answered.
    pub fn is_repeatable(&self) -> bool {
        if let Self::Session(request) = self {
            return request.is_repeatable();
        }
        !matches!(
            self,
            Self::Join(_)
                | Self::Hire(_)
                | Self::Team(_, TeamRequest::Restart { .. })
                | Self::Agent {
                    request: AgentRequest::Kick(Memory::Fresh) | AgentRequest::Answer { .. },
                    ..
                }
        )
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}

impl From<actix::MailboxError> for Refusal {
    fn from(_: actix::MailboxError) -> Self {
        Self::Failed(
            "a part of the runtime restarted during the command\nhelp: run it again".into(),
        )
    }
}
