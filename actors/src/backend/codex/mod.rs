//! Codex CLI. All that we set goes on its command line, and none of its files is written.

mod config;
mod hooks;
mod permissions;
mod screen;
pub mod solo;
pub mod stream;
mod transcript;

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::Context;
use nbs_runtime::holder::MARKER;
use nbs_runtime::site::create_private_dir;
use nbs_store::file::ensure_content;
use serde::Serialize;
use serde_json::{Map, json};

use super::briefing::briefing;
use super::harmless::MCP_SERVER;
use super::{Answer, Backend, Conversation, Hook, Logged, Occasion, Plan, Reading};
use crate::protocol::Verdict;
use crate::session::Screen;
use crate::spec::AssistantSpec;
use config::Config;
pub(super) use hooks::patched_files;

/// With these, nothing marks the edges of its input box.
const UNSET: &[&str] = &["NO_COLOR", "CI"];

const TURNED_OFF: &[&str] = &[
    // Each opens a dialog.
    "check_for_update_on_startup=false",
    "notice.hide_rate_limit_model_nudge=true",
    // A model call with no news.
    "tui.auto_recap=false",
    // We type only into a screen that has not changed since we read it.
    "tui.animations=false",
    // `/etc/profile` may take our tools off the PATH.
    "allow_login_shell=false",
];

const SANDBOX_ADVICE: &str = "
# Your sandbox

`nbs-chat` and `nbs-bus` work inside it. `nbs-team` and `nbs-mail` need a socket, which it may block: \
use the `team_status` and `chat_read` tools instead.
";

pub struct Codex(pub AssistantSpec);

impl Backend for Codex {
    fn converses(&self) -> bool {
        true
    }

    fn plan(&self, occasion: &Occasion) -> anyhow::Result<Plan> {
        let (spec, agent) = (&self.0, occasion.agent);
        let cwd = fs::canonicalize(&agent.process.cwd)
            .with_context(|| format!("cannot find {}", agent.process.cwd.display()))?;
        let config = Config::read(|name| occasion.variable(name), &cwd)?;
        config.require_hooks()?;
        let past = occasion
            .past
            .filter(|past| past.is_established || transcript::has_prompt(&config.home, past.id));

        let identity = occasion.dir.join("briefing.json");
        let text = briefing(occasion, spec)? + SANDBOX_ADVICE;
        create_private_dir(occasion.dir)?;
        ensure_content(&identity, hooks::answer(hooks::SESSION_START, Answer::Context(&text)))?;

        // Its shared daemon would outlive the agent, and run hooks as whoever started it first.
        let mut args = vec!["--no-daemon".into(), format!("--cd={}", cwd.display())];
        args.extend(spec.model.iter().map(|model| format!("--model={model}")));
        args.extend(permissions::flags(spec, occasion, &config, past.is_some())?);
        args.extend(TURNED_OFF.iter().map(|setting| format!("--config={setting}")));
        args.push(setting("hooks", hooks::table(&identity)?)?);
        args.extend(tool_settings(occasion.exports, &occasion.tools.join("nbs"))?);
        if spec.trust_project {
            let trust = json!({cwd.to_string_lossy(): {"trust_level": "trusted"}});
            args.push(setting("projects", trust)?);
        }
        args.extend(agent.process.args.iter().cloned());
        let conversation = if let Some(past) = past {
            args.extend(["resume".into(), past.id.into()]);
            Conversation::Resumed
        } else {
            args.extend(agent.prompt.iter().flat_map(|prompt| ["--".into(), as_text(prompt)]));
            Conversation::New(None)
        };
        Ok(Plan {
            program: "codex".into(),
            args,
            unset: UNSET,
            set: Vec::new(),
            conversation: Some(conversation),
        })
    }

    fn read(&self, screen: &Screen) -> Reading {
        screen::read(screen)
    }

    fn parse_hook(&self, payload: &str) -> Option<Hook> {
        hooks::parse(payload)
    }

    fn answer_hook(&self, hook: &Hook, answer: Answer) -> String {
        hooks::answer(&hook.name, answer)
    }

    fn can_halt(&self) -> bool {
        false
    }

    fn keys_for(&self, verdict: Verdict) -> &'static [u8] {
        match verdict {
            Verdict::Approve => b"1",
            Verdict::Deny => b"\x1b",
        }
    }

    fn is_in_tool(&self, transcript: &Path) -> bool {
        transcript::is_in_tool(transcript).unwrap_or(false)
    }

    fn parse_transcript(&self, line: &[u8]) -> Option<Logged> {
        transcript::parse(line)
    }
}

/// Neither its shell nor an MCP server is sure to inherit our variables.
fn tool_settings(exports: &[(&str, OsString)], program: &Path) -> anyhow::Result<[String; 2]> {
    let exports = exports.iter();
    let values: Map<_, _> = exports
        .clone()
        .map(|(name, value)| ((*name).into(), value.to_string_lossy().into()))
        .collect();
    let names: Vec<&str> = exports.map(|(name, _)| *name).chain([MARKER]).collect();
    let server = json!({
        "command": program.to_string_lossy(),
        "args": ["mcp"],
        "env_vars": names,
        "default_tools_approval_mode": "approve",
    });
    Ok([
        setting("shell_environment_policy.set", values)?,
        setting(&format!("mcp_servers.{MCP_SERVER}"), server)?,
    ])
}

/// The flag that sets one key for this run. A table is merged with the user's.
fn setting(key: &str, value: impl Serialize) -> anyhow::Result<String> {
    Ok(format!("--config={key}={}", toml::Value::try_from(value)?))
}

/// A first prompt that starts with `!` would be run as a command, outside the sandbox.
fn as_text(prompt: &str) -> String {
    match prompt.trim_start().starts_with('!') {
        true => format!("Your first prompt:\n{prompt}"),
        false => prompt.into(),
    }
}
