//! `nbs-ts-helper` and `nbs-ts-sysctl`. No test reaches the machine's own systemd.

mod manager;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use manager::Manager;
use nbs_actors::status::State;

use crate::recovery::reboot;
use crate::scripts::{IDLE, agent, assert_has, idle, reader};
use crate::support::{NBS, Signal, Terminal, TestTeam, finish};

const AWKWARD: &str = r#"a %h 100% $HOME ${X} "b" 'c' \n `d` ; é"#;

fn helper(team: &TestTeam) -> Terminal {
    let mut terminal = Terminal::open(team, NBS, &["ts-helper"]);
    terminal.wait_for("The runtime is pid");
    terminal
}

#[test]
fn the_helper_keeps_an_idle_runtime_and_shows_its_diagnostics() {
    let team = TestTeam::new();
    let mut terminal = helper(&team);
    assert_has(&team.exits(&["nbs-ts-helper"], 1), &["another nbs-ts-helper"]);

    team.up(&idle(&["a"]));
    let runtime = team.runtime();
    team.ok(&["team", "down"]);
    team.guardian().kill();
    terminal.wait_for("the guardian died");
    assert!(runtime.is_alive());

    runtime.kill();
    terminal.wait_for("The runtime has ended.\nThe runtime is pid");
    let successor = team.daemons("nbs-runtime").pop().unwrap();
    terminal.press("\x03");
    assert_eq!(terminal.wait_for_exit().code(), Some(0));
    successor.wait_for_exit();
}

#[test]
fn the_helper_joins_a_running_team_and_leaves_it_running() {
    let team = TestTeam::start(&agent("a", "", &format!("nbs-ts-helper; echo code $?; {IDLE}")));
    assert_has(&team.wait_for_output("a", "ready"), &["a session of the runtime", "code 1"]);
    let (runtime, process) = (team.runtime(), team.process("a"));
    let mut terminal = helper(&team);
    terminal.process.signal(Signal::TERM);
    assert_eq!(terminal.wait_for_exit().code(), Some(0));
    assert_eq!((team.runtime().pid, team.pid("a")), (runtime.pid, process.pid));
}

#[test]
fn the_service_is_installed_stopped_started_and_removed() {
    let user = Manager::of(TestTeam::at(AWKWARD, "user"));
    for action in ["start", "stop", "restart", "status", "doctor"] {
        assert_has(&user.sysctl(action, 1), &["nbs-ts-sysctl install"]);
    }
    assert_has(&user.sysctl("install", 0), &["running", "loginctl enable-linger"]);
    assert_has(&user.sysctl("install", 1), &["--reinstall"]);
    let runtime = user.daemons("nbs-runtime").pop().unwrap();
    let pids = [user.helper().unwrap().pid, runtime.pid].map(|pid| format!("pid {pid}\n"));
    assert_has(&user.sysctl("status", 0), &[&pids[0], &pids[1], "control.sock", NBS]);

    assert_has(&user.sysctl("doctor", 1), &["FAIL  lingering"]);
    fs::write(user.state.join("linger"), "").unwrap();
    assert!(!user.sysctl("install --reinstall", 0).contains("linger"));
    user.up(&idle(&["a"]));
    assert_has(&user.sysctl("doctor", 0), &["PASS  team `"]);

    let pid = user.pid("a");
    user.sysctl("stop", 0);
    assert_has(&user.sysctl("status", 1), &["inactive"]);
    assert_has(&user.sysctl("doctor", 1), &["FAIL  it is running"]);
    user.sysctl("start", 0);
    let helper = user.helper().unwrap();
    user.sysctl("remove", 0);
    assert!(!helper.is_alive() && user.units().is_empty() && !user.state.join("enabled").exists());
    assert_has(&user.sysctl("remove", 0), &["not installed"]);
    assert_eq!(user.pid("a"), pid);
}

#[test]
fn the_service_takes_over_and_a_restart_moves_agents_to_the_new_build() {
    let user = Manager::of(TestTeam::new());
    user.up(&reader("a"));
    let (pid, first_guardian) = (user.pid("a"), user.guardian());
    let program = user.project.join("nbs");
    let copy = || {
        let copied = user.program("cp").args(["--remove-destination", NBS, "nbs"]).status();
        assert!(copied.unwrap().success());
    };
    let sysctl = |action| {
        let output = finish(user.program("./nbs").args(["ts-sysctl", action]).spawn().unwrap());
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let inode = |path: &str| fs::metadata(path).unwrap().ino();
    let runs_the_copy =
        || inode(&format!("/proc/{}/exe", user.runtime().pid)) == inode(program.to_str().unwrap());

    copy();
    assert_has(&sysctl("install"), &["installed and running"]);
    assert!(runs_the_copy() && !first_guardian.is_alive());

    let guardian = user.guardian();
    copy();
    assert_has(&sysctl("doctor"), &["FAIL  the runtime is the build"]);
    assert_has(&sysctl("restart"), &["has restarted"]);
    assert_has(&sysctl("doctor"), &["PASS  the runtime is the build"]);
    assert!(runs_the_copy() && guardian.is_alive());

    assert_eq!(user.pid("a"), pid);
    user.say("sam", "moved");
    user.wait_for_output("a", "sam: moved");
}

#[test]
fn teams_come_back_at_boot_under_the_login_environment() {
    let user = Manager::of(TestTeam::at(AWKWARD, "user"));
    let [paused, down] = ["paused", "down"].map(|project| user.beside(AWKWARD, project));
    user.write(".profile", "echo Welcome; export KEY=hunter2 NBS_HOME=/nowhere");
    let script = format!(r#"printf %s "key of ${{#KEY}}$NOTIFY_SOCKET in $NBS_HOME."; {IDLE}"#);
    user.up(&(agent("on", "", &script) + &idle(&["off"])));
    user.wait_for_output("on", "key of 0 in");
    user.ok(&["team", "stop", "off"]);
    user.write("team.toml", idle(&["never_applied"]));
    for (team, order) in [(&paused, "pause"), (&down, "down")] {
        team.up(&idle(&["a"]));
        team.ok(&["team", order]);
    }
    let boot = || {
        user.sysctl("stop", 0);
        reboot(&user);
        user.sysctl("start", 0);
    };

    user.sysctl("install", 0);
    let pid = user.pid("on");
    user.sysctl("install --reinstall --revive-teams", 0);
    [&*user, &paused].iter().for_each(|team| {
        user.wait_for_journal(&format!("{} needs no revival", team.project.display()));
    });
    assert_eq!(user.pid("on"), pid);

    boot();
    user.wait_for_journal("/user is back");
    user.wait_for_journal("/paused is back");
    user.wait_for_output("on", &format!("key of 7 in {}.", user.home.display()));
    let states: Vec<_> = user.status().agents.iter().map(|agent| agent.state).collect();
    assert_eq!(states, [State::Running, State::Stopped]);
    assert!(paused.status().paused && !down.dir().is_up());
    let mut grep = user.program("grep");
    grep.args(["-r", "hunter2", ".config", ".nbs"]).arg(&user.home);
    assert_eq!(grep.status().unwrap().code(), Some(1));

    assert_has(&user.sysctl("install --reinstall", 0), &["no longer come back"]);
    boot();
    assert_eq!(user.agent("on").state, State::Stopped);
    user.sysctl("stop", 0);
}

#[test]
fn a_start_that_fails_says_where_to_look() {
    let user = Manager::of(TestTeam::new());
    let _in_the_way = helper(&user);
    assert_has(&user.sysctl("install", 1), &["journalctl --user-unit nbs-ts-helper-"]);
    user.wait_for_journal("another nbs-ts-helper");
}

#[test]
fn each_home_has_one_unit_of_its_own() {
    let user = Manager::of(TestTeam::new());
    std::os::unix::fs::symlink(&user.home, user.project.join("alias")).unwrap();
    let run = |home: &str, action| {
        let mut command = user.command(&["nbs-ts-sysctl", action]);
        finish(command.env("NBS_HOME", home).spawn().unwrap()).status.code()
    };
    user.sysctl("install", 0);
    assert_eq!(run("alias", "stop"), Some(0));
    assert_eq!(run("line\nbreak", "install"), Some(1));
    let other = user.beside("other", "other-project");
    assert_eq!(run(other.home.to_str().unwrap(), "install"), Some(0));
    assert_eq!(user.units().len(), 2);
    assert_eq!(other.daemons("nbs-runtime").len(), 1);
    assert_eq!(run(other.home.to_str().unwrap(), "remove"), Some(0));
    user.sysctl("start", 0);
}

#[test]
fn without_systemd_the_message_says_what_to_do() {
    let mut team = TestTeam::new();
    for name in ["PATH", "HOME", "XDG_CONFIG_HOME"] {
        team.environment.insert(name.into(), team.project.clone().into());
    }
    let install = || team.exits(&["nbs-ts-sysctl", "install"], 1);
    assert_has(&install(), &["no systemd", "cannot run `systemctl`", "`nbs-ts-helper`"]);

    // Through a copy, as a file that a fork of ours has open for writing cannot be run.
    let script = team.write("script", "#!/bin/sh\necho 'Failed to connect to bus' >&2; exit 1");
    fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
    assert!(team.program("/bin/cp").args(["script", "systemctl"]).status().unwrap().success());
    assert_has(&install(), &["no systemd", "Failed to connect to bus"]);
    assert!(!team.project.join("systemd").exists());

    assert_has(&team.ok(&["nbs-ts-sysctl", "help"]), &["doctor"]);
    team.exits(&["nbs-ts-sysctl"], 4);
    team.exits(&["nbs-ts-sysctl", "reload"], 4);
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_unit_and_reads_its_paths_as_they_are() {
    let user = Manager::of(TestTeam::at(AWKWARD, "user"));
    user.sysctl("install --revive-teams", 0);
    user.wait_for_journal("The runtime is pid");
    // It only reads files, and is given no bus to find.
    let verify = |level| {
        let mut command = user.program("systemd-analyze");
        command.env("XDG_RUNTIME_DIR", &user.state).env("SYSTEMD_LOG_LEVEL", level);
        command.args(["verify", "--user", "--man=no", "--generators=no"]).args(user.units());
        let output = finish(command.spawn().unwrap());
        assert!(output.status.success(), "{output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let complaints = verify("info");
    assert!(!complaints.contains("nbs-ts-helper"), "{complaints}");

    // At this level it prints the unit as it has understood it.
    let dump = verify("debug");
    let variable = format!("Environment: NBS_HOME={}\n", user.home.display());
    assert_has(&dump, &[&variable, "KillMode: process", "Type: notify", "a %h 100% "]);
}
