//! `nbs-bus`.

use std::fs;
use std::ops::Range;
use std::path::Path;

use nbs_store::bus::{Bus, NEWS_KEPT};
use serde_json::{Value, json};

use crate::chat::{EVENTS, Project, sample};
use crate::scripts::{NOTICE, READER, agent, reader};
use crate::support::{TestTeam, poll};

/// Makes events of 64 bytes each, from the first moments of 1970.
fn put_old(events: &Path, source: &str, times: Range<usize>) {
    fs::create_dir_all(events).unwrap();
    for time in times {
        let content = format!("{:63}\n", format!("source: {source}\ntype: b\npriority: low"));
        fs::write(events.join(format!("{time}-{source}-b-1.event")), content).unwrap();
    }
}

fn on_bus<'a>(command: &'a str, args: &[&'a str]) -> Vec<&'a str> {
    [&["bus", command, EVENTS], args].concat()
}

fn publish<'a>(args: &[&'a str]) -> Vec<&'a str> {
    on_bus("publish", args)
}

/// The listed lines without their ages.
fn check(project: &Project, flags: &[&str]) -> Vec<String> {
    let listing = project.ok(&on_bus("check", flags));
    listing.lines().map(|line| line.split_once(" (").unwrap().0.to_owned()).collect()
}

#[test]
fn events_are_published_listed_by_urgency_and_acknowledged() {
    let project = Project::new();
    assert!(check(&project, &[]).is_empty());
    let [low, first, second] = [
        &["ana", "idle", "low"][..],
        &["bo", "built", "high", "- one\n- two"],
        &["ana", "built", "high", "--", "--verbose"],
    ]
    .map(|args| project.ok(&publish(args)).trim_end().to_owned());

    let content = |name: &str| {
        let content = fs::read_to_string(project.path(EVENTS).join(name)).unwrap();
        let (head, rest) = content.split_once("timestamp: ").unwrap();
        format!("{head}{}", &rest["2026-05-04T09:30:00Z\n".len()..])
    };
    assert_eq!(content(&low), "source: ana\ntype: idle\npriority: low\ndedup-key: ana:idle\n");
    assert!(content(&first).ends_with("bo:built\npayload: |\n  - one\n  - two\n"));
    assert!(content(&second).ends_with("payload: |\n  --verbose\n"));

    let lines = [format!("[high] {first}"), format!("[high] {second}"), format!("[low] {low}")];
    assert_eq!(check(&project, &[]), lines);
    assert_eq!(check(&project, &["--handle=bo"]), lines[..1]);

    assert_eq!(project.ok(&["bus", "ack", EVENTS, &first]), "");
    assert!(project.path(EVENTS).join("processed").join(&first).is_file());
    assert_eq!(check(&project, &[]), lines[1..]);
    project.fails(&["bus", "ack", EVENTS, &first], 3, "no event");
}

#[test]
fn mistakes_get_their_exit_codes() {
    let project = Project::new();
    fs::write(project.path(EVENTS).join("config.yaml"), "").unwrap();
    project.fails(&["bus", "publish", "nowhere", "a", "b", "low"], 2, "no events directory");
    for command in ["check", "ack-all", "prune", "status"] {
        project.fails(&["bus", command, "nowhere"], 2, "no events directory");
    }
    project.fails(&["bus", "read", "nowhere", "1-a.event"], 2, "no events directory");
    project.fails(&on_bus("read", &["1-a.event"]), 3, "no event");
    project.fails(&on_bus("read", &["../1-a.event"]), 4, "is a path");
    project.fails(&on_bus("prune", &["--max-bytes=lots"]), 4, "--max-bytes");
    project.fails(&["bus", "ack", "nowhere", "1-a.event"], 2, "no events directory");
    project.fails(&["bus", "ack", EVENTS, "config.yaml"], 3, "no event");
    project.fails(&["bus", "ack", EVENTS, "../1-a.event"], 4, "is a path");
    project.fails(&publish(&["a", "b", "urgent"]), 4, "critical, high");
    project.fails(&publish(&["a", "b", "low", "--dedup-windw=3"]), 4, "no such option");
    for word in ["", "two words", "../a", &"a".repeat(101)] {
        project.fails(&publish(&[word, "b", "low"]), 4, "source");
        project.fails(&publish(&["a", word, "low"]), 4, "type");
    }
    assert!(check(&project, &[]).is_empty());
}

#[test]
fn odd_files_hide_no_event() {
    let project = Project::new();
    let put = |name, content| fs::write(project.path(EVENTS).join(name), content).unwrap();
    put("1-a-b-1.event", "\u{feff}source: a\r\ntype: b\r\npriority: odd\r\n");
    put("2-a-b-1.event", "source: a\n");
    put(".tmp-3-1.event", "source: a\ntype: b\npriority: low\n");
    nix::unistd::mkfifo(&project.path(EVENTS).join("4-a-b-1.event"), nix::sys::stat::Mode::S_IRWXU)
        .unwrap();
    assert_eq!(
        project.ok(&on_bus("read", &["1-a-b-1.event"])),
        "source: a\ntype: b\npriority: odd\n"
    );
    let output = project.run(&["bus", "check", EVENTS]);
    let listing = String::from_utf8(output.stdout).unwrap();
    assert!(listing.starts_with("[normal] 1-a-b-1.event (") && listing.ends_with("d ago)\n"));
    assert_eq!(listing.lines().count(), 1);
    assert!(String::from_utf8(output.stderr).unwrap().contains("2-a-b-1.event"));
}

#[test]
fn the_configured_window_drops_only_identical_events_and_the_flag_overrides_it() {
    let project = Project::new();
    fs::write(project.path(EVENTS).join("config.yaml"), "dedup-window: 3000\n").unwrap();
    let old = "source: a\ntype: b\npriority: low\npayload: |\n  one\n";
    fs::write(project.path(EVENTS).join("1-a-b-1.event"), old).unwrap();
    let one = publish(&["a", "b", "low", "one"]);

    let name = project.ok(&one);
    project.fails(&one, 5, "duplicate");
    project.ok(&["bus", "ack", EVENTS, name.trim_end()]);
    project.ok(&one);
    project.ok(&publish(&["a", "b", "low", "two"]));
    project.ok(&publish(&["a", "b", "low", "two", "--dedup-window=0"]));
    project.fails(&publish(&["a", "b", "low", "three", "--dedup-window=3000"]), 5, "duplicate");
}

#[test]
fn of_simultaneous_twins_exactly_one_is_published() {
    let project = Project::new();
    let args = publish(&["a", "b", "low", "--dedup-window=3000"]);
    let twins: Vec<_> = (0..24).map(|_| project.command(&args).spawn().unwrap()).collect();
    let dropped = twins.into_iter().map(|mut twin| twin.wait().unwrap().code());
    assert_eq!(dropped.filter(|code| *code == Some(5)).count(), 23);
    assert_eq!(check(&project, &[]).len(), 1);
}

#[test]
fn an_event_is_read_with_no_live_control_sequence() {
    let project = Project::new();
    let payload = "one\n\x1b[2J\u{9b}";
    let name = project.ok(&publish(&["a", "b", "low", payload])).trim_end().to_owned();
    let file = project.ok(&on_bus("read", &[&name]));
    assert!(file.starts_with("source: a\n") && file.ends_with("  one\n  \\x1b[2J\\x9b\n"));

    let line = project.ok(&on_bus("read", &[&name, "--json"]));
    assert!(!line.trim_end().contains(char::is_control));
    assert_eq!(project.ok(&on_bus("check", &["--json"])), line);
    let event: Value = serde_json::from_str(&line).unwrap();
    let fields = ["name", "source", "type", "priority", "payload"].map(|key| &event[key]);
    assert_eq!(fields, [&name, "a", "b", "low", payload]);
}

#[test]
fn status_ack_all_and_prune_see_every_file() {
    let project = Project::new();
    let ok = |command, args: &[&str]| project.ok(&on_bus(command, args));
    assert_eq!(ok("status", &[]), "Pending: 0 total\nProcessed: 0 events (0.0 KB)\n");
    assert_eq!(ok("prune", &[]), "Pruned 0 events (no processed directory)\n");
    put_old(&project.path(EVENTS), "ana", 0..599);
    put_old(&project.path(EVENTS), "bo", 599..600);
    ok("publish", &["cy", "b", "high"]);
    let config = "ack-timeout: 3000\nretention-max-bytes: 1024\n";
    fs::write(project.path(EVENTS).join("config.yaml"), config).unwrap();

    assert_eq!(ok("ack-all", &["--handle=bo"]), "Acknowledged 1 event\n");
    let status = "Pending: 600 total (critical=0, high=1, normal=0, low=599)\n\
                  Oldest pending: 1970-01-01T00:00:00Z\nProcessed: 1 events (0.1 KB)\n\
                  WARNING: 599 stale events (unacked > 3000s)\n";
    assert_eq!(ok("status", &[]), status);
    assert_eq!(ok("ack-all", &["--handle=ana"]), "Acknowledged 599 events\n");
    let status: Value = serde_json::from_str(&ok("status", &["--json"])).unwrap();
    assert_eq!(status["by_priority"], json!({"critical": 0, "high": 1, "normal": 0, "low": 0}));
    let counts = ["pending", "stale", "processed", "processed_bytes"].map(|key| &status[key]);
    assert_eq!(counts, [1, 0, 600, 600 * 64]);

    let roomy = ok("prune", &["--max-bytes=16777216"]);
    assert_eq!(roomy, "Pruned 0 events (37.5 KB / 16384.0 KB limit)\n");
    assert_eq!(ok("prune", &[]), "Pruned 584 events (1.0 KB remaining, 1.0 KB limit)\n");
    assert!(project.path(EVENTS).join("processed/584-ana-b-1.event").exists());
    assert_eq!(ok("ack-all", &[]), "Acknowledged 1 event\n");
}

/// Returns once the team has been through a whole tidying, whose last step is to prune.
fn await_tidying(bus: &Bus) {
    fs::write(bus.dir().join("config.yaml"), "retention-max-bytes: 0\n").unwrap();
    // The first may have been under way already.
    for _ in 0..2 {
        put_old(&bus.dir().join("processed"), "marker", 0..1);
        let has_pruned = || {
            (0..200).for_each(|n| fs::write(bus.dir().join(format!("noise-{n}")), "").unwrap());
            (!bus.dir().join("processed/0-marker-b-1.event").exists()).then_some(())
        };
        poll(has_pruned).expect("the team does not tidy");
    }
}

#[test]
fn a_running_team_bounds_its_queue_and_keeps_what_an_agent_awaits() {
    let team = TestTeam::start(&(reader("a") + &reader("late") + &agent("deaf", "", READER)));
    let bus = team.id().bus();
    team.ok(&["team", "stop", "late"]);
    put_old(bus.dir(), "ci", 0..NEWS_KEPT + 200);
    team.wait_for_output("a", NOTICE);
    await_tidying(&bus);
    assert_eq!(bus.pending().unwrap().len(), NEWS_KEPT + 200);

    team.ok(&["team", "start", "late"]);
    team.wait_for_output("late", NOTICE);
    await_tidying(&bus);
    let pending = bus.pending().unwrap();
    assert_eq!((pending.len(), pending[0].micros), (NEWS_KEPT, 200));
}

#[test]
fn a_team_keeps_what_another_team_of_the_project_awaits() {
    let team = TestTeam::start(&agent("deaf", "", READER));
    let bus = team.id().bus();
    team.write("other.toml", format!("[team]\nname = 'other'\n{}", reader("late")));
    team.ok(&["team", "up", "other.toml"]);
    team.ok(&["team", "stop", "late", "--team=other"]);
    put_old(bus.dir(), "ci", 0..NEWS_KEPT + 1);
    await_tidying(&bus);
    assert_eq!(bus.pending().unwrap().len(), NEWS_KEPT + 1);

    team.ok(&["team", "down", "--team=other"]);
    await_tidying(&bus);
    assert_eq!(bus.pending().unwrap().len(), NEWS_KEPT);
}

#[test]
#[ignore = "needs NBS_SAMPLES"]
fn samples_list_as_the_original_tools_counted_them() {
    let project = Project::new();
    project.copy_samples("events");
    let listing = check(&project, &[]);
    let priorities: Vec<_> = listing.iter().map(|line| line.split_once(' ').unwrap().0).collect();
    let expected = [&["[critical]"][..], &["[high]"; 4], &["[normal]"; 4], &["[low]"]];
    assert_eq!(priorities, expected.concat());
    fs::create_dir(project.path(EVENTS).join("processed")).unwrap();
    project.copy_samples("events/processed");
    let status = fs::read_to_string(sample("expected/bus-status.txt")).unwrap();
    assert_eq!(project.ok(&on_bus("status", &[])), status);
    let news = Bus::at(project.path(EVENTS)).pending_news().unwrap();
    let payloads: Vec<_> = news.iter().map(|event| event.payload.as_str()).collect();
    assert_eq!(payloads, ["line one\nline two: with colon", ""]);
}
