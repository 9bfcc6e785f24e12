//! Gemini CLI under `sb chat`. It saves every conversation, so it does that in the overlay.

use serde_json::Value;

use super::overlay::History;
use super::policy;
use super::settings::read_commented;
use super::solo::in_overlay;
use crate::backend::harmless::MCP_SERVER;
use crate::backend::solo::Invocation;
use crate::backend::stream::{OwnTools, Step, Turn, count, text_of};
use crate::status::Tokens;

pub fn plan(Turn { launch, tools, guard }: &Turn) -> anyhow::Result<Invocation> {
    if guard.is_some() {
        // A project's settings win over ours.
        let file = launch.cwd.join(".gemini/settings.json");
        anyhow::ensure!(
            read_commented::<Value>(&file)?["hooksConfig"]["enabled"] != false,
            "the write allowlist would not hold with Gemini CLI's hooks off\nhelp: remove `hooksConfig.enabled` from {}",
            file.display()
        );
    }
    let events = guard.map(|_| "BeforeTool");
    let (rules, servers) = match tools {
        OwnTools::Usual => (policy::of_solo(), None),
        OwnTools::None => {
            (policy::of_no_tools(), Some(format!("--allowed-mcp-server-names={MCP_SERVER}")))
        }
    };
    let hooks = (guard.unwrap_or_default(), events.as_slice());
    let (flags, mut invocation) = in_overlay(launch, hooks, History::Own, &rules)?;
    let args = flags.into_iter().chain(servers).chain(["--output-format=stream-json".into()]);
    invocation.args.extend(args.map(Into::into));
    Ok(invocation)
}

pub fn steps(event: &Value) -> Vec<Step> {
    let (stats, fault) = (&event["stats"], &event["error"]["message"]);
    let step = match event["type"].as_str().unwrap_or_default() {
        "message" if event["role"] == "assistant" => Step::Text(text_of(&event["content"])),
        "tool_use" => {
            Step::Call { tool: text_of(&event["tool_name"]), input: event["parameters"].clone() }
        }
        "tool_result" => {
            Step::Result(text_of(if fault.is_null() { &event["output"] } else { fault }))
        }
        "result" if event["status"] == "success" => Step::Done(Tokens {
            input: count(&stats["input"]),
            cached: count(&stats["cached"]),
            output: count(&stats["output_tokens"]),
        }),
        "result" => Step::Failed(text_of(fault)),
        _ => return Vec::new(),
    };
    vec![step]
}
