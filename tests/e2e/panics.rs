//! An actor's crash is not its process's crash.

use nbs_actors::home::Home;
use nbs_actors::protocol::{Control, Request};
use nbs_actors::status::State;
use nbs_runtime::control::{Call, IfAbsent};

use crate::scripts::*;
use crate::support::{NBS, TestTeam};

#[track_caller]
fn panic_in(team: &TestTeam, actor: &str) {
    let request = Request::Panic { team: team.id(), agent: "a".into(), actor: actor.into() };
    let site = Home::at(&team.home).site(NBS.into());
    let mut call = Call::<Control>::open(&site, &request, IfAbsent::Fail).unwrap();
    call.receive().unwrap().unwrap();
}

#[track_caller]
fn survives_a_panic_in(actor: &str) {
    let team = TestTeam::start(&(reader("a") + &idle(&["b", "off"])));
    team.ok(&["team", "stop", "off"]);
    let (before, runtime, mut events) = (pids(&team), team.runtime(), team.subscribe());

    panic_in(&team, actor);
    panic_in(&team, actor);

    assert_eq!(team.runtime_log().matches(&format!("actor `{actor}` crashed")).count(), 2);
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
