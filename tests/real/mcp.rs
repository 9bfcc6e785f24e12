//! `nbs mcp` under a real Claude Code.

use anyhow::Result;
use nbs_actors::events::Event;
use nbs_actors::status::State;
use serde_json::json;

use crate::mock::Reply;
use crate::puppet::Puppets;
use crate::sandbox;

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_posts_with_chat_send_and_no_dialog() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "claude", &["ann"], "permissions = 'ask'")?;
        let (team, message) = (&puppets.team, "# $(not a command) for @testr");
        let mut events = team.subscribe();
        *puppets.outage.lock() =
            Some(Reply::tool("mcp__nbs__chat_send", json!({"message": message})));
        puppets.say("@ann speak");
        puppets.heard("ann", "@ann speak")?;
        *puppets.outage.lock() = None;

        puppets.heard("ann", "did you mean `tester`?")?;
        team.wait_for_chat(&format!("ann: {message}"));
        puppets.settle("ann");
        let is_dialog = |event| matches!(event, Event::State { state: State::Blocked, .. });
        assert!(!events.so_far().into_iter().any(|entry| is_dialog(entry.event)));
        Ok(())
    })
}
