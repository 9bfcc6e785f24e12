//! One agent, one process tree: all of it ends with the agent, and nothing else does.

use std::process::Stdio;

use nbs_runtime::holder::Ending;

use crate::scripts::*;
use crate::support::{Process, TestTeam, finish, poll};

/// With its environment cleared, only descent shows whose it is.
fn spec() -> String {
    agent("a", "shutdown = '100ms'", &straying("env -i"))
}

/// Checks that the act ends the agent's grandchild, and neither a process of the same name outside
/// the team nor a team with the same tag in another project.
#[track_caller]
fn leaves_nothing(act: impl FnOnce(&TestTeam)) {
    let team = TestTeam::start(&spec());
    let twin = team.beside("home", "project twin");
    twin.up(&spec());
    let outsider = team.program("sleep").arg("300").stdout(Stdio::null()).spawn().unwrap();
    let others = [Process::open(outsider.id()), twin.process("a"), stray(&twin, "a", 1)];
    let own = [team.process("a"), stray(&team, "a", 1)];

    act(&team);

    let are_others_alive = others.iter().all(Process::is_alive);
    others[0].kill();
    finish(outsider);
    assert!(!own.iter().any(Process::is_alive), "{own:?}");
    assert!(are_others_alive);
    assert_eq!(twin.agent("a").restarts, 0);
}

#[test]
fn a_crash_leaves_nothing() {
    leaves_nothing(|team| {
        team.process("a").kill();
        stray(team, "a", 2);
    });
}

#[test]
fn kick_leaves_nothing() {
    leaves_nothing(|team| {
        team.ok(&["team", "kick", "a"]);
        stray(team, "a", 2);
    });
}

#[test]
fn stop_leaves_nothing() {
    leaves_nothing(|team| drop(team.ok(&["team", "stop", "a"])));
}

#[test]
fn down_leaves_nothing() {
    leaves_nothing(|team| drop(team.ok(&["team", "down"])));
}

#[test]
fn kill_leaves_nothing() {
    leaves_nothing(|team| drop(team.ok(&["team", "kill"])));
}

#[test]
fn a_killed_holder_leaves_nothing() {
    leaves_nothing(|team| {
        team.holder("a").kill();
        stray(team, "a", 2);
        assert_eq!(team.agent("a").last_exit.unwrap().ending, Ending::HolderDied);
    });
}

#[test]
fn a_killed_holder_of_a_replaced_guardian_leaves_nothing_that_has_its_marker() {
    let team = TestTeam::start(&["a", "ab"].map(|name| agent(name, "", &straying(""))).concat());
    let (own, other) = (stray(&team, "a", 1), stray(&team, "ab", 1));
    team.guardian().kill();
    team.holder("a").kill();

    stray(&team, "a", 2);
    assert!(!own.is_alive());
    assert!(other.is_alive());
}

#[test]
fn a_sweep_that_runs_out_of_descriptors_is_done_again() {
    // It holds one for each process that it kills.
    let script = format!(
        "for _ in $(seq 40); do (setsid sh -c 'trap \"\" HUP; exec sleep 300' &); done\n{}",
        straying("")
    );
    let team = TestTeam::start(&agent("a", "", &script));
    stray(&team, "a", 1);
    let (runtime, holder) = (team.runtime(), team.holder("a"));
    let before = team.processes();
    team.guardian().kill();
    team.guardian();
    let open = std::fs::read_dir(format!("/proc/{}/fd", runtime.pid)).unwrap().count() as u64;
    runtime.limit_files(Some(open + 10));
    holder.kill();

    stray(&team, "a", 2);
    runtime.limit_files(None);
    assert_eq!(before.iter().filter(|process| process.is_alive()).count(), 0);
    assert!(team.runtime_log().contains("cannot sweep"));
}

#[test]
fn status_lists_orphans() {
    let team = TestTeam::start(&(spec() + &idle(&["tidy"])));
    let orphan = stray(&team, "a", 1);
    let is_listed = || team.status().orphans.iter().any(|o| o.command == "sleep 300").then_some(());
    poll(is_listed).expect("it is not listed");

    let orphans = team.status().orphans;
    let listed: Vec<_> = orphans.iter().map(|orphan| (orphan.pid, orphan.agent.as_str())).collect();
    assert_eq!(listed, [(orphan.pid, "a")]);
    assert_has(&team.ok(&["team", "status"]), &[&format!("a has an orphan, pid {}", orphan.pid)]);
    assert_has(&team.exits(&["nbs-team-status", "live", "."], 1), &["ORPHAN", "Orphans: 1"]);
}
