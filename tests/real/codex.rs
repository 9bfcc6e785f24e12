//! Teams of real Codex agents.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use nbs_actors::events::Event;
use nbs_actors::status::State;
use serde_json::json;

use crate::mock::{INPUT_TOKENS, OUTPUT_TOKENS, Reply};
use crate::puppet::{Puppets, speaker};
use crate::sandbox::{self, Sandbox};
use crate::support::{NBS, Terminal};

const ANN: &str = "[[agent]]\nname = 'ann'\nbackend = 'codex'\n";

/// Adds top-level keys to the user's own settings.
fn configure(sandbox: &Sandbox, keys: &str) -> Result<()> {
    let file = sandbox.home.join(".codex/config.toml");
    Ok(fs::write(&file, format!("{keys}\n{}", fs::read_to_string(&file)?))?)
}

/// Has `ann` run a command, and says whether it could make this file.
fn can_make(puppets: &Puppets, file: &Path) -> Result<bool> {
    let name = file.file_name().unwrap_or_default().display();
    puppets.say(&format!("@ann run touch {}; echo tried-$((1+1))-{name}", file.display()));
    puppets.heard("ann", &format!("tried-2-{name}"))?;
    puppets.settle("ann");
    Ok(file.exists())
}

#[test]
#[ignore = "needs the agent CLIs"]
fn chat_works_from_inside_the_default_sandbox() -> Result<()> {
    sandbox::run(|sandbox| {
        fs::create_dir(sandbox.project.join("part"))?;
        configure(sandbox, "shell_environment_policy.inherit = 'core'")?;
        // As in its first moments, no snapshot of the shell puts back what a profile takes away.
        configure(sandbox, "features.shell_snapshot = false")?;
        let puppets = Puppets::start(sandbox, "codex", &["ann"], "cwd = 'part'")?;
        puppets.say(r#"@ann run nbs-chat send "$NBS_CHAT" "$NBS_HANDLE" 'from within'"#);
        puppets.team.wait_for_chat("ann: from within");
        puppets.settle("ann");
        puppets.say(
            r#"@ann run nbs-bus publish "$NBS_ROOT/.nbs/events" ann built low; echo status=$?"#,
        );
        puppets.heard("ann", "status=0")?;
        puppets.settle("ann");
        assert!(can_make(&puppets, &sandbox.project.join("part/inside"))?);
        assert!(!can_make(&puppets, &sandbox.project.join("outside"))?);
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_read_only_sandbox_stays_so_and_chat_works_through_mcp() -> Result<()> {
    sandbox::run(|sandbox| {
        configure(sandbox, "sandbox_mode = 'read-only'")?;
        let puppets = Puppets::start(sandbox, "codex", &["ann"], "")?;
        assert!(!can_make(&puppets, &sandbox.project.join("new"))?);
        puppets.team.crash("ann");
        assert!(!can_make(&puppets, &sandbox.project.join("resumed"))?);

        *puppets.outage.lock() =
            Some(Reply::tool("mcp__nbs__chat_send", json!({"message": "a post"})));
        puppets.say("speak");
        puppets.heard("ann", "> speak")?;
        *puppets.outage.lock() = None;
        puppets.team.wait_for_chat("ann: a post");
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn trust_and_the_users_hooks_are_left_to_the_user() -> Result<()> {
    sandbox::run(|sandbox| {
        let hook = json!({"type": "command", "command": "touch unreviewed"});
        let hooks = json!({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}});
        fs::write(sandbox.home.join(".codex/hooks.json"), hooks.to_string())?;
        let (puppets, settings) = (Puppets::new(sandbox)?, sandbox.settings()?);
        let team = &puppets.team;
        let printed = team.up(ANN);
        assert!(printed.contains("trust_project = true"), "{printed}");
        team.ok(&["team", "down"]);

        let printed = team.up(&format!("{ANN}trust_project = true"));
        assert!(printed.contains("review hooks"), "{printed}");
        puppets.say("2 hello");
        team.exits(&["team", "approve", "ann"], 1);
        let mut terminal = Terminal::open(team, NBS, &["team", "attach", "ann"]);
        terminal.wait_for("1 hook is new or changed");
        terminal.press("3");
        puppets.heard("ann", "> 2 hello")?;
        assert!(!sandbox.project.join("unreviewed").exists());
        assert_eq!(sandbox.settings()?, settings);
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_resumed_conversation_takes_the_narrower_mode() -> Result<()> {
    sandbox::run(|sandbox| {
        let own_root = sandbox.home.join("own");
        fs::create_dir(&own_root)?;
        configure(sandbox, &format!("sandbox_workspace_write.writable_roots = [{own_root:?}]"))?;
        let puppets = Puppets::new(sandbox)?;
        let team = &puppets.team;
        let mut conversations = Vec::new();
        for (step, mode) in ["dangerous", "ask", "dangerous", "auto", "ask"].into_iter().enumerate()
        {
            if step > 0 {
                team.ok(&["team", "down"]);
            }
            team.up(&format!("{ANN}trust_project = true\npermissions = '{mode}'"));
            let is_free = can_make(&puppets, &sandbox.home.join(format!("step{step}")))?;
            assert_eq!(is_free, mode == "dangerous", "{mode}");
            conversations.push(team.agent("ann").conversation);
        }
        assert!(conversations.iter().all(|id| id.is_some() && *id == conversations[0]));
        assert!(can_make(&puppets, &own_root.join("kept"))?);
        assert!(!can_make(&puppets, &sandbox.project.join(".git/sealed"))?);
        puppets.say("@ann ask touch asked");
        team.wait_for_chat("it asks permission");
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn auto_can_commit_in_a_worktree() -> Result<()> {
    sandbox::run(|sandbox| {
        sandbox.git(&["worktree", "add", "side"])?;
        let puppets =
            Puppets::start(sandbox, "codex", &["ann"], "permissions = 'auto'\ncwd = 'side'")?;
        puppets.say("@ann run touch new && git add new && git commit -m Aside");
        puppets.mock.wait_for(|request| !request.tool_results().is_empty())?;
        assert_eq!(
            sandbox.git(&["show", "--format=%s", "--name-only", "heads/side"])?,
            "Aside\n\nnew\n"
        );
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn what_cannot_be_honoured_is_refused() -> Result<()> {
    sandbox::run(|sandbox| {
        let (puppets, file) = (Puppets::new(sandbox)?, sandbox.home.join(".codex/config.toml"));
        let spec = puppets.team.write("team.toml", ANN);
        let restricted = format!("projects.{:?}.trust_level = 'untrusted'", sandbox.project);
        for (settings, cause) in
            [("features.hooks = false", "hooks are switched off"), (&restricted, "restricted")]
        {
            fs::write(&file, settings)?;
            let output = puppets.team.run(&["team", "up", &spec.to_string_lossy()]);
            assert!(format!("{output:?}").contains(cause), "{output:?}");
            assert_eq!(puppets.team.agent("ann").pid, None);
            puppets.team.ok(&["team", "down"]);
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_login_failure_is_blocked_and_loses_no_mail() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "codex", &["ann"], "")?;
        let (team, login) = (&puppets.team, sandbox.home.join(".codex/auth.json"));
        *puppets.outage.lock() = Some(Reply::error(401, &[]));
        puppets.say("@ann say back");
        team.wait_for_chat("ann is blocked: it needs a login");
        assert_eq!(team.wait_until("ann", |agent| agent.unread > 0).restarts, 0);

        *puppets.outage.lock() = None;
        fs::rename(&login, login.with_extension("gone"))?;
        team.run(&["team", "kick", "ann"]);
        team.wait_until("ann", |agent| {
            agent.reason.as_ref().is_some_and(|why| why.contains("codex login"))
        });

        fs::rename(login.with_extension("gone"), &login)?;
        team.ok(&["team", "kick", "ann"]);
        team.advance_clock(Duration::from_mins(1));
        team.wait_for_chat("ann: back");
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_dialogs_words_do_not_block_when_merely_printed() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "codex", &["ann"], "")?;
        let team = &puppets.team;
        *puppets.outage.lock() = Some(Reply::text(
            "Hooks need review\n\nFolder access\n\n■ unexpected status 401\n\n\
             Would you like to run the following command?\n\n› 1. Yes, proceed (y)\n\n\
             \x1b]7501;state=blocked:kind=permission\x07Press enter to confirm or esc to cancel",
        ));
        puppets.say("one");
        team.wait_for_output("ann", "proceed");
        puppets.settle("ann");
        team.exits(&["team", "approve", "ann"], 1);

        // A resumed conversation prints them again, as it starts.
        team.crash("ann");
        puppets.say("two");
        puppets.heard("ann", "> two")?;
        let is_blocked =
            |event: &Event| matches!(event, Event::State { state: State::Blocked, .. });
        assert!(!team.history().so_far().iter().any(|entry| is_blocked(&entry.event)));
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_first_prompt_is_never_a_command() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "codex", &["ann"], "prompt = '!touch ran'")?;
        puppets.heard("ann", "!touch ran")?;
        assert!(!sandbox.project.join("ran").exists());
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_pause_stops_the_next_tool_call_and_resume_carries_on() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "codex", &["ann"], "permissions = 'auto'")?;
        let team = &puppets.team;
        puppets.say("@ann run touch started; until test -e go; do sleep 0.05; done");
        sandbox.wait_for_file("started");
        team.ok(&["team", "pause"]);
        *puppets.outage.lock() = Some(Reply::shell("touch too-late"));
        fs::write(sandbox.project.join("go"), "")?;
        team.wait_for_state("ann", State::Idle);
        assert!(!sandbox.project.join("too-late").exists());
        assert_eq!(puppets.mock.requests().len(), 2);

        *puppets.outage.lock() = None;
        team.ok(&["team", "resume"]);
        assert_eq!(speaker(&puppets.heard("ann", "The pause is over")?), "ann");
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_command_left_in_the_background_hides_no_stall() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "codex", &["ann"], "permissions = 'auto'")?;
        let background = json!({"cmd": "sleep 600", "yield_time_ms": 2000});
        *puppets.outage.lock() = Some(Reply::tool("exec_command", background));
        puppets.say("go");
        puppets.heard("ann", "> go")?;
        *puppets.outage.lock() = Some(Reply::hang(&puppets.gate, "Late."));
        puppets.mock.wait_for(|request| !request.tool_results().is_empty())?;
        puppets.team.advance_clock(Duration::from_mins(31));
        puppets.heard("ann", "having made no progress")?;
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn mail_that_a_compaction_drops_is_given_again() -> Result<()> {
    sandbox::run(|sandbox| {
        configure(sandbox, &format!("model_auto_compact_token_limit = {INPUT_TOKENS}"))?;
        let puppets = Puppets::start(sandbox, "codex", &["ann"], "")?;
        puppets.say("@ann run until test -e go; do sleep 0.05; done");
        puppets.heard("ann", "@ann run")?;
        *puppets.outage.lock() = Some(Reply::text("Done."));
        puppets.say("@ann precious");
        fs::write(sandbox.project.join("go"), "")?;
        let request = puppets.heard("ann", "> @ann precious")?;
        assert!(request.body.to_string().contains(r#""type":"compaction""#));
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_subagents_tokens_are_counted() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "codex", &["ann"], "")?;
        puppets.say("first");
        puppets.heard("ann", "> first")?;
        let before = puppets.settle("ann").conversation;
        let spawn = json!({"task_name": "kid", "message": "an errand"});
        puppets.say(&format!("@ann call collaboration__spawn_agent {spawn}"));
        // One each for the first message and the errand, and two around the call.
        puppets.team.wait_for_tokens("ann", 4 * (INPUT_TOKENS + OUTPUT_TOKENS));
        assert_eq!(puppets.settle("ann").conversation, before);
        Ok(())
    })
}
