//! `sb`, and installed hooks, with the real CLIs.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use nbs_actors::home::Home;
use nbs_store::accounts::{Role, WorkspaceId};
use nbs_store::identity::{AgentId, Draft, Sender, SessionState, Status, Store};
use serde_json::json;

use crate::mock::{Mock, Reply, Request};
use crate::sandbox::{self, Sandbox};
use crate::support::{NBS, Served, Terminal, TestTeam};

/// Each backend, with the start of our tools' names in it and what it needs to trust the project.
const BACKENDS: [(&str, &str, &[&str]); 3] = [
    ("claude", "mcp__nbs__", &[]),
    ("codex", "mcp__nbs__", &["--trust"]),
    ("gemini", "mcp_nbs_", &["--skip-trust", "--model=gemini-2.5-pro"]),
];

/// A prompt during whose turn a letter comes.
const POST_MEANWHILE: &str = "expect the post";

/// A project whose agent has a memory, and a model that calls the tool that a prompt names.
fn prepare(sandbox: &Sandbox) -> Result<(Mock, TestTeam)> {
    let home = sandbox.home.join(".nbs");
    let shared = home.clone();
    let mock = Mock::start(move |request| {
        let text = request.new_text();
        if text.contains(POST_MEANWHILE) {
            post(&shared, "a late letter");
        }
        let call =
            text.split("<<").nth(1).and_then(|rest| rest.split_once(">>")?.0.split_once(' '));
        match call.and_then(|(tool, input)| Some((tool, serde_json::from_str(input).ok()?))) {
            Some((tool, input)) => Reply::tool(tool, input),
            None => Reply::text("all done"),
        }
    })?;
    let user = TestTeam::within(&home, &sandbox.project, sandbox.environment(&mock));
    user.ok(&["sb", "init", "-a", "lumen"]);
    user.ok(&["sb", "memory", "remember", "--salience", "high", "The kiln runs hot"]);
    Ok((mock, user))
}

fn post(home: &Path, text: &str) {
    let draft = Draft { to: vec![lumen()], content: text.into(), ..Draft::default() };
    store(home).send(&Sender::Agent("aster".parse().unwrap()), &draft).unwrap();
}

fn store(home: &Path) -> Store {
    Home::at(home).identities().unwrap()
}

fn lumen() -> AgentId {
    "lumen".parse().unwrap()
}

/// The last request of a run.
fn run(command: &mut Command, mock: &Mock) -> Result<Request> {
    let output = command.output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.success() && printed.contains("all done"), "{output:?}");
    Ok(mock.requests().pop().expect("the model has answered"))
}

#[track_caller]
fn assert_once(request: &Request, texts: &[&str], backend: &str) {
    for text in texts {
        assert_eq!(request.body.to_string().matches(text).count(), 1, "{backend}: {text}");
    }
}

#[test]
#[ignore = "needs the agent CLIs"]
fn each_cli_gets_identity_memory_and_mail_once_and_recalls_what_another_stored() -> Result<()> {
    sandbox::run(|sandbox| {
        let (mock, user) = prepare(sandbox)?;
        user.ok(&["sb", "hooks", "install", "-b", "gemini"]);
        let settings = sandbox.settings()?;
        for (index, (backend, tools, flags)) in BACKENDS.into_iter().enumerate() {
            let letter = format!("a letter for {backend}");
            post(&user.home, &letter);
            let (tool, input, result) = match index {
                0 => ("remember", json!({"content": "The glaze is celadon"}), ""),
                _ => ("recall", json!({"query": "glaze"}), "The glaze is celadon"),
            };
            let mut sb =
                user.command(&["sb", "-b", backend, &format!("<<{tools}{tool} {input}>>")]);
            let request = run(sb.args(flags), &mock)?;
            assert_once(&request, &["You are `lumen`", "The kiln runs hot", &letter], backend);
            assert_eq!(request.body.to_string().matches("a letter for").count(), 1, "{backend}");
            assert!(request.tool_results()[0].contains(result), "{backend}: {request}");
        }
        assert_eq!(sandbox.settings()?[2], settings[2]);

        // Its launch is over, and its conversation is the user's.
        let listed = user.ok(&["sb", "-b", "gemini", "--session-candidates"]);
        let conversation = listed.split(' ').next().unwrap_or_default();
        let mut gemini = sandbox.command("gemini", &mock);
        gemini.args(BACKENDS[2].2).args(["--resume", conversation, "-p", "again"]);
        assert!(run(&mut gemini, &mock)?.contains("mcp_nbs_recall"));
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn after_a_login_each_clis_hooks_and_tools_use_the_server() -> Result<()> {
    sandbox::run(|sandbox| {
        let (mock, user) = prepare(sandbox)?;
        let host =
            TestTeam::within(&sandbox.home.join("host"), &sandbox.project, [("USER", "sam")]);
        let served = Served::start(&host);
        served.log_in(&user, &served.user(Role::Member), &WorkspaceId::personal());
        user.ok(&["sb", "init", "-a", "lumen"]);
        for (backend, tools, flags) in BACKENDS {
            let (letter, memory) =
                (format!("a letter for {backend}"), format!("kept by {backend}"));
            post(&host.home, &letter);
            let prompt = format!("<<{tools}remember {}>>", json!({"content": memory}));
            let request = run(user.command(&["sb", "-b", backend, &prompt]).args(flags), &mock)?;
            assert_once(&request, &["You are `lumen`", &letter], backend);
            assert!(!request.contains("The kiln runs hot"), "{backend}");
            assert!(host.ok(&["sb", "memory", "recall"]).contains(&memory), "{backend}");
            assert!(store(&host.home).inbox(&lumen(), Some(Status::Unread), 1)?.is_empty());
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn installed_hooks_work_in_a_cli_that_sb_did_not_start() -> Result<()> {
    sandbox::run(|sandbox| {
        let (mock, user) = prepare(sandbox)?;
        for (backend, _, flags) in BACKENDS {
            user.ok(&["sb", "hooks", "install", "-b", backend]);
            let letter = format!("a letter for {backend}");
            post(&user.home, &letter);
            let mut cli = sandbox.command(backend, &mock);
            match backend {
                "codex" => cli.args(["exec", "--dangerously-bypass-hook-trust"]).args(flags),
                _ => cli.env("GEMINI_CLI_TRUST_WORKSPACE", "true").args(flags).arg("-p"),
            };
            let request = run(cli.arg("hello"), &mock)?;
            assert_once(&request, &["You are `lumen`", "The kiln runs hot", &letter], backend);
            assert_eq!(request.body.to_string().matches("a letter for").count(), 1, "{backend}");
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn mail_wakes_an_idle_claude_code_again_and_again() -> Result<()> {
    sandbox::run(|sandbox| {
        let (mock, user) = prepare(sandbox)?;
        let trust = json!({sandbox.project.to_string_lossy(): {"hasTrustDialogAccepted": true}});
        let state = json!({"hasCompletedOnboarding": true, "projects": trust});
        std::fs::write(sandbox.home.join(".claude.json"), state.to_string())?;
        std::fs::remove_file(sandbox.project.join(".mcp.json"))?;
        let store = store(&user.home);
        let mut terminal = Terminal::open(&user, NBS, &["sb"]);
        terminal.wait_for("❯\u{a0}");
        for letter in ["the first letter", "the second letter"] {
            post(&user.home, letter);
            assert_once(&mock.wait_for(|request| request.contains(letter))?, &[letter], "claude");
            let is_idle =
                || (store.sessions(None, 1).ok()?[0].state == SessionState::Idle).then_some(());
            assert!(crate::support::in_dir(&user.home.join("identity"), is_idle).is_some());
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn mail_that_comes_in_a_turn_keeps_it_going_and_a_resume_is_briefed_anew() -> Result<()> {
    sandbox::run(|sandbox| {
        let (mock, user) = prepare(sandbox)?;
        for (backend, _, flags) in BACKENDS {
            let mut sb = user.command(&["sb", "-b", backend, POST_MEANWHILE]);
            let request = run(sb.args(flags), &mock)?;
            assert_once(&request, &["a late letter"], backend);
            assert!(
                store(&user.home).inbox(&lumen(), Some(Status::Unread), 1)?.is_empty(),
                "{backend}"
            );

            let news = format!("News for {backend}");
            user.ok(&["sb", "memory", "remember", &news]);
            let conversation = store(&user.home).sessions(None, 1)?.remove(0).conversation.unwrap();
            let mut sb = user.command(&["sb", "-b", backend]);
            match backend {
                "codex" => sb.args(["exec", "resume", &conversation, "again"]),
                _ => sb.args(flags).args(["--resume", &conversation, "again"]),
            };
            assert_once(&run(&mut sb, &mock)?, &["a late letter", &news], backend);
        }
        Ok(())
    })
}
