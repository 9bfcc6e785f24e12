//! An actor's crash is not its process's crash.

use nbs_actors::home::Home;
use nbs_actors::protocol::{Control, Request};
use nbs_actors::status::State;
use nbs_runtime::control::{Call, IfAbsent};

use crate::scripts::*;
use crate::support::{NBS, TestTeam, poll};

pub const ACTORS: [&str; 7] = ["session", "agent", "sidecar", "chat", "bus", "team", "control"];

/// The answer comes once the actor is back.
#[track_caller]
pub fn panic_in(team: &TestTeam, agent: &str, actor: &str) -> Call<Control> {
    let request = Request::Panic { team: team.id(), agent: agent.into(), actor: actor.into() };
    Call::open(&Home::at(&team.home).site(NBS.into()), &request, IfAbsent::Start).unwrap()
}

#[track_caller]
fn survives_a_panic_in(actor: &str) {
    let team = TestTeam::start(&format!(
        "[team]\nstrategy = 'rest_for_one'\n{}{}",
        idle(&["b", "off"]),
        reader("a")
    ));
    team.ok(&["team", "stop", "off"]);
    let (before, runtime, mut events) = (pids(&team), team.runtime(), team.subscribe());

    for _ in 0..2 {
        panic_in(&team, "a", actor).receive().unwrap().unwrap();
    }

    assert_eq!(team.runtime_log().matches("` crashed").count(), 2);
    let name = actor.strip_suffix("supervisor").map_or(format!("{actor}`"), String::from);
    assert_has(&team.runtime_log(), &[&format!("actor `{name}")]);
    team.say("sam", "by chat");
    team.wait_for_output("a", NOTICE);
    team.ok(&["bus", "publish", ".nbs/events", "ci", "by-bus", "normal"]);
    team.wait_for_outputs("a", NOTICE, 2);
    assert_eq!((pids(&team), team.runtime().pid), (before, runtime.pid));
    assert_eq!(moves(&events.so_far()), "");

    assert_eq!(team.crash("a").restarts, 1);
    team.say("sam", "after the crash");
    team.wait_for_output("a", "sam: after the crash");
    assert_eq!(team.agent("off").state, State::Stopped);
}

#[test]
fn session() {
    survives_a_panic_in("session");
}

#[test]
fn agent() {
    survives_a_panic_in("agent");
}

#[test]
fn sidecar() {
    survives_a_panic_in("sidecar");
}

#[test]
fn chat() {
    survives_a_panic_in("chat");
}

#[test]
fn bus() {
    survives_a_panic_in("bus");
}

#[test]
fn registry() {
    survives_a_panic_in("registry");
}

#[test]
fn team() {
    survives_a_panic_in("team");
}

#[test]
fn control() {
    survives_a_panic_in("control");
}

#[test]
fn steward() {
    survives_a_panic_in("steward");
}

#[test]
fn clerk() {
    survives_a_panic_in("clerk");
}

#[test]
fn member_supervisor() {
    survives_a_panic_in("member supervisor");
}

#[test]
fn team_supervisor() {
    survives_a_panic_in("team supervisor");
}

#[test]
fn keeper() {
    let team = TestTeam::start(&idle(&["a"]));
    let handle = team.ok(&["ts", "create", "read -r line; exit $line"]).trim_end().to_owned();
    panic_in(&team, &handle, "keeper").receive().unwrap().unwrap();
    team.ok(&["ts", "send", &handle, "7"]);
    assert_eq!(
        poll(|| Some(team.run(&["ts", "exit-code", &handle]).stdout).filter(|it| it == b"7\n")),
        Some(b"7\n".into())
    );
}
