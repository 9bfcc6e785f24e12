//! `nbs-bus`.

use std::fs;

use crate::chat::{EVENTS, Project};

fn publish<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [&["bus", "publish", EVENTS], args].concat()
}

/// The listed lines without their ages.
fn check(project: &Project, flags: &[&str]) -> Vec<String> {
    let listing = project.ok(&[&["bus", "check", EVENTS], flags].concat());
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
    project.fails(&["bus", "check", "nowhere"], 2, "no events directory");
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
#[ignore = "needs NBS_SAMPLES"]
fn samples_list_as_the_original_tools_counted_them() {
    let project = Project::new();
    project.copy_samples("events");
    let listing = check(&project, &[]);
    let priorities: Vec<_> = listing.iter().map(|line| line.split_once(' ').unwrap().0).collect();
    let expected = [&["[critical]"][..], &["[high]"; 4], &["[normal]"; 4], &["[low]"]];
    assert_eq!(priorities, expected.concat());
    let news = nbs_store::bus::Bus::at(project.path(EVENTS)).pending_news().unwrap();
    let payloads: Vec<_> = news.iter().map(|event| event.payload.as_str()).collect();
    assert_eq!(payloads, ["line one\nline two: with colon", ""]);
}
