//! What a team needs is deleted, cut short or killed.

use std::fs;

use nbs_actors::status::State;

use crate::scripts::{assert_has, idle};
use crate::support::{Signal, TestTeam, poll};
use crate::toy::{toy, toy_spec};

#[test]
fn state_files_that_are_cut_short_lose_nothing() {
    let team = TestTeam::start(&idle(&["a", "b"]));
    let pid = team.pid("a");
    team.ok(&["team", "stop", "b"]);
    let (runtime, dir) = (team.runtime(), team.dir());
    for name in ["state.json", "spec.json"] {
        let whole = fs::read(dir.path().join(name)).unwrap();
        fs::write(dir.path().join(name), &whole[..whole.len() / 2]).unwrap();
    }
    runtime.kill();
    assert_eq!(team.wait_for_state("a", State::Running).pid, Some(pid));
    assert_eq!(team.agent("b").state, State::Stopped);
}

#[test]
fn a_member_is_owed_all_of_a_chat_that_replaces_a_deleted_one() {
    let team = TestTeam::of_toys(&toy("a", ""));
    team.say("sam", "hello");
    team.turn("a", 1);
    team.wait_for_state("a", State::Idle);
    team.ok(&["team", "stop", "a"]);
    fs::remove_file(team.chat_file()).unwrap();
    assert!(poll(|| fs::metadata(team.chat_file()).ok()).is_some());
    // More than a newcomer is given.
    (1..=25).for_each(|number| team.say("sam", &format!("number {number}.")));
    team.ok(&["team", "start", "a"]);
    team.wait_for_output("a", "number 1.");
}

#[test]
fn an_agent_that_crashed_is_prompted_when_the_operator_starts_it() {
    let team = TestTeam::of_toys(&toy("a", "restart = 'temporary'"));
    team.say("sam", "hello");
    team.turn("a", 1);
    team.wait_for_state("a", State::Idle);
    team.process("a").kill();
    team.wait_until("a", |agent| agent.pid.is_none());
    team.ok(&["team", "start", "a"]);
    assert_has(&team.turn("a", 2), &["You were restarted"]);
}

#[test]
fn a_crash_that_is_seen_only_after_an_edit_is_still_a_crash() {
    let team = TestTeam::of_toys(&toy("a", ""));
    team.say("sam", "hello");
    team.turn("a", 1);
    let (holder, agent) = (team.holder("a"), team.process("a"));
    holder.signal(Signal::STOP);
    agent.kill();
    team.write("team.toml", toy_spec(&toy("a", "env.NEW = '1'")));
    // The runtime continues the holder, which it finds deaf to its order to stop.
    team.ok(&["team", "up"]);
    assert_has(&team.turn("a", 2), &["You were restarted"]);
}

#[test]
fn a_restart_that_was_never_saved_is_still_followed_by_a_prompt() {
    let team = TestTeam::of_toys(&toy("a", ""));
    team.say("sam", "hello");
    team.turn("a", 1);
    team.ok(&["team", "resume"]);
    let file = team.dir().path().join("state.json");
    let before = fs::read(&file).unwrap();
    team.crash("a");
    team.turn("a", 2);
    let runtime = team.runtime();
    runtime.signal(Signal::STOP);
    fs::write(file, before).unwrap();
    runtime.kill();
    assert_has(&team.turn("a", 3), &["You were restarted"]);
}

#[test]
fn an_upgrade_finds_a_runtime_whose_socket_was_just_deleted() {
    let team = TestTeam::start(&idle(&["a"]));
    let old = team.runtime();
    fs::remove_file(team.home.join("run/control.sock")).unwrap();
    assert_has(&team.ok(&["upgrade"]), &["The runtime is now"]);
    assert!(!old.is_alive());
}
