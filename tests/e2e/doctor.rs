//! `nbs-doctor` and `nbs upgrade`.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::scripts::*;
use crate::support::{NBS, Process, Terminal, TestTeam, finish};

/// With a PATH that has no agent's CLI but those that the test puts in `<project>/bin`.
fn patient() -> TestTeam {
    let mut team = TestTeam::new();
    let bin = team.project.join("bin");
    fs::create_dir(&bin).unwrap();
    for name in ["sh", "sleep", "setsid", "flock", "prlimit"] {
        symlink(which::which(name).unwrap(), bin.join(name)).unwrap();
    }
    let path = std::env::join_paths([bin, team.home.join("bin")]).unwrap();
    team.environment.insert("PATH".into(), path);
    team
}

/// By another process: a file that we wrote could still be open in another test's fork.
fn install(from: &Path, to: &Path) -> PathBuf {
    assert!(Command::new("install").arg("-D").args([from, to]).status().unwrap().success());
    to.into()
}

fn stand_in(team: &TestTeam, name: &str, script: &str) {
    install(
        &team.write("draft", format!("#!/bin/sh\n{script}\n")),
        &team.project.join("bin").join(name),
    );
}

#[test]
fn a_sound_team_passes_and_a_check_starts_nothing() {
    let team = patient();
    assert_has(
        &team.ok(&["doctor"]),
        &["none is needed", "claude is not on the PATH", "All is well."],
    );
    assert!(!team.home.join("run").exists());
    team.ok(&["setup"]);
    team.up(&idle(&["a"]));
    let said = team.ok(&["nbs-doctor"]);
    assert_has(
        &said,
        &["answers on", "lead to this installation", "live.chat is whole", "is valid", "is well"],
    );
}

#[test]
fn each_cli_is_asked_its_version() {
    let team = patient();
    stand_in(&team, "claude", "echo '99.0.1 (Claude Code)'");
    stand_in(&team, "codex", "echo codex-cli 0.9.0");
    stand_in(&team, "gemini", "exit 3");
    let said = team.ok(&["doctor"]);
    assert_has(
        &said,
        &[
            "PASS  claude is version 99.0.1",
            "NOTE  codex is version 0.9.0",
            "NOTE  `gemini --version`",
        ],
    );
    team.write("team.toml", "[[agent]]\nname = 'a'\nbackend = 'gemini'");
    assert_has(
        &team.exits(&["doctor"], 1),
        &["FAIL  `gemini --version` gives no version", "npm install"],
    );
    fs::remove_file(team.project.join("bin/gemini")).unwrap();
    assert_has(&team.exits(&["doctor"], 1), &["`gemini` is not on the PATH"]);
}

#[test]
fn fix_mends_modes_links_and_chats_and_loses_no_record() {
    let team = patient();
    team.ok(&["setup"]);
    team.up(&idle(&["a"]));
    team.say("sam", "keep this");
    fs::set_permissions(team.home.join("teams"), Permissions::from_mode(0o755)).unwrap();
    fs::remove_file(team.home.join("bin/nbs-bus")).unwrap();
    writeln!(fs::File::options().append(true).open(team.chat_file()).unwrap(), "typed by hand!")
        .unwrap();

    assert_has(
        &team.exits(&["doctor"], 1),
        &["has mode 755", "bin/nbs-bus", "1 damaged line", "mends 3"],
    );
    assert_eq!(team.ok(&["doctor", "--fix"]).matches("DONE").count(), 3);
    team.ok(&["doctor"]);
    assert_has(&team.chat(), &["keep this", "typed by hand!"]);
}

#[test]
fn what_only_a_person_can_mend_is_named() {
    let team = patient();
    team.up(&agent("a", "max_restarts = 0", IDLE));
    team.process("a").kill();
    team.wait_for_state("a", nbs_actors::status::State::Failed);
    stand_in(&team, "nbs-chat", "true");
    let limited = finish(
        team.program("prlimit").args(["--nofile=200:200", NBS, "doctor", "--fix"]).spawn().unwrap(),
    );
    assert_eq!(limited.status.code(), Some(1));
    let said = String::from_utf8(limited.stdout).unwrap();
    assert_has(
        &said,
        &[
            "other programs under our names",
            "project/bin/nbs-chat",
            "open files is 200",
            "nbs-team start a",
        ],
    );
}

#[test]
fn what_outlived_its_holder_and_guardian_is_found_and_killed() {
    let team = patient();
    team.up(&agent("a", "", &straying("")));
    let stray = stray(&team, "a", 1);
    assert_has(&team.ok(&["doctor", "--fix"]), &["a has an orphan", "no process has outlived"]);
    Process::kill_together(&[team.runtime(), team.guardian(), team.holder("a")]);
    assert_has(
        &team.exits(&["doctor"], 1),
        &["no runtime answers", &format!("{} sleep 300", stray.pid)],
    );
    assert!(stray.is_alive());

    // With no team up, no runtime would ever sweep it.
    fs::remove_file(team.dir().path().join("up")).unwrap();
    assert_has(&team.ok(&["doctor", "--fix"]), &["fixed: kill them"]);
    stray.wait_for_exit();
}

#[test]
fn fix_does_not_kill_the_shell_that_it_was_typed_in() {
    let mut team = patient();
    let marker = team.home.canonicalize().unwrap().join("sessions/gone#1");
    team.environment.insert(nbs_runtime::holder::MARKER.into(), marker.into());
    assert_has(&team.exits(&["doctor", "--fix"], 1), &["this command is one of them"]);
}

#[test]
fn a_slow_cli_shows_progress() {
    let team = patient();
    stand_in(&team, "codex", "until [ -e go ]; do sleep 0.05; done; echo 99.0.0");
    let mut terminal = Terminal::open(&team, NBS, &["doctor"]);
    terminal.wait_for("for their versions");
    team.write("go", "");
    terminal.wait_for("codex is version 99.0.0");
}

#[test]
fn a_dead_link_named_nbs_is_mended() {
    let team = patient();
    team.ok(&["setup"]);
    let link = team.home.join("bin/nbs");
    fs::remove_file(&link).unwrap();
    symlink("/gone/nbs", &link).unwrap();
    assert_has(&team.ok(&["doctor", "--fix"]), &["fixed: link them"]);
    assert!(link.exists());
}

#[test]
fn an_installation_in_the_home_is_not_in_its_own_way() {
    let team = patient();
    let [nbs, twin] =
        ["bin/nbs", "bin/nbs-team"].map(|name| install(NBS.as_ref(), &team.home.join(name)));
    let run = |args: &[&str]| {
        let output = finish(team.program(nbs.to_str().unwrap()).args(args).spawn().unwrap());
        assert!(output.status.success(), "{output:?}");
    };
    run(&["setup", "--replace"]);
    fs::remove_file(team.home.join("bin/nbs-bus")).unwrap();
    run(&["upgrade"]);
    run(&["doctor"]);
    assert!(twin.is_file() && !twin.is_symlink());
}

#[test]
fn upgrade_moves_a_team_to_a_new_file_or_a_new_place_and_restarts_no_agent() {
    let team = patient();
    assert_has(&team.ok(&["upgrade"]), &["No runtime is running"]);
    let installed = install(NBS.as_ref(), &team.project.join("cargo/nbs"));
    let run = |args: &[&str]| {
        let output = finish(team.program(installed.to_str().unwrap()).args(args).spawn().unwrap());
        assert!(output.status.success(), "{output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    team.write("team.toml", reader("a"));
    run(&["team", "up"]);
    assert!(!run(&["team", "status"]).contains("nbs upgrade"));
    let (pid, guardian) = (team.pid("a"), team.guardian());

    install(NBS.as_ref(), &installed);
    assert_has(&run(&["team", "status"]), &["`nbs upgrade` moves it over"]);
    assert_has(&run(&["upgrade"]), &["1 of 1 running"]);
    assert!(!run(&["team", "status"]).contains("nbs upgrade") && guardian.is_alive());

    assert_has(&team.exits(&["doctor"], 1), &["another build"]);
    team.ok(&["upgrade"]);
    fs::remove_file(&installed).unwrap();
    team.say("sam", "upgraded");
    team.wait_for_output("a", "sam: upgraded");
    assert_eq!(team.pid("a"), pid);
    team.ok(&["doctor"]);
}

#[test]
fn a_team_that_the_first_release_stored_comes_back_as_it_was() {
    let team = TestTeam::start(&idle(&["a", "off"]));
    let dir = team.dir();
    let mut all = team.processes();
    all.extend([team.runtime(), team.guardian()]);
    Process::kill_together(&all);
    let spec =
        include_str!("format-1/spec.json").replace("/project", team.project.to_str().unwrap());
    fs::write(dir.path().join("spec.json"), spec).unwrap();
    fs::write(dir.path().join("state.json"), include_str!("format-1/state.json")).unwrap();

    let status = team.status();
    assert!(status.paused && status.operator == "operator");
    assert_has(status.agents[0].reason.as_ref().unwrap(), &["nbs-team up"]);
    assert_has(status.agents[1].reason.as_ref().unwrap(), &["on request"]);
}
