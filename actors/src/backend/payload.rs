//! What the CLIs give their hooks. They follow one format, each with fields of its own.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Payload {
    pub hook_event_name: String,
    pub session_id: String,
    pub turn_id: Option<String>,
    /// In a Codex subagent's events, this is the subagent's.
    pub transcript_path: Option<PathBuf>,
    #[serde(default)]
    pub prompt: String,
    #[serde(default)]
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Value,
    #[serde(default)]
    pub tool_response: Value,
    /// Only a subagent's events have it, and not Gemini's.
    pub agent_id: Option<String>,
}
