//! `nbs-scribe-log` and `nbs-scribe-query`.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::ops::Range;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::thread;
use std::time::Duration;

use nbs_store::bus::Bus;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use serde_json::{Value, json};

use crate::chat::{EVENTS, Project};
use crate::support::poll;

const LOG: &str = ".nbs/scribe/live-log.md";
const HEADER: &str = "# Decision Log\n\nCreated: 2026-05-04T09:30:00Z\nDecision count: 0\n\n---\n";

fn log<'a>(summary: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    let defaults = ["--participants=ana,bo", "--rationale=It is slow."];
    let is_given = |default: &&str| flags.iter().any(|flag| flag.get(..8) == default.get(..8));
    let defaults = defaults.into_iter().filter(|default| !is_given(default));
    ["scribe-log", LOG, summary].into_iter().chain(defaults).chain(flags.iter().copied()).collect()
}

fn query<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["scribe-query", "--chat=.nbs/chat/live.chat"], flags].concat()
}

fn found(project: &Project, flags: &[&str]) -> Vec<Value> {
    let lines = project.ok(&query(&[flags, &["--json"]].concat()));
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn each(project: &Project, key: &str, flags: &[&str]) -> Vec<String> {
    found(project, flags).iter().map(|it| it[key].as_str().unwrap().to_owned()).collect()
}

fn put(project: &Project, name: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(project.path(".nbs/scribe")).unwrap();
    fs::write(project.path(".nbs/scribe").join(name), content).unwrap();
}

fn old_log(numbers: Range<i64>) -> String {
    let entry = |n| format!("\n---\n\n### D-{n} old {n}\n- **Participants:** cy\n");
    HEADER.to_owned() + &numbers.map(entry).collect::<String>()
}

fn archives(project: &Project) -> usize {
    let names = fs::read_dir(project.path(".nbs/scribe")).unwrap();
    names.filter(|it| it.as_ref().unwrap().path().to_str().unwrap().ends_with("archive.md")).count()
}

#[test]
fn a_decision_is_written_in_the_original_format() {
    let project = Project::new();
    let first = project.ok(&log("Cache the index", &[])).trim_end().to_owned();
    let flags = [
        &format!("--supersedes={first}"),
        "--chat-ref=live.chat:~L42",
        "--artefacts=a.rs",
        "--risk-tags=perf, scope",
        "--status=reversed",
    ];
    let second = project.ok(&log("Drop \x1b[2J\u{9b}it", &flags)).trim_end().to_owned();

    let one = format!(
        "### {first} Cache the index\n- **Chat ref:** —\n- **Participants:** ana,bo\n\
         - **Artefacts:** —\n- **Risk tags:** none\n- **Status:** decided\n\
         - **Rationale:** It is slow.\n\n---\n"
    );
    let content = fs::read_to_string(project.path(LOG)).unwrap();
    assert!(content.starts_with("# Decision Log\n\nCreated: 2"));
    let heading = format!("### {second} [SUPERSEDES {first}] Drop");
    assert!(content.contains(&format!("Z\nDecision count: 0\n\n---\n\n---\n\n{one}\n{heading}")));
    assert_eq!(project.ok(&query(&["--id", &first])), one);
    assert!(project.ok(&query(&["--last=1"])).starts_with(&format!(r"{heading} \x1b[2J\x9bit")));
    assert!(project.ok(&query(&["--json"])).contains(r"\u001b[2J\u009bit"));
    let expected = json!({
        "id": second, "summary": "Drop \x1b[2J\u{9b}it", "supersedes": first,
        "chat_ref": "live.chat:~L42", "participants": ["ana", "bo"], "artefacts": "a.rs",
        "risk_tags": ["perf", "scope"], "status": "reversed", "rationale": "It is slow.",
        "file": "live-log.md",
    });
    assert_eq!(found(&project, &["--superseded"]), [expected]);
}

#[test]
fn every_decision_reaches_the_bus_whatever_its_window() {
    let project = Project::new();
    fs::write(project.path(EVENTS).join("config.yaml"), "dedup-window: 300\n").unwrap();
    let ids = ["one", "two"].map(|summary| project.ok(&log(summary, &[])).replace('\n', " "));
    let events = Bus::at(project.path(EVENTS)).pending().unwrap();
    let events = events.iter().map(|e| format!("{} {} {}", e.source, e.kind, e.payload));
    let expected =
        [0, 1].map(|n| format!("scribe decision-logged {}{}", ids[n], ["one", "two"][n]));
    assert_eq!(events.collect::<Vec<_>>(), expected);

    let output = project.run(&log("three", &["--bus-dir=nowhere"]));
    assert!(output.status.success() && output.stderr.starts_with(b"warning: logged"));
}

#[test]
fn mistakes_are_refused_and_leave_no_trace() {
    let project = Project::new();
    for (summary, flag, cause) in [
        ("a\nb", "--status=decided", "line break in the summary"),
        (" ", "--status=decided", "no summary"),
        (&"a".repeat(1024), "--status=decided", "over 1023 bytes"),
        ("a", &format!("--artefacts={}", "a".repeat(2048)), "over 2047 bytes"),
        ("a", "--rationale=a\r### D-1 forged", "line break in the rationale"),
        ("a", "--participants=", "no participants"),
        ("a", "--status=maybe", "unknown status"),
        ("a", "--supersedes=17", "D-1777887000"),
    ] {
        project.fails(&log(summary, &[flag]), 4, cause);
    }
    project.fails(&["scribe-log", LOG, "a", "--rationale=b"], 4, "--participants");
    project.fails(&["scribe-log", "a.sh", "a", "--rationale=b", "--participants=c"], 4, "Markdown");
    project.fails(&query(&["--count"]), 4, "no decision log");
    assert!(!project.path(".nbs/scribe").exists());

    put(&project, "live-log.md", HEADER);
    assert_eq!(project.ok(&query(&["--count"])), "0\n");
    project.fails(&query(&[]), 4, "required");
    project.fails(&query(&["(", "--regex"]), 4, "regular expression");
    project.fails(&query(&["("]), 1, "No decision");
}

#[test]
fn filters_combine_and_expressions_are_extended() {
    let project = Project::new();
    project.ok(&log("parser LL(1)", &["--risk-tags=perf"]));
    project.ok(&log("parser LR", &["--participants=cy", "--risk-tags=perf"]));
    project.ok(&log("lexer for cy", &["--supersedes=D-1"]));
    let summaries = |flags: &[&str]| each(&project, "summary", flags);
    assert_eq!(summaries(&["parser", "--by=bo"]), ["parser LL(1)"]);
    assert_eq!(summaries(&["--by=cy"]), ["parser LR"]);
    assert_eq!(summaries(&["--tag=perf", "--last=1"]), ["parser LR"]);
    assert_eq!(summaries(&["--last=2"]), ["parser LR", "lexer for cy"]);
    assert_eq!(summaries(&["L(1)"]), ["parser LL(1)"]);
    assert_eq!(summaries(&["(LR$|lex)+", "--regex"]), ["parser LR", "lexer for cy"]);
    assert_eq!(project.ok(&query(&["--count", "--tag=perf"])), "2\n");
    project.fails(&query(&["--superseded", "--tag=perf"]), 1, "No decision");
    project.fails(&query(&["Parser"]), 1, "No decision");
    // A line that several entries have is printed with each.
    assert_eq!(project.ok(&query(&["slow"])).matches("- **Status:** decided\n").count(), 3);
}

#[test]
fn both_kinds_of_archive_and_the_shared_log_are_searched() {
    let project = Project::new();
    put(&project, "live-log-20260101-000000-archive.md", old_log(1..3));
    put(&project, "live-log-archive-20260201-000000.md", old_log(3..4));
    put(&project, "live-log-20260301-000000-archive.md", old_log(4..5));
    put(&project, "live-log.md", old_log(5..6) + "\n### ARCHIVE-LINK\n- **Entries:** old\n");
    put(&project, "side-log.md", old_log(6..7));

    let output = project.ok(&query(&["old [135]", "--regex"]));
    let marks: Vec<_> = output.lines().filter(|line| line.starts_with(['[', '#'])).collect();
    let expected = [
        "[live-log.md]",
        "### D-5 old 5",
        "[live-log-archive-20260201-000000.md]",
        "### D-3 old 3",
        "[live-log-20260101-000000-archive.md]",
        "### D-1 old 1",
    ];
    assert_eq!(marks, expected);
    assert_eq!(each(&project, "id", &["--last=4"]), ["D-2", "D-3", "D-4", "D-5"]);
    for (chat, count) in [("live", 5), ("other", 5), ("side-20260101-000000-archive", 6)] {
        let chat = format!("--chat=.nbs/chat/{chat}.chat");
        assert_eq!(project.ok(&["scribe-query", &chat, "--count"]), format!("{count}\n"));
    }
}

#[test]
fn a_hand_written_log_is_read_and_kept_byte_for_byte() {
    let project = Project::new();
    let text = "\u{feff}### D-7: Use a tree\n\n- **Participants:** ana, bo\n\
                * **Risk Tags**: perf\n- **Rationale:** Lists are\n  too slow.\n\n---\n\n\
                ### D-7 Same second\n- **Participants:** cy";
    let before = [text.replace('\n', "\r\n").as_bytes(), b"\xff"].concat();
    put(&project, "real.md", &before);
    symlink("real.md", project.path(LOG)).unwrap();
    fs::set_permissions(project.path(LOG), Permissions::from_mode(0o664)).unwrap();
    project.ok(&log("New", &[]));

    assert!(fs::read(project.path(".nbs/scribe/real.md")).unwrap().starts_with(&before));
    assert_eq!(fs::metadata(project.path(LOG)).unwrap().permissions().mode() & 0o777, 0o664);
    assert_eq!(each(&project, "summary", &["--last=9"]), ["Use a tree", "Same second", "New"]);
    assert_eq!(found(&project, &["--id=D-7"]).len(), 2);
    let flags = ["are too slow", "--by=bo", "--tag=perf"];
    assert_eq!(found(&project, &flags)[0]["participants"], json!(["ana", "bo"]));
    assert!(project.ok(&query(&flags)).ends_with("Lists are\n  too slow.\n\n---\n"));
}

#[test]
fn ids_avoid_those_of_archives_and_of_other_logs() {
    let project = Project::new();
    let now = jiff::Timestamp::now().as_second();
    put(&project, "live-log-archive-20260201-000000.md", old_log(now..now + 1000));
    put(&project, "side-log.md", old_log(now + 1000..now + 2000));
    assert_eq!(project.ok(&log("a", &[])), format!("D-{}\n", now + 2000));
}

#[test]
fn archives_made_at_once_get_names_of_their_own() {
    let project = Project::new();
    put(&project, "live-log.md", old_log(0..499));
    project.ok(&log("the 500th", &[]));
    assert_eq!(archives(&project), 0);

    put(&project, "live-log.md", old_log(0..1100));
    let mut ids: Vec<_> = (0..1100).map(|n| format!("D-{n}")).collect();
    ids.extend((0..4).map(|_| project.ok(&log("new", &[])).trim_end().to_owned()));
    assert_eq!(archives(&project), 3);
    assert_eq!(each(&project, "id", &["--last=2000"]), ids);
    assert!(fs::read_to_string(project.path(LOG)).unwrap().starts_with(&old_log(750..1100)));
}

#[test]
fn a_full_disk_leaves_the_log_whole_even_between_its_archive_and_itself() {
    // The limit has room for an archive of 250 entries, and not for a log of 750.
    let project = Project::new();
    put(&project, "live-log.md", old_log(0..1000));
    let script = r#"trap "" XFSZ; ulimit -f 40; exec "$@""#;
    let args = [&["-c", script, "sh", env!("CARGO_BIN_EXE_nbs")][..], &log("lost", &[])].concat();
    assert_eq!(project.program("sh", &args).output().unwrap().status.code(), Some(1));
    assert_eq!(fs::read_to_string(project.path(LOG)).unwrap(), old_log(0..1000));
    assert_eq!((archives(&project), found(&project, &[]).len()), (1, 1000));

    project.ok(&log("later", &[]));
    assert_eq!((archives(&project), found(&project, &[]).len()), (1, 1001));
}

#[test]
fn killed_writers_lose_no_decision_and_share_no_id() {
    let project = Project::new();
    put(&project, "live-log.md", old_log(0..480));
    let write = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let attempt = |_| {
            let mut writer = project.command(&log("new", &[])).spawn().unwrap();
            if random.bool() {
                thread::sleep(Duration::from_micros(random.u64(..30_000)));
                writer.kill().unwrap();
            }
            String::from_utf8(writer.wait_with_output().unwrap().stdout).unwrap()
        };
        (0..12).map(attempt).collect::<String>()
    };
    let printed: String = thread::scope(|scope| {
        let writers = [1, 2, 3, 4, 5, 6].map(|seed| scope.spawn(move || write(seed)));
        writers.map(|writer| writer.join().unwrap()).concat()
    });

    let new = each(&project, "id", &["--by=ana", "It is slow."]);
    assert_eq!(found(&project, &[]).len(), 480 + BTreeSet::from_iter(&new).len());
    assert!(printed.lines().all(|id| new.iter().any(|it| it == id)));
    assert_eq!(BTreeSet::from_iter(printed.lines()).len(), printed.lines().count());
    assert_eq!(archives(&project), 1);
}

#[test]
fn a_writer_waits_for_the_original_tools_lock() {
    let project = Project::new();
    put(&project, "live-log.md", HEADER);
    let lock = File::create(project.path(".nbs/scribe/live-log.md.lock")).unwrap();
    let l_type = libc::F_WRLCK as libc::c_short;
    let flock = libc::flock { l_type, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(&lock, FcntlArg::F_SETLKW(&flock)).unwrap();

    let mut writer = project.command(&log("ours", &[])).spawn().unwrap();
    let inode = format!(":{} ", nix::sys::stat::fstat(&lock).unwrap().st_ino);
    let is_waiter = |line: &str| line.contains("->") && line.contains(&inode);
    poll(|| fs::read_to_string("/proc/locks").ok()?.lines().any(is_waiter).then_some(())).unwrap();
    put(&project, "live-log.md", old_log(1..2));
    drop(lock);

    assert!(writer.wait().unwrap().success());
    assert_eq!(each(&project, "summary", &[]), ["old 1", "ours"]);
}
