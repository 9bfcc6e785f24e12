//! Gemini CLI. It runs in a home of our making, in which our part is an extension.

mod overlay;
mod policy;
mod reset;
mod screen;
mod settings;
pub mod solo;
pub mod stream;
mod transcript;
mod trust;

use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::Timestamp;
use serde_json::json;

use super::briefing::briefing_to_post_with;
use super::harmless::MCP_SERVER;
use super::payload::{self, Payload};
use super::{
    Answer, Backend, Conversation, HOOK, Hook, Logged, Moment, Occasion, Plan, Reading, Tool,
};
use crate::protocol::Verdict;
use crate::session::Screen;
use crate::spec::{AssistantSpec, Permissions};
use overlay::{History, Overlay};
use settings::Settings;

const UNSET: &[&str] = &[
    // With these it has no screen.
    "CI",
    "GITHUB_ACTIONS",
    // With these its hooks lose our variables.
    "GITHUB_SHA",
    "SURFACE",
    // These belong to a Gemini CLI that ran `up`.
    "GEMINI_CLI_IN_SHELL",
    "GEMINI_CLI_NESTED_SESSION",
];

/// It asks about a here-document, and about a path that it has seen in a tool's output.
const POSTING: &str = r#"nbs-chat send "$NBS_CHAT" "$NBS_HANDLE" '@someone your message'"#;
const EVENTS: &[&str] = &["SessionStart", "BeforeAgent", "BeforeTool", "AfterTool"];
const SUBAGENT_TOOL: &str = "invoke_agent";

pub struct Gemini(pub AssistantSpec);

impl Backend for Gemini {
    fn converses(&self) -> bool {
        true
    }

    fn plan(&self, occasion: &Occasion) -> anyhow::Result<Plan> {
        let (spec, agent) = (&self.0, occasion.agent);
        let home = occasion.variable("GEMINI_CLI_HOME").or(occasion.variable("HOME"));
        let home = home.context("HOME is not set")?;
        let (settings, overlay) = (Settings::of(home)?, Overlay::within(occasion.dir));
        overlay.link_to(home, History::Own)?;
        let trusted_folders = trust::arrange(occasion, spec, home, &settings, &overlay)?;
        let briefing = briefing_to_post_with(POSTING, occasion, spec)?;
        overlay.install_extension(&briefing, &occasion.tools.join("nbs"), HOOK, EVENTS)?;

        // The flag replaces the user's own policies, unless it names them too.
        let mut policies = settings.policies();
        policies.push(overlay.write("nbs-policy.toml", &policy::of(spec.permissions))?);
        let mut args: Vec<String> =
            policies.iter().map(|path| format!("--policy={}", path.display())).collect();
        let mode = match spec.permissions {
            Permissions::Ask => "default",
            Permissions::Auto => "auto_edit",
            Permissions::Dangerous => "yolo",
        };
        args.push(format!("--approval-mode={mode}"));
        args.extend(spec.model.iter().map(|model| format!("--model={model}")));
        args.extend(agent.process.args.iter().cloned());
        // A turn can end and leave nothing, so the transcript has the last word if there is one.
        let past = occasion.past.filter(|past| {
            transcript::can_resume(&overlay.projects(), past.id).unwrap_or(past.is_established)
        });
        let conversation = if let Some(past) = past {
            args.push(format!("--resume={}", past.id));
            Conversation::Resumed
        } else {
            let id = uuid::Uuid::new_v4().to_string();
            args.push(format!("--session-id={id}"));
            args.extend(agent.prompt.iter().map(|text| format!("--prompt-interactive={text}")));
            Conversation::New(Some(id))
        };

        let (settings, mut set) = settings.into_file_and_variables(settings::required());
        overlay.write("settings.json", &settings)?;
        set.push(("GEMINI_CLI_HOME".into(), overlay.home().into()));
        set.push((trust::FILE_VARIABLE.into(), trusted_folders.into()));
        let conversation = Some(conversation);
        Ok(Plan { program: "gemini".into(), args, unset: UNSET, set, conversation })
    }

    fn read(&self, screen: &Screen) -> Reading {
        screen::read(screen)
    }

    /// Typed, since for a time after a paste, which load stretches, Enter only breaks the line.
    fn paste(&self, notice: &str) -> Vec<u8> {
        format!("{notice} ").into()
    }

    fn stated_reset(&self, failure: &str, now: Timestamp) -> Option<Timestamp> {
        reset::parse(failure, now)
    }

    fn parse_hook(&self, payload: &str) -> Option<Hook> {
        let payload: Payload = serde_json::from_str(payload).ok()?;
        let response = &payload.tool_response;
        let has_failed = !response["error"].is_null()
            || response["returnDisplay"]
                .as_str()
                .is_some_and(|it| it.contains("cancelled by user"));
        let edits = edits(&payload);
        let moment = match (payload.hook_event_name.as_str(), payload.tool_name.as_str()) {
            ("BeforeAgent", _) => Moment::Prompt(payload.prompt),
            ("BeforeTool", "run_shell_command") => Moment::BeforeTool(Tool::of_script(
                payload.tool_input["command"].as_str().unwrap_or_default(),
            )),
            ("BeforeTool", SUBAGENT_TOOL) => Moment::BeforeTool(Tool::Delegation),
            ("BeforeTool", name) if name.starts_with(&format!("mcp_{MCP_SERVER}_")) => {
                Moment::BeforeTool(Tool::Harmless)
            }
            // It announces what it is doing with this, which is no work.
            ("BeforeTool", "update_topic") => Moment::BeforeTool(Tool::Talk),
            ("BeforeTool", _) => Moment::BeforeTool(Tool::Work),
            ("AfterTool", SUBAGENT_TOOL) => Moment::AfterDelegation,
            ("AfterTool", _) if has_failed => Moment::AfterFailedTool,
            ("AfterTool", _) => Moment::AfterTool,
            _ => Moment::Other,
        };
        Some(Hook {
            // At a resume, SessionStart names a file that does not last.
            transcript: payload.transcript_path.filter(|_| moment != Moment::Other),
            name: payload.hook_event_name,
            conversation: Some(payload.session_id).filter(|id| !id.is_empty()),
            turn: None,
            moment,
            edits,
        })
    }

    fn answer_hook(&self, hook: &Hook, answer: Answer) -> String {
        let answer = match answer {
            Answer::Context(text) => payload::context(&hook.name, text),
            // A hook cannot spare it a dialog. Our policy does.
            Answer::Allow => json!({}),
            Answer::Cancel(why) => payload::block(why),
            Answer::Refuse(why) => json!({"decision": "deny", "reason": why}),
            Answer::Halt(why) => json!({"continue": false, "stopReason": why}),
        };
        answer.to_string()
    }

    fn keys_for(&self, verdict: Verdict) -> &'static [u8] {
        match verdict {
            Verdict::Approve => b"1",
            Verdict::Deny => b"\x1b",
        }
    }

    fn transcripts(&self, named: &Path) -> Vec<PathBuf> {
        transcript::with_subagents(named)
    }

    /// A tool that a policy denies has no hook after it.
    fn is_in_tool(&self, transcript: &Path) -> bool {
        transcript::is_in_tool(transcript)
    }

    fn parse_transcript(&self, line: &[u8]) -> Option<Logged> {
        transcript::usage(line)
    }
}

pub(super) fn edits(payload: &Payload) -> Vec<PathBuf> {
    match payload.tool_name.as_str() {
        "replace" | "write_file" => payload.file_in("file_path"),
        _ => Vec::new(),
    }
}
