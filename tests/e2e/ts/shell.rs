//! `wait-complete`: it neither misses a completion nor takes one for another.

use super::{Session, restart_runtime, user};
use crate::support::finish;

/// Keeps the shell busy until the test calls [`release`].
const HELD: &str = "echo he''ld; until [ -e released ]; do sleep 0.01; done; rm released";

fn release(shell: &Session) {
    shell.team.write("released", "");
}

#[track_caller]
fn completes(shell: &Session, code: i32) {
    let waited = shell.team.run(&["ts", "wait-complete", &shell.handle, "--timeout=20"]);
    assert_eq!(String::from_utf8_lossy(&waited.stdout), format!("{code}\n"), "{}", shell.text());
}

/// For longer than a shell is given to settle.
#[track_caller]
fn does_not_complete(shell: &Session) {
    shell.exits("wait-complete", &["--timeout=0.7"], 3);
}

#[test]
fn each_send_gets_its_own_exit_code_from_before_the_first_prompt_on() {
    let team = user();
    team.write(".bashrc", HELD);
    let shell = Session::create(&team, &["bash"]);
    shell.send("(exit 100)");
    release(&shell);
    completes(&shell, 100);
    for code in 0..30 {
        shell.send(&format!("(exit {code})"));
        completes(&shell, code);
    }
    does_not_complete(&shell);
}

#[test]
fn an_earlier_command_is_not_taken_for_the_last() {
    let team = user();
    let shell = Session::create(&team, &["bash"]);
    does_not_complete(&shell);
    shell.send("echo fir''st");
    shell.wait_for("first");
    shell.send("true");
    shell.send(&format!("{HELD}; (exit 5)"));
    shell.wait_for("held");
    does_not_complete(&shell);
    release(&shell);
    completes(&shell, 5);
}

#[test]
fn several_lines_complete_once() {
    let team = user();
    let shell = Session::create(&team, &["bash"]);
    shell.send(&format!("false\n\nfor word in a b\ndo echo $word\ndone\n{HELD}\n(exit 6)"));
    shell.wait_for("held");
    does_not_complete(&shell);
    release(&shell);
    completes(&shell, 6);

    shell.send("cat >text <<'END'\n\thi!there");
    does_not_complete(&shell);
    shell.send("END");
    completes(&shell, 0);
    assert_eq!(std::fs::read_to_string(team.project.join("text")).unwrap(), "\thi!there\n");
}

#[test]
fn lines_that_run_nothing_complete_too() {
    let team = user();
    let shell = Session::create(&team, &["bash"]);
    for (line, code) in [("", 0), ("# a comment", 0), (")", 2), ("", 2), ("true", 0)] {
        shell.send(line);
        completes(&shell, code);
    }
}

#[test]
fn input_to_a_running_program_completes_with_that_program() {
    let team = user();
    let shell = Session::create(&team, &["bash"]);
    shell.send("sh -c 'echo ask\"\"ing; read a; read b; exit $b'");
    shell.wait_for("asking");
    shell.send("8");
    does_not_complete(&shell);
    shell.send("9");
    completes(&shell, 9);

    shell.send("sh -c 'echo sle\"\"eping; exec sleep 300'");
    shell.wait_for("sleeping");
    shell.ok("keys", &["Ctrl-C"]);
    completes(&shell, 130);
    shell.send("false");
    completes(&shell, 1);
}

#[test]
fn the_users_prompt_command_runs_and_cannot_displace_ours() {
    let team = user();
    team.write(".bashrc", "set -u; export PROMPT_COMMAND='echo theirs $?'");
    let shell = Session::create(&team, &["bash -i"]);
    for code in [3, 4] {
        shell.send(&format!(". ~/.bashrc\nPS0= PS2=; (exit {code})"));
        completes(&shell, code);
        shell.wait_for(&format!("theirs {code}"));
    }
    shell.send("exit");
    assert!(shell.exits("wait-complete", &[], 3).contains("exited with code 4"));
    assert!(!team.project.join(".bash_history").exists());
}

#[test]
fn printing_a_log_completes_nothing() {
    let team = user();
    let [shell, other] = [1, 5].map(|count| {
        let shell = Session::create(&team, &["bash"]);
        shell.send(&vec!["true"; count].join("\n"));
        completes(&shell, 0);
        shell
    });
    team.write("logs", other.ok("read", &[]) + &shell.ok("read", &[]));
    shell.send(&format!("cat logs; {HELD}; false"));
    shell.wait_for("held");
    does_not_complete(&shell);
    release(&shell);
    completes(&shell, 1);
}

#[test]
fn waits_outlast_the_runtime() {
    let team = user();
    let shell = Session::create(&team, &["bash"]);
    shell.send(&format!("{HELD}; echo do''ne; (exit 4)"));
    let waits = [&["wait-complete", &shell.handle][..], &["wait-pattern", &shell.handle, "done"]];
    let waits = waits.map(|args| team.command(&[&["ts"], args].concat()).spawn().unwrap());
    shell.wait_for("held");
    restart_runtime(&team);
    release(&shell);
    let [completion, pattern] = waits.map(finish);
    assert_eq!(completion.stdout, b"4\n");
    assert!(pattern.status.success());
}

#[test]
fn a_key_that_comes_too_late_hides_no_completion() {
    let team = user();
    let shell = Session::create(&team, &["bash"]);
    shell.send("PS1='ba''ck'; (exit 7)");
    shell.wait_for("back");
    shell.ok("keys", &["q"]);
    completes(&shell, 7);
}

#[test]
fn errexit_traps_and_tracing_see_nothing_of_the_marks() {
    let team = user();
    let shell = Session::create(&team, &["bash"]);
    shell.send("trap 'echo trap''ped' ERR; set -ex");
    for (line, code) in [("false && true", 1), ("! true", 1), ("true", 0)] {
        shell.send(line);
        completes(&shell, code);
    }
    let text = shell.text();
    assert!(!text.contains("trapped") && !text.contains("__nbs"), "{text}");
}

#[test]
fn ctrl_c_during_the_start_leaves_a_shell_that_completes() {
    for bashrc in ["", HELD] {
        let team = user();
        team.write(".bashrc", bashrc);
        let shell = Session::create(&team, &["bash"]);
        shell.exits("keys", &["Ctrl-C"], 0);
        shell.wait_for("^C");
        release(&shell);
        shell.send("(exit 7)");
        completes(&shell, 7);
    }
}
