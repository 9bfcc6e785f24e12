//! `nbs-team init`, on a PATH that has only stand-ins for the CLIs.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{NBS, Terminal, TestTeam};

fn with_clis(clis: &[&str]) -> TestTeam {
    let mut team = TestTeam::new();
    let bin = team.project.join("bin");
    fs::create_dir(&bin).unwrap();
    symlink(which::which("setsid").unwrap(), bin.join("setsid")).unwrap();
    for cli in clis {
        symlink(which::which("false").unwrap(), bin.join(cli)).unwrap();
    }
    team.environment.insert("PATH".into(), bin.into());
    team
}

/// The spec's lines that set something, without their comments.
fn settings(team: &TestTeam) -> Vec<String> {
    let spec = fs::read_to_string(team.project.join("team.toml")).unwrap();
    spec.lines().filter_map(|line| Some(line.split('#').next()?.trim().into())).collect()
}

#[track_caller]
fn assert_sets(team: &TestTeam, expected: [&str; 3]) {
    let found = settings(team);
    assert!(expected.iter().all(|line| found.iter().any(|it| it == line)), "{found:?}");
    team.ok(&["team", "validate"]);
}

#[test]
fn it_uses_the_installed_cli_and_asks_once() {
    let team = with_clis(&["codex", "gemini"]);
    let mut terminal = Terminal::open(&team, NBS, &["team", "init"]);
    terminal.wait_for("Found codex, gemini.");
    terminal.wait_for("Trust it?");
    terminal.press("y\n");
    terminal.wait_for("Permissions?");
    terminal.press("auto\n");
    assert!(terminal.wait_for_exit().success());
    assert_sets(&team, [r#"backend = "codex""#, r#"permissions = "auto""#, "trust_project = true"]);
}

#[test]
fn flags_answer_and_silence_grants_nothing() {
    let team = with_clis(&["claude", "gemini"]);
    team.ok(&[
        "team",
        "init",
        "--template=standard",
        "--backend=gemini",
        "--trust",
        "--permissions=dangerous",
    ]);
    assert_sets(
        &team,
        [r#"backend = "gemini""#, r#"permissions = "dangerous""#, "trust_project = true"],
    );

    let team = with_clis(&["claude"]);
    assert!(team.ok(&["team", "init"]).contains("safe defaults"));
    assert_sets(
        &team,
        [r#"backend = "claude""#, r#"permissions = "ask""#, "trust_project = false"],
    );
}

#[test]
fn it_names_the_clis_that_a_template_lacks() {
    let said = with_clis(&["claude", "codex"]).ok(&["team", "init", "--template=mixed"]);
    assert!(said.contains("`gemini` is not on the PATH") && !said.contains("`codex`"), "{said}");
}

#[test]
fn with_no_cli_it_offers_the_demo() {
    let team = with_clis(&[]);
    assert!(team.exits(&["team", "init"], 1).contains("--template demo"));
    let mut terminal = Terminal::open(&team, NBS, &["team", "init"]);
    terminal.wait_for("No agent CLI");
    terminal.press("y\n");
    assert!(terminal.wait_for_exit().success());
    assert!(settings(&team).contains(&r#"name = "demo""#.into()));
}
