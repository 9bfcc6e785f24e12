//! `nbs-remote-git`.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::Machines;

#[track_caller]
pub fn git(dir: &Path, args: &[&str]) -> String {
    let mut git = Command::new("git");
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(dir);
    let output = git
        .args(["-c", "user.name=test", "-c", "user.email=test@localhost"])
        .args(args)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn commit(dir: &Path, text: &str) {
    fs::write(dir.join("file"), format!("{text}\n")).unwrap();
    git(dir, &["add", "file"]);
    git(dir, &["commit", "-m", text]);
}

#[test]
#[ignore = "needs sshd"]
fn commits_go_both_ways() {
    let mut both = Machines::new();
    both.set("GIT_CONFIG_GLOBAL", "/dev/null");
    // git's own protocol cannot be told from such noise.
    fs::remove_file(both.sshd.far_user().join(".bashrc")).unwrap();
    let (far, near) = (both.odd_dir(), both.near.project.clone());
    let tool = |args: &[&str], code| {
        both.near.exits(&[&["nbs-remote-git", "box", far.to_str().unwrap()], args].concat(), code)
    };
    assert!(tool(&["status"], 1).contains("not a git repository"));
    assert!(tool(&["clone", "."], 1).contains("does not appear to be a git repository"));
    git(&far, &["init", "-b", "main"]);
    assert_eq!(tool(&["status"], 0), "Branch: main\n");
    assert!(tool(&["push"], 1).contains("git repository"));
    commit(&far, "first");

    tool(&["clone", "."], 0);
    commit(&near, "second");
    tool(&["push"], 0);
    assert_eq!(fs::read_to_string(far.join("file")).unwrap(), "second\n");
    assert_eq!(git(&near, &["remote"]), "origin\n");

    git(&near, &["remote", "remove", "origin"]);
    git(&near, &["remote", "add", "box", "/another"]);
    commit(&far, "third");
    tool(&["pull"], 0);
    assert!(git(&near, &["log", "-1", "box-2/main"]).contains("third"));
    assert!(tool(&["push", "main"], 1).contains("rejected"));
    tool(&["pull", "main"], 0);
    assert_eq!(fs::read_to_string(near.join("file")).unwrap(), "third\n");

    fs::write(far.join("file"), "uncommitted\n").unwrap();
    commit(&near, "fourth");
    tool(&["push"], 1);
    let status = tool(&["status"], 0);
    assert!(status.contains(" third\n") && status.contains(" M file\n"), "{status}");

    for bad in ["+main", ":main", "--force", ""] {
        tool(&["push", "--", bad], 4);
    }
    tool(&["merge"], 4);
    both.near.exits(&["nbs-remote-git", "box", "/a@[stranger]:/b", "pull"], 4);
    both.sshd.cut();
    assert!(tool(&["pull"], 1).contains("cannot reach box"));
}
