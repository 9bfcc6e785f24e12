//! Our hooks in Codex: how they are declared, what they are told and what they answer.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::backend::harmless::MCP_SERVER;
use crate::backend::payload::{self, Payload};
use crate::backend::{Answer, Hook, Moment, Tool};

pub const SESSION_START: &str = "SessionStart";

const RELAY: &str = r#"exec "$NBS_HOME/run/bin/nbs" hook"#;
/// Each event that the runtime hears of.
const RELAYED: [Names; 5] = [
    ("UserPromptSubmit", "user_prompt_submit"),
    ("PreToolUse", "pre_tool_use"),
    ("PostToolUse", "post_tool_use"),
    ("PostCompact", "post_compact"),
    ("SubagentStart", "subagent_start"),
];
const TIMEOUT_SECONDS: u32 = 600;

/// An event's name in a payload, and in the key of its hash.
type Names = (&'static str, &'static str);

/// The `hooks` setting. It vouches for each of ours by its hash, so the user's still get reviewed.
///
/// The `briefing` file is the answer to each start, resume, compaction and `/clear`. As
/// `developer_instructions` it would replace the user's own, and go stale on resume.
pub fn table(briefing: &Path) -> anyhow::Result<Value> {
    let relays = RELAYED.map(|names| (names, handler(RELAY)));
    Ok(vouched(relays.into_iter().chain([printer(briefing)?])))
}

/// The same setting for a launch by `sb`.
pub fn solo_table(command: &str) -> Value {
    let events = [RELAYED[0], ("PreCompact", "pre_compact"), ("Stop", "stop")];
    vouched(events.map(|names| (names, handler(command))).into_iter().chain([briefer(command)]))
}

/// The same setting for a turn of `sb chat`.
pub fn stream_table(briefing: &Path, guard: Option<&str>) -> anyhow::Result<Value> {
    let guard = guard.map(|command| (RELAYED[1], handler(command)));
    Ok(vouched(guard.into_iter().chain([printer(briefing)?])))
}

fn printer(briefing: &Path) -> anyhow::Result<(Names, Value)> {
    Ok(briefer(&format!("exec cat {}", shlex::try_quote(&briefing.to_string_lossy())?)))
}

fn briefer(command: &str) -> (Names, Value) {
    let mut handler = handler(command);
    // A briefing may be longer than the default limit.
    handler["additionalContextLimit"] = 0.into();
    ((SESSION_START, "session_start"), handler)
}

fn vouched(handlers: impl Iterator<Item = (Names, Value)>) -> Value {
    let mut table = json!({});
    for ((event, key), handler) in handlers {
        table["state"][format!("/<session-flags>/config.toml:{key}:0:0")] =
            json!({"trusted_hash": hash(key, &handler)});
        table[event] = json!([{"hooks": [handler]}]);
    }
    table
}

pub fn parse(payload: &str) -> Option<Hook> {
    let payload: Payload = serde_json::from_str(payload).ok()?;
    let edits = patched_files(&payload);
    let is_own = payload.agent_id.is_none();
    let moment = match (payload.hook_event_name.as_str(), is_own) {
        ("UserPromptSubmit", true) => Moment::Prompt(payload.prompt),
        ("PreToolUse", _) => Moment::BeforeTool(match payload.tool_name.as_str() {
            "Bash" => Tool::of_script(payload.tool_input["command"].as_str().unwrap_or_default()),
            name if name.starts_with(&format!("mcp__{MCP_SERVER}__")) => Tool::Harmless,
            _ => Tool::Work,
        }),
        ("PostToolUse", true) => Moment::AfterTool,
        ("PostToolUse", false) => Moment::AfterSubagentTool,
        ("PostCompact", true) => Moment::Forgot,
        ("SubagentStart", _) => Moment::Subagent(payload.transcript_path.clone()?),
        _ => Moment::Other,
    };
    Some(Hook {
        name: payload.hook_event_name,
        conversation: is_own.then_some(payload.session_id),
        transcript: payload.transcript_path.filter(|_| is_own),
        turn: payload.turn_id,
        moment,
        edits,
    })
}

/// One patch can name any number, and a move names two.
pub fn patched_files(payload: &Payload) -> Vec<PathBuf> {
    let patch =
        payload.tool_input["command"].as_str().filter(|_| payload.tool_name == "apply_patch");
    let headings = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
    let named = patch
        .into_iter()
        .flat_map(str::lines)
        .filter_map(|line| headings.iter().find_map(|heading| line.trim().strip_prefix(heading)));
    named.map(|file| payload.cwd.join(file)).collect()
}

pub fn answer(event: &str, answer: Answer) -> String {
    let answer = match answer {
        Answer::Context(text) => payload::context(event, text),
        Answer::Cancel(why) => payload::block(why),
        // Its sandbox decides, and a hook has no say.
        Answer::Allow => json!({}),
        // The turn goes on. With `"continue": false` beside this, so would the tool.
        Answer::Halt(why) | Answer::Refuse(why) => json!({"hookSpecificOutput":
            {"hookEventName": event, "permissionDecision": "deny", "permissionDecisionReason": why},
        }),
    };
    answer.to_string()
}

/// Its defaults are spelt out, since the hash covers them.
fn handler(command: &str) -> Value {
    json!({"type": "command", "command": command, "async": false, "timeout": TIMEOUT_SECONDS})
}

fn hash(event: &str, handler: &Value) -> String {
    let mut identity = json!({"event_name": event, "hooks": [handler]});
    identity.sort_all_objects();
    let digest = Sha256::digest(identity.to_string());
    let hex: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{hex}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_edits_every_file_that_it_names() {
        let patch = "*** Begin Patch\n*** Add File: a b\n+*** Add File: text\n*** Delete File: /b\n\
                     *** Update File: c\n*** Move to: d\n@@\n-x\n+y\n*** End Patch";
        let payload = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/p",
            "tool_name": "apply_patch", "tool_input": {"command": patch}});
        let edits = parse(&payload.to_string()).unwrap().edits;
        assert_eq!(edits, ["/p/a b", "/b", "/p/c", "/p/d"].map(PathBuf::from));
    }
}
