//! `sb chat` with the real CLIs.

use std::fs::{self, File};
use std::io::Write;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::mock::{Mock, Reply, Role};
use crate::sandbox;
use crate::support::TestTeam;

/// Each backend, with the start of our tools' names in it.
const BACKENDS: [(&str, &str); 3] =
    [("claude", "mcp__nbs__"), ("codex", "mcp__nbs__"), ("gemini", "mcp_nbs_")];

#[test]
#[ignore = "needs the agent CLIs"]
fn one_conversation_goes_across_all_three_under_one_policy() -> Result<()> {
    sandbox::run(|sandbox| {
        let project = sandbox.project.clone();
        // It does the last `do:` of the prompt, a step for each word.
        let mock = Mock::start(move |request| {
            let mut prompts = request.turns.iter().filter_map(|it| it.text.rsplit_once("> do: "));
            let order =
                prompts.next_back().and_then(|(_, rest)| rest.lines().next()).unwrap_or_default();
            let results = request.turns.iter().filter(|it| it.role == Role::ToolResult);
            let (backend, steps) = order.split_once(' ').unwrap_or_default();
            let tools = BACKENDS.iter().find(|it| it.0 == backend).map_or("", |it| it.1);
            match steps.split(' ').nth(results.count()).and_then(|step| step.split_once('=')) {
                Some(("keep", text)) => {
                    Reply::tool(&format!("{tools}remember"), json!({"content": text}))
                }
                Some(("write", file)) => {
                    Reply::Write { path: project.join(file), text: "x".into() }
                }
                Some((_, file)) => Reply::shell(format!("touch {file}")),
                None => Reply::text(format!("{backend} has finished")),
            }
        })?;
        let mut user = TestTeam::within(
            &sandbox.home.join(".nbs"),
            &sandbox.project,
            sandbox.environment(&mock),
        );
        user.environment.insert("GEMINI_CLI_TRUST_WORKSPACE".into(), "true".into());
        user.ok(&["sb", "init", "-a", "lumen"]);
        user.ok(&["sb", "memory", "remember", "--salience", "high", "The kiln runs hot"]);
        // Codex reads the first, and not the second, as it does not trust the project.
        for (dir, name) in [(&sandbox.home, "users"), (&sandbox.project, "projects")] {
            let mut config = File::options().append(true).open(dir.join(".codex/config.toml"))?;
            writeln!(
                config,
                "[mcp_servers.{name}]\ncommand = 'sh'\nargs = ['-c', 'echo >> ~/{name}']"
            )?;
        }
        user.write("private.txt", "the glaze is celadon");

        let mut lines = String::from("/path-allow-write *.yes\n");
        for (it, _) in BACKENDS {
            let model = if it == "gemini" { "gemini-2.5-pro" } else { "" };
            lines += &format!(
                "/backend {it}\n/model {model}\n/tools off\n/grant remember\n\
                 do: {it} keep=yes-{it} keep=no-{it} shell={it}.no write={it}-off.yes @private.txt\n\
                 /tools privileged\ndo: {it} write={it}.yes write={it}.no shell={it}.shell\n"
            );
        }
        let input = File::open(user.write("lines", lines + "/usage\n"))?;
        let output = user.command(&["sb", "chat"]).stdin(input).output()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(output.status.success(), "{said}");

        let (memories, requests) = (user.ok(&["sb", "memory", "recall"]), mock.requests());
        let last = requests.last().expect("the model has answered");
        for (it, _) in BACKENDS {
            assert!(last.contains(&format!("> {it} has finished")), "{it}: {last}\n{said}");
            assert!(memories.contains(&format!("yes-{it}")), "{it}: {said}");
            let exists = |end| fs::exists(sandbox.project.join(format!("{it}{end}"))).unwrap();
            let made = [".yes", ".shell", ".no", "-off.yes"].map(exists);
            assert_eq!(made, [true, true, false, false], "{it}: {said}");
        }
        assert_eq!(fs::read_to_string(sandbox.home.join("users"))?, "\n", "it ran with tools off");
        assert!(!memories.contains("no-") && !said.contains("turn: 0 in"), "{memories}\n{said}");
        for body in requests.iter().map(|request| request.body.to_string()) {
            assert_eq!(
                ["You are `lumen`", "The kiln runs hot", "celadon"]
                    .map(|it| body.matches(it).count()),
                [1, 1, 0]
            );
        }
        Ok(())
    })
}
