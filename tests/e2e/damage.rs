//! What a team needs is deleted, cut short or used up.

use std::fs;

use nbs_actors::status::State;

use crate::scripts::{assert_has, idle};
use crate::support::{TestTeam, poll};
use crate::toy::toy;

#[test]
fn a_socket_deleted_with_no_descriptor_to_spare_is_made_later() {
    let team = TestTeam::start(&idle(&["a"]));
    let runtime = team.runtime();
    runtime.limit_files(Some(3));
    fs::remove_file(team.home.join("run/control.sock")).unwrap();
    let complaint = poll(|| team.runtime_log().find("cannot make the socket again"));
    runtime.limit_files(None);
    assert!(complaint.is_some());
    assert_eq!(team.runtime().pid, runtime.pid);
}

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
