//! The NBS tools for checking and steering a team.

use crate::scripts::*;
use crate::support::TestTeam;

#[test]
fn check_and_status_give_their_verdict_in_the_exit_code() {
    let team = TestTeam::new();
    let [check, status] = ["nbs-team-check", "nbs-team-status"].map(|tool| [tool, "live", "."]);
    assert_has(&team.exits(&check, 1), &["nbs-team up"]);
    team.exits(&status, 1);

    team.up(&idle(&["a", "b"]));
    assert_eq!(team.ok(&check), "All 2 agents alive, 2 sidecars running\n");
    assert_has(&team.ok(&status), &[&team.agent("a").session, "Sessions: 2/2  Sidecars: 2/2"]);

    team.ok(&["team", "stop", "b"]);
    assert_has(&team.exits(&check, 1), &["Agents: 1/2 alive", "Dead agents: b"]);
    assert_has(&team.exits(&status, 1), &["session=MISSING", "Sessions: 1/2"]);
}

#[test]
fn bad_arguments_give_exit_code_4() {
    let team = TestTeam::start(&idle(&["a"]));
    for tool in ["nbs-team-check", "nbs-team-status", "nbs-team-kill"] {
        team.exits(&[tool, "live"], 4);
        team.exits(&[tool, "live", "nowhere"], 4);
        team.exits(&[tool, "../live", "."], 4);
    }
    team.exits(&["nbs-kick-agent", "a", "."], 4);
    team.exits(&["nbs-kick-agent", "a", ".", "team.toml"], 4);
    team.exits(&["nbs-kick-agent", "z", ".", &team.chat_file()], 4);
    team.exits(&["nbs-sidecar-restart", "--frobnicate"], 4);
}

#[test]
fn kick_agent_replaces_one_and_team_kill_ends_all() {
    let team = TestTeam::start(&format!("[team]\nname = 'v1.2'\n{}", idle(&["a", "b"])));
    let mut events = team.subscribe();
    let kicked = team.ok(&["nbs-kick-agent", "a", ".", ".nbs/chat/v1.2.chat"]);
    assert_eq!(kicked, format!("a alive and verified ({})\n", team.agent("a").session));
    assert_eq!(moves(&events.so_far()), "-a +a");

    let b = team.process("b");
    team.ok(&["nbs-team-kill", "other", "."]);
    assert!(b.is_alive());
    team.ok(&["nbs-team-kill", "v1-2", ".", "--force"]);
    assert!(!b.is_alive());
}

#[test]
fn sidecar_restart_leaves_the_agents_running() {
    let team = TestTeam::start(&(reader("a") + &reader("b")));
    let before = pids(&team);
    for (args, restarts) in
        [(&["a"][..], [1, 0]), (&["--name=nbs-b-live"], [1, 1]), (&["--respawn"], [2, 2])]
    {
        team.ok(&[&["nbs-sidecar-restart"], args].concat());
        assert_eq!(["a", "b"].map(|name| team.agent(name).sidecar.restarts), restarts);
    }
    assert_has(&team.exits(&["nbs-sidecar-restart", "z"], 1), &["no sidecar matches"]);
    assert_eq!(pids(&team), before);
    team.say("sam", "hello");
    team.wait_for_output("a", NOTICE);
}
