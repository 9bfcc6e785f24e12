//! OpenAI's streaming Responses API, as Codex speaks it.

use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};

use super::anthropic::{event, text_of};
use super::{ADDRESS, Dialect, INPUT_TOKENS, OUTPUT_TOKENS, Request, Role, Turn};

const RESPONSES: &str = "/v1/responses";
/// Words of the request for a title, which may offer tools too.
const TITLE_PROMPT: &str = "Do not answer the request.";
/// The longest that Codex waits for a command before it leaves it running in the background.
const YIELD_MILLIS: u32 = 30_000;

pub struct OpenAi;

impl Dialect for OpenAi {
    fn serves(&self, path: &str) -> bool {
        path == RESPONSES
    }

    fn preliminary(&self, path: &str, body: &[u8]) -> Option<(u16, Value)> {
        match path {
            // It tries a WebSocket first, and after this answer posts instead.
            RESPONSES if body.is_empty() => Some((426, Value::Null)),
            // A ChatGPT login is given up without this.
            "/backend-api/wham/accounts/check" => Some((
                200,
                json!({"accounts": [{
                    "id": "acct",
                    "workspace_backend_origin": format!("https://{ADDRESS}"),
                    "account_routing_override": "NO_CONSTRAINT",
                }]}),
            )),
            _ => None,
        }
    }

    fn parse(&self, body: Value) -> Request {
        let items = |key: &str| body[key].as_array().into_iter().flatten();
        Request {
            arrived: Instant::now(),
            system: text_of(&body["instructions"]),
            turns: items("input").map(turn_of).collect(),
            tools: items("tools").map(|tool| text_of(&tool["name"])).collect(),
            body,
        }
    }

    fn is_side_request(&self, request: &Request) -> bool {
        is_compaction(request) || request.new_text().contains(TITLE_PROMPT)
    }

    fn shell_tool(&self) -> &'static str {
        "exec_command"
    }

    fn shell_input(&self, command: &str) -> Value {
        json!({"cmd": command, "yield_time_ms": YIELD_MILLIS})
    }

    fn asking_input(&self, command: &str) -> Value {
        json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "May I?"})
    }

    fn write_call(&self, path: &Path, text: &str) -> String {
        let added: String = text.lines().map(|line| format!("+{line}\n")).collect();
        let patch =
            format!("*** Begin Patch\n*** Add File: {}\n{added}*** End Patch", path.display());
        last_item(
            json!({"type": "custom_tool_call", "call_id": unique_id(), "name": "apply_patch", "input": patch}),
        )
    }

    fn usage_limit(&self, until: jiff::Timestamp) -> (Vec<(String, String)>, Value) {
        let reset = until.as_second() + 1;
        let headers = [("used-percent", 100), ("window-minutes", 300), ("reset-at", reset)]
            .map(|(name, value)| (format!("x-codex-primary-{name}"), value.to_string()));
        let error = json!({"type": "usage_limit_reached", "plan_type": "plus", "resets_at": reset});
        (headers.into(), json!({"error": error}))
    }

    fn opening(&self, request: &Request) -> String {
        let created = event(json!({"type": "response.created", "response": {"id": unique_id()}}));
        match is_compaction(request) {
            true => created + &item(json!({"type": "compaction", "encrypted_content": "x"})),
            false => created,
        }
    }

    fn text(&self, text: &str) -> String {
        let content = [json!({"type": "output_text", "text": text})];
        last_item(
            json!({"type": "message", "id": unique_id(), "role": "assistant", "content": content}),
        )
    }

    /// A name may have a namespace, as in `mcp__nbs__chat_send`.
    fn tool_call(&self, name: &str, input: &Value) -> String {
        let (namespace, name) = name.rsplit_once("__").map_or((None, name), |(a, b)| (Some(a), b));
        last_item(json!({
            "type": "function_call",
            "call_id": unique_id(),
            "namespace": namespace,
            "name": name,
            "arguments": input.to_string(),
        }))
    }

    fn error(&self, _status: u16) -> Value {
        json!({"error": {"message": "scripted failure"}})
    }
}

fn is_compaction(request: &Request) -> bool {
    let last = request.body["input"].as_array().and_then(|items| items.last());
    last.is_some_and(|item| item["type"] == "compaction_trigger")
}

fn turn_of(item: &Value) -> Turn {
    let (role, content) = match item["type"].as_str().unwrap_or_default() {
        "function_call" => (Role::Assistant, "arguments"),
        "custom_tool_call" => (Role::Assistant, "input"),
        "compaction" => (Role::Assistant, "encrypted_content"),
        "function_call_output" | "custom_tool_call_output" => (Role::ToolResult, "output"),
        _ if item["role"] == "assistant" => (Role::Assistant, "content"),
        _ => (Role::User, "content"),
    };
    Turn { role, text: text_of(&item[content]) }
}

fn last_item(last: Value) -> String {
    let usage = json!({
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    let response = json!({"id": unique_id(), "usage": usage});
    item(last) + &event(json!({"type": "response.completed", "response": response}))
}

fn item(item: Value) -> String {
    event(json!({"type": "response.output_item.done", "item": item}))
}

fn unique_id() -> String {
    format!("id_{:016x}", fastrand::u64(..))
}
