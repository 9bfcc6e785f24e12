//! What Claude Code's transcripts say of tokens and limits.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::backend::Logged;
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
