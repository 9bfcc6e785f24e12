//! Claude Code under `sb chat`.

use anyhow::Context;
use serde_json::{Value, json};

use super::UNSET;
use super::solo::{our_flags, settings_with};
use super::state::State;
use crate::backend::solo::Invocation;
use crate::backend::stream::{OwnTools, Step, Turn, count, text_of};
use crate::status::Tokens;

const STREAMING: [&str; 5] = [
    "--print",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",
    "--no-session-persistence",
];
const NO_TOOLS: [&str; 2] = ["--tools=", "--strict-mcp-config"];

pub fn plan(Turn { launch, tools, guard }: &Turn) -> anyhow::Result<Invocation> {
    if guard.is_some() {
        let state = State::of(|name| launch.variable(name))?;
        state.require_hooks(launch.cwd).context("the write allowlist would not hold")?;
    }
    let guard =
        guard.map(|it| ("PreToolUse", json!([{"hooks": [{"type": "command", "command": it}]}])));
    let settings = settings_with(guard.into_iter().collect());
    let mut args = our_flags(launch, &settings, launch.briefing)?;
    args.extend(STREAMING.map(String::from));
    if *tools == OwnTools::None {
        args.extend(NO_TOOLS.map(String::from));
    }
    Ok(Invocation {
        args: args.into_iter().map(Into::into).collect(),
        set: Vec::new(),
        unset: UNSET,
    })
}

pub fn steps(event: &Value) -> Vec<Step> {
    let blocks = |kind: &'static str| {
        let all = event["message"]["content"].as_array().into_iter().flatten();
        all.filter(move |block| block["type"] == kind)
    };
    let (part, usage) = (&event["event"], &event["usage"]);
    match event["type"].as_str().unwrap_or_default() {
        // A subagent's work is in the result of the call that began it.
        _ if !event["parent_tool_use_id"].is_null() => Vec::new(),
        "stream_event" if part["delta"]["type"] == "text_delta" => {
            vec![Step::Text(text_of(&part["delta"]["text"]))]
        }
        "stream_event" if part["type"] == "message_start" => vec![Step::Break],
        "assistant" => blocks("tool_use")
            .map(|call| Step::Call { tool: text_of(&call["name"]), input: call["input"].clone() })
            .collect(),
        "user" => blocks("tool_result").map(|it| Step::Result(text_of(&it["content"]))).collect(),
        "result" if event["is_error"] == true => {
            vec![Step::Failed(text_of(event.get("result").unwrap_or(&event["subtype"])))]
        }
        "result" => {
            let tokens = Tokens {
                input: count(&usage["input_tokens"]) + count(&usage["cache_creation_input_tokens"]),
                cached: count(&usage["cache_read_input_tokens"]),
                output: count(&usage["output_tokens"]),
            };
            vec![Step::Whole(text_of(&event["result"])), Step::Done(tokens)]
        }
        _ => Vec::new(),
    }
}
