//! All that differs between the programs that an agent can be.

mod briefing;
mod calls;
mod claude;
mod codex;
mod command;
mod described;
mod gemini;
mod harmless;
mod payload;
pub mod solo;
pub mod stream;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use nbs_runtime::holder::Environment;

pub use described::UNREAD_BRIEFING;

use crate::home::TeamId;
use crate::protocol::Verdict;
use crate::session::Screen;
use crate::spec::{AgentSpec, AssistantSpec, Cli, Program, TeamSpec};
use crate::status::Tokens;

/// Under `auto`, the shell is free but for what reaches beyond the project for good.
const AUTO_DENIED: &[&str] = &[
    "sudo",
    "su",
    "doas",
    "git push",
    "ssh",
    "scp",
    "npm publish",
    "cargo publish",
    "shutdown",
    "reboot",
];

const HOOK: &str = r#"exec "$NBS_HOME/run/bin/nbs" hook"#;

pub trait Backend: Send + Sync {
    /// Whether the program is an assistant, with turns and a conversation.
    fn converses(&self) -> bool;

    /// How to start it. An assistant's backend may block, and may write to `occasion.dir`.
    fn plan(&self, occasion: &Occasion) -> anyhow::Result<Plan>;

    fn read(&self, _screen: &Screen) -> Reading {
        Reading::default()
    }

    /// When a limit ends, if the message of an [`Activity::Failed`] says so.
    fn stated_reset(&self, _failure: &str, _now: Timestamp) -> Option<Timestamp> {
        None
    }

    /// Without hooks to carry its mail, it is told to fetch it.
    fn has_hooks(&self) -> bool {
        true
    }

    /// The keys that put a notice in its input box. The last space keeps Enter from completing
    /// a word.
    fn paste(&self, notice: &str) -> Vec<u8> {
        format!("\x1b[200~{notice} \x1b[201~").into()
    }

    /// Understands what the program gave to its hook.
    fn parse_hook(&self, _payload: &str) -> Option<Hook> {
        None
    }

    /// What the hook must print for the program to do this.
    fn answer_hook(&self, _hook: &Hook, _answer: Answer) -> String {
        String::new()
    }

    /// Whether an [`Answer::Halt`] ends the turn. If not, the hook is kept waiting while Escape does.
    fn can_halt(&self) -> bool {
        true
    }

    /// The keys that give this verdict on the dialog of an [`Activity::Asking`].
    fn keys_for(&self, _verdict: Verdict) -> &'static [u8] {
        &[]
    }

    /// The files that record a conversation, given the one that its hooks name.
    fn transcripts(&self, named: &Path) -> Vec<PathBuf> {
        vec![named.into()]
    }

    /// Whether a tool is running. May block.
    fn is_in_tool(&self, _transcript: &Path) -> bool {
        false
    }

    /// Whether the mail of a turn that ended in an API error stays in the conversation.
    fn keeps_failed_turns(&self) -> bool {
        false
    }

    /// Understands one line of a transcript, if it is of interest.
    fn parse_transcript(&self, _line: &[u8]) -> Option<Logged> {
        None
    }
}

pub struct Occasion<'a> {
    pub id: &'a TeamId,
    pub team: &'a TeamSpec,
    pub agent: &'a AgentSpec,
    /// The agent's own, private directory.
    pub dir: &'a Path,
    /// The directory with our tools, `nbs` among them.
    pub tools: &'a Path,
    pub environment: &'a Environment,
    /// The variables that its tools need in order to find ours, and their team.
    pub exports: &'a [(&'static str, OsString)],
    /// The end of its briefing, if it has a lasting identity.
    pub identity: &'a str,
    pub past: Option<Past<'a>>,
}

/// The conversation to resume.
#[derive(Clone, Copy)]
pub struct Past<'a> {
    pub id: &'a str,
    /// One that has had a whole turn must be resumed, or fail trying. Any other may have been
    /// killed before it was saved, and is resumed only if the CLI's files show that it can be.
    pub is_established: bool,
}

pub struct Plan {
    pub program: String,
    pub args: Vec<String>,
    /// Inherited variables that would break it, or blind us.
    pub unset: &'static [&'static str],
    pub set: Vec<(String, OsString)>,
    pub conversation: Option<Conversation>,
}

pub enum Conversation {
    /// With its id, unless the CLI chooses that and tells its hooks.
    New(Option<String>),
    Resumed,
}

/// What a screen shows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub activity: Activity,
    pub input: Input,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Activity {
    /// It has not said.
    #[default]
    Silent,
    /// A plain command.
    Running,
    Idle,
    /// It is idle after an interrupt, and has dropped that whole turn from its conversation.
    Undone,
    Working,
    /// It is working, but waits to repeat a request that failed.
    Retrying(String),
    /// A dialog asks for permission to do this once.
    Asking(String),
    /// It needs a person for anything else.
    Blocked(String),
    /// Its turn ended because its login was refused, which only a person can mend.
    LoggedOut(String),
    /// Its turn ended in this error, which may pass.
    Failed(String),
}

/// The box that a prompt is typed into.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Input {
    #[default]
    Absent,
    Empty,
    Draft(String),
    /// A limit has put a dialog in its place. The CLI is restarted when it is time to try again.
    BehindLimit,
}

#[derive(Debug)]
pub struct Hook {
    /// The CLI's name for the event.
    pub name: String,
    pub conversation: Option<String>,
    pub transcript: Option<PathBuf>,
    /// From a CLI in which cancelling a prompt that joins a turn would end that turn.
    pub turn: Option<String>,
    pub moment: Moment,
    /// The files that its tool changes, if that is one of the CLI's own for editing.
    pub edits: Vec<PathBuf>,
}

#[derive(Debug, PartialEq)]
pub enum Moment {
    /// A turn is about to start with this text.
    Prompt(String),
    BeforeTool(Tool),
    AfterTool,
    /// Mail given to a subagent would end with it.
    AfterSubagentTool,
    /// Mail given with an error would be dropped.
    AfterFailedTool,
    /// A [`Tool::Delegation`] is over.
    AfterDelegation,
    /// A subagent has begun, and its tokens will be in this transcript.
    Subagent(PathBuf),
    /// The CLI has dropped what its hooks gave to the model, mail included.
    Forgot,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    /// One of ours that only reads or posts, and needs no permission.
    Harmless,
    /// Any other use of the chat.
    Talk,
    Work,
    /// Work for a subagent whose hooks cannot be told from the agent's own.
    Delegation,
}

/// What a CLI has written in its transcript.
#[derive(Debug, PartialEq)]
pub enum Logged {
    /// Replaces the last one, if that had the same id.
    Usage { id: String, tokens: Tokens },
    /// A usage limit has been reached. The CLI will not carry on by itself after this time.
    LimitedUntil(Timestamp),
}

pub enum Answer<'a> {
    /// Show this to the model.
    Context(&'a str),
    /// Drop the prompt, with no model call.
    Cancel(&'a str),
    /// Run the tool with no dialog, unless the user's own rules forbid it.
    Allow,
    /// Do not run the tool, and tell the model why.
    Refuse(&'a str),
    /// Do not run the tool, and end the turn.
    Halt(&'a str),
}

pub fn of(program: &Program) -> Arc<dyn Backend> {
    match program {
        Program::Command(words) => Arc::new(command::Command(words.clone())),
        Program::Assistant(spec) => match &spec.cli {
            Cli::Described(cli) => {
                Arc::new(described::Described { cli: Arc::clone(cli), spec: spec.clone() })
            }
            Cli::Claude => Arc::new(claude::Claude(spec.clone())),
            Cli::Codex => Arc::new(codex::Codex(spec.clone())),
            Cli::Gemini => Arc::new(gemini::Gemini(spec.clone())),
        },
    }
}

impl Program {
    pub fn assistant(&self) -> Option<&AssistantSpec> {
        match self {
            Self::Command(_) => None,
            Self::Assistant(spec) => Some(spec),
        }
    }

    pub fn assistant_mut(&mut self) -> Option<&mut AssistantSpec> {
        match self {
            Self::Command(_) => None,
            Self::Assistant(spec) => Some(spec),
        }
    }

    pub fn backend_name(&self) -> &str {
        match self {
            Self::Command(_) => "command",
            Self::Assistant(spec) => match &spec.cli {
                Cli::Described(cli) => &cli.name,
                Cli::Claude => "claude",
                Cli::Codex => "codex",
                Cli::Gemini => "gemini",
            },
        }
    }
}

impl Activity {
    /// Whether a turn is under way and Escape would end it.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Working | Self::Retrying(_))
    }

    /// Whether a prompt would start a turn.
    pub fn is_at_rest(&self) -> bool {
        matches!(self, Self::Idle | Self::Undone | Self::Failed(_))
    }
}

impl Occasion<'_> {
    /// A variable as the agent will see it.
    fn variable(&self, name: &str) -> Option<&Path> {
        let own = self.agent.process.env.get(name).map(Path::new);
        own.or(self.environment.get(name).map(Path::new))
            .filter(|value| !value.as_os_str().is_empty())
    }
}
