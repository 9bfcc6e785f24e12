//! All that differs between the programs that an agent can be.

mod briefing;
mod claude;
mod command;
mod harmless;

use std::path::Path;
use std::sync::Arc;

use nbs_runtime::holder::Environment;

use crate::home::TeamId;
use crate::session::Screen;
use crate::spec::{AgentSpec, Cli, Program, TeamSpec};

pub trait Backend: Send + Sync {
    /// Whether the program is an assistant, with turns and a conversation.
    fn converses(&self) -> bool;

    /// How to start it. An assistant's backend may block, and may write to `occasion.dir`.
    fn plan(&self, occasion: &Occasion) -> anyhow::Result<Plan>;

    fn read(&self, _screen: &Screen) -> Reading {
        Reading::default()
    }

    /// Understands what the program gave to its hook.
    fn parse_hook(&self, _payload: &str) -> Option<Hook> {
        None
    }

    /// What the hook must print for the program to do this.
    fn answer_hook(&self, _hook: &Hook, _answer: Answer) -> String {
        String::new()
    }
}

pub struct Occasion<'a> {
    pub id: &'a TeamId,
    pub team: &'a TeamSpec,
    pub agent: &'a AgentSpec,
    /// The agent's own, private directory.
    pub dir: &'a Path,
    pub environment: &'a Environment,
    /// The one to resume, if it can be.
    pub conversation: Option<&'a str>,
}

pub struct Plan {
    pub program: String,
    pub args: Vec<String>,
    /// Inherited variables that would break it, or blind us.
    pub unset: &'static [&'static str],
    pub conversation: Option<Conversation>,
}

pub enum Conversation {
    New(String),
    Resumed(String),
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
    Working,
    /// It needs a person, for this reason.
    Blocked(String),
    /// Its turn ended in this error.
    Failed(String),
}

/// The box that a prompt is typed into.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Input {
    #[default]
    Absent,
    Empty,
    Draft(String),
}

#[derive(Debug)]
pub struct Hook {
    /// The CLI's name for the event.
    pub name: String,
    pub conversation: Option<String>,
    pub moment: Moment,
}

#[derive(Debug, PartialEq)]
pub enum Moment {
    /// A turn is about to start with this text.
    Prompt(String),
    BeforeTool {
        /// It is one of our commands that only read or post.
        is_harmless: bool,
    },
    AfterTool,
    Other,
}

pub enum Answer<'a> {
    /// Show this to the model.
    Context(&'a str),
    /// Drop the prompt, with no model call.
    Cancel(&'a str),
    /// Run the tool with no dialog, unless the user's own rules forbid it.
    Allow,
    /// Do not run the tool, and end the turn.
    Halt(&'a str),
}

pub fn of(program: &Program) -> Arc<dyn Backend> {
    match program {
        Program::Command(words) => Arc::new(command::Command(words.clone())),
        Program::Assistant(spec) => match spec.cli {
            Cli::Claude => Arc::new(claude::Claude(spec.clone())),
        },
    }
}

impl Program {
    pub fn backend_name(&self) -> &str {
        match self {
            Self::Command(_) => "command",
            Self::Assistant(spec) => match spec.cli {
                Cli::Claude => "claude",
            },
        }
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
