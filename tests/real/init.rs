//! A newcomer's first two commands.

use anyhow::Result;
use nbs_actors::events::Event;
use nbs_actors::status::State;

use crate::puppet::Puppets;
use crate::sandbox::Sandbox;

crate::each::for_each_cli!(init_then_up_works_with_no_dialog);

fn init_then_up_works_with_no_dialog(sandbox: &Sandbox, cli: &str) -> Result<()> {
    let puppets = Puppets::new(sandbox)?;
    let team = &puppets.team;
    let said = team.ok(&["team", "init", "--backend", cli, "--trust", "--permissions=auto"]);
    assert!(said.contains("Found claude, codex, gemini."), "{said}");
    team.ok(&["team", "up"]);
    puppets.settle("supervisor");
    puppets.settle("generalist");

    puppets.say("@generalist write notes.txt hello");
    sandbox.wait_for_file("notes.txt");
    puppets.say("@supervisor say The notes are there.");
    team.wait_for_chat("supervisor: The notes are there.");
    let is_dialog = |event: &Event| matches!(event, Event::State { state: State::Blocked, .. });
    assert!(!team.history().so_far().iter().any(|entry| is_dialog(&entry.event)));
    Ok(())
}
