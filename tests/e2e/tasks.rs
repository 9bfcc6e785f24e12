//! `nbs task` and `nbs claim`, with no runtime.

mod holders;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::scripts::assert_has;
use crate::support::TestTeam;

impl TestTeam {
    fn task(&self, id: usize) -> Value {
        serde_json::from_str(&self.ok(&["task", "show", &id.to_string(), "--json"])).unwrap()
    }

    /// Starts 20 at once, each under a handle of its own, and gives their exit codes.
    fn race(&self, args: &[&str]) -> Vec<i32> {
        let start = |n| {
            let mut command = self.command(args);
            command.env("NBS_HANDLE", format!("racer{n}"));
            command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
        };
        let racers: Vec<Child> = (0..20).map(start).collect();
        racers.into_iter().map(|mut racer| racer.wait().unwrap().code().unwrap()).collect()
    }
}

#[test]
fn a_task_goes_from_blocked_to_done() {
    let team = TestTeam::new();
    assert_eq!(team.ok(&["task", "list"]), "");
    assert!(!team.project.join(".nbs").exists(), "reading made files");
    assert_eq!(team.ok(&["task", "add", "Dig \x1b[2J", "--detail", "- deep\n- wide"]), "1\n");
    assert_eq!(team.ok(&["task", "add", "Plant", "--after=1", "--assignee=@bob"]), "2\n");
    assert_has(&team.exits(&["task", "claim", "2"], 3), &["waits for task 1"]);
    team.exits(&["task", "done", "2"], 3);

    team.ok_as("ann", &["task", "claim", "1"]);
    team.ok_as("ann", &["task", "claim", "1"]);
    for action in ["claim", "done", "release"] {
        assert_has(&team.exits(&["task", action, "1"], 3), &["held by ann"]);
    }
    assert_eq!(
        team.ok(&["task", "list"]),
        "   1  claimed  Dig \\x1b[2J  (by ann)\n   2  blocked  Plant  (for bob)  (after 1)\n"
    );
    assert_eq!(team.ok(&["task", "list", "--ready"]), "");
    team.ok(&["task", "release", "1", "--force"]);
    team.ok_as("bob", &["task", "claim", "1"]);
    assert_eq!(team.ok_as("bob", &["task", "done", "1"]), "Task 1 is done. Now ready: 2.\n");
    team.exits(&["task", "claim", "1"], 3);

    assert_has(
        &team.ok(&["task", "show", "1"]),
        &["- deep\n- wide", "claimed by ann", "done by bob"],
    );
    assert_eq!(team.task(1)["history"].as_array().unwrap().len(), 5);
    let left = team.ok(&["task", "list", "--unfinished", "--json"]);
    let left: Value = serde_json::from_str(&left).unwrap();
    assert_eq!((&left["state"], &left["after"]), (&json!("open"), &json!([1])));
}

#[test]
fn bad_input_changes_nothing() {
    let team = TestTeam::new();
    for action in ["claim", "done", "release", "show"] {
        team.exits(&["task", action, "0"], 2);
        team.exits(&["task", action, "one"], 4);
    }
    team.exits(&["task", "add", "After itself", "--after=1"], 2);
    for title in [" ", "two\nlines", &"x".repeat(501)] {
        team.exits(&["task", "add", title], 4);
    }
    team.exits(&["task", "add", "x", "--assignee=a|b"], 4);
    for paths in [&[][..], &[""], &["*/../x"], &["--release", "--force"]] {
        team.exits(&[&["claim"], paths].concat(), 4);
    }
    team.exits(&["claim", "--release", "x"], 2);
    assert_eq!(team.ok(&["task", "list"]) + &team.ok(&["claim", "--list"]), "");
}

#[test]
fn a_torn_end_is_dropped_and_other_damage_is_left_alone() {
    let team = TestTeam::new();
    team.ok(&["task", "add", "First"]);
    let path = team.project.join(".nbs/tasks/log.jsonl");
    let whole = fs::read_to_string(&path).unwrap();
    for text in [whole.clone() + "{\"task\":2,\"at", whole.trim_end().into()] {
        fs::write(&path, text).unwrap();
        assert_eq!(team.ok(&["task", "add", "Second"]), "2\n");
        assert_eq!(team.ok(&["task", "list"]).lines().count(), 2);
    }
    for (text, cause) in [(whole + "junk\n", "at line 3"), ("{\"format\":2}\n".into(), "newer")] {
        fs::write(&path, &text).unwrap();
        assert_has(&team.exits(&["task", "add", "Third"], 1), &[cause]);
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[test]
fn of_twenty_claimants_one_wins() {
    let team = TestTeam::new();
    assert_eq!(team.race(&["task", "add", "Prize"]), [0; 20]);
    assert_eq!(team.ok(&["task", "list"]).lines().count(), 20);
    for args in [&["task", "claim", "7"][..], &["claim", "src/*.rs"]] {
        let codes = team.race(args);
        assert_eq!(codes.iter().filter(|code| **code == 3).count(), 19, "{codes:?}");
        let winner = codes.iter().position(|code| *code == 0).unwrap();
        let shown = team.ok(&["task", "list", "--json"]) + &team.ok(&["claim", "--list", "--json"]);
        assert_has(&shown, &[&format!("\"holder\":\"racer{winner}\"")]);
    }
}

#[test]
fn claims_overlap_however_they_are_spelt() {
    let team = TestTeam::new();
    let root = &team.project;
    fs::create_dir_all(root.join("src/[id]")).unwrap();
    fs::create_dir(root.join("docs")).unwrap();
    symlink("src/[id]", root.join("page")).unwrap();
    symlink("src/new.rs", root.join("dangling")).unwrap();
    assert_eq!(
        team.ok_as("ann", &["claim", "src/**/*.{rs,c}", "./docs"]),
        "Claimed src/**/*.rs\nClaimed src/**/*.c\nClaimed docs/**\n"
    );
    let absolute = root.join("docs/a/b.md").display().to_string();
    for path in ["page/../a.rs", "src/[id]/a.c", "dangling", ".", "*/main.*", "page", &absolute] {
        assert_has(&team.exits(&["claim", "free", path], 3), &["is claimed by ann"]);
    }
    team.ok(&["claim", "src/**/*.md", "src/a.h", "*.rs", "docs2"]);
    team.exits(&["claim", "--release", "docs/"], 3);
    team.ok(&["claim", "--release", "--force", "docs/"]);
    assert_eq!(team.ok(&["claim", "--release"]).lines().count(), 4);
    assert_eq!(team.ok(&["claim", "--list"]).lines().count(), 2);
}
