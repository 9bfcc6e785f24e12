//! The commands of `nbs-team`, but for `up` and `attach`.

use std::fs;

use nbs_actors::events::{Entry, Event};
use nbs_actors::status::State;
use serde_json::{Value, json};

use crate::scripts::*;
use crate::support::Terminal;
use crate::support::{NBS, TestTeam, finish};

#[test]
fn init_writes_a_spec_that_validates_and_overwrites_none() {
    let team = TestTeam::new();
    assert_has(&team.ok(&["nbs-team", "init", "--template", "demo"]), &["Wrote team.toml"]);
    assert_has(&team.ok(&["team", "validate"]), &["team demo, with lead, worker, checker"]);
    assert_has(&team.exits(&["team", "init"], 1), &["exists already"]);
    assert_has(&team.exits(&["team", "init", "--template", "nope"], 4), &["demo"]);
    assert!(!team.project.join(".nbs").exists());
}

#[test]
fn with_no_team_or_a_team_that_is_down_each_says_to_run_up() {
    let team = TestTeam::new();
    let commands: [&[&str]; 6] =
        [&["status"], &["pause"], &["resume"], &["kick", "a"], &["stop", "a"], &["start", "a"]];
    let refuses = |cause: &str| {
        for command in commands {
            assert_has(&team.exits(&[&["team"], command].concat(), 1), &[cause, "nbs-team up"]);
        }
    };
    refuses("there is no team");
    team.up(&idle(&["a"]));
    team.wait_for_output("a", "ready");
    assert_eq!(team.ok(&["team", "down"]), "Team live is down.\n");
    refuses("is down");
    for command in ["down", "kill"] {
        assert_eq!(team.ok(&["team", command]), "Team live was down already.\n");
    }
    assert_eq!(team.ok(&["team", "logs", "a"]), "ready\n");
    assert!(team.ok(&["team", "events"]).ends_with("the team is down\n"));
}

#[test]
fn bad_arguments_give_exit_code_4() {
    let team = TestTeam::start(&idle(&["a", "b"]));
    for command in ["kick", "stop", "start"] {
        assert_has(&team.exits(&["team", command, "z"], 4), &["no agent `z`", "a, b"]);
        team.exits(&["team", command], 4);
    }
    team.exits(&["team", "logs", "z"], 4);
    team.exits(&["team", "logs", ".."], 4);
    team.exits(&["team", "logs", ""], 4);
    team.exits(&["team", "frobnicate"], 4);
    team.exits(&["team", "status", "--root", "nowhere"], 4);
    assert_has(&team.exits(&["team", "attach", "a"], 4), &["needs a terminal"]);
}

#[test]
fn status_has_the_documented_json() {
    let team = TestTeam::start(&idle(&["a"]));
    let status: Value = serde_json::from_str(&team.ok(&["team", "status", "--json"])).unwrap();
    let (runtime, holder) = (&team.daemons("nbs-runtime")[0], &team.daemons("nbs-holder")[0]);
    for (pointer, value) in [
        ("/team", json!("live")),
        ("/paused", json!(false)),
        ("/runtime_pid", json!(runtime.pid)),
        ("/orphans", json!([])),
        ("/agents/0/name", json!("a")),
        ("/agents/0/state", json!("running")),
        ("/agents/0/pid", json!(nbs_runtime::linux::children_of(holder.pid)[0])),
        ("/agents/0/holder_pid", json!(holder.pid)),
        ("/agents/0/restarts", json!(0)),
        ("/agents/0/session", json!(team.id().session_of("a"))),
        ("/agents/0/conversation", json!(null)),
        ("/agents/0/unread", json!(0)),
        ("/agents/0/sidecar/state", json!("running")),
        ("/agents/0/sidecar/restarts", json!(0)),
    ] {
        assert_eq!(status.pointer(pointer), Some(&value), "{pointer}");
    }
}

#[test]
fn status_shows_the_last_exit_and_output_as_text() {
    let script = r"printf 'old\r\033[31mdisk is full\033[0m\033]0;title\007\n'; exit 7";
    let team = TestTeam::new();
    team.write("team.toml", agent("a", "restart = 'temporary'", script));
    team.run(&["team", "up"]);
    team.wait_for_state("a", State::Stopped);
    let status = team.ok(&["team", "status"]);
    assert_has(&status, &["a is stopped: it exited with code 7", "\n  | disk is full\n"]);
}

#[test]
fn the_team_is_found_from_below_and_chosen_by_flags() {
    let team = TestTeam::start(&idle(&["a"]));
    fs::create_dir_all(team.project.join("src/deep")).unwrap();
    let from = |dir: &str, args: &[&str]| {
        let output = team.command(args).current_dir(team.project.join(dir)).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_has(&from("src/deep", &["team", "status"]), &["Team live"]);
    assert_has(&from("..", &["team", "status", "--root", "project"]), &["Team live"]);

    team.up(&format!("[team]\nname = 'night'\n{}", idle(&["a"])));
    assert_has(&team.exits(&["team", "down"], 4), &["live, night", "--team"]);
    team.ok(&["team", "down", "--team", "live"]);
    assert_has(&team.ok(&["team", "status"]), &["Team night"]);
}

#[test]
fn stop_start_and_kick_touch_one_agent_and_spend_no_restarts() {
    let head = "[team]\nstrategy = 'one_for_all'\n[defaults]\nmax_restarts = 0\n";
    let team = TestTeam::start(&(head.to_owned() + &idle(&["a", "b"])));
    let mut events = team.subscribe();
    for (command, says, expected) in [
        (&["stop", "a"][..], "a is stopped", "-a"),
        (&["stop", "a"], "a is stopped", ""),
        (&["start", "a"], "a is running", "+a"),
        (&["start", "a"], "a is running", ""),
        (&["kick", "a"], "a is running", "-a +a"),
        (&["kick", "a", "--fresh"], "a is running", "-a +a"),
        (&["stop", "a"], "a is stopped", "-a"),
        (&["kick", "a"], "a is running", "+a"),
    ] {
        assert_has(&team.ok(&[&["team"], command].concat()), &[says]);
        assert_eq!(moves(&events.so_far()), expected, "{command:?}");
    }
    assert_eq!(team.agent("a").restarts, 0);
}

#[test]
fn kick_fails_when_the_replacement_does_not_stay_up() {
    let team = TestTeam::new();
    fs::create_dir(team.project.join("work")).unwrap();
    team.up(&agent("a", "cwd = 'work'", IDLE));
    fs::remove_dir(team.project.join("work")).unwrap();
    assert_has(&team.exits(&["team", "kick", "a"], 1), &["did not stay up", "work does not exist"]);
    let old_tool = team.exits(&["nbs-kick-agent", "a", ".", &team.chat_file()], 1);
    assert_has(&old_tool, &["RESTART FAILED"]);
}

#[test]
fn kick_shows_the_last_words_of_a_replacement_that_exits() {
    let script = "[ -e broken ] && echo 'no licence' && exit 2; echo ready; exec sleep 300";
    let team = TestTeam::start(&agent("a", "restart = 'temporary'", script));
    team.wait_for_output("a", "ready");
    team.write("broken", "");
    assert_has(&team.exits(&["team", "kick", "a"], 1), &["exited with code 2", "| no licence"]);
}

#[test]
fn an_agent_can_kick_itself_and_take_its_team_down() {
    let script = "[ -e kicked ] && exec nbs-team down; : > kicked; nbs-team kick a; sleep 300";
    let team = TestTeam::new();
    team.write("team.toml", agent("a", "", script));
    team.run(&["team", "up"]);
    assert_eq!(moves(&team.history().up_to(|event| *event == Event::Down)), "+a -a +a -a");
}

#[test]
fn kill_cuts_short_a_down() {
    let team = TestTeam::start(&agent("a", "shutdown = '1h'", STUBBORN));
    team.wait_for_output("a", "ready");
    let down = team.command(&["team", "down"]).spawn().unwrap();
    team.wait_for_output("a", "leaving");
    team.ok(&["team", "kill"]);
    assert!(finish(down).status.success());
}

#[test]
fn events_are_numbered_across_runtimes_and_can_be_followed() {
    let team = TestTeam::start(&idle(&["a"]));
    let mut follower = Terminal::open(&team, NBS, &["team", "events", "--follow"]);
    follower.wait_for("a started as pid");
    team.runtime().kill();
    assert_has(&team.ok(&["team", "pause"]), &["is paused"]);
    follower.wait_for("the team was paused");

    let lines = team.ok(&["team", "events", "--json"]);
    let entries: Vec<Entry> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(entries.iter().zip(1..).all(|(entry, seq)| entry.seq == seq), "{lines}");
    assert_eq!(entries[0].event, Event::Up);
}

#[test]
fn logs_are_plain_unless_raw_and_can_be_followed() {
    let script = r"printf 'one\n\033[1mtwo\033[0m\nthree %s\n' $$; exec sleep 300";
    let team = TestTeam::start(&agent("a", "", script));
    let last = format!("three {}\n", team.pid("a"));
    team.wait_for_output("a", &last);
    assert_eq!(team.ok(&["team", "logs", "a"]), format!("one\ntwo\n{last}"));
    assert_eq!(team.ok(&["team", "logs", "a", "--last", "2"]), format!("two\n{last}"));
    assert_has(&team.ok(&["team", "logs", "a", "--raw"]), &["\x1b[1mtwo\x1b[0m\r\n"]);

    let mut follower = Terminal::open(&team, NBS, &["team", "logs", "a", "--follow"]);
    follower.wait_for(last.trim());
    follower.wait_for(&format!("three {}", team.crash("a").pid.unwrap()));
}
