//! `sb`: agents with a lasting identity. Each of its commands is a tool of its own.

pub mod account;
pub mod agent;
pub mod chat;
pub mod document;
pub mod hooks;
pub mod init;
pub mod launch;
pub mod memory;
pub mod mission;
pub mod permissions;
mod presence;
pub mod reminder;
mod rows;
pub mod session;
pub mod settings;
pub mod studio;

use std::env;

use anyhow::{Context, ensure};
use jiff::{Span, Timestamp, ZonedDateTime};
use nbs_store::identity::AgentId;

use crate::guest::variable;

/// Each CLI tells its tools that it runs them.
const CLI_MARKS: [&str; 3] = ["CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI"];

/// The tool that `sb` followed by this word stands for.
pub fn tool_for(word: &str) -> Option<&'static str> {
    Some(match word {
        "awaken" => "nbs-awaken",
        "agent" => "nbs-agent",
        "chat" | "alpha" => "nbs-repl",
        "mission" => "nbs-mission",
        "session" => "nbs-session",
        "doctor" => "nbs-doctor",
        "memory" => "nbs-memory",
        "document" => "nbs-document",
        "reminder" => "nbs-reminder",
        "init" => "nbs-init",
        "studio" | "ws" => "nbs-studio",
        "hooks" => "nbs-hooks",
        "auth" => "nbs-auth",
        "workspace" => "nbs-workspace",
        "permissions" => "nbs-permissions",
        _ => return None,
    })
}

/// As a prompt, a misplaced or missing command would be paid for, and do something else.
fn refuse_command_as_prompt(first_word: &str) -> anyhow::Result<()> {
    const HELP: &str = "to begin a prompt with that word, quote the whole prompt";
    ensure!(first_word != "help", "there is no `sb help`\nhelp: see `sb --help`; {HELP}");
    ensure!(
        tool_for(first_word).is_none(),
        "`{first_word}` must come straight after `sb`\nhelp: move it; {HELP}"
    );
    Ok(())
}

/// Whether one of an assistant's tools runs this command.
pub fn is_within_a_cli() -> bool {
    CLI_MARKS.iter().chain([&launch::LAUNCH]).any(|name| env::var_os(name).is_some())
}

/// The agent that runs this command. A person who stands in an agent's studio is still a person.
fn enclosing_agent() -> anyhow::Result<Option<AgentId>> {
    if let Some(name) = variable("AGENT_ID")?.or(variable("NBS_HANDLE")?) {
        return Ok(Some(name.parse()?));
    }
    ensure!(
        env::var_os(launch::AWAKENING).is_none(),
        "you have no identity yet\nhelp: this works from your next session on"
    );

    let local = || Ok(nbs_actors::studio::resolve(None, None, &env::current_dir()?)?.agent);
    is_within_a_cli().then(local).transpose()
}

/// A span from now, or a time.
pub fn when(text: &str) -> anyhow::Result<Timestamp> {
    let from_now = || ZonedDateTime::now().checked_add(text.parse::<Span>().ok()?).ok();
    let time = text.parse().ok().or_else(|| Some(from_now()?.timestamp()));
    time.context("not a time\nhelp: write a span (`90m`, `2d`), or a time with `Z` or an offset")
}
