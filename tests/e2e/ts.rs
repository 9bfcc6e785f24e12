//! `nbs-ts`: a loose session's life, from `create` to `gc`.

mod agents;
mod input;
mod local;
mod output;
mod programs;
mod shell;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::{Process, Signal, TestTeam, finish, poll};

/// A session, driven through the real commands.
struct Session<'a> {
    team: &'a TestTeam,
    handle: String,
}

/// With no team, and with the project as the user's home, so that no real start-up file is read.
fn user() -> TestTeam {
    let mut team = TestTeam::new();
    team.environment.insert("HOME".into(), team.project.clone().into());
    team.environment.insert("LC_ALL".into(), "C.UTF-8".into());
    team
}

impl<'a> Session<'a> {
    #[track_caller]
    fn create(team: &'a TestTeam, args: &[&str]) -> Self {
        Self::printed_by(team, &[&["ts", "create"], args].concat())
    }

    #[track_caller]
    fn printed_by(team: &'a TestTeam, args: &[&str]) -> Self {
        Self { team, handle: team.ok(args).trim_end().into() }
    }

    #[track_caller]
    fn exits(&self, verb: &str, args: &[&str], code: i32) -> String {
        self.team.exits(&[&["ts", verb, &self.handle], args].concat(), code)
    }

    #[track_caller]
    fn ok(&self, verb: &str, args: &[&str]) -> String {
        self.exits(verb, args, 0)
    }

    #[track_caller]
    fn send(&self, text: &str) {
        self.ok("send", &[text]);
    }

    #[track_caller]
    fn wait_for(&self, pattern: &str) {
        let waited = self.team.run(&["ts", "wait-pattern", &self.handle, pattern, "--timeout=20"]);
        assert!(waited.status.success(), "no {pattern:?} in:\n{}", self.text());
    }

    /// Returns what `status` then prints.
    #[track_caller]
    fn wait_for_end(&self) -> String {
        assert!(self.exits("wait-pattern", &["never printed"], 3).contains("before the session"));
        self.ok("status", &[])
    }

    fn text(&self) -> String {
        self.ok("read", &["--strip"])
    }

    fn dir(&self) -> PathBuf {
        self.team.home.join("sessions").join(&self.handle)
    }

    /// The process whose number it has printed as `<name> <number>;`.
    #[track_caller]
    fn process(&self, name: &str) -> Process {
        self.wait_for(&format!("{name} "));
        self.wait_for(";");
        let text = self.text();
        let (_, after) = text.split_once(&format!("{name} ")).unwrap();
        Process::open(after.split_once(';').unwrap().0.parse().unwrap())
    }
}

fn restart_runtime(team: &TestTeam) {
    poll(|| team.daemons("nbs-runtime").pop()).expect("there is no runtime").kill();
}

#[test]
fn a_dead_session_keeps_its_log_and_exit_code_and_no_process() {
    let team = user();
    let session = Session::create(&team, &["--name=job", "read line; echo got $line\nexit 7"]);
    assert_eq!(fs::metadata(session.dir()).unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(session.ok("status", &[]) + &session.ok("exit-code", &[]), "alive\n-1\n");
    let daemons = ["nbs-holder", "nbs-runtime", "nbs-guardian"].map(|name| team.daemons(name));

    team.ok(&["ts", "send", "job", "-x $(y)"]);
    assert_eq!(session.wait_for_end(), "dead\nexit_code: 7\n");
    daemons.iter().for_each(|named| named[0].wait_for_exit());

    assert_eq!(session.ok("exit-code", &[]), "7\n");
    assert_eq!(session.ok("read", &[]), "-x $(y)\r\ngot -x $(y)\r\n");
    assert_eq!(session.ok("screen", &[]), "-x $(y)\ngot -x $(y)\n");
    let listed = format!("{}\tdead\tjob\tread line; echo got $line\\nexit 7\n", session.handle);
    assert_eq!(team.ok(&["ts", "list"]), listed);
    assert!(session.exits("send", &["more"], 1).contains("exited with code 7"));
    assert!(team.daemons("nbs-guardian").is_empty());
}

#[test]
fn kill_leaves_only_the_log_and_gc_takes_that() {
    let team = user();
    let script = "(env -i setsid sh -c 'trap \"\" TERM; echo stray $$\\;; exec sleep 300' &); cat";
    let (killed, living) =
        (Session::create(&team, &["--name=x", script]), Session::create(&team, &["cat"]));
    let stray = killed.process("stray");
    killed.ok("kill", &[]);
    assert!(!stray.is_alive());
    assert_eq!(killed.ok("status", &[]), "dead\nexit_code: 143\n");
    assert!(killed.text().contains("stray"));
    team.exits(&["ts", "find", "x"], 2);
    assert_eq!(team.ok(&["ts", "list"]), format!("{}\talive\t-\tcat\n", living.handle));
    assert!(team.ok(&["ts", "list", "--all"]).contains(&killed.handle));

    assert_eq!(team.ok(&["ts", "gc"]), "Removed 0 dead sessions.\n");
    assert_eq!(team.ok(&["ts", "gc", "--hours=0"]), "Removed 1 dead session.\n");
    killed.exits("read", &[], 2);
    assert_eq!(living.ok("status", &[]), "alive\n");
}

#[test]
fn find_prefers_the_living_and_list_filters_by_a_part_of_the_name() {
    let team = user();
    let living = Session::create(&team, &["--name=build.1", "cat"]);
    Session::create(&team, &["--name=build.1", "true"]).wait_for_end();
    Session::create(&team, &["--name=other", "cat"]);
    assert_eq!(team.ok(&["ts", "find", "build.1"]).trim_end(), living.handle);
    team.exits(&["ts", "find", "build"], 2);
    assert_eq!(team.ok(&["ts", "list", "--name=ild"]).lines().count(), 2);
}

#[test]
fn a_session_its_screen_and_its_size_outlast_the_runtime() {
    let team = user();
    let session = Session::create(&team, &["stty size; while read; do stty size; done"]);
    session.wait_for("24 80");
    session.ok("resize", &["100x30"]);
    assert_eq!(session.ok("screen", &[]), "24 80\n");
    restart_runtime(&team);
    assert_eq!(session.ok("screen", &[]), "24 80\n");
    session.send("");
    session.wait_for("30 100");
    restart_runtime(&team);
    session.ok("keys", &["Ctrl-D"]);
    assert_eq!(session.wait_for_end(), "dead\nexit_code: 0\n");
}

#[test]
fn after_a_reboot_a_session_is_dead() {
    let team = user();
    let session = Session::create(&team, &["echo shell $$\\;; exec cat"]);
    let mut everything = vec![session.process("shell")];
    everything
        .extend(["nbs-holder", "nbs-runtime", "nbs-guardian"].map(|it| team.daemons(it).remove(0)));
    Process::kill_together(&everything);
    assert_eq!(session.ok("status", &[]), "dead\nexit_code: 137\n");
    assert_eq!(team.ok(&["ts", "gc", "--hours=0"]), "Removed 1 dead session.\n");
}

#[test]
fn a_holders_death_ends_its_session() {
    let team = user();
    let session = Session::create(&team, &["trap '' HUP; echo shell $$\\;; exec sleep 300"]);
    let shell = session.process("shell");
    team.daemons("nbs-holder")[0].kill();
    assert_eq!(session.wait_for_end(), "dead\nexit_code: 137\n");
    shell.wait_for_exit();
}

#[test]
fn the_environment_is_the_callers_and_is_not_stored() {
    let mut team = user();
    team.ok(&["ts", "create", "cat"]);
    team.environment.insert("SECRET".into(), "hunter2".into());
    let session = Session::create(&team, &["--", "sh", "-c", "echo ${#SECRET} $TERM $PWD; cat"]);
    session.wait_for(&format!("7 xterm-256color {}", team.project.display()));
    let search = team.program("grep").args(["-r", "hunter2"]).arg(&team.home).output().unwrap();
    assert_eq!(search.status.code(), Some(1));
}

#[test]
fn bad_input_gets_its_exit_code_and_starts_nothing() {
    let team = user();
    for args in [
        &["create", " "][..],
        &["create", "--name=a b", "cat"],
        &["create", "--size=0x0", "cat"],
        &["status", "../x"],
        &["resize", "0123abcd", "9999", "1"],
        &["keys", "0123abcd", "Hyper-x"],
        &["wait-pattern", "0123abcd", ""],
        &["wait-complete", "0123abcd", "--timeout=-1"],
        &["read", "0123abcd", "--offset=1", "--last=1"],
        &["gc", "--hours=nan"],
    ] {
        team.exits(&[&["ts"], args].concat(), 4);
    }
    for verb in ["status", "exit-code", "read", "read-new", "screen", "kill", "wait-complete"] {
        assert!(team.exits(&["ts", verb, "0123abcd"], 2).contains("help: "));
    }
    assert!(!team.home.join("run").exists());
    assert!(team.exits(&["ts", "create", "no-such-program", "x"], 1).contains("not found"));
    assert_eq!(team.ok(&["ts", "list", "--all"]), "");
}

#[test]
fn a_session_has_the_umask_of_its_creator_and_not_the_runtimes() {
    let team = user();
    let script = format!("umask 057; '{}' ts create umask >handle", env!("CARGO_BIN_EXE_nbs"));
    assert_eq!(Session::create(&team, &[&script]).wait_for_end(), "dead\nexit_code: 0\n");
    let handle = fs::read_to_string(team.project.join("handle")).unwrap();
    Session { team: &team, handle: handle.trim_end().into() }.wait_for("0057");
}

#[test]
fn create_prints_no_handle_for_a_launch_that_was_lost_with_the_runtime() {
    let team = user();
    let first = Session::create(&team, &["cat"]);
    let guardian = team.daemons("nbs-guardian").remove(0);
    guardian.signal(Signal::STOP);
    let create = team.command(&["ts", "create", "--name=second", "cat"]).spawn().unwrap();
    poll(|| team.run(&["ts", "find", "second"]).status.success().then_some(())).unwrap();
    restart_runtime(&team);
    guardian.kill();

    let created = finish(create);
    assert!(String::from_utf8_lossy(&created.stderr).contains("died meanwhile"), "{created:?}");
    assert_eq!(team.ok(&["ts", "list"]), format!("{}\talive\t-\tcat\n", first.handle));
}
