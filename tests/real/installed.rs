//! The settings that `sb studio create` writes, as read by a CLI that is started without `sb`.

use std::fs;

use anyhow::Result;

use crate::mock::{Mock, Reply, Request};
use crate::sandbox;
use crate::support::NBS;

/// Runs one prompt in a studio, with each hook made to record its event.
fn fires(cli: &str, file: &str, args: &[&str], events: [&str; 3]) -> Result<()> {
    sandbox::run(|sandbox| {
        let mock = Mock::start(|_| Reply::text("ok"))?;
        let created = sandbox.command(NBS, &mock).args(["studio", "create", "s"]).output()?;
        assert!(created.status.success(), "{created:?}");
        let studio = sandbox.project.with_file_name("project--s");
        let (file, log) = (studio.join(file), sandbox.home.join("events"));
        let hook = format!("{NBS} hook");
        let recorded = format!("cat >> {}; {hook}", log.display());
        fs::write(&file, fs::read_to_string(&file)?.replace(&hook, &recorded))?;
        let config = sandbox.home.join(".codex/config.toml");
        let trust = format!("[projects.{:?}]\ntrust_level = 'trusted'\n", sandbox.project);
        fs::write(&config, fs::read_to_string(&config)? + &trust)?;

        let mut command = sandbox.command(cli, &mock);
        command.current_dir(studio).env("GEMINI_CLI_TRUST_WORKSPACE", "true");
        let output = command.args(args).arg("Say hello.").output()?;
        assert!(output.status.success(), "{output:?}");
        assert!(mock.requests().iter().any(offers_our_tools), "{output:?}");
        let log = fs::read_to_string(log).unwrap_or_default();
        for event in events {
            assert!(log.contains(&format!("\"{event}\"")), "no {event} in {log}\n{output:?}");
        }
        Ok(())
    })
}

fn offers_our_tools(request: &Request) -> bool {
    let body = request.body.to_string();
    body.contains("mcp__nbs") || body.contains("mcp_nbs")
}

const USUAL: [&str; 3] = ["SessionStart", "UserPromptSubmit", "Stop"];

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_runs_the_installed_hooks() -> Result<()> {
    fires("claude", ".claude/settings.local.json", &["-p"], USUAL)
}

#[test]
#[ignore = "needs the agent CLIs"]
fn codex_runs_the_installed_hooks() -> Result<()> {
    fires(
        "codex",
        "../project/.codex/hooks.json",
        &["exec", "--dangerously-bypass-hook-trust"],
        USUAL,
    )
}

#[test]
#[ignore = "needs the agent CLIs"]
fn gemini_runs_the_installed_hooks() -> Result<()> {
    let events = ["SessionStart", "BeforeAgent", "AfterAgent"];
    fires("gemini", ".gemini/settings.json", &["--yolo", "-m", "gemini-2.5-pro", "-p"], events)
}
