//! Real interactive programs, driven as an agent would drive them.

use std::fs;

use super::{Session, user};
use crate::support::in_dir;

/// Returns the screen, once it shows this.
#[track_caller]
fn shows(session: &Session, text: &str) -> String {
    let screen = || session.ok("screen", &[]);
    let found = in_dir(&session.dir(), || Some(screen()).filter(|screen| screen.contains(text)));
    found.unwrap_or_else(|| panic!("{text:?} is not on the screen:\n{}", screen()))
}

#[test]
#[ignore = "needs vim"]
fn vim_edits_a_file() {
    let team = user();
    let file = team.write("notes", "one\ntwo\n");
    let vim = Session::create(&team, &["vim --clean notes"]);
    assert!(shows(&vim, "two\n~\n").starts_with("one\ntwo\n~\n"));
    vim.ok("keys", &["Down", "A"]);
    vim.send(" naïve");
    vim.ok("send", &["--no-enter", "three"]);
    shows(&vim, "one\ntwo naïve\nthree\n~");
    vim.ok("resize", &["60x10"]);
    shows(&vim, &format!("three\n{}-- INSERT --", "~\n".repeat(6)));
    vim.ok("keys", &["Escape"]);
    vim.send(":wq");
    assert!(vim.wait_for_end().starts_with("dead\nexit_code: 0\n"));
    assert_eq!(fs::read_to_string(file).unwrap(), "one\ntwo naïve\nthree\n");
}

#[test]
#[ignore = "needs less"]
fn less_pages_and_searches_in_a_shell() {
    let team = user();
    let shell = Session::create(&team, &["bash"]);
    shell.send("seq -f 'line %g.' 500 >text; LESS= less text");
    assert!(shows(&shell, "line 23.\ntext").starts_with("line 1.\n"));
    shell.ok("keys", &["PageDown", "Down"]);
    assert!(shows(&shell, "line 47.").starts_with("line 25.\n"));
    shell.send("/line 300");
    shows(&shell, "line 300.\nline 301.");
    shell.ok("keys", &["q"]);
    assert_eq!(shell.ok("wait-complete", &[]), "0\n");
    assert!(!shell.ok("screen", &[]).contains("line 300."));
}

#[test]
#[ignore = "needs python3"]
fn a_python_repl_computes_and_is_interrupted() {
    let team = user();
    let python = Session::create(&team, &["/usr/bin/python3 -q"]);
    python.wait_for(">>> ");
    python.send("import time; print(6 * 7, flush=True); time.sleep(300)");
    python.wait_for("42\n");
    python.ok("keys", &["Ctrl-C"]);
    shows(&python, "KeyboardInterrupt\n>>>");
    python.send("2 ** 20");
    shows(&python, "1048576\n>>>");
    python.send("exit(3)");
    assert!(python.wait_for_end().starts_with("dead\nexit_code: 3\n"));
}
