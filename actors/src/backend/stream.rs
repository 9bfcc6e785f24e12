//! One turn of a CLI with no terminal and no past, as `sb chat` runs it: the whole conversation
//! goes in on standard input, and what happens comes out as lines of JSON.

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::bail;
use serde_json::Value;

use super::payload::Payload;
use super::solo::{Invocation, Launch};
use super::{claude, codex, gemini};
use crate::spec::Cli;
use crate::status::Tokens;

/// Which of its own tools the CLI offers the model. Our MCP server's are always there.
#[derive(Clone, Copy, PartialEq)]
pub enum OwnTools {
    None,
    /// Under the user's settings for it. What those would ask about is refused.
    Usual,
}

pub struct Turn<'a> {
    pub launch: Launch<'a>,
    pub tools: OwnTools,
    /// A command that runs before each tool, and stops it with exit code 2.
    pub guard: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// More of the reply.
    Text(String),
    /// What follows is another part of the reply.
    Break,
    /// The last part again, whole. It is news only if that did not come in pieces.
    Whole(String),
    Call {
        tool: String,
        input: Value,
    },
    Result(String),
    Done(Tokens),
    Failed(String),
}

impl Turn<'_> {
    pub fn plan(&self, cli: &Cli) -> anyhow::Result<Invocation> {
        match cli {
            Cli::Claude => claude::stream::plan(self),
            Cli::Codex => codex::stream::plan(self),
            Cli::Gemini => gemini::stream::plan(self),
            Cli::Described(cli) => bail!("only a team can run `{}`", cli.name),
        }
    }
}

/// What a line of the CLI's output says.
pub fn steps(cli: &Cli, line: &[u8]) -> Vec<Step> {
    let Ok(event) = serde_json::from_slice(line) else { return Vec::new() };
    match cli {
        Cli::Claude => claude::stream::steps(&event),
        Cli::Codex => codex::stream::steps(&event),
        Cli::Gemini => gemini::stream::steps(&event),
        Cli::Described(_) => Vec::new(),
    }
}

/// The prompt, such that the CLI does nothing with it but pass it on. For `@path`, Claude Code and
/// Gemini CLI attach that file, whoever wrote it and even with no tools.
pub fn disarmed<'a>(cli: &Cli, prompt: &'a str) -> Cow<'a, str> {
    if *cli == Cli::Codex || !prompt.contains('@') {
        return prompt.into();
    }
    let escaped = prompt.replace('@', "\\@");
    format!("[nbs] A backslash has been put before each at sign. Read past it.\n{escaped}").into()
}

/// The files that the call in a guard's input would change.
pub fn edits(cli: &Cli, payload: &[u8]) -> anyhow::Result<Vec<PathBuf>> {
    let payload: Payload = serde_json::from_slice(payload)?;
    Ok(match cli {
        Cli::Claude => claude::edits(&payload),
        Cli::Codex => codex::patched_files(&payload),
        Cli::Gemini => gemini::edits(&payload),
        Cli::Described(_) => Vec::new(),
    })
}

/// Of a string, or of a list of content blocks.
pub fn text_of(content: &Value) -> String {
    match content {
        Value::Array(blocks) => {
            blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
        }
        other => other.as_str().unwrap_or_default().into(),
    }
}

pub(super) fn count(number: &Value) -> u64 {
    number.as_u64().unwrap_or(0)
}
