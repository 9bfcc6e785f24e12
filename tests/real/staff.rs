//! Workers and oracles under the real CLIs, and one session from its goal to its end.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use nbs_actors::events::Event;
use nbs_actors::staff::Parting;
use nbs_actors::status::State;
use nbs_store::workers::End;

use crate::puppet::Puppets;
use crate::sandbox::{self, Sandbox};
use crate::support::TestTeam;

crate::each::for_each_cli!(a_worker_resumes_and_reports_with_no_dialog);

fn parting_of(team: &TestTeam, is_it: impl Fn(&str) -> bool) -> Parting {
    let is_parting = |event: &Event| matches!(event, Event::Parted { agent, .. } if is_it(agent));
    let Event::Parted { parting, .. } = team.history().wait_for(is_parting).event else {
        unreachable!()
    };
    parting
}

fn a_worker_resumes_and_reports_with_no_dialog(sandbox: &Sandbox, cli: &str) -> Result<()> {
    let puppets = Puppets::new(sandbox)?;
    let team = &puppets.team;
    team.write(
        "team.toml",
        format!("[[agent]]\nname = 'ann'\nbackend = '{cli}'\ntrust_project = true"),
    );
    let name = team.ok(&["workers", "spawn", "job", ".", "Count the primes."]);
    let name = name.trim();
    puppets.heard(name, "Count the primes.")?;
    let conversation = puppets.settle(name).conversation;

    team.process(name).kill();
    assert!(puppets.heard(name, "You were restarted")?.contains("Count the primes."));
    puppets.settle(name);
    team.ok(&["workers", "dismiss", name]);
    team.ok(&["workers", "continue", name]);
    assert!(puppets.heard(name, "asked to go on")?.contains("Count the primes."));
    assert_eq!(puppets.settle(name).conversation, conversation);

    let mut events = team.subscribe();
    puppets.say(&format!("@{name} run nbs-workers finish 'There are 25.'"));
    let rest = events.up_to(|event| *event == Event::Down);
    assert!(
        !rest.iter().any(|entry| matches!(entry.event, Event::State { state: State::Blocked, .. }))
    );
    team.wait_for_chat(&format!("@tester worker {name} has completed its task\nThere are 25."));
    Ok(())
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_mixed_team_goes_from_its_goal_to_the_session_end() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::new(sandbox)?;
        let team = &puppets.team;
        team.write("goal.md", "@lead run nbs task add 'Write the parser' --assignee coder");
        team.up("[team]\ngoal = 'goal.md'\n\
                 [defaults]\npermissions = 'auto'\ntrust_project = true\nwake = 'mentions'\n\
                 [workers]\nbackend = 'gemini'\n\
                 [[agent]]\nname = 'lead'\nbackend = 'claude'\n\
                 [[agent]]\nname = 'coder'\nbackend = 'codex'\n\
                 [[oracle]]\nname = 'pythia'\nprompt = '''Begin.\n> @me say The grammar is untested.'''");

        puppets.heard("coder", "Write the parser")?;
        puppets.settle("coder");
        puppets.say("@coder run nbs task claim 1");
        puppets.heard("coder", "nbs task claim 1")?;
        puppets.settle("coder");
        team.process("coder").kill();
        let note = puppets.heard("coder", "You were restarted")?.new_text();
        assert!(note.contains("Write the parser"), "it was not reminded of its task: {note}");
        puppets.settle("coder");

        team.write(
            "task",
            "Write it.\n> @me run touch lexer.rs; nbs-workers finish 'The lexer is there.'",
        );
        puppets.say("@lead run nbs-workers spawn lexer . - < task");
        puppets.heard("lead", "The lexer is there.")?;
        assert_eq!(
            parting_of(team, |name| name.starts_with("lexer-")),
            Parting::Ended(End::Completed)
        );
        assert!(sandbox.project.join("lexer.rs").exists());

        puppets.settle("lead");
        puppets.say("@coder run nbs task done 1");
        puppets.say("@lead run nbs-scribe-log .nbs/scribe/live-log.md 'Use recursive descent' --participants=lead --rationale=simple");
        puppets.heard("lead", "nbs-scribe-log")?;
        puppets.heard("coder", "nbs task done 1")?;
        puppets.settle("lead");
        puppets.settle("coder");

        team.advance_clock(Duration::from_mins(11));
        team.wait_for_chat("pythia: The grammar is untested.");
        assert_eq!(parting_of(team, |name| name == "pythia"), Parting::Posted);

        team.ok(&[
            "nbs-chat-session-end",
            ".",
            "--countdown=0",
            &format!("--chat={}", team.chat_file()),
        ]);
        assert!(team.status().paused);
        let (processes, runtime) = (team.processes(), team.runtime());
        team.ok(&["team", "down"]);
        processes.iter().chain([&runtime]).for_each(|process| process.wait_for_exit());

        let report = team.ok(&["team", "report"]);
        for part in ["Write the parser", "Use recursive descent", "SIGKILL", "lexer-", "pythia"] {
            assert!(report.contains(part), "{part:?} is not in:\n{report}");
        }
        assert!(team.ok(&["task", "show", "1"]).contains("done"));
        assert!(fs::read_dir(team.id().workers().dir())?.count() >= 2, "its log was not kept");
        Ok(())
    })
}
