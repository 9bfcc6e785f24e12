//! What a script is asked and what it may answer, in terms that hold for every vendor.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub arrived: Instant,
    pub system: String,
    pub turns: Vec<Turn>,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// The request as sent, in the vendor's format.
    pub body: Value,
}

#[derive(Clone, Debug)]
pub struct Turn {
    pub role: Role,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A prompt, or context that the CLI or a hook added.
    User,
    /// The model's text, or the input of its tool call as JSON.
    Assistant,
    ToolResult,
}

impl Request {
    /// All that the model has not answered yet: prompts, context from hooks and tool results.
    pub fn new_text(&self) -> String {
        let texts: Vec<_> = self.new_turns().iter().map(|turn| turn.text.as_str()).collect();
        texts.join("\n")
    }

    /// The results of the tools that the model's last reply called.
    pub fn tool_results(&self) -> Vec<&str> {
        let results = self.new_turns().iter().filter(|turn| turn.role == Role::ToolResult);
        results.map(|turn| turn.text.as_str()).collect()
    }

    /// Whether any turn, old or new, contains `text`.
    pub fn contains(&self, text: &str) -> bool {
        self.turns.iter().any(|turn| turn.text.contains(text))
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|offered| offered == tool)
    }

    fn new_turns(&self) -> &[Turn] {
        self.turns.rsplit(|turn| turn.role == Role::Assistant).next().unwrap_or_default()
    }
}

/// One line for a failure message. The CLIs put pages of their own context around a prompt, so it
/// shows only the end of each new turn.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1?} ago, {} turns, new:", self.arrived.elapsed(), self.turns.len())?;
        for Turn { role, text } in self.new_turns() {
            let start = text.floor_char_boundary(text.len().saturating_sub(400));
            write!(f, " {role:?} {:?}", &text[start..])?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub enum Reply {
    /// Ends the turn.
    Text(String),
    /// Runs a command with the CLI's own shell tool.
    Shell(String),
    /// The same, in a way that the CLI's own rules ask about.
    Ask(String),
    /// Makes a file with the CLI's own edit tool.
    Write {
        path: std::path::PathBuf,
        text: String,
    },
    /// A subscription's limit, with the time of its reset.
    UsageLimit {
        until: jiff::Timestamp,
    },
    Tool {
        name: String,
        input: Value,
    },
    Error {
        status: u16,
        headers: Vec<(String, String)>,
    },
    /// Starts the stream, and ends the turn with `text` once the gate is released.
    Hang {
        until: Gate,
        text: String,
    },
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn shell(command: impl Into<String>) -> Self {
        Self::Shell(command.into())
    }

    pub fn tool(name: &str, input: Value) -> Self {
        Self::Tool { name: name.into(), input }
    }

    pub fn error(status: u16, headers: &[(&str, &str)]) -> Self {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Self::Error { status, headers }
    }

    pub fn hang(until: &Gate, text: impl Into<String>) -> Self {
        Self::Hang { until: until.clone(), text: text.into() }
    }
}

/// Holds replies back. Clones share one gate, which stays open once released.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<OnceLock<()>>);

impl Gate {
    pub fn release(&self) {
        self.0.get_or_init(|| ());
    }

    pub fn wait(&self) {
        self.0.wait();
    }
}
