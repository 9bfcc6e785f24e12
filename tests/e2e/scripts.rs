//! Shell scripts that stand in for agents, and ways to read what they did.

use nbs_actors::events::{Entry, Event};

use crate::support::{Process, Signal, TestTeam};

/// Prints `ready`, and waits. USR1 makes it exit with code 0.
pub const IDLE: &str = "trap 'exit 0' USR1; echo ready; sleep 300 & wait";

/// Prints `ready`, and at each TERM `leaving`, but never does.
pub const STUBBORN: &str = "trap 'echo leaving' TERM; echo ready; while :; do sleep 0.05; done";

/// For each line that is typed to it, prints its unread mail and then `got: <the line>`.
pub const READER: &str = r#"echo ready
while read -r line; do nbs-chat read "$NBS_CHAT" --unread="$NBS_HANDLE"; echo "got: $line"; done"#;

/// Has all of an incarnation hold a lock, so that the next prints `overlap` if anything is left.
pub const LOCK: &str =
    r#"exec 9>> "$NBS_HANDLE.lock"; flock -n -E 75 9; [ $? = 75 ] && echo overlap"#;

/// What a reader prints last when it has been told of mail.
pub const NOTICE: &str = "got: [nbs] You have team mail.";

/// An `[[agent]]` table with these further keys.
pub fn agent(name: &str, keys: &str, script: &str) -> String {
    format!("[[agent]]\nname = '{name}'\n{keys}\ncommand = ['sh', '-c', '''\n{script}\n''']\n")
}

pub fn idle(names: &[&str]) -> String {
    names.iter().map(|name| agent(name, "", IDLE)).collect()
}

pub fn reader(name: &str) -> String {
    agent(name, "notify = true", READER)
}

/// Leaves a double-forked grandchild in a session of its own, which ignores TERM and HUP.
/// `wrapper` is a command that runs it.
pub fn straying(wrapper: &str) -> String {
    format!(
        r#"{LOCK}
(setsid {wrapper} sh -c 'trap "" TERM HUP; echo "pid $$ strayed"; exec sleep 300' &)
sleep 300 & wait"#
    )
}

/// The grandchild of a [`straying`] agent's `nth` incarnation, counting from 1.
#[track_caller]
pub fn stray(team: &TestTeam, agent: &str, nth: usize) -> Process {
    let output = team.wait_for_outputs(agent, " strayed", nth);
    assert!(!output.contains("overlap"), "{output}");
    let mut pids = output.lines().filter_map(|line| line.strip_prefix("pid ")?.split(' ').next());
    Process::open(pids.nth(nth - 1).unwrap().parse().unwrap())
}

/// Has an [`IDLE`] agent's first incarnation exit with code 0. Returns its pid.
#[track_caller]
pub fn finish_work(team: &TestTeam, agent: &str) -> u32 {
    team.wait_for_output(agent, "ready");
    let process = team.process(agent);
    process.signal(Signal::USR1);
    process.wait_for_exit();
    process.pid
}

/// Each agent's pid, in the order of the spec.
#[track_caller]
pub fn pids(team: &TestTeam) -> Vec<Option<u32>> {
    team.status().agents.iter().map(|agent| agent.pid).collect()
}

/// The starts and exits among these events, as in `-b -a +a +b`.
pub fn moves(entries: &[Entry]) -> String {
    let moves = entries.iter().filter_map(|entry| match &entry.event {
        Event::Started { agent, .. } => Some(format!("+{agent}")),
        Event::Exited { agent, .. } => Some(format!("-{agent}")),
        _ => None,
    });
    moves.collect::<Vec<_>>().join(" ")
}

pub fn start_of(name: &str) -> impl Fn(&Event) -> bool {
    move |event| matches!(event, Event::Started { agent, .. } if agent == name)
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
