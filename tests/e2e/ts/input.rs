//! Typing: all of it arrives, or the sender is told.

use super::{Session, user};

#[test]
fn a_program_that_is_not_reading_gets_all_that_was_accepted_and_no_more() {
    let team = user();
    let script = "stty raw -echo; echo ready; until [ -s count ]; do sleep 0.01; done; \
                  head -c $(cat count) | tr -s x; echo; echo over; sleep 300";
    let (deaf, other) = (Session::create(&team, &[script]), Session::create(&team, &["cat"]));
    deaf.wait_for("ready");
    let text = "x".repeat(99_998) + ".";
    let send = || team.run(&["ts", "send", &deaf.handle, &text]);
    let accepted = (0..20).take_while(|_| send().status.success()).count();
    assert!(accepted >= 10);
    assert!(deaf.exits("send", &[&text], 1).contains("none of the 100000 bytes were typed"));
    other.send("still here");
    other.wait_for("still here\nstill here");

    team.write("count", (accepted * 100_000).to_string());
    deaf.wait_for("over");
    assert_eq!(deaf.ok("read", &[]), format!("ready\n{}\nover\n", "x.\r".repeat(accepted)));
    assert_eq!(deaf.ok("kill", &[]), "");
}

#[test]
fn input_that_was_never_read_is_reported() {
    let team = user();
    let session = Session::create(&team, &["sleep 300"]);
    session.send(&"a line\n".repeat(15_000));
    assert!(session.ok("kill", &[]).contains("never read the last 105001 bytes"));
    assert!(session.ok("status", &[]).contains("never read the last 105001 bytes"));
}

#[test]
fn a_line_that_the_terminal_would_cut_is_refused() {
    let team = user();
    let session = Session::create(&team, &["read line; echo length ${#line}"]);
    assert!(session.exits("send", &[&"x".repeat(4096)], 1).contains("over 4095 bytes"));
    session.send(&"x".repeat(4095));
    session.wait_for("length 4095");
}

#[test]
fn a_shell_takes_a_long_line_straight_after_a_completion() {
    let team = user();
    let shell = Session::create(&team, &["bash"]);
    shell.send("");
    shell.ok("wait-complete", &[]);
    shell.send(&format!("line={}; echo length ${{#line}}", "x".repeat(10_000)));
    shell.wait_for("length 10000");
}

#[test]
fn keys_follow_the_terminals_cursor_mode() {
    let team = user();
    let show = "head -c 6 | cat -v; echo";
    let script = format!(r"stty raw -echo; echo ready; {show}; printf '\033[?1happ'; {show}");
    let session = Session::create(&team, &[&script]);
    session.wait_for("ready");
    session.ok("keys", &["Up", "Ctrl-C", "q", "Enter"]);
    session.wait_for("^[[A^Cq^M\napp");
    session.ok("keys", &["Up"]);
    session.ok("send", &["--no-enter", "abc"]);
    session.wait_for("^[OAabc");
}

#[test]
fn queries_are_answered_with_nobody_looking() {
    let team = user();
    let script = r#"stty -echo; printf '\033[5;7H\033[6n'; read -d R at; echo "at ${at#*[}""#;
    Session::create(&team, &[script]).wait_for("at 5;7");
}
