//! What `status` reports. These names are the JSON that scripts read.

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use nbs_runtime::holder::Ending;
use nbs_runtime::ssh::Host;
use nbs_runtime::supervisor::Strategy;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TeamStatus {
    pub team: String,
    pub root: PathBuf,
    pub operator: String,
    pub paused: bool,
    pub pause_reason: Option<String>,
    /// Automatic restarts are turned off.
    #[serde(default)]
    pub manual_restarts: bool,
    pub runtime_pid: u32,
    pub agents: Vec<AgentStatus>,
    pub orphans: Vec<Orphan>,
    pub tree: Branch,
    /// These two are the project's, which its teams share.
    #[serde(default)]
    pub tasks: TaskStatus,
    #[serde(default)]
    pub claims: Vec<ClaimStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskStatus {
    pub open: usize,
    pub blocked: usize,
    pub claimed: usize,
    pub done: usize,
    pub held: Vec<HeldTask>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldTask {
    pub id: usize,
    pub title: String,
    pub holder: String,
    /// The holder's, if it is an agent.
    pub team: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClaimStatus {
    pub path: String,
    pub holder: String,
    pub team: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentStatus {
    pub name: String,
    pub backend: String,
    /// The machine that it runs on, and that its process ids are of, if not this one.
    #[serde(default)]
    pub host: Option<Host>,
    /// Set for a worker or an oracle.
    #[serde(default)]
    pub hired: Option<Hired>,
    pub state: State,
    /// Every state but `idle`, `working` and `running` has one.
    pub reason: Option<String>,
    pub pid: Option<u32>,
    pub holder_pid: Option<u32>,
    /// Automatic ones, since the team came up.
    pub restarts: u32,
    pub session: String,
    pub conversation: Option<String>,
    pub unread: u64,
    pub tokens: Tokens,
    pub sidecar: SidecarStatus,
    pub last_exit: Option<LastExit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Starting,
    Idle,
    Working,
    /// It needs a person.
    Blocked,
    /// For a backoff or a rate limit to pass.
    Waiting,
    /// A plain command.
    Running,
    Stopped,
    Failed,
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hired {
    /// `worker` or `oracle`.
    pub kind: String,
    pub by: String,
    pub since: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SidecarStatus {
    pub state: State,
    pub restarts: u32,
    pub uptime_seconds: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastExit {
    pub ending: Ending,
    pub time: Timestamp,
    /// Its last lines, for an agent that is unwell.
    pub output: Vec<String>,
}

/// A process of an agent's whose parent has gone. It is killed when that agent next ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Orphan {
    pub pid: u32,
    pub agent: String,
    pub command: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Branch {
    Agent(String),
    Group { name: String, strategy: Strategy, children: Vec<Branch> },
}

/// As the CLI's own transcripts count them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    /// Not counting those read from the cache.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Tokens {
    /// What counts against a budget. Cached input is cheap, and grows with every call.
    pub fn charged(self) -> u64 {
        self.input + self.output
    }

    pub(crate) fn beyond(self, counted: Self) -> Self {
        self.combine(counted, u64::saturating_sub)
    }

    fn combine(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            input: by(self.input, other.input),
            cached: by(self.cached, other.cached),
            output: by(self.output, other.output),
        }
    }
}

impl std::ops::Add for Tokens {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl State {
    pub fn is_healthy(self) -> bool {
        matches!(self, Self::Idle | Self::Working | Self::Running)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Starting => "starting",
            Self::Idle => "idle",
            Self::Working => "working",
            Self::Blocked => "blocked",
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        })
    }
}
