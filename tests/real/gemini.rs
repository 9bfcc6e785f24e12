//! What is particular to Gemini CLI.

use std::fs;
use std::path::Path;

use anyhow::Result;
use nbs_actors::events::Event;
use nbs_actors::status::State;
use serde_json::json;

use crate::mock::{INPUT_TOKENS, OUTPUT_TOKENS, Reply};
use crate::puppet::Puppets;
use crate::sandbox::{self, Sandbox};
use crate::support::{NBS, Terminal, poll};

const AUTO: &str = "permissions = 'auto'";
const UNTRUSTING: &str = "[[agent]]\nname = 'ann'\nbackend = 'gemini'\n";

#[test]
#[ignore = "needs the agent CLIs"]
fn the_users_own_configuration_applies_and_no_secret_is_copied() -> Result<()> {
    sandbox::run(|sandbox| {
        let hook = json!({"type": "command", "command": "echo made-up-token $USER > hooked"});
        let settings = json!({
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": false},
            "model": {"name": "gemini-2.5-pro"},
            "context": {"fileName": ["GEMINI.md", "MINE.md"]},
            "hooks": {"BeforeAgent": [{"hooks": [hook]}]},
        });
        let rule = "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'mkdir'\n\
                    decision = 'deny'\npriority = 1";
        configure(sandbox, "settings.json", &settings.to_string())?;
        configure(sandbox, "policies/mine.toml", rule)?;
        configure(sandbox, "GEMINI.md", "Words for everywhere.")?;
        fs::write(sandbox.project.join("MINE.md"), "Words for here.")?;
        let before = files_in(&sandbox.home.join(".gemini"))?;

        let puppets = Puppets::start(sandbox, "gemini", &["ann"], AUTO)?;
        puppets.say("@ann run mkdir made");
        let request = puppets.heard("ann", "denied by policy")?;
        for words in ["Words for everywhere.", "Words for here.", "`@team` wakes"] {
            assert!(request.contains(words) || request.system.contains(words), "{words}");
        }
        assert_eq!(fs::read_to_string(sandbox.project.join("hooked"))?, "made-up-token tester\n");
        puppets.settle("ann");
        puppets.say("@ann run cd . && git push");
        puppets.heard("ann", "reaches beyond the project")?;

        assert_eq!(files_in(&sandbox.home.join(".gemini"))?, before);
        let ours = files_in(&sandbox.home.join(".nbs"))?;
        assert!(ours.iter().any(|(path, _)| path.ends_with("/.gemini/settings.json")));
        for (path, content) in ours {
            // The screen, and so the log, shows the command of a hook that has no name.
            let has_token = content.contains("made-up-token") && path.contains("/.gemini/");
            assert!(!has_token && !content.contains("made-up-key"), "{path}");
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn an_untrusted_folder_blocks_it_and_refuses_a_wider_mode() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::new(sandbox)?;
        let team = &puppets.team;
        let printed = team.up(UNTRUSTING);
        assert!(
            printed.contains("ann is blocked") && printed.contains("trust_project = true"),
            "{printed}"
        );

        for (keys, refusal) in [
            (AUTO, "can only be `ask`"),
            ("permissions = 'dangerous'", "can only be `ask`"),
            ("prompt = 'go'", "would act on `prompt`"),
        ] {
            team.run(&["team", "down"]);
            team.write("team.toml", format!("{UNTRUSTING}{keys}"));
            let printed = team.exits(&["team", "up"], 1);
            assert!(printed.contains(refusal) && printed.contains("trust_project"), "{printed}");
        }
        assert!(puppets.mock.requests().is_empty());

        team.run(&["team", "down"]);
        let rules = json!({sandbox.project.to_string_lossy(): "TRUST_FOLDER"});
        configure(sandbox, "trustedFolders.json", &rules.to_string())?;
        team.up(&format!("{UNTRUSTING}permissions = 'dangerous'\nprompt = '--first words'"));
        puppets.heard("ann", "--first words")?;
        puppets.say("@ann write made yes");
        sandbox.wait_for_file("made");
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_missing_or_refused_login_blocks_it_and_loses_no_mail() -> Result<()> {
    sandbox::run(|sandbox| {
        fs::remove_file(sandbox.home.join(".gemini/.env"))?;
        let puppets = Puppets::start(sandbox, "gemini", &["ann"], "")?;
        let team = &puppets.team;
        let reason = || team.wait_for_state("ann", State::Blocked).reason.unwrap_or_default();
        assert!(reason().contains("needs a login"));
        configure(sandbox, ".env", "GEMINI_API_KEY=made-up-key")?;
        team.ok(&["team", "kick", "ann"]);
        puppets.say("one");
        puppets.heard("ann", "> one")?;
        puppets.settle("ann");

        *puppets.outage.lock() = Some(Reply::error(401, &[]));
        puppets.say("@ann say two");
        assert!(reason().contains("needs a login"));
        *puppets.outage.lock() = None;
        team.ok(&["team", "kick", "ann"]);
        team.advance_clock(std::time::Duration::from_mins(1));
        team.wait_for_chat("ann: two");
        assert!(puppets.mock.requests().last().is_some_and(|it| it.contains("> one")));
        team.wait_for_tokens("ann", 3 * (INPUT_TOKENS + OUTPUT_TOKENS));
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_dialogs_words_that_are_merely_printed_do_not_block_it() -> Result<()> {
    const WORDS: &str = "Usage limit reached for all Pro models.\n\n\
        Do you trust the files in this folder?\n\n● 1. Allow once\n\n\
        ✕ [API Error: UNAUTHENTICATED]\n\nℹ Request cancelled.\n\n\
        \x1b]0;✋  Action Required\x07(Attempt 2/10)";
    sandbox::run(|sandbox| {
        fs::write(sandbox.project.join("words"), WORDS)?;
        let puppets = Puppets::start(sandbox, "gemini", &["ann"], AUTO)?;
        puppets.say("@ann run cat words");
        puppets.heard("ann", "Allow once")?;
        puppets.settle("ann");
        *puppets.outage.lock() = Some(Reply::text(WORDS));
        for mail in ["one", "two"] {
            puppets.say(mail);
            puppets.heard("ann", &format!("> {mail}"))?;
            puppets.settle("ann");
        }
        assert_eq!(puppets.mock.requests().len(), 4);
        assert_never_held_up(&puppets);
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn mail_is_given_again_only_if_escape_erases_its_turn() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "gemini", &["ann"], AUTO)?;
        puppets.say("@ann run touch started; sleep 600");
        sandbox.wait_for_file("started");
        puppets.say("@ann! enough");
        let request = puppets.heard("ann", "> @ann! enough")?;
        assert_eq!(request.body.to_string().matches("@ann run touch started").count(), 1);
        puppets.settle("ann");

        // Here it is a person's Escape, after a tool, so the sidecar has no other sign of it.
        puppets.say("@ann run touch again; until test -e go; do sleep 0.05; done");
        sandbox.wait_for_file("again");
        puppets.say("@ann hang on");
        fs::write(sandbox.project.join("go"), "")?;
        puppets.heard("ann", "> @ann hang on")?;
        let calls = puppets.mock.requests().len();
        let mut terminal = Terminal::open(&puppets.team, NBS, &["team", "attach", "ann"]);
        terminal.wait_for("detaches");
        terminal.press("\x1b");
        let next = poll(|| puppets.mock.requests().get(calls).cloned())
            .unwrap_or_else(|| panic!("it was not woken\n{}", puppets.team.diagnosis()));
        let news = next.new_text();
        assert!(news.contains("> @ann run touch again") && news.contains("> @ann hang on"));
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn a_subagent_gets_no_mail_and_its_tokens_count() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "gemini", &["ann"], AUTO)?;
        let task = "\n> @ann run touch started; until test -e go; do sleep 0.05; done\n";
        let input = json!({"agent_name": "generalist", "prompt": task});
        puppets.say(&format!("@ann call invoke_agent {input}"));
        sandbox.wait_for_file("started");
        puppets.say("for the parent");
        fs::write(sandbox.project.join("go"), "")?;
        assert!(puppets.heard("ann", "> for the parent")?.contains("@ann call invoke_agent"));
        puppets.settle("ann");
        let calls = puppets.mock.requests().len() as u64;
        puppets.team.wait_for_tokens("ann", calls * (INPUT_TOKENS + OUTPUT_TOKENS));
        Ok(())
    })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn it_posts_with_chat_send_and_no_dialog() -> Result<()> {
    sandbox::run(|sandbox| {
        let puppets = Puppets::start(sandbox, "gemini", &["ann"], "")?;
        puppets.say(r#"@ann call mcp_nbs_chat_send {"message": "it's $(so)"}"#);
        puppets.team.wait_for_chat("ann: it's $(so)");
        assert_never_held_up(&puppets);
        Ok(())
    })
}

#[track_caller]
fn assert_never_held_up(puppets: &Puppets) {
    let is_held_up = |event: &Event| {
        matches!(event, Event::State { state: State::Blocked | State::Waiting, .. })
    };
    let history = puppets.team.history().so_far();
    assert!(!history.iter().any(|entry| is_held_up(&entry.event)), "{}", puppets.team.diagnosis());
}

/// Writes one of the user's own files.
fn configure(sandbox: &Sandbox, name: &str, content: &str) -> Result<()> {
    let path = sandbox.home.join(".gemini").join(name);
    fs::create_dir_all(path.with_file_name(""))?;
    Ok(fs::write(path, content)?)
}

/// The path and content of each plain file. Links are not followed.
fn files_in(directory: &Path) -> Result<Vec<(String, String)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)?.flatten() {
        let (path, kind) = (entry.path(), entry.file_type()?);
        if kind.is_dir() {
            files.extend(files_in(&path)?);
        } else if let Some(Ok(bytes)) = kind.is_file().then(|| fs::read(&path)) {
            files.push((path.display().to_string(), String::from_utf8_lossy(&bytes).into()));
        }
    }
    files.sort();
    Ok(files)
}
