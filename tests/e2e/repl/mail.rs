//! Which letters a turn gets, and when.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::Child;

use nbs_store::identity::{Draft, Sender, Store, Wake};
use serde_json::json;

use super::{Desk, assert_has, assert_lacks, letter};
use crate::support::{finish, in_dir};

/// A session that is at rest, and stays for mail.
fn idle(desk: &Desk, flags: &str) -> Child {
    let mut child = desk.start(flags, &["/events off"]);
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

fn leave(mut child: Child) {
    child.stdin = None;
    let output = finish(child);
    assert!(output.status.success(), "{output:?}");
}

/// Its turn leaves the mark in `~/marks`.
fn marking(mark: char) -> Draft {
    letter(&format!("do: printf {mark} >> ~/marks"), Wake::Usual)
}

fn wait_for_mark(desk: &Desk, mark: char) {
    let file = desk.0.home.join("marks");
    in_dir(&desk.0.home, || fs::read_to_string(&file).ok()?.find(mark)).expect("it had no turn");
}

#[test]
fn of_two_sessions_only_one_gets_each_letter() {
    let desk = Desk::new();
    let sessions = [idle(&desk, ""), idle(&desk, "")];
    for mark in 'a'..='h' {
        desk.post(marking(mark));
        wait_for_mark(&desk, mark);
    }
    sessions.into_iter().for_each(leave);
    assert_eq!((&*desk.given("marks"), desk.unread()), ("abcdefgh", 0));
}

#[test]
fn a_poll_finds_a_letter_that_rang_no_bell() {
    let desk = Desk::new();
    let session = idle(&desk, "--poll-seconds 1");
    // The same database, with a bell of its own.
    let (real, aside) = (desk.0.home.join("identity"), desk.0.project.join("aside"));
    fs::create_dir(&aside).unwrap();
    symlink(real.join("identity.db"), aside.join("identity.db")).unwrap();
    let draft = Draft { to: vec!["lumen".parse().unwrap()], ..marking('a') };
    Store::open(&aside).unwrap().send(&Sender::Agent("wren".parse().unwrap()), &draft).unwrap();
    wait_for_mark(&desk, 'a');
    leave(session);
}

#[test]
fn a_letter_that_is_over_the_budget_holds_up_nothing_else() {
    let desk = Desk::new();
    desk.post(letter(&"bulk ".repeat(1400), Wake::Usual));
    desk.post(letter("a quiet letter", Wake::Nobody));
    let said = desk.chat("--max-context-tokens 1500", &["hi", "again"], 0);
    assert_eq!(said.matches("Letter #1 waits: the budget").count(), 1, "{said}");
    assert_has(&desk.given("prompt"), &["a quiet letter", "> again"]);
    assert_eq!(desk.unread(), 1);
}

#[test]
fn a_letter_that_waits_after_a_failed_turn_is_said_to() {
    let desk = Desk::new();
    desk.chat("", &["do: exit 3"], 1);
    desk.post(letter("good morning", Wake::Usual));
    assert_has(&desk.chat("--attach-latest", &[], 0), &["Letter #1 waits: after a turn cut short"]);
}

#[test]
fn a_token_does_not_make_a_letter_wake() {
    let desk = Desk::new();
    let said = desk.chat("-a wren", &["/delegate-create lumen recall 5"], 0);
    assert_has(&said, &["wren lets lumen use recall until"]);
    let quiet = |content, token| Draft {
        metadata: Some(json!({"delegationToken": token})),
        ..letter(content, Wake::Nobody)
    };
    let anothers = desk.chat("-a wren", &["/delegate-create wren recall"], 0);
    desk.post(quiet("for another", anothers.lines().nth(1)));
    desk.post(quiet("for nobody", None));
    desk.post(quiet("the task", said.lines().nth(1)));
    assert_lacks(&desk.chat("", &[], 0), &["**claude**"]);

    let said = desk.chat("--attach-latest", &["hi"], 0);
    assert_eq!(said.matches("**claude**").count(), 2, "{said}");
    let prompt = desk.given("prompt");
    let (first, second) = prompt.split_once("> hi").unwrap();
    assert_has(first, &["for another", "for nobody"]);
    assert_has(second, &["the task", "wren lets lumen use recall"]);
    assert_lacks(&prompt, &["eyJ", "Metadata"]);
}

#[test]
fn inbox_read_gives_out_no_task_and_no_token() {
    let desk = Desk::new();
    let lines =
        ["/delegate-send lumen recall Sum it up", r#"/pcp inbox_read {"threadKey": "pr:1"}"#];
    assert_has(&desk.chat("-a wren --thread-key pr:1", &lines, 0), &["> Sum it up"]);
    assert_lacks(&fs::read_to_string(desk.transcript()).unwrap(), &["eyJ"]);

    let said =
        desk.chat("--thread-key pr:2", &["do: call inbox_read {}", "/pcp inbox_read", "hi"], 0);
    assert_eq!(said.matches("Delegated tasks are left out").count(), 2, "{said}");
    assert_lacks(&desk.given("prompt"), &["Sum it up"]);
    assert_eq!(desk.unread(), 1);
}
