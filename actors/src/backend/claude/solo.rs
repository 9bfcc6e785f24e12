//! Claude Code under `sb`.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use anyhow::Context;
use nbs_store::file::replace_unsynced;
use serde_json::{Map, Value, json};

use super::{bell, servers};
use crate::backend::harmless::MCP_SERVER;
use crate::backend::solo::{Forwarded, Grammar, Invocation, Launch, Prompt};

pub const GRAMMAR: Grammar = Grammar {
    switches: "-c --continue -d --debug -p --print -v --allow-account-switch \
        --allow-dangerously-skip-permissions --ax-screen-reader --background --bare --bg --brief \
        --chrome --dangerously-skip-permissions --desktop --disable-slash-commands \
        --exclude-dynamic-system-prompt-sections --fork-session --forward-subagent-text --ide \
        --include-hook-events --include-partial-messages --no-chrome --no-session-persistence \
        --replay-user-messages --restricted --safe-mode --strict-mcp-config --tmux --verbose",
    commands: &[],
};

pub fn plan(launch: &Launch, hook: &str, mut words: Forwarded) -> anyhow::Result<Invocation> {
    let is_printing = words.has(&["-p", "--print"]);
    let mut settings = settings(hook, !is_printing && words.prompt.is_none());
    if let Some(theirs) = words.take("--settings") {
        merge(&mut settings, read_settings(&theirs).context("cannot use --settings")?.into());
    }
    let mut briefing = launch.briefing.to_owned();
    if let Some(file) = words.take("--append-system-prompt-file") {
        briefing.extend(["\n", &read(&file)?]);
    }
    if let Some(text) = words.take("--append-system-prompt") {
        briefing.extend(["\n", &text.to_string_lossy()]);
    }

    let mut ours = our_flags(launch, &settings, &briefing)?;
    ours.extend((words.prompt.is_some() && !is_printing).then(|| "-p".into()));

    let mut args = words.around(ours);
    if let Some(Prompt::Text(text)) = words.prompt {
        args.extend(["--".into(), text]);
    }
    Ok(Invocation { args, ..Invocation::default() })
}

/// Writes the files that they name.
pub(super) fn our_flags(
    launch: &Launch,
    settings: &Value,
    briefing: &str,
) -> anyhow::Result<Vec<String>> {
    let mut ours = vec![format!("--mcp-config={}", servers(launch.program))];
    for (flag, name, content) in [
        ("--settings", "settings.json", settings.to_string().as_str()),
        ("--append-system-prompt-file", "briefing.md", briefing),
    ] {
        let path = launch.dir.join(name);
        replace_unsynced(&path, content.as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
        ours.push(format!("{flag}={}", path.display()));
    }
    // Without it, a resumed conversation keeps the briefing that it began with.
    ours.push("--system-prompt-snapshot=off".into());
    ours.extend(launch.options("--dangerously-skip-permissions"));
    Ok(ours)
}

fn settings(hook: &str, is_interactive: bool) -> Value {
    let call = json!({"type": "command", "command": hook});
    let quiet = json!([{"hooks": [call]}]);
    // A bell that rings is spent, and a turn may end with no Stop, so each prompt sets one too.
    let ringing = match is_interactive {
        true => json!([{"hooks": [call, bell(hook)]}]),
        false => quiet.clone(),
    };
    settings_with(json!({
        "SessionStart": ringing,
        "UserPromptSubmit": ringing,
        "Stop": ringing,
        "StopFailure": quiet,
        "PreCompact": quiet,
    }))
}

pub(super) fn settings_with(hooks: Value) -> Value {
    json!({"hooks": hooks, "permissions": {"allow": [format!("mcp__{MCP_SERVER}")]}})
}

/// The flag takes either a file or its content.
fn read_settings(value: &OsStr) -> anyhow::Result<Map<String, Value>> {
    Ok(match value.to_str().filter(|text| text.trim_start().starts_with('{')) {
        Some(text) => serde_json::from_str(text)?,
        None => serde_json::from_str(&read(value)?)?,
    })
}

fn read(file: &OsStr) -> anyhow::Result<String> {
    fs::read_to_string(Path::new(file)).with_context(|| format!("cannot read {}", file.display()))
}

/// As Claude Code merges its settings: lists are joined.
fn merge(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.into_iter().for_each(|(key, it)| merge(base.entry(key).or_insert(Value::Null), it));
        }
        (Value::Array(base), Value::Array(top)) => base.extend(top),
        (base, top) => *base = top,
    }
}
