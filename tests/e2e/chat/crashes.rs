//! What `kill -9` and a full disk leave of a chat.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use nbs_store::chat::{Handle, Message};

use super::*;

/// Between two of these, a command changes no file but to create an empty one.
const CHANGES: [&str; 7] =
    ["write", "pwrite64", "ftruncate", "fdatasync", "fsync", "/^rename", "/^unlink"];

/// Runs a command under strace, which logs `calls` and can tamper with them.
fn traced(project: &Project, calls: &str, options: &[&str], args: &[&str]) -> (Output, String) {
    let trace = ["-o", "trace", "-e", &format!("trace={calls}")];
    let args = [&trace, options, &[env!("CARGO_BIN_EXE_nbs")], args].concat();
    let mut strace = project.program("strace", &args);
    let output = strace.env("EDITOR", "sed -i /second/d").output().expect("strace is installed");
    (output, fs::read_to_string(project.path("trace")).unwrap())
}

fn texts(messages: Vec<Message>) -> Vec<String> {
    messages.into_iter().map(|message| String::from_utf8(message.text).unwrap()).collect()
}

/// Old messages, a corrupt line and three posts, of which `bo` has yet to read the last.
fn prepared(old_messages: usize) -> (Project, Chat) {
    let project = Project::new();
    project.add_old_messages(old_messages);
    project.append(b"stray text\n");
    let chat = Chat::at(project.path(CHAT));
    let posts = ["first", "second", "third"].map(|text| chat.send(&handle("cy"), text.as_bytes()));
    chat.offer(&handle("bo"), *posts[2].as_ref().unwrap()).unwrap();
    (project, chat)
}

fn handle(name: &str) -> Handle {
    name.parse().unwrap()
}

/// Strikes the command at each of its changes in turn. It must have happened or not.
fn survives_any_fault(old_messages: usize, args: &[&str]) {
    let (project, chat) = prepared(old_messages);
    let before = texts(chat.since(0).unwrap());
    let (output, trace) = traced(&project, &CHANGES.join(","), &[], args);
    assert!(output.status.success(), "{output:?}");
    let after = texts(chat.since(0).unwrap());
    let unread_after = texts(chat.unread(&handle("bo")).unwrap());

    let mut calls: Vec<_> =
        trace.lines().filter_map(|line| Some(line.split_once('(')?.0)).collect();
    calls.sort_unstable();
    let points = calls.chunk_by(PartialEq::eq).flat_map(|same| same.iter().zip(1..));
    let mut outcomes = Vec::new();
    for (call, nth) in points {
        for fault in ["signal=KILL:when=N", "error=ENOSPC:when=N+"] {
            let inject = format!("inject={call}:{}", fault.replace("=N", &format!("={nth}")));
            let (project, chat) = prepared(old_messages);
            let (output, _) = traced(&project, call, &["-e", &inject], args);
            assert_eq!(output.status.signal().is_some(), fault.contains("KILL"), "{inject}");

            let found = texts(chat.since(0).unwrap());
            let is_done = found == after;
            assert!(is_done || (found == before && !output.status.success()), "{inject}");
            if is_done && after.len() < before.len() {
                assert!(project.copies().contains("cy: second"), "{inject}");
            }
            chat.send(&handle("cy"), b"later").unwrap();
            assert_eq!(texts(chat.since(0).unwrap()), [found, vec!["later".into()]].concat());
            let mut unread = if is_done { unread_after.clone() } else { vec!["third".into()] };
            unread.push("later".into());
            assert!(texts(chat.unread(&handle("bo")).unwrap()).ends_with(&unread), "{inject}");
            outcomes.push(is_done);
        }
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false), "{trace}");
}

#[test]
#[ignore = "needs strace"]
fn a_send_survives_any_fault() {
    survives_any_fault(1, &["chat", "send", CHAT, "ana", "new"]);
}

#[test]
#[ignore = "needs strace"]
fn archiving_survives_any_fault() {
    survives_any_fault(1996, &["chat", "send", CHAT, "ana", "new"]);
}

#[test]
#[ignore = "needs strace"]
fn a_delete_survives_any_fault() {
    survives_any_fault(3, &["chat", "delete", CHAT, "--after=1h"]);
}

#[test]
#[ignore = "needs strace"]
fn an_edit_survives_any_fault() {
    survives_any_fault(1, &["chat-edit", CHAT]);
}

#[test]
#[ignore = "needs strace"]
fn a_repair_survives_any_fault() {
    survives_any_fault(1, &["chat-repair", CHAT]);
}

#[test]
#[ignore = "needs strace"]
fn a_send_that_cannot_sync_is_not_acknowledged() {
    let (project, _) = prepared(0);
    let fault = ["-e", "inject=fdatasync:error=EIO"];
    let (output, _) = traced(&project, "fdatasync", &fault, &["chat", "send", CHAT, "ana", "hi"]);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
}

#[test]
#[ignore = "needs strace"]
fn the_usual_commands_do_not_go_through_a_long_chat() {
    let (project, _) = prepared(1900);
    let size = project.path(CHAT).metadata().unwrap().len();
    for args in [
        &["send", CHAT, "ana", "hi"][..],
        &["read", CHAT, "--last=10"],
        &["read", CHAT, "--unread=bo"],
        &["count", CHAT],
    ] {
        let calls = "read,pread64,write,pwrite64";
        let (_, trace) = traced(&project, calls, &["-P", CHAT], &[&["chat"], args].concat());
        let bytes = trace.lines().filter_map(|line| line.rsplit_once("= ")?.1.parse::<u64>().ok());
        assert!((1..size * 2 / 3).contains(&bytes.sum()), "{args:?}: {trace}");
    }
}

#[test]
fn killed_writers_lose_repeat_and_reorder_no_acknowledged_message() {
    const WRITERS: u64 = 50;
    const ROUNDS: u32 = 3;
    let project = Project::new();
    let write = |writer: u64, round: u32| {
        let mut random = fastrand::Rng::with_seed(writer * 100 + u64::from(round));
        let mut acknowledged = Vec::new();
        for n in round * 4..(round + 1) * 4 {
            let args = ["chat", "send", CHAT, &format!("w{writer}"), &n.to_string()];
            let mut send = project.command(&args).spawn().unwrap();
            if random.bool() {
                // This picks the moment of the kill; the test holds for any.
                thread::sleep(Duration::from_micros(random.u64(..100_000)));
                send.kill().unwrap();
            }
            let output = send.wait_with_output().unwrap();
            assert_eq!(output.stderr, b"");
            acknowledged.extend(output.status.success().then(|| format!("w{writer}: {n}")));
        }
        acknowledged
    };
    let (mut acknowledged, mut delivered, mut filler) = (Vec::new(), Vec::new(), 0);
    for round in 0..ROUNDS {
        // Each round starts just short of an archive. The warning clears any torn line first.
        project.chat("warn", &["filling"]);
        let room = 1970 - project.chat("count", &[]).trim().parse::<usize>().unwrap();
        project.add_old_messages(room);
        filler += room;
        thread::scope(|scope| {
            let writers: Vec<_> =
                (0..WRITERS).map(|w| scope.spawn(move || write(w, round))).collect();
            delivered.extend(project.read(&["--unread=reader"]));
            acknowledged.extend(writers.into_iter().flat_map(|writer| writer.join().unwrap()));
        });
    }

    delivered.extend(project.read(&["--unread=reader"]));
    assert_eq!(delivered, project.read(&["--unread=latecomer"]));
    assert!(project.files("-archive.chat").len() >= ROUNDS as usize);
    assert_eq!(delivered.iter().filter(|line| *line == "ana: hi @bo").count(), filler);
    assert!(acknowledged.iter().all(|post| delivered.contains(post)));
    for writer in 0..WRITERS {
        let posts = delivered.iter().filter_map(|line| line.strip_prefix(&format!("w{writer}: ")));
        let stored: Vec<u32> = posts.map(|n| n.parse().unwrap()).collect();
        assert!(stored.is_sorted_by(|a, b| a < b), "{stored:?}");
    }
}
