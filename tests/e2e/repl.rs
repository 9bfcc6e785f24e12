//! `sb chat`, with a stand-in for the CLIs.

mod mail;
mod rules;
mod terminal;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nbs_actors::home::Home;
use nbs_store::identity::{Draft, Sender, Status, Wake};

use crate::scripts::assert_has;
use crate::support::{NBS, Process, Signal, TestTeam, finish, in_dir};

const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/repl/stand-in.sh");
/// A turn that never ends, with a process that has left its session and its parent.
const HANG: &str = "do: (setsid sh -c 'echo $$ > ~/stray; exec sleep 600' &); sleep 600";

/// A project of the agent `lumen`, who knows `wren`.
struct Desk(TestTeam);

impl Desk {
    fn new() -> Self {
        let mut team = TestTeam::new();
        for name in ["claude", "codex", "gemini"] {
            symlink(STAND_IN, team.home.join(name)).unwrap();
        }
        let home = team.home.display();
        let variables = [
            ("HOME", home.to_string()),
            ("PATH", format!("{home}:/usr/bin:/bin")),
            ("NBS", NBS.into()),
            ("TERM", "xterm-256color".into()),
            ("INK_DELEGATION_SECRET", "a made-up secret".into()),
        ];
        team.environment = variables.map(|(name, value)| (name.into(), value.into())).into();
        fs::create_dir(team.project.join(".ink")).unwrap();
        team.write(".ink/identity.json", r#"{"agentId": "lumen"}"#);
        let store = Home::at(&team.home).identities().unwrap();
        ["lumen", "wren"].iter().for_each(|it| store.enrol(&it.parse().unwrap(), None).unwrap());
        Self(team)
    }

    fn command(&self, flags: &str) -> Command {
        let mut command = self.0.command(&["sb", "chat"]);
        command.args(shlex::split(flags).unwrap()).stdin(Stdio::piped());
        command
    }

    fn start(&self, flags: &str, lines: &[&str]) -> Child {
        let mut child = self.command(flags).spawn().unwrap();
        // One that refuses its flags reads nothing.
        let _ = writeln!(child.stdin.as_mut().unwrap(), "{}", lines.join("\n"));
        child
    }

    /// The standard output and then the standard error of a session with these lines.
    #[track_caller]
    fn chat(&self, flags: &str, lines: &[&str], code: i32) -> String {
        let mut child = self.start(flags, lines);
        child.stdin = None;
        let output = finish(child);
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{text}");
        text
    }

    /// What the last turn's CLI was given: `args`, `environment`, `prompt` or `briefing`.
    fn given(&self, what: &str) -> String {
        fs::read_to_string(self.0.home.join(what)).unwrap()
    }

    /// The process that [`HANG`] leaves.
    fn stray(&self) -> Process {
        let file = self.0.home.join("stray");
        let pid = in_dir(&self.0.home, || fs::read_to_string(&file).ok()?.trim().parse().ok());
        fs::remove_file(file).unwrap();
        Process::open(pid.unwrap())
    }

    fn post(&self, draft: Draft) {
        let draft = Draft { to: vec!["lumen".parse().unwrap()], ..draft };
        let store = Home::at(&self.0.home).identities().unwrap();
        store.send(&Sender::Agent("wren".parse().unwrap()), &draft).unwrap();
    }

    fn unread(&self) -> usize {
        let store = Home::at(&self.0.home).identities().unwrap();
        store.inbox(&"lumen".parse().unwrap(), Some(Status::Unread), 100).unwrap().len()
    }

    /// That of the latest session.
    fn session(&self) -> String {
        let store = Home::at(&self.0.home).identities().unwrap();
        store.sessions(None, 1).unwrap().remove(0).id
    }

    fn transcript(&self) -> PathBuf {
        self.0.home.join(format!("transcripts/{}.jsonl", self.session()))
    }
}

fn letter(content: &str, wake: Wake) -> Draft {
    Draft { content: content.into(), wake, ..Draft::default() }
}

#[track_caller]
fn assert_lacks(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(!text.contains(part), "{part:?} is in:\n{text}"));
}

#[test]
fn one_conversation_goes_across_backends_and_never_on_a_command_line() {
    let desk = Desk::new();
    desk.0.ok(&["sb", "memory", "remember", "The kiln runs hot"]);
    let lines =
        ["first words", "/backend codex", "second", "/usage", "/backend gemini", "//x @a.txt"];
    let said = desk.chat("-m opus", &lines, 0);
    assert_has(
        &said,
        &["**claude** here \n", "**codex** here", "**gemini** here", "22 in, 8 cached, 5 out"],
    );
    assert_eq!(said.matches("**claude**").count(), 1);
    assert_has(
        &desk.given("prompt"),
        &["> first words", "> **claude** here", "> **codex**", "> /x \\@a.txt"],
    );
    assert_lacks(&desk.given("args"), &["first words", "kiln", "opus"]);

    desk.chat("--attach-latest -b claude --non-interactive --message again", &["unread"], 0);
    assert_has(&desk.given("prompt"), &["> first words", "> again"]);
    assert_lacks(&desk.given("prompt"), &["unread"]);
    assert_has(&desk.given("briefing"), &["You are `lumen`", "The kiln runs hot"]);
    assert_eq!(desk.transcript().metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_session_is_found_by_its_hint_or_its_thread_and_keeps_its_settings() {
    let desk = Desk::new();
    desk.chat("--thread-key pr:61 -b codex --tools privileged", &["/model o3", "about the PR"], 0);
    assert_has(&desk.given("args"), &["--model=o3", "--dangerously-bypass-approvals-and-sandbox"]);
    let id = desk.session();
    let hint = format!("sb chat -a lumen --session-id {id}");
    assert_has(&desk.0.ok(&["sb", "session", "list"]), &[&hint]);
    assert_has(&desk.0.ok(&["sb", "mission", "--attach", "lumen"]), &[&hint]);
    desk.chat("--thread-key pr:612", &["about another"], 0);

    for flags in ["--attach pr:61", "--attach-latest pr:61", &format!("--session-id {}", &id[..8])]
    {
        assert_has(&desk.chat(flags, &["go on", "/session"], 0), &[&id, "codex (o3)", "pr:61"]);
        assert_has(&desk.given("prompt"), &["about the PR"]);
        assert_lacks(
            &(desk.given("prompt") + &desk.given("args")),
            &["about another", "--dangerously"],
        );
    }
    assert_has(&desk.chat("--attach", &[], 4), &["several sessions", "pr:612", "help:"]);
    assert_has(&desk.chat("--attach-latest pr:7", &[], 2), &["no chat session", "help:"]);
    assert_has(&desk.chat(&format!("-a wren --session-id {id}"), &[], 4), &["is lumen's"]);
}

#[test]
fn an_eject_frees_the_context_and_leaves_a_checkpoint() {
    let desk = Desk::new();
    // A briefing has a memory's summary in place of a long text.
    let long = "the glaze is celadon. ".repeat(10);
    let lines = [&long, "/bookmark glaze", "the clay is red", "/eject last", "next"];
    assert_has(&desk.chat("", &lines, 0), &["frees about", "private to lumen"]);
    desk.chat("--attach-latest", &["later"], 0);
    assert_has(&desk.given("prompt"), &["left out", "the clay is red"]);
    assert_lacks(&(desk.given("prompt") + &desk.given("briefing")), &["celadon"]);
    let said =
        desk.chat("--attach-latest", &[r#"/pcp recall {"query": "glaze"}"#, "/eject glaze"], 1);
    assert_has(&said, &["the glaze is celadon", "there is no bookmark"]);
}

#[test]
fn no_turn_is_given_more_than_the_budget() {
    let desk = Desk::new();
    let [old, new, huge] =
        [("old ", 500), ("new ", 500), ("huge ", 1000)].map(|(it, n)| it.repeat(n));
    let said = desk.chat("--max-context-tokens 1000", &[&old, &new, &huge, "/usage"], 1);
    assert_has(&said, &["Over budget", "the budget is 1000\nhelp:", "of 1000 tokens"]);
    let given = desk.given("prompt") + &desk.given("briefing");
    assert!(
        given.len() <= 4000 && given.contains("new new") && !given.contains("old old"),
        "{given}"
    );
}

#[test]
fn a_letter_is_read_only_when_a_turn_that_had_it_has_ended() {
    let desk = Desk::new();
    desk.post(letter("a quiet letter", Wake::Nobody));
    desk.post(Draft { thread: Some("pr:2".into()), ..letter("for another thread", Wake::Usual) });
    let said = desk.chat("--thread-key pr:1", &["/inbox", "do: echo no login >&2; exit 3"], 1);
    assert_has(&said, &["a quiet letter", "claude exited with code 3\nno login"]);
    assert_has(&desk.given("prompt"), &["a quiet letter"]);
    assert_eq!(desk.unread(), 2);

    desk.chat("--attach-latest", &["again"], 0);
    assert_eq!(desk.given("prompt").matches("a quiet letter").count(), 1);
    assert_lacks(&desk.given("prompt"), &["for another thread"]);
    assert_eq!(desk.unread(), 1);
}

#[test]
fn an_interrupt_leaves_no_process_and_a_crash_loses_no_words() {
    let desk = Desk::new();
    desk.post(letter("a quiet letter", Wake::Nobody));
    let child = desk.start("", &[HANG]);
    let stray = desk.stray();
    assert_has(&desk.chat("--attach-latest", &[], 1), &["open elsewhere", "--tail-transcript"]);
    Process::open(child.id()).signal(Signal::INT);
    assert_eq!(finish(child).status.code(), Some(130));
    assert!(!stray.is_alive());

    let child = desk.start("--attach-latest", &[&format!("{HANG}; exec sleep 600")]);
    let stray = desk.stray();
    Process::open(child.id()).kill();
    finish(child);
    stray.wait_for_exit();
    fs::File::options()
        .append(true)
        .open(desk.transcript())
        .unwrap()
        .write_all(b"{\"at\":")
        .unwrap();
    assert_eq!(desk.unread(), 1);
    desk.chat("--attach-latest", &["and now"], 0);
    desk.chat("--attach-latest", &["and then"], 0);
    let prompt = desk.given("prompt");
    assert_has(&prompt, &["setsid", "exec sleep 600\n[nbs] That turn was cut short", "and now"]);
    assert_eq!((prompt.matches("a quiet letter").count(), desk.unread()), (1, 0));
}

#[test]
fn a_tail_follows_the_transcript_as_text() {
    let desk = Desk::new();
    desk.chat("", &["one \x1b[2J"], 0);
    let mut tail = desk.command(&format!("--tail-transcript {}", desk.session())).spawn().unwrap();
    let mut lines = BufReader::new(tail.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_has(&lines.next().unwrap(), &[r"you: one \x1b[2J"]);
    desk.chat("--attach-latest -b gemini", &["two"], 0);
    assert_has(&lines.nth(2).unwrap(), &["gemini: **gemini** here"]);
    drop(lines);
    assert!(finish(tail).status.success());
    assert_has(&desk.chat("--tail-transcript .ink/identity.json", &[], 4), &["is no transcript"]);
}

#[test]
fn a_mistake_gets_its_cause_and_the_session_goes_on() {
    let desk = Desk::new();
    let lines =
        ["/usgae", "/backend gpt", "/grant rememebr", "/grant remember 0", "/pcp recall [", "hi"];
    let said = desk.chat("", &lines, 1);
    assert_has(
        &said,
        &["`/usage`", "write /backend claude|", "`remember`", "no count", "no JSON", "here"],
    );
    assert_eq!(said.matches("\nhelp: ").count(), 5, "{said}");
}

#[test]
fn a_bad_message_or_thread_is_an_invalid_argument() {
    let desk = Desk::new();
    assert_has(&desk.chat("--message -", &[&"x".repeat(800_000)], 4), &["the message is over"]);
    assert_has(&desk.chat("--thread-key ' '", &[], 4), &["key is empty"]);
}

#[test]
fn a_session_is_carried_on_only_in_its_directory_while_that_is_there() {
    let desk = Desk::new();
    let dir = desk.0.project.join("shed");
    fs::create_dir(&dir).unwrap();
    let mut command = desk.command("--non-interactive --message hi");
    assert!(finish(command.current_dir(&dir).spawn().unwrap()).status.success());
    let hint = format!("help: cd {} && sb chat -a lumen --session-id", dir.display());
    assert_has(&desk.chat("--attach-latest", &["again"], 4), &[&hint]);
    fs::remove_dir(dir).unwrap();
    desk.chat("--attach-latest", &["again"], 0);
}

#[test]
fn a_damaged_line_before_an_eject_costs_nothing_after_it() {
    let desk = Desk::new();
    desk.chat("", &["the glaze", "/bookmark", "the clay", "/eject last"], 0);
    let whole = fs::read_to_string(desk.transcript()).unwrap();
    fs::write(desk.transcript(), whole.replacen("the glaze", "\"", 1)).unwrap();
    desk.chat("--attach-latest", &["next"], 0);
    assert_has(&desk.given("prompt"), &["left out", "the clay"]);
}

#[test]
fn a_reader_who_stalls_holds_up_no_signal() {
    let desk = Desk::new();
    let mut child = desk.start("", &[r"do: head -c 300000 /dev/zero | tr '\0' x"]);
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let process = Process::open(child.id());
    process.signal(Signal::TERM);
    process.wait_for_exit();
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn a_cli_that_is_killed_is_said_to_be() {
    assert_has(&Desk::new().chat("", &["do: kill -9 $$"], 1), &["claude was ended by SIGKILL"]);
}
