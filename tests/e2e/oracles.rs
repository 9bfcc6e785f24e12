//! Oracles: when they fire, when they do not, and how they are reaped.

use std::time::Duration;

use nbs_actors::events::Event;
use nbs_actors::staff::Parting;

use crate::scripts::*;
use crate::support::TestTeam;
use crate::toy::toy;

const POSTS: &str =
    r#"command = ['sh', '-c', 'nbs-chat send "$NBS_CHAT" "$NBS_HANDLE" "I foresee"; sleep 300']"#;
const WAITS: &str = "command = ['sleep', '300']";

fn oracle(name: &str, keys: &str) -> String {
    format!("[[oracle]]\nname = '{name}'\n{keys}\n")
}

impl TestTeam {
    /// Those that have been started, once anything that is due now has been.
    fn oracles_after(&self, minutes: u64) -> Vec<String> {
        self.advance_clock(Duration::from_mins(minutes));
        // Each waits for the lanes that a start passes through.
        self.ok(&["team", "up"]);
        self.ok(&["team", "up"]);
        let hired = self.history().so_far().into_iter().filter_map(|entry| match entry.event {
            Event::Hired { agent, .. } => Some(agent),
            _ => None,
        });
        hired.collect()
    }
}

#[test]
fn it_fires_on_schedule_but_not_when_paused_or_when_nothing_has_happened() {
    let team = TestTeam::start(&(idle(&["a"]) + &oracle("pythia", POSTS)));
    assert!(team.oracles_after(600).is_empty());
    team.post("sam", "news");
    assert_eq!(team.parting_of("pythia"), Parting::Posted);
    // Its own post is no news.
    assert_eq!(team.oracles_after(600), ["pythia"]);

    team.ok(&["team", "pause"]);
    team.post("sam", "more");
    assert_eq!(team.oracles_after(600), ["pythia"]);
    assert_has(&team.exits(&["team", "oracle", "pythia"], 1), &["paused"]);
    team.ok(&["team", "resume"]);
    team.nth_parting_of("pythia", 2);

    team.post("sam", "soon after");
    team.runtime().kill();
    assert_eq!(team.oracles_after(30).len(), 2);
    team.advance_clock(Duration::from_hours(31));
    team.nth_parting_of("pythia", 3);
}

#[test]
fn after_a_long_sleep_they_come_one_by_one() {
    let names = ["librarian", "shepard", "pythia"];
    let team = TestTeam::start(&(idle(&["a"]) + &names.map(|name| oracle(name, POSTS)).concat()));
    team.post("sam", "news");
    team.advance_clock(Duration::from_hours(9));
    for count in 1..=names.len() {
        let mut seen = 0;
        team.history().wait_for(|event| {
            seen += usize::from(matches!(event, Event::Parted { .. }));
            seen == count
        });
        assert_eq!(team.oracles_after(4).len(), count);
        team.advance_clock(Duration::from_mins(2));
    }
    assert_eq!(team.oracles_after(600).len(), names.len());
}

#[test]
fn there_is_one_of_each_and_it_is_reaped_when_its_time_is_up() {
    let team =
        TestTeam::start(&(idle(&["a"]) + &oracle("auditor", &format!("{WAITS}\ntimeout = '5m'"))));
    assert_eq!(team.ok(&["nbs-oracle-reaper", "check", "."]), "No oracle is running.\n");
    team.ok(&["team", "oracle", "auditor"]);
    let process = team.process("auditor");
    assert_has(&team.ok(&["team", "status", "--tree"]), &["auditor  running (oracle for"]);
    assert_has(&team.exits(&["team", "oracle", "auditor"], 1), &["running already"]);
    assert_has(&team.exits(&["team", "oracle", "sibyl"], 1), &["auditor, librarian"]);
    assert_eq!(team.ok(&["nbs-oracle-reaper", "check", "."]), "auditor is still at work.\n");
    team.exits(&["nbs-oracle-reaper", "check", "nowhere"], 4);

    team.advance_clock(Duration::from_mins(6));
    assert_eq!(team.parting_of("auditor"), Parting::TimedOut);
    process.wait_for_exit();
    team.wait_for_chat("oracle auditor ran out of time");
}

#[test]
fn a_built_in_one_needs_no_table_and_its_post_wakes_nobody() {
    let busy = r#"[workers]
env.ACT = 'nbs-chat send "$NBS_CHAT" "$NBS_HANDLE" "I foresee"; read never'
"#;
    let team = TestTeam::of_toys(&(busy.to_owned() + &toy("a", "batch = '0s'")));
    team.ok(&["team", "oracle", "shepard"]);
    assert_has(&team.output("shepard"), &["You are Shepard", "You are an oracle"]);
    team.say("a", "@shepard begin");
    team.wait_for_chat("I foresee");
    // It is in the middle of its turn, and would get a little longer.
    assert_eq!(
        team.ok(&["nbs-oracle-reaper", "check", "."]),
        "shepard has posted, and was reaped.\n"
    );
    team.assert_notices("a", 0);
    team.say("sam", "hello");
    assert_has(&team.turn("a", 1), &["from shepard (a team-mate)"]);

    team.write("skill.md", "Look at the tests.");
    assert_eq!(team.ok(&["nbs-spawn-worker", "pythia", ".", "skill.md", "Go"]), "pythia\n");
    assert_has(&team.output("pythia"), &["Look at the tests."]);
    team.advance_clock(Duration::from_mins(1));
    assert_eq!(team.parting_of("pythia"), Parting::Silent);
}

#[test]
fn mistakes_in_its_table_are_named() {
    let team = TestTeam::new();
    for (table, fault) in [
        (oracle("a", WAITS), "the name `a` is used twice"),
        (oracle("pithia", ""), "did you mean `pythia`"),
        (
            oracle("pythia", &format!("{WAITS}\nhost = 'box'")),
            "`host` applies only to the team's own",
        ),
        (oracle("pythia", &format!("{WAITS}\ntimeout = '0s'")), "timeout"),
        ("[workers]\ncommand = ['no-such-program']".into(), "not on the PATH"),
    ] {
        team.write("team.toml", idle(&["a"]) + &table);
        assert_has(&team.exits(&["team", "validate"], 4), &[fault]);
    }
}
