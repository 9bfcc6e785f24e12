//! `sb` and its hooks, with stand-ins for the CLIs.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Output, Stdio};

use nbs_actors::home::Home;
use nbs_store::identity::{AgentId, DocumentKind, Draft, Sender, SessionState, Store, Wake};
use serde_json::{Value, json};

use crate::support::{NBS, Process, Signal, TestTeam, finish};

/// It prints its arguments, or else runs `$ACT`.
const STAND_IN: &str =
    "#!/bin/sh\n[ -z \"$ACT\" ] || { eval \"$ACT\"; exit; }\nprintf '%s\\n' \"${0##*/}\" \"$@\"\n";
/// The flags that every launch has, by how they start.
const OURS: [&str; 6] = [
    "--mcp-config=",
    "--settings=",
    "--append-system-prompt-file=",
    "--system-prompt-snapshot=",
    "--config=",
    "--policy=",
];

pub struct Desk(pub TestTeam);

/// A CLI that stays, and whose hooks the test calls.
pub struct Live<'a> {
    desk: &'a Desk,
    cli: Child,
    pub session: String,
    dir: String,
}

impl Desk {
    pub fn new() -> Self {
        let mut team = TestTeam::new();
        for name in ["claude", "codex", "gemini"] {
            fs::write(team.home.join(name), STAND_IN).unwrap();
            fs::set_permissions(team.home.join(name), Permissions::from_mode(0o700)).unwrap();
        }
        for tool in ["cat", "sleep"] {
            std::os::unix::fs::symlink(which::which(tool).unwrap(), team.home.join(tool)).unwrap();
        }
        team.environment = ["HOME", "PATH"].map(|it| (it.into(), team.home.clone().into())).into();
        fs::create_dir(team.project.join(".ink")).unwrap();
        team.write(".ink/identity.json", r#"{"agentId": "lumen", "studio": "attic"}"#);
        Self(team)
    }

    pub fn sb(&self, line: &str) -> Command {
        let mut command = self.0.command(&["sb"]);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn acting(&self, line: &str, act: &str) -> String {
        stdout(feed(self.sb(line).env("ACT", act), ""))
    }

    fn store(&self) -> Store {
        Home::at(&self.0.home).identities().unwrap()
    }

    fn post(&self, content: &str, wake: Wake) {
        let draft = Draft { to: vec![lumen()], content: content.into(), wake, ..Draft::default() };
        self.store().enrol(&lumen(), None).unwrap();
        self.store().send(&Sender::Agent("aster".parse().unwrap()), &draft).unwrap();
    }

    pub fn live(&self) -> Live<'_> {
        let act = "echo $INK_SESSION_ID; echo $NBS_LAUNCH; exec sleep 600";
        let mut cli = self.sb("").env("ACT", act).spawn().unwrap();
        let mut lines = BufReader::new(cli.stdout.take().unwrap()).lines().map(Result::unwrap);
        Live { desk: self, session: lines.next().unwrap(), dir: lines.next().unwrap(), cli }
    }

    pub fn call(&self, hook: &mut Command, event: &str, mut payload: Value) -> String {
        payload["hook_event_name"] = event.into();
        payload["session_id"] = "talk-1".into();
        payload["cwd"] = self.0.project.to_str().into();
        stdout(feed(hook, &payload.to_string()))
    }
}

impl Live<'_> {
    pub fn hook(&self, flags: &[&str]) -> Command {
        let mut hook = self.desk.0.command(&["hook", "--backend", "claude"]);
        hook.args(flags).env("INK_SESSION_ID", &self.session).env("NBS_LAUNCH", &self.dir);
        hook
    }

    pub fn on(&self, event: &str) -> String {
        self.desk.call(&mut self.hook(&[]), event, json!({}))
    }

    fn state(&self) -> SessionState {
        self.desk.store().session(&self.session).unwrap().state
    }
}

impl Drop for Live<'_> {
    fn drop(&mut self) {
        self.cli.kill().and_then(|()| self.cli.wait()).unwrap();
    }
}

fn lumen() -> AgentId {
    "lumen".parse().unwrap()
}

fn feed(command: &mut Command, input: &str) -> Output {
    if input.is_empty() {
        return finish(command.spawn().unwrap());
    }
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    // A stand-in may have left already.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    finish(child)
}

#[track_caller]
fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn forwarded(output: Output) -> String {
    let printed = stdout(output);
    let theirs = printed.lines().filter(|word| !OURS.iter().any(|ours| word.starts_with(ours)));
    theirs.collect::<Vec<_>>().join("|")
}

#[test]
fn flags_and_prompts_reach_each_cli_in_its_own_form() {
    let desk = Desk::new();
    for (line, expected) in [
        ("", "claude"),
        ("fix the 'login bug'", "claude|-p|--|fix the login bug"),
        ("--continue 'fix it'", "claude|-p|--continue|--|fix it"),
        ("-p '- a list'", "claude|-p|--|- a list"),
        ("--resume abc123 --agent=aster", "claude|--resume|abc123"),
        ("--resume -a aster go", "claude|-p|--resume|--|go"),
        (
            "--allowedTools Read,Write --new=1 go",
            "claude|-p|--allowedTools|Read,Write|--new=1|--|go",
        ),
        ("-m big --dangerous", "claude|--model=big|--dangerously-skip-permissions"),
        ("-- --some-future-flag -a x", "claude|--some-future-flag|-a|x"),
        ("-b codex --approval-mode full-auto", "codex|--no-daemon|--approval-mode|full-auto"),
        ("-a lumen -b codex -c k=v resume 019c", "codex|resume|019c|--no-daemon|-c|k=v"),
        ("--json refactor it -b codex", "codex|exec|--json|--|refactor it"),
        ("-b codex --dangerous go", "codex|exec|--dangerously-bypass-approvals-and-sandbox|--|go"),
        ("-b gemini --resume ebd9 --debug", "gemini|--resume|ebd9|--debug"),
        ("--backend=gemini --dangerous --debug go", "gemini|--yolo|--debug|--prompt=go"),
        ("awaken -b codex", "codex|--no-daemon"),
    ] {
        assert_eq!(forwarded(feed(&mut desk.sb(line), "")), expected, "sb {line}");
    }
    for (line, expected) in
        [("", "claude|-p"), ("-b codex", "codex|exec|--|-"), ("-b gemini", "gemini")]
    {
        assert_eq!(forwarded(feed(&mut desk.sb(line), "explain")), expected, "| sb {line}");
        assert_eq!(stdout(feed(desk.sb(line).env("ACT", "cat"), "explain")), "explain");
    }
    assert_eq!(fs::read_dir(&desk.0.project).unwrap().count(), 1, "only .ink");
    assert_eq!(fs::read_dir(desk.0.home.join("launches")).unwrap().count(), 1, "only the last");
}

#[test]
fn the_exit_status_and_signals_are_those_of_the_cli() {
    let desk = Desk::new();
    assert_eq!(feed(desk.sb("go").env("ACT", "exit 42"), "").status.code(), Some(42));
    let mut live = desk.live();
    Process::open(live.cli.id()).signal(Signal::TERM);
    assert_eq!(live.cli.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));

    fs::remove_file(desk.0.home.join("codex")).unwrap();
    assert!(desk.0.exits(&["sb", "-b", "codex"], 127).contains("`codex` is not on the PATH"));
    assert!(desk.0.exits(&["sb", "-b", "vim"], 4).contains("choose claude, codex or gemini"));
    assert_eq!(desk.store().sessions(None, 9).unwrap().len(), 2);
}

#[test]
fn the_agent_is_resolved_in_order_and_a_launch_borrows_no_session() {
    let mut desk = Desk::new();
    let act = "echo $AGENT_ID $INK_STUDIO_ID ${#INK_SESSION_ID}";
    assert_eq!(desk.acting("", act), "lumen attic 36\n");
    desk.0.environment.insert("AGENT_ID".into(), "aster".into());
    desk.0.environment.insert("INK_SESSION_ID".into(), "outer".into());
    assert_eq!(desk.acting("--no-session", act), "aster attic 0\n");
    assert_eq!(desk.acting("-a wren", act), "wren attic 36\n");
    assert_eq!(desk.acting("awaken", act), "0\n");
    assert_eq!(desk.store().sessions(None, 9).unwrap().len(), 2);
}

#[test]
fn the_identity_is_in_files_beside_the_users_own_additions() {
    let desk = Desk::new();
    desk.store().save_document(Some(&lumen()), DocumentKind::Soul, "fond of moths").unwrap();
    for backend in ["claude", "codex", "gemini"] {
        assert!(!desk.0.ok(&["sb", "-b", backend, "--sb-verbose"]).contains("moths"));
    }
    let line =
        r#"--append-system-prompt 'be brief' --settings='{"permissions":{"allow":["Read"]}}'"#;
    let files = desk.acting(line, "cat $NBS_LAUNCH/*");
    for part in ["fond of moths", "be brief", r#"["mcp__nbs","Read"]"#, "--await-wake"] {
        assert!(files.contains(part), "{part} is not in {files}");
    }
}

#[test]
fn an_awakening_saves_an_identity_that_the_next_launch_loads() {
    let desk = Desk::new();
    fs::remove_dir_all(desk.0.project.join(".ink")).unwrap();
    assert!(desk.0.exits(&["sb"], 4).contains("sb awaken"));
    desk.store().save_document(Some(&lumen()), DocumentKind::Own, "I test things").unwrap();
    assert!(desk.acting("awaken", "cat $NBS_LAUNCH/briefing.md").contains("> I test things"));

    let mut model = desk.sb("awaken");
    let mut server =
        model.env("ACT", format!("exec '{NBS}' mcp")).stdin(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(server.stdin.as_ref().unwrap(), "{request}").unwrap();
        answers.next().unwrap().unwrap()
    };
    let client = json!({"name": "test", "version": "1"});
    ask(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );
    for (name, expected) in [("lumen", "another agent's name"), ("Wren", "Saved")] {
        let arguments = json!({"name": name, "document": "self", "text": "I am new"});
        let answer = ask("tools/call", json!({"name": "identity_save", "arguments": arguments}));
        assert!(answer.contains(expected), "{answer}");
    }
    server.wait().unwrap();
    let briefing = desk.acting("", "cat $NBS_LAUNCH/briefing.md");
    assert!(briefing.contains("You are `wren`") && briefing.contains("I am new"), "{briefing}");
}

#[test]
fn a_letter_is_read_only_when_its_turn_has_ended() {
    let desk = Desk::new();
    desk.post("first", Wake::Nobody);
    let killed = desk.live();
    assert!(killed.on("SessionStart").contains("> first"));
    assert_eq!(killed.on("UserPromptSubmit"), "");
    let live = desk.live();
    assert_eq!(live.on("SessionStart"), "", "another session is at work on it");
    drop(killed);

    assert!(live.on("UserPromptSubmit").contains("> first"));
    assert_eq!(live.state(), SessionState::Running);
    assert!(live.on("UserPromptSubmit").contains("> first"), "the turn was interrupted");
    assert!(live.on("PreCompact").contains("pitfalls"));
    assert_eq!(live.state(), SessionState::Compacting);
    desk.0.ok(&["sb", "memory", "remember", "the kiln runs hot"]);
    let again = desk.call(&mut live.hook(&[]), "SessionStart", json!({"source": "compact"}));
    assert!(again.contains("the kiln runs hot") && again.contains("> first"), "{again}");

    desk.post("quiet", Wake::Nobody);
    assert_eq!(live.on("Stop"), "");
    assert_eq!(live.state(), SessionState::Idle);
    let next = live.on("UserPromptSubmit");
    assert!(next.contains("> quiet") && !next.contains("first"), "{next}");

    let listed: Value =
        serde_json::from_str(&desk.0.ok(&["sb", "--session-candidates-json"])).unwrap();
    assert_eq!(listed["candidates"][0]["session"], live.session);
    assert_eq!(desk.0.ok(&["sb", "--session-candidates"]).matches("talk-1").count(), 1);
}

#[test]
fn mail_keeps_a_turn_going_only_so_often_and_reminders_ride_with_prompts() {
    let desk = Desk::new();
    let live = desk.live();
    let goes_on = |_: &u32| {
        desk.post("again", Wake::Usual);
        live.on("Stop").contains("> again")
    };
    assert_eq!((0..30).take_while(goes_on).count(), 20);
    let reminded = (1..40).find(|_| {
        let answer = live.on("UserPromptSubmit");
        assert_eq!(live.on("Stop"), "");
        answer.contains("`remember`")
    });
    assert_eq!(reminded, Some(30));
}

#[test]
fn the_bell_rings_for_mail_that_wakes_and_ends_with_its_cli() {
    let desk = Desk::new();
    let live = desk.live();
    let bell = live.hook(&["--await-wake"]).spawn().unwrap();
    desk.post("hurry", Wake::Usual);
    let rung = finish(bell);
    assert_eq!(rung.status.code(), Some(2));
    let prompt = json!({"prompt": String::from_utf8(rung.stderr).unwrap()});
    assert!(desk.call(&mut live.hook(&[]), "UserPromptSubmit", prompt.clone()).contains("> hurry"));
    live.on("Stop");
    assert!(desk.call(&mut live.hook(&[]), "UserPromptSubmit", prompt).contains("block"));

    desk.post("no hurry", Wake::Nobody);
    let bell = live.hook(&["--await-wake"]).spawn().unwrap();
    drop(live);
    assert_eq!(finish(bell).status.code(), Some(0));
}

#[test]
fn installed_hooks_serve_only_a_cli_that_has_no_others() {
    let desk = Desk::new();
    desk.post("hello", Wake::Usual);
    let installed = || desk.0.command(&["hook", "--backend", "claude", "--installed"]);
    let start = |hook: &mut Command| desk.call(hook, "SessionStart", json!({"source": "resume"}));
    assert_eq!(start(&mut desk.live().hook(&["--installed"])), "");
    assert_eq!(
        start(installed().envs(["NBS_ROOT", "NBS_TEAM", "NBS_HANDLE"].map(|it| (it, "x")))),
        ""
    );

    let answer = start(&mut installed());
    assert!(answer.contains("You are `lumen`") && answer.contains("> hello"), "{answer}");
    assert_eq!(desk.store().session("talk-1").unwrap().conversation.unwrap(), "talk-1");
    assert_eq!(stdout(feed(&mut installed(), "not JSON")), "");
    desk.0.write(".ink/identity.json", "{");
    assert!(start(&mut installed()).contains("identity.json"));
}

#[test]
fn a_session_keeps_its_agent_in_the_studio_of_another() {
    let desk = Desk::new();
    let installed = || desk.0.command(&["hook", "--backend", "claude", "--installed"]);
    let home = desk.0.home.join("nest");
    fs::create_dir_all(home.join(".ink")).unwrap();
    fs::write(home.join(".ink/identity.json"), r#"{"agentId": "wren"}"#).unwrap();
    let start = |id: &str, source: &str, cwd: &std::path::Path| {
        let payload = json!({"hook_event_name": "SessionStart", "session_id": id, "source": source, "cwd": cwd});
        let answer = stdout(feed(&mut installed(), &payload.to_string()));
        assert!(answer.contains("You are `wren`") && !answer.contains("> private"), "{answer}");
        assert_eq!(desk.store().session(id).unwrap().directory, home.to_str().unwrap());
    };
    desk.post("private", Wake::Usual);
    start("talk-1", "startup", &home);
    assert_eq!(desk.call(&mut installed(), "Stop", json!({})), "");
    start("talk-1", "compact", &desk.0.project);
    start("talk-2", "clear", &desk.0.project);
}

#[test]
fn a_letter_that_was_fetched_without_sb_does_not_come_again() {
    let desk = Desk::new();
    let installed = || desk.0.command(&["hook", "--backend", "claude", "--installed"]);
    desk.call(&mut installed(), "UserPromptSubmit", json!({}));
    desk.post("hello", Wake::Usual);
    let mut server = desk.0.command(&["mcp"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(server.stdin.as_ref().unwrap(), "{request}").unwrap();
        answers.next().unwrap().unwrap()
    };
    let client = json!({"name": "test", "version": "1"});
    ask(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );
    let answer = ask("tools/call", json!({"name": "inbox_read", "arguments": {}}));
    assert!(answer.contains("> hello"), "{answer}");
    server.wait().unwrap();
    assert_eq!(desk.call(&mut installed(), "Stop", json!({})), "");
}

#[test]
fn a_start_leaves_the_letters_of_an_idle_session() {
    let desk = Desk::new();
    desk.post("once", Wake::Nobody);
    let (first, second) = (desk.live(), desk.live());
    assert!(first.on("SessionStart").contains("> once"));
    assert_eq!(second.on("SessionStart"), "");
    assert_eq!(first.on("UserPromptSubmit"), "");
}

#[test]
fn a_turn_keeps_its_letters_through_an_automatic_compaction() {
    let desk = Desk::new();
    desk.post("mine", Wake::Usual);
    let (live, other) = (desk.live(), desk.live());
    assert!(live.on("UserPromptSubmit").contains("> mine"));
    for (trigger, state) in [("auto", SessionState::Running), ("manual", SessionState::Idle)] {
        assert_eq!(other.on("UserPromptSubmit"), "");
        desk.call(&mut live.hook(&[]), "PreCompact", json!({"trigger": trigger}));
        let again = desk.call(&mut live.hook(&[]), "SessionStart", json!({"source": "compact"}));
        assert!(again.contains("> mine"), "{again}");
        assert_eq!(live.state(), state);
    }
}
