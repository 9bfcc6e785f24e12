//! What the CLIs give their hooks, and take from them. They follow one format, each with
//! fields of its own.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub struct Payload {
    pub hook_event_name: String,
    pub session_id: String,
    #[serde(default)]
    pub cwd: PathBuf,
    pub turn_id: Option<String>,
    /// In a Codex subagent's events, this is the subagent's.
    pub transcript_path: Option<PathBuf>,
    #[serde(default)]
    pub prompt: String,
    /// Why a session starts.
    #[serde(default)]
    pub source: String,
    /// Of a compaction: `auto` or `manual`.
    #[serde(default)]
    pub trigger: String,
    /// Gemini's last words in a turn.
    #[serde(default)]
    pub prompt_response: String,
    #[serde(default)]
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Value,
    #[serde(default)]
    pub tool_response: Value,
    /// Only a subagent's events have it, and not Gemini's.
    pub agent_id: Option<String>,
}

impl Payload {
    /// The file that this argument of the tool names.
    pub fn file_in(&self, argument: &str) -> Vec<PathBuf> {
        Vec::from_iter(self.tool_input[argument].as_str().map(|file| self.cwd.join(file)))
    }
}

/// The answer that shows this to the model.
pub fn context(event: &str, text: &str) -> Value {
    json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}})
}

/// The answer that keeps a prompt from starting a turn, or a turn from ending.
pub fn block(reason: &str) -> Value {
    json!({"decision": "block", "reason": reason})
}
