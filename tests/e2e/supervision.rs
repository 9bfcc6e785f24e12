//! OTP's rules, and our departures from them, on real processes.

use std::time::Duration;

use nbs_actors::events::Event;
use nbs_actors::status::State;
use nbs_runtime::holder::Ending;

use crate::scripts::*;
use crate::support::TestTeam;

/// It takes a while to stop, so that one that is stopped too soon after it would exit first.
const SLOW_TO_STOP: &str = "trap 'sleep 0.1; exit' TERM; echo ready; sleep 300 & wait";

fn under(strategy: &str, rest: &str) -> TestTeam {
    TestTeam::start(&format!(
        "[team]\nstrategy = '{strategy}'\n[defaults]\nbackoff = '1ms'\n{rest}"
    ))
}

/// Kills an agent. Returns the starts and exits until `last` has started, and any just after.
#[track_caller]
fn after_crash(team: &TestTeam, victim: &str, last: &str) -> String {
    let (process, mut events) = (team.process(victim), team.subscribe());
    process.kill();
    let mut seen = events.up_to(start_of(last));
    assert!(team.status().agents.iter().all(|agent| agent.state != State::Waiting));
    seen.extend(events.so_far());
    moves(&seen)
}

fn gave_up(team: &TestTeam) -> Vec<String> {
    let groups = team.history().so_far().into_iter().filter_map(|entry| match entry.event {
        Event::GaveUp { group } => Some(group),
        _ => None,
    });
    groups.collect()
}

#[test]
fn one_for_one_restarts_that_agent() {
    let team = under("one_for_one", &idle(&["a", "b", "c"]));
    assert_eq!(after_crash(&team, "b", "b"), "-b +b");
}

#[test]
fn rest_for_one_restarts_it_and_the_later_ones() {
    let team = under("rest_for_one", &idle(&["a", "b", "c", "d"]));
    assert_eq!(after_crash(&team, "b", "d"), "-b -d -c +b +c +d");
    assert_eq!(after_crash(&team, "d", "d"), "-d +d");
}

#[test]
fn one_for_all_restarts_all() {
    let team = under("one_for_all", &idle(&["a", "b", "c"]));
    assert_eq!(after_crash(&team, "b", "c"), "-b -c -a +a +b +c");
}

#[test]
fn each_restart_type_follows_the_table() {
    let table = [
        ("permanent", "crashes", true),
        ("permanent", "finishes", true),
        ("transient", "crashes", true),
        ("transient", "finishes", false),
        ("temporary", "crashes", false),
        ("temporary", "finishes", false),
    ];
    let spec = table.map(|(restart, end, _)| {
        agent(&format!("{restart}-{end}"), &format!("restart = '{restart}'"), IDLE)
    });
    let team = TestTeam::start(&spec.concat());
    for (restart, end, comes_back) in table {
        let name = format!("{restart}-{end}");
        let pid = team.pid(&name);
        match end {
            "crashes" => team.process(&name).kill(),
            _ => drop(finish_work(&team, &name)),
        }
        let status = team.wait_until(&name, |agent| {
            agent.pid != Some(pid) && matches!(agent.state, State::Running | State::Stopped)
        });
        let outcome = (status.state == State::Running, status.restarts);
        assert_eq!(outcome, (comes_back, comes_back.into()), "{status:?}");
    }
}

#[test]
fn a_group_restart_drops_the_temporary_revives_the_finished_and_spares_the_stopped() {
    let spec = idle(&["main", "off"])
        + &agent("temp", "restart = 'temporary'", IDLE)
        + &agent("job", "restart = 'transient'", IDLE);
    let team = under("one_for_all", &spec);
    team.ok(&["team", "stop", "off"]);
    let before = pids(&team);
    finish_work(&team, "job");
    team.wait_for_state("job", State::Stopped);
    // An exit that earns no restart touches no sibling.
    assert_eq!(pids(&team)[..3], before[..3]);

    assert_eq!(after_crash(&team, "main", "job"), "-main -temp +main +job");
    assert_eq!(["off", "temp"].map(|name| team.agent(name).state), [State::Stopped; 2]);
}

#[test]
fn groups_nest() {
    let groups = "[[group]]\nname = 'outer'\nstrategy = 'rest_for_one'\nmembers = ['db', 'inner']\n\
                  [[group]]\nname = 'inner'\nstrategy = 'one_for_all'\nmembers = ['x', 'y']\n";
    let team = under("one_for_one", &(idle(&["alone", "db", "x", "y"]) + groups));
    assert_eq!(after_crash(&team, "y", "y"), "-y -x +x +y");
    assert_eq!(after_crash(&team, "db", "y"), "-db -y -x +db +x +y");
    assert_eq!(after_crash(&team, "alone", "alone"), "-alone +alone");
    let tree = team.ok(&["team", "status", "--tree"]);
    assert_has(&tree, &["   └─ outer (rest_for_one)", "      └─ inner (one_for_all)"]);
}

#[test]
fn after_orders_the_start_and_reverses_the_stop_and_does_no_more() {
    let spec = agent("web", "after = ['api']", SLOW_TO_STOP)
        + &agent("api", "after = ['db']", SLOW_TO_STOP)
        + &idle(&["db"]);
    let team = TestTeam::start(&spec);
    assert_eq!(moves(&team.history().so_far()), "+db +api +web");
    assert_eq!(after_crash(&team, "db", "db"), "-db +db");

    team.wait_for_output("web", "ready");
    let mut events = team.subscribe();
    team.ok(&["team", "down"]);
    assert_eq!(moves(&events.so_far()), "-web -api -db");
}

#[test]
fn a_crash_loop_ends_in_failed_and_a_post_while_the_rest_run_on() {
    let script = "echo 'out of cheese'; exit 3";
    let spec = agent("looper", "max_restarts = 3\nbackoff = '1ms'", script) + &reader("other");
    let team = TestTeam::new();
    team.write("team.toml", format!("[team]\noperator = 'sam'\n{spec}"));
    team.run(&["team", "up"]);

    let failed = team.wait_for_state("looper", State::Failed);
    let exit = failed.last_exit.unwrap();
    assert_eq!((failed.restarts, exit.ending), (3, Ending::Code(3)));
    assert_eq!(exit.output, ["out of cheese"]);
    assert_eq!(team.output("looper").lines().count(), 4);
    let chat = team.wait_for_chat("@sam agent looper has failed: it exited with code 3");
    assert_eq!(chat.lines().count(), 1, "{chat}");
    team.wait_for_output("other", "looper has failed");
    let other = team.agent("other");
    assert_eq!((other.state, other.restarts), (State::Running, 0));
    let status = team.ok(&["team", "status"]);
    assert_has(&status, &["looper is failed: it exited with code 3", "  | out of cheese"]);
}

#[test]
fn the_first_restart_is_at_once_and_the_next_waits() {
    let team = TestTeam::start(&agent("a", "backoff = '1h'", IDLE));
    team.crash("a");
    team.process("a").kill();
    let waiting = team.wait_for_state("a", State::Waiting);
    assert_has(&waiting.reason.unwrap(), &["killed by SIGKILL", "it restarts at"]);

    team.ok(&["team", "start", "a"]);
    assert_eq!(team.agent("a").state, State::Running);
}

#[test]
fn backoff_doubles() {
    let team = TestTeam::new();
    team.write("team.toml", agent("a", "max_restarts = 4\nbackoff = '50ms'", "exit 1"));
    team.run(&["team", "up"]);
    team.wait_for_state("a", State::Failed);

    let events = team.history().so_far();
    let starts: Vec<_> = events.iter().filter(|entry| start_of("a")(&entry.event)).collect();
    assert_eq!(starts.len(), 5);
    // Lower bounds only, which a busy machine cannot break.
    for (pair, least) in starts.windows(2).zip([0, 50, 100, 200]) {
        let gap = pair[1].time.duration_since(pair[0].time).unsigned_abs();
        assert!(gap >= Duration::from_millis(least), "{gap:?} is under {least} ms");
    }
}

#[test]
fn a_failed_agent_gets_one_try_after_each_cool_off() {
    let keys = "max_restarts = 1\ncool_off = '100ms'";
    let team = TestTeam::start(&agent("a", keys, IDLE));
    team.crash("a");
    for _ in 0..2 {
        let (process, mut events) = (team.process("a"), team.subscribe());
        process.kill();
        let seen = events.up_to(start_of("a"));
        let is_failure = |e: &Event| matches!(e, Event::State { state: State::Failed, .. });
        assert!(seen.iter().any(|entry| is_failure(&entry.event)), "{seen:?}");
        team.wait_for_successor("a", process.pid);
    }
}

#[test]
fn a_failed_agent_stays_failed_under_a_new_runtime_until_it_is_started() {
    let team = TestTeam::start(&agent("a", "max_restarts = 0", IDLE));
    team.process("a").kill();
    team.wait_for_chat("agent a has failed");
    // This waits for the disk.
    team.ok(&["team", "resume"]);
    team.runtime().kill();
    assert_eq!(team.agent("a").state, State::Failed);
    assert_eq!(team.chat().lines().count(), 1);
    assert_has(&team.ok(&["team", "start", "a"]), &["a is running"]);
}

#[test]
fn an_agent_that_escalates_restarts_its_group() {
    let spec = idle(&["outside", "mate"])
        + &agent("key", "max_restarts = 1\nescalate = true\nafter = ['mate']", IDLE)
        + "[[group]]\nname = 'pair'\nmembers = ['mate', 'key']\n";
    let team = under("one_for_one", &spec);
    assert_eq!(after_crash(&team, "key", "key"), "-key +key");
    assert_eq!(after_crash(&team, "key", "key"), "-key -mate +mate +key");
    assert_eq!(gave_up(&team), ["pair"]);
    // The new supervisor has a full budget.
    assert_eq!(after_crash(&team, "key", "key"), "-key +key");
}

#[test]
fn a_transient_group_that_passes_its_intensity_stays_down() {
    let group = "[[group]]\nname = 'pair'\nmembers = ['x', 'y']\nmax_restarts = 2\n\
                 restart = 'transient'\n";
    let team = under("one_for_one", &(idle(&["outside", "x", "y"]) + group));
    let outside = team.agent("outside").pid;
    team.crash("x");
    team.crash("y");
    team.process("x").kill();

    team.wait_for_state("y", State::Stopped);
    assert_eq!(pids(&team), [outside, None, None]);
    assert_eq!(gave_up(&team), ["pair"]);
}

#[test]
fn a_team_that_keeps_passing_its_intensity_fails_as_a_whole() {
    let head = "[team]\nmax_restarts = 0\n[defaults]\nmax_restarts = 1\n";
    let team =
        TestTeam::start(&(head.to_owned() + &idle(&["a"]) + &agent("b", "after = ['a']", IDLE)));
    assert_eq!(after_crash(&team, "a", "b"), "-a -b +a +b");
    team.process("a").kill();
    for name in ["a", "b"] {
        team.wait_until(name, |agent| agent.state == State::Failed && agent.pid.is_none());
    }
}

#[test]
fn shutdown_is_term_and_then_kill() {
    let team = TestTeam::start(&(agent("deaf", "shutdown = '100ms'", STUBBORN) + &idle(&["meek"])));
    team.wait_for_output("deaf", "ready");
    for (name, signal) in [("meek", 15), ("deaf", 9)] {
        team.ok(&["team", "stop", name]);
        let exit = Event::Exited { agent: name.into(), ending: Ending::Signal(signal) };
        team.history().wait_for(|event| *event == exit);
        assert_eq!(team.agent(name).restarts, 0);
    }
}

#[test]
fn a_program_behind_a_wrapper_gets_its_time_to_shut_down() {
    let server =
        r#"trap "sleep 0.3; echo saved; exit" TERM; echo ready; while :; do sleep 0.05; done"#;
    let team = TestTeam::start(&agent("a", "shutdown = '1m'", &format!("sh -c '{server}'; :")));
    team.wait_for_output("a", "ready");
    team.ok(&["team", "down"]);
    assert_eq!(team.output("a").matches("saved").count(), 1);
}

#[test]
fn an_agent_is_brought_back_from_ctrl_z() {
    let team = TestTeam::start(&agent("a", "", "kill -TSTP 0; echo on again; sleep 300"));
    team.wait_for_output("a", "on again");
}
