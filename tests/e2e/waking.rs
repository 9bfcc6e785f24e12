//! What wakes an assistant, when, and with how much.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use nbs_actors::events::Event;

use crate::scripts::assert_has;
use crate::support::{TestTeam, finish, in_dir};
use crate::toy::toy;

const PATIENT: &str = "batch = '5m'";
const PAST_THE_BATCH: Duration = Duration::from_mins(6);
/// A member to post as, which is never woken.
const MATE: &str = "[[agent]]\nname = 'mate'\ncommand = ['sleep', '300']\n";

/// `quick` takes a whole turn for any news, so `a` has had its chance by then.
fn beside_a_quick_one(keys: &str) -> TestTeam {
    TestTeam::of_toys(&(toy("a", keys) + &toy("quick", "batch = '0s'") + MATE))
}

fn publish(team: &TestTeam, bus: &str, kind: &str, priority: &str) {
    team.ok(&["bus", "publish", bus, "ci", kind, priority, &format!("about {kind}")]);
}

/// Appends to `a`'s control inbox, and waits for its registry to pass.
#[track_caller]
fn control(team: &TestTeam, lines: &str, passes: impl Fn(&str) -> bool) {
    let dir = team.project.join(".nbs");
    let inbox = File::options().create(true).append(true).open(dir.join("control-inbox-a"));
    inbox.unwrap().write_all(lines.as_bytes()).unwrap();
    let registry = || fs::read_to_string(dir.join("control-registry-a")).ok();
    let found = in_dir(&dir, || registry().filter(|text| !text.is_empty() && passes(text)));
    assert!(found.is_some(), "{:?}", registry());
}

#[test]
fn mentions_and_people_wake_at_once() {
    let team = TestTeam::of_toys(&(toy("a", PATIENT) + MATE));
    let posts = [("mate", "@a one"), ("mate", "@team two"), ("sam", "three"), ("visitor", "four")];
    for (nth, (sender, text)) in (1..).zip(posts) {
        team.say(sender, text);
        assert_has(&team.turn("a", nth), &[&format!("from {sender} "), text]);
    }
}

#[test]
fn other_talk_is_batched() {
    let team = beside_a_quick_one(PATIENT);
    for (nth, text) in (1..).zip(["one", "@quick two"]) {
        team.say("mate", text);
        team.turn("quick", nth);
    }
    team.assert_notices("a", 0);
    assert_has(&team.explain("a"), &["does not mention it"]);
    team.advance_clock(PAST_THE_BATCH);
    assert_has(&team.turn("a", 1), &["> one", "> @quick two"]);
}

#[test]
fn mail_that_waits_out_a_long_batch_is_not_reported() {
    let team = TestTeam::of_toys(&(toy("a", "batch = '1h'") + MATE));
    team.post("mate", "aside");
    team.advance_clock(Duration::from_mins(61));
    assert_has(&team.turn("a", 1), &["> aside"]);
    assert_eq!(team.alerts(), [""; 0]);
}

#[test]
fn with_wake_mentions_other_talk_only_comes_along() {
    let team = beside_a_quick_one("wake = 'mentions'");
    for nth in 1..=2 {
        team.say("mate", &format!("aside {nth}"));
        team.turn("quick", nth);
        team.advance_clock(Duration::from_hours(1));
    }
    team.assert_notices("a", 0);
    team.say("mate", "@a now");
    assert_has(&team.turn("a", 1), &["aside 1", "aside 2", "@a now"]);
    assert_eq!(team.alerts(), [""; 0]);
}

#[test]
fn with_wake_never_nothing_is_typed() {
    let team = beside_a_quick_one("wake = 'never'");
    team.say("sam", "@team hello");
    team.turn("quick", 1);
    team.assert_notices("a", 0);
    assert_has(&team.explain("a"), &["never to be woken"]);
}

#[test]
fn a_query_posts_the_screen_and_wakes_only_an_agent_that_asked() {
    let team = TestTeam::of_toys(&(toy("a", "batch = '0s'") + &toy("b", "batch = '0s'")));
    team.say("sam", "@a?");
    assert_has(&team.wait_for_chat("session output for a:"), &["notes on ＠team"]);
    team.say("b", "@a?");
    assert_has(&team.turn("b", 1), &["> notes on ＠team", "(for @b)"]);
    team.assert_notices("a", 0);
    team.assert_notices("b", 1);
}

#[test]
fn bus_events_wake_by_priority_and_are_told_once() {
    let team = beside_a_quick_one(PATIENT);
    publish(&team, ".nbs/events", "lint", "low");
    team.turn("quick", 1);
    team.assert_notices("a", 0);
    publish(&team, ".nbs/events", "fire", "critical");
    assert_has(&team.turn("a", 1), &["(low):\n> about lint", "(critical):\n> about fire"]);

    publish(&team, ".nbs/events", "build", "normal");
    team.wait_for_output("quick", "about build");
    team.advance_clock(PAST_THE_BATCH);
    assert_has(&team.turn("a", 2), &["about build"]);
    for command in ["down", "up"] {
        team.ok(&["team", command]);
    }
    publish(&team, ".nbs/events", "flood", "high");
    team.turn("a", 3);
    let output = team.output("a");
    assert_eq!(output.matches("] Bus event").count(), 4, "{output}");
}

#[test]
fn further_chats_and_buses_can_be_registered_and_unregistered() {
    let team = TestTeam::of_toys(&toy("a", ""));
    team.ok(&["chat", "create", "side.chat"]);
    fs::create_dir(team.project.join("alarms")).unwrap();
    let aside = |text| team.ok(&["chat", "send", "side.chat", "sam", text]);
    aside("old news");
    let root = team.project.display();
    let listed = [format!("chat:{root}/side.chat\n"), format!("bus:{root}/alarms\n")];
    let lines = "register-chat side.chat\nnonsense\nregister-chat absent\nregister-bus alarms\n";
    control(&team, lines, |registry| listed.iter().all(|line| registry.contains(line)));

    aside("psst");
    let turn = team.turn("a", 1);
    assert_has(&turn, &["side.chat from sam (the operator):\n> psst"]);
    assert!(!turn.contains("old news"), "{turn}");
    publish(&team, "alarms", "fire", "high");
    assert_has(&team.turn("a", 2), &["about fire"]);

    let lines = "unregister-chat side.chat\nunregister-bus alarms\n";
    control(&team, lines, |registry| registry.lines().count() == 2);
    aside("unheard");
    publish(&team, "alarms", "unheard", "high");
    team.say("sam", "hello");
    assert_eq!(team.turn("a", 3), "[nbs] Message 0 from sam (the operator):\n> hello\n");
}

#[test]
fn the_pause_file_holds_mail_while_it_is_there() {
    let team = TestTeam::of_toys(&toy("a", ""));
    let mut events = team.subscribe();
    let file = team.write(".nbs/control-pause", "");
    events.wait_for(|event| *event == Event::Paused);
    team.post("sam", "hello");
    team.advance_clock(Duration::from_hours(1));
    assert_has(&team.explain("a"), &["the team is paused"]);
    team.assert_notices("a", 0);

    fs::remove_file(file).unwrap();
    assert_has(&team.turn("a", 1), &["> hello"]);
    assert_eq!(team.alerts(), [""; 0]);
}

#[test]
fn a_pause_holds_mail_from_an_agent_that_asks_for_it() {
    let act = r#"nbs-team pause; nbs-chat send "$NBS_CHAT" a mark; until [ -e .go ]; do sleep 0.02; done; nbs-mail"#;
    let team = TestTeam::of_toys(&toy("a", &format!("env.ACT = '[ -e .go ] || {{ {act}; }}'")));
    team.say("sam", "first");
    team.wait_for_chat("a: mark");
    team.post("sam", "second");
    team.write(".go", "");
    assert_has(&team.turn("a", 1), &["Your mail is held: the team is paused"]);
    team.ok(&["team", "resume"]);
    assert_has(&team.turn("a", 2), &["> second"]);
}

#[test]
fn a_long_backlog_comes_in_parts_and_none_is_lost() {
    let team = TestTeam::of_toys(&toy("a", ""));
    team.say("sam", "hello");
    team.turn("a", 1);
    team.ok(&["team", "stop", "a"]);
    (0..40).for_each(|n| team.say("sam", &format!("item {n}. {}", "x".repeat(500))));
    team.ok(&["team", "start", "a"]);

    let turns = [2, 3, 4].map(|nth| team.turn("a", nth));
    assert!(turns.iter().all(|turn| turn.len() < 9500));
    assert_eq!(turns.each_ref().map(|turn| turn.contains("more will follow")), [true, true, false]);
    let items = turns.iter().flat_map(|turn| turn.split("> item ").skip(1));
    assert!(items.map(|item| item.split('.').next().unwrap().parse::<u32>().unwrap()).eq(0..40));
}

#[test]
fn a_huge_message_is_cut_with_a_command_that_shows_the_rest() {
    let team = TestTeam::of_toys(&toy("a", ""));
    team.say("sam", &format!("{}the end", "a long line\n".repeat(3000)));
    let turn = team.turn("a", 1);
    assert!(!turn.contains("the end"));
    let command = turn.split("It is cut here. `").nth(1).unwrap().split('`').next().unwrap();
    let script = format!("\"$NBS_HOME\"/run/bin/{command} | tail -n 3");
    let output = finish(team.program("sh").args(["-c", &script]).spawn().unwrap());
    assert_has(&String::from_utf8_lossy(&output.stdout), &["the end"]);
}
