//! `nbs-ts-grep`, `nbs-ts-query` and `nbs-ts-render`.

use std::fs::{self, File};
use std::path::Path;

use nbs_runtime::holder::output_log;
use nbs_runtime::log::Log;

use crate::scripts::{IDLE, agent, assert_has};
use crate::support::{TestTeam, finish, poll};

/// Brings up the team `live`, whose agents each `printf` their text.
fn print(team: &TestTeam, texts: &[(&str, &str)]) {
    let printer =
        |(name, text): &(&str, &str)| agent(name, "", &format!("printf '{text}'; {IDLE}"));
    let agents: String = texts.iter().map(printer).collect();
    team.up(&format!("[team]\nname = 'live'\n{agents}"));
    texts.iter().for_each(|(name, _)| drop(team.wait_for_output(name, "ready\n")));
}

#[test]
fn grep_and_query_agree_on_line_numbers_after_the_team_is_down() {
    let team = TestTeam::new();
    print(&team, &[("b", r"one\ner\033[31mror\033[0m: é\n1\r2\nerror(4)\n"), ("a", r"no error\n")]);
    team.ok(&["team", "down"]);

    let grep = |args: &[&str], code| team.exits(&[&["nbs-ts-grep"], args].concat(), code);
    assert_eq!(grep(&["error", "live", "--all"], 0), "a:1:no error\nb:2:error: é\nb:5:error(4)\n");
    assert_eq!(grep(&["^(one|[0-9])$", "live", "b", "--from=2", "--to=3"], 0), "b:3:1\n");
    assert_eq!(grep(&["-F", "r(4", "live", "b"], 0), "b:5:error(4)\n");
    assert_eq!(grep(&["31m", "live", "--all"], 1), "");

    let query = |from, to| team.ok(&["nbs-ts-query", "live", "b", from, to]);
    assert_eq!(query("--from=2", "--to=2"), "error: é\n");
    assert_eq!(query("--from=5", "--to=99"), "error(4)\nready\n");
    assert_eq!(query("--from=1", "--to=99"), team.ok(&["team", "logs", "b"]));
    assert!(team.daemons("nbs-runtime").is_empty());
}

#[test]
fn mistakes_are_explained() {
    let team = TestTeam::new();
    print(&team, &[("a", "")]);
    for (line, code, words) in [
        ("nbs-ts-grep x live", 4, "<AGENT>"),
        ("nbs-ts-grep x live a --all", 4, "--all"),
        ("nbs-ts-grep ( live a", 4, "help: -F"),
        ("nbs-ts-grep x live ../agents/a", 4, "these have: a"),
        ("nbs-ts-grep x dead a", 1, "live in "),
        ("nbs-ts-query live a --from=1", 4, "--to"),
        ("nbs-ts-query live a --from=0 --to=1", 4, "--from"),
        ("nbs-ts-query live a --from=2 --to=1", 4, "swap"),
        ("nbs-ts-query live a --from=2 --to=9", 1, "ends at line 1"),
        ("nbs-ts-render --width=0", 4, "2..=1000"),
        ("nbs-ts-render --height=501", 4, "1..=500"),
    ] {
        assert_has(&team.exits(&line.split(' ').collect::<Vec<_>>(), code), &[words]);
    }
}

#[test]
fn a_tag_means_this_projects_team_and_else_the_one_that_is_up() {
    let first = TestTeam::at("home", "first");
    let [second, outside] = ["second", "outside"].map(|project| first.beside("home", project));
    let grep = |from: &TestTeam, code| from.exits(&["nbs-ts-grep", "in", "live", "a"], code);
    print(&first, &[("a", r"in first\n")]);
    assert_eq!(grep(&outside, 0), "a:1:in first\n");

    print(&second, &[("a", r"in second\n")]);
    assert_has(&grep(&outside, 4), &["/first", "/second"]);
    first.ok(&["team", "down"]);
    assert_eq!(grep(&outside, 0), "a:1:in second\n");
    assert_eq!(grep(&first, 0), "a:1:in first\n");
}

#[test]
fn a_rotated_log_is_read_across_its_files_and_numbered_from_the_oldest() {
    let team = TestTeam::new();
    print(&team, &[("a", "")]);
    team.ok(&["team", "down"]);
    let log = Log { segment_bytes: 1, segments_kept: 3, ..output_log(&team.dir().agent("a")) };
    let mut writer = log.writer().unwrap();
    for part in [&b"kept\r\nca\x1b[3"[..], b"1mf\xc3", b"\xa9"] {
        writer.append(part).unwrap();
    }
    assert_has(&team.ok(&["nbs-ts-grep", "café", "live", "a"]), &["a:2:café\nnote: ", "rotated"]);
    assert!(team.ok(&["nbs-ts-query", "live", "a", "--from=1", "--to=1"]).starts_with("kept\n"));
}

fn render(team: &TestTeam, input: &Path, args: &[&str]) -> String {
    let mut command = team.command(&["nbs-ts-render"]);
    let output = finish(command.args(args).stdin(File::open(input).unwrap()).spawn().unwrap());
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn render_prints_the_screen_that_is_left() {
    let team = TestTeam::new();
    let shown = |output: &str, args: &[&str]| render(&team, &team.write("raw", output), args);
    assert_eq!(shown("", &[]), "");
    assert_eq!(shown("gone\x1b[2J\x1b[2;3H10%\r\x1b[2C99", &[]), "\n  99%\n");
    assert_eq!(shown("1\r\n2\r\nabc日本", &["--width=5", "--height=3"]), "2\nabc日\n本\n");
    assert_eq!(shown(&"x".repeat(80 * 30), &[]), format!("{}\n", "x".repeat(80)).repeat(24));
    // Some read ends at each byte of this.
    assert_eq!(shown(&"\r\x1b[31m日本!".repeat(100_000), &[]), "日本!\n");

    let styled = "a\x1b[1;31mb\x1b]52;c;aGk=\x07\x1b[m\r\nc";
    assert_eq!(shown(styled, &[]), "ab\nc\n");
    assert_eq!(shown(styled, &["--no-strip"]), "a\x1b[0;1;31mb\x1b[0m\nc\n");
}

/// A tmux server of our own.
struct Tmux<'a>(&'a TestTeam);

impl Tmux<'_> {
    fn run(&self, args: &[&str]) -> String {
        let mut command = self.0.program("tmux");
        command.env_remove("TMUX").env("LC_ALL", "C.UTF-8");
        command.args(["-S", "./tmux.sock", "-f", "/dev/null", "-u"]).args(args);
        String::from_utf8(finish(command.spawn().unwrap()).stdout).unwrap()
    }

    fn capture(&self, session: &str, file: &Path, width: &str, height: &str) -> String {
        // The title comes last, and so tells that tmux has taken in all the rest.
        let script = r#"stty raw -echo; cat "$0"; printf '\033]2;shown\007'; exec cat >/dev/null"#;
        let new = ["new-session", "-d", "-s", session, "-x", width, "-y", height];
        self.run(&[&new[..], &["sh", "-c", script, file.to_str().unwrap()]].concat());
        let title = || self.run(&["display-message", "-p", "-t", session, "#{pane_title}"]);
        poll(|| (title() == "shown\n").then_some(())).expect("tmux did not show the file");
        self.run(&["capture-pane", "-p", "-t", session])
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs tmux and $NBS_SAMPLES"]
fn render_agrees_with_tmux_on_the_samples() {
    let samples = std::env::var("NBS_SAMPLES").expect("NBS_SAMPLES is not set");
    let entries = fs::read_dir(Path::new(&samples).join("screens")).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "raw"));
    assert!(!files.is_empty());

    let team = TestTeam::new();
    let tmux = Tmux(&team);
    for file in files {
        let name = file.file_stem().unwrap().to_str().unwrap();
        let (width, height) = name.rsplit('-').next().unwrap().split_once('x').unwrap();
        let ours = render(&team, &file, &["--width", width, "--height", height]);
        let theirs = tmux.capture(name, &file, width, height);
        assert_eq!(ours.trim_end_matches('\n'), theirs.trim_end_matches('\n'), "{name}");
    }
}
