//! `nbs-team up`: the first, the second, and those that cannot work.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use nbs_actors::events::Event;
use nbs_actors::status::State;

use crate::scripts::*;
use crate::support::Terminal;
use crate::support::{NBS, TestTeam, finish};

#[test]
fn it_returns_with_the_agents_started_and_says_what_to_do_next() {
    let team = TestTeam::new();
    let output = team.up(&idle(&["a", "b"]));
    assert_eq!(moves(&team.history().so_far()).matches('+').count(), 2);
    assert_has(&output, &["Team live in", &team.pid("b").to_string(), "Next:", "team attach a"]);
    assert_eq!(fs::read_to_string(team.project.join(".nbs/.gitignore")).unwrap(), "*\n");
}

#[test]
fn ten_at_once_give_one_runtime_and_one_of_each_agent() {
    let team = TestTeam::new();
    team.write("team.toml", idle(&["a", "b", "c"]));
    let ups: Vec<_> = (0..10).map(|_| team.command(&["team", "up"]).spawn().unwrap()).collect();
    for up in ups.into_iter().map(finish) {
        assert!(up.status.success(), "{up:?}");
        assert_eq!(String::from_utf8_lossy(&up.stdout).matches("running").count(), 3, "{up:?}");
    }
    for name in ["a", "b", "c"] {
        assert_eq!(team.wait_for_output(name, "ready\n"), "ready\n");
    }
    let counts = ["nbs-guardian", "nbs-runtime", "nbs-holder"].map(|name| team.daemons(name).len());
    assert_eq!(counts, [1, 1, 3]);
    assert_eq!(moves(&team.history().so_far()).split(' ').count(), 3);
}

#[test]
fn ups_and_downs_at_once_leave_a_team_that_is_whole() {
    let team = TestTeam::start(&idle(&["a", "b"]));
    let commands = ["down", "up", "kill", "up", "down", "up"];
    let running = commands.map(|command| team.command(&["team", command]).spawn().unwrap());
    for (command, output) in commands.iter().zip(running.map(finish)) {
        // An `up` that is overtaken may say so, but none hangs.
        let codes: &[i32] = if *command == "up" { &[0, 1] } else { &[0] };
        assert!(output.status.code().is_some_and(|code| codes.contains(&code)), "{output:?}");
    }
    team.ok(&["team", "up"]);
    assert!(team.status().agents.iter().all(|agent| agent.state == State::Running));
    assert_eq!(team.daemons("nbs-holder").len(), 2);
}

#[test]
fn a_second_changes_only_what_the_spec_changed() {
    let team = TestTeam::start(&idle(&["a", "b"]));
    let mut events = team.subscribe();
    let mut apply = |spec: &str, says: &str, expected: &str| {
        assert_has(&team.up(spec), &[says]);
        assert_eq!(moves(&events.so_far()), expected);
    };
    apply(&idle(&["a", "b"]), "no agent needed a restart", "");
    apply(&idle(&["a", "b", "c"]), "Added c.", "+c");
    let holder = team.holder("b");
    apply(&idle(&["a", "c"]), "Removed b.", "-b");
    holder.wait_for_exit();

    let changed = agent("c", "", "echo changed; exec sleep 300");
    apply(&(idle(&["a"]) + &changed), "Restarted c.", "-c +c");
    team.wait_for_output("c", "changed");
    apply(&(idle(&["a", "b"]) + &changed), "Added b.", "+b");

    let policy = agent("a", "restart = 'temporary'", IDLE) + &idle(&["b"]) + &changed;
    apply(&policy, "no agent needed a restart", "");
    team.process("a").kill();
    team.wait_for_state("a", State::Stopped);
}

#[test]
fn a_second_can_change_the_strategy_and_turn_notices_on() {
    let team = TestTeam::start(&(agent("a", "", READER) + &idle(&["b"])));
    let before = pids(&team);
    team.say("sam", "early");
    team.wait_until("a", |a| a.unread == 1);
    team.up(&format!("[team]\nstrategy = 'one_for_all'\n{}{}", reader("a"), idle(&["b"])));
    assert_eq!(pids(&team), before);
    team.wait_for_output("a", "sam: early");

    let (b, mut events) = (team.process("b"), team.subscribe());
    b.kill();
    assert_eq!(moves(&events.up_to(start_of("b"))), "-b -a +a +b");
}

#[test]
fn it_fails_with_the_cause_and_works_once_that_is_mended() {
    let team = TestTeam::new();
    let script = team.write("tool", "#!/no/such/interpreter\n");
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    team.write("team.toml", idle(&["fine"]) + "[[agent]]\nname = 'bad'\ncommand = ['./tool']\n");
    let error = team.exits(&["team", "up"], 1);
    assert_has(&error, &["`bad` could not be started", "`#!` line", "help:"]);
    let fine = team.pid("fine");

    team.wait_for_state("bad", State::Waiting);
    team.write("tool", "#!/bin/sh\nexec sleep 300\n");
    team.ok(&["team", "up"]);
    assert_eq!((team.agent("bad").state, team.pid("fine")), (State::Running, fine));
}

#[test]
fn a_bad_spec_gives_its_line_and_leaves_the_team_untouched() {
    let team = TestTeam::start(&idle(&["a"]));
    let (before, mut events) = (pids(&team), team.subscribe());
    let table = |keys: &str| format!("[[agent]]\nname = 'x'\n{keys}\n");
    let with = |keys: &str| table(&format!("command = ['true']\n{keys}"));
    for (spec, parts) in [
        (with("restrat = 'transient'"), ["team.toml:4", "restart"]),
        (with("max_restarts = 'five'"), ["team.toml:4", "max_restarts"]),
        (with("") + &with(""), ["team.toml:6", "`x`"]),
        (with("").replace("'x'", "'../x'"), ["team.toml:2", "../x"]),
        (
            with("after = ['y']") + &with("after = ['x']").replacen("'x'", "'y'", 1),
            ["team.toml:", "cycle"],
        ),
        (table("command = ['no-such-program']"), ["team.toml:3", "no-such-program"]),
        (with("cwd = 'nowhere'"), ["team.toml:4", "nowhere"]),
    ] {
        team.write("team.toml", &spec);
        for command in ["up", "validate"] {
            let error = team.exits(&["team", command], 4);
            assert_has(&error, &parts);
            assert_has(&error, &["help"]);
        }
    }
    assert_has(&team.exits(&["team", "up", "absent.toml"], 4), &["absent.toml"]);
    assert_eq!((pids(&team), moves(&events.so_far())), (before, String::new()));
}

#[test]
fn a_spec_with_a_bom_and_crlf_means_the_same() {
    let spec = reader("a");
    let team = TestTeam::start(&format!("\u{feff}{}", spec.replace('\n', "\r\n")));
    team.say("sam", "hello");
    team.wait_for_output("a", NOTICE);
    assert_has(&team.up(&spec), &["no agent needed a restart"]);
}

#[test]
fn paths_may_have_spaces_and_be_very_long() {
    let home = vec!["a very long home".repeat(10); 6].join("/");
    let team = TestTeam::at(&home, "my project's (ü) $folder");
    team.up(&reader("a"));
    team.runtime().kill();
    team.holder("a").kill();
    team.wait_until("a", |a| a.restarts == 1 && a.state == State::Running);
    team.say("sam", "hello");
    team.wait_for_output("a", "sam: hello");
}

#[test]
fn a_team_belongs_to_one_home_at_a_time() {
    let team = TestTeam::start(&idle(&["a"]));
    let (rival, pid) = (team.beside("other home", "project"), team.pid("a"));
    let refusal = format!("already run from NBS_HOME={}", team.home.display());
    assert_has(&rival.exits(&["team", "up"], 1), &[&refusal]);
    team.runtime().kill();
    assert_eq!(team.pid("a"), pid);
    assert_has(&rival.exits(&["team", "up"], 1), &[&refusal]);

    team.ok(&["team", "down"]);
    rival.ok(&["team", "up"]);
    team.exits(&["team", "up"], 1);
}

#[test]
fn in_the_foreground_it_shows_events_until_ctrl_c() {
    let team = TestTeam::new();
    team.write("team.toml", idle(&["a"]));
    let mut terminal = Terminal::open(&team, NBS, &["team", "up", "--foreground"]);
    terminal.wait_for("running");
    team.process("a").kill();
    terminal.wait_for("a was killed by SIGKILL");
    terminal.wait_for("a gets restart 1");

    terminal.press("\x03");
    terminal.wait_for("the team is down");
    assert!(terminal.wait_for_exit().success());
    assert!(!team.dir().is_up());
}

#[test]
fn a_second_ctrl_c_kills() {
    let team = TestTeam::new();
    team.write("team.toml", agent("a", "shutdown = '1h'", STUBBORN));
    let mut terminal = Terminal::open(&team, NBS, &["team", "up", "--foreground"]);
    terminal.wait_for("running");
    team.wait_for_output("a", "ready");
    terminal.press("\x03");
    team.wait_for_output("a", "leaving");
    terminal.press("\x03");
    team.history().wait_for(|event| *event == Event::Down);
    assert!(terminal.wait_for_exit().success());
}

#[test]
fn an_agent_that_dies_as_it_starts_fails_up() {
    // The old `slow` holds `up` until long after the other has died.
    let slow = |version| agent("slow", &format!("shutdown = '2s'\nargs = ['{version}']"), STUBBORN);
    let team = TestTeam::start(&slow(1));
    team.wait_for_output("slow", "ready");
    team.write("team.toml", slow(2) + &agent("a", "", "no-such-program"));
    assert!(team.exits(&["team", "up"], 1).contains("`a` exited with code 127"));
}

#[test]
fn an_up_that_fails_starts_nothing() {
    let team = TestTeam::start(&idle(&["a"]));
    team.write(".nbs/chat/live.chat", "garbage");
    team.write("goal.md", "Go.");
    team.write("team.toml", format!("[team]\ngoal = 'goal.md'\n{}", idle(&["a", "b"])));
    team.exits(&["team", "up"], 1);
    assert_eq!(team.status().agents.len(), 1);
}

#[test]
fn up_below_the_root_and_down_after_a_move_reach_the_same_team() {
    let team = TestTeam::start(&idle(&["a"]));
    let below = team.beside("home", "project/below");
    assert!(below.ok(&["team", "up", "../team.toml"]).contains("was up already"));
    assert!(below.ok(&["team", "up"]).contains("was up already"));
    drop(below);

    let (agent, old) = (team.process("a"), team.project.to_str().unwrap());
    let moved = team.beside("home", "moved");
    std::fs::rename(old, &moved.project).unwrap();
    assert!(moved.exits(&["team", "down"], 1).contains(&format!("live is up in {old}")));
    moved.ok(&["team", "down", "--root", old]);
    assert!(!agent.is_alive());
    std::fs::rename(&moved.project, old).unwrap();
    std::fs::create_dir(&moved.project).unwrap();
}
