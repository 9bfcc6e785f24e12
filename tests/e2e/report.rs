//! `nbs-team report`.

use std::fs;

use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::support::{Process, TestTeam};

const SPEC: &str = "[team]\noperator = 'sam'\n[[agent]]\nname = 'ann'\ncommand = ['cat']\n";

fn report(team: &TestTeam, since: &str) -> Value {
    serde_json::from_str(&team.ok(&["team", "report", "--json", "--since", since])).unwrap()
}

#[test]
fn a_night_is_summed_up_with_no_runtime() {
    let team = TestTeam::start(SPEC);
    assert_eq!(report(&team, "1h")["commits"], Value::Null);
    let git = |args: &[&str]| {
        let identity = ["-c", "user.name=ann", "-c", "user.email=ann@example.com"];
        assert!(team.program("git").args(identity).args(args).output().unwrap().status.success());
    };
    git(&["init"]);
    assert_eq!(report(&team, "1h")["commits"], json!([]));
    git(&["commit", "--allow-empty", "-m", "Add a <b>sieve</b>"]);
    team.ok(&[
        "scribe-log",
        ".nbs/scribe/live-log.md",
        "Use a sieve",
        "--participants=ann",
        "--rationale=Fast",
    ]);
    team.crash("ann");
    team.say("ann", "@sam which port?");
    team.say("bob", "@sam may I\n# push \x1b[2J[it](x)?");
    team.say("sam", "@ann 8080");
    team.ok(&["team", "down"]);

    let text = team.ok(&["team", "report"]);
    for part in [
        "One thing needs you.",
        "The team is down.",
        "Use a sieve",
        "ann: was killed by SIGKILL",
        r"may I # push \x1b[2J",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
    assert!(
        !text.contains("which port") && text.find("Needs you") < text.find("Commits"),
        "{text}"
    );
    let markdown = team.ok(&["team", "report", "--format", "markdown"]);
    assert!(markdown.contains(r"\<b\>sieve") && markdown.contains(r"\[it\](x)"), "{markdown}");
    let json: Value = serde_json::from_str(&team.ok(&["team", "report", "--format=json"])).unwrap();
    assert_eq!(json["unanswered"][0]["text"], "@sam may I\n# push \x1b[2J[it](x)?");
    assert_eq!(json["commits"][0]["subject"], "Add a <b>sieve</b>");
}

#[test]
fn only_time_in_the_window_and_with_the_team_running_counts() {
    let team = TestTeam::start(SPEC);
    team.ok(&["team", "down"]);
    let start = Timestamp::from_second(Timestamp::now().as_second()).unwrap() - 10.hours();
    let state = |state| json!({"event": "state", "agent": "ann", "state": state, "reason": "why"});
    let used =
        json!({"event": "used", "agent": "ann", "tokens": {"input": 5, "cached": 9, "output": 2}});
    let recovered = json!({"event": "recovered", "runtime_pid": 1});
    let events = [
        (-2, used.clone()),
        (-1, state("blocked")),
        (0, json!({"event": "hired", "agent": "w-1", "duty": "worker", "sponsor": "ann"})),
        (1, used),
        (1, json!({"event": "parted", "agent": "w-1", "parting": "timed_out"})),
        (2, json!({"event": "down"})),
        (3, json!({"event": "up"})),
        (3, state("waiting")),
        (4, recovered.clone()),
        (4, json!({"event": "adopted", "agent": "ann", "pid": 2})),
        (4, state("waiting")),
        // A reboot: nothing is adopted.
        (8, recovered),
        (8, state("failed")),
    ];
    let lines = events.into_iter().zip(50..).map(|((hour, mut event), seq)| {
        (event["seq"], event["time"]) = (json!(seq), json!(start + hour.hours()));
        format!("{event}\n")
    });
    let files = fs::read_dir(team.dir().path()).unwrap().map(|entry| entry.unwrap().path());
    let stream = files.filter(|path| path.to_str().unwrap().contains("/events.")).min().unwrap();
    fs::write(stream, lines.collect::<String>()).unwrap();

    let night = report(&team, &start.to_string());
    let ann = &night["agents"]["ann"];
    assert_eq!((&ann["blocked_seconds"], &ann["waiting_seconds"]), (&json!(7200), &json!(3600)));
    assert_eq!(night["tokens"], json!({"input": 5, "cached": 9, "output": 2}));
    assert_eq!(
        (&night["unwell"][0]["state"], &night["events_kept_from"]),
        (&json!("failed"), &Value::Null)
    );
    let text = team.ok(&["team", "report", "--since=2d"]);
    assert!(
        text.contains("no longer kept") && text.contains("w-1, for ann, ran out of time"),
        "{text}"
    );
    assert!(!team.ok(&["team", "events"]).contains("tokens"));
}

#[test]
fn bad_arguments_and_damaged_sources() {
    let team = TestTeam::new();
    team.exits(&["team", "report"], 1);
    team.up(SPEC);
    for flags in [
        &["--since=soon"][..],
        &["--since=2999-01-01"],
        &["--format=pdf"],
        &["--json", "--format=text"],
    ] {
        team.exits(&[&["team", "report"], flags].concat(), 4);
    }
    assert!(team.ok(&["team", "report"]).contains("Nothing needs you."));
    team.ok(&["team", "down"]);
    fs::create_dir_all(team.project.join(".nbs/scribe/live-log.md")).unwrap();
    assert!(team.ok(&["team", "report"]).contains("Could not read the decisions"));
}

/// One turn of three replies, each followed by a tool call.
const SPENDER: &str = r#"#!/bin/bash
id=$(grep -oP -- '--session-id \K\S+' <<<"$*")
printf '\033]7501;state=idle\033\\'
read -r
printf '\033]7501;state=working\033\\'
until nbs-team status | grep -q working; do :; done
for reply in 1 2 3; do
    echo '{"message":{"id":"'$reply'","usage":{"input_tokens":10,"output_tokens":1}}}' >>said.jsonl
    echo '{"hook_event_name":"PreToolUse","tool_name":"Read","session_id":"'$id'","transcript_path":"'$PWD'/said.jsonl"}' | nbs-hook
done
echo spent
read -r
"#;

#[test]
fn a_turn_of_many_calls_is_one_event_of_tokens() {
    let team = crate::guests::project();
    team.write("claude", SPENDER);
    team.up("[[agent]]\nname = 'ann'\nbackend = 'claude'\n");
    team.ok(&["ts", "send", &team.agent("ann").session, "go"]);
    team.wait_for_output("ann", "spent");
    team.wait_for_tokens("ann", 33);
    team.ok(&["team", "down"]);
    let tokens = &report(&team, "1h")["agents"]["ann"]["tokens"];
    assert_eq!(*tokens, json!({"input": 30, "cached": 0, "output": 3}));
    assert_eq!(team.ok(&["team", "events", "--json"]).matches(r#""used""#).count(), 1);
}

#[test]
fn tasks_are_done_or_left() {
    let mut team = TestTeam::start(SPEC);
    team.environment.insert("NBS_HANDLE".into(), "ann".into());
    for title in ["Sieve", "Print", "Ship"] {
        team.ok(&["task", "add", title]);
    }
    for (verb, id) in [("claim", "1"), ("done", "1"), ("claim", "3")] {
        team.ok(&["task", verb, id]);
    }
    let text = team.ok(&["team", "report"]);
    for part in [
        "Tasks done\n  Task 1: Sieve (ann at",
        "Tasks left\n  Task 3: Ship (with ann",
        "Task 2: Print (open)",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
    assert_eq!(report(&team, &Timestamp::now().to_string())["tasks"].as_array().unwrap().len(), 2);
}

#[test]
fn a_pause_outlasts_a_down() {
    let team = TestTeam::start(SPEC);
    team.ok(&["team", "pause"]);
    team.ok(&["team", "down"]);
    assert_eq!(report(&team, "1h")["paused_since"], Value::Null);
    team.up(SPEC);
    assert!(team.ok(&["team", "report"]).contains("has been paused since"));
    team.ok(&["team", "resume"]);
    assert!(team.ok(&["team", "report"]).contains("Nothing needs you."));
}

#[test]
fn a_team_that_has_lost_its_runtime_needs_the_operator() {
    let team = TestTeam::start(SPEC);
    Process::kill_together(&[team.runtime(), team.guardian()]);
    let text = team.ok(&["team", "report"]);
    assert!(text.contains("is unsupervised") && text.contains("No runtime is running"), "{text}");

    team.up(SPEC);
    let text = team.ok(&["team", "report"]);
    assert!(text.contains("Nothing needs you.") && text.contains("runtime was replaced"), "{text}");
}
