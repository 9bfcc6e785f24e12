//! `nbs-local-run` and `nbs-local-session`.

use super::{Session, restart_runtime, user};
use crate::support::{Process, Signal, TestTeam, finish, in_dir};

#[test]
fn a_command_runs_after_the_login_files_and_leaves_nothing() {
    let team = user();
    team.write(".profile", "export PROXY=set");
    let command = r#"[ -t 1 ] && printf '\033[1m%s\n' "$PROXY"; exit 9"#;
    let printed = team.ok(&["nbs-local-run", command]);
    assert!(printed.ends_with("set\nnote: the command exited with code 9\n"), "{printed}");
    team.exits(&["nbs-local-run", "--exit-code", command], 9);
    assert_eq!(team.ok(&["ts", "list", "--all"]), "");
    team.exits(&["nbs-local-run"], 2);
    team.exits(&["nbs-local-run", "--timeout=soon", "true"], 2);
}

#[test]
fn a_timeout_or_a_signal_kills_the_command() {
    let team = user();
    team.exits(&["nbs-local-run", "--timeout=0.2", "sleep 300"], 3);
    assert_eq!(team.ok(&["ts", "list", "--all"]), "");

    let run = team.command(&["nbs-local-run", "echo $$ >pid; exec sleep 300"]).spawn().unwrap();
    let command = recorded_process(&team);
    Process::open(run.id()).signal(Signal::TERM);
    assert_eq!(finish(run).status.code(), Some(130));
    assert!(!command.is_alive());
}

#[test]
fn a_local_session_is_a_login_shell_that_completes() {
    let team = user();
    team.write(".bash_profile", "CODE=42");
    let shell = Session::printed_by(&team, &["nbs-local-session", "--name=build"]);
    team.ok(&["ts", "send", "build", "(exit $CODE)"]);
    assert_eq!(shell.ok("wait-complete", &[]), "42\n");
    team.exits(&["nbs-local-session", "--name=a/b"], 2);
}

#[test]
fn the_timeout_holds_after_the_caller_is_killed() {
    let team = user();
    let args = ["nbs-local-run", "--timeout=5", "echo $$ >pid; exec sleep 300"];
    let run = team.command(&args).spawn().unwrap();
    let command = recorded_process(&team);
    Process::open(run.id()).kill();
    finish(run);
    restart_runtime(&team);
    command.wait_for_exit();
}

fn recorded_process(team: &TestTeam) -> Process {
    let pid = || std::fs::read_to_string(team.project.join("pid")).ok()?.trim().parse().ok();
    Process::open(in_dir(&team.project, pid).unwrap())
}
