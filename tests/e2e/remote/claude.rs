//! `nbs-claude-remote`, and `nbs-claude` with `NBS_REMOTE_HOST`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use nbs_actors::status::State;

use super::{Machines, ODD};
use crate::guests::CLAUDE;
use crate::support::{NBS, Process, Signal, Sshd, Terminal, finish, in_dir};

fn machines() -> Machines {
    let both = Machines::with(Sshd::start());
    let claude = both.sshd.far_bin().join("claude");
    fs::write(&claude, CLAUDE).unwrap();
    fs::set_permissions(claude, Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(both.sshd.far.project.join(".nbs")).unwrap();
    both
}

#[test]
#[ignore = "needs sshd"]
fn the_agent_outlives_a_terminal_and_a_link_and_is_resumed() {
    let both = machines();
    let args = [
        "claude-remote",
        "--host=box",
        "--root=~/project",
        "--name=work",
        "--ssh-opts=-C -o ConnectTimeout=30",
    ];
    let resume = || Terminal::open(&both.near, NBS, &[&args[..], &["--resume"]].concat());
    let mut terminal = Terminal::open(&both.near, NBS, &args);
    terminal.wait_for("mark=");
    let far = &both.sshd.far;
    assert_eq!(far.status().team, "work");
    let agent = far.process("remote");
    terminal.press("\x1d");
    assert!(terminal.wait_for_exit().success());

    let mut terminal = resume();
    terminal.wait_for("mark=");
    both.sshd.cut();
    terminal.wait_for("cannot reach box");
    assert_eq!(terminal.wait_for_exit().code(), Some(1));
    both.sshd.restore();
    assert!(agent.is_alive());

    let mut terminal = resume();
    terminal.wait_for("mark=");
    terminal.press("\r");
    agent.wait_for_exit();
    assert!(terminal.wait_for_exit().success());
}

#[test]
#[ignore = "needs sshd"]
fn with_no_terminal_the_agent_lasts_as_long_as_the_command() {
    let both = machines();
    let log = both.near.project.join("log");
    let mut command =
        both.near.command(&["nbs-claude-remote", "--host=box", "--root=project", "--handle=ann"]);
    let child = command.stdout(fs::File::create(&log).unwrap()).spawn().unwrap();
    let has_joined =
        || fs::read_to_string(&log).unwrap().contains("Joined team live").then_some(());
    in_dir(&both.near.project, has_joined).unwrap();
    let agent = both.sshd.far.process("ann");
    Process::open(child.id()).signal(Signal::TERM);
    finish(child);
    agent.wait_for_exit();
}

#[test]
#[ignore = "needs sshd"]
fn mistakes_are_explained() {
    let both = machines();
    let tool = |args: &[&str], code| {
        both.near.exits(&[&["nbs-claude-remote", "--host=box"], args].concat(), code)
    };
    tool(&[], 4);
    tool(&["--root=project", "--handle=$(touch made)"], 4);
    for flags in ["--ssh-opts=other", "--ssh-opts=-o", "--ssh-opts=-N", "--ssh-opts=--"] {
        tool(&["--root=project", flags], 4);
    }
    assert!(tool(&[&format!("--root={ODD}")], 1).contains("cannot enter"));
    both.odd_dir();
    assert!(tool(&[&format!("--root={ODD}")], 1).contains("has no .nbs directory"));

    fs::remove_file(both.sshd.far_bin().join("nbs")).unwrap();
    let key = both.near.project.join("key");
    fs::rename(both.sshd.file("user_key"), &key).unwrap();
    assert!(tool(&["--root=project"], 1).contains("cannot log in"));
    assert!(
        tool(&["--root=project", "--ssh-key=key"], 1).contains("`nbs` is not installed on box")
    );
}

#[test]
#[ignore = "needs sshd"]
fn nbs_claude_runs_on_the_host_in_its_variable() {
    let mut both = machines();
    let root = both.sshd.far.project.to_str().unwrap().to_owned();
    both.set("NBS_REMOTE_HOST", "box");
    both.set("NBS_ROOT", &root);
    both.set("NBS_HANDLE", "ann");
    both.set("NBS_MODEL", "opus");
    both.set("NBS_INITIAL_PROMPT", "it's $(touch made)");
    both.set("NBS_REMOTE_SSH_OPTS", "-c 3des-cbc");
    let args = ["nbs-claude", "--no-wait", "--add-dir", "a b"];
    assert!(both.near.exits(&args, 1).contains("no matching cipher"));
    both.set("NBS_REMOTE_SSH_OPTS", "");
    assert!(both.near.ok(&args).starts_with("Joined team live"));

    both.sshd.far.wait_for_state("ann", State::Idle);
    let output = both.sshd.far.output("ann");
    for part in ["--model opus", "--add-dir a b", "it's $(touch made)"] {
        assert!(output.contains(part), "{output}");
    }
}

#[test]
#[ignore = "needs sshd"]
fn an_agent_may_only_list_what_runs_there() {
    let both = machines();
    let script = r#"there="--host=box --root=project"
        NBS_REMOTE_HOST=box nbs-claude --root=project --no-wait --dangerously-skip-permissions
        echo "variable=$?"
        nbs-claude-remote $there; echo "start=$?"
        nbs-claude-remote $there --resume; echo "resume=$?"
        nbs-claude-remote $there --list; echo "list=$?."; cat"#;
    both.near.up(&format!("[[agent]]\nname = 'ann'\ncommand = ['sh', '-c', '''{script}''']"));
    let output = both.near.wait_for_output("ann", "list=0.");
    for expected in ["variable=1", "start=1", "resume=1", "an agent may not"] {
        assert!(output.contains(expected), "{expected}: {output}");
    }
    assert_eq!(both.sshd.connections(), 1);
}
