//! `nbs hook`, which an assistant's CLI calls at each step of a turn, and `nbs-mail`.

pub mod solo;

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
    /// The CLI of an agent that is in no team
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// The call is from the project's settings, and not from a launch by `sb`
    #[arg(long)]
    installed: bool,
}

/// As an agent, print your unread mail
#[derive(Parser)]
#[command(name = "nbs-mail", version)]
pub struct Mail;

impl Run for Mail {
    fn run(self) -> Outcome {
        if !print_answer_to(AgentRequest::FetchMail)? {
            writeln!(io::stdout(), "[nbs] You have no mail.")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Run for Command {
    const USAGE: u8 = 0;

    /// An agent works on without its runtime, so no failure is passed to its CLI.
    fn run(self) -> Outcome {
        let outcome = match (&self.backend, self.await_wake) {
            (None, false) => relay(),
            (None, true) => await_wake(),
            (Some(backend), false) => solo::serve(backend, self.installed).map_err(Failure::from),
            (Some(_), true) => solo::await_wake().map_err(Failure::from),
        };
        Ok(outcome.unwrap_or(ExitCode::SUCCESS))
    }
}

fn relay() -> Outcome {
    let mut payload = Vec::new();
    io::stdin().read_to_end(&mut payload)?;
    print_answer_to(AgentRequest::Hook(String::from_utf8_lossy(&payload).into()))?;
    Ok(ExitCode::SUCCESS)
}

/// Says whether there was one.
fn print_answer_to(request: AgentRequest) -> Result<bool, Failure> {
    let (team, agent) = Team::own()?;
    let mut call = team.call_agent(&agent, request)?;
    let mut has_printed = false;
    while let Response::HookOutput(output) = call.receive()?? {
        writeln!(io::stdout(), "{}", output.trim_end())?;
        call.send(&())?;
        has_printed = true;
    }
    Ok(has_printed)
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
