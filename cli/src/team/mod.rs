//! `nbs-team`: starting a team, watching it and steering it.

pub mod attach;
pub mod history;
mod init;
pub mod legacy;
pub mod oversight;
pub mod report;
pub mod table;
pub mod up;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use nbs_actors::protocol::{AgentRequest, Memory, TeamRequest, Verdict};
use nbs_actors::staff::Job;

use crate::client::{Selector, Team, author, into_status};
use crate::failure::Outcome;
use crate::tools::Run;
use crate::workers;

/// Start a team of agents, watch it and steer it
#[derive(Parser)]
#[command(name = "nbs-team", version)]
#[command(after_help = "Exit codes: 0 success, 1 failure, 4 invalid arguments or spec")]
pub struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    selector: Selector,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Action {
    /// Write a commented team.toml to begin from
    Init(init::Init),
    /// Check a spec without running it
    Validate {
        /// The team's spec [default: team.toml in the project]
        spec: Option<PathBuf>,
    },
    /// Start the team, or apply the edits to its spec
    Up(up::Up),
    /// Show each agent, and why any is unwell
    Status {
        #[arg(long)]
        json: bool,
        /// Show the supervision tree
        #[arg(long)]
        tree: bool,
    },
    /// Restart an agent, with its conversation
    Kick {
        agent: String,
        /// Begin a new conversation
        #[arg(long)]
        fresh: bool,
    },
    /// Stop an agent until it is started again
    Stop { agent: String },
    /// Start an agent that is stopped or has failed
    Start { agent: String },
    /// Stop a guest, such as `nbs-claude` adds, and take it out of the team
    Dismiss { guest: String },
    /// Give every agent a new conversation, which starts from a digest of the chat
    Restart {
        /// Make no digest
        #[arg(long)]
        no_digest: bool,
    },
    /// Start an oracle now: pythia, shepard, librarian, fixup, or one from the spec
    Oracle { name: String },
    /// Hold notices and automatic restarts; working agents stop at their next tool call
    Pause,
    /// End a pause, grant used-up token budgets again, and release the brake
    Resume,
    /// Turn automatic restarts on or off; the choice outlasts `down`
    AutoRestart {
        #[arg(value_parser = ["on", "off"])]
        setting: String,
    },
    /// Show the evidence for an agent's state, and why its mail is held
    Explain {
        agent: String,
        #[arg(long)]
        json: bool,
    },
    /// Show what an agent asks permission for, and allow it once
    Approve { agent: String },
    /// Show what an agent asks permission for, and refuse it
    Deny { agent: String },
    /// Stop the team in order, giving each agent time
    Down,
    /// Stop the team at once
    Kill,
    /// Sum up what the team has done, and what needs you
    Report(report::Command),
    /// Show what has happened to the team
    Events(history::Events),
    /// Show an agent's output
    Logs(history::Logs),
    /// Join an agent's terminal
    Attach(attach::Attach),
}

impl Run for Command {
    fn run(self) -> Outcome {
        let Self { action, selector } = self;
        match action {
            Action::Init(init) => init.run(&selector),
            Action::Validate { spec } => up::validate(spec.as_deref(), &selector),
            Action::Up(up) => up.run(&selector),
            Action::Status { json, tree } => status(&selector.find()?, json, tree),
            Action::Kick { agent, fresh } => {
                let memory = if fresh { Memory::Fresh } else { Memory::Keep };
                steer(&selector.find()?, &agent, AgentRequest::Kick(memory))
            }
            Action::Stop { agent } => steer(&selector.find()?, &agent, AgentRequest::Stop),
            Action::Start { agent } => steer(&selector.find()?, &agent, AgentRequest::Start),
            Action::Dismiss { guest } => {
                crate::guest::dismiss(&selector.find()?, &guest)?;
                writeln!(io::stdout(), "{guest} has left the team.")?;
                Ok(ExitCode::SUCCESS)
            }
            Action::Restart { no_digest } => {
                let team = selector.find()?;
                let tell =
                    || _ = writeln!(io::stderr(), "A worker is writing a digest of the chat...");
                let digest =
                    if no_digest { None } else { workers::digest_for_restart(&team, tell)? };
                order(&team, TeamRequest::Restart { digest }, "has begun new conversations")
            }
            Action::Oracle { name } => {
                let job = Job::Oracle { name, role: None, prompt: None };
                let name = workers::hire(&selector.find()?, job)?;
                writeln!(
                    io::stdout(),
                    "{name} has started. It posts in the chat if it has something to say."
                )?;
                Ok(ExitCode::SUCCESS)
            }
            Action::Pause => order(
                &selector.find()?,
                TeamRequest::Pause,
                "is paused; `nbs-team resume` ends that",
            ),
            Action::Resume => {
                let team = selector.find()?;
                order(&team, TeamRequest::Resume(author(&team.home)), "is running")
            }
            Action::AutoRestart { setting } => order(
                &selector.find()?,
                TeamRequest::AutoRestart(setting == "on"),
                &format!("has automatic restarts {setting}"),
            ),
            Action::Explain { agent, json } => oversight::explain(&selector.find()?, &agent, json),
            Action::Approve { agent } => {
                oversight::answer(&selector.find()?, &agent, Verdict::Approve)
            }
            Action::Deny { agent } => oversight::answer(&selector.find()?, &agent, Verdict::Deny),
            Action::Down => take_down(&selector.find()?, TeamRequest::Down),
            Action::Kill => take_down(&selector.find()?, TeamRequest::Kill),
            Action::Report(report) => report.run(&selector.find()?),
            Action::Events(events) => events.run(&selector.find()?),
            Action::Logs(logs) => logs.run(&selector.find()?),
            Action::Attach(attach) => attach.run(&selector.find()?),
        }
    }
}

fn status(team: &Team, json: bool, tree: bool) -> Outcome {
    let status = team.status()?;
    let text = match (json, tree) {
        (true, _) => serde_json::to_string(&status)? + "\n",
        (false, true) => table::tree(&status),
        (false, false) => table::table(&status),
    };
    io::stdout().write_all(text.as_bytes())?;
    if !json {
        crate::upgrade::note_mismatch(&status)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn steer(team: &Team, name: &str, request: AgentRequest) -> Outcome {
    let status = into_status(team.ask_agent(name, request)?)?;
    for agent in status.agents.iter().filter(|agent| agent.name == name) {
        write!(io::stdout(), "{}", table::sentence(agent))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn order(team: &Team, request: TeamRequest, result: &str) -> Outcome {
    team.ask(request)?;
    writeln!(io::stdout(), "Team {} {result}.", team.id.name)?;
    Ok(ExitCode::SUCCESS)
}

fn take_down(team: &Team, request: TeamRequest) -> Outcome {
    if team.dir().is_up() {
        return order(team, request, "is down");
    }
    writeln!(io::stdout(), "Team {} was down already.", team.id.name)?;
    Ok(ExitCode::SUCCESS)
}
