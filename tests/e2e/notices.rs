//! How a plain command hears of its mail.

use std::fs;

use nbs_actors::events::{Entry, Event};

use crate::scripts::*;
use crate::support::{TestTeam, poll};

fn publish(team: &TestTeam, source: &str) {
    team.ok(&["bus", "publish", ".nbs/events", source, "news", "normal"]);
}

/// Posts, and returns once the sidecars have heard of it.
fn post(team: &TestTeam, sender: &str, text: &str) {
    let mut events = team.subscribe();
    team.say(sender, text);
    events.wait_for(|event| matches!(event, Event::Message { sender: s, .. } if s == sender));
    team.status();
}

fn notified(entries: &[Entry]) -> Vec<&str> {
    let agents = entries.iter().filter_map(|entry| match &entry.event {
        Event::Notified { agent } => Some(agent.as_str()),
        _ => None,
    });
    agents.collect()
}

#[test]
fn chat_and_bus_wake_only_those_that_ask_for_it() {
    let team = TestTeam::start(&(reader("a") + &agent("deaf", "", READER)));
    team.say("sam", "hello");
    assert_has(&team.wait_for_output("a", NOTICE), &["sam: hello"]);
    publish(&team, "ci");
    team.wait_for_outputs("a", NOTICE, 2);

    assert_eq!(team.wait_until("a", |a| a.unread == 0).unread + 1, team.agent("deaf").unread);
    team.ok(&["team", "down"]);
    assert_eq!(notified(&team.history().so_far()), ["a", "a"]);
}

#[test]
fn its_own_posts_and_events_do_not_wake_it() {
    let team = TestTeam::start(&(reader("a") + &reader("b")));
    team.say("a", "@a @team note to self");
    team.wait_for_output("b", NOTICE);
    publish(&team, "a");
    team.wait_for_outputs("b", NOTICE, 2);

    assert_eq!(team.agent("a").unread, 0);
    team.ok(&["team", "down"]);
    assert_eq!(notified(&team.history().so_far()), ["b", "b"]);
}

#[test]
fn mail_that_is_sent_while_it_is_down_arrives() {
    let team = TestTeam::start(&reader("a"));
    team.ok(&["team", "stop", "a"]);
    team.say("sam", "while stopped");
    team.wait_until("a", |a| a.unread == 1);
    team.ok(&["team", "start", "a"]);
    team.wait_for_output("a", NOTICE);

    team.ok(&["team", "down"]);
    team.say("sam", "while down");
    team.ok(&["team", "up"]);
    team.wait_for_outputs("a", NOTICE, 2);

    team.ok(&["team", "down"]);
    publish(&team, "ci");
    team.ok(&["team", "up"]);
    let output = team.wait_for_outputs("a", NOTICE, 3);
    assert_eq!(["while stopped", "while down"].map(|text| output.matches(text).count()), [1, 1]);
}

#[test]
fn a_pause_holds_notices_and_loses_none() {
    let team = TestTeam::start(&reader("a"));
    team.ok(&["team", "pause"]);
    post(&team, "sam", "first");
    team.runtime().kill();
    team.wait_until("a", |a| a.unread == 1);
    post(&team, "kim", "second");
    assert_eq!(team.agent("a").unread, 2);
    assert_eq!(team.wait_for_output("a", "ready\n"), "ready\n");

    team.ok(&["team", "resume"]);
    assert_has(&team.wait_for_output("a", NOTICE), &["sam: first", "kim: second"]);

    team.ok(&["team", "pause"]);
    publish(&team, "ci");
    team.ok(&["team", "resume"]);
    team.wait_for_outputs("a", NOTICE, 2);
}

#[test]
fn a_burst_from_many_senders_is_all_read() {
    let team = TestTeam::start(&reader("a"));
    std::thread::scope(|scope| {
        for sender in ["p", "q", "r"] {
            let team = &team;
            scope.spawn(move || (0..15).for_each(|n| team.say(sender, &format!("post {n}."))));
        }
    });
    team.wait_for_outputs("a", ": post ", 45);
}

#[test]
fn notices_go_on_after_the_chat_is_deleted() {
    let team = TestTeam::start(&reader("a"));
    let chat = team.id().chat();
    let deletions: [&dyn Fn() -> std::io::Result<()>; 4] = [
        &|| fs::remove_file(chat.path()),
        &|| fs::rename(team.project.join(".nbs/chat"), team.project.join("old chat")),
        &|| fs::rename(team.project.join(".nbs"), team.project.join("old nbs")),
        &|| fs::remove_dir_all(team.project.join(".nbs")),
    ];
    team.say("sam", "round 0");
    for (round, delete) in (1..).zip(deletions) {
        team.wait_for_outputs("a", NOTICE, round);
        // A look at the last message may still be under way, and make a file in the meantime.
        poll(|| delete().ok()).expect("it cannot be deleted");
        poll(|| chat.path().exists().then_some(())).expect("it was not made again");
        team.say("sam", &format!("round {round}"));
        team.wait_for_output("a", &format!("sam: round {round}"));
    }
    team.wait_for_outputs("a", NOTICE, 5);
    poll(|| team.id().bus().dir().exists().then_some(())).expect("it was not made again");
    publish(&team, "ci");
    team.wait_for_outputs("a", NOTICE, 6);
}

#[test]
fn the_goal_is_posted_once() {
    let team = TestTeam::new();
    team.write("goal.md", "Count the primes.");
    team.up(&format!("[team]\ngoal = 'goal.md'\noperator = 'sam'\n{}", reader("a")));
    team.wait_for_output("a", "sam: Count the primes.");
    for command in ["up", "down", "up"] {
        team.ok(&["team", command]);
    }
    assert_eq!(team.chat().lines().count(), 1);
}

#[test]
fn the_demo_works_through_the_chat() {
    let team = TestTeam::start(include_str!("../../team-configs/demo.toml"));
    team.wait_for_chat("checker: Confirmed: 168 primes up to 1000.");
    team.ok(&["team", "kick", "worker"]);
    team.say("me", "@lead primes 5000");
    let chat = team.wait_for_chat("checker: Confirmed: 669 primes up to 5000.");
    assert_has(&chat, &["checker: Confirmed: 1 files in the project."]);
    assert!(chat.ends_with("669 primes up to 5000.\n"), "{chat}");
}

#[test]
fn mail_that_a_pipes_reader_left_behind_stays_unread() {
    let team = TestTeam::start(&idle(&["a"]));
    team.say("sam", "keep me");
    let read = ["chat", "read", &team.chat_file(), "--unread=a"];
    let mut reader = team.command(&read).spawn().unwrap();
    let pipe = reader.stdout.take().unwrap();
    nbs_runtime::signals::wait_readable([Some(std::os::fd::AsFd::as_fd(&pipe))], None).unwrap();
    drop(pipe);
    reader.wait().unwrap();
    assert!(team.ok(&read).contains("keep me"));
}
