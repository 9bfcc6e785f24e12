//! `nbs-chat-session-end` and `nbs-chat-resume`.

use std::process::Child;

use nbs_actors::events::Event;

use crate::support::{Process, Signal, TestTeam, finish};

const TEAM: &str = "[[agent]]\nname = 'ann'\ncommand = ['cat']";

fn count_down(team: &TestTeam, seconds: u32) -> Child {
    let countdown = format!("--countdown={seconds}");
    let child = team.command(&["nbs-chat-session-end", ".", &countdown]).spawn().unwrap();
    team.wait_for_chat(&format!("session-end: @team The session ends in {seconds} s"));
    child
}

#[test]
fn the_countdown_ends_in_a_pause_that_resume_lifts() {
    let team = TestTeam::start(TEAM);
    let mut events = team.subscribe();
    assert!(finish(count_down(&team, 1)).status.success());
    events.wait_for(|event| *event == Event::Paused);
    assert!(team.chat().contains("The session has ended"));
    assert!(team.id().pause_file().exists() && !team.id().session_end_file().exists());

    assert_eq!(team.ok(&["nbs-chat-resume", "."]), "");
    assert!(!team.status().paused && !team.id().pause_file().exists());
    team.ok(&["team", "pause"]);
    team.ok(&["nbs-chat-resume", "."]);
    assert!(!team.status().paused);
}

#[test]
fn resume_or_a_signal_cancels_it_and_only_one_runs() {
    let team = TestTeam::start(TEAM);
    let first = count_down(&team, 600);
    assert!(team.exits(&["nbs-chat-session-end", "."], 1).contains("running already"));
    team.ok(&["nbs-chat-resume", "."]);
    assert_eq!(finish(first).status.code(), Some(1));

    let mut killed = count_down(&team, 601);
    killed.kill().and_then(|()| killed.wait()).unwrap();
    let last = count_down(&team, 602);
    Process::open(last.id()).signal(Signal::TERM);
    assert_eq!(finish(last).status.code(), Some(1));
    assert!(!team.status().paused && !team.id().session_end_file().exists());
}

#[test]
fn resume_signals_no_pid_from_the_file() {
    let team = TestTeam::start(TEAM);
    let pid = team.pid("ann");
    team.write(".nbs/session-end.pid", pid.to_string());
    team.ok(&["nbs-chat-resume", "."]);
    assert!(!team.id().session_end_file().exists());
    assert_eq!(team.pid("ann"), pid);
}

#[test]
fn they_need_a_project_but_no_team() {
    let team = TestTeam::new();
    assert!(team.exits(&["nbs-chat-resume", "."], 4).contains("no .nbs directory"));
    std::fs::create_dir(team.project.join(".nbs")).unwrap();
    let end = ["nbs-chat-session-end", ".", "--countdown=0", "--chat=side.chat"];
    assert!(team.exits(&end, 1).contains("there is no chat"));
    assert_eq!(std::fs::read_dir(team.project.join(".nbs")).unwrap().count(), 0);

    team.ok(&["chat", "create", "side.chat"]);
    team.ok(&end);
    assert_eq!(team.ok(&["chat", "read", "side.chat"]).matches("session-end: ").count(), 2);
    assert!(team.project.join(".nbs/control-pause").exists());
    team.ok(&["nbs-chat-resume", "."]);
    assert!(!team.project.join(".nbs/control-pause").exists());
}
