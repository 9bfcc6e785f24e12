//! Workers: how they start, how each kind of end reaches their sponsor, and what is kept.

use std::time::Duration;
use std::{env, fs, thread};

use nbs_actors::events::Event;
use nbs_actors::staff::Parting;
use nbs_actors::status::State;
use nbs_store::workers::End;

use crate::panics::panic_in;
use crate::scripts::*;
use crate::support::{Process, TestTeam};
use crate::toy::{toy, toy_spec};

/// A worker that runs the line after `run:` in its task, and then waits.
pub const SCRIPTED: &str = r#"[workers]
command = ['sh', '-c', 'echo "ready in $PWD"; eval "$(sed -n "s/^run: //p" "$NBS_TASK_FILE")"; sleep 300 & wait']
"#;

fn team_with(keys: &str, agents: &str) -> TestTeam {
    TestTeam::start(&format!("[team]\noperator = 'sam'\n{SCRIPTED}{keys}\n{agents}"))
}

impl TestTeam {
    #[track_caller]
    pub fn spawn(&self, task: &str) -> String {
        self.ok(&["workers", "spawn", "job", ".", task]).trim().into()
    }

    /// Returns why it left, once it is out of the team.
    #[track_caller]
    pub fn parting_of(&self, name: &str) -> Parting {
        self.nth_parting_of(name, 1)
    }

    #[track_caller]
    pub fn nth_parting_of(&self, name: &str, nth: usize) -> Parting {
        let (mut events, mut partings) = (self.history(), Vec::new());
        events.wait_for(|event| {
            if let Event::Parted { agent, parting } = event {
                partings.extend((agent == name).then(|| parting.clone()));
            }
            partings.len() == nth
        });
        let is_in = || self.dir().is_up() && self.dir().last_spec().unwrap().has_guest(name);
        crate::support::in_dir(self.dir().path(), || (!is_in()).then_some(())).unwrap();
        partings.remove(nth - 1)
    }

    /// The worker that was started first.
    fn first_hired(&self) -> String {
        let hired = self.history().wait_for(|event| matches!(event, Event::Hired { .. }));
        let Event::Hired { agent, .. } = hired.event else { unreachable!() };
        agent
    }
}

#[test]
fn a_worker_is_in_the_tree_until_it_finishes_and_its_log_is_kept() {
    let team = team_with("", &idle(&["a"]));
    let name = team.spawn(
        "Count.\nState: completed\n## Log\nrun: printf 'one\\n\\033[31mtwo\\033[0m\\nthree\\n'",
    );
    assert!(nbs_store::workers::is_worker_name(&name) && name.starts_with("job-"), "{name}");
    team.wait_for_output(&name, "three");
    assert_has(
        &team.ok(&["team", "status", "--tree"]),
        &[&format!("{name}  running (worker for sam)")],
    );
    assert_eq!(
        team.ok(&["workers", "status", &name]),
        format!(
            "Worker: {name}\n  nbs-ts session: yes\n  task state:   running\n  status:       running\n"
        )
    );
    assert_has(
        &team.ok(&["workers", "list"]),
        &[&format!("  {name:25} running      session:alive log:")],
    );
    assert_eq!(
        team.ok(&["workers", "search", &name, "t(w)+o", "--context=1"]),
        "one\ntwo\nthree\n"
    );

    // As a model does with its edit tool.
    let (process, file) = (team.process(&name), team.id().workers().file(&name));
    let text =
        fs::read_to_string(file.path()).unwrap().replace("\nState: running", "\n**State:** Done");
    fs::write(file.path(), text + "It is 3, @team.\n## Notes\nmore").unwrap();
    assert_eq!(team.parting_of(&name), Parting::Ended(End::Completed));
    process.wait_for_exit();
    assert_has(
        &team.chat(),
        &[&format!("@sam worker {name} has completed its task\nIt is 3, ＠team.")],
    );
    assert_eq!(team.ok(&["workers", "results", &name]), "## Log\nIt is 3, @team.\n");
    assert_eq!(team.ok(&["workers", "search", &name, "two", "--context=0"]), "two\n");
    team.exits(&["workers", "search", &name, "four"], 1);
    assert_has(&team.ok(&["workers", "list"]), &["session:dead  log:"]);
    assert_has(&team.ok(&["bus", "check", ".nbs/events"]), &["worker-spawned"]);
}

#[test]
fn it_outlives_its_sponsors_restart_and_the_runtime_and_wakes_only_its_sponsor() {
    let boss = format!(
        "[ -e spawned ] || nbs-workers spawn job . 'run: read go; nbs-workers finish --state=escalated stuck' > spawned\n{READER}"
    );
    let team = team_with("", &(agent("boss", "notify = true", &boss) + &idle(&["other"])));
    let name = team.first_hired();
    team.wait_for_output("boss", "ready");
    let pid = team.pid(&name);
    team.crash("boss");
    team.runtime().kill();
    panic_in(&team, "", "steward").receive().unwrap().unwrap();
    assert_eq!(team.pid(&name), pid);

    team.ok(&["ts", "send", &team.agent(&name).session, "go"]);
    team.wait_for_output("boss", &format!("@boss worker {name} has escalated its task\nstuck"));
    assert_has(&team.ok(&["workers", "status", &name]), &["task state:   escalated"]);
}

#[test]
fn one_that_is_out_of_restarts_has_died_and_can_be_continued() {
    let team = team_with("max_restarts = 1", &idle(&["a"]));
    let name = team.spawn("run: echo last words");
    team.crash(&name);
    team.wait_for_outputs(&name, "last words", 2);
    team.process(&name).kill();
    assert!(matches!(team.parting_of(&name), Parting::Died(_)));
    assert_has(
        &team.chat(),
        &[&format!("@sam worker {name} has died: it was killed by SIGKILL"), "| last words"],
    );
    assert_has(&team.ok(&["workers", "status", &name]), &["died (session exited unexpectedly)"]);
    assert_has(&team.ok(&["bus", "check", ".nbs/events"]), &["worker-died"]);
    assert_has(&team.ok(&["workers", "session", &name]), &["DEAD", "NOT FOUND"]);

    team.ok(&["workers", "continue", &name]);
    team.wait_for_output(&name, "last words");
    assert_has(&team.ok(&["workers", "session", &name]), &["Status:     ALIVE"]);
    assert_eq!(
        team.ok(&["workers", "search", &name, "last", "--context=0"]).matches("last").count(),
        3
    );
}

#[test]
fn a_script_that_exits_cleanly_has_completed() {
    let team = team_with("", &idle(&["a"]));
    let name = team.spawn("run: exit 0");
    assert_eq!(team.parting_of(&name), Parting::Ended(End::Completed));
    assert_has(&team.ok(&["workers", "status", &name]), &["status:       completed\n"]);
}

#[test]
fn one_that_cannot_start_says_why() {
    let team = team_with("", &idle(&["a"]));
    let said = team.exits(&["workers", "spawn", "job", ".", "run: echo no key; exit 3"], 1);
    assert_has(&said, &["exited with code 3", "no key"]);
    assert_eq!(team.status().agents.len(), 1);
}

#[test]
fn dismissal_a_timeout_and_the_teams_end_are_each_told() {
    let team = team_with("timeout = '1h'", &idle(&["a"]));
    let dismissed = team.spawn("wait");
    let said = team.ok(&["workers", "dismiss", &dismissed]);
    assert_has(
        &said,
        &[
            "Killed nbs-ts session: nbs-job-",
            "Log preserved: ",
            &format!("Dismissed: {dismissed}\n"),
        ],
    );
    assert_has(&team.ok(&["workers", "dismiss", &dismissed]), &["nbs-ts session already dead"]);
    assert_has(&team.ok(&["workers", "status", &dismissed]), &["status:       dismissed"]);

    let late = team.spawn("wait");
    team.advance_clock(Duration::from_mins(61));
    assert_eq!(team.parting_of(&late), Parting::TimedOut);

    let last = team.spawn("wait");
    team.ok(&["team", "down"]);
    assert_has(
        &team.chat(),
        &["was dismissed", "ran out of time", &format!("{last} was stopped with its team")],
    );
    assert!(team.id().workers().file(&last).log_path().exists());
}

#[test]
fn of_racing_spawns_no_more_than_the_cap_start() {
    let team = team_with("max = 2", &idle(&["a"]));
    let spawn = || team.run(&["workers", "spawn", "job", ".", "wait"]);
    let outputs: Vec<_> = thread::scope(|scope| {
        let racers: Vec<_> = (0..6).map(|_| scope.spawn(spawn)).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    let (started, refused): (Vec<_>, Vec<_>) =
        outputs.into_iter().partition(|it| it.status.success());
    assert_eq!((started.len(), team.id().workers().names().unwrap().len()), (2, 2));
    assert_has(
        &String::from_utf8_lossy(&refused[0].stderr),
        &["limit of 2 live workers", "[workers]"],
    );
    team.ok(&["workers", "dismiss", String::from_utf8_lossy(&started[0].stdout).trim()]);
    team.spawn("wait");
}

#[test]
fn a_team_that_is_down_comes_up_for_a_worker_alone() {
    let team = TestTeam::new();
    team.write("team.toml", format!("{SCRIPTED}{}", idle(&["a"])));
    fs::create_dir(team.project.join("sub")).unwrap();
    team.write("skill.md", "\u{feff}Be brief.\r\n");
    let name = team.ok(&["nbs-spawn-worker", "tester", ".", "skill.md", "run: read go; exit"]);
    let name = name.trim();
    assert_eq!((name.len(), team.status().agents.len()), ("tester-".len() + 8, 1));
    let other = team.ok(&["workers", "spawn", "job", "sub", "wait"]);
    team.wait_for_output(other.trim(), "/sub\n");
    let task = fs::read_to_string(team.id().workers().file(name).path()).unwrap();
    assert_has(&task, &["## Task Instructions\n\nBe brief.\n"]);

    let (mut events, runtime) = (team.subscribe(), team.runtime());
    team.ok(&["workers", "dismiss", other.trim()]);
    team.ok(&["ts", "send", &team.agent(name).session, "go"]);
    events.wait_for(|event| *event == Event::Down);
    runtime.wait_for_exit();
    assert_has(&team.chat(), &["has completed its task"]);
}

#[test]
fn an_assistant_inherits_the_teams_mode_and_keeps_its_conversation() {
    let team = TestTeam::of_toys(&(toy("a", "permissions = 'auto'\nwake = 'never'")));
    let name = team.spawn("Sort $(the) list");
    assert_has(
        &team.output(&name),
        &["<--auto>", "You are a worker. `sam`", "Your task:\n\nSort $(the) list>"],
    );
    team.post("sam", "for everyone, @team");
    team.say("a", &format!("@{name} only this"));
    let turn = team.turn(&name, 1);
    assert!(turn.contains("only this") && !turn.contains("for everyone"), "{turn}");

    let id = team.agent(&name).conversation.unwrap();
    team.crash(&name);
    team.wait_for_output(&name, &format!("<--resume={id}>"));
    team.ok(&["workers", "continue", &name, "--model=big"]);
    team.wait_for_output(&name, &format!("<--model=big> <--resume={id}>"));
    team.ok(&["workers", "dismiss", &name]);
    assert_has(&team.ok(&["workers", "session", &name]), &[&id, "Model:      big"]);
    team.ok(&["workers", "continue", &name, "--model=small"]);
    team.wait_for_output(&name, &format!("<--model=small> <--resume={id}>"));
    assert_has(&team.turn(&name, 1), &["asked to go on"]);
    assert_has(&team.ok(&["workers", "status", &name]), &["task state:   running"]);
}

#[test]
fn one_that_stops_short_is_nudged_and_then_reported() {
    let team = TestTeam::of_toys(&toy("a", "wake = 'never'"));
    let name = team.spawn("Sort the list");
    team.advance_clock(Duration::from_mins(3));
    assert_has(&team.turn(&name, 1), &["your task is not finished"]);
    team.advance_clock(Duration::from_mins(3));
    team.wait_for_chat(&format!("@sam worker {name} has stopped without finishing"));
    team.advance_clock(Duration::from_mins(30));
    team.assert_notices(&name, 1);
}

#[test]
fn a_digest_is_kept_and_posted_and_a_restart_starts_from_one() {
    let digester = "[workers]\ncommand = ['sh', '-c', 'nbs-workers finish \"So far, @a: $(nbs-chat count \"$NBS_CHAT\")\"']\n";
    let team = TestTeam::of_toys(
        &(digester.to_owned() + &toy("a", "wake = 'mentions'") + &toy("off", "")),
    );
    team.ok(&["team", "stop", "off"]);
    assert_has(&team.ok(&["nbs-digest-spawn", &team.chat_file()]), &["needs no digest"]);
    (0..11).for_each(|number| team.say("off", &format!("note {number}")));
    let path = team.ok(&["nbs-digest-spawn", &team.chat_file(), "--wait"]);
    assert_eq!(fs::read_to_string(path.trim()).unwrap(), "So far, @a: 11\n");
    assert_has(&team.chat(), &["So far, ＠a: 11"]);

    let old = team.agent("a").conversation;
    team.ok(&["team", "restart"]);
    assert_has(&team.turn("a", 1), &["You have new conversations", "So far, ＠a: 12"]);
    assert_ne!(team.agent("a").conversation, old);
    assert_eq!(team.agent("off").state, State::Stopped);
    team.exits(&["nbs-digest-spawn", "missing.chat"], 1);
    team.exits(&["nbs-digest-spawn"], 4);
}

#[test]
fn an_agent_may_not_hire_outside_its_project_or_raise_the_cap() {
    let script = format!(
        "nbs-workers spawn job / wait; sed -i 's/^max = 1/max = 9/' team.toml; nbs-team up; {IDLE}"
    );
    let team = team_with("max = 1", &agent("a", "", &script));
    assert_has(
        &team.wait_for_output("a", "ready"),
        &["outside its project", "may not raise the limit on workers"],
    );
}

#[test]
fn a_reboot_leaves_a_worker_for_up_to_bring_back() {
    let team = team_with("", &idle(&["a"]));
    let name = team.spawn("wait");
    let mut all = team.processes();
    all.extend([team.runtime(), team.guardian()]);
    Process::kill_together(&all);
    team.ok(&["team", "up"]);
    team.wait_for_outputs(&name, "ready", 2);
}

#[test]
fn mistakes_have_their_exit_codes() {
    let team = team_with("", &idle(&["a"]));
    assert_eq!(team.ok(&["workers", "list"]), "NBS Workers:\n  (none)\n");
    for action in ["status", "results", "dismiss", "continue", "session"] {
        team.exits(&["workers", action, "job-0000"], 2);
        team.exits(&["workers", action, "../x"], 4);
    }
    team.exits(&["workers", "search", "job-0000", "x"], 2);
    team.exits(&["workers", "search", "job-0000", "("], 4);
    for [slug, dir, task] in
        [["Job", ".", "x"], ["a-b", ".", "x"], ["job", "nowhere", "x"], ["job", ".", " "]]
    {
        team.exits(&["workers", "spawn", slug, dir, task], 4);
    }
    team.exits(&["nbs-spawn-worker", "job", ".", "missing.md", "x"], 4);
    assert_has(&team.exits(&["workers", "dismiss", "a"], 1), &["nbs-team stop"]);
    team.ok(&["team", "pause"]);
    assert_has(&team.exits(&["workers", "spawn", "job", ".", "x"], 1), &["nbs-team resume"]);

    fs::create_dir(team.id().workers().dir()).unwrap();
    team.write(".nbs/workers/old.md", "\u{feff}# Worker: old\r\nState: \x1b[2Jodd\r\n");
    team.write(".nbs/workers/scribe-skill.md", "A role.");
    team.exits(&["workers", "results", "old"], 1);
    assert_eq!(
        team.ok(&["workers", "list"]),
        format!("NBS Workers:\n  {:25} \\x1b[2Jodd   session:dead  no-log\n", "old")
    );
}

#[test]
fn a_session_of_the_original_tools_is_read() {
    let team = TestTeam::new();
    fs::create_dir_all(team.project.join(".nbs/sessions")).unwrap();
    let honest = "type M = record session_id : String; model : String; end;\n\
                  var result : M = (session_id : 'abc-1'; model : 'opus');";
    team.write(".nbs/sessions/ann.honest", honest);
    team.write(".nbs/sessions/bob.json", r#"{"session_id": "def-2"}"#);
    assert_has(
        &team.ok(&["workers", "session", "ann"]),
        &["Session ID: abc-1", "Model:      opus"],
    );
    assert_has(&team.ok(&["workers", "session", "bob"]), &["Session ID: def-2"]);
}

#[test]
#[ignore = "needs the samples"]
fn the_samples_task_files_are_read() {
    let (team, samples) = (TestTeam::new(), env::var("NBS_SAMPLES").unwrap());
    fs::create_dir(team.project.join(".nbs")).unwrap();
    std::os::unix::fs::symlink(format!("{samples}/nbs/workers"), team.project.join(".nbs/workers"))
        .unwrap();
    let listed = team.ok(&["workers", "list"]);
    let rows: Vec<Vec<&str>> =
        listed.lines().skip(1).map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(
        rows.iter().map(|row| row[1]).collect::<Vec<_>>(),
        ["completed", "in_progress", "complete", "completed"]
    );
    for row in rows {
        let text = fs::read_to_string(format!("{samples}/nbs/workers/{}.md", row[0])).unwrap();
        let from_log = &text[text.find("\n## Log").unwrap() + 1..];
        let expected = from_log.find("\n## ").map_or(from_log, |next| &from_log[..=next]);
        assert_eq!(team.ok(&["workers", "results", row[0]]).trim_end(), expected.trim_end());
    }
}

#[test]
fn digests_have_a_cap_too() {
    let team = team_with("max = 1", &idle(&["a"]));
    (0..11).for_each(|number| team.say("a", &format!("note {number}")));
    team.spawn("wait");
    let digest = ["nbs-digest-spawn", &team.chat_file()];
    team.ok(&digest);
    assert_has(&team.exits(&digest, 1), &["limit of 1 live digests"]);
}

#[test]
fn an_empty_digest_restarts_nothing() {
    let team = TestTeam::of_toys(&format!(
        "[workers]\ncommand = ['true']\n{}",
        toy("a", "wake = 'never'")
    ));
    (0..11).for_each(|number| team.say("a", &format!("note {number}")));
    let old = team.agent("a").conversation;
    assert_has(&team.exits(&["team", "restart"], 1), &["nothing was restarted"]);
    assert_eq!(team.agent("a").conversation, old);
}

#[test]
fn an_agent_that_hires_unasked_gets_nobody_with_wider_permissions() {
    let hires = "nbs-workers spawn job . wait; nbs-spawn-worker fixup . goal.md anything";
    let boss = toy("a", &format!("permissions = 'auto'\nenv = {{ GREET = '{hires}' }}"));
    let spec = toy_spec(&format!("[defaults]\npermissions = 'dangerous'\n{boss}"));
    let team = TestTeam::for_toys();
    team.up(&spec.replace("\nauto = ", "\ndangerous = ['--anything']\nauto = "));
    team.wait_for_output("a", "fixup\n");
    for name in [&team.first_hired(), "fixup"] {
        team.wait_for_output(name, "started:");
        assert_has(&team.output(name), &["<--auto>"]);
    }
    assert_has(&team.output(&team.spawn("wait")), &["<--anything>"]);
}
