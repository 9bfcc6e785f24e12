//! The remote tools, against a real sshd.

mod chat;
mod claude;
mod files;
mod git;
mod run;
mod sessions;

use std::fs;
use std::path::PathBuf;
use std::process::Output;

use crate::support::{Process, Sshd, TestTeam, finish, in_dir};

/// A name that would do harm, or be misread, if any shell took it for code.
const ODD: &str = "-it's \"odd\" $(touch made) `touch made` \\ ! *\nname\n";
const BAD_HOSTS: [&str; 4] = ["-oProxyCommand=touch made", "box $(touch made)", "me@-v", ""];

struct Machines {
    near: TestTeam,
    sshd: Sshd,
}

impl Machines {
    /// With no `nbs` on the far side.
    fn new() -> Self {
        Self::with(Sshd::without_nbs())
    }

    /// The far shell prints at every connection, as careless start-up files do.
    fn with(sshd: Sshd) -> Self {
        fs::write(sshd.far_user().join(".bashrc"), "echo noise; echo noise >&2\n").unwrap();
        Self { near: sshd.near(), sshd }
    }

    /// A new far directory with an odd name.
    fn odd_dir(&self) -> PathBuf {
        let dir = self.sshd.far_user().join(ODD);
        fs::create_dir(&dir).unwrap();
        dir
    }

    fn set(&mut self, name: &str, value: &str) {
        self.near.environment.insert(name.into(), value.into());
    }

    #[track_caller]
    fn with_input(&self, args: &[&str], input: &[u8]) -> Output {
        let input = fs::File::open(self.near.write("input", input)).unwrap();
        finish(self.near.command(args).stdin(input).spawn().unwrap())
    }

    /// The process whose id is, or comes to be, in this file of the far user's.
    #[track_caller]
    fn far_process(&self, file: &str) -> Option<Process> {
        let home = self.sshd.far_user();
        let pid = in_dir(&home, || fs::read_to_string(home.join(file)).ok()?.trim().parse().ok());
        Process::find(pid.expect("it has not started"))
    }
}

impl Drop for Machines {
    fn drop(&mut self) {
        for dir in [&self.near.project, &self.sshd.far_user()] {
            assert!(std::thread::panicking() || !dir.join("made").exists(), "text ran as code");
        }
    }
}

#[test]
#[ignore = "needs sshd"]
fn a_bad_host_is_refused_before_ssh_is_run() {
    let mut both = Machines::new();
    for host in BAD_HOSTS {
        let near = &both.near;
        assert!(near.exits(&["nbs-remote-run", "--", host, "true"], 2).contains("is not a host"));
        near.exits(&["nbs-remote-read", "--", host, "/a"], 4);
        near.exits(&["nbs-remote-edit", "pull", "--", host, "/a"], 4);
        near.exits(&["nbs-remote-git", host, "/a", "status"], 4);
        near.exits(&["nbs-claude-remote", &format!("--host={host}"), "--list"], 4);
        both.set("NBS_CHAT_HOST", host);
        both.near.exits(&["nbs-chat-remote", "read", "/a"], 4);
    }
    assert_eq!(both.sshd.connections(), 0);
}

#[test]
#[ignore = "needs sshd"]
fn every_tool_refuses_an_unknown_host_key() {
    let mut both = Machines::new();
    both.sshd.configure("StrictHostKeyChecking no");
    both.set("NBS_CHAT_HOST", "stranger");
    both.set("NBS_CHAT_OPTS", "StrictHostKeyChecking=no");
    let lax = "--ssh-opts=-o StrictHostKeyChecking=no";
    let calls: [(&[&str], i32); 7] = [
        (&["nbs-remote-run", "stranger", "true"], 1),
        (&["nbs-remote-read", "stranger", "/a"], 3),
        (&["nbs-remote-edit", "pull", "stranger", "/a"], 3),
        (&["nbs-remote-git", "stranger", "/a", "status"], 1),
        (&["nbs-remote-git", "stranger", "/a", "clone", "a"], 1),
        (&["nbs-chat-remote", "read", "/a"], 1),
        (&["nbs-claude-remote", "--host=stranger", "--root=/a", lax], 1),
    ];
    for (args, code) in calls {
        let said = both.near.exits(args, code);
        assert!(said.contains("host key of stranger is not known\nhelp: "), "{args:?}: {said}");
    }
}
