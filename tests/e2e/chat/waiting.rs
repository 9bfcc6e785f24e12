//! `poll` and `read --follow`.

use std::io::Read;
use std::os::fd::AsFd;
use std::process::Child;
use std::time::{Duration, Instant};

use nbs_runtime::signals::wait_readable;

use super::*;
use crate::support::poll;

/// A command that is killed with its test.
struct Waiter(Child);

impl Waiter {
    /// Returns once it sleeps until the chat changes.
    fn start(project: &Project, args: &[&str]) -> Self {
        let waiter = Self(project.command(args).spawn().unwrap());
        let is_watching = || {
            let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", waiter.0.id())).ok()?;
            let mut infos = descriptors.flatten().flat_map(|fd| fs::read_to_string(fd.path()));
            infos.find(|info| info.contains("inotify wd"))
        };
        poll(is_watching).expect("it does not watch the chat");
        waiter
    }

    /// What it prints from here up to `end`.
    fn output_up_to(&mut self, end: &str) -> String {
        let (stdout, mut output) = (self.0.stdout.as_mut().unwrap(), String::new());
        while !output.ends_with(end) {
            let deadline = Instant::now() + Duration::from_secs(60);
            assert!(wait_readable([Some(stdout.as_fd())], Some(deadline)).unwrap()[0], "{output}");
            let mut byte = [0];
            stdout.read_exact(&mut byte).expect(&output);
            output.push(byte[0].into());
        }
        output
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn poll_waits_for_the_next_post_of_another() {
    let project = Project::new();
    project.send("ana", "before");
    let mut waiter = Waiter::start(&project, &["chat", "poll", CHAT, "bo", "--timeout=600"]);
    project.send("bo", "my own");
    project.send("ana", "news");
    assert_eq!(waiter.output_up_to("ana: news\n").lines().count(), 1);
    assert!(waiter.0.wait().unwrap().success());
    assert!(project.read(&["--unread=bo"]).is_empty());
}

#[test]
fn poll_misses_nothing_between_calls_or_across_an_archive() {
    let project = Project::new();
    project.send("ana", "before");
    let silence = project.run(&["chat", "poll", CHAT, "bo", "--timeout=1"]);
    assert_eq!((silence.status.code(), silence.stdout, silence.stderr), (Some(3), vec![], vec![]));
    project.add_old_messages(1999);
    project.send("ana", "archives");
    assert_eq!(project.chat("poll", &["bo", "--timeout=0"]).lines().count(), 2000);
    project.fails(&["chat", "poll", CHAT, "bo", "--timeout=0"], 3, "");
}

#[test]
fn follow_goes_on_across_an_archive_and_a_delete() {
    let project = Project::new();
    project.add_old_messages(1999);
    project.send("ana", "zero");
    project.chat("cursor-set", &["bo", "1999"]);
    let mut followers = ["--last=1", "--unread=bo"]
        .map(|flag| Waiter::start(&project, &["chat", "read", CHAT, "--follow", flag]));
    let mut expect = |text: &str| {
        for follower in &mut followers {
            assert_eq!(follower.output_up_to(&format!("ana: {text}\n")).lines().count(), 1);
        }
    };
    expect("zero");
    project.send("ana", "one");
    expect("one");
    // A delete that overtook its record of that would make it repeat a message.
    let chat = Chat::at(project.path(CHAT));
    poll(|| (chat.positions().unwrap()["bo"].offered == 2001).then_some(())).unwrap();
    project.chat("delete", &["--after=1h"]);
    project.send("ana", "two");
    expect("two");
}
