//! Commands that read an agent's files, for an agent whose files are on another machine.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::{ExitStatus, Output, Stdio};

use anyhow::{Context, anyhow};
use nbs_actors::afar::{Place, ssh_to};
use nbs_runtime::ssh;
use nbs_store::text::printable;

use crate::failure::{Failure, Outcome};
use crate::remote::{Call, Reply, command};

/// Prints what `nbs-team logs` does there, with these arguments.
pub fn print_logs(place: &Place, arguments: impl IntoIterator<Item = String>) -> Outcome {
    pass_through(place, &logs(place, arguments))
}

/// The whole of the agent's log, which is bounded.
pub fn fetch_log(place: &Place, agent: &str) -> Result<Vec<u8>, Failure> {
    let mut log = Vec::new();
    let reply = nbs(place, &logs(place, [agent.into(), "--raw".into()]), &mut log)?;
    if reply.code != 0 {
        return Err(explained(place, reply.status(), &reply.stderr));
    }
    Ok(log)
}

/// Runs `nbs-ts` there, with the handle that the agent's session has there.
pub fn run_ts(place: &Place, agent: &str, verb: &str, arguments: Vec<String>) -> Outcome {
    let root = place.root.to_string_lossy();
    let words = ["link", "--ts", &root, &place.team, agent, verb].map(String::from);
    let words = [words.into(), arguments].concat();
    // What is safe to print depends on whether it goes to a terminal.
    if !io::stdout().is_terminal() {
        return pass_through(place, &words);
    }
    let mut ssh = ssh_to(&place.host).with_terminal().nbs(&words);
    let Output { status, stderr, .. } = ssh
        .stdin(Stdio::inherit())
        .stdout(Stdio::inherit())
        .output()
        .context("cannot run `ssh`")?;
    outcome(place, status, &printable(&stderr))
}

fn logs(place: &Place, arguments: impl IntoIterator<Item = String>) -> Vec<String> {
    // A login starts in the home directory.
    let root = Path::new(".").join(place.root.strip_prefix("~").unwrap_or(&place.root));
    let words = [
        "team".into(),
        format!("--root={}", root.display()),
        format!("--team={}", place.team),
        "logs".into(),
    ];
    words.into_iter().chain(arguments).collect()
}

fn nbs(place: &Place, words: &[String], output: &mut impl Write) -> Result<Reply, Failure> {
    Call::new(&ssh_to(&place.host), format!("exec nbs {}", command(words))).logged_in().run(output)
}

fn pass_through(place: &Place, words: &[String]) -> Outcome {
    let reply = nbs(place, words, &mut io::stdout())?;
    outcome(place, reply.status(), &reply.stderr)
}

fn outcome(place: &Place, status: ExitStatus, stderr: &str) -> Outcome {
    match status.code() {
        Some(ssh::FAILED | ssh::NOT_FOUND) | None => Err(explained(place, status, stderr)),
        Some(code) => {
            if code != 0 {
                write!(io::stderr(), "{stderr}")?;
            }
            Ok((code as u8).into())
        }
    }
}

fn explained(place: &Place, status: ExitStatus, stderr: &str) -> Failure {
    anyhow!(ssh::explain(&place.host, status, stderr)).into()
}
