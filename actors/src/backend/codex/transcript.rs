//! What Codex's transcripts say of prompts, tools, tokens and limits.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;

use crate::backend::Logged;
use crate::backend::calls::{self, Step};
use crate::status::Tokens;

#[derive(Deserialize)]
struct Line {
    payload: Payload,
}

/// The parts of interest, of every kind of line.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    r#type: String,
    call_id: String,
    item: Option<Item>,
    /// The total so far, across resumes.
    thread_token_usage: Option<Usage>,
    rate_limits: Option<Limits>,
}

#[derive(Deserialize)]
struct Item {
    r#type: String,
}

#[derive(Deserialize)]
struct Usage {
    /// Includes the cached ones.
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

#[derive(Deserialize)]
struct Limits {
    primary: Option<Window>,
    secondary: Option<Window>,
}

#[derive(Deserialize)]
struct Window {
    used_percent: f64,
    resets_at: Option<i64>,
}

pub fn parse(line: &[u8]) -> Option<Logged> {
    let payload = payload_of(line)?;
    if let Some(usage) = payload.thread_token_usage {
        let tokens = Tokens {
            input: usage.input_tokens.saturating_sub(usage.cached_input_tokens),
            cached: usage.cached_input_tokens,
            output: usage.output_tokens,
        };
        return Some(Logged::Usage { id: "total".into(), tokens });
    }
    let Limits { primary, secondary } = payload.rate_limits?;
    let used_up = primary.into_iter().chain(secondary).filter(|it| it.used_percent >= 100.0);
    let reset = used_up.filter_map(|window| window.resets_at).max()?;
    Timestamp::from_second(reset).ok().map(Logged::LimitedUntil)
}

/// One that has none could be resumed, but would never be given its first prompt.
pub fn has_prompt(home: &Path, id: &str) -> bool {
    let entries =
        |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
    let days = entries(home.join("sessions")).flat_map(entries).flat_map(entries);
    let ending = format!("-{id}.jsonl");
    (days.flat_map(entries).filter(|path| path.to_string_lossy().ends_with(&ending)))
        .filter_map(|path| File::open(path).ok())
        .flat_map(payloads)
        .any(|payload| payload.item.is_some_and(|item| item.r#type == "UserMessage"))
}

/// No hook follows a command that is left running in the background.
pub fn is_in_tool(transcript: &Path) -> io::Result<bool> {
    calls::is_any_open(transcript, |line| {
        let Payload { r#type, call_id, .. } = payload_of(line)?;
        match r#type.as_str() {
            "task_started" => Some(Step::NewTurn),
            "function_call" | "custom_tool_call" => Some(Step::Call(call_id)),
            "function_call_output" | "custom_tool_call_output" => Some(Step::Result(call_id)),
            _ => None,
        }
    })
}

fn payloads(file: File) -> impl Iterator<Item = Payload> {
    BufReader::new(file).split(b'\n').map_while(Result::ok).filter_map(|line| payload_of(&line))
}

fn payload_of(line: &[u8]) -> Option<Payload> {
    serde_json::from_slice(line).ok().map(|line: Line| line.payload)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_limit_lasts_until_every_full_window_has_reset() {
        for (short, long, reset) in [(100, 40, Some(1)), (100, 100, Some(2)), (99, 40, None)] {
            let line = json!({"payload": {"type": "token_count", "rate_limits": {
                "primary": {"used_percent": short, "resets_at": 1},
                "secondary": {"used_percent": long, "resets_at": 2},
            }}});
            let expected = reset.map(|at| Logged::LimitedUntil(Timestamp::constant(at, 0)));
            assert_eq!(parse(line.to_string().as_bytes()), expected);
        }
    }
}
