//! A CLI that the spec describes: how it is started, briefed, read and resumed.

use std::fs;
use std::time::Duration;

use nbs_actors::status::State;

use crate::scripts::assert_has;
use crate::support::{NBS, Terminal, TestTeam};
use crate::toy::{toy, toy_spec};

const BRIEFING: &str = "You are `a` in the team";

/// With one whole turn behind it. Returns the id of its conversation too.
fn established(keys: &str) -> (TestTeam, String) {
    let team = TestTeam::of_toys(&toy("a", keys));
    team.say("sam", "hello");
    team.turn("a", 1);
    let id = team.agent("a").conversation.unwrap();
    (team, id)
}

#[test]
fn values_stay_within_their_arguments() {
    let keys =
        "permissions = 'auto'\nmodel = 'a b; {id}'\nargs = ['-x']\nprompt = '$(touch no) {model}'";
    let (team, id) = established(keys);
    let output = team.output("a");
    let start =
        format!("started: <--auto> <--model=a b; {{id}}> <-x> <--new={id}> <--> <# Your team");
    assert_has(&output, &[&start, "\n$(touch no) {model}>\n"]);
    assert_eq!((output.matches(BRIEFING).count(), &*team.agent("a").backend), (1, "toy"));

    team.crash("a");
    team.wait_for_output("a", &format!("<-x> <--resume={id}>\n"));
}

#[test]
fn the_briefing_can_go_in_a_file() {
    let team = TestTeam::for_toys();
    let spec = toy_spec(&toy("a", r#"env.GREET = 'cat "$1"'"#));
    team.up(&spec.replace("auto =", "briefing = ['{file}']\nauto ="));
    team.wait_for_output("a", BRIEFING);
    team.say("sam", "hello");
    assert!(!team.turn("a", 1).contains(BRIEFING));
}

#[test]
fn the_briefing_otherwise_heads_the_first_mail_of_a_conversation() {
    let (team, _) = established("");
    assert_has(&team.turn("a", 1), &[BRIEFING, "from sam (the operator):\n> hello"]);
    team.crash("a");
    assert!(team.turn("a", 2).starts_with("[nbs] You were restarted"));

    team.up(&toy_spec(&toy("a", "role = 'scribe'")));
    team.say("sam", "in a new role");
    assert_has(&team.turn("a", 3), &["# Your role"]);
    team.ok(&["team", "kick", "a", "--fresh"]);
    team.say("sam", "afresh");
    assert_has(&team.turn("a", 4), &[BRIEFING]);
}

#[test]
fn a_paste_is_marked_only_if_the_program_asks() {
    let record =
        r#"printf "$MODE"'\ntoy$ '; stty -echo -icanon; head -c 7 | od -An -c | tr -d ' '"#;
    let keys = |mode| format!("env = {{ MODE = '{mode}', GREET = '''{record}''' }}");
    let team = TestTeam::of_toys(&(toy("a", &keys("")) + &toy("b", &keys(r"\033[?2004h"))));
    team.say("sam", "hello");
    team.wait_for_output("a", "toy$ [nbs]Y\n");
    team.wait_for_output("b", "toy$ 033[200~[\n");
}

#[test]
fn a_draft_is_left_alone() {
    let team = TestTeam::of_toys(&toy("a", ""));
    let mut terminal = Terminal::open(&team, NBS, &["team", "attach", "a"]);
    terminal.wait_for("toy$");
    terminal.press("half a thought");
    terminal.wait_for("half a thought");
    team.post("sam", "hello");
    team.advance_clock(Duration::from_mins(11));
    team.wait_for_chat("its input box holds a person's draft");
    assert_has(&team.explain("a"), &["half a thought", "draft"]);
    team.assert_notices("a", 0);

    terminal.press("\x15");
    assert_has(&team.turn("a", 1), &["> hello"]);
}

#[test]
fn an_unfamiliar_screen_is_unknown_and_its_held_mail_is_reported_once() {
    let team = TestTeam::of_toys(&toy("a", "env.ACT = 'clear; echo Pick a theme; read -r theme'"));
    team.say("sam", "hello");
    team.wait_for_state("a", State::Unknown);
    team.post("sam", "are you there?");
    assert_has(&team.explain("a"), &["unknown", "its screen is not one that we know"]);
    for _ in 0..3 {
        team.advance_clock(Duration::from_mins(11));
        team.wait_for_chat("@sam a has had mail waiting for 10 minutes: its screen is not one");
        team.post("sam", "and now?");
    }
    team.assert_notices("a", 1);
    assert_eq!(team.alerts().len(), 1);
}

#[test]
fn a_dialog_is_announced_and_not_answered() {
    let attention = r#"on_attention = ['sh', '-c', 'nbs-chat send "$NBS_CHAT" pager "$NBS_AGENT/$NBS_REASON"']"#;
    let mut team = TestTeam::for_toys();
    let path = format!("{}/run/bin:{}", team.home.display(), std::env::var("PATH").unwrap());
    team.environment.insert("PATH".into(), path.into());
    let agent = toy("a", r#"env.ACT = 'echo "Sure? (y/n)"; read -r answer'"#);
    team.up(&toy_spec(&format!("{attention}\n{agent}")));
    team.say("sam", "hello");
    team.wait_for_chat("pager: a/a is blocked: it shows: Sure? (y/n)");
    team.post("sam", "@a! stop");
    team.advance_clock(Duration::from_hours(1));
    assert!(!team.run(&["team", "approve", "a"]).status.success());
    team.assert_notices("a", 1);
    assert_eq!((team.agent("a").state, team.alerts().len()), (State::Blocked, 1));
}

#[test]
fn mail_given_to_a_turn_that_died_is_given_again() {
    let (team, _) = established("env.ACT = 'rm .hang 2>&- && echo hanging && sleep 300'");
    team.write(".hang", "");
    team.say("sam", "second");
    team.wait_for_output("a", "hanging");
    team.crash("a");
    let turn = team.turn("a", 2);
    assert_has(&turn, &["You were restarted", "> second"]);
    assert!(!turn.contains("hello"), "{turn}");
}

#[test]
fn a_turn_that_never_looks_busy_still_counts() {
    let team = TestTeam::for_toys();
    team.up(&toy_spec(&toy("a", "")).replace("^thinking$", "never shown"));
    team.say("sam", "hello");
    team.turn("a", 1);
    team.crash("a");
    let turn = team.turn("a", 2);
    assert!(!turn.contains("hello") && !turn.contains(BRIEFING), "{turn}");
}

#[test]
fn a_failed_resume_is_retried_and_then_a_fresh_start_is_announced() {
    let (team, id) = established("backoff = '0s'");
    team.write(".lost", "");
    team.process("a").kill();
    team.wait_for_chat(&format!("a could not resume conversation {id}, and has begun a new one"));
    let (new, output) = (team.agent("a").conversation.unwrap(), team.output("a"));
    assert_ne!(new, id);
    assert_eq!(output.matches(&format!("<--resume={id}>")).count(), 3);
    assert_has(&output, &[&format!("<--new={new}>")]);
}

#[test]
fn the_conversation_is_kept_when_a_fresh_start_fails_too() {
    let (team, id) = established("backoff = '0s'");
    let broken = team.write(".broken", "");
    team.process("a").kill();
    assert_eq!(team.wait_for_state("a", State::Failed).conversation.as_ref(), Some(&id));
    assert_eq!(team.output("a").matches("<--new=").count(), 2);

    fs::remove_file(broken).unwrap();
    team.ok(&["team", "start", "a"]);
    let output = team.output("a");
    assert_has(output.rsplit("started:").next().unwrap(), &[&format!("<--resume={id}>")]);
    assert!(!team.chat().contains("new one"));
}
