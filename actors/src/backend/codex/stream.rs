//! Codex under `sb chat`.

use anyhow::Context;
use nbs_store::file::replace_unsynced;
use serde_json::{Value, json};

use super::config::Config;
use super::{hooks, setting, tool_settings};
use crate::backend::Answer;
use crate::backend::harmless::MCP_SERVER;
use crate::backend::solo::Invocation;
use crate::backend::stream::{OwnTools, Step, Turn, count, text_of};
use crate::status::Tokens;

const STREAMING: [&str; 4] = ["exec", "--json", "--ephemeral", "--skip-git-repo-check"];
/// Its tool for patches cannot be taken away, so the sandbox refuses them.
const NO_TOOLS: [&str; 3] = ["--sandbox=read-only", "--web-search=disabled", "--no-subagents"];
const TOOL_FEATURES: [&str; 7] = [
    "shell_tool",
    "view_image",
    "apps",
    "plugins",
    "browser_use",
    "computer_use",
    "image_generation",
];
/// A call may wait for a person's answer.
const TOOL_TIMEOUT_SECONDS: u32 = 24 * 60 * 60;

pub fn plan(Turn { launch, tools, guard }: &Turn) -> anyhow::Result<Invocation> {
    let config = Config::read(|name| launch.variable(name), launch.cwd)?;
    config.require_hooks()?;
    let briefing = launch.dir.join("briefing.json");
    let answer = hooks::answer(hooks::SESSION_START, Answer::Context(launch.briefing));
    replace_unsynced(&briefing, answer.as_bytes())
        .with_context(|| format!("cannot write {}", briefing.display()))?;

    let mut args = Vec::from(STREAMING.map(String::from));
    args.push(setting("hooks", hooks::stream_table(&briefing, *guard)?)?);
    args.extend(tool_settings(launch.exports, launch.program)?);
    args.push(setting(
        &format!("mcp_servers.{MCP_SERVER}.tool_timeout_sec"),
        TOOL_TIMEOUT_SECONDS,
    )?);
    args.extend(launch.options("--dangerously-bypass-approvals-and-sandbox"));
    if *tools == OwnTools::None {
        args.extend(NO_TOOLS.map(String::from));
        args.extend(TOOL_FEATURES.map(|feature| format!("--config=features.{feature}=false")));
        // First, so that our own server is then added to the table.
        args.insert(STREAMING.len(), setting("mcp_servers", others_disabled(&config))?);
    }
    args.extend(["--".into(), "-".into()]);
    Ok(Invocation { args: args.into_iter().map(Into::into).collect(), ..Invocation::default() })
}

/// Codex skips the settings of a project that it does not trust, and refuses an entry that has
/// only `enabled`. So each gets a placeholder for its transport.
fn others_disabled(config: &Config) -> Value {
    let mut servers = json!({});
    for (name, server) in config.entries("mcp_servers").filter(|(name, _)| *name != MCP_SERVER) {
        servers[name]["enabled"] = false.into();
        for (key, placeholder) in [("command", "false"), ("url", "http://disabled.invalid")] {
            if server.get(key).is_some() {
                servers[name][key] = placeholder.into();
            }
        }
    }
    servers
}

pub fn steps(event: &Value) -> Vec<Step> {
    let (item, usage) = (&event["item"], &event["usage"]);
    let call = |tool: &str, input| Step::Call { tool: tool.into(), input };
    let kinds = [event, item].map(|it| it["type"].as_str().unwrap_or_default());
    match kinds {
        ["item.completed", "agent_message"] => {
            vec![Step::Text(text_of(&item["text"])), Step::Break]
        }
        ["item.started", "command_execution"] => {
            vec![call("shell", json!({"command": item["command"]}))]
        }
        ["item.completed", "command_execution"] => {
            vec![Step::Result(text_of(&item["aggregated_output"]))]
        }
        ["item.started", "mcp_tool_call"] => {
            let tool = format!("mcp__{}__{}", text_of(&item["server"]), text_of(&item["tool"]));
            vec![call(&tool, item["arguments"].clone())]
        }
        ["item.completed", "mcp_tool_call"] => {
            vec![Step::Result(
                text_of(&item["result"]["content"]) + &text_of(&item["error"]["message"]),
            )]
        }
        ["item.completed", "file_change"] => {
            vec![
                call("apply_patch", item["changes"].clone()),
                Step::Result(text_of(&item["status"])),
            ]
        }
        ["item.completed", "web_search"] => vec![call("web_search", item["query"].clone())],
        ["turn.completed", _] => {
            let cached = count(&usage["cached_input_tokens"]);
            let input = count(&usage["input_tokens"]).saturating_sub(cached);
            vec![Step::Done(Tokens { input, cached, output: count(&usage["output_tokens"]) })]
        }
        ["turn.failed", _] => vec![Step::Failed(text_of(&event["error"]["message"]))],
        _ => Vec::new(),
    }
}
