//! `nbs-claude` with a real Claude Code.

use anyhow::Result;
use nbs_actors::status::State;

use crate::puppet::Puppets;
use crate::sandbox;
use crate::support::{NBS, Terminal};

#[test]
#[ignore = "needs the agent CLIs"]
fn a_guest_talks_survives_a_kill_leaves_at_exit_and_can_be_continued() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "claude", &["ann"], "")?;
        let team = &puppets.team;
        let mut terminal = Terminal::open(team, NBS, &["claude", "first words", "--verbose"]);
        puppets.heard("claude", "first words")?;
        puppets.say("@claude say hello");
        team.wait_for_chat("claude: hello");
        let conversation = puppets.settle("claude").conversation.expect("it has had a turn");

        team.crash("claude");
        assert!(puppets.heard("claude", "You were restarted")?.contains("first words"));
        puppets.settle("claude");
        terminal.press("/exit");
        terminal.wait_for("❯\u{a0}/exit");
        terminal.press("\r");
        assert!(terminal.wait_for_exit().success());

        team.ok(&["claude", "--no-wait", "--continue", &conversation, "again"]);
        assert!(puppets.heard("claude", "> @claude again")?.contains("first words"));
        team.ok(&["team", "dismiss", "claude"]);
        let unknown = "--continue=00000000-0000-4000-8000-000000000000";
        assert!(team.exits(&["claude", unknown], 1).contains("No conversation found"));
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn an_agent_that_runs_nbs_chat_resume_lifts_no_budget() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::new(sandbox)?;
        let team = &puppets.team;
        team.up(r#"
            [[agent]]
            name = 'ann'
            backend = 'claude'
            trust_project = true
            token_budget = 1
            [[agent]]
            name = 'script'
            notify = true
            command = ['sh', '-c', 'while read l; do [ -e go ] && nbs-chat-resume .; echo "code=$?"; done']
        "#);
        puppets.say("@ann hello");
        team.wait_for_state("ann", State::Blocked);
        team.write("go", "");
        puppets.say("@script go");
        team.wait_for_output("script", "only the operator lifts that");
        assert_eq!(team.agent("ann").state, State::Blocked);
        Ok(())
    })
}
