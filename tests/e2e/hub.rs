//! `nbs-hub`: its subcommands, its exit codes, and its files under concurrent use.

use std::{fs, thread};

use crate::scripts::*;
use crate::support::TestTeam;
use crate::toy::{toy, toy_spec};
use crate::workers::SCRIPTED;

const AUDIT: &str = "The goal stands. I delegated all of it. The tests went well.\n";

fn hub() -> TestTeam {
    let team = TestTeam::new();
    team.write("team.toml", format!("{SCRIPTED}{}", idle(&["a"])));
    team.write("audit.md", AUDIT);
    team.ok(&["nbs-hub", "init", ".", "Go\nfaster"]);
    team
}

fn read(team: &TestTeam, file: &str) -> String {
    fs::read_to_string(team.project.join(".nbs/hub").join(file)).unwrap()
}

fn kept(team: &TestTeam, dir: &str) -> usize {
    fs::read_dir(team.project.join(".nbs/hub").join(dir)).unwrap().count()
}

/// Task files of workers that have left.
fn finished(team: &TestTeam, count: usize) -> Vec<String> {
    let names: Vec<_> = (0..count).map(|number| format!("old-{number:04}")).collect();
    let files = nbs_store::workers::Workers::of_project(&team.project);
    names.iter().for_each(|name| files.file(name).create("A task", None).unwrap());
    names
}

/// The exit codes, in order of size.
fn race(team: &TestTeam, commands: &[Vec<&str>]) -> Vec<i32> {
    let mut codes: Vec<_> = thread::scope(|scope| {
        let racers: Vec<_> = commands.iter().map(|args| scope.spawn(|| team.run(args))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap().status.code().unwrap()).collect()
    });
    codes.sort_unstable();
    codes
}

#[test]
fn three_results_close_the_gate_until_an_audit() {
    let team = hub();
    team.ok(&["team", "up"]);
    let name = team.ok(&["hub", "spawn", "job", "run: read go; nbs-workers finish 'It is 3'"]);
    let name = name.trim();
    assert_has(&team.ok(&["hub", "check", name]), &["status:       running"]);
    team.ok(&["ts", "send", &team.agent(name).session, "go"]);
    team.parting_of(name);
    for _ in 0..3 {
        assert_eq!(team.ok(&["hub", "result", name]), "## Log\n\nIt is 3\n");
    }
    assert_eq!(
        team.ok(&["hub", "phase"]),
        "Phase: 0 -- PLANNING\nAudit: 1/3 results since last check\n"
    );

    finished(&team, 2).iter().for_each(|name| drop(team.ok(&["hub", "result", name])));
    assert_has(&team.ok(&["hub", "phase"]), &["3/3 results since last check [AUDIT REQUIRED]"]);
    team.write("thin.md", "GOAL: fine. Delegation: fine. 3Ws: none.");
    assert_has(&team.exits(&["hub", "audit", "thin.md"], 1), &["leaves out the goal"]);
    assert_has(&team.exits(&["hub", "spawn", "job", "wait"], 3), &["nbs-hub audit"]);
    for _ in 0..2 {
        assert_eq!(team.ok(&["hub", "audit", "audit.md"]), "Audit accepted. Spawn gate cleared.\n");
    }
    assert_eq!(kept(&team, "audits"), 2);
    team.ok(&["hub", "result", name]);
    assert_has(&read(&team, "state"), &["audit_counter=0\naudit_required=0\n"]);
    assert_has(&team.ok(&["chat", "read", ".nbs/chat/hub.chat"]), &["hub: AUDIT: The goal"]);

    let next = team.ok(&["hub", "spawn", "job", "wait"]);
    assert_has(&team.ok(&["hub", "list"]), &["session:alive"]);
    assert_has(&team.ok(&["hub", "dismiss", next.trim()]), &["Dismissed: job-"]);
}

#[test]
fn phases_documents_and_decisions_show_in_the_status() {
    let team = hub();
    team.write("empty", "");
    team.exits(&["hub", "gate", "BUILD", "audit.md", "audit.md"], 1);
    team.exits(&["hub", "gate", "PLANNING", "audit.md", "empty"], 1);
    let passed = team.ok(&["hub", "gate", "PLANNING", "team.toml", "audit.md"]);
    assert!(passed.starts_with("Gate passed. Phase 0 complete.\n"), "{passed}");
    assert_eq!(kept(&team, "gates"), 2);
    assert_has(&team.ok(&["hub", "phase"]), &["Phase: 1 -- UNNAMED"]);
    team.ok(&["hub", "phase-name", "BUILD\naudit_required=1"]);

    team.ok(&["hub", "doc", "register", "plan", "empty"]);
    team.ok(&["hub", "doc", "register", "plan", "audit.md"]);
    assert_eq!(team.ok(&["hub", "doc", "read", "plan"]), AUDIT);
    let row = format!("Documents:\n  {:20} {}/audit.md\n", "plan", team.project.display());
    assert_eq!(team.ok(&["hub", "doc", "list"]), row);
    team.ok(&["hub", "decision", "Use\n\x1b[2Jtries"]);
    let log = team.ok(&["hub", "log", "1"]);
    assert!(log.starts_with("Log (last 1):\n[") && log.lines().count() == 2, "{log}");

    fs::create_dir(team.project.join("sub")).unwrap();
    assert_has(
        &team.ok(&["hub", "--project", "sub", "status"]),
        &[
            "=== NBS Hub Status ===\nGoal: Go faster\nPhase: 1 -- BUILD audit_required=1\n",
            "since last check\n",
            &row,
            "NBS Workers:\n  (none)",
            "] DECISION: Use \\x1b[2Jtries\n",
        ],
    );
}

#[test]
fn an_early_hub_opens_whole() {
    let team = hub();
    team.write(".nbs/hub/manifest", "\u{feff}terminal_goal=a=b\r\ndoc.my.plan=audit.md\r\n");
    team.write(".nbs/hub/state", "# Mine\nphase=2\nworkers_since_check=4\nlast_spawn_time=9\nx=y");
    team.ok(&["hub", "doc", "register", "spec", "team.toml"]);
    assert_has(
        &team.ok(&["hub", "status"]),
        &["Goal: a=b\nPhase: 2 ", "4/3", "  my.plan ", "  spec ", "[HUB-WARNING]"],
    );
    assert_has(&team.ok(&["hub", "doc", "read", "my.plan"]), &[AUDIT]);
    team.exits(&["hub", "spawn", "job", "wait"], 3);
    team.ok(&["hub", "audit", "audit.md"]);
    assert_has(&read(&team, "state"), &["# Mine\nphase=2\nworkers_since_check=0\n", "x=y\n"]);
    assert!(!team.ok(&["hub", "phase-name", "COMPLETE"]).contains("WARNING"));
}

#[test]
fn racing_commands_lose_nothing_and_each_step_is_taken_once() {
    let team = TestTeam::new();
    team.write("audit.md", AUDIT);
    assert_eq!(race(&team, &vec![vec!["hub", "init", ".", "Go"]; 4]), [0, 1, 1, 1]);
    let gate = vec!["hub", "gate", "PLANNING", "audit.md", "audit.md"];
    assert_eq!(race(&team, &vec![gate; 4]), [0, 1, 1, 1]);

    let names = finished(&team, 6);
    let commands = names.iter().flat_map(|name| {
        let result = vec!["hub", "result", name];
        [result.clone(), result, vec!["hub", "doc", "register", name, "audit.md"]]
    });
    assert_eq!(race(&team, &commands.collect::<Vec<_>>()), [0; 18]);
    assert_has(&team.ok(&["hub", "phase"]), &["Phase: 1 ", "6/3"]);
    assert_eq!(team.ok(&["hub", "doc", "list"]).lines().count(), 7);
}

#[test]
fn no_racing_spawn_starts_once_the_gate_has_closed() {
    let team = hub();
    team.ok(&["team", "up"]);
    let (names, spawn) = (finished(&team, 3), vec!["hub", "spawn", "job", "wait"]);
    let commands = names.iter().flat_map(|name| [spawn.clone(), vec!["hub", "result", name]]);
    let codes = race(&team, &commands.chain([spawn.clone()]).collect::<Vec<_>>());
    let refused = codes.iter().filter(|code| **code == 3).count();
    assert_eq!(team.status().agents.len(), 1 + 4 - refused);
    let log = read(&team, "hub.log");
    assert!(!log.split_once("(3/3)").unwrap().1.contains("SPAWN: "), "{log}");
}

#[test]
fn mistakes_have_their_exit_codes() {
    let bare = TestTeam::new();
    bare.exits(&["hub", "status"], 2);
    bare.exits(&["hub", "init", ".", " "], 1);
    bare.exits(&["hub", "init", "nowhere", "Go"], 1);

    let team = hub();
    team.ok(&["hub", "doc", "register", "later", "later.md"]);
    for (args, code) in [
        (&["--project", "nowhere", "phase"][..], 2),
        (&["doc", "read", "plan"], 2),
        (&["doc", "read", "later"], 1),
        (&["check", "job-0000"], 1),
        (&["result", "job-0000"], 1),
        (&["dismiss", "job-0000"], 1),
        (&["spawn", "Job", "wait"], 1),
        (&["audit", "missing.md"], 1),
        (&["decision", ""], 1),
        (&[], 4),
        (&["spawn", "job"], 4),
        (&["log", "many"], 4),
    ] {
        team.exits(&[&["hub"], args].concat(), code);
    }
    let full: String = (0..64).map(|i| format!("doc.{i}.name=d{i}\ndoc.{i}.path=/d\n")).collect();
    team.write(".nbs/hub/manifest", full);
    assert_has(&team.exits(&["hub", "doc", "register", "more", "x"], 1), &["limit of 64"]);
    team.write(".nbs/hub/state", "audit_counter=three\n");
    assert_has(&team.exits(&["hub", "spawn", "job", "wait"], 1), &["edit that to a number"]);
}

#[test]
fn its_chat_is_no_teams_mail() {
    let team = TestTeam::for_toys();
    team.ok(&["hub", "init", ".", "Go"]);
    team.ok(&["hub", "decision", "First"]);
    team.up(&toy_spec(&toy("a", "")));
    team.ok(&["hub", "decision", "Second"]);
    team.post("sam", "@a hello");
    let turn = team.turn("a", 1);
    assert!(turn.contains("hello") && !turn.contains("DECISION"), "{turn}");
}

#[test]
fn a_hub_keeps_itself_out_of_git() {
    assert_eq!(read(&hub(), "../.gitignore"), "*\n");
}
