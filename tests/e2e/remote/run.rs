//! `nbs-remote-run`.

use std::fs;

use super::{Machines, ODD};
use crate::support::{NBS, Process, Signal, Terminal, finish};

/// Both ignore TERM, and one is in a process group of its own.
const STUBBORN: &str = "trap '' TERM; set -m; sleep 1000 & echo $! >job; set +m
                        echo begun; echo $$ >shell; sleep 1000";

#[test]
#[ignore = "needs sshd"]
fn it_prints_the_output_alone_and_exits_0_whatever_the_command_did() {
    let both = Machines::new();
    let run = |command| both.near.run(&["nbs-remote-run", "box", "--", command]);
    let output = run("echo out; echo err >&2; cat; printf 'no newline'; exit 255");
    assert!(output.status.success());
    assert_eq!(output.stderr, b"warning: the command exited with 255\n");
    // The shell that runs it may read its own start-up file.
    assert!(output.stdout.ends_with(b"out\nerr\nno newline"), "{output:?}");
    assert!(String::from_utf8(run("echo $PATH").stdout).unwrap().contains("/user/bin:"));
    assert!(String::from_utf8(run("-x").stdout).unwrap().contains("-x: command not found"));
    assert!(run("head -c 5000000 /dev/zero").stdout.ends_with(&vec![0; 5_000_000]));
}

#[test]
#[ignore = "needs sshd"]
fn the_directory_is_data() {
    let both = Machines::new();
    let dir = both.odd_dir();
    for cwd in [dir.to_str().unwrap(), ODD, &format!("~/{ODD}")] {
        both.near.ok(&["nbs-remote-run", "box", &format!("--cwd={cwd}"), "echo >>here"]);
    }
    assert_eq!(fs::read(dir.join("here")).unwrap(), b"\n\n\n");
    let said = both.near.exits(&["nbs-remote-run", "box", "--cwd=nowhere", "touch made"], 2);
    assert!(said.contains("cannot enter \"nowhere\" on box"));
}

#[test]
fn bad_arguments_exit_2() {
    let team = crate::support::TestTeam::new();
    for args in [&["box"][..], &["box", ""], &["box", "--timeout=0", "a"], &["box", "a", "b"]] {
        team.exits(&[&["nbs-remote-run"], args].concat(), 2);
    }
}

#[test]
#[ignore = "needs sshd"]
fn a_command_that_times_out_is_ended_there() {
    let both = Machines::new();
    let said = both.near.exits(&["nbs-remote-run", "box", "--timeout=3", STUBBORN], 3);
    assert!(said.contains("begun\nerror: the command on box was ended after 3 s"), "{said}");
    ["job", "shell"]
        .iter()
        .filter_map(|file| both.far_process(file))
        .for_each(|p| p.wait_for_exit());
}

#[test]
#[ignore = "needs sshd"]
fn a_command_ends_with_its_caller_or_its_link() {
    for is_cut in [false, true] {
        let both = Machines::new();
        let child = both.near.command(&["nbs-remote-run", "box", STUBBORN]).spawn().unwrap();
        let far = ["job", "shell"].map(|file| both.far_process(file).unwrap());
        if is_cut {
            both.sshd.cut()
        } else {
            Process::open(child.id()).signal(Signal::KILL)
        }
        assert_eq!(finish(child).status.code(), is_cut.then_some(1));
        far.iter().for_each(Process::wait_for_exit);
    }
}

#[test]
#[ignore = "needs sshd"]
fn a_background_job_neither_holds_it_up_nor_is_ended() {
    let both = Machines::new();
    both.near.ok(&["nbs-remote-run", "box", "sleep 1000 & echo $! >job"]);
    let job = both.far_process("job").unwrap();
    // What would end it, if that were still there.
    let watchers = || both.sshd.far_processes().into_iter().filter(|other| other.pid != job.pid);
    watchers().for_each(|watcher| watcher.wait_for_exit());
    assert!(job.is_alive());
}

#[test]
#[ignore = "needs sshd"]
fn a_terminal_gets_only_text() {
    let both = Machines::new();
    let command = r"printf 'first\n\033[2J\033[Hsecond\n'";
    let mut terminal = Terminal::open(&both.near, NBS, &["remote-run", "box", command]);
    assert!(terminal.wait_for("second").contains("first"));
    assert!(terminal.wait_for_exit().success());
}

#[test]
#[ignore = "needs sshd"]
fn a_command_may_signal_its_own_process_group() {
    let both = Machines::new();
    let command = "trap 'kill 0' EXIT; sleep 1000 & echo done";
    assert!(both.near.ok(&["nbs-remote-run", "box", command]).contains("done\n"));
}
