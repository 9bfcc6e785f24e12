//! `nbs-chat`, and the project fixture that the bus tests share.

mod crashes;
mod listing;
mod revising;
mod waiting;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::{env, thread};

use nbs_store::bus::Bus;
use nbs_store::chat::{Chat, MAX_TEXT};
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use tempfile::TempDir;

const CHAT: &str = ".nbs/chat/live.chat";
pub const EVENTS: &str = ".nbs/events";
const WHOLE_FILE: libc::flock =
    libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };

/// A directory with an empty chat and bus.
pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        let project = Self(TempDir::with_prefix("nbs project ").unwrap());
        Chat::at(project.path(CHAT)).ensure().unwrap();
        fs::create_dir(project.path(EVENTS)).unwrap();
        project
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.program(env!("CARGO_BIN_EXE_nbs"), args)
    }

    pub fn program(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.0).env("NBS_HOME", self.path("home")).env("TZ", "UTC");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(output.status.success(), "{args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, args: &[&str], code: i32, cause: &str) {
        let output = self.run(args);
        assert_eq!(output.status.code(), Some(code), "{args:?}: {output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{args:?}: {output:?}");
        assert_eq!(output.stdout, b"");
    }

    /// Copies in a directory of the files that the original tools wrote.
    pub fn copy_samples(&self, directory: &str) {
        for entry in fs::read_dir(sample(directory)).unwrap().map(Result::unwrap) {
            if entry.path().is_file() {
                let copy = self.path(".nbs").join(directory).join(entry.file_name());
                fs::write(copy, fs::read(entry.path()).unwrap()).unwrap();
            }
        }
    }

    fn send(&self, handle: &str, text: &str) {
        assert_eq!(self.ok(&["chat", "send", CHAT, handle, text]), "");
    }

    fn send_stdin(&self, text: &[u8]) -> Option<i32> {
        let mut command = self.command(&["chat", "send", CHAT, "ana", "-"]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        // A refusal may come before all of the text is taken.
        let _ = child.stdin.take().unwrap().write_all(text);
        child.wait().unwrap().code()
    }

    /// The printed lines without their times.
    fn read(&self, flags: &[&str]) -> Vec<String> {
        let output = self.ok(&[&["chat", "read", CHAT], flags].concat());
        let untimed =
            output.lines().map(|line| line.split_once("Z] ").map_or(line, |(_, rest)| rest));
        untimed.map(str::to_owned).collect()
    }

    /// Adds `count` times `ana|1777887000: hi @bo`, which was sent at 2026-05-04T09:30:00Z.
    fn add_old_messages(&self, count: usize) {
        self.append(&b"YW5hfDE3Nzc4ODcwMDA6IGhpIEBibw==\n".repeat(count));
    }

    fn lock(&self, how: FcntlArg) -> File {
        let lock = File::create(self.path(".nbs/chat/live.chat.lock")).unwrap();
        fcntl(&lock, how).unwrap();
        lock
    }

    fn append(&self, bytes: &[u8]) {
        File::options().append(true).open(self.path(CHAT)).unwrap().write_all(bytes).unwrap();
    }

    /// The output of a subcommand that must succeed on the chat.
    #[track_caller]
    fn chat(&self, subcommand: &str, args: &[&str]) -> String {
        self.ok(&[&["chat", subcommand, CHAT], args].concat())
    }

    /// The names in the chat's directory that contain `part`, in order.
    fn files(&self, part: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(".nbs/chat")).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| name.contains(part)).collect();
        names.sort();
        names
    }

    /// The bytes of the copies that delete, edit and repair have kept, and their messages.
    fn copies(&self) -> String {
        let show = |name: &String| {
            let path = format!(".nbs/chat/{name}");
            let bytes = fs::read(self.path(&path)).unwrap();
            String::from_utf8_lossy(&bytes).into_owned() + &self.ok(&["chat", "read", &path])
        };
        self.files(".removed-").iter().map(show).collect()
    }

    /// Acknowledges the pending events and describes them.
    fn take_events(&self) -> Vec<String> {
        let bus = Bus::at(self.path(EVENTS));
        let events = bus.pending().unwrap().into_iter().inspect(|e| bus.ack(&e.name).unwrap());
        events.map(|e| format!("{} {} {}", e.priority, e.kind, e.payload)).collect()
    }
}

pub fn sample(name: &str) -> PathBuf {
    let samples = env::var_os("NBS_SAMPLES").expect("NBS_SAMPLES names the samples directory");
    PathBuf::from(samples).join("nbs/written-by-upstream").join(name)
}

#[test]
fn create_makes_a_private_file_with_a_local_time() {
    let project = Project::new();
    let path = project.0.path().canonicalize().unwrap().join("new.chat");
    let created = project.command(&["chat", "create", "new.chat"]).env("TZ", "IST-5:30").output();
    assert_eq!(created.unwrap().stdout, format!("Created: {}\n", path.display()).as_bytes());
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let file = fs::read_to_string(path).unwrap();
    let lines: Vec<_> = file.lines().map(str::trim_end).collect();
    assert_eq!(lines[..2], ["=== nbs-chat ===", "last-writer: system"]);
    assert!(lines[2].ends_with("+0530"), "{file}");
    assert_eq!(lines[3..], [&format!("file-length: {}", file.len()), "participants:", "---"]);
}

#[test]
fn mistakes_get_their_exit_codes_and_change_nothing() {
    let project = Project::new();
    fs::write(project.path("notes.txt"), "mine\n").unwrap();
    project.fails(&["chat", "create", CHAT], 2, "already exists");
    project.fails(&["chat", "create", "no/such.chat"], 2, "no directory");
    project.fails(&["chat", "send", "no.chat", "ana", "hi"], 2, "no chat");
    project.fails(&["chat", "read", "no.chat"], 2, "no chat");
    project.fails(&["chat", "send", "notes.txt", "ana", "hi"], 1, "not a chat");
    project.fails(&["chat", "read", ".nbs"], 1, "not a chat");
    project.fails(&["chat", "send", CHAT, "ana"], 4, "Usage");
    project.fails(&["chat", "send", CHAT, "ana", "two", "words"], 4, "quotes");
    project.fails(&["chat", "send", CHAT, "[MEDIC-WARNING]", "hi"], 4, "reserved");
    for handle in ["", "a|b", "a: b", "a=b", "a,b", "a(1)", "a\nb", "#a", " a", &"a".repeat(64)] {
        project.fails(&["chat", "send", CHAT, handle, "hi"], 4, "a handle");
    }
    project.fails(&["chat", "read", CHAT, "--last=-1"], 4, "--last");
    project.fails(&["chat", "read", CHAT, "--after=soon"], 4, "not a time");
    assert_eq!(project.send_stdin(b"a\0b"), Some(4));
    assert_eq!(project.send_stdin(&vec![b'x'; MAX_TEXT + 1]), Some(4));
    assert!(project.read(&[]).is_empty());
    assert_eq!(fs::read(project.path("notes.txt")).unwrap(), b"mine\n");
}

#[test]
fn dashes_are_text_and_a_lone_one_is_stdin() {
    let project = Project::new();
    for text in ["--help", "-h", "--", "- item"] {
        project.send("ana", text);
    }
    project.ok(&["chat", "send", CHAT, "ana", "--", "-x"]);
    assert_eq!(project.send_stdin(b"one\ntwo\n"), Some(0));
    let expected =
        ["ana: --help", "ana: -h", "ana: --", "ana: - item", "ana: -x", "ana: one", "two"];
    assert_eq!(project.read(&[]), expected);

    assert_eq!(project.send_stdin(&vec![b'x'; MAX_TEXT]), Some(0));
    assert_eq!(project.read(&["--last=1"])[0].len(), "ana: ".len() + MAX_TEXT);
}

#[test]
fn control_sequences_are_stored_as_sent_and_shown_harmless() {
    let project = Project::new();
    project.send("ana", "\x1b]0;title\x07\r\u{9b}2J");
    assert_eq!(project.read(&[]), [r"ana: \x1b]0;title\x07\x0d\x9b2J"]);
    let stored = Chat::at(project.path(CHAT)).since(0).unwrap();
    assert_eq!(stored[0].text, "\x1b]0;title\x07\r\u{9b}2J".as_bytes());
}

#[test]
fn filters_select_messages() {
    let project = Project::new();
    project.add_old_messages(1);
    for (handle, text) in [("bo", "1"), ("cy", "2"), ("bo", "3"), ("ana", "4")] {
        project.send(handle, text);
    }
    assert_eq!(project.read(&["--last=2"]), ["bo: 3", "ana: 4"]);
    assert_eq!(project.read(&["--last", "1", "--offset=2"]), ["cy: 2"]);
    assert!(project.read(&["--last=0"]).is_empty());
    assert_eq!(project.read(&["--since=bo"]), ["ana: 4"]);
    assert_eq!(project.read(&["--since=nobody"]).len(), 5);
    assert_eq!(project.read(&["--after=1h30m"]).len(), 4);
    let exactly = ["chat", "read", CHAT, "--after=1777887000", "--before=2026-05-04T09:30:00"];
    assert_eq!(project.ok(&exactly), "[2026-05-04T09:30:00Z] ana: hi @bo\n");
}

#[test]
fn nothing_unread_is_skipped() {
    let project = Project::new();
    for (handle, text) in [("ana", "1"), ("ana", "2"), ("bo", "mine"), ("ana", "3")] {
        project.send(handle, text);
    }
    assert_eq!(project.read(&["--unread=bo", "--last=1"]), ["ana: 3"]);
    assert_eq!(project.read(&["--unread=bo", "--offset=2"]), ["ana: 1"]);

    let (reader, writer) = io::pipe().unwrap();
    // Filling the pipe first means that no write can succeed, even while a fork shares `reader`.
    let capacity = fcntl(&writer, FcntlArg::F_GETPIPE_SZ).unwrap();
    (&writer).write_all(&vec![0; capacity as usize]).unwrap();
    drop(reader);
    let broken = project.command(&["chat", "read", CHAT, "--unread=bo"]).stdout(writer).output();
    assert_eq!(broken.unwrap().stderr, b"");

    assert_eq!(project.read(&["--unread=bo"]), ["ana: 2", "ana: 3"]);
    assert!(project.read(&["--unread=bo"]).is_empty());
    let cursors = fs::read_to_string(project.path(".nbs/chat/live.chat.cursors")).unwrap();
    assert_eq!(cursors.lines().nth(1), Some("bo=3"));
}

#[test]
fn posts_and_mentions_reach_the_bus() {
    let project = Project::new();
    project.send("ana", r"@bo\! @cy? @di ci@example.com");
    let post = r"ana: @bo\! @cy? @di ci@example.com";
    let expected = [
        format!("critical chat-interrupt-bo @bo from {post}"),
        format!("high chat-query-cy @cy from {post}"),
        format!("high chat-mention-di @di from {post}"),
        format!("normal chat-message {post}"),
    ];
    assert_eq!(project.take_events(), expected);

    project.read(&["--unread=silent"]);
    project.send("sidecar", "");
    project.send("bo", "@team");
    let expected = [
        "high chat-mention @ana from bo: @team",
        "high chat-mention @silent from bo: @team",
        "normal chat-message bo: @team",
    ];
    assert_eq!(project.take_events(), expected);

    project.send("ana", &"語".repeat(1000));
    assert_eq!(project.take_events(), [format!("normal chat-message ana: {}", "語".repeat(680))]);
}

#[test]
fn a_send_waits_for_the_lock_of_the_original_tools() {
    let project = Project::new();
    symlink(CHAT, project.path("link.chat")).unwrap();
    let lock = project.lock(FcntlArg::F_SETLKW(&WHOLE_FILE));

    let mut send = project.command(&["chat", "send", "link.chat", "bo", "second"]).spawn().unwrap();
    // The kernel announces a waiter only in this file.
    let inode = format!(":{} ", nix::sys::stat::fstat(&lock).unwrap().st_ino);
    let is_waiter = |line: &str| line.contains("->") && line.contains(&inode);
    while !fs::read_to_string("/proc/locks").unwrap().lines().any(is_waiter) {
        assert_eq!(send.try_wait().unwrap(), None, "the send ignored the lock");
        thread::yield_now();
    }
    // The original tools write by replacing the file.
    project.add_old_messages(1);
    fs::copy(project.path(CHAT), project.path("copy")).unwrap();
    fs::rename(project.path("copy"), project.path(CHAT)).unwrap();
    drop(lock);

    assert!(send.wait().unwrap().success());
    assert_eq!(project.read(&[]), ["ana: hi @bo", "bo: second"]);
}

#[test]
fn a_send_that_runs_out_of_space_leaves_the_chat_as_it_was() {
    // The second size makes the failure strike while archiving.
    for old_messages in [1, 1999] {
        let project = Project::new();
        project.add_old_messages(old_messages);
        project.send("ana", "fits");
        let before = fs::read(project.path(CHAT)).unwrap();
        let script = r#"trap "" XFSZ; ulimit -f 2; exec "$@""#;
        let (nbs, text) = (env!("CARGO_BIN_EXE_nbs"), "x".repeat(5000));
        let args = ["-c", script, "sh", nbs, "chat", "send", CHAT, "ana", &text];
        assert_eq!(project.program("sh", &args).output().unwrap().status.code(), Some(1));
        assert_eq!(fs::read(project.path(CHAT)).unwrap(), before);
        project.send("ana", "later");
        assert_eq!(project.read(&["--unread=bo"]).len(), old_messages + 2);
    }
}

#[test]
#[ignore = "needs NBS_SAMPLES"]
fn samples_read_as_the_original_tools_read_them() {
    let project = Project::new();
    project.copy_samples("chat");
    let expected = |name: &str| fs::read_to_string(sample("expected").join(name)).unwrap();
    assert_eq!(project.ok(&["chat", "read", CHAT]), expected("read.txt"));
    for flag in ["--since=testkeeper", "--unread=scribe"] {
        assert_eq!(
            project.ok(&["chat", "read", CHAT, flag]),
            expected("read-since-testkeeper.txt")
        );
    }
    assert_eq!(project.ok(&["chat", "search", CHAT, "FIX"]), expected("search-FIX.txt"));
    assert_eq!(project.ok(&["chat", "participants", CHAT]), expected("participants.txt"));
    project.send("scribe", "noted");
    assert!(project.ok(&["chat", "read", CHAT]).starts_with(&expected("read.txt")));
    assert_eq!(project.read(&["--unread=supervisor"]), ["scribe: noted"]);
}
