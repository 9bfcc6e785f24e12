//! Anthropic's streaming Messages API, as Claude Code speaks it.

use std::time::Instant;

use serde_json::{Value, json};

use super::{Dialect, INPUT_TOKENS, OUTPUT_TOKENS, Request, Role, Turn};

/// Words of the side requests that reuse the conversation, tools and all: for a suggested prompt,
/// a recap and a compaction.
const SIDE_PROMPTS: [&str; 3] =
    ["SUGGESTION MODE", "The user stepped away", "CRITICAL: Respond with TEXT ONLY"];

pub struct Anthropic;

impl Dialect for Anthropic {
    fn serves(&self, path: &str) -> bool {
        path == "/v1/messages"
    }

    fn parse(&self, body: Value) -> Request {
        Request {
            arrived: Instant::now(),
            system: text_of(&body["system"]),
            turns: items(&body["messages"]).iter().flat_map(turns_of).collect(),
            tools: items(&body["tools"]).iter().map(|tool| text_of(&tool["name"])).collect(),
            body,
        }
    }

    fn is_side_request(&self, request: &Request) -> bool {
        let prompt = request.new_text();
        (!request.offers(self.shell_tool()) && !request.offers("mcp__nbs__recall"))
            || SIDE_PROMPTS.iter().any(|side| prompt.contains(side))
    }

    fn shell_tool(&self) -> &'static str {
        "Bash"
    }

    fn shell_input(&self, command: &str) -> Value {
        json!({"command": command})
    }

    fn write_call(&self, path: &std::path::Path, text: &str) -> String {
        self.tool_call("Write", &json!({"file_path": path, "content": text}))
    }

    fn usage_limit(&self, until: jiff::Timestamp) -> (Vec<(String, String)>, Value) {
        let reset = (until.as_second() + 1).to_string();
        let headers =
            [("status", "rejected"), ("reset", &reset), ("representative-claim", "five_hour")];
        let headers = headers
            .map(|(name, value)| (format!("anthropic-ratelimit-unified-{name}"), value.into()));
        (headers.into(), self.error(429))
    }

    fn opening(&self, request: &Request) -> String {
        event(json!({"type": "message_start", "message": {
            "id": unique_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": request.body["model"],
            "content": [],
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0},
        }}))
    }

    fn text(&self, text: &str) -> String {
        let block = json!({"type": "text", "text": ""});
        final_block(block, json!({"type": "text_delta", "text": text}), "end_turn")
    }

    fn tool_call(&self, name: &str, input: &Value) -> String {
        let block =
            json!({"type": "tool_use", "id": unique_id("toolu"), "name": name, "input": {}});
        let delta = json!({"type": "input_json_delta", "partial_json": input.to_string()});
        final_block(block, delta, "tool_use")
    }

    fn error(&self, status: u16) -> Value {
        let kind = match status {
            400 => "invalid_request_error",
            401 => "authentication_error",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            _ => "api_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": "scripted failure"}})
    }
}

/// A turn for each block of a message.
fn turns_of(message: &Value) -> Vec<Turn> {
    let role = if message["role"] == "assistant" { Role::Assistant } else { Role::User };
    let turn_of = |block: &Value| match block["type"].as_str() {
        Some("tool_result") => Turn { role: Role::ToolResult, text: text_of(&block["content"]) },
        Some("tool_use") => Turn { role, text: block["input"].to_string() },
        _ => Turn { role, text: text_of(block) },
    };
    match &message["content"] {
        Value::Array(blocks) => blocks.iter().map(turn_of).collect(),
        text => vec![turn_of(text)],
    }
}

/// Content is a string, a block or a list of blocks.
pub(super) fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        block => block["text"].as_str().unwrap_or_default().to_owned(),
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn final_block(block: Value, delta: Value, stop_reason: &str) -> String {
    let events = [
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({
            "type": "message_delta",
            "delta": {"stop_reason": stop_reason},
            "usage": {"output_tokens": OUTPUT_TOKENS},
        }),
        json!({"type": "message_stop"}),
    ];
    events.map(event).concat()
}

pub(super) fn event(data: Value) -> String {
    format!("event: {}\ndata: {data}\n\n", text_of(&data["type"]))
}

/// Claude Code merges messages that share an id.
fn unique_id(prefix: &str) -> String {
    format!("{prefix}_{:016x}", fastrand::u64(..))
}
