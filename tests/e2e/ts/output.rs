//! Reading a session, and watching it.

use super::{Session, restart_runtime, user};
use crate::support::{NBS, Terminal, finish};

#[test]
fn sequences_characters_and_patterns_may_be_split_across_reads() {
    let team = user();
    let script =
        r"stty -echo; printf 'one \033[3'; read; printf '1mcaf\303'; read; printf '\251 two'";
    let session = Session::create(&team, &[script]);
    let waiting = team.command(&["ts", "wait-pattern", &session.handle, "one café two"]).spawn();
    let mut pieces = Vec::new();
    for shown in ["one ", "caf"] {
        session.wait_for(shown);
        pieces.push(session.ok("read-new", &["--strip"]));
        session.send("");
    }
    assert!(finish(waiting.unwrap()).status.success());
    pieces.extend([(); 2].map(|()| session.ok("read-new", &["--strip"])));
    assert_eq!(pieces, ["one ", "caf", "é two", ""]);
    session.wait_for("\x1b[31mcaf");
    assert_eq!(session.ok("read", &["--offset=6"]), "31mcafé two");
    assert_eq!(session.ok("read", &["--offset=6", "--strip"]), "café two");
    assert_eq!(session.ok("read", &["--offset=999"]), "");
}

#[test]
fn a_pattern_can_be_limited_to_the_answer_to_the_last_send() {
    let team = user();
    let session = Session::create(&team, &["echo prompt; read; read; echo prompt; cat"]);
    session.wait_for("prompt");
    session.send("");
    session.exits("wait-pattern", &["prompt", "--since-send", "--timeout=0"], 3);
    session.send("");
    session.ok("wait-pattern", &["prompt", "--since-send"]);
}

#[test]
fn offsets_outlast_rotation() {
    let team = user();
    let script =
        "stty raw; head -c 41999980 /dev/zero | tr '\\0' x; printf '\\nlast but one\\nlast.\\n'";
    let session = Session::create(&team, &[script]);
    session.wait_for_end();
    assert_eq!(session.ok("read", &["--offset=41999994"]), "last.\n");
    assert_eq!(session.ok("read", &["--last=2"]), "last but one\nlast.\n");
    let read = team.run(&["ts", "read-new", &session.handle]);
    let gap = 42_000_000 - read.stdout.len();
    assert!(String::from_utf8_lossy(&read.stderr).contains(&format!("{gap} bytes are left out")));
    assert_eq!(session.ok("read-new", &[]), "");
    let missed = session.exits("wait-pattern", &["first"], 3);
    assert!(missed.contains(&format!("{gap} bytes are left out")), "{missed}");
}

#[test]
fn a_flood_holds_up_nothing_and_leaves_the_right_screen() {
    let team = user();
    let flood = Session::create(
        &team,
        &[r"printf '\033[?1h\033[32m'; yes & read; kill $!; wait; seq 30; cat"],
    );
    flood.wait_for("y\ny\n");
    let other = Session::create(&team, &["cat"]);
    for round in 0..5 {
        other.send(&format!("round {round}"));
        other.wait_for(&format!("round {round}\nround {round}"));
        assert!(other.ok("screen", &[]).contains(&format!("round {round}")));
        assert!(flood.ok("screen", &[]).starts_with("y\n"));
    }
    flood.send("");
    flood.wait_for("29\n30\n");
    let rows: String = (8..=30).map(|number| format!("\x1b[0;32m{number}\x1b[0m\n")).collect();
    assert_eq!(flood.ok("screen", &["--color"]), rows);
}

#[test]
fn attach_shows_the_screen_and_changes_nothing() {
    let team = user();
    let script =
        r"printf 'gone\033[2J\033[3;5Hplaced\n'; read line; echo got $line $(stty size); read";
    let session = Session::create(&team, &["--size=100x20", script]);
    let mut terminal = Terminal::open(&team, NBS, &["ts", "attach", &session.handle]);
    assert!(terminal.wait_for("placed").starts_with("\n\n    placed\n"));
    terminal.press("ignored\r");
    restart_runtime(&team);
    session.send("sent");
    terminal.wait_for("got sent 20 100");
    terminal.press("\x03");
    assert!(terminal.wait_for_exit().success() && !terminal.is_raw());

    let mut terminal = Terminal::open(&team, NBS, &["ts", "attach", &session.handle]);
    terminal.wait_for("got sent");
    session.send("");
    terminal.wait_for("exited with code 0");
}

#[test]
fn attach_to_a_pipe_prints_plain_lines_until_the_end() {
    let team = user();
    let session = Session::create(&team, &[r"read; printf '\033]52;c;aGk=\a\033[1mbold\n'"]);
    let attached = team.command(&["ts", "attach", &session.handle]).spawn().unwrap();
    session.send("go");
    assert_eq!(finish(attached).stdout, b"go\nbold\n");
}
