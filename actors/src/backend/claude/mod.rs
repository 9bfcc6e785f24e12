//! Claude Code. Our hooks and rules go in a settings file of our own, beside the user's.

mod screen;
mod state;

use std::fs;

use nbs_runtime::site::create_private_dir;
use serde::Deserialize;
use serde_json::{Value, json};

use super::briefing::briefing;
use super::harmless::{HARMLESS_COMMANDS, is_harmless};
use super::{Answer, Backend, Conversation, Hook, Moment, Occasion, Plan, Reading};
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

/// Under `auto`, the shell is free but for what reaches beyond the project for good.
const AUTO_DENIED: &[&str] = &[
    "sudo",
    "su",
    "doas",
    "git push",
    "ssh",
    "scp",
    "npm publish",
    "cargo publish",
    "shutdown",
    "reboot",
];

const HOOK: &str = r#"exec "$NBS_HOME/run/bin/nbs" hook"#;
const YEAR_SECONDS: u32 = 365 * 24 * 60 * 60;

pub struct Claude(pub AssistantSpec);

#[derive(Deserialize)]
struct Payload {
    hook_event_name: String,
    session_id: String,
    #[serde(default)]
    prompt: String,
    #[serde(default)]
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
    /// Only a subagent's events have it.
    agent_id: Option<String>,
}

impl Backend for Claude {
    fn converses(&self) -> bool {
        true
    }

    fn plan(&self, occasion: &Occasion) -> anyhow::Result<Plan> {
        let (spec, agent, state) = (&self.0, occasion.agent, State::of(occasion)?);
        if spec.trust_project {
            state.trust(&agent.process.cwd)?;
        }
        let (settings, identity) =
            (occasion.dir.join("settings.json"), occasion.dir.join("briefing.md"));
        create_private_dir(occasion.dir)?;
        fs::write(&settings, self.settings().to_string())?;
        fs::write(&identity, briefing(occasion, spec)?)?;

        let conversation = match occasion.conversation.filter(|id| state.can_resume(id)) {
            Some(id) => Conversation::Resumed(id.into()),
            // An id that was killed before its first turn can be neither resumed nor used again.
            None => Conversation::New(uuid::Uuid::new_v4().to_string()),
        };
        let mode = match spec.permissions {
            Permissions::Ask => "manual",
            Permissions::Auto => "acceptEdits",
            Permissions::Dangerous => "bypassPermissions",
        };
        let (settings, identity) = (settings.to_string_lossy(), identity.to_string_lossy());
        let mut args =
            vec!["--name", &agent.name, "--permission-mode", mode, "--settings", &settings];
        // Without the last flag, a resumed conversation keeps the briefing that it began with.
        args.extend(["--append-system-prompt-file", &identity, "--system-prompt-snapshot", "off"]);
        args.extend(spec.model.iter().flat_map(|model| ["--model", model]));
        args.extend(agent.process.args.iter().map(String::as_str));
        match &conversation {
            Conversation::Resumed(id) => args.extend(["--resume", id]),
            Conversation::New(id) => {
                args.extend(["--session-id", id]);
                args.extend(agent.prompt.iter().flat_map(|prompt| ["--", prompt]));
            }
        }
        let args = args.into_iter().map(String::from).collect();
        Ok(Plan { program: "claude".into(), args, unset: UNSET, conversation: Some(conversation) })
    }

    fn read(&self, screen: &Screen) -> Reading {
        screen::read(screen)
    }

    fn parse_hook(&self, payload: &str) -> Option<Hook> {
        let Payload { hook_event_name: name, session_id, prompt, tool_name, tool_input, agent_id } =
            serde_json::from_str(payload).ok()?;
        let moment = match (name.as_str(), agent_id) {
            ("PreToolUse", _) => {
                let script = tool_input["command"].as_str().filter(|_| tool_name == "Bash");
                Moment::BeforeTool { is_harmless: script.is_some_and(is_harmless) }
            }
            // Mail given to a subagent would end with it.
            (_, Some(_subagent)) => Moment::Other,
            ("UserPromptSubmit", None) => Moment::Prompt(prompt),
            ("PostToolUse" | "PostToolUseFailure", None) => Moment::AfterTool,
            (_, None) => Moment::Other,
        };
        Some(Hook { name, conversation: Some(session_id).filter(|id| !id.is_empty()), moment })
    }

    fn answer_hook(&self, hook: &Hook, answer: Answer) -> String {
        let answer = match answer {
            Answer::Context(text) => {
                json!({"hookSpecificOutput": {"hookEventName": hook.name, "additionalContext": text}})
            }
            Answer::Allow => {
                json!({"hookSpecificOutput": {"hookEventName": hook.name, "permissionDecision": "allow"}})
            }
            Answer::Cancel(why) => json!({"decision": "block", "reason": why}),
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
        // It waits in the background, and its exit code 2 starts a turn with nothing typed.
        let bell = json!({
            "type": "command",
            "command": format!("{HOOK} --await-wake"),
            "asyncRewake": true,
            "timeout": YEAR_SECONDS,
            "rewakeMessage": "Team mail:",
            "rewakeSummary": "Team mail",
        });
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
