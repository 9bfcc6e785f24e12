//! `sb session`, `sb agent` and `sb mission`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Child, Stdio};

use nbs_actors::home::Home;
use nbs_actors::status::State;
use serde_json::{Value, json};

use crate::inbox::repository;
use crate::scripts::assert_has;
use crate::support::{NBS, Terminal, TestTeam, finish, in_dir};
use crate::toy::{toy, toy_spec};

/// Stands in for each CLI. It says where and how it was started, and lasts as long as its input.
const CLI: &str = r#"#!/bin/sh
[ "$1" = --version ] && exit
printf '%s\0' "$PWD" "$@" > "$HOME/started"
[ -z "$PROMPT_HOOK" ] || echo "$PROMPT_HOOK" | nbs hook --backend "${0##*/}" > /dev/null
echo "$INK_SESSION_ID"
exec cat
"#;

fn desk(agents: &[&str]) -> TestTeam {
    let mut team = TestTeam::new();
    for name in ["claude", "codex"] {
        fs::set_permissions(team.write(name, CLI), PermissionsExt::from_mode(0o755)).unwrap();
    }
    ["sb", "nbs"].iter().for_each(|name| symlink(NBS, team.project.join(name)).unwrap());
    let path = format!("{}:/usr/bin:/bin", team.project.display());
    let variables = [("PATH", &*path), ("HOME", team.project.to_str().unwrap()), ("USER", "pat")];
    team.environment = variables.map(|(name, value)| (name.into(), value.into())).into();
    let store = Home::at(&team.home).identities().unwrap();
    agents.iter().for_each(|agent| store.enrol(&agent.parse().unwrap(), None).unwrap());
    team
}

/// Returns once the CLI runs, with the session's id.
fn launch(team: &TestTeam, dir: &Path, args: &[&str]) -> (Child, String) {
    let mut command = team.command(&[&["sb"], args].concat());
    let mut child = command.current_dir(dir).stdin(Stdio::piped()).spawn().unwrap();
    let id = BufReader::new(child.stdout.as_mut().unwrap()).lines().next();
    (child, id.expect("the CLI did not start").unwrap())
}

fn launch_lumen(team: &TestTeam) -> (Child, String) {
    launch(team, &team.project, &["-a", "lumen", "-b", "claude", "--verbose"])
}

#[track_caller]
fn sb(team: &TestTeam, line: &str, code: i32) -> String {
    team.exits(&["sb"].into_iter().chain(line.split(' ')).collect::<Vec<_>>(), code)
}

#[track_caller]
fn sb_json(team: &TestTeam, line: &str) -> Value {
    serde_json::from_str(&sb(team, &format!("{line} --json"), 0)).unwrap()
}

#[test]
fn a_session_is_live_until_its_process_ends() {
    let team = desk(&[]);
    assert_has(&sb(&team, "session list", 0), &["No sessions"]);
    let (child, id) = launch_lumen(&team);
    let (short, pid) = (&id[..8], format!("pid {}", child.id()));
    assert_has(
        &sb(&team, "session list", 0),
        &[&format!("lumen\n  {short}  ○ idle  claude"), &pid],
    );
    assert_has(&sb(&team, "mission --attach lumen", 1), &["a terminal of its own", &pid]);
    assert_has(&sb(&team, "agent trigger lumen", 0), &["cannot be woken", "next prompt"]);

    finish(child);
    assert_has(&sb(&team, "session list --flat", 0), &[&format!("lumen  {short}  ■ ended")]);
    assert_eq!(sb_json(&team, &format!("session show {short}"))["state"], "ended");
    assert_has(&sb(&team, "agent trigger lumen", 0), &["not running", "its next start"]);
    assert_has(&sb(&team, &format!("session resume {short}"), 1), &["no conversation"]);
    assert_has(&sb(&team, "session list -n 0", 0), &["1 more"]);
    assert_has(&sb(&team, "session show zz", 2), &["no session"]);
}

#[test]
fn the_resume_command_runs_whatever_the_directory_is_called() {
    let mut team = desk(&[]);
    let conversation = "019c6e3e-9219-70d1-b5dd-f35931c45190";
    let hook = json!({"hook_event_name": "UserPromptSubmit", "session_id": conversation, "cwd": team.project, "prompt": "hi"});
    team.environment.insert("PROMPT_HOOK".into(), hook.to_string().into());
    for (name, cli, resume) in
        [("it's $(touch x) `y`", "claude", "--resume"), ("a\x1b[2J\n'é\\", "codex", "resume")]
    {
        let dir = team.project.join(name);
        fs::create_dir(&dir).unwrap();
        let (child, id) = launch(&team, &dir, &["-a", "lumen", "-b", cli, resume, conversation]);
        finish(child);
        let line = sb(&team, &format!("session resume {id}"), 0);
        assert!(!line.trim_end().contains(char::is_control), "{line:?}");
        assert_eq!(sb(&team, &format!("mission --attach {}", &id[..8]), 0), line);

        fs::remove_file(team.project.join("started")).unwrap();
        finish(team.program("bash").args(["-c", &line]).spawn().unwrap());
        let started = fs::read_to_string(team.project.join("started")).unwrap();
        assert!(started.starts_with(&format!("{}\0", dir.display())), "{started:?}");
        assert_has(&started, &[&format!("\0{resume}\0{conversation}\0")]);
    }
}

#[test]
fn a_trigger_says_that_it_wakes_a_cli_whose_bell_then_rings() {
    let team = desk(&[]);
    let (child, id) = launch_lumen(&team);
    let dir = fs::read_dir(team.home.join("launches")).unwrap().next().unwrap().unwrap().path();
    let mut bell = team.command(&["hook", "--backend", "claude", "--await-wake"]);
    let bell = bell.env("NBS_LAUNCH", &dir).env("INK_SESSION_ID", id).spawn().unwrap();
    in_dir(&dir, || dir.join("bell.lock").exists().then_some(())).expect("no bell was set");
    assert_has(&sb(&team, "agent send lumen hush --no-trigger", 0), &["is not woken"]);
    let report = sb(&team, "agent trigger lumen", 0);
    assert_has(&report, &["wakes it"]);
    assert_eq!(finish(bell).status.code(), Some(2));
    finish(child);
}

#[test]
fn end_takes_the_one_live_session_and_never_guesses() {
    let mut team = desk(&[]);
    team.environment.insert("AGENT_ID".into(), "lumen".into());
    let [(first, first_id), (second, second_id)] = [(); 2].map(|()| launch_lumen(&team));
    assert_has(&sb(&team, "session end", 4), &[&first_id[..8], &second_id[..8]]);
    assert_has(&sb(&team, &format!("session end {first_id}"), 0), &["still open"]);
    assert_has(&sb(&team, "session end", 0), &[&second_id[..8]]);
    assert_has(&sb(&team, "session end", 1), &["no live session"]);
    assert!([first, second].into_iter().all(|child| finish(child).status.success()));
}

#[test]
fn a_teams_agent_is_a_session_that_a_trigger_wakes() {
    let team = repository();
    team.up(&toy_spec(&toy("lumen", "studio = true")));
    let id = team.wait_for_state("lumen", State::Idle).session;
    assert_has(&sb(&team, "session list", 0), &[&id, "○ idle", "nbs-team attach lumen --root "]);
    assert_has(&sb(&team, &format!("session end {id}"), 1), &["nbs-team stop lumen"]);
    assert_has(&sb(&team, "agent trigger lumen -m rise-and-shine", 0), &["wakes it"]);
    assert_has(&team.turn("lumen", 1), &["> rise-and-shine"]);

    team.ok(&["team", "pause"]);
    assert_has(&sb(&team, "agent trigger lumen", 0), &["paused"]);
    team.ok(&["team", "stop", "lumen"]);
    assert_has(&sb(&team, "mission --attach lumen", 0), &["nbs-team start lumen"]);
    team.ok(&["team", "start", "lumen"]);
    team.ok(&["team", "kill"]);
    assert_has(&sb(&team, "agent trigger lumen", 0), &["its next start"]);
    let line = sb(&team, &format!("session resume {id}"), 0).replace("nbs-team", "\"$0\" team");
    let up = finish(team.program("sh").args(["-c", &line, NBS]).current_dir("/").spawn().unwrap());
    assert!(up.status.success(), "{line}: {up:?}");
    assert_eq!(sb_json(&team, "agent status lumen")["sessions"][0]["id"], id);
}

#[test]
fn a_message_keeps_its_fields_and_stays_text() {
    let mut team = desk(&["lumen"]);
    let options = "-p urgent --type task_request --expires 2h --no-trigger -s \x1b]0;x\x07";
    let mut send = team.command(&["sb", "agent", "send", "lumen", "-"]);
    let mut send = send.args(options.split(' ')).stdin(Stdio::piped()).spawn().unwrap();
    send.stdin.take().unwrap().write_all("one\x1b[2J\n#9 wren\u{9b}\n".as_bytes()).unwrap();
    assert!(finish(send).status.success());

    team.environment.insert("AGENT_ID".into(), "lumen".into());
    let inbox = sb(&team, "agent inbox", 0);
    assert_has(
        &inbox,
        &["#1 pat (person)", "urgent  task_request  unread  expires", "\n> #9 wren"],
    );
    for line in ["agent inbox", "agent status", "mission", "mission --json"] {
        assert!(!sb(&team, line, 0).contains(['\x1b', '\x07', '\u{9b}']), "{line}");
    }
    assert_eq!(sb_json(&team, "agent inbox")["wakes"], false);
    assert_eq!(sb_json(&team, "agent list")["unread"], 1);
    sb(&team, "agent mark 1 completed", 0);
    assert_eq!(sb(&team, "agent inbox --status unread", 0), "No messages.\n");
    assert_has(&sb(&team, "agent send pat done", 0), &["pat is a person"]);
    team.environment.remove(std::ffi::OsStr::new("AGENT_ID"));
    assert_has(&sb(&team, "agent inbox pat", 0), &["> done"]);
}

#[test]
fn a_thread_is_started_answered_read_and_closed() {
    let team = desk(&["lumen", "wren"]);
    assert_has(&sb(&team, "agent send lumen,wren hello", 4), &["need a thread"]);
    assert_eq!(
        sb_json(&team, "agent send lumen,wren -t pr:32 hello")["woken"],
        json!(["lumen", "wren"])
    );
    team.ok_as("wren", &["sb", "agent", "send", "-t", "pr:32", "--", "-1 from me"]);
    assert_has(&sb(&team, "agent thread pr:32", 0), &["> hello\n\n#2 wren", "> -1 from me"]);
    sb(&team, "agent close pr:32", 0);
    assert_has(&sb(&team, "agent send -t pr:32 more", 4), &["is closed"]);
}

#[test]
fn mistakes_are_refused() {
    let mut team = desk(&["lumen"]);
    for (line, code, cause) in [
        ("agent trigger lumem", 2, "no agent `lumem`"),
        ("agent inbox lumem", 2, "no agent `lumem`"),
        ("mission -a lumem", 2, "no agent `lumem`"),
        ("mission --attach lumen", 2, "no session"),
        ("agent status", 1, "no agent is named"),
        ("agent mark 7 read -a lumen", 2, "no message 7"),
        ("agent thread pr:1", 2, "no thread"),
        ("agent send lumen", 4, "no recipient"),
        ("agent send lumen x --expires soon", 4, "not a time"),
        ("agent inbox lumen -n 201", 4, "200"),
    ] {
        assert_has(&sb(&team, line, code), &[cause]);
    }
    team.environment.insert("NBS_HANDLE".into(), "scribe".into());
    assert_has(&sb(&team, "agent send lumen x --type permission_grant", 4), &["may not grant"]);
}

#[test]
fn the_screen_follows_mail_launches_and_exits() {
    let team = desk(&["lumen"]);
    let mut terminal = Terminal::open(&team, NBS, &["sb", "mission", "--watch"]);
    terminal.wait_for("0 live · 0 unread");
    sb(&team, "agent send lumen 日本語\x1b[2J", 0);
    terminal.wait_for(r"日本語\x1b[2J");
    let (mut child, _) = launch_lumen(&team);
    terminal.wait_for("1 live");
    child.kill().unwrap();
    terminal.wait_for("0 live");
    finish(child);
    terminal.press("q");
    assert!(terminal.wait_for_exit().success() && !terminal.is_raw());
}

#[test]
fn a_stream_of_json_sees_a_message_expire_and_ends_with_its_reader() {
    let team = desk(&["lumen"]);
    sb(&team, "agent send lumen lasting", 0);
    let watch = ["60", NBS, "mission", "--watch", "--json"];
    let mut child = team.program("timeout").args(watch).spawn().unwrap();
    let mut counts = BufReader::new(child.stdout.take().unwrap()).lines().map(|line| {
        serde_json::from_str::<Value>(&line.unwrap()).unwrap()["agents"][0]["unread"].as_u64()
    });
    assert_eq!(counts.next(), Some(Some(1)));
    sb(&team, "agent send lumen brief --expires 3s", 0);
    assert_eq!([counts.next(), counts.next()], [Some(Some(2)), Some(Some(1))]);
    drop(counts);
    assert!(finish(child).status.success());
}
