//! Claude Code. Our hooks and rules go in a settings file of our own, beside the user's.

mod screen;
pub mod solo;
mod state;
pub mod stream;
mod transcript;

use std::fs;
use std::path::{Path, PathBuf};

use nbs_runtime::site::create_private_dir;
use nbs_store::file::ensure_content;
use serde_json::{Value, json};

use super::briefing::briefing;
use super::harmless::{HARMLESS_COMMANDS, MCP_SERVER};
use super::payload::{self, Payload};
use super::{
    AUTO_DENIED, Answer, Backend, Conversation, HOOK, Hook, Logged, Moment, Occasion, Plan,
    Reading, Tool,
};
use crate::protocol::Verdict;
use crate::session::Screen;
use crate::spec::{AssistantSpec, Permissions};
use state::State;

const UNSET: &[&str] = &[
    // These switch off its status reports, its hooks and its transcript.
    "CLAUDE_CODE_DISABLE_TERMINAL_TITLE",
    "CLAUDE_CODE_SIMPLE",
    "CLAUDE_CODE_SKIP_PROMPT_HISTORY",
    // With these a placeholder is not dim, and looks like a draft.
    "NO_COLOR",
    "CI",
    // These belong to a Claude Code that ran `up`.
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
];

const BELL_PREFIX: &str = "Notice:";
const BELL_SUMMARY: &str = "Team mail";
const YEAR_SECONDS: u32 = 365 * 24 * 60 * 60;

pub struct Claude(pub AssistantSpec);

impl Backend for Claude {
    fn converses(&self) -> bool {
        true
    }

    fn plan(&self, occasion: &Occasion) -> anyhow::Result<Plan> {
        let (spec, agent, state) =
            (&self.0, occasion.agent, State::of(|name| occasion.variable(name))?);
        state.require_hooks(&agent.process.cwd)?;
        if spec.trust_project {
            state.trust(&agent.process.cwd)?;
        }
        let (settings, identity) =
            (occasion.dir.join("settings.json"), occasion.dir.join("briefing.md"));
        create_private_dir(occasion.dir)?;
        ensure_content(&settings, self.settings().to_string())?;
        ensure_content(&identity, briefing(occasion, spec)?)?;

        // An id that was killed before its first turn can be neither resumed nor used again.
        let past = occasion.past.filter(|past| past.is_established || state.can_resume(past.id));
        let id = past.map_or_else(|| uuid::Uuid::new_v4().to_string(), |past| past.id.into());
        let servers = servers(&occasion.tools.join("nbs"));
        let mode = match spec.permissions {
            Permissions::Ask => "manual",
            Permissions::Auto => "acceptEdits",
            Permissions::Dangerous => "bypassPermissions",
        };
        let (settings, identity) = (settings.to_string_lossy(), identity.to_string_lossy());
        let mut args = vec![
            "--mcp-config",
            &servers,
            "--name",
            &agent.name,
            "--permission-mode",
            mode,
            "--settings",
            &settings,
        ];
        // Without the last flag, a resumed conversation keeps the briefing that it began with.
        args.extend(["--append-system-prompt-file", &identity, "--system-prompt-snapshot", "off"]);
        args.extend(spec.model.iter().flat_map(|model| ["--model", model]));
        args.extend(agent.process.args.iter().map(String::as_str));
        let conversation = if past.is_some() {
            args.extend(["--resume", &id]);
            Conversation::Resumed
        } else {
            args.extend(["--session-id", &id]);
            args.extend(agent.prompt.iter().flat_map(|prompt| ["--", prompt]));
            Conversation::New(Some(id.clone()))
        };
        let args = args.into_iter().map(String::from).collect();
        Ok(Plan {
            program: "claude".into(),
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
        let payload: Payload = serde_json::from_str(payload).ok()?;
        let edits = edits(&payload);
        let moment = match (payload.hook_event_name.as_str(), payload.agent_id) {
            ("PreToolUse", _) => Moment::BeforeTool(match payload.tool_name.as_str() {
                "Bash" => {
                    Tool::of_script(payload.tool_input["command"].as_str().unwrap_or_default())
                }
                name if name.starts_with(&format!("mcp__{MCP_SERVER}__")) => Tool::Harmless,
                // It loads the chat's tools with this.
                "ToolSearch" => Tool::Talk,
                _ => Tool::Work,
            }),
            ("PostToolUse" | "PostToolUseFailure", None) => Moment::AfterTool,
            ("PostToolUse" | "PostToolUseFailure", Some(_)) => Moment::AfterSubagentTool,
            ("UserPromptSubmit", None) => Moment::Prompt(unwrapped(payload.prompt)),
            _ => Moment::Other,
        };
        Some(Hook {
            name: payload.hook_event_name,
            conversation: Some(payload.session_id).filter(|id| !id.is_empty()),
            transcript: payload.transcript_path,
            turn: None,
            moment,
            edits,
        })
    }

    fn keys_for(&self, verdict: Verdict) -> &'static [u8] {
        match verdict {
            Verdict::Approve => b"1",
            Verdict::Deny => b"\x1b",
        }
    }

    fn transcripts(&self, named: &Path) -> Vec<PathBuf> {
        let subagents = fs::read_dir(named.with_extension("").join("subagents"))
            .into_iter()
            .flatten()
            .flatten();
        let subagents = subagents
            .map(|entry| entry.path())
            .filter(|path| path.extension() == named.extension());
        subagents.chain([named.into()]).collect()
    }

    fn is_in_tool(&self, named: &Path) -> bool {
        super::calls::is_any_open(named, transcript::steps).unwrap_or(false)
    }

    fn keeps_failed_turns(&self) -> bool {
        true
    }

    fn parse_transcript(&self, line: &[u8]) -> Option<Logged> {
        transcript::parse(line)
    }

    fn answer_hook(&self, hook: &Hook, answer: Answer) -> String {
        let answer = match answer {
            Answer::Context(text) => payload::context(&hook.name, text),
            Answer::Allow => {
                json!({"hookSpecificOutput": {"hookEventName": hook.name, "permissionDecision": "allow"}})
            }
            Answer::Cancel(why) => payload::block(why),
            Answer::Refuse(why) => json!({"hookSpecificOutput":
                {"hookEventName": hook.name, "permissionDecision": "deny", "permissionDecisionReason": why},
            }),
            // Either half alone lets the tool run, or the turn go on.
            Answer::Halt(why) => json!({
                "continue": false,
                "stopReason": why,
                "hookSpecificOutput":
                    {"hookEventName": hook.name, "permissionDecision": "deny", "permissionDecisionReason": why},
            }),
        };
        answer.to_string()
    }
}

impl Claude {
    fn settings(&self) -> Value {
        let call = json!({"type": "command", "command": HOOK});
        let bell = bell(HOOK);
        let rules = |commands: &[&str]| -> Vec<String> {
            commands.iter().map(|command| format!("Bash({command} *)")).collect()
        };
        json!({
            "hooks": {
                "SessionStart": [{"hooks": [call, bell]}],
                "Stop": [{"hooks": [bell]}],
                "UserPromptSubmit": [{"hooks": [call]}],
                "PreToolUse": [{"hooks": [call]}],
                "PostToolUse": [{"hooks": [call]}],
                "PostToolUseFailure": [{"hooks": [call]}],
            },
            "permissions": match self.0.permissions {
                Permissions::Ask => json!({"allow": rules(HARMLESS_COMMANDS)}),
                Permissions::Auto => json!({"allow": ["Bash"], "deny": rules(AUTO_DENIED)}),
                Permissions::Dangerous => json!({}),
            },
            "skipDangerousModePermissionPrompt": self.0.permissions == Permissions::Dangerous,
            // Each would be a model call with no news.
            "promptSuggestionEnabled": false,
            "awaySummaryEnabled": false,
            "idleCompaction": false,
        })
    }
}

pub(super) fn edits(payload: &Payload) -> Vec<PathBuf> {
    match payload.tool_name.as_str() {
        "Edit" | "MultiEdit" | "Write" => payload.file_in("file_path"),
        "NotebookEdit" => payload.file_in("notebook_path"),
        _ => Vec::new(),
    }
}

fn servers(program: &Path) -> String {
    json!({"mcpServers": {MCP_SERVER: {"command": program, "args": ["mcp"]}}}).to_string()
}

/// A hook that waits in the background, and whose exit code 2 starts a turn with nothing typed.
fn bell(hook: &str) -> Value {
    json!({
        "type": "command",
        "command": format!("{hook} --await-wake"),
        "asyncRewake": true,
        "timeout": YEAR_SECONDS,
        "rewakeMessage": BELL_PREFIX,
        "rewakeSummary": BELL_SUMMARY,
    })
}

/// The text of a bell, without the tags that Claude Code puts around it. Other prompts are kept.
pub fn unwrapped(prompt: String) -> String {
    let opening = format!(
        "<task-notification>\n<summary>{BELL_SUMMARY}</summary>\n</task-notification>\n<system-reminder>\n{BELL_PREFIX} "
    );
    let text = prompt
        .strip_prefix(&opening)
        .and_then(|rest| rest.trim_end().strip_suffix("</system-reminder>"));
    text.map(String::from).unwrap_or(prompt)
}
