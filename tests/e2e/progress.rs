//! The spinner of a slow command.

use crate::support::{NBS, Terminal, TestTeam};

fn slow_to_stop(shutdown: &str) -> TestTeam {
    let mut team = TestTeam::start(&format!(
        "[[agent]]\nname = 'mule'\nshutdown = '{shutdown}'\n\
         command = ['sh', '-c', 'trap \"\" TERM HUP; echo deaf; exec sleep 600']"
    ));
    team.environment.insert("TERM".into(), "xterm".into());
    team.wait_for_output("mule", "deaf");
    team
}

#[test]
fn a_terminal_shows_it_until_the_answer() {
    let team = slow_to_stop("1h");
    let mule = team.process("mule");
    let mut terminal = Terminal::open(&team, NBS, &["team", "down"]);
    terminal.wait_for("Stopping team live");
    mule.kill();
    assert_eq!(terminal.wait_for("is down").trim(), "Team live is down.");
}

#[test]
fn a_pipe_gets_none() {
    assert_eq!(slow_to_stop("1500ms").ok(&["team", "down"]), "Team live is down.\n");
}
