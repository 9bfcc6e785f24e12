//! `nbs setup`.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{NBS, TestTeam, finish};

#[test]
fn every_name_runs_its_tool_and_a_second_setup_is_harmless() {
    let team = TestTeam::new();
    assert!(team.ok(&["setup"]).contains("export PATH="));
    team.ok(&["setup"]);
    let script = r#"PATH="$NBS_HOME/bin:$PATH"; nbs-claude --version; nbs-chat-resume --version
        . nbs-launch-agent; type launch_agent"#;
    let output = finish(team.program("sh").args(["-ec", script]).spawn().unwrap());
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("nbs-chat-resume 0."), "{output:?}");
}

#[test]
fn it_replaces_only_its_own_files() {
    let team = TestTeam::new();
    let bin = team.home.join("bin");
    fs::create_dir(&bin).unwrap();
    let theirs = ["nbs-chat", "nbs-launch-agent"].map(|name| bin.join(name));
    theirs.iter().for_each(|path| fs::write(path, "theirs").unwrap());
    symlink("/old/bin/nbs-bus", bin.join("nbs-bus")).unwrap();
    symlink("/moved/bin/nbs", bin.join("nbs-team")).unwrap();

    let text = team.exits(&["setup"], 1);
    assert_eq!(text.matches("/bin/nbs-").count(), 3, "{text}");
    assert!(theirs.iter().all(|path| fs::read(path).unwrap() == b"theirs"));
    assert!(!bin.join("nbs-bus").exists() && bin.join("nbs-team").exists());
}

#[test]
fn replace_keeps_what_was_there_and_undo_puts_it_back() {
    let team = TestTeam::new();
    let bin = team.home.join("bin");
    fs::create_dir(&bin).unwrap();
    ["nbs-chat", "other"].iter().for_each(|name| fs::write(bin.join(name), "theirs").unwrap());
    assert!(team.exits(&["setup"], 1).contains("--replace"));
    team.ok(&["setup", "--replace"]);
    assert!(bin.join("nbs-chat").is_symlink());

    // The original installer is run again.
    fs::remove_file(bin.join("nbs-chat")).unwrap();
    fs::write(bin.join("nbs-chat"), "newer").unwrap();
    team.ok(&["setup", "--replace"]);
    assert!(team.ok(&["setup", "--undo"]).contains("Something else has the place"));
    assert_eq!(fs::read_dir(&bin).unwrap().count(), 2);
    assert_eq!(fs::read(bin.join("nbs-chat")).unwrap(), b"newer");
    assert_eq!(fs::read(team.home.join("backup/1/bin/nbs-chat")).unwrap(), b"theirs");
}

#[test]
fn undo_leaves_an_alias_that_the_user_made() {
    let team = TestTeam::new();
    team.ok(&["setup"]);
    let bin = team.home.join("bin");
    symlink(NBS, bin.join("n")).unwrap();
    team.ok(&["setup", "--undo"]);
    let left: Vec<_> = fs::read_dir(bin).unwrap().map(|it| it.unwrap().file_name()).collect();
    assert_eq!(left, ["n"]);
}

#[test]
fn a_link_into_the_original_checkout_is_moved_whole() {
    let team = TestTeam::new();
    let bin = team.home.join("bin");
    team.write("nbs-chat", "theirs");
    symlink(&team.project, &bin).unwrap();
    team.exits(&["setup"], 1);
    team.ok(&["setup", "--replace"]);
    assert!(!bin.is_symlink() && bin.join("nbs-bus").exists());
    team.ok(&["setup", "--undo"]);
    assert_eq!(fs::read_link(&bin).unwrap(), team.project);
    assert_eq!(
        (fs::read_dir(&team.project).unwrap().count(), fs::read_dir(&team.home).unwrap().count()),
        (1, 1)
    );
}
