//! The commands that list, count and point at messages.

use serde_json::{Value, json};

use super::*;

const OLD: &str = "[2026-05-04T09:30:00Z] ana: hi @bo";

impl Project {
    fn json(&self, subcommand: &str, args: &[&str]) -> Vec<Value> {
        let output = self.chat(subcommand, &[args, &["--json"]].concat());
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn texts(&self, subcommand: &str, args: &[&str]) -> String {
        let objects = self.json(subcommand, args);
        objects.iter().map(|object| object["text"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn mistakes_get_their_exit_codes() {
    let project = Project::new();
    for command in [
        "search x",
        "poll bo",
        "export",
        "warn x",
        "error x",
        "count",
        "cursor-set bo 0",
        "participants",
        "delete --after=1h",
    ] {
        let mut args: Vec<_> = ["chat"].into_iter().chain(command.split(' ')).collect();
        args.insert(2, "no.chat");
        project.fails(&args, 2, "no chat");
    }
    project.fails(&["chat-edit", "no.chat"], 4, "no chat");
    project.fails(&["chat-repair", "no.chat"], 1, "no chat");
    project.fails(&["chat-repair"], 4, "Usage");
    project.fails(&["chat", "cursor-set", CHAT, "bo", "-1"], 4, "invalid value");
    project.fails(&["chat", "cursor-set", CHAT, "a=b", "1"], 4, "a handle");
    project.fails(&["chat", "poll", CHAT, "bo", "--timeout=-1"], 4, "--timeout");
    project.fails(&["chat", "delete", CHAT], 4, "--after");
    project.fails(&["chat", "read", CHAT, "--follow", "--unread=bo", "--last=1"], 4, "repeat");
}

#[test]
fn search_finds_literal_text_in_the_chat_and_then_its_archives() {
    let project = Project::new();
    project.send("cy", "Oldest FIX");
    project.add_old_messages(1999);
    project.send("cy", "middle");
    project.add_old_messages(999);
    project.send("bo", "--fix a.c");
    let archives = project.files("-archive.chat");

    assert_eq!(project.texts("search", &["fIx"]), "--fix a.c");
    assert_eq!(project.texts("search", &["--fix"]), "--fix a.c");
    assert_eq!(
        project.texts("search", &["", "--handle=cy", "--include-archives"]),
        "middle Oldest FIX"
    );
    assert_eq!(project.texts("search", &["i", "--after=1h"]), "middle --fix a.c");
    for absent in ["f.x", "ana"] {
        assert_eq!(project.chat("search", &[absent]), "No matches found.\n");
        assert_eq!(project.chat("search", &[absent, "--json"]), "");
    }
    let all = project.chat("search", &["@BO", "--include-archives"]);
    let lines: Vec<_> = all.lines().collect();
    assert_eq!((lines.len(), lines[0]), (2998, &*format!("[1] {OLD}")));
    assert_eq!(lines[999], format!("[{}] [0] {OLD}", archives[1]));
    assert_eq!(lines[2997], format!("[{}] [999] {OLD}", archives[0]));
    let hit = &project.json("search", &["a.c"])[0];
    assert_eq!(json!([hit["number"], hit["index"], hit["archive"]]), json!([3000, 1000, null]));
}

#[test]
fn export_paints_handles_and_filters_in_order() {
    let project = Project::new();
    project.add_old_messages(1);
    // `bo: untimed`
    project.append(b"Ym86IHVudGltZWQ=\n");
    project.chat("warn", &["@bo W"]);
    project.chat("error", &["-E"]);
    assert_eq!(project.take_events(), [""; 0]);
    project.send("ana", "last");

    let export = project.chat("export", &[]);
    let lines: Vec<_> = export.lines().collect();
    assert_eq!(
        lines[0],
        "  \x1b[2m[2026-05-04T09:30:00Z] \x1b[0m\x1b[38;5;73m\x1b[1mana\x1b[0m: hi @bo"
    );
    assert_eq!(lines[1], "  \x1b[38;5;180m\x1b[1mbo\x1b[0m: untimed");
    assert!(lines[2].ends_with("\x1b[1;38;5;173m[MEDIC-WARNING]\x1b[0m: @bo W"), "{export:?}");
    assert!(lines[3].ends_with("\x1b[1;38;5;167m[SIDECAR-ERROR]\x1b[0m: -E"), "{export:?}");
    assert!(lines[4].ends_with("\x1b[38;5;73m\x1b[1mana\x1b[0m: last"), "{export:?}");

    assert_eq!(project.texts("export", &["--from=1", "--to=4", "--last=2"]), "@bo W -E");
    assert_eq!(project.texts("export", &["--last=4", "--handle=ana,bo"]), "untimed last");
    assert_eq!(project.texts("export", &["--grep=@BO", "--after=1h"]), "@bo W");
    assert_eq!(project.chat("export", &["--from=9"]), "");
}

#[test]
fn no_listing_lets_a_control_sequence_through() {
    let (project, text) = (Project::new(), "x\x1b]0;t\x07\u{9b}2J\x7f");
    project.send("ana", text);
    for (subcommand, args) in [("read", &[][..]), ("search", &["x"]), ("export", &[])] {
        assert!(project.chat(subcommand, args).ends_with(": x\\x1b]0;t\\x07\\x9b2J\\x7f\n"));
        let json = project.chat(subcommand, &[args, &["--json"]].concat());
        assert!(!json.trim_end().contains(char::is_control), "{json:?}");
        assert_eq!(project.texts(subcommand, args), text);
    }
}

#[test]
fn a_corrupt_line_shifts_no_index() {
    let project = Project::new();
    project.add_old_messages(1);
    project.append(b"stray text\n\n");
    project.send("cy", "two");
    project.send("cy", "three");

    assert_eq!(project.chat("count", &[]), "4\n");
    assert!(project.chat("search", &["two"]).starts_with("[2] "));
    assert_eq!(project.texts("export", &["--from=2", "--to=3"]), "two");
    project.chat("cursor-set", &["bo", "3"]);
    assert_eq!(project.read(&["--unread=bo"]), ["cy: three"]);
    assert_eq!(project.chat("delete", &["--after=1h"]), "Deleted 2 message(s) (kept 2)\n");
}

#[test]
fn count_and_cursor_set_agree_after_archiving() {
    let project = Project::new();
    project.add_old_messages(2000);
    project.send("cy", "newest");
    assert_eq!(project.chat("count", &[]), "1001\n");
    for (value, unread) in [("1000", 1), ("0", 1001), ("1001", 0), ("18446744073709551615", 0)] {
        assert_eq!(project.chat("cursor-set", &["bo", value]), "");
        assert_eq!(project.read(&["--unread=bo"]).len(), unread);
    }
    project.send("cy", "next");
    assert_eq!(project.read(&["--unread=bo"]), ["cy: next"]);

    let listing = "ana                      2000 messages\ncy                       2 messages\n";
    assert_eq!(project.chat("participants", &[]), listing);
    assert_eq!(project.json("participants", &[])[1], json!({ "handle": "cy", "messages": 2 }));
    let old = json!({ "number": 1999, "time": "2026-05-04T09:30:00Z", "handle": "ana", "text": "hi @bo" });
    assert_eq!(project.json("read", &["--last=1", "--offset=2"]), [old]);
}

#[test]
fn a_mention_is_for_its_whole_handle_and_the_team_includes_the_silent() {
    let project = Project::new();
    Chat::at(project.path(CHAT)).set_members(["ana", "bo"].into_iter()).unwrap();
    project.send("ana", "@bob");
    assert_eq!(
        project.take_events()[..],
        ["high chat-mention-bob @bob from ana: @bob", "normal chat-message ana: @bob"]
    );
    project.send("ana", "@team");
    assert_eq!(project.take_events()[0], "high chat-mention @bo from ana: @team");
}
