//! Commands that read an agent's files, for an agent whose files are on another machine.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::{Command, ExitCode, Output, Stdio};

use anyhow::{Context, anyhow};
use nbs_actors::afar::{Place, ssh_to};
use nbs_runtime::ssh;
use nbs_store::text::printable;

use crate::failure::{Failure, Outcome};

/// Prints what `nbs-team logs` does there, with these arguments.
pub fn print_logs(place: &Place, arguments: impl IntoIterator<Item = String>) -> Outcome {
    pass_through(place, logs(place, arguments))
}

/// The whole of the agent's log, which is bounded.
pub fn fetch_log(place: &Place, agent: &str) -> Result<Vec<u8>, Failure> {
    let Output { status, stdout, stderr } =
        logs(place, [agent.into(), "--raw".into()]).output().context(NO_SSH)?;
    if !status.success() {
        return Err(
            anyhow!(ssh::explain(&place.host, status, &String::from_utf8_lossy(&stderr))).into()
        );
    }
    Ok(stdout)
}

/// Runs `nbs-ts` there, with the handle that the agent's session has there.
pub fn run_ts(place: &Place, agent: &str, verb: &str, arguments: Vec<String>) -> Outcome {
    let root = place.root.to_string_lossy();
    let words = ["link", "--ts", &root, &place.team, agent, verb].map(String::from);
    let (ssh, words) = (ssh_to(&place.host), [words.into(), arguments].concat());
    // What is safe to print depends on whether it goes to a terminal.
    let mut command =
        if io::stdout().is_terminal() { ssh.with_terminal() } else { ssh }.nbs(&words);
    if io::stdout().is_terminal() {
        command.stdin(Stdio::inherit());
    }
    pass_through(place, command)
}

const NO_SSH: &str = "cannot run `ssh`";

fn logs(place: &Place, arguments: impl IntoIterator<Item = String>) -> Command {
    // A login starts in the home directory.
    let root = Path::new(".").join(place.root.strip_prefix("~").unwrap_or(&place.root));
    let words = [
        "team".into(),
        format!("--root={}", root.display()),
        format!("--team={}", place.team),
        "logs".into(),
    ];
    ssh_to(&place.host).nbs(&words.into_iter().chain(arguments).collect::<Vec<_>>())
}

fn pass_through(place: &Place, mut command: Command) -> Outcome {
    let Output { status, stderr, .. } =
        command.stdout(Stdio::inherit()).output().context(NO_SSH)?;
    match status.code() {
        Some(ssh::FAILED | ssh::NOT_FOUND) | None => {
            Err(anyhow!(ssh::explain(&place.host, status, &String::from_utf8_lossy(&stderr)))
                .into())
        }
        Some(0) => Ok(ExitCode::SUCCESS),
        Some(code) => {
            write!(io::stderr(), "{}", printable(&stderr))?;
            Ok((code as u8).into())
        }
    }
}
