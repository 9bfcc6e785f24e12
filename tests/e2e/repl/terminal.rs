//! On a terminal.

use nbs_store::accounts::Role;
use nbs_store::identity::Wake;

use super::{Desk, HANG, assert_has, assert_lacks, letter};
use crate::support::{NBS, Served, Terminal, TestTeam};

fn open(desk: &Desk, flags: &[&str]) -> Terminal {
    let mut terminal = Terminal::open(&desk.0, NBS, &[&["sb", "alpha"], flags].concat());
    terminal.wait_for("Enter send");
    terminal
}

#[test]
fn a_blocked_call_is_asked_about_inline() {
    let desk = Desk::new();
    let mut terminal = open(&desk, &[]);
    terminal.press("do: keep yes-1; keep no-1; keep yes-2; keep yes-3; echo all $((2 + 2))\r");
    for (memory, answer) in [("yes-1", "o"), ("no-1", "n"), ("yes-2", "s")] {
        terminal.wait_for(&format!("\"content\": \"{memory}\""));
        terminal.wait_for("Allow remember?");
        terminal.press(&format!("{answer}\r"));
    }
    terminal.wait_for("all 4");
    for (call, answer, result) in
        [("forget {\"id\": 1}", "a", "Forgot"), ("thread_close", "d", "did not allow `thread")]
    {
        terminal.press(&format!("/pcp {call}\r{answer}\r"));
        terminal.wait_for(result);
    }
    terminal.press("/quit\r");
    terminal.wait_for("To carry on: cd ");
    assert!(terminal.wait_for_exit().success());

    let memories = desk.0.ok(&["sb", "memory", "recall"]);
    assert_has(&memories, &["yes-2", "yes-3"]);
    assert_lacks(&memories, &["yes-1", "no-1"]);
    let policy = desk.chat("--attach-latest", &["/policy"], 0);
    assert_has(
        &policy,
        &["document_read, forget", "Denied        thread_close", "This session  remember"],
    );
}

#[test]
fn news_comes_by_itself_and_ctrl_c_ends_only_the_turn() {
    let desk = Desk::new();
    let mut terminal = open(&desk, &[]);
    desk.post(letter("good morning", Wake::Usual));
    // As Markdown, so without its stars.
    assert_has(&terminal.wait_for("claude here"), &["Letter #1 wren", "lumen (claude)"]);
    let mut other = desk.start("-a wren", &[r#"/pcp session_note {"note": "mending the kiln"}"#]);
    terminal.wait_for("mending the kiln");
    other.stdin = None;
    other.wait().unwrap();
    terminal.wait_for(" ended");
    terminal.press("/sessions watch\r");
    assert_has(&terminal.wait_for("(this one)"), &["lumen  idle   claude"]);

    terminal.press(&format!("{HANG}\r"));
    let stray = desk.stray();
    terminal.press("\x03");
    terminal.wait_for("the turn was interrupted");
    assert!(!stray.is_alive());
    terminal.press("/backend gem\t\rstill there?\r");
    terminal.wait_for("gemini here");
    terminal.wait_for("Enter send");

    let mut second = open(&desk, &["--attach-latest"]);
    second.wait_for("still there?");
    assert!(terminal.wait_for_exit().success());
    second.press("\x04");
    assert!(second.wait_for_exit().success());
}

#[test]
fn a_session_stays_in_the_workspace_that_it_began_in() {
    let desk = Desk::new();
    let mut terminal = open(&desk, &["--tools", "privileged"]);
    desk.0.ok(&["sb", "workspace", "create", "pottery", "--use"]);
    terminal.press("/sessions\rdo: keep yes-1; echo all $((2 + 2))\r");
    assert_has(&terminal.wait_for("all 4"), &["(this one)"]);
    assert_lacks(&desk.0.ok(&["sb", "memory", "recall"]), &["yes-1"]);
    desk.0.ok(&["sb", "workspace", "use", "personal"]);
    assert_has(&desk.0.ok(&["sb", "memory", "recall"]), &["yes-1"]);
    terminal.press("/quit\r");
    assert!(terminal.wait_for_exit().success());
}

#[test]
fn with_a_login_the_letters_and_memories_are_the_servers() {
    let (host, desk) = (TestTeam::new(), Desk::new());
    let served = Served::start(&host);
    let workspace = served.workspace("pottery");
    served.log_in(&desk.0, &served.user_in(&workspace, Role::Member), &workspace);
    let mut terminal = open(&desk, &["--tools", "privileged"]);
    host.ok(&["sb", "workspace", "use", "pottery"]);
    host.ok(&["sb", "agent", "send", "lumen", "do: keep yes-1; echo all $((2 + 2))"]);
    terminal.wait_for("all 4");
    terminal.wait_for("Enter send");
    assert_has(&host.ok(&["sb", "memory", "recall"]), &["yes-1"]);
    assert_lacks(&host.ok(&["sb", "agent", "inbox", "lumen", "--status", "unread"]), &["yes-1"]);
    terminal.press("/quit\r");
    assert!(terminal.wait_for_exit().success());
}

#[test]
fn the_first_message_can_be_asked_about_and_y_allows_it() {
    let desk = Desk::new();
    let args = ["sb", "chat", "--message", r#"/pcp remember {"content": "yes-1"}"#];
    let mut terminal = Terminal::open(&desk.0, NBS, &args);
    terminal.wait_for("Allow remember?");
    terminal.press("y\r");
    terminal.wait_for("Enter send");
    assert_has(&desk.0.ok(&["sb", "memory", "recall"]), &["yes-1"]);
}

#[test]
fn a_denial_beats_a_question_that_is_open() {
    let desk = Desk::new();
    let mut terminal = open(&desk, &[]);
    terminal.press("/pcp remember {\"content\": \"no-1\"}\r");
    terminal.wait_for("Allow remember?");
    desk.chat("", &["/deny remember"], 0);
    terminal.press("a\r");
    terminal.wait_for("denies `remember`");
    terminal.press("/pcp forget\r/pcp forget\rd\r");
    terminal.wait_for("denies `forget`");
    assert_has(&desk.chat("", &["/policy"], 0), &["Denied        forget, remember"]);
    assert_lacks(&desk.0.ok(&["sb", "memory", "recall"]), &["no-1"]);
}

#[test]
fn activity_that_is_off_is_only_listed() {
    let desk = Desk::new();
    let mut terminal = open(&desk, &[]);
    terminal.press("/events off\r");
    terminal.wait_for("Activity is off");
    desk.0.ok(&["sb", "agent", "send", "wren", "good morning"]);
    terminal.press("/events\r/events on\r");
    let screen = terminal.wait_for("Activity is on");
    assert_eq!(screen.matches("wren has new mail").count(), 1, "{screen}");
    desk.0.ok(&["sb", "agent", "send", "wren", "good evening"]);
    terminal.wait_for("wren has new mail: 2 unread");
}

#[test]
fn the_picker_attaches_to_the_session_that_is_chosen() {
    let desk = Desk::new();
    desk.chat("--thread-key pr:1", &["the older"], 0);
    desk.chat("--thread-key pr:2", &["the newer"], 0);
    let mut terminal = Terminal::open(&desk.0, NBS, &["sb", "chat", "--attach"]);
    terminal.wait_for("Which? [1]");
    terminal.press("3\r2\r");
    terminal.wait_for("the older");
}
