//! Google's `generateContent` API, as Gemini CLI speaks it with an API key.

use std::time::Instant;

use serde_json::{Value, json};

use super::{Dialect, INPUT_TOKENS, OUTPUT_TOKENS, Request, Role, Turn};

pub struct Google;

impl Dialect for Google {
    fn serves(&self, path: &str) -> bool {
        path.starts_with("/v1beta/models/")
    }

    fn preliminary(&self, path: &str, body: &[u8]) -> Option<(u16, Value)> {
        let body: Value = serde_json::from_slice(body).ok()?;
        // Any other answer to the choice of a model is asked for again and again.
        let text = match body["generationConfig"]["responseMimeType"] == "application/json" {
            true => r#"{"complexity_reasoning": "Mock", "complexity_score": 90}"#,
            false => "<state_snapshot>Mock</state_snapshot>",
        };
        match path.rsplit_once(':')?.1 {
            "generateContent" => Some((200, response(json!({"text": text})))),
            "countTokens" => Some((200, json!({"totalTokens": INPUT_TOKENS}))),
            _ => None,
        }
    }

    fn parse(&self, body: Value) -> Request {
        let tools = items(&body["tools"]).flat_map(|tool| items(&tool["functionDeclarations"]));
        Request {
            arrived: Instant::now(),
            system: items(&body["systemInstruction"]["parts"])
                .map(|it| text(&it["text"]))
                .collect(),
            turns: items(&body["contents"]).flat_map(turns_of).collect(),
            tools: tools.map(|tool| text(&tool["name"])).collect(),
            body,
        }
    }

    /// With `-p` it has no shell, and `sb chat` may leave it only our tools.
    fn is_side_request(&self, request: &Request) -> bool {
        ![self.shell_tool(), "read_file", "mcp_nbs_recall"].iter().any(|tool| request.offers(tool))
    }

    fn shell_tool(&self) -> &'static str {
        "run_shell_command"
    }

    fn shell_input(&self, command: &str) -> Value {
        json!({"command": command})
    }

    fn write_call(&self, path: &std::path::Path, text: &str) -> String {
        self.tool_call("write_file", &json!({"file_path": path, "content": text}))
    }

    fn usage_limit(&self, until: jiff::Timestamp) -> (Vec<(String, String)>, Value) {
        let seconds = until.as_second() + 1 - jiff::Timestamp::now().as_second();
        let mut body = self.error(429);
        body["error"]["details"] = json!([
            {
                "@type": "type.googleapis.com/google.rpc.ErrorInfo",
                "reason": "QUOTA_EXHAUSTED",
                "domain": "cloudcode-pa.googleapis.com",
            },
            {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": format!("{seconds}s")},
        ]);
        (Vec::new(), body)
    }

    fn opening(&self, _: &Request) -> String {
        String::new()
    }

    fn text(&self, text: &str) -> String {
        format!("data: {}\n\n", response(json!({"text": text})))
    }

    fn tool_call(&self, name: &str, input: &Value) -> String {
        format!("data: {}\n\n", response(json!({"functionCall": {"name": name, "args": input}})))
    }

    fn error(&self, code: u16) -> Value {
        let status = match code {
            400 => "INVALID_ARGUMENT",
            401 => "UNAUTHENTICATED",
            429 => "RESOURCE_EXHAUSTED",
            _ => "INTERNAL",
        };
        json!({"error": {"code": code, "message": "scripted failure", "status": status}})
    }
}

/// A turn for each part of a message.
fn turns_of(message: &Value) -> impl Iterator<Item = Turn> {
    let role = if message["role"] == "model" { Role::Assistant } else { Role::User };
    items(&message["parts"]).map(move |part| {
        match (part.get("functionCall"), part["functionResponse"].get("response")) {
            (Some(call), _) => Turn { role, text: call["args"].to_string() },
            (_, Some(result)) => {
                let output = result.get("output").unwrap_or(&result["error"]);
                Turn { role: Role::ToolResult, text: unescaped(&text(output)) }
            }
            _ => Turn { role, text: unescaped(&text(&part["text"])) },
        }
    })
}

/// Gemini CLI escapes the angle brackets in what a hook says, and ends its last line with a tag.
fn unescaped(text: &str) -> String {
    let Some((before, context)) = text.split_once("<hook_context>") else { return text.into() };
    let context = context.replace("</hook_context>", "\n");
    format!("{before}{}", context.replace("&gt;", ">").replace("&lt;", "<"))
}

fn response(part: Value) -> Value {
    json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
