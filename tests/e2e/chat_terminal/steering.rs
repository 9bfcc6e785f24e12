//! The chat terminal as the controls of a team.

use nbs_actors::status::State;

use super::{ESC, sit};
use crate::scripts::{assert_has, idle};
use crate::support::TestTeam;
use crate::toy::{toy, toy_spec};

const CHAT: &str = ".nbs/chat/live.chat";
const DIGESTER: &str = "[workers]\ncommand = ['sh', '-c', \
    'until [ -e go ]; do sleep 0.02; done; nbs-workers finish \"So far so good\"']\n";

#[test]
fn it_follows_a_team_up_through_a_new_runtime_and_down() {
    let team = TestTeam::new();
    team.ok(&["nbs-chat-init", "--name=live", "--force"]);
    let mut terminal = sit(&team, CHAT, &[]);
    terminal.wait_for("no team");
    assert!(team.daemons("nbs-runtime").is_empty());
    assert_has(&team.up(&idle(&["a", "b"])), &["chat-terminal .nbs/chat/live.chat"]);
    terminal.wait_for("a running  ● b running");
    team.runtime().kill();
    team.ok(&["team", "stop", "b"]);
    terminal.wait_for("b stopped");
    team.ok(&["team", "down"]);
    terminal.wait_for("down: /resume");
    terminal.enter("/resume", "The team is running.");

    let pid = team.pid("a");
    terminal.press("/exit\r");
    assert!(terminal.wait_for_exit().success());
    assert_eq!(team.pid("a"), pid);
}

#[test]
fn commands_reach_agents() {
    let oracles = ["pythia", "shepard", "librarian", "fixup"];
    let specs = oracles.map(|name| {
        let post = r#"nbs-chat send "$NBS_CHAT" $NBS_HANDLE "$NBS_HANDLE foresees"; sleep 300"#;
        format!("[[oracle]]\nname = '{name}'\ncommand = ['sh', '-c', '{post}']\n")
    });
    let team = TestTeam::start(&(idle(&["a"]) + &specs.concat()));
    team.ok(&["task", "add", "Sweep up"]);
    let (mut terminal, pid) = (sit(&team, CHAT, &[]), team.pid("a"));
    terminal.enter("/health", "All 1 agents alive, 1 sidecars running");
    terminal.enter("/tasks", "Sweep up");
    terminal.enter("/kick nobody", "its agents are a");
    terminal.enter("/kick @a", "a is running, as pid");
    assert_ne!(team.pid("a"), pid);
    for verb in ["approve", "deny"] {
        terminal.enter("/redraw", "sam>");
        terminal.enter(&format!("/{verb} a"), "is not asking for permission");
    }
    terminal.press("/attach a\r");
    terminal.wait_for("Ctrl-] detaches");
    terminal.press("\x1d");
    terminal.wait_for("sam>");
    terminal.enter("/dashboard", "1 running");
    terminal.press("q");
    terminal.wait_for("sam>");
    for oracle in oracles {
        terminal.enter(&format!("/{oracle}"), &format!("{oracle} foresees"));
    }
}

#[test]
fn a_post_ends_a_pause() {
    let team = TestTeam::start(&idle(&["a"]));
    let mut terminal = sit(&team, CHAT, &[]);
    for (line, outcome) in [("carry on", "has resumed the team"), ("/resume", "is running.")] {
        terminal.enter("/redraw\r/pause", "/resume or a post");
        terminal.wait_for("· the team is paused");
        assert!(team.status().paused && team.id().pause_file().exists());
        terminal.enter(line, outcome);
        assert!(!team.status().paused && !team.id().pause_file().exists());
        terminal.wait_for("live ─");
    }
    assert_has(&team.chat(), &["sam: @team The team is paused", "sam: @team The team is resumed"]);
    assert_has(&team.ok(&["bus", "check", ".nbs/events"]), &["human-input"]);
}

#[test]
fn a_post_does_not_end_a_pause_for_the_budget() {
    let team = TestTeam::start(&format!("[team]\ntoken_budget = 1000\n{}", idle(&["a"])));
    team.ok(&["team", "down"]);
    let file = team.dir().path().join("state.json");
    let state = std::fs::read_to_string(&file).unwrap();
    let spent =
        state.replace("\"spent\": 0", "\"spent\":0").replace("\"spent\":0", "\"spent\":1000");
    std::fs::write(file, spent).unwrap();
    team.ok(&["team", "up"]);

    let mut terminal = sit(&team, CHAT, &[]);
    terminal.wait_for("· the team has used its token budget");
    terminal.enter("carry on", "stays paused");
    assert!(team.status().paused);
    terminal.enter("/resume", "The team is running.");
    assert!(!team.status().paused);
}

#[test]
fn a_shutdown_counts_down_and_can_be_cancelled() {
    let team = TestTeam::start(&idle(&["a"]));
    let mut terminal = sit(&team, CHAT, &[]);
    terminal.enter("/shutdown", "Shutting down in");
    terminal.press(ESC);
    assert!(!terminal.frame_with("The shutdown is cancelled").contains("Shutting down"));
    terminal.enter("/shutdown\r/exit", "about to be shut down");
    terminal.enter("last words", "\n  last words");
    assert!(team.dir().is_up());
    terminal.wait_for("Shutting down in 5 s");
    terminal.wait_for("The team is down.");
    assert!(!team.dir().is_up());
}

#[test]
fn a_slow_restart_shows_progress_and_leaves_the_keys_free() {
    let team = TestTeam::of_toys(&(DIGESTER.to_owned() + &toy("a", "wake = 'mentions'")));
    (0..11).for_each(|number| team.say("a", &format!("note {number}")));
    let (mut terminal, old) = (sit(&team, CHAT, &[]), team.agent("a").conversation);
    terminal.enter("/restart", "Restarting the team");
    terminal.enter("/exit", "Leave anyway?");
    terminal.press("nstill typing");
    terminal.wait_for("sam> still typing");
    team.write("go", "");
    terminal.wait_for("has begun new conversations");
    team.wait_for_output("a", "So far so good");
    assert_ne!(team.agent("a").conversation, old);
    terminal.enter("\x15/digest", "/digests/");
}

#[test]
fn restart_starts_a_team_on_its_goal_and_asks_first_if_it_is_up() {
    let team = TestTeam::for_toys();
    team.write("team.toml", toy_spec(&toy("a", "")));
    team.ok(&["nbs-chat-init", "--name=live", "--force"]);
    let mut terminal = sit(&team, CHAT, &["--restart", "--goal-file=goal.md"]);
    terminal.wait_for("The team has started.");
    assert_has(&team.turn("a", 1), &["> Count the primes."]);

    let first = team.agent("a").conversation;
    for (answer, outcome) in [
        ("", "was not restarted"),
        ("\x19", "was not restarted"),
        ("y", "has begun new conversations"),
    ] {
        let mut terminal = sit(&team, CHAT, &["--restart"]);
        terminal.wait_for("[y/N]");
        terminal.enter(answer, outcome);
        assert_eq!(team.agent("a").conversation == first, answer != "y");
    }
}

#[test]
fn no_restart_lasts_until_it_is_undone() {
    let team = TestTeam::start(&idle(&["a"]));
    sit(&team, CHAT, &["--no-restart"]).wait_for("· automatic restarts off");
    team.runtime().kill();
    team.ok(&["team", "resume"]);
    team.process("a").kill();
    let reason = team.wait_for_state("a", State::Waiting).reason.unwrap();
    assert_has(&reason, &["automatic restarts are off"]);
    assert_has(&team.ok(&["team", "status"]), &["until `nbs-team auto-restart on`"]);
    team.ok(&["team", "auto-restart", "on"]);
    team.wait_for_state("a", State::Running);
}

#[test]
fn a_blocked_agent_rings() {
    let team =
        TestTeam::of_toys(&toy("a", r#"env.ACT = 'printf "\033[2J\033[HSure? (y/n)"; read _'"#));
    let mut terminal = sit(&team, CHAT, &[]);
    terminal.press("go\r");
    terminal.wait_for_sequence("\x07");
    terminal.wait_for("! a blocked");
}
