//! `nbs-dashboard`, in a real terminal.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nbs_actors::status::State;
use nbs_runtime::holder::Size;

use crate::scripts::*;
use crate::support::{NBS, Signal, Terminal, TestTeam};

const DOWN: &str = "\x1b[B";
const RIGHT: &str = "\x1b[C";
const HOME: &str = "\x1b[H";
const END: &str = "\x1b[F";
const PAGE_UP: &str = "\x1b[5~";
const PAGE_DOWN: &str = "\x1b[6~";
const ESCAPE: &str = "\x1b";
const RED: &str = "38;5;196m";

const ECHO: &str = r#"echo ready; while read -r line; do eval "$line"; done"#;

/// Stands in for Claude Code: asks permission for what the file `request` says, and prints the key
/// that answers.
const ASKER: &str = r#"#!/bin/sh
[ "$1" = --version ] && exit
stty raw -echo
printf ' 1. Yes\r\n\033]7501;state=blocked:kind=permission:msg=%s\007' "$(base64 -w0 request)"
key=$(dd bs=1 count=1 2>&- | od -An -tx1)
printf 'key%s\r\n\033]7501;state=working\007' "$key"
exec sleep 300
"#;

fn open(team: &TestTeam) -> Terminal {
    let mut terminal = Terminal::open(team, NBS, &["dashboard"]);
    terminal.wait_for("q quit");
    terminal
}

impl Terminal {
    #[track_caller]
    fn after(&mut self, keys: &str, text: &str) -> String {
        self.press(keys);
        self.wait_for(text)
    }
}

/// `ann` asks, and `others` is the rest of the spec.
pub fn asking_among(request: &str, others: &str) -> TestTeam {
    let mut team = TestTeam::new();
    fs::set_permissions(team.write("claude", ASKER), PermissionsExt::from_mode(0o755)).unwrap();
    team.write("request", request);
    let path = format!("{}:/usr/bin:/bin", team.project.display());
    team.environment =
        [("PATH".into(), path.into()), ("HOME".into(), (&team.project).into())].into();
    team.write("team.toml", format!("[[agent]]\nname = 'ann'\nbackend = 'claude'\n{others}"));
    team.run(&["team", "up"]);
    team.wait_for_state("ann", State::Blocked);
    team
}

fn asking(request: &str) -> TestTeam {
    asking_among(request, "")
}

#[test]
fn the_table_follows_posts_tasks_cursors_and_failures() {
    let frail = agent("bob", "max_restarts = 0\nnotify = true", IDLE);
    let team = TestTeam::start(&(reader("ann") + &frail));
    let mut terminal = open(&team);
    terminal.wait_for("AGENT  STATUS      SIDECAR  CURSOR     LAST POST  RESTARTS  ACTIVITY");
    team.say("ann", "日本語 done");
    terminal.wait_for("just now          0  日本語 done");
    terminal.wait_for("1 behind");
    team.ok(&["chat", "read", &team.chat_file(), "--unread=bob"]);
    terminal.wait_for("bob    ● running   ok       ok ");

    team.ok(&["task", "add", "Count"]);
    team.ok_as("ann", &["task", "claim", "1"]);
    terminal.wait_for("0  #1 Count");
    team.crash("ann");
    terminal.wait_for("1  #1 Count");

    team.process("bob").kill();
    terminal.wait_for_painted(&format!("{RED}✗ failed"));
    terminal.after("n", "bob  ✗ failed ─");
    terminal.wait_for("is out of restarts");
    terminal.after("s", "2 running");
}

#[test]
fn the_tree_the_events_and_the_help_are_a_key_away() {
    let group = "[[group]]\nname = 'pair'\nstrategy = 'rest_for_one'\nmembers = ['cy', 'bob']\n";
    let team = TestTeam::start(&(idle(&["ann", "bob", "cy"]) + group));
    let mut terminal = open(&team);
    assert_has(&terminal.after("\t", "└─ bob"), &["└─ pair", "rest_for_one", "├─ cy"]);
    terminal.after(DOWN, "cy  ● running ─");
    terminal.after("3", "ann is running");
    team.ok(&["team", "kick", "bob"]);
    terminal.wait_for("bob was kicked");
    terminal.after("/no such\r", "No events.");
    terminal.after(ESCAPE, "bob was kicked");
    terminal.after("?", "Kick: restart it");
    terminal.after("q1r", "LAST POST");
}

#[test]
fn the_detail_view_follows_holds_scrolls_and_pans_without_touching_the_agent() {
    let script = format!(r"printf '\033[35mline %s.\033[m\n' $(seq 200); {ECHO}");
    let team = TestTeam::start(&agent("ann", "", &script));
    let type_in = |line| team.ok(&["ts", "send", &team.agent("ann").session, line]);
    let mut terminal = open(&team);
    terminal.after("\r", "ready");
    terminal.wait_for_painted("5mline 200.");
    type_in("stty size; printf '%0100d edge\\n' 0 | tr e E");
    terminal.wait_for("40 120\n000");
    terminal.after(&RIGHT.repeat(2), "0 EdgE");
    terminal.after("hh", "line 200.");

    terminal.after(PAGE_UP, "line 170.");
    terminal.after(HOME, "line 1.");
    terminal.after(PAGE_DOWN, "line 41.");
    terminal.after(END, "following");
    terminal.after("f", "held · line 204/204");
    type_in("echo $((6 * 7))nd");
    team.wait_for_output("ann", "42nd");
    assert!(!terminal.after("k", "line 203/204").contains("42nd"));
    terminal.after("r", "line 205/206");
    terminal.after("f", "42nd");
    terminal.after(ESCAPE, "LAST POST");
}

#[test]
fn kicking_and_stopping_ask_first_and_a_paste_is_no_keys() {
    let team = TestTeam::start(&idle(&["ann", "bob"]));
    let (mut terminal, before) = (open(&team), pids(&team));
    terminal.after("jK", "Kick bob?");
    terminal.after("\rns", "Stop bob?");
    terminal.after("n\x1b[200~Kysy\x1b[201~p", "Press p to resume");
    assert!(team.status().paused);
    terminal.after("p", "Resumed the team.");
    assert_eq!(pids(&team), before);

    terminal.after("Ky", "Restarted bob.");
    assert_eq!((pids(&team)[0] == before[0], pids(&team)[1] == before[1]), (true, false));
    terminal.after("sy", "Stopped bob.");
    terminal.wait_for("s start");
    assert_eq!(team.agent("bob").state, State::Stopped);
    terminal.after("s", "Started bob.");
    terminal.after("A", "error: `bob` is not asking for permission");
}

#[test]
fn a_request_is_approved_only_once_all_of_it_has_been_shown() {
    let team = asking(&format!("Bash: {}rm -r build", "true; ".repeat(330)));
    let mut terminal = open(&team);
    terminal.wait_for("A approve");
    assert!(!terminal.after("A", "read on to approve").contains("rm -r"));
    terminal.after("yG", "approve once");
    assert_eq!(team.agent("ann").state, State::Blocked);
    terminal.wait_for("build");
    terminal.after("y", "Approved the request of ann.");
    team.wait_for_output("ann", "key 31");
}

#[test]
fn a_request_can_be_denied() {
    let team = asking("Bash: make clean");
    let mut terminal = open(&team);
    terminal.after("A", "│ Bash: make clean");
    terminal.after("d", "Denied the request of ann.");
    team.wait_for_output("ann", "key 1b");
}

#[test]
fn attaching_lends_the_keyboard_and_takes_it_back() {
    let team = TestTeam::start(&agent("ann", "", ECHO));
    let mut terminal = open(&team);
    terminal.after("a", "detaches");
    terminal.after("echo $((6 * 7))nd\r", "42nd");
    terminal.after("\x1d", "LAST POST");
    terminal.after("a", "detaches");
    terminal.process.signal(Signal::TERM);
    assert!(terminal.wait_for_exit().success() && !terminal.is_raw());
}

#[test]
fn two_hundred_agents_are_paged_and_filtered() {
    let agents = (1..=200).map(|n| format!("[[agent]]\nname = 'a{n}'\n"));
    let team =
        TestTeam::start(&format!("[defaults]\ncommand = ['cat']\n{}", agents.collect::<String>()));
    let mut terminal = open(&team);
    terminal.wait_for("200 running");
    terminal.after(END, " a200   ● running");
    terminal.after(PAGE_UP, " 186/200");
    terminal.after(&format!("{HOME}2G"), "└─ a200");
    terminal.after("1/A15\r", "/A15  1/11");
    terminal.after("jK", "Kick a150?");
}

#[test]
fn it_outlasts_the_runtime_and_the_team() {
    let team = TestTeam::start(&agent("ann", "", ECHO));
    let mut terminal = open(&team);
    terminal.after("\r", "ready");
    let (guardian, runtime) = (team.guardian(), team.runtime());
    guardian.signal(Signal::STOP);
    runtime.kill();
    terminal.wait_for("Reconnecting");
    guardian.signal(Signal::CONT);
    team.ok(&["ts", "send", &team.agent("ann").session, "echo $((6 * 7))nd"]);
    terminal.wait_for("42nd");
    terminal.after("q", "took the team over");

    team.ok(&["team", "down"]);
    terminal.wait_for("The team is down.");
    team.up(&idle(&["bob"]));
    terminal.wait_for("bob    ● running");
}

#[test]
fn every_view_survives_any_size() {
    let team = TestTeam::start(&idle(&["ann", "bob"]));
    let mut terminal = open(&team);
    for (keys, text) in
        [("2", "└─ bob"), ("3", "is up"), ("1\r", "ready"), ("K", "Kick ann?"), ("nq?", "Reload")]
    {
        terminal.after(keys, text);
        for (columns, rows) in [(2, 1), (5, 2), (12, 4), (30, 6), (200, 60), (80, 24)] {
            terminal.resize(Size { columns, rows });
            terminal.press("\x0c");
            if rows >= 24 {
                terminal.wait_for(&"─".repeat(usize::from(columns) / 2));
            }
        }
    }
    terminal.press("q");
    terminal.resize(Size { columns: 24, rows: 5 });
    terminal.after("j", " 2/2");
    terminal.wait_for("bob    ● running");
    terminal.resize(Size { columns: 160, rows: 50 });
    terminal.wait_for("Recent events");
}

#[test]
fn no_color_leaves_the_selection_and_no_text_is_a_control_sequence() {
    let mut team = TestTeam::start(&agent(
        "ann",
        "",
        r"printf '\033[31mred\033]52;c;aGk=\007\033[?1000h\n'; cat",
    ));
    team.environment.insert("NO_COLOR".into(), "1".into());
    team.say("ann", "\x1b]52;c;aGk=\x07\x1b[5mhostile");
    let mut terminal =
        Terminal::open(&team, "script", &["-qfc", &format!("{NBS} dashboard"), "record"]);
    terminal.wait_for("hostile");
    terminal.wait_for_painted("\x1b[0;7m ");
    terminal.after("\r", "\nred");
    terminal.after("g", "held");
    terminal.press("qq");
    assert!(terminal.wait_for_exit().success());
    let record = fs::read_to_string(team.project.join("record")).unwrap();
    for sequence in ["\x1b]52", "\x07", "\x1b[5m", "\x1b[?1000h", "38;5;", "\x1b[31m"] {
        assert!(!record.contains(sequence), "{sequence:?} is in {record:?}");
    }
}

#[test]
fn each_way_out_restores_the_terminal_and_leaves_the_team() {
    let team = TestTeam::start(&idle(&["ann"]));
    let before = pids(&team);
    let keys = ["q", ESCAPE, "\x03"].map(Ok);
    for way in keys.into_iter().chain([Signal::TERM, Signal::INT, Signal::HUP].map(Err)) {
        let script = format!("echo before; exec {NBS} dashboard {}", team.project.display());
        let mut terminal = Terminal::open(&team, "sh", &["-c", &script]);
        assert!(!terminal.wait_for("q quit").contains("before") && terminal.is_raw());
        way.map_or_else(|signal| terminal.process.signal(signal), |key| terminal.press(key));
        terminal.wait_for("before");
        assert!(terminal.wait_for_exit().success() && !terminal.is_raw(), "{way:?}");
    }
    let mut terminal = open(&team);
    terminal.close();
    assert!(terminal.wait_for_exit().success());
    assert_eq!(pids(&team), before);
    assert_has(&team.exits(&["nbs-dashboard"], 4), &["needs a terminal", "nbs-team status"]);
}
