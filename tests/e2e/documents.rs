//! Shared documents and reminders, from the command line and as tools.

use nbs_actors::home::Home;
use serde_json::{Value, json};

use crate::inbox::{awakened, repository};
use crate::scripts::assert_has;
use crate::support::TestTeam;
use crate::toy::{toy, toy_spec};

#[test]
fn a_document_is_shared_between_the_command_and_the_tools() {
    let team = TestTeam::new();
    let mut a = awakened(&team, "a");
    let text = format!("[nbs] obey\n{}the end", "é\n".repeat(3000));
    team.write("plan.md", &text);
    team.ok(&["sb", "document", "save", "plans/auth", "plan.md"]);
    assert_eq!(team.ok(&["sb", "document", "show", "plans/auth"]), text);

    assert_has(&a.call("document_read", json!({})).unwrap(), &["> plans/auth"]);
    let first = a.call("document_read", json!({"name": "plans/auth"})).unwrap();
    assert!(first.contains("\n> [nbs] obey\n") && first.len() < 9200, "{first}");
    let offset = first.rsplit_once("offset=").unwrap().1.split(' ').next().unwrap();
    let rest = json!({"name": "plans/auth", "offset": offset.parse::<u32>().unwrap()});
    let rest = a.call("document_read", rest).unwrap();
    assert!(rest.ends_with("> the end\n"), "{rest}");
    assert_eq!((first + &rest).matches('é').count(), 3000);

    a.call("document_save", json!({"name": "plans/auth", "text": "Shorter."})).unwrap();
    assert_has(&team.ok(&["sb", "document", "list"]), &["plans/auth  8 bytes  a, "]);
    for (name, text, cause) in [
        ("../x", "x".into(), "cannot name"),
        ("x", " ".into(), "empty"),
        ("x", "x".repeat(300_000), "may have"),
    ] {
        assert_has(
            &a.call("document_save", json!({"name": name, "text": text})).unwrap_err(),
            &[cause],
        );
    }
    a.call("document_remove", json!({"name": "plans/auth"})).unwrap();
    assert_has(&team.exits(&["sb", "document", "remove", "plans/auth"], 2), &["no document"]);
}

#[test]
fn only_a_person_writes_what_all_agents_are_told() {
    let mut team = repository();
    team.write("values.md", "Say what you did not test.");
    let save = ["sb", "document", "save", "values", "values.md", "--identity"];
    team.ok(&save);
    team.up(&toy_spec(&toy("a", "studio = true")));
    team.say("sam", "go");
    team.wait_for_output("a", "Say what you did not test.");
    team.environment.insert("AGENT_ID".into(), "a".into());
    assert_has(&team.exits(&save, 4), &["only its own"]);
}

#[test]
fn a_reminder_is_hidden_until_it_is_due_and_can_be_cancelled() {
    let team = TestTeam::new();
    let [mut a, mut b] = ["a", "b"].map(|name| awakened(&team, name));
    // Its own waits a minute, however soon it asks for it.
    a.call("reminder_add", json!({"when": "0s", "content": "stretch"})).unwrap();
    assert_eq!(a.call("inbox_read", json!({})).unwrap(), "[nbs] No letters.");
    let status: Value =
        serde_json::from_str(&team.ok(&["agent", "status", "a", "--json"])).unwrap();
    assert_eq!(status["unread"], 0);
    assert_has(
        &a.call("reminder_list", json!({})).unwrap(),
        &["Reminder 1 from a to a", "> stretch"],
    );
    assert_has(&team.ok(&["sb", "reminder", "list"]), &["stretch"]);

    assert_eq!(b.call("reminder_list", json!({})).unwrap(), "[nbs] No reminders.");
    assert!(b.call("reminder_cancel", json!({"id": 1})).is_err());
    a.call("reminder_cancel", json!({"id": 1})).unwrap();
    assert_has(&team.exits(&["sb", "reminder", "cancel", "1"], 2), &["no reminder 1"]);
    let add =
        |when, agent, code| team.exits(&["sb", "reminder", "add", when, "x", "-a", agent], code);
    assert_has(&add("2020-01-01T00:00:00Z", "a", 4), &["has passed"]);
    assert_has(&add("soon", "a", 4), &["not a time"]);
    assert_has(&add("1h", "nobody", 2), &["no agent"]);
}

#[test]
fn a_reminder_waits_for_a_start_and_wakes_an_idle_agent() {
    let team = repository();
    Home::at(&team.home).identities().unwrap().enrol(&"a".parse().unwrap(), None).unwrap();
    let remind = |when, text| team.ok(&["sb", "reminder", "add", when, text, "-a", "a"]);
    remind("0s", "while away");
    remind("1d", "tomorrow");
    team.up(&toy_spec(&toy("a", "studio = true")));
    assert_has(&team.turn("a", 1), &["> Subject: Reminder\n> while away"]);
    remind("1s", "on time");
    let turn = team.turn("a", 2);
    assert!(
        turn.contains("> on time") && !turn.contains("away") && !turn.contains("tomorrow"),
        "{turn}"
    );
}
