//! Teams with an agent on another machine, through a real sshd.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use nbs_actors::events::Event;
use nbs_actors::home::TeamId;
use nbs_actors::status::State;

use crate::scripts::*;
use crate::support::{NBS, Process, Signal, Sshd, Terminal, TestTeam, poll};
use crate::toy;

/// Answers each message `ping N` with `pong N`.
const ECHO: &str = r#"echo "ready in $PWD as $$"
while read -r line; do
  nbs-chat read "$NBS_CHAT" --unread="$NBS_HANDLE" | sed -n 's/.*: ping //p' |
    while read -r n; do nbs-chat send "$NBS_CHAT" "$NBS_HANDLE" "pong $n" > /dev/null; done
  echo "got: $line"
done"#;
const AFAR: &str = "host = 'box'\ncwd = '~/project'\nnotify = true";

/// The near side goes first, so that it can still stop its agent.
struct Machines {
    near: TestTeam,
    sshd: Sshd,
}

impl Machines {
    fn new(sshd: Sshd) -> Self {
        Self { near: sshd.near(), sshd }
    }

    #[track_caller]
    fn start(spec: &str) -> Self {
        let machines = Self::new(Sshd::start());
        machines.near.up(spec);
        machines
    }

    #[track_caller]
    fn cut(&self) {
        self.sshd.cut();
        self.near.wait_for_state("far", State::Unknown);
    }

    /// Waits for a process there with this word on its command line.
    #[track_caller]
    fn far_command(&self, word: &str) -> Process {
        let is_it = |process: &Process| {
            let line = fs::read(format!("/proc/{}/cmdline", process.pid)).unwrap_or_default();
            line.starts_with(b"nbs\0")
                && line.split(|&byte| byte == 0).any(|it| it == word.as_bytes())
        };
        poll(|| self.sshd.far_processes().into_iter().find(is_it)).unwrap()
    }

    #[track_caller]
    fn assert_nothing_runs_there(&self) {
        self.sshd.far_processes().iter().for_each(Process::wait_for_exit);
    }
}

impl Drop for Machines {
    fn drop(&mut self) {
        self.sshd.restore();
        self.near.run(&["team", "kill"]);
    }
}

fn texts(team: &TestTeam, prefix: &str) -> Vec<String> {
    let messages = team.id().chat().since(0).unwrap().into_iter();
    let texts = messages.map(|message| String::from_utf8(message.text).unwrap());
    texts.filter(|text| text.starts_with(prefix)).collect()
}

fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix} {number}")).collect()
}

#[test]
#[ignore = "needs sshd"]
fn status_chat_logs_kick_attach_and_down_work_as_for_a_local_agent() {
    let machines = Machines::start(&(idle(&["here"]) + &agent("far", AFAR, ECHO)));
    let (near, far) = (&machines.near, &machines.sshd.far);
    let status = near.agent("far");
    assert_eq!((status.state, status.host), (State::Running, Some(machines.sshd.host())));
    assert_eq!(status.pid, far.agent("far").pid);
    assert_has(&near.ok(&["team", "status"]), &[" on box"]);

    near.say("sam", "ping 'it' $(is) \"text\"");
    near.wait_for_chat("far: pong 'it' $(is) \"text\"");
    assert_has(
        &near.ok(&["team", "logs", "far"]),
        &[&format!("ready in {}", far.project.display())],
    );

    let mut terminal = Terminal::open(near, NBS, &["team", "attach", "far"]);
    terminal.wait_for("ready in");
    terminal.press("héllo\r");
    terminal.wait_for("got: héllo");

    let old = near.process("far");
    assert_has(&near.ok(&["team", "kick", "far"]), &["far is running", "on box"]);
    old.wait_for_exit();
    terminal.wait_for(&format!("as {}", near.pid("far")));
    terminal.press("again\r");
    far.wait_for_output("far", "got: again");
    assert_has(&near.ok(&["team", "explain", "far"]), &["got: again"]);

    near.ok(&["team", "stop", "far"]);
    machines.assert_nothing_runs_there();
    near.say("sam", "ping 2");
    assert_eq!(near.agent("far").unread, 1);
    near.ok(&["team", "start", "far"]);
    near.wait_for_chat("far: pong 2");

    near.ok(&["team", "down"]);
    machines.assert_nothing_runs_there();
}

#[test]
#[ignore = "needs sshd"]
fn what_the_far_shell_prints_is_in_neither_the_link_nor_the_log() {
    let machines = Machines::new(Sshd::start());
    let noise = r"echo noise; printf '\0\377\2nb\2'; echo noise >&2";
    fs::write(machines.sshd.far_user().join(".bashrc"), noise).unwrap();
    machines.near.up(&agent("far", AFAR, IDLE));
    machines.sshd.far.wait_for_output("far", "ready");
    assert_eq!(machines.near.ok(&["team", "logs", "far"]), machines.sshd.far.output("far"));
}

#[test]
#[ignore = "needs sshd"]
fn its_log_is_searched_with_the_others() {
    let machines = Machines::start(&(idle(&["here"]) + &agent("far", AFAR, ECHO)));
    let (near, tag) = (&machines.near, &machines.near.status().team);
    near.wait_for_output("here", "ready");
    machines.sshd.far.wait_for_output("far", "ready in");
    let grep = ["nbs-ts-grep", "ready", tag, "--all"];
    assert_has(&near.ok(&grep), &["far:1:ready in", "here:1:ready"]);
    assert_has(&near.ok(&["nbs-ts-query", tag, "far", "--from=1", "--to=1"]), &["ready in"]);

    machines.cut();
    assert_has(&near.ok(&grep), &["here:1:ready"]);
    assert_has(&near.exits(&["nbs-ts-grep", "ready", tag, "far"], 1), &["cannot reach box"]);
}

#[test]
#[ignore = "needs sshd"]
fn through_a_cut_link_it_runs_on_and_no_mail_is_lost_or_repeated() {
    let machines = Machines::start(&agent("far", AFAR, ECHO));
    let (near, far) = (&machines.near, &machines.sshd.far);
    let pid = near.pid("far");
    for round in 0..4 {
        // These are under way as the link is cut.
        (0..5).for_each(|number| near.say("sam", &format!("ping {}", round * 10 + number)));
        machines.cut();
        assert_has(&near.agent("far").reason.unwrap(), &["cannot reach box"]);
        (5..10).for_each(|number| near.say("sam", &format!("ping {}", round * 10 + number)));
        far.say("far", &format!("alone {round}"));
        machines.sshd.restore();
        assert_eq!(near.wait_for_state("far", State::Running).pid, Some(pid));
    }
    near.wait_for_chat("pong 39");
    near.wait_for_chat("alone 3");
    for side in [near, far] {
        assert_eq!(texts(side, "ping"), numbered("ping", 40));
        assert_eq!(texts(side, "pong"), numbered("pong", 40));
        assert_eq!(texts(side, "alone"), numbered("alone", 4));
    }
    assert_eq!(moves(&far.history().so_far()), "+far");
}

#[test]
#[ignore = "needs sshd"]
fn its_own_machine_restarts_it_while_the_link_is_down() {
    let machines = Machines::start(&agent("far", AFAR, ECHO));
    machines.cut();
    let successor = machines.sshd.far.crash("far");
    machines.sshd.restore();
    let status = machines.near.wait_for_state("far", State::Running);
    assert_eq!((status.pid, status.restarts), (successor.pid, 1));
    assert_eq!(moves(&machines.near.history().so_far()), "+far -far +far");
}

#[test]
#[ignore = "needs sshd"]
fn it_is_adopted_after_either_runtime_is_killed_and_after_a_reboot_here() {
    let machines = Machines::start(&agent("far", AFAR, ECHO));
    let (near, far) = (&machines.near, &machines.sshd.far);
    let pid = near.pid("far");
    for (number, side) in [near, far].into_iter().enumerate() {
        side.runtime().kill();
        near.say("sam", &format!("ping {number}"));
        near.wait_for_chat(&format!("pong {number}"));
        assert_eq!(near.wait_for_state("far", State::Running).pid, Some(pid));
    }

    let mut all = near.processes();
    all.extend([near.runtime(), near.guardian()]);
    Process::kill_together(&all);
    assert_has(&near.wait_for_state("far", State::Unknown).reason.unwrap(), &["nbs-team up"]);
    near.ok(&["team", "up"]);
    assert_eq!(near.wait_for_state("far", State::Running).pid, Some(pid));
    assert_eq!(texts(near, "pong"), numbered("pong", 2));
}

#[test]
#[ignore = "needs sshd"]
fn it_comes_back_after_a_reboot_there() {
    let machines = Machines::start(&agent("far", AFAR, ECHO));
    let pid = machines.near.pid("far");
    machines.cut();
    Process::kill_together(&machines.sshd.far_processes());
    machines.sshd.restore();
    machines.near.wait_for_successor("far", pid);
    machines.near.say("sam", "ping 0");
    machines.near.wait_for_chat("pong 0");
}

#[test]
#[ignore = "needs sshd"]
fn a_stop_and_a_down_wait_for_the_link() {
    let machines = Machines::start(&agent("far", AFAR, ECHO));
    let near = &machines.near;
    for (words, outcome) in [(&["team", "stop", "far"][..], "stopped"), (&["team", "down"], "down")]
    {
        near.ok(&["team", "start", "far"]);
        let (process, mut events) = (near.process("far"), near.subscribe());
        machines.cut();
        assert_has(&near.exits(words, 1), &["will be stopped as soon as", "cannot reach box"]);
        assert_eq!(machines.sshd.far.pid("far"), process.pid);
        machines.sshd.restore();
        process.wait_for_exit();
        events.wait_for(|event| event.to_string().contains(&format!(" is {outcome}")));
    }
    machines.assert_nothing_runs_there();
}

#[test]
#[ignore = "needs sshd"]
fn kill_gives_up_on_a_lost_machine_and_the_next_up_replaces_what_it_left() {
    let machines = Machines::start(&agent("far", AFAR, &format!("{LOCK}\n{IDLE}")));
    let (near, old) = (&machines.near, machines.near.process("far"));
    machines.cut();
    assert_has(&near.exits(&["team", "kill"], 1), &["`far` may still be running on box"]);
    assert!(!near.dir().is_up());
    machines.sshd.restore();
    near.ok(&["team", "up"]);
    old.wait_for_exit();
    assert!(!machines.sshd.far.wait_for_outputs("far", "ready", 2).contains("overlap"));
}

#[test]
#[ignore = "needs sshd"]
fn it_moves_only_once_it_is_seen_to_have_stopped() {
    let machines = Machines::start(&agent("far", AFAR, IDLE));
    let (near, old) = (&machines.near, machines.near.process("far"));
    machines.cut();
    near.write("team.toml", agent("far", "", IDLE));
    assert_has(&near.exits(&["team", "up"], 1), &["will be stopped as soon as"]);
    assert_eq!(near.output("far"), "");
    machines.sshd.restore();
    old.wait_for_exit();
    near.wait_for_state("far", State::Stopped);
    near.ok(&["team", "up"]);
    near.wait_for_output("far", "ready");

    let old = near.process("far");
    near.up(&agent("far", AFAR, IDLE));
    old.wait_for_exit();
    assert_eq!(near.pid("far"), machines.sshd.far.pid("far"));
}

#[test]
#[ignore = "needs sshd"]
fn its_crash_restarts_the_rest_of_a_one_for_all_team() {
    let spec = format!(
        "[team]\nstrategy = 'one_for_all'\n{}{}",
        idle(&["here"]),
        agent("far", AFAR, IDLE)
    );
    let machines = Machines::start(&spec);
    let near = &machines.near;
    for (victim, sibling) in [("far", "here"), ("here", "far")] {
        let pid = near.wait_for_state(sibling, State::Running).pid.unwrap();
        near.crash(victim);
        near.wait_for_successor(sibling, pid);
    }
}

#[test]
#[ignore = "needs sshd"]
fn a_pause_reaches_it_and_its_failure_reaches_the_operator() {
    let keys = format!("{AFAR}\nmax_restarts = 0");
    let spec = format!("[team]\non_attention = ['touch', 'called']\n{}", agent("far", &keys, IDLE));
    let machines = Machines::start(&spec);
    let (near, far) = (&machines.near, &machines.sshd.far);
    for (word, expected) in [("pause", Event::Paused), ("resume", Event::Resumed)] {
        let mut events = far.subscribe();
        near.ok(&["team", word]);
        events.wait_for(|event| *event == expected);
    }

    near.process("far").kill();
    near.wait_for_state("far", State::Failed);
    assert_eq!(near.wait_for_chat("far has failed").matches("has failed").count(), 1);
    poll(|| near.project.join("called").exists().then_some(())).unwrap();
    assert_has(&near.ok(&["team", "start", "far"]), &["far is running"]);
}

#[test]
#[ignore = "needs sshd"]
fn a_start_that_fails_there_says_why_and_leaves_nothing() {
    let machines = Machines::new(Sshd::without_nbs());
    let (near, nbs) = (&machines.near, machines.sshd.far_bin().join("nbs"));
    let refusal = |keys: &str, script: &str| {
        near.write("team.toml", agent("far", &format!("{keys}\nrestart = 'temporary'"), script));
        let said = near.exits(&["team", "up"], 1);
        near.ok(&["team", "down"]);
        machines.assert_nothing_runs_there();
        said
    };
    let install = |script: &str| {
        let draft = near.write("nbs", format!("#!/bin/sh\n{script}\n"));
        assert!(Command::new("install").arg(draft).arg(&nbs).status().unwrap().success());
    };
    assert_has(&refusal(AFAR, IDLE), &["`nbs` is not installed on box", "cargo install"]);
    install("exit 4");
    assert_has(&refusal(AFAR, IDLE), &["too old", "install nbs"]);
    install(r"printf '\001\000\000\000\143'; exec cat");
    assert_has(&refusal(AFAR, IDLE), &["link protocol 99", "install nbs"]);

    fs::remove_file(&nbs).unwrap();
    std::os::unix::fs::symlink(NBS, &nbs).unwrap();
    assert_has(&refusal("host = 'stranger'", IDLE), &["host key of stranger is not known"]);
    assert_has(&refusal("host = 'box'\ncwd = 'nowhere'", IDLE), &["no directory", "nowhere"]);
    assert_has(&refusal(AFAR, "echo no licence; exit 3"), &["exited with code 3", "no licence"]);
}

#[test]
#[ignore = "needs sshd"]
fn another_team_of_the_same_name_does_not_take_its_outpost() {
    let machines = Machines::start(&agent("far", AFAR, IDLE));
    let (rival, pid) = (machines.sshd.near(), machines.near.pid("far"));
    rival.write("team.toml", agent("far", AFAR, IDLE));
    assert_has(&rival.exits(&["team", "up"], 1), &["another team has the name"]);
    rival.ok(&["team", "kill"]);
    assert_eq!(machines.near.pid("far"), pid);
}

#[test]
#[ignore = "needs sshd"]
fn no_variable_of_ours_goes_there() {
    let mut machines = Machines::new(Sshd::start());
    machines.near.environment.insert("SECRET".into(), "hunter2".into());
    let keys = format!("{AFAR}\nenv = {{ GIVEN = 'yes' }}");
    machines.near.up(&agent("far", &keys, &format!("echo \"[$SECRET|$GIVEN]\"; {IDLE}")));
    machines.sshd.far.wait_for_output("far", "[|yes]");
}

#[test]
fn a_host_that_could_be_an_option_is_refused() {
    let team = TestTeam::new();
    team.write("team.toml", agent("far", "host = '-oProxyCommand=x'", IDLE));
    assert_has(&team.exits(&["team", "validate"], 4), &["is not a host", "user@name"]);
}

#[test]
#[ignore = "needs sshd"]
fn an_assistant_there_knows_its_team_and_keeps_its_conversation() {
    let machines = Machines::new(Sshd::start());
    let (near, far) = (&machines.near, &machines.sshd.far);
    far.write("toy.sh", toy::SCRIPT);
    near.write("goal.md", "Count the primes.");
    let toy = toy::toy("far", "host = 'box'\ncwd = 'project'\nbatch = '0s'");
    near.up(&toy::toy_spec(&format!("goal = 'goal.md'\n{}{toy}", idle(&["here"]))));
    assert_has(&far.turn("far", 1), &["team-mates: here", "(the operator):\n> Count the primes."]);
    near.say("here", "hello");
    assert_has(&far.turn("far", 2), &["from here (a team-mate)"]);

    let conversation = near.agent("far").conversation.unwrap();
    near.ok(&["team", "kick", "far"]);
    assert!(far.turn("far", 3).starts_with("[nbs] You were restarted"));
    assert_eq!(near.agent("far").conversation.unwrap(), conversation);
    near.say("sam", "@far?");
    near.wait_for_chat("session output for far");
    near.ok(&["team", "kick", "far", "--fresh"]);
    assert_ne!(near.agent("far").conversation.unwrap(), conversation);
    assert_eq!(texts(near, "Count"), ["Count the primes."]);
}

#[test]
#[ignore = "needs sshd"]
fn following_its_log_leaves_nothing_on_either_side() {
    let machines = Machines::start(&agent("far", AFAR, IDLE));
    let socket = machines.sshd.file("shared");
    machines.sshd.configure(&format!("ControlMaster auto\nControlPath {}", socket.display()));
    let mut terminal = Terminal::open(&machines.near, NBS, &["team", "logs", "far", "--follow"]);
    terminal.wait_for("ready");
    let (follower, is_shared) = (machines.far_command("--follow"), socket.exists());
    terminal.press("\x03");
    follower.wait_for_exit();
    assert!(!is_shared);
}

#[test]
#[ignore = "needs sshd"]
fn a_new_connection_does_not_revive_one_that_has_failed() {
    let machines = Machines::start(&agent("far", &format!("{AFAR}\nmax_restarts = 0"), IDLE));
    let near = &machines.near;
    near.process("far").kill();
    near.wait_for_state("far", State::Failed);
    machines.cut();
    machines.sshd.restore();
    assert_eq!(near.wait_until("far", |it| it.state != State::Unknown).state, State::Failed);
    assert_eq!(machines.sshd.far.output("far").matches("ready").count(), 1);
}

#[test]
#[ignore = "needs sshd"]
fn a_kill_while_it_is_being_replaced_leaves_nothing() {
    let machines = Machines::start(&agent("far", AFAR, STUBBORN));
    let near = &machines.near;
    machines.cut();
    near.exits(&["team", "kill"], 1);
    machines.sshd.restore();
    let mut up = near.command(&["team", "up"]);
    let mut up = up.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    machines.sshd.far.wait_for_output("far", "leaving");
    near.ok(&["team", "kill"]);
    up.wait().unwrap();
    machines.assert_nothing_runs_there();
    assert!(!machines.sshd.far.dir().is_up());
}

/// As when `ssh` rides on a shared connection that has gone silent, and so notices nothing.
#[test]
#[ignore = "needs sshd"]
#[cfg(debug_assertions)]
fn a_link_that_stands_but_does_not_answer_is_replaced() {
    let machines = Machines::start(&agent("far", AFAR, ECHO));
    let (near, pid) = (&machines.near, machines.near.pid("far"));
    let (frozen, mut events) = (machines.far_command("link"), near.subscribe());
    frozen.signal(Signal::STOP);
    near.say("sam", "ping 0");
    near.status();
    near.advance_clock(Duration::from_secs(20));
    events.wait_for(|event| event.to_string().contains("box does not answer"));
    near.wait_for_chat("pong 0");
    assert_eq!(near.pid("far"), pid);
    frozen.kill();
}

#[test]
#[ignore = "needs sshd"]
fn two_in_one_directory_there_get_a_long_backlog_and_each_other_s_posts_once() {
    let machines = Machines::start(&(agent("far", AFAR, ECHO) + &agent("twin", AFAR, IDLE)));
    let (near, far) = (&machines.near, &machines.sshd.far);
    let sam = "sam".parse().unwrap();
    machines.cut();
    let backlog = numbered(&"x".repeat(9000), 600);
    backlog.iter().for_each(|text| _ = near.id().chat().send(&sam, text.as_bytes()).unwrap());
    near.say("sam", "ping 0");
    machines.sshd.restore();
    for outpost in ["far", "twin"].map(|name| format!("{}.{name}", near.id().name)) {
        let chat = TeamId { root: far.project.clone(), name: outpost }.chat();
        let all =
            || chat.since(0).unwrap().into_iter().map(|it| String::from_utf8(it.text).unwrap());
        poll(|| all().find(|text| text == "pong 0")).unwrap();
        assert!(all().filter(|text| text.starts_with('x')).eq(backlog.iter().cloned()));
        assert_eq!(all().filter(|text| text == "pong 0").count(), 1);
    }
}

#[test]
#[ignore = "needs sshd"]
fn a_parcel_that_the_old_link_is_still_storing_is_not_stored_twice() {
    let machines = Machines::start(&agent("far", AFAR, IDLE));
    let (near, far) = (&machines.near, &machines.sshd.far);
    let (sam, backlog) = ("sam".parse().unwrap(), numbered(&"x".repeat(4000), 500));
    let first = machines.far_command("link");
    machines.cut();
    first.wait_for_exit();
    backlog.iter().for_each(|text| _ = near.id().chat().send(&sam, text.as_bytes()).unwrap());
    machines.sshd.restore();
    poll(|| (far.id().chat().end().unwrap() > 0).then_some(())).unwrap();
    machines.sshd.cut();
    machines.sshd.restore();
    near.say("sam", "the end");
    poll(|| texts(far, "the end").pop()).unwrap();
    assert!(texts(far, "x") == backlog);
}

#[test]
#[ignore = "needs sshd"]
fn the_session_and_log_tools_reach_it() {
    let typist =
        format!("until [ -e go ]; do sleep 0.05; done; nbs-ts send nbs-far-live no; {IDLE}");
    let machines = Machines::start(&(agent("far", AFAR, ECHO) + &agent("here", "", &typist)));
    let (near, handle) = (&machines.near, machines.near.agent("far").session);
    near.ok(&["ts", "send", &handle, "-it's $(text)"]);
    near.ok(&["nbs-ts", "wait-pattern", "--timeout=20", "nbs-far-live", "got: -it's $(text)"]);
    assert_has(&near.ok(&["ts", "screen", &handle]), &["got: -it's"]);
    assert_has(&near.ok(&["ts", "read", &handle, "--last=1", "--strip"]), &["got: -it's"]);
    assert_has(
        &near.exits(&["ts", "wait-pattern", &handle, "never", "--timeout=0"], 3),
        &["did not appear"],
    );
    assert_eq!(near.ok(&["ts", "status", &handle]), "alive\n");
    assert_has(&near.ok(&["nbs-ts-grep", "^got", "live", "--all"]), &["far:3:got: -it's"]);
    near.write("go", "");
    near.wait_for_output("here", "may not type");
}

#[test]
#[ignore = "needs sshd"]
fn the_dashboard_shows_its_screen_and_its_log() {
    let machines = Machines::start(&agent("far", AFAR, &format!("seq -f 'line %g.' 99; {ECHO}")));
    let mut terminal = Terminal::open(&machines.near, NBS, &["dashboard"]);
    terminal.wait_for("command on box");
    terminal.press("\r");
    terminal.wait_for("ready in");
    machines.near.say("sam", "ping 1");
    terminal.wait_for("got: ");
    terminal.press("g");
    terminal.wait_for("line 1.");
}

#[test]
#[ignore = "needs sshd"]
#[cfg(debug_assertions)]
fn a_panic_in_the_link_disturbs_no_agent() {
    let machines = Machines::start(&agent("far", AFAR, ECHO));
    let (near, pid) = (&machines.near, machines.near.pid("far"));
    crate::panics::panic_in(near, "far", "link").receive().unwrap().unwrap();
    near.say("sam", "ping 0");
    near.wait_for_chat("pong 0");
    assert_eq!(near.pid("far"), pid);
}
