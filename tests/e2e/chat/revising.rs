//! `delete`, `nbs-chat-edit` and `nbs-chat-repair`.

use super::*;
use crate::scripts::{NOTICE, assert_has, reader};
use crate::support::TestTeam;

impl Project {
    /// Edits with a script, in which `$1` is the text and `$NBS` is the program.
    fn edit(&self, script: &str) -> Output {
        let mut command = self.command(&["chat-edit", CHAT]);
        command.env("EDITOR", format!("edit() {{ {script}; }}; edit"));
        command.env("NBS", env!("CARGO_BIN_EXE_nbs")).output().unwrap()
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(self.path(CHAT)).unwrap()
    }
}

#[test]
fn delete_cuts_from_a_time_and_keeps_a_copy_and_the_readers_places() {
    let project = Project::new();
    project.add_old_messages(2);
    project.send("cy", "regretted");
    project.read(&["--unread=all"]);
    project.chat("cursor-set", &["some", "1"]);
    let before = project.bytes();
    let summary = project.chat("delete", &["--after=1h", "--dry-run"]);
    assert_eq!(summary, "Would delete 1 message(s) (keeping 2)\n");
    let summary = project.chat("delete", &["--after=2999-01-01"]);
    assert_eq!(summary, "No messages to delete (0 messages at or after the specified time)\n");
    assert_eq!((project.bytes(), project.copies()), (before, String::new()));

    assert_eq!(project.chat("delete", &["--after=1h"]), "Deleted 1 message(s) (kept 2)\n");
    assert_has(&project.copies(), &["cy: regretted"]);
    assert_eq!(project.chat("participants", &[]), "ana                      2 messages\n");
    let cursors = fs::read_to_string(project.path(".nbs/chat/live.chat.cursors")).unwrap();
    assert!(cursors.ends_with("\nall=1\nsome=0\n"), "{cursors}");
    project.send("cy", "next");
    assert_eq!(project.read(&["--unread=all"]), ["cy: next"]);
    assert_eq!(project.read(&["--unread=some"]), ["ana: hi @bo", "cy: next"]);

    assert_eq!(project.chat("delete", &["--after=1777887000"]), "Deleted 3 message(s) (kept 0)\n");
    assert_eq!(project.files(".removed-").len(), 2);
}

#[test]
fn an_edit_keeps_what_is_posted_meanwhile_even_if_that_archives() {
    for old_messages in [0, 1997] {
        let project = Project::new();
        project.add_old_messages(old_messages);
        ["junk", "tpyo", "unread"].iter().for_each(|text| project.send("cy", text));
        project.chat("cursor-set", &["bo", &(old_messages + 2).to_string()]);
        let edit = project.edit(&format!(
            r#"sed -i '/junk/d; s/tpyo/typo\\n\\x41/' "$1"; echo '+ di: added' >> "$1"
            "$NBS" chat send {CHAT} cy meanwhile"#
        ));
        assert_eq!(edit.stdout, b"Changed 1, removed 1 and added 1 message(s)\n", "{edit:?}");

        let unread = ["cy: unread", "di: added", "cy: meanwhile"];
        assert_eq!(project.read(&["--unread=bo"]), unread);
        let all = project.read(&["--unread=new"]);
        assert_eq!(all[old_messages..], [&["cy: typo", "A"][..], &unread].concat());
        assert_has(&project.copies(), &["cy: junk", "cy: tpyo"]);
        assert_eq!(project.files(".edit-"), [""; 0]);
    }
}

#[test]
fn an_edit_that_changes_nothing_writes_nothing() {
    let project = Project::new();
    project.append(b"stray \xff text \n");
    project.send("ana", "\x1b[2J back\\slash\n\r\tend ");
    project.send("ana", "");
    let before = project.bytes();
    for script in ["true", r#": > "$1""#, r#"sed -i '1s/^/\xef\xbb\xbf/; s/ *$/\r/' "$1""#] {
        assert!(project.edit(script).status.success(), "{script}");
        assert_eq!((project.bytes(), project.copies()), (before.clone(), String::new()));
    }
}

#[test]
fn a_bad_edit_names_its_fault_and_loses_neither_chat_nor_text() {
    let project = Project::new();
    project.send("ana", "hello");
    let before = project.bytes();
    let faults = [
        ("s/hello/a\\nb c/", "line 6 of the edited text: it is not `NUMBER"),
        ("/hello/p", "used twice"),
        ("s/ana/a=b/", "a handle cannot"),
        ("s/ana/[MEDIC-WARNING]/", "reserved"),
        ("s/Z]/Q]/", "is not a time"),
        (r"s/hello/C:\\dir/", "backslash"),
        (r"s/hello/\\x00/", "NUL"),
        (r"s/hello/\xe9/", "UTF-8"),
    ];
    for (change, cause) in faults {
        let edit = project.edit(&format!(r#"sed -i '{change}' "$1""#));
        assert_eq!(edit.status.code(), Some(4), "{edit:?}");
        assert_has(&String::from_utf8_lossy(&edit.stderr), &[cause, "Your text is kept in"]);
    }
    assert_eq!(project.edit(r#"sed -i /hello/d "$1"; false"#).status.code(), Some(1));
    assert_eq!((project.bytes(), project.files(".edit-").len()), (before, faults.len() + 1));

    let edit = project.edit(&format!(
        r#"sed -i s/hello/second/ "$1"; EDITOR='sed -i s/hello/first/' "$NBS" chat-edit {CHAT}"#
    ));
    assert_has(&String::from_utf8_lossy(&edit.stderr), &["changed meanwhile"]);
    assert_eq!(project.read(&[]), ["ana: first"]);
}

#[test]
fn repair_blanks_corrupt_lines_and_posts_what_they_said() {
    let project = Project::new();
    project.append(b"plain \x1b[1mtext\nand more\n");
    project.add_old_messages(1);
    project.append(b"\xff\xfe\n\nno newline");
    let (before, found) = (project.bytes(), format!("Found 4 corrupt line(s) in {CHAT}\n"));
    assert_has(&project.ok(&["chat-repair", CHAT, "--dry-run"]), &[&found, "line 12: no newline"]);
    assert_eq!(project.bytes(), before);

    assert!(project.ok(&["chat-repair", CHAT]).starts_with(&(found + "Repair complete: ")));
    let expected = [
        "ana: hi @bo",
        "chat-repair: [AUTO-REPAIR] Recovered 4 corrupt line(s) from chat file.",
        "--- Recovered text (lines 7-8) ---",
        r"plain \x1b[1mtext",
        "and more",
        "--- Unrecoverable (line 10) ---",
        "fffe",
        "--- Recovered text (line 12) ---",
        "no newline",
    ];
    assert_eq!(project.read(&["--unread=bo"]), expected);
    assert!(project.chat("search", &["@bo"]).starts_with("[2] "));
    assert_has(&project.copies(), &["plain \x1b[1mtext\nand more\n"]);
    assert_eq!(project.run(&["chat", "read", CHAT]).stderr, b"");
    assert_eq!(project.ok(&["chat-repair", CHAT]), format!("No corruption found in {CHAT}\n"));
}

#[test]
fn posts_made_during_repairs_survive() {
    let project = Project::new();
    thread::scope(|scope| {
        scope.spawn(|| (0..20).for_each(|n| project.send("ana", &n.to_string())));
        for _ in 0..10 {
            let lock = project.lock(FcntlArg::F_OFD_SETLKW(&WHOLE_FILE));
            project.append(b"stray text\n");
            drop(lock);
            assert_has(&project.ok(&["chat-repair", CHAT]), &["Found 1 corrupt"]);
        }
    });
    let mut posts = project.read(&[]);
    posts.retain(|line| line.starts_with("ana: "));
    assert_eq!(posts, (0..20).map(|n| format!("ana: {n}")).collect::<Vec<_>>());
}

#[test]
fn a_running_team_keeps_its_counts_and_its_mail() {
    let team = TestTeam::start(&reader("a"));
    let chat = team.chat_file();
    let edit = |script: &str| {
        let edit = team.command(&["chat-edit", &chat]).env("EDITOR", script).output().unwrap();
        assert!(edit.status.success(), "{edit:?}");
    };
    let wait_for_unread = |unread| team.wait_until("a", |a| a.unread == unread);
    team.ok(&["team", "pause"]);
    ["deleted 1", "deleted 2"].iter().for_each(|text| team.say("sam", text));
    wait_for_unread(2);
    team.ok(&["chat", "delete", &chat, "--after=1h"]);
    wait_for_unread(0);

    ["kept", "dropped", "disowned"].iter().for_each(|text| team.say("sam", text));
    wait_for_unread(3);
    edit("sed -i /dropped/d");
    wait_for_unread(2);
    // This one moves no number and no position.
    edit("sed -i 's/sam: disowned/a: disowned/'");
    wait_for_unread(1);
    team.ok(&["team", "resume"]);
    let output = team.wait_for_output("a", NOTICE);
    assert!(output.contains("sam: kept") && output.matches("Z] ").count() == 1, "{output}");

    team.ok(&["chat", "delete", &chat, "--after=1h"]);
    team.say("sam", "afterwards");
    team.wait_for_output("a", "sam: afterwards");
    wait_for_unread(0);
}
