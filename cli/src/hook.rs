//! `nbs hook`: what an assistant's CLI calls at each step of a turn.

use std::io::{self, Read, Write};
use std::process::ExitCode;

use clap::Parser;
use nbs_actors::protocol::{AgentRequest, Response};

use crate::client::Team;
use crate::failure::{Failure, Outcome};
use crate::tools::Run;

/// To a CLI, this exit code means "start a turn with what is on standard error".
const WAKE: u8 = 2;

/// Called by the agents' CLIs
#[derive(Parser)]
#[command(name = "nbs-hook", hide = true)]
pub struct Command {
    /// Wait until the agent has mail
    #[arg(long)]
    await_wake: bool,
}

impl Run for Command {
    /// An agent works on without its runtime, so no failure is passed to its CLI.
    fn run(self) -> Outcome {
        let outcome = if self.await_wake { await_wake() } else { relay() };
        Ok(outcome.unwrap_or(ExitCode::SUCCESS))
    }
}

fn relay() -> Outcome {
    let (team, agent) = Team::own()?;
    let mut payload = Vec::new();
    io::stdin().read_to_end(&mut payload)?;
    let mut call =
        team.call_agent(&agent, AgentRequest::Hook(String::from_utf8_lossy(&payload).into()))?;
    if let Response::HookOutput(output) = call.receive()?? {
        writeln!(io::stdout(), "{output}")?;
        call.send(&())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn await_wake() -> Result<ExitCode, Failure> {
    let (team, agent) = Team::own()?;
    // It outlasts any number of runtimes.
    loop {
        match team.call_agent(&agent, AgentRequest::AwaitWake)?.receive() {
            Ok(Ok(Response::Wake(notice))) => {
                write!(io::stderr(), "{notice}")?;
                return Ok(WAKE.into());
            }
            Ok(_) => return Ok(ExitCode::SUCCESS),
            Err(_) => {}
        }
    }
}
