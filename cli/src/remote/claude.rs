//! `nbs-claude-remote`, and `nbs-claude` with `NBS_REMOTE_HOST`: the far machine's own `nbs-claude`.

use std::io::{self, IsTerminal, Read};
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;
use nbs_actors::home::Home;
use nbs_runtime::ssh::{self, Host, Ssh};

use super::call::{Call, not_started};
use super::path::{MISSING, command, enter, not_entered};
use super::show::Shown;
use crate::client::is_agent;
use crate::failure::{Failure, INVALID, Outcome};
use crate::guest::variable;
use crate::tools::Run;

/// ssh's flags that change only how it connects, without a value and with one.
const SWITCHES: &str = "46AaCKkqvXxY";
const SETTINGS: &str = "BbcFiJlmopS";

/// Run a Claude Code agent on another machine
#[derive(Parser)]
#[command(name = "nbs-claude-remote", version)]
#[command(after_help = "Exit codes: 0 clean exit or detached, 1 failure, 4 invalid arguments")]
pub struct Claude {
    /// NAME or USER@NAME
    #[arg(long)]
    host: Host,
    /// The project there, which has a .nbs directory
    #[arg(long, value_name = "PATH", required_unless_present = "list")]
    root: Option<String>,
    /// The agent's name
    #[arg(long, value_name = "NAME", default_value = "remote")]
    handle: String,
    /// The team, and so the chat
    #[arg(long, default_value = "live")]
    name: String,
    /// An identity file
    #[arg(long, value_name = "PATH")]
    ssh_key: Option<String>,
    /// More flags for ssh, with spaces between
    #[arg(long, value_name = "OPTS", allow_hyphen_values = true)]
    ssh_opts: Option<String>,
    /// Attach to the agent, which is running
    #[arg(long)]
    resume: bool,
    /// List the sessions there
    #[arg(long, conflicts_with = "resume")]
    list: bool,
}

impl Run for Claude {
    fn run(self) -> Outcome {
        let mut ssh = Ssh::to(&self.host);
        if let Some(key) = &self.ssh_key {
            ssh = ssh.flag('i', Some(key));
        }
        let ssh = with_flags(ssh, self.ssh_opts.as_deref().unwrap_or_default())
            .map_err(|error| Failure::new(INVALID, error))?;
        let Some(root) = self.root.as_deref().filter(|_| !self.list) else {
            return nbs(ssh, ".", "exec nbs ts list");
        };
        ensure_operator()?;
        let (handle, team) = (self.handle.as_str(), &*format!("--team={}", self.name));
        let words = match self.resume {
            true => command(["nbs", "team", "attach", "--root=.", team, "--", handle]),
            false => far_claude(&[format!("NBS_HANDLE={handle}")], &[team.into()]),
        };
        let complaint = command([format!(
            "error: {root:?} on {} has no .nbs directory\nhelp: check --root, or make one there",
            self.host
        )]);
        nbs(
            ssh,
            root,
            &format!("[ -d .nbs ] || {{ printf '%s\\n' {complaint} >&2; exit 1; }}; exec {words}"),
        )
    }
}

/// Runs `nbs-claude` in that machine's `root`, with these variables and arguments.
pub fn nbs_claude_on(
    host: &str,
    root: &str,
    variables: &[String],
    arguments: &[String],
) -> Outcome {
    let ssh = || {
        let ssh = Ssh::to(&host.parse().context("NBS_REMOTE_HOST")?);
        with_flags(ssh, &variable("NBS_REMOTE_SSH_OPTS")?.unwrap_or_default())
    };
    let ssh = ssh().map_err(|error| Failure::new(INVALID, error))?;
    ensure_operator()?;
    nbs(ssh, root, &format!("exec {}", far_claude(variables, arguments)))
}

/// The far runtime takes whoever logs in for the operator, and would confine no guest of an agent.
fn ensure_operator() -> Result<()> {
    ensure!(
        !is_agent(&Home::from_environment()?),
        "an agent may not start or attach to an agent on another machine\n\
         help: ask the operator to do that"
    );
    Ok(())
}

fn far_claude(variables: &[String], arguments: &[String]) -> String {
    // What the far profile says must not send it on to a third machine.
    let (variables, arguments) = (command(variables), command(arguments));
    format!("env NBS_REMOTE_HOST= {variables} nbs claude --root=. {arguments}")
}

/// Runs a script that ends in the far `nbs`, on our terminal if we have one.
fn nbs(ssh: Ssh, dir: &str, script: &str) -> Outcome {
    let (host, script) =
        (ssh.host().clone(), format!("{} 2>/dev/null || exit {MISSING}\n{script}", enter(dir)));
    let mut stderr = Vec::new();
    let status = if io::stdin().is_terminal() && io::stdout().is_terminal() {
        let mut command = ssh.with_terminal().logged_in(&["/bin/sh", "-c", &script]);
        let mut child = command.stderr(Stdio::piped()).spawn().map_err(|e| not_started(e, 1))?;
        child.stderr.take().map(|mut pipe| pipe.read_to_end(&mut stderr)).transpose()?;
        child.wait()?
    } else {
        let reply = Call::new(&ssh, script).logged_in().run(&mut Shown::new())?;
        reply.relay()?;
        reply.status()
    };
    match status.code().and_then(|code| u8::try_from(code).ok()) {
        Some(code @ (0 | 1 | INVALID)) => Ok(ExitCode::from(code)),
        Some(MISSING) => Err(not_entered(&host, dir, "--root").into()),
        _ => Err(anyhow!(ssh::explain(&host, status, &String::from_utf8_lossy(&stderr))).into()),
    }
}

/// A word that is no flag would be taken for the host, so they are read here as ssh would.
fn with_flags(mut ssh: Ssh, flags: &str) -> Result<Ssh> {
    let mut words = flags.split_whitespace();
    while let Some(word) = words.next() {
        let help = "help: give flags such as `-p 2222 -o Compression=yes`";
        let letters = word.strip_prefix('-').filter(|letters| !letters.is_empty());
        let mut letters =
            letters.with_context(|| format!("{word:?} is no flag of ssh\n{help}"))?.chars();
        while let Some(letter) = letters.next() {
            if SWITCHES.contains(letter) {
                ssh = ssh.flag(letter, None);
            } else if SETTINGS.contains(letter) {
                let value =
                    Some(letters.as_str()).filter(|rest| !rest.is_empty()).or_else(|| words.next());
                ssh = ssh.flag(
                    letter,
                    Some(value.with_context(|| format!("{word:?} needs a value\n{help}"))?),
                );
                break;
            } else {
                bail!("ssh cannot be given {word:?} here\n{help}");
            }
        }
    }
    Ok(ssh)
}
