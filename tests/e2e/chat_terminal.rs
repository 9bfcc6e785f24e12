//! `nbs-chat-terminal` in a real terminal, on a chat that has no team.

mod steering;

use std::fs;

use base64::prelude::*;
use nbs_runtime::holder::Size;
use nbs_store::chat::Chat;

use crate::scripts::assert_has;
use crate::support::{NBS, Signal, Terminal, TestTeam};

const ESC: &str = "\x1b";
const PAGE_UP: &str = "\x1b[5~";
const END_OF_FRAME: &str = "\x1b[?2026l";
const LEAVE_SCREEN: &str = "\x1b[?1049l\x1b[?25h";

#[track_caller]
fn sit(team: &TestTeam, chat: &str, flags: &[&str]) -> Terminal {
    let mut terminal =
        Terminal::open(team, NBS, &[&["chat-terminal", chat, "sam"], flags].concat());
    terminal.wait_for("sam>");
    terminal
}

fn lone_chat() -> TestTeam {
    let mut team = TestTeam::new();
    team.environment.remove(std::ffi::OsStr::new("NO_COLOR"));
    team.ok(&["chat", "create", "a.chat"]);
    team
}

fn send(team: &TestTeam, sender: &str, text: &str) {
    team.ok(&["chat", "send", "a.chat", sender, text]);
}

fn texts(team: &TestTeam) -> Vec<String> {
    let messages = Chat::at(team.project.join("a.chat")).since(0).unwrap();
    messages.into_iter().map(|message| String::from_utf8(message.text).unwrap()).collect()
}

impl Terminal {
    /// Enters a line, and returns the first whole frame that shows `outcome`.
    #[track_caller]
    fn enter(&mut self, line: &str, outcome: &str) -> String {
        self.press(&format!("{line}\r"));
        self.frame_with(outcome)
    }

    #[track_caller]
    fn frame_with(&mut self, text: &str) -> String {
        loop {
            self.wait_for_sequence(END_OF_FRAME);
            let screen = self.wait_for("");
            if screen.contains(text) {
                return screen;
            }
        }
    }
}

#[test]
fn a_draft_outlasts_posts_resizes_and_a_tiny_window() {
    let team = lone_chat();
    let mut terminal = sit(&team, "a.chat", &[]);
    terminal.wait_for("no team");
    terminal.press("日本語 world\x1bb");
    send(&team, "ann", "**bold** news");
    terminal.wait_for("  bold news");
    for (columns, rows) in [(1, 1), (2, 40), (9, 3)] {
        terminal.resize(Size { columns, rows });
        terminal.wait_for_sequence("\x1b[2J");
    }
    terminal.resize(Size { columns: 30, rows: 12 });
    send(&team, "ann", "these words are too many for one row");
    terminal.wait_for("\n  one row");
    terminal.enter("wide ", "\n  日本語 wide world");
    assert_eq!(texts(&team)[2], "日本語 wide world");
    assert!(team.daemons("nbs-runtime").is_empty());
}

#[test]
fn a_paste_is_only_text_and_history_lasts() {
    let team = lone_chat();
    let mut terminal = sit(&team, "a.chat", &[]);
    terminal.press("\x1b[200~/exit\rsecond \x07line\r\x1b[201~");
    terminal.wait_for(r"second \x07line");
    assert!(texts(&team).is_empty());
    terminal.enter("", "\n  /exit");
    terminal.enter("//help", "\n  /help");
    terminal.enter("/usr/bin is full", "\n  /usr/bin is full");
    assert_has(&terminal.enter("/serch x", "no command"), &["`/search`", "sam> /serch x"]);
    terminal.enter("\x15/kick", "write /kick AGENT");
    terminal.enter(" a", "this chat is no team's");
    terminal.press("\x04");
    assert!(terminal.wait_for_exit().success());

    let mut terminal = sit(&team, "a.chat", &[]);
    terminal.enter("bin\x12, @sa\t", "\n  /usr/bin is full, @sam");
    let expected =
        ["/exit\nsecond \\x07line", "/help", "/usr/bin is full", "/usr/bin is full, @sam"];
    assert_eq!(texts(&team), expected);
}

#[test]
fn a_draft_outlasts_a_dropped_connection() {
    let team = lone_chat();
    let mut terminal = sit(&team, "a.chat", &[]);
    terminal.enter("sent", "\n  sent");
    terminal.press("half a thought\x10 again");
    terminal.wait_for("sam> sent again");
    terminal.close();
    terminal.wait_for_exit();

    let mut terminal = sit(&team, "a.chat", &[]);
    for draft in ["sam> sent again", "sam> half a thought"] {
        terminal.press("\x10");
        terminal.wait_for(draft);
    }
    assert_eq!(texts(&team), ["sent"]);
}

#[test]
fn names_and_commands_are_completed() {
    let team = lone_chat();
    send(&team, "ann", "one");
    send(&team, "amy", "two");
    let mut terminal = sit(&team, "a.chat", &[]);
    terminal.press("hi @a");
    terminal.wait_for("@ann  @amy");
    terminal.enter("\t\t", "\n  hi @amy");
    assert_has(&terminal.enter("/he\t\t\x1b[Z", "/help  "), &["/exit", "↓ more"]);
    terminal.press(ESC);
    terminal.wait_for("Ctrl-C");
}

#[test]
fn filters_narrow_the_view_and_follow_edits() {
    let team = lone_chat();
    for (sender, text) in [("ann", "Éclair for @bo"), ("bo", "plain bun"), ("ann", "rye loaf")] {
        send(&team, sender, text);
    }
    let mut terminal = sit(&team, "a.chat", &[]);
    let mut shows = |line: &str, title: &str| {
        let screen = terminal.enter(line, &format!("no team{title} ─"));
        ["for @bo", "plain bun", "rye loaf"].map(|text| screen.contains(text))
    };
    assert_eq!(shows("/filter ann", " · only from ann"), [true, false, true]);
    assert_eq!(shows("/mention @bo", " · only from ann, to @bo"), [true, false, false]);
    assert_eq!(shows("/unfilter", " · only to @bo"), [true, false, false]);
    assert_eq!(shows("/unmention", ""), [true; 3]);
    assert_eq!(shows("/search éCLAIR", " · only with “éclair”"), [true, false, false]);
    terminal.press(ESC);
    terminal.wait_for("rye loaf");

    assert!(
        team.command(&["chat-edit", "a.chat"])
            .env("EDITOR", "sed -i s/rye/oat/")
            .status()
            .unwrap()
            .success()
    );
    assert!(!terminal.frame_with("oat loaf").contains("rye"));
    terminal.press("/redraw\r");
    terminal.wait_for_sequence("\x1b[2J");
    terminal.frame_with("oat loaf");
}

#[test]
fn scrolling_reaches_the_archives_and_holds_its_place() {
    let team = lone_chat();
    let lines = (0..2500).map(|n| BASE64_STANDARD.encode(format!("ann: note {n}.")) + "\n");
    let file = team.project.join("a.chat");
    fs::write(&file, fs::read_to_string(&file).unwrap() + &lines.collect::<String>()).unwrap();
    send(&team, "ann", "newest");
    assert!(Chat::at(file).numbers().unwrap().start > 0);

    let mut terminal = sit(&team, "a.chat", &[]);
    terminal.press(&PAGE_UP.repeat(300));
    terminal.wait_for("note 600.");
    send(&team, "ann", "later");
    assert_has(&terminal.frame_with("↓ 1 new"), &["note 600."]);
    terminal.press("\x1b[1;5H");
    assert!(terminal.frame_with("note 6.").starts_with("\nann\n  note 0."));
    terminal.press(ESC);
    terminal.wait_for("later");
    terminal.enter("/search note 7.", "  note 7.");
}

#[test]
fn a_mention_rings_and_is_inverse_and_other_text_is_inert() {
    for no_color in ["", "1"] {
        let mut team = lone_chat();
        team.environment.insert("NO_COLOR".into(), no_color.into());
        let mut terminal = sit(&team, "a.chat", &[]);
        send(&team, "ann", "\x1b]0;title\x07 \u{9b}2J &#27;[2J `\x1b[2J` @samuel");
        send(&team, "ann", "@sam");
        let mut written = terminal.wait_for_sequence("\x07");
        assert!(texts(&team).len() == 2 && !written.contains("\x1b]"), "{written:?}");
        written += &terminal.wait_for_sequence(END_OF_FRAME);
        assert_has(&terminal.wait_for("\n  @sam"), &[r"\x1b]0;title\x07 \x9b2J"]);
        assert!(written.contains("\x1b[7m") && !written.contains("\x1b[2J"), "{written:?}");
        assert_eq!(written.contains("38;5;"), no_color.is_empty(), "{written:?}");
    }
}

#[test]
fn the_editor_gives_back_a_draft() {
    let mut team = lone_chat();
    team.environment.insert("EDITOR".into(), r#"f() { echo ' and more' >> "$1"; }; f"#.into());
    let mut terminal = sit(&team, "a.chat", &[]);
    terminal.enter("/edit", "sam>  and more");
    terminal.press("\x15some\x0f");
    terminal.wait_for("sam> some and more");
    terminal.enter("", "\n  some and more");
}

#[test]
fn every_exit_restores_the_terminal() {
    let team = lone_chat();
    let exits: [fn(&Terminal); 5] = [
        |it| it.press("/exit\r"),
        |it| it.press("draft\x03\x03"),
        |it| it.press("\x04"),
        |it| it.process.signal(Signal::TERM),
        |it| it.process.signal(Signal::HUP),
    ];
    for exit in exits {
        let mut terminal = sit(&team, "a.chat", &[]);
        assert!(terminal.is_raw());
        exit(&terminal);
        terminal.wait_for_sequence(LEAVE_SCREEN);
        assert!(terminal.wait_for_exit().success() && !terminal.is_raw());
    }
    let mut terminal = sit(&team, "a.chat", &[]);
    terminal.close();
    terminal.wait_for_exit();
}

#[test]
fn bad_arguments_are_refused_before_anything_is_posted() {
    let team = lone_chat();
    team.write("empty", "\n");
    team.write("nul", "a\0b");
    team.write("huge", "a".repeat(70_000));
    team.write("goal", "Count.");
    for (args, code, complaint) in [
        ("b.chat sam", 2, "there is no chat"),
        ("goal sam", 1, "is not a chat"),
        ("a.chat", 4, "<HANDLE>"),
        ("a.chat zoë", 4, "not ASCII"),
        ("a.chat [sam]", 4, "reserved"),
        ("a.chat sam --restart", 4, "no team's"),
        ("a.chat sam --goal-file=empty", 4, "is empty"),
        ("a.chat sam --goal-file=nul", 4, "goal file"),
        ("a.chat sam --goal-file=huge", 4, "goal file"),
        ("a.chat sam --goal-file=missing", 4, "goal file"),
        ("a.chat sam --goal-file=goal", 4, "needs a terminal"),
    ] {
        let args: Vec<_> = ["nbs-chat-terminal"].into_iter().chain(args.split(' ')).collect();
        assert_has(&team.exits(&args, code), &[complaint]);
    }
    assert!(texts(&team).is_empty());
}
