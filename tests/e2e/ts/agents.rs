//! Agents' sessions, and the sessions that agents make.

use nbs_actors::status::State;

use super::Session;
use crate::scripts::*;
use crate::support::{NBS, Terminal, TestTeam};

fn session_of<'a>(team: &'a TestTeam, agent: &str) -> Session<'a> {
    Session::printed_by(team, &["ts", "find", &team.id().session_name_of(agent)])
}

#[test]
fn an_agents_session_is_listed_read_typed_into_and_stopped() {
    let team = TestTeam::start(&agent("a", "", READER));
    let session = session_of(&team, "a");
    assert_eq!(session.handle, team.agent("a").session);
    let listed = format!("{}\talive\tnbs-a-{}\t", session.handle, team.id().tag());
    assert!(team.ok(&["ts", "list", "--name=nbs-a"]).starts_with(&listed));
    session.wait_for("ready");
    session.send("hello");
    session.wait_for("got: hello");
    assert_eq!(session.ok("screen", &[]), "ready\nhello\ngot: hello\n");

    session.ok("kill", &[]);
    assert_eq!(team.agent("a").state, State::Stopped);
    assert_eq!(session.ok("status", &[]), "dead\nexit_code: 143\n");
    assert!(session.exits("send", &["more"], 1).contains("not running"));
}

#[test]
fn an_agents_size_lasts_through_a_visit() {
    let team = TestTeam::start(&agent(
        "a",
        "",
        "trap 'stty size' WINCH; echo ready; while :; do sleep 0.01; done",
    ));
    let session = session_of(&team, "a");
    session.wait_for("ready");
    session.ok("resize", &["90", "30"]);
    session.wait_for("30 90");
    let mut terminal = Terminal::open(&team, NBS, &["team", "attach", "a"]);
    terminal.wait_for("23 80");
    terminal.press("\x1d");
    session.wait_for("23 80\n30 90");
}

#[test]
fn a_loose_session_gets_no_sidecar_but_is_told_how_to() {
    let team = super::user();
    let session = Session::create(&team, &["cat"]);
    let args = ["nbs-sidecar", "--handle=a", "--root=.", "--session", &session.handle];
    assert!(team.exits(&args, 1).contains("belongs to no team"));
}

#[test]
fn a_persons_draft_is_not_submitted() {
    let team = TestTeam::start(&agent("a", "", READER));
    let mut terminal = Terminal::open(&team, NBS, &["team", "attach", "a"]);
    terminal.wait_for("ready");
    terminal.press("half a thou");
    terminal.wait_for("half a thou");
    assert!(session_of(&team, "a").exits("send", &["x"], 1).contains("a person"));
    terminal.press("ght\r");
    terminal.wait_for("got: half a thought");
}

#[test]
fn an_agents_loose_session_outlives_it_and_has_no_more_rights() {
    let script =
        "nbs-ts send nbs-b-$NBS_TEAM x; echo code $?; nbs-ts create --name=own sh; sleep 300";
    let team = TestTeam::start(&(agent("b", "", READER) + &agent("a", "after = ['b']", script)));
    assert!(team.wait_for_output("a", "code 1").contains("an agent may not type"));
    let own =
        crate::support::poll(|| team.run(&["ts", "find", "own"]).status.success().then_some(()));
    own.expect("it made no session");
    team.ok(&["team", "stop", "a"]);

    let own = Session::printed_by(&team, &["ts", "find", "own"]);
    own.send("nbs-ts keys nbs-b-$NBS_TEAM x; echo code $?");
    own.wait_for("code 1");
    assert!(own.text().contains("an agent may not type"));
    own.send("nbs-ts screen nbs-b-$NBS_TEAM");
    own.wait_for("ready");
}
