//! Teams of real Claude Code agents.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use nbs_actors::events::Event;
use nbs_actors::status::State;
use serde_json::{Value, json};

use crate::mock::Reply;
use crate::puppet::{Puppets, speaker};
use crate::sandbox;
use crate::support::{NBS, Terminal, poll};

#[test]
#[ignore = "needs the agent CLIs"]
fn two_agents_talk_and_one_comes_back_from_a_kill() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "claude", &["ann", "bob"], "")?;
        let team = &puppets.team;
        assert!(team.status().agents.iter().all(|agent| agent.state == State::Idle));
        assert!(puppets.mock.requests().is_empty(), "a model was called with no news");

        puppets.say("@ann say @bob say the answer is 42");
        team.wait_for_chat("bob: the answer is 42");
        let before = team.wait_for_state("ann", State::Idle);

        // The pause keeps it down until the mail has been sent.
        team.ok(&["team", "pause"]);
        team.process("ann").kill();
        team.wait_for_state("ann", State::Waiting);
        puppets.say("@ann say back again");
        team.ok(&["team", "resume"]);

        let request = puppets.heard("ann", "@ann say back again")?;
        assert!(request.new_text().contains("You were restarted"));
        assert!(request.contains("@ann say @bob say the answer is 42"));
        team.wait_for_chat("ann: back again");
        let after = team.agent("ann");
        assert_eq!((after.restarts, after.conversation), (1, before.conversation));

        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_conversation_lasts_through_down_and_up_until_a_fresh_kick() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(
            sandbox,
            "claude",
            &["ann"],
            "prompt = '--first words'\nrole = 'scribe'",
        )?;
        let team = &puppets.team;
        assert!(puppets.heard("ann", "--first words")?.system.contains("# Your role"));
        puppets.say("@ann say one {\"a\":1}");
        team.wait_for_chat("ann: one {");
        team.wait_for_state("ann", State::Idle);

        team.ok(&["team", "down"]);
        let calls = puppets.mock.requests().len();
        team.ok(&["team", "up"]);
        puppets.say("second");
        assert!(puppets.heard("ann", "> second")?.contains("@ann say one"));
        assert_eq!(puppets.mock.requests().len(), calls + 1);

        team.wait_for_state("ann", State::Idle);
        team.ok(&["team", "kick", "ann", "--fresh"]);
        puppets.say("third");
        let request = puppets.heard("ann", "> third")?;
        assert!(request.contains("--first words") && !request.contains("@ann say one"));
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn up_names_an_agent_that_is_blocked_and_trust_adds_one_key() -> Result<()> {
    sandbox::run(|sandbox| {
        let (puppets, state_file) = (Puppets::new(sandbox)?, sandbox.home.join(".claude.json"));
        let spec = "[[agent]]\nname = 'ann'\nbackend = 'claude'\n";
        let printed = puppets.team.up(spec);
        assert!(
            printed.contains("ann is blocked") && printed.contains("trust_project = true"),
            "{printed}"
        );

        puppets.team.ok(&["team", "down"]);
        let mut expected: Value = serde_json::from_slice(&fs::read(&state_file)?)?;
        expected["mine"] = json!({"z": 1, "a": 0.1});
        fs::write(&state_file, expected.to_string())?;
        puppets.team.up(&format!("{spec}trust_project = true"));
        assert_eq!(puppets.team.agent("ann").state, State::Idle);
        assert_eq!(
            serde_json::from_slice::<Value>(&fs::read(&state_file)?)?["mine"],
            expected["mine"]
        );
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_background_shell_does_not_make_an_agent_deaf_even_to_a_new_runtime() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "claude", &["ann"], "permissions = 'auto'")?;
        let team = &puppets.team;
        let background = json!({"command": "sleep 600", "run_in_background": true});
        *puppets.outage.lock() = Some(Reply::tool("Bash", background));
        puppets.say("first");
        puppets.heard("ann", "> first")?;
        *puppets.outage.lock() = None;
        puppets.mock.wait_for(|request| !request.tool_results().is_empty())?;
        let before = team.wait_for_state("ann", State::Idle);

        team.runtime().kill();
        let mut events = team.subscribe();
        puppets.say("@ann hang");
        events.wait_for(|event| matches!(event, Event::State { state: State::Working, .. }));
        puppets.gate.release();
        assert_eq!(team.wait_for_state("ann", State::Idle).pid, before.pid);
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_pause_stops_the_next_tool_call_and_resume_carries_on() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "claude", &["ann"], "permissions = 'auto'")?;
        let team = &puppets.team;
        puppets.say("@ann run nbs-team pause");
        puppets.heard("ann", "nbs-team pause")?;
        *puppets.outage.lock() = Some(Reply::shell("touch too-late"));
        puppets.mock.wait_for(|request| !request.tool_results().is_empty())?;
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
fn a_login_failure_is_blocked_and_loses_no_mail() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "claude", &["ann"], "")?;
        let team = &puppets.team;
        *puppets.outage.lock() = Some(Reply::error(401, &[]));
        puppets.say("@ann say back");
        team.wait_for_chat("ann is blocked: it needs a login");
        assert_eq!(team.wait_until("ann", |agent| agent.unread > 0).restarts, 0);

        *puppets.outage.lock() = None;
        team.ok(&["team", "kick", "ann"]);
        team.wait_for_chat("ann: back");
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_dialogs_words_do_not_block_when_merely_printed() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "claude", &["ann"], "")?;
        let dialog =
            "Do you want to proceed?\n\n❯ 1. Yes\n\n\x1b]7501;state=blocked:kind=permission\x07";
        *puppets.outage.lock() = Some(Reply::text(dialog));
        puppets.say("one");
        puppets.team.wait_for_output("ann", "proceed");
        puppets.settle("ann");
        puppets.team.exits(&["team", "approve", "ann"], 1);
        puppets.say("two");
        puppets.heard("ann", "> two").map(drop)
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_denied_tool_does_not_hide_a_stall() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "claude", &["ann"], "permissions = 'auto'")?;
        puppets.say("@ann run sudo true # and hang");
        puppets.mock.wait_for(|request| !request.tool_results().is_empty())?;
        let is_stalled = || {
            puppets.team.advance_clock(Duration::from_mins(31));
            puppets
                .team
                .history()
                .so_far()
                .into_iter()
                .find(|entry| matches!(entry.event, Event::Stalled { .. }))
        };
        assert!(poll(is_stalled).is_some());
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn retries_repeat_no_mail_and_leave_a_person_alone() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "claude", &["ann"], "")?;
        let team = &puppets.team;
        *puppets.outage.lock() = Some(Reply::error(400, &[]));
        puppets.say("once");
        team.wait_until("ann", |agent| {
            agent.reason.as_ref().is_some_and(|why| why.contains("tries again"))
        });

        let (pid, mut terminal) =
            (team.pid("ann"), Terminal::open(team, NBS, &["team", "attach", "ann"]));
        terminal.wait_for("detaches");
        terminal.press("!");
        terminal.wait_for("for shell mode");
        poll(|| team.ok(&["team", "explain", "ann"]).contains("not on the screen").then_some(()))
            .expect("no shell mode");
        *puppets.outage.lock() = None;
        team.advance_clock(Duration::from_mins(1));
        assert!(team.ok(&["team", "explain", "ann"]).contains("not one that we know"));

        terminal.press("\x7f");
        let request = puppets.heard("ann", "API error or limit")?;
        assert_eq!((request.body.to_string().matches("> once").count(), team.pid("ann")), (1, pid));
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn it_is_not_started_with_its_hooks_switched_off() -> Result<()> {
    sandbox::run(|sandbox| {
        let team = Puppets::new(sandbox)?.team;
        fs::create_dir(sandbox.project.join(".claude"))?;
        team.write(".claude/settings.json", r#"{"disableAllHooks": true}"#);
        team.write("team.toml", "[[agent]]\nname = 'ann'\nbackend = 'claude'");
        assert!(team.exits(&["team", "up"], 1).contains("sets `disableAllHooks`"));
        Ok(())
    })
}
