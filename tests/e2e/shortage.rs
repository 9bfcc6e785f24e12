//! No room on the disk, or no descriptors, for a while.

use std::fs;
use std::path::PathBuf;

use nbs_actors::status::State;
use rustix::process::Resource;

use crate::scripts::{assert_has, idle};
use crate::support::{Process, TestTeam, poll};
use crate::toy::toy;

fn one_toy(keys: &str) -> TestTeam {
    TestTeam::of_toys(&toy("a", keys))
}

/// To the process, a limit on the size of files is as good.
fn fill_disk(process: &Process) {
    process.limit(Resource::Fsize, Some(0));
}

fn free_disk(process: &Process) {
    process.limit(Resource::Fsize, None);
}

/// No reader's position can be saved until this is removed.
fn block_positions(team: &TestTeam) -> PathBuf {
    let obstacle = PathBuf::from(team.chat_file() + ".tmp");
    poll(|| fs::create_dir(&obstacle).ok()).unwrap();
    obstacle
}

fn wait_for_complaint(team: &TestTeam, text: &str) {
    assert!(poll(|| team.runtime_log().find(text)).is_some(), "{}", team.diagnosis());
}

#[test]
fn an_assistant_whose_output_cannot_be_logged_says_so_and_then_catches_up() {
    let team = one_toy("");
    let holder = team.holder("a");
    fill_disk(&holder);
    team.ok(&["team", "kick", "a"]);
    assert_has(&team.agent("a").reason.unwrap(), &["is the disk full?"]);
    team.post("sam", "hello");

    free_disk(&holder);
    assert_has(&team.turn("a", 1), &["> hello"]);
}

#[test]
fn a_runtime_that_can_write_nothing_still_restarts_an_assistant() {
    let team = one_toy("");
    team.say("sam", "hello");
    team.turn("a", 1);
    let runtime = team.runtime();
    fill_disk(&runtime);
    assert_has(&team.exits(&["team", "pause"], 1), &["state.json"]);
    let pid = team.pid("a");
    team.process("a").kill();
    // No event can be written to wait on.
    assert!(poll(|| team.agent("a").pid.filter(|new| *new != pid)).is_some());

    free_disk(&runtime);
    team.ok(&["team", "pause"]);
    assert_eq!((team.runtime().pid, team.agent("a").sidecar.restarts), (runtime.pid, 0));
}

#[test]
fn mail_is_given_once_though_that_cannot_be_saved() {
    let team = one_toy("");
    let obstacle = block_positions(&team);
    team.say("sam", "first");
    team.turn("a", 1);
    team.post("sam", "second");
    team.advance_clock(std::time::Duration::from_mins(11));
    team.wait_for_chat("its place in the chat cannot be saved");

    fs::remove_dir(obstacle).unwrap();
    let turn = team.turn("a", 2);
    assert!(turn.contains("> second") && !turn.contains("> first"), "{turn}");
}

#[test]
fn mail_that_died_with_a_turn_is_given_again_once_that_can_be_saved() {
    let team = one_toy("env.ACT = 'rm .hang 2>&- && echo hanging && sleep 300'");
    team.write(".hang", "");
    team.say("sam", "precious");
    team.wait_for_output("a", "hanging");
    team.status();
    let obstacle = block_positions(&team);
    team.process("a").kill();
    wait_for_complaint(&team, "cannot write");
    team.runtime().kill();

    fs::remove_dir(obstacle).unwrap();
    team.wait_for_outputs("a", "> precious", 2);
}

#[test]
fn a_chat_and_a_bus_that_could_not_be_read_are_read_again() {
    let team = one_toy("");
    let (runtime, bus) = (team.runtime(), team.id().bus().dir().to_str().unwrap().to_owned());
    runtime.limit_files(Some(3));
    team.say("sam", "hello");
    team.ok(&["bus", "publish", &bus, "ci", "build-broke", "high"]);
    wait_for_complaint(&team, "live.chat");
    wait_for_complaint(&team, &bus);

    runtime.limit_files(None);
    team.wait_for_output("a", "> hello");
    team.wait_for_output("a", "build-broke");
}

#[test]
fn a_log_that_could_not_be_read_is_read_again() {
    let team = one_toy("");
    let (runtime, dir) = (team.runtime(), team.dir().agent("a"));
    let away = dir.with_file_name("away");
    fs::rename(&dir, &away).unwrap();
    // The holder goes on writing to the file that it has open.
    fs::create_dir(&dir).unwrap();
    team.process("a").kill();
    wait_for_complaint(&team, "cannot follow the log");

    fs::remove_dir_all(&dir).and_then(|()| fs::rename(away, dir)).unwrap();
    team.wait_for_state("a", State::Idle);
    assert!(runtime.is_alive());
}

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
fn a_guardian_that_dies_with_no_descriptor_to_spare_is_restarted_later() {
    let team = TestTeam::start(&idle(&["a"]));
    let (runtime, guardian) = (team.runtime(), team.guardian());
    runtime.limit_files(Some(3));
    guardian.kill();
    wait_for_complaint(&team, "cannot watch the guardian");
    runtime.limit_files(None);
    assert_ne!(team.guardian().pid, guardian.pid);
    assert_eq!(team.runtime().pid, runtime.pid);
}

#[test]
fn an_edit_that_cannot_be_saved_removes_nobody() {
    let team = TestTeam::start(&idle(&["a", "b"]));
    let (pid, obstacle) = (team.pid("b"), team.dir().path().join("spec.spare"));
    fs::remove_file(&obstacle).and_then(|()| fs::create_dir(&obstacle)).unwrap();
    team.write("team.toml", idle(&["a"]));
    assert_has(&team.exits(&["team", "up"], 1), &["cannot save"]);
    team.wait_for_successor("b", pid);

    fs::remove_dir(obstacle).unwrap();
    team.ok(&["team", "up"]);
    assert_eq!(team.status().agents.len(), 1);
}
