//! `nbs-claude`, `nbs-sidecar` and `launch_agent`, with a script in the place of Claude Code.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Child;

use nbs_actors::events::Event;
use nbs_actors::status::State;

use crate::support::{NBS, Process, Signal, Terminal, TestTeam, finish, in_dir};

/// It shows how it was started, says that it is idle, and exits cleanly on a line or on USR1.
pub const CLAUDE: &str = r#"#!/bin/bash
case "$*" in *--unknown*) echo "error: unknown option"; exit 1; esac
trap 'exit 0' USR1
echo "args: $*"
echo "mark=$MARK prompt=$NBS_INITIAL_PROMPT."
printf '\033]7501;state=idle\033\\'
read -r
"#;

const TEAM: &str = "[team]\nname = 'work'\noperator = 'sam'\nstrategy = 'one_for_all'\n\
                    [defaults]\ncommand = ['cat']\n[[agent]]\nname = 'ann'\n";

pub fn project() -> TestTeam {
    let mut team = TestTeam::new();
    let script = team.write("claude", CLAUDE);
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    team.environment
        .insert("PATH".into(), format!("{}:/usr/bin:/bin", team.project.display()).into());
    team.environment.insert("HOME".into(), team.project.clone().into());
    team
}

#[track_caller]
fn claude(team: &TestTeam, variables: &[(&str, &str)], args: &[&str], code: i32) -> String {
    let mut command = team.command(&["nbs-claude", "--no-wait"]);
    let output = finish(command.args(args).envs(variables.iter().copied()).spawn().unwrap());
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}\n{}", team.diagnosis());
    text
}

/// An `nbs-claude` with no terminal, once it has said that its agent has joined.
fn waiting_claude(team: &TestTeam) -> Child {
    let log = fs::File::create(team.project.join("claude.log")).unwrap();
    let child = team.command(&["nbs-claude"]).stdout(log).spawn().unwrap();
    wait_for_text(team, "claude.log", "Joined team");
    child
}

#[track_caller]
fn wait_for_text(team: &TestTeam, file: &str, text: &str) -> String {
    let read = || fs::read_to_string(team.project.join(file)).ok().filter(|all| all.contains(text));
    in_dir(&team.project, read).unwrap_or_else(|| panic!("no {text:?}\n{}", team.diagnosis()))
}

fn names(team: &TestTeam) -> Vec<String> {
    team.status().agents.into_iter().map(|agent| agent.name).collect()
}

#[test]
fn a_team_of_one_comes_up_resumes_a_crash_and_goes_down_with_its_guest() {
    let team = project();
    fs::create_dir_all(team.project.join(".nbs/chat")).unwrap();
    team.ok(&["chat", "create", ".nbs/chat/only.chat"]);
    let command = waiting_claude(&team);
    assert_eq!(team.status().team, "only");
    assert!(team.output("claude").contains("--permission-mode manual"));

    assert_eq!(team.crash("claude").restarts, 1);
    team.process("claude").signal(Signal::USR1);
    assert!(finish(command).status.success());
    assert!(!team.dir().is_up());
    claude(&team, &[], &[], 0);
}

#[test]
fn a_guest_outlasts_up_a_new_runtime_and_its_team_mates_crashes() {
    let team = project();
    team.up(TEAM);
    let command = waiting_claude(&team);
    let ann = team.pid("ann");
    let guest = team.crash("claude").pid;
    assert_eq!(team.pid("ann"), ann);
    team.crash("ann");

    team.up(&format!("{TEAM}[[agent]]\nname = 'bob'"));
    team.runtime().kill();
    assert_eq!(names(&team), ["ann", "bob", "claude"]);
    assert_eq!(team.agent("claude").pid, guest);
    team.write("team.toml", format!("{TEAM}[[agent]]\nname = 'claude'"));
    assert!(team.exits(&["team", "up"], 1).contains("`nbs-team dismiss claude`"));

    team.process("claude").signal(Signal::USR1);
    assert!(finish(command).status.success());
    claude(&team, &[("NBS_HANDLE", "next")], &[], 0);
    assert_eq!(team.id().chat().members(), ["sam", "ann", "bob", "next"]);
}

#[test]
fn joining_gives_no_member_the_guests_environment() {
    let team = project();
    team.up(&format!("{TEAM}command = ['sh', '-c', 'echo \"mark=$MARK.\"; cat']"));
    claude(&team, &[("MARK", "guest"), ("NBS_INITIAL_PROMPT", "begin")], &[], 0);
    let output = team.wait_for_output("claude", "mark=guest prompt=.");
    assert!(output.contains("-- begin"), "{output}");
    team.wait_for_output("ann", "mark=.");
    team.crash("ann");
    team.wait_for_outputs("ann", "mark=.", 2);
}

#[test]
fn options_beat_variables_wherever_they_stand() {
    let team = project();
    let variables = [
        ("NBS_HANDLE", "bo"),
        ("NBS_ROOT", "/nowhere"),
        ("NBS_MODEL", "haiku"),
        ("NBS_CONTINUE_SESSION", "1234-abcd"),
        ("NBS_INITIAL_PROMPT", "carry on"),
        ("NBS_POLL_DISABLE", "1"),
        ("NBS_NOTIFY_COOLDOWN", "0"),
    ];
    let args = ["--verbose", "--model", "opus", "--dangerously-skip-permissions", "--root=."];
    claude(&team, &variables, &args, 0);
    let output = team.wait_for_output("bo", "mark=");
    for expected in ["mode bypassPermissions", "--model opus --verbose --resume 1234-abcd\n"] {
        assert!(output.contains(expected), "{output}");
    }
    team.wait_for_chat("@bo carry on");
    assert!(team.ok(&["team", "explain", "bo"]).contains("never to be woken"));
}

#[test]
fn what_cannot_work_is_refused_and_leaves_nothing() {
    let team = project();
    for (variable, value, expected) in [
        ("NBS_HANDLE", "a b", "the name `a b` contains"),
        ("NBS_HANDLE", "sidecar", "reserved"),
        ("NBS_NOTIFY_COOLDOWN", "soon", "whole seconds"),
        ("NBS_CONTINUE_SESSION", "--x", "no conversation id"),
        ("NBS_REMOTE_HOST", "two words", "is not a host"),
        ("NBS_ROOT", "missing", "cannot open"),
        ("PATH", "/nowhere", "not on the PATH"),
    ] {
        let text = claude(&team, &[(variable, value)], &[], 4);
        assert!(text.contains(expected) && text.contains("\nhelp: "), "{text}");
    }
    assert!(claude(&team, &[], &["--settings={}"], 4).contains("--settings"));
    assert!(claude(&team, &[], &["--unknown"], 1).contains("| error: unknown option"));
    assert!(!team.dir().is_up());

    team.up(TEAM);
    claude(&team, &[], &["--unknown"], 1);
    claude(&team, &[], &[], 0);
    for handle in ["ann", "Sam", "claude"] {
        assert!(claude(&team, &[("NBS_HANDLE", handle)], &[], 1).contains("is taken"));
    }
    assert!(team.exits(&["team", "dismiss", "ann"], 1).contains("no guest"));
    team.ok(&["team", "dismiss", "claude"]);
    let status = team.ok(&["team", "status", "--team", "work"]);
    assert!(status.contains("ann") && !status.contains("claude"), "{status}");
}

#[test]
fn a_guest_cannot_take_the_conversation_of_a_member_that_is_down() {
    let team = project();
    team.up("[[agent]]\nname = 'claude'\nbackend = 'claude'");
    team.ok(&["team", "down"]);
    assert!(claude(&team, &[], &[], 1).contains("has a conversation"));
    assert!(!team.dir().is_up());
}

#[test]
fn an_agent_cannot_widen_permissions_through_a_guest() {
    let team = project();
    let script = r#"for args in --dangerously-skip-permissions --allowedTools=Bash ""; do
        NBS_HANDLE=helper nbs-claude --no-wait $args; echo "[$args]=$?"; done; cat"#;
    team.up(&format!("{TEAM}command = ['sh', '-c', '''{script}''']"));
    let output = team.wait_for_output("ann", "[]=");
    for expected in ["permissions]=1", "Bash]=1", "[]=0", "wider permissions", "could widen"] {
        assert!(output.contains(expected), "{expected}: {output}");
    }
}

#[test]
fn a_signal_dismisses_the_guest_and_down_ends_the_wait() {
    let team = project();
    team.up(TEAM);
    let command = waiting_claude(&team);
    Process::open(command.id()).signal(Signal::TERM);
    assert_eq!(finish(command).status.code(), Some(1));
    assert_eq!(names(&team), ["ann"]);

    let command = waiting_claude(&team);
    team.ok(&["team", "down"]);
    assert_eq!(finish(command).status.code(), Some(1));
    team.ok(&["team", "up"]);
    assert_eq!(names(&team), ["ann"]);
}

#[test]
fn on_a_terminal_it_attaches_until_the_exit_or_a_detach() {
    let team = project();
    for is_alone in [true, false] {
        let mut terminal = Terminal::open(&team, NBS, &["claude"]);
        terminal.wait_for("mark=");
        terminal.press("\r");
        assert!(terminal.wait_for_exit().success() && !terminal.is_raw());
        assert_eq!(team.dir().is_up(), !is_alone);
        team.up("[[agent]]\nname = 'ann'\ncommand = ['cat']");
    }
    let mut terminal = Terminal::open(&team, NBS, &["claude"]);
    terminal.wait_for("mark=");
    terminal.press("\x1d");
    terminal.wait_for("claude runs on");
    assert!(terminal.wait_for_exit().success());
    assert_eq!(team.agent("claude").state, State::Idle);
}

#[test]
fn launch_agent_is_on_an_agents_path() {
    let team = project();
    let script = r#"source nbs-launch-agent; launch_agent bo; echo "usage=$?"
        launch_agent bo "$NBS_ROOT" nbs-claude 'say $(this)'; echo "launch=$?"; cat"#;
    team.up(&format!("{TEAM}command = ['bash', '-c', '''{script}''']"));
    assert!(team.wait_for_output("ann", "launch=0").contains("usage=4"));
    team.wait_for_output("bo", "-- say $(this)");
}

#[test]
fn nbs_sidecar_follows_one_agent_until_it_is_stopped() {
    let team = project();
    team.up(&format!("{}[[agent]]\nname = 'bob'", TEAM.replace("one_for_all", "one_for_one")));
    let session = format!("--session={}", team.agent("ann").session);
    let args = ["nbs-sidecar", "--root=.", "--handle=ann", &session];
    let extra = ["--transport=ts", "--log=ann.log", "--initial-prompt=/clear"];
    let sidecar = team.command(&args).args(extra).spawn().unwrap();
    team.wait_for_chat("sam: @ann /clear");

    let mut events = team.subscribe();
    team.crash("ann");
    team.runtime().kill();
    events.wait_for(|event| matches!(event, Event::Recovered { .. }));
    team.ok(&["team", "stop", "bob"]);
    team.ok(&["team", "stop", "ann"]);
    assert!(finish(sidecar).status.success());
    let log = wait_for_text(&team, "ann.log", "ann is stopped");
    assert!(log.contains("ann gets restart 1") && !log.contains("bob"), "{log}");
    assert!(!team.output("ann").contains("/clear"));

    assert!(team.exits(&args, 1).contains("`nbs-team start ann`"));
    let unknown = ["nbs-sidecar", "--root=.", "--handle=bob", &session];
    assert!(team.exits(&unknown, 1).contains("help: `nbs-team status --json`"));
}

#[test]
fn guests_that_come_and_go_at_once_leave_nothing() {
    let team = project();
    let join = |handle| {
        team.command(&["nbs-claude", "--no-wait"]).env("NBS_HANDLE", handle).spawn().unwrap()
    };
    let outputs = ["a", "b", "c", "d", "a", "b"].map(join).map(finish);
    assert_eq!(outputs.iter().filter(|it| it.status.success()).count(), 4, "{outputs:?}");

    let (guests, mut events) = (["a", "b", "c", "d"].map(|it| team.process(it)), team.subscribe());
    guests.iter().for_each(|guest| guest.signal(Signal::USR1));
    events.wait_for(|event| *event == Event::Down);
}
