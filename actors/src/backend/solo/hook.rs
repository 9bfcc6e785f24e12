//! The events of a session outside a team, and the answers to them.

use std::path::PathBuf;

use crate::backend::claude::unwrapped;
use crate::backend::payload::{self, Payload};
use crate::spec::Cli;

/// Claude Code and Codex cut what is longer.
const MAX_CONTEXT: usize = 10_000;
/// How Gemini reports a turn that ended in an API error.
const NO_RESPONSE: &str = "[no response text]";

/// One call of a hook.
pub struct Call {
    pub event: Event,
    pub conversation: String,
    pub cwd: PathBuf,
    cli: Cli,
    name: String,
}

#[derive(Debug, PartialEq)]
pub enum Event {
    Start(Start),
    BeforeCompaction { is_automatic: bool },
    Prompt(String),
    Stop,
    Failure,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    New,
    Resumed,
    Cleared,
    Compacted,
}

impl Call {
    /// `None` for a subagent's events, and for those of no interest.
    pub fn parse(cli: &Cli, payload: &[u8]) -> Option<Self> {
        let payload: Payload = serde_json::from_slice(payload).ok()?;
        let event = match payload.hook_event_name.as_str() {
            _ if payload.agent_id.is_some() || payload.session_id.is_empty() => return None,
            "SessionStart" => Event::Start(match payload.source.as_str() {
                "resume" => Start::Resumed,
                "clear" => Start::Cleared,
                "compact" => Start::Compacted,
                _ => Start::New,
            }),
            // Not Gemini's PreCompress, which comes before every model call.
            "PreCompact" => Event::BeforeCompaction { is_automatic: payload.trigger == "auto" },
            "UserPromptSubmit" | "BeforeAgent" => Event::Prompt(unwrapped(payload.prompt)),
            "AfterAgent" if payload.prompt_response == NO_RESPONSE => Event::Failure,
            "StopFailure" => Event::Failure,
            "Stop" | "AfterAgent" => Event::Stop,
            _ => return None,
        };
        let Payload { session_id: conversation, cwd, hook_event_name: name, .. } = payload;
        Some(Self { event, conversation, cwd, cli: cli.clone(), name })
    }

    /// Whether a launch by `sb` has put the briefing in a file, which outlasts any start.
    pub fn is_briefed_by_launch(&self) -> bool {
        self.cli != Cli::Codex
    }

    /// Whether the CLI would ignore an answer.
    pub fn is_deaf(&self) -> bool {
        self.cli == Cli::Gemini && self.event == Event::Start(Start::Cleared)
    }

    /// Whether an answer of this many bytes stays in the conversation, and whole.
    pub fn keeps(&self, length: usize) -> bool {
        match self.cli {
            Cli::Gemini => !matches!(self.event, Event::Start(_)),
            _ => length <= MAX_CONTEXT,
        }
    }

    /// What the hook prints for the model to read this. At a stop, the turn then goes on.
    pub fn tell(&self, text: &str) -> Option<String> {
        match self.event {
            _ if text.is_empty() => None,
            Event::Start(_) | Event::Prompt(_) => {
                Some(payload::context(&self.name, text).to_string())
            }
            // It would show a refusal as an error, and give it to the model twice.
            Event::Stop if self.cli == Cli::Claude => {
                Some(payload::context(&self.name, text).to_string())
            }
            Event::Stop => Some(payload::block(text).to_string()),
            // Only Claude Code passes it on, to the model that writes the summary.
            Event::BeforeCompaction { .. } => (self.cli == Cli::Claude).then(|| text.into()),
            Event::Failure => None,
        }
    }

    /// What the hook prints to drop a prompt, with no model call.
    pub fn cancel(&self, why: &str) -> String {
        payload::block(why).to_string()
    }
}
