//! Codex under `sb`. Its briefing is the answer to its first hook.

use super::config::Config;
use super::{hooks, setting, tool_settings};
use crate::backend::solo::{Forwarded, Grammar, Invocation, Launch, Prompt};

const EXEC: &str = "exec";

pub const GRAMMAR: Grammar = Grammar {
    switches: "--all --approve-for-me --cloud --dangerously-bypass-approvals-and-sandbox \
        --dangerously-bypass-hook-trust --ephemeral --full-auto --ignore-rules \
        --ignore-user-config --include-non-interactive --json --last --no-alt-screen --no-daemon \
        --oss --search --skip-git-repo-check --strict-config --trust --worktree --yolo",
    commands: &["resume", EXEC],
};

pub fn plan(launch: &Launch, hook: &str, mut words: Forwarded) -> anyhow::Result<Invocation> {
    Config::read(|name| launch.variable(name), launch.cwd)?.require_hooks()?;
    if words.prompt.is_some() {
        words.command.push(EXEC.into());
    }
    let mut ours = vec![setting("hooks", hooks::solo_table(hook))?];
    ours.extend(tool_settings(launch.exports, launch.program)?);
    ours.extend(launch.options("--dangerously-bypass-approvals-and-sandbox"));
    // Its shared daemon would run the hooks as whoever started it first.
    if words.command.first().is_none_or(|word| word != EXEC) && !words.has(&["--no-daemon"]) {
        ours.push("--no-daemon".into());
    }

    let mut args = words.around(ours);
    match words.prompt {
        Some(Prompt::Text(text)) => args.extend(["--".into(), text]),
        Some(Prompt::Piped) => args.extend(["--".into(), "-".into()]),
        None => {}
    }
    Ok(Invocation { args, ..Invocation::default() })
}
