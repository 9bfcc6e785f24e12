//! What Claude Code's transcripts say of tokens, limits and tools.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use crate::backend::Logged;
use crate::backend::calls::Step;
use crate::status::Tokens;

/// It carries on by itself after most limits, some time within this of the reset.
const OWN_RETRY: SignedDuration = SignedDuration::from_mins(3);

/// A reply has a line for each of its blocks, and each repeats its id and its usage.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    message: Reply,
    api_error: Option<String>,
    quota_limits: Option<Limits>,
}

#[derive(Deserialize)]
struct Reply {
    id: String,
    usage: Usage,
}

#[derive(Deserialize)]
struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Limits {
    resets_at: Option<i64>,
}

pub fn parse(line: &[u8]) -> Option<Logged> {
    let Line { message: Reply { id, usage }, api_error, quota_limits } =
        serde_json::from_slice(line).ok()?;
    if api_error.as_deref() == Some("usage_limit_reached") {
        let reset = Timestamp::from_second(quota_limits?.resets_at?).ok()?;
        return Some(Logged::LimitedUntil(reset.checked_add(OWN_RETRY).ok()?));
    }
    let tokens = Tokens {
        input: usage.input_tokens + usage.cache_creation_input_tokens.unwrap_or(0),
        cached: usage.cache_read_input_tokens.unwrap_or(0),
        output: usage.output_tokens,
    };
    Some(Logged::Usage { id, tokens })
}

pub fn steps(line: &[u8]) -> Vec<Step> {
    let line: Value = serde_json::from_slice(line).unwrap_or_default();
    let step = |block: &Value| match block["type"].as_str()? {
        "tool_use" => Some(Step::Call(block["id"].as_str()?.into())),
        "tool_result" => Some(Step::Result(block["tool_use_id"].as_str()?.into())),
        _ => None,
    };
    match &line["message"]["content"] {
        Value::Array(blocks) => blocks.iter().filter_map(step).collect(),
        Value::String(_prompt) => vec![Step::NewTurn],
        _ => Vec::new(),
    }
}
