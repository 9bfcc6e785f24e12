//! Agents outlive the runtime, and the runtime comes back by itself.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nbs_actors::events::Event;
use nbs_actors::status::State;
use nbs_runtime::holder::Ending;

use crate::scripts::*;
use crate::support::Terminal;
use crate::support::{NBS, Process, Signal, TestTeam, finish};

const COUNTER: &str = r#"n=0; while :; do n=$((n + 1)); echo "$n"; sleep 0.002; done"#;

/// Does something fatal to the runtime, and waits for another, with no command to start one.
#[track_caller]
fn outlive(team: &TestTeam, blow: impl FnOnce(Process)) {
    let (runtime, mut events) = (team.runtime(), team.subscribe());
    let old = runtime.pid;
    blow(runtime);
    events.wait_for(|e| matches!(e, Event::Recovered { runtime_pid } if *runtime_pid != old));
}

/// Acts while there is no runtime.
#[track_caller]
fn while_away(team: &TestTeam, act: impl FnOnce()) {
    let guardian = team.guardian();
    outlive(team, |runtime| {
        guardian.signal(Signal::STOP);
        runtime.kill();
        act();
        guardian.signal(Signal::CONT);
    });
}

#[track_caller]
pub fn reboot(team: &TestTeam) {
    let daemons = ["nbs-guardian", "nbs-runtime", "nbs-holder"].map(|name| team.daemons(name));
    Process::kill_together(daemons.iter().flatten());
}

#[test]
fn a_killed_runtime_comes_back_to_the_same_pids_and_a_log_with_no_gap() {
    let team = TestTeam::start(&(agent("counter", "", COUNTER) + &idle(&["other"])));
    let before = pids(&team);
    let count_on = || {
        let further = team.output("counter").lines().count() + 20;
        team.wait_for_output("counter", &format!("\n{further}\n"))
    };
    for _ in 0..3 {
        outlive(&team, |runtime| runtime.kill());
        count_on();
    }
    while_away(&team, || drop(count_on()));

    assert_eq!(pids(&team), before);
    assert!(team.status().agents.iter().all(|a| a.state == State::Running && a.restarts == 0));
    let output = count_on();
    let (whole_lines, _) = output.rsplit_once('\n').unwrap();
    assert!(whole_lines.lines().zip(1..).all(|(line, n)| line.parse() == Ok(n)), "{output}");
}

#[test]
fn a_new_runtime_restarts_agents_with_their_original_environment() {
    let mut team = TestTeam::new();
    team.environment.insert("COLOUR".into(), "teal".into());
    let script = r#"echo "colour $COLOUR."; exec sleep 300"#;
    team.up(&(agent("a", "backoff = '1ms'", script) + &idle(&["b"])));
    team.environment.insert("COLOUR".into(), "mauve".into());
    team.wait_for_output("a", "colour teal.");

    outlive(&team, |runtime| runtime.kill());
    team.crash("a");
    team.wait_for_outputs("a", "colour teal.", 2);

    // With its own holder gone too, another's copy is all that is left.
    let holder = team.holder("a");
    while_away(&team, || holder.kill());
    team.wait_for_outputs("a", "colour teal.", 3);
}

#[test]
fn a_killed_guardian_is_replaced() {
    let team = TestTeam::start(&idle(&["a"]));
    let (pid, runtime) = (team.pid("a"), team.runtime());
    team.guardian().kill();

    // Only a guardian can make the new agent's holder.
    team.up(&idle(&["a", "b"]));
    assert_eq!((team.pid("a"), team.runtime().pid), (pid, runtime.pid));
    outlive(&team, |runtime| runtime.kill());
    assert_eq!(team.pid("a"), pid);
}

#[test]
fn a_holder_brings_back_a_guardian_and_a_runtime_that_died_together() {
    let team = TestTeam::start(&idle(&["a", "b"]));
    let before = pids(&team);
    outlive(&team, |runtime| Process::kill_together([&team.guardian(), &runtime]));
    assert_eq!(pids(&team), before);

    // Whichever holder started them does not take them for its agent's strays.
    let pair = [team.guardian(), team.runtime()];
    team.crash("a");
    team.crash("b");
    assert!(pair.iter().all(Process::is_alive));
    assert_eq!(team.daemons("nbs-guardian").len(), 1);
}

#[test]
fn an_exit_while_the_runtime_is_away_is_acted_on_once() {
    let spec = idle(&["crashes"]) + &agent("finishes", "restart = 'transient'", IDLE);
    let team = TestTeam::start(&spec);
    team.wait_for_output("finishes", "ready");
    let [crashes, finishes] = ["crashes", "finishes"].map(|name| team.process(name));
    while_away(&team, || {
        crashes.kill();
        finishes.signal(Signal::USR1);
        finishes.wait_for_exit();
    });

    let back = team.wait_for_successor("crashes", crashes.pid);
    assert_eq!((back.restarts, back.last_exit.unwrap().ending), (1, Ending::Signal(9)));
    let done = team.wait_for_state("finishes", State::Stopped);
    assert_eq!((done.restarts, done.last_exit.unwrap().ending), (0, Ending::Code(0)));

    outlive(&team, |runtime| runtime.kill());
    assert_eq!(pids(&team), [back.pid, None]);
    assert_eq!(team.agent("finishes").state, State::Stopped);
}

#[test]
fn a_crash_after_a_recovery_restarts_only_what_the_strategy_says() {
    let team =
        TestTeam::start(&format!("[team]\nstrategy = 'rest_for_one'\n{}", idle(&["a", "b", "c"])));
    outlive(&team, |runtime| runtime.kill());
    let (b, mut events) = (team.process("b"), team.subscribe());
    b.kill();
    assert_eq!(moves(&events.up_to(start_of("c"))), "-b -c +b +c");
}

#[test]
fn agents_that_are_adopted_out_of_turn_still_get_notices() {
    let names = ["a", "b", "c"];
    let spec = format!("[team]\nstrategy = 'rest_for_one'\n{}", names.map(reader).concat());
    let team = TestTeam::start(&spec);
    outlive(&team, |runtime| runtime.kill());
    team.say("sam", "hello");
    for name in names {
        team.wait_for_output(name, "sam: hello");
    }
}

#[test]
fn after_a_reboot_survivors_are_swept_and_up_brings_the_team_back() {
    let team = TestTeam::start(&(agent("a", "", &straying("")) + &idle(&["b", "off"])));
    let survivor = stray(&team, "a", 1);
    team.ok(&["team", "stop", "off"]);
    reboot(&team);
    assert!(survivor.is_alive());

    for name in ["a", "b"] {
        let status = team.agent(name);
        assert_eq!((status.state, status.pid), (State::Stopped, None), "{status:?}");
        assert_has(&status.reason.unwrap(), &["nbs-team up"]);
    }
    assert!(!survivor.is_alive());
    assert_has(&team.exits(&["team", "start", "a"], 1), &["nbs-team up"]);

    team.ok(&["team", "up"]);
    stray(&team, "a", 2);
    let states = ["a", "b", "off"].map(|name| team.agent(name).state);
    assert_eq!(states, [State::Running, State::Running, State::Stopped]);
}

#[test]
fn up_or_down_can_be_the_first_command_after_a_reboot() {
    let team = TestTeam::start(&agent("a", "", &straying("")));
    stray(&team, "a", 1);
    reboot(&team);
    team.ok(&["team", "up"]);
    let survivor = stray(&team, "a", 2);
    reboot(&team);
    team.ok(&["team", "down"]);
    assert!(!survivor.is_alive());
}

#[test]
fn a_stop_and_a_pause_last() {
    let team = TestTeam::start(&idle(&["on", "off"]));
    team.ok(&["team", "stop", "off"]);
    team.ok(&["team", "pause"]);
    let upsets: [&dyn Fn(); 4] = [
        &|| outlive(&team, |runtime| runtime.kill()),
        &|| drop(team.ok(&["team", "up"])),
        &|| drop([team.ok(&["team", "down"]), team.ok(&["team", "up"])]),
        &|| {
            reboot(&team);
            team.ok(&["team", "up"]);
        },
    ];
    for (index, upset) in upsets.iter().enumerate() {
        upset();
        let status = team.status();
        let states: Vec<_> = status.agents.iter().map(|agent| agent.state).collect();
        assert_eq!(
            (status.paused, states),
            (true, vec![State::Running, State::Stopped]),
            "{index}"
        );
    }
    assert_eq!(moves(&team.history().so_far()).matches("+off").count(), 1);
}

#[test]
fn a_restart_that_a_pause_holds_outlasts_the_runtime() {
    let team = TestTeam::start(&idle(&["a"]));
    team.ok(&["team", "pause"]);
    team.process("a").kill();
    team.wait_until("a", |a| a.state == State::Waiting);
    outlive(&team, |runtime| runtime.kill());
    let held = team.agent("a");
    assert_eq!((held.state, held.pid), (State::Waiting, None));
    assert_has(&held.reason.unwrap(), &["nbs-team resume"]);

    team.ok(&["team", "resume"]);
    assert_eq!(team.wait_for_state("a", State::Running).restarts, 1);
}

#[test]
fn a_down_is_finished_though_its_caller_and_the_runtime_die() {
    let team = TestTeam::start(&agent("slow", "shutdown = '1h'", STUBBORN));
    team.wait_for_output("slow", "ready");
    let (slow, runtime, mut events) = (team.process("slow"), team.runtime(), team.subscribe());
    let down = team.command(&["team", "down"]).spawn().unwrap();
    team.wait_for_output("slow", "leaving");
    Process::open(down.id()).kill();
    finish(down);
    runtime.kill();
    events.wait_for(|event| matches!(event, Event::Recovered { .. }));

    assert!(slow.is_alive());
    slow.kill();
    events.wait_for(|event| *event == Event::Down);
}

#[test]
fn sigterm_has_the_installed_program_take_over() {
    let team = TestTeam::new();
    let program = team.project.join("nbs");
    // By another process, as a file that a fork of ours has open for writing cannot be run.
    let install = || {
        let copied = team.program("cp").args(["--remove-destination", NBS, "nbs"]).status();
        assert!(copied.unwrap().success());
    };
    install();
    team.write("team.toml", reader("a"));
    let up = team.program(program.to_str().unwrap()).args(["team", "up"]).output().unwrap();
    assert!(up.status.success(), "{up:?}");
    let pid = team.pid("a");

    let guardian = team.guardian();
    install();
    outlive(&team, |runtime| runtime.signal(Signal::TERM));
    // The same guardian runs it too, and so will the holders that it forks.
    for pid in [team.runtime().pid, guardian.pid] {
        let running = fs::metadata(format!("/proc/{pid}/exe")).unwrap();
        assert_eq!(running.ino(), fs::metadata(&program).unwrap().ino());
    }
    assert_eq!(team.pid("a"), pid);
    team.say("sam", "upgraded");
    team.wait_for_output("a", "sam: upgraded");
}

#[test]
fn a_team_outlives_the_terminal_that_started_it() {
    let team = TestTeam::new();
    team.write("team.toml", idle(&["a"]));
    let mut terminal = Terminal::open(&team, "sh", &["-c", r#""$0" team up; sleep 300"#, NBS]);
    terminal.wait_for("Next:");
    let all = [team.guardian(), team.runtime(), team.holder("a"), team.process("a")];
    terminal.close();
    assert!(!terminal.wait_for_exit().success());

    assert_eq!(team.pid("a"), all[3].pid);
    assert!(all.iter().all(Process::is_alive));
    team.crash("a");
}

#[test]
fn the_runtime_leaves_with_the_last_team() {
    let first = TestTeam::start(&idle(&["a"]));
    let second = first.beside("home", "second");
    second.up(&idle(&["a"]));
    let pair = [first.guardian(), first.runtime()];
    first.ok(&["team", "down"]);
    assert_eq!(second.runtime().pid, pair[1].pid);

    second.ok(&["team", "down"]);
    pair.iter().for_each(Process::wait_for_exit);
    assert_has(&second.exits(&["team", "status"], 1), &["is down", "nbs-team up"]);
    assert!(second.daemons("nbs-runtime").is_empty());
    assert_eq!(second.runtime_log(), "");
}

#[test]
fn a_stop_that_we_asked_for_is_no_exit_to_the_next_runtime() {
    let slow = "trap 'echo leaving; until test -e go; do sleep 0.05; done; exit 0' TERM; echo ready; sleep 300 & wait";
    let spec = idle(&["a"]) + &agent("b", "restart = 'transient'\nshutdown = '1m'", slow);
    let team = TestTeam::start(&format!("[team]\nstrategy = 'one_for_all'\n{spec}"));
    team.wait_for_output("b", "ready");
    let pid = team.pid("b");
    team.process("a").kill();
    team.wait_for_output("b", "leaving");
    // This returns once the record is on disk.
    team.ok(&["team", "resume"]);
    team.runtime().kill();
    team.write("go", "");
    assert_eq!(team.wait_for_successor("b", pid).restarts, 1);
}

#[test]
fn a_temporary_agent_does_not_run_twice_for_a_holder_that_died_unseen() {
    let team = TestTeam::start(&(idle(&["a"]) + &agent("once", "restart = 'temporary'", IDLE)));
    team.ok(&["team", "resume"]);
    Process::kill_together([&team.holder("once"), &team.runtime()]);
    team.wait_until("once", |agent| {
        agent.reason.as_ref().is_some_and(|why| why.contains("lost its holder"))
    });
    assert_eq!(team.agent("once").pid, None);
}

#[test]
fn a_deleted_socket_or_lock_leaves_the_team_within_reach() {
    let team = TestTeam::start(&idle(&["a"]));
    let (pid, runtime, run) = (team.pid("a"), team.runtime(), team.home.join("run"));
    fs::remove_file(run.join("control.sock")).unwrap();
    assert_eq!(team.runtime().pid, runtime.pid);
    runtime.kill();
    assert_eq!(team.pid("a"), pid);

    let pair = [team.runtime(), team.guardian()];
    fs::remove_dir_all(&run).unwrap();
    pair.iter().for_each(Process::wait_for_exit);
    assert_eq!(team.wait_for_state("a", State::Running).pid, Some(pid));
    team.crash("a");
}

#[test]
fn a_deleted_home_ends_all_that_ran_in_it() {
    let team = TestTeam::start(&idle(&["a"]));
    let mut all = team.processes();
    all.extend([team.runtime(), team.guardian()]);
    crate::support::poll(|| fs::remove_dir_all(&team.home).ok()).unwrap();
    all.iter().for_each(Process::wait_for_exit);
}

#[test]
fn a_holder_or_a_runtime_that_is_stopped_is_continued() {
    let team = TestTeam::start(&reader("a"));
    [team.holder("a"), team.runtime()].iter().for_each(|it| it.signal(Signal::STOP));
    team.say("sam", "thawed");
    team.wait_for_output("a", "sam: thawed");

    // This holder is no child of the next guardian.
    let holder = team.holder("a");
    team.guardian().kill();
    holder.signal(Signal::STOP);
    team.ok(&["team", "kill"]);
    holder.wait_for_exit();
}

#[test]
fn a_restart_that_a_new_runtime_made_is_not_awaited_again() {
    let team = TestTeam::start(&agent("a", "notify = true\nbackoff = '1h'", READER));
    team.crash("a");
    team.process("a").kill();
    let state = team.dir().path().join("state.json");
    let saved = crate::support::poll(|| fs::read_to_string(&state).ok()?.find("awaiting_restart"));
    assert!(saved.is_some());
    outlive(&team, |runtime| runtime.kill());
    let pid = team.wait_for_state("a", State::Running).pid;

    team.ok(&["team", "pause"]);
    outlive(&team, |runtime| runtime.kill());
    team.ok(&["team", "resume"]);
    team.say("sam", "still there?");
    team.wait_for_output("a", "sam: still there?");
    assert_eq!(team.agent("a").pid, pid);
}
