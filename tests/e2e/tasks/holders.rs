//! What becomes of tasks and claims with each way that their holder can end.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use nbs_actors::status::State;
use rustix::process::Signal;

use crate::scripts::*;
use crate::support::{Process, TestTeam};
use crate::workers::SCRIPTED;

/// `a` has these keys, and holds task 1 and a claim. It ends with code 0 at USR1.
fn holding(keys: &str) -> TestTeam {
    let a = agent("a", keys, "trap 'exit 0' USR1; echo ready; sleep 300 & wait");
    let team = TestTeam::start(&format!("{SCRIPTED}{a}{}", idle(&["b"])));
    team.wait_for_output("a", "ready");
    take_work(&team, "a");
    team
}

fn take_work(team: &TestTeam, holder: &str) {
    let id = team.ok(&["task", "add", "Dig, @b"]);
    team.ok_as(holder, &["task", "claim", id.trim()]);
    team.ok_as(holder, &["claim", &format!("{holder}/*.rs")]);
}

#[track_caller]
fn assert_given_up(team: &TestTeam, post: &str) {
    team.wait_for_chat(&format!("sidecar: {post}. Open again:\ntask 1: Dig, ＠b"));
    assert_eq!(team.task(1)["state"], "open");
    assert_eq!(team.ok(&["claim", "--list"]), "");
    assert_eq!(team.chat().matches("Open again").count(), 1);
}

/// Runs `act` while the runtime is dead, and its guardian cannot replace it.
fn with_no_runtime(team: &TestTeam, act: impl FnOnce()) {
    let (runtime, guardian) = (team.runtime(), team.guardian());
    guardian.signal(Signal::STOP);
    runtime.kill();
    // A guardian that stayed stopped would outlive a test that fails.
    let outcome = catch_unwind(AssertUnwindSafe(act));
    guardian.signal(Signal::CONT);
    outcome.unwrap_or_else(|panic| resume_unwind(panic));
}

fn finish(process: &Process) {
    process.signal(Signal::USR1);
    process.wait_for_exit();
}

#[test]
fn work_stays_through_a_crash_and_a_kick_and_shows_in_status() {
    let team = holding("");
    team.crash("a");
    team.wait_for_chat("@a You were restarted, and still hold:\ntask 1: Dig, ＠b\nfiles a/*.rs");
    team.ok(&["team", "kick", "a"]);
    team.ok(&["team", "kick", "--fresh", "a"]);
    let process = team.process("a");
    let pid = team.pid("a");
    with_no_runtime(&team, || process.kill());
    team.wait_for_successor("a", pid);

    let status = team.status();
    assert_eq!((&*status.tasks.held[0].holder, &*status.claims[0].path), ("a", "a/*.rs"));
    for args in [&["team", "status"][..], &["team", "status", "--tree"]] {
        assert_has(&team.ok(args), &["0 blocked, 1 claimed", "a holds 1: Dig", "a holds a/*.rs"]);
    }
}

#[test]
fn a_stop_gives_it_up_before_it_returns() {
    let team = holding("");
    team.ok(&["team", "stop", "a"]);
    assert_eq!(team.task(1)["state"], "open");
    assert_given_up(&team, "@team a was stopped");
}

#[test]
fn so_does_failing_for_good_or_ending_with_or_without_a_runtime() {
    for (keys, end, post) in [
        ("max_restarts = 0", Process::kill as fn(&Process), "@team a has failed"),
        ("restart = 'transient'", finish, "@team a has ended"),
    ] {
        let team = holding(keys);
        end(&team.process("a"));
        assert_given_up(&team, post);

        let team = holding(keys);
        let process = team.process("a");
        with_no_runtime(&team, || end(&process));
        assert_given_up(&team, post);
    }
}

#[test]
fn so_does_leaving_the_spec() {
    let team = holding("");
    team.up(&idle(&["b"]));
    assert_given_up(&team, "@team a was stopped");
}

#[test]
fn so_does_a_worker_that_is_dismissed_or_finishes_unwatched() {
    for is_dismissed in [true, false] {
        let team = TestTeam::start(&format!("{SCRIPTED}{}", idle(&["b"])));
        let name = team.spawn("Wait.");
        take_work(&team, &name);
        if is_dismissed {
            team.ok(&["workers", "dismiss", &name]);
        } else {
            let file = team.id().workers().file(&name);
            with_no_runtime(&team, || {
                file.conclude(nbs_store::workers::End::Completed, "").unwrap()
            });
        }
        assert_given_up(&team, &format!("@team {name} has left the team"));
    }
}

#[test]
fn what_a_stopped_agent_took_with_no_runtime_is_given_up_by_the_next() {
    let team = TestTeam::start(&idle(&["a", "b"]));
    team.ok(&["team", "stop", "a"]);
    with_no_runtime(&team, || take_work(&team, "a"));
    assert_given_up(&team, "@team a was stopped");
}

#[test]
fn down_gives_it_up_and_wakes_nobody() {
    let team = holding("");
    with_no_runtime(&team, || ());
    team.ok(&["team", "down"]);
    assert_given_up(&team, "a was stopped with its team");
}

#[test]
fn a_person_and_a_namesake_in_another_team_keep_theirs() {
    let team = TestTeam::start(&idle(&["a"]));
    take_work(&team, "a");
    take_work(&team, "visitor");
    team.up(&format!("[team]\nname = 'other'\n{}", idle(&["a"])));
    let mut claim = team.command(&["task", "claim", "1"]);
    assert_eq!(claim.env("NBS_HANDLE", "a").output().unwrap().status.code(), Some(4));
    assert_eq!(claim.env("NBS_TEAM", "other").output().unwrap().status.code(), Some(3));
    team.ok(&["team", "down", "--team=other"]);
    assert_eq!((team.status().tasks.claimed, team.status().claims.len()), (2, 2));
    team.ok(&["team", "down"]);
    assert_eq!(team.ok(&["task", "list", "--ready"]).lines().count(), 1);
    assert_eq!(team.task(2)["holder"], "visitor");
}

#[test]
fn an_assignee_is_told_once_when_its_task_is_ready_and_it_runs() {
    let team = TestTeam::start(&(agent("a", "notify = true", READER) + &idle(&["b"])));
    team.ok(&["team", "stop", "b"]);
    team.ok(&["task", "add", "Dig", "--assignee=b"]);
    team.ok(&["task", "add", "Plant", "--assignee=a", "--after=1"]);
    team.ok(&["task", "add", "Water", "--assignee=b"]);
    with_no_runtime(&team, || drop(team.ok(&["task", "done", "1"])));
    team.wait_for_output("a", "task 2: Plant");
    assert!(!team.chat().contains("@b"));

    team.ok(&["team", "start", "b"]);
    team.wait_for_chat("@b Ready for you to claim:\ntask 3: Water");
    team.wait_for_state("b", State::Running);
    assert_eq!(team.chat().matches("Ready for you").count(), 2);
}
