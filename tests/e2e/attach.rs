//! `nbs-team attach`, in a real terminal.

use nbs_runtime::holder::Size;

use crate::scripts::*;
use crate::support::Terminal;
use crate::support::{NBS, TestTeam};

const DETACH: &str = "\x1d";

/// Returns once the agent's screen is shown.
#[track_caller]
fn attach(team: &TestTeam) -> Terminal {
    let mut terminal = Terminal::open(team, NBS, &["team", "attach", "a"]);
    terminal.wait_for("ready");
    terminal
}

#[test]
fn it_repaints_takes_keys_and_detaches() {
    let script = format!(r"printf 'gone\033[2J\033[3;5Hplaced\n'; {READER}");
    let team = TestTeam::start(&agent("a", "", &script));
    team.wait_for_output("a", "ready");
    let (pid, mut terminal) = (team.pid("a"), attach(&team));
    assert!(terminal.wait_for("Ctrl-] detaches").starts_with("\n\n    placed\nready\n"));
    assert!(terminal.is_raw());

    terminal.press("héllo\r");
    terminal.wait_for("got: héllo");
    terminal.press(DETACH);
    assert!(!terminal.wait_for("Detached from a.").contains("placed"));
    assert!(terminal.wait_for_exit().success());
    assert!(!terminal.is_raw());
    assert_eq!(team.pid("a"), pid);
}

#[test]
fn the_detach_key_can_be_changed_and_ctrl_c_is_the_agents() {
    let team = TestTeam::start(&agent("a", "", "echo ready $$; exec sleep 300"));
    let mut terminal = Terminal::open(&team, NBS, &["team", "attach", "a", "--detach-key", "q"]);
    terminal.wait_for("ready");
    let pid = team.pid("a");
    terminal.press("\x03");
    let successor = team.wait_for_successor("a", pid).pid.unwrap();
    terminal.wait_for(&format!("ready {successor}"));
    terminal.press("\x11");
    terminal.wait_for("Detached from a.");
}

#[test]
fn the_agent_follows_resizes_and_gets_its_own_size_back() {
    let script =
        r#"trap 'echo "size $(stty size)."' WINCH; echo ready; sleep 300 & while :; do wait; done"#;
    let team = TestTeam::start(&agent("a", "", script));
    team.wait_for_output("a", "ready");
    let mut terminal = attach(&team);
    // The bottom row is the footer.
    terminal.wait_for("size 23 80.");
    terminal.resize(Size { columns: 100, rows: 31 });
    terminal.wait_for("size 30 100.");
    terminal.close();
    terminal.wait_for_exit();
    team.wait_for_output("a", "size 40 120.");
}

#[test]
fn it_outlasts_the_runtime_and_ends_with_the_team() {
    let team = TestTeam::start(&reader("a"));
    let mut terminal = attach(&team);
    team.runtime().kill();
    terminal.press("still here\r");
    terminal.wait_for("got: still here");

    team.ok(&["team", "down"]);
    terminal.wait_for("is down");
    assert!(terminal.wait_for_exit().success());
    assert!(!terminal.is_raw());
}

#[test]
fn a_half_typed_line_holds_the_notice() {
    let team = TestTeam::start(&reader("a"));
    let mut terminal = attach(&team);
    terminal.press("half");
    terminal.wait_for("half");
    // The new runtime has seen no key, so only the holder's word on the draft can hold it.
    team.runtime().kill();
    team.say("sam", "hello");
    team.wait_until("a", |a| a.unread == 1);

    terminal.press(" a line\r");
    let output = team.wait_for_output("a", "got: half a line\n");
    assert!(!output.contains("[nbs]"), "{output}");
    team.say("sam", "again");
    terminal.wait_for(NOTICE);
}

#[test]
fn an_unknown_agent_is_refused_with_the_terminal_restored() {
    let team = TestTeam::start(&idle(&["a"]));
    let mut terminal = Terminal::open(&team, NBS, &["team", "attach", "z"]);
    terminal.wait_for("no agent `z`");
    assert_eq!(terminal.wait_for_exit().code(), Some(4));
    assert!(!terminal.is_raw());
}

#[test]
fn an_agent_may_not_attach() {
    let team = TestTeam::start(&(idle(&["a"]) + &agent("b", "", "nbs-team attach a; sleep 300")));
    team.wait_for_output("b", "an agent may not type into another's terminal");
}
