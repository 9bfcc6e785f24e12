//! Idle teams, the brake, and what only the operator may do.

use std::time::Duration;

use nbs_actors::events::Event;
use nbs_actors::status::State;

use crate::scripts::assert_has;
use crate::support::TestTeam;
use crate::toy::{toy, toy_spec};

const PAST_THE_NUDGE: Duration = Duration::from_mins(11);
/// More than the brake lets through.
const ROUNDS: usize = 14;

/// Each does this and then answers the other, every time.
fn pair(work: &str) -> TestTeam {
    let act =
        |to| format!(r#"env.ACT = '{work} nbs-chat send "$NBS_CHAT" $NBS_HANDLE "@{to} yours"'"#);
    let team = TestTeam::of_toys(&(toy("a", &act("b")) + &toy("b", &act("a"))));
    team.say("b", "@a begin");
    team
}

fn nudges(team: &TestTeam) -> usize {
    team.status();
    let events = team.history().so_far();
    events.iter().filter(|entry| matches!(entry.event, Event::Nudged { .. })).count()
}

#[test]
fn an_idle_team_is_nudged_once_and_then_its_operator_is_told() {
    let team = TestTeam::of_toys(&format!("goal = 'goal.md'\n{}{}", toy("a", ""), toy("b", "")));
    for agent in ["a", "b"] {
        assert_has(&team.turn(agent, 1), &["> Count the primes."]);
    }
    team.advance_clock(PAST_THE_NUDGE);
    assert_has(&team.turn("a", 2), &["The whole team is idle"]);
    assert_eq!(team.alerts(), [""; 0]);
    for _ in 0..3 {
        team.advance_clock(PAST_THE_NUDGE);
        team.wait_for_chat("@sam the whole team is idle, even after a nudge");
    }
    assert_eq!((nudges(&team), team.alerts().len()), (1, 1));
    team.assert_notices("b", 1);

    team.say("sam", "there is more to do");
    team.turn("a", 3);
    team.turn("b", 2);
    team.advance_clock(PAST_THE_NUDGE);
    assert_has(&team.turn("a", 4), &["The whole team is idle"]);
}

#[test]
fn a_team_is_not_nudged_without_a_goal_or_for_a_pause() {
    let team = TestTeam::of_toys(&toy("a", ""));
    team.advance_clock(PAST_THE_NUDGE);
    assert_eq!(nudges(&team), 0);

    team.up(&toy_spec(&format!("goal = 'goal.md'\n{}", toy("a", ""))));
    team.turn("a", 1);
    team.ok(&["team", "pause"]);
    team.advance_clock(PAST_THE_NUDGE);
    assert_eq!(nudges(&team), 0);
    team.ok(&["team", "resume"]);
    assert_eq!(nudges(&team), 0);
    team.advance_clock(PAST_THE_NUDGE);
    assert_has(&team.turn("a", 2), &["The whole team is idle"]);
}

#[test]
fn an_agent_cannot_do_what_is_the_operators() {
    let team = TestTeam::for_toys();
    let spec = |budget, keys: &str| {
        let act = r#"env.ACT = 'eval "${mail##*> }" 2>&1; echo "code $?"'"#;
        toy_spec(&format!("token_budget = {budget}\n{}{}", toy("a", act), toy("b", keys)))
    };
    team.write("wider.toml", spec(100, "permissions = 'auto'"));
    team.write("richer.toml", spec(101, ""));
    team.write("looser.toml", spec(100, "").replace("auto =", "ask = ['--auto']\nauto ="));
    team.write("poorer.toml", spec(99, ""));
    team.up(&spec(100, ""));
    let pid = team.pid("b");
    for (nth, (command, answer)) in (1..).zip([
        ("approve b", "operator"),
        ("deny b", "operator"),
        ("attach b", "may not type into another's terminal"),
        ("up wider.toml", "may not widen the permissions of `b`"),
        ("up richer.toml", "may not raise the team's token budget"),
        ("up looser.toml", "may not change the arguments, `env` or backend of"),
        ("up poorer.toml", "code 0"),
    ]) {
        team.say("sam", &format!("nbs-team {command}"));
        let turn = team.turn("a", nth);
        let outcome = turn.split_once(command).unwrap().1;
        assert_has(outcome, &[answer]);
        assert_eq!(outcome.contains("code 0"), answer == "code 0", "{outcome}");
    }
    assert_eq!(team.pid("b"), pid);
}

#[test]
fn a_productive_pair_is_never_held() {
    let team = pair("echo more >> work.txt;");
    team.wait_for_outputs("b", "turn over", ROUNDS);
    assert_eq!(team.alerts(), [""; 0]);
}

#[test]
fn one_productive_agent_keeps_its_reviewer_free_too() {
    let team = pair("[ $NBS_HANDLE = a ] && echo more >> work.txt;");
    team.wait_for_outputs("b", "turn over", ROUNDS);
}

#[test]
fn a_pair_that_only_replies_is_held_until_a_person_posts() {
    let team = pair("echo more >> .history;");
    let mut nth = 0;
    while team.agent("a").state != State::Blocked {
        nth += 1;
        assert!(nth < ROUNDS);
        for agent in ["a", "b"] {
            team.wait_for_outputs(agent, "turn over", nth);
            team.wait_until(agent, |status| status.state != State::Working);
            // The clock must not jump during a turn, which would then count as a long one.
            let other = if agent == "a" { "b" } else { "a" };
            let is_slowed = |text: String| text.contains("slowed");
            if nth >= 6 && is_slowed(team.explain(other)) {
                team.advance_clock(Duration::from_mins(3));
            }
        }
    }
    team.wait_for_chat("@sam a is blocked: it has done nothing but reply");
    team.say("sam", "@a carry on");
    team.wait_for_output("a", "> @a carry on");
}

#[test]
fn the_supervisor_is_turned_to_wherever_it_stands() {
    let team = TestTeam::for_toys();
    let agents = toy("scribe", "") + &toy("supervisor", "");
    assert!(
        team.up(&toy_spec(&format!("goal = 'goal.md'\n{agents}"))).contains("@supervisor hello")
    );
    ["scribe", "supervisor"].iter().for_each(|name| drop(team.turn(name, 1)));
    team.advance_clock(Duration::from_hours(1));
    assert!(team.turn("supervisor", 2).contains("The whole team is idle"));
}
