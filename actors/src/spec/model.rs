//! A checked spec. It names no file that must be read again, so the runtime can keep a copy.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nbs_runtime::ssh::Host;
use nbs_runtime::supervisor::{Intensity, Restart, Strategy};
use nbs_store::accounts::WorkspaceId;
use serde::{Deserialize, Serialize};

use super::{Assignment, Description, Outpost, Staffing};

/// The agent of this name is the one to turn to. In a team without one, the first is.
pub const LEADER: &str = "supervisor";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TeamSpec {
    /// The tag; the chat is `.nbs/chat/<name>.chat`.
    pub name: String,
    /// The text of the goal file.
    pub goal: Option<String>,
    /// The handle of the person in charge.
    pub operator: String,
    /// The supervisor at the top, whose name is `team:<name>`.
    pub top: GroupSpec,
    /// In the order of the file.
    pub agents: Vec<AgentSpec>,
    /// For all the agents together.
    pub token_budget: Option<u64>,
    /// A command to run whenever the operator is needed; never empty.
    pub on_attention: Option<Vec<String>>,
    /// How long a team with a goal may be idle before it is nudged.
    pub nudge_after: Duration,
    /// Those of `agents` that joined the running team. No file names them, and nor does `top`.
    #[serde(default)]
    pub guests: Vec<String>,
    /// Set if it is run for a team on another machine.
    #[serde(default)]
    pub outpost: Option<Outpost>,
    #[serde(default)]
    pub staffing: Staffing,
    /// Whose people see it, and whose identities its agents have.
    #[serde(default)]
    pub workspace: WorkspaceId,
    /// The id or slug that the file gives, until `settle_workspace` has looked it up.
    #[serde(skip)]
    pub named_workspace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupSpec {
    pub name: String,
    pub strategy: Strategy,
    /// How many restarts its children may have between them before the group gives up.
    pub intensity: Option<Intensity>,
    /// What happens to the group when it gives up.
    pub recovery: Recovery,
    /// In start order.
    pub children: Vec<ChildSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChildSpec {
    Agent(String),
    Group(GroupSpec),
}

/// When an agent or a group is restarted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    pub restart: Restart,
    pub max_restarts: u32,
    pub period: Duration,
    pub backoff: Duration,
    pub cool_off: Duration,
    pub escalate: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentSpec {
    pub name: String,
    pub process: ProcessSpec,
    pub recovery: Recovery,
    /// The time between TERM and KILL.
    pub shutdown: Duration,
    /// Agents that start before this one and stop after it. Groups are expanded.
    pub after: Vec<String>,
    /// The first prompt of a new conversation.
    pub prompt: Option<String>,
    /// Whether a plain command has a notice typed to it when it has mail.
    pub notify: bool,
    pub care: Care,
    /// Only workers and oracles have one.
    #[serde(default)]
    pub assignment: Option<Assignment>,
}

/// How an assistant is woken and watched. A change needs no restart.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Care {
    pub wake: Wake,
    /// How long talk that names nobody waits for more, so that one model call takes it all.
    pub batch: Duration,
    /// How long it may work without adding to its conversation.
    pub stall_timeout: Duration,
    pub token_budget: Option<u64>,
}

/// What starts a turn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wake {
    All,
    /// Only mentions, people's posts and pressing bus events. The rest comes along with those.
    Mentions,
    Never,
}

impl TeamSpec {
    /// The operator's handle, and then the agents'.
    pub fn members(&self) -> impl Iterator<Item = &str> + Clone {
        [self.operator.as_str()].into_iter().chain(self.mates())
    }

    /// The agents, with those of the team that this is an outpost of.
    pub fn mates(&self) -> impl Iterator<Item = &str> + Clone {
        let elsewhere = self.outpost.iter().flat_map(|outpost| &outpost.mates);
        self.agents.iter().map(|agent| &agent.name).chain(elsewhere).map(String::as_str)
    }
}

impl Care {
    pub const DEFAULT: Self = Self {
        wake: Wake::All,
        batch: Duration::from_secs(15),
        stall_timeout: Duration::from_mins(30),
        token_budget: None,
    };
}

/// The part of an agent's spec that cannot change without a restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessSpec {
    pub program: Program,
    /// Added to the program's own arguments.
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Absolute, unless it is on a `host`, where it may start from the home directory.
    pub cwd: PathBuf,
    /// The machine that runs it, if not this one.
    #[serde(default)]
    pub host: Option<Host>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    /// Any program and its arguments; never empty.
    Command(Vec<String>),
    Assistant(AssistantSpec),
}

/// A coding agent's CLI, and how it is set up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssistantSpec {
    pub cli: Cli,
    /// The text of the role prompt.
    pub role: Option<String>,
    pub model: Option<String>,
    pub permissions: Permissions,
    pub trust_project: bool,
    /// It has a lasting identity, and `cwd` is in its git worktree once `up` has made that.
    #[serde(default)]
    pub has_studio: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cli {
    Described(Arc<Description>),
    Claude,
    Codex,
    Gemini,
}

impl Cli {
    /// As a spec's `backend` gives it.
    pub fn name(&self) -> &str {
        match self {
            Self::Described(description) => &description.name,
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }
}

/// From the narrowest to the widest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permissions {
    #[default]
    Ask,
    Auto,
    Dangerous,
}
