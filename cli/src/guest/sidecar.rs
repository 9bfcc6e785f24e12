//! `nbs-sidecar`. The sidecar itself is an actor of the runtime, so this only follows it.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::Parser;
use nbs_actors::events::Event;
use nbs_actors::protocol::{AgentRequest, Response};
use nbs_actors::status::State;

use super::{Feed, mail};
use crate::client::Team;
use crate::failure::{Failure, Outcome};
use crate::project::Project;
use crate::team::history;
use crate::tools::Run;

/// Follow the sidecar of a supervised agent, until its session ends
#[derive(Parser)]
#[command(name = "nbs-sidecar", version)]
#[command(after_help = "Exit codes: 0 the session has ended, 1 failure, 4 invalid arguments")]
pub struct Sidecar {
    /// The agent
    #[arg(long, value_name = "NAME")]
    handle: String,
    /// The project's directory
    #[arg(long, value_name = "PATH")]
    root: PathBuf,
    /// The agent's session, as `nbs-team status --json` gives it
    #[arg(long, value_name = "HANDLE")]
    session: String,
    /// There is only this one
    #[arg(long, value_parser = ["ts"], default_value = "ts")]
    transport: String,
    /// Post this to the agent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    initial_prompt: Option<String>,
    /// Append the agent's events to this file, in place of standard error
    #[arg(long, value_name = "PATH")]
    log: Option<PathBuf>,
}

impl Run for Sidecar {
    fn run(self) -> Outcome {
        let (team, name) = (self.find_team()?, self.handle.as_str());
        let mut log: Box<dyn Write> = match &self.log {
            Some(path) => {
                let file = File::options().append(true).create(true).open(path);
                Box::new(file.with_context(|| format!("cannot write {}", path.display()))?)
            }
            None => Box::new(io::stderr()),
        };
        let mut feed = Feed::from_now(&team)?;
        // The sidecar answers this itself, so one that is being restarted is waited for.
        if let Response::Explanation(explanation) = team.ask_agent(name, AgentRequest::Explain)?
            && explanation.status.state == State::Stopped
        {
            return Err(
                anyhow!("`{name}` is stopped\nhelp: `nbs-team start {name}` starts it").into()
            );
        }
        writeln!(log, "The sidecar of {name} is running, in session {}.", self.session)?;
        if let Some(text) = self.initial_prompt.filter(|text| !text.is_empty()) {
            mail(&team, &team.status()?.operator, name, &text)?;
        }

        loop {
            while let Some(entry) = feed.next_so_far()? {
                if entry.event != Event::Down && serde_json::to_value(&entry)?["agent"] != name {
                    continue;
                }
                write!(log, "{}", history::line(&entry))?;
                if let Event::Down
                | Event::Removed { .. }
                | Event::State { state: State::Stopped, .. } = entry.event
                {
                    return Ok(ExitCode::SUCCESS);
                }
            }
            feed.wait(None)?;
        }
    }
}

impl Sidecar {
    fn find_team(&self) -> Result<Team, Failure> {
        let Self { handle, session, root, .. } = self;
        let project = Project::at(Some(root))?;
        if session.parse().is_ok_and(|loose| project.home.session(&loose).path().exists()) {
            return Err(anyhow!(
                "session {session} belongs to no team, and only a team's agents have sidecars\n\
                 help: `nbs-ts kill {session}`, then start the agent with `nbs-claude`, or with \
                 `command` and `notify = true` in a team's spec"
            )
            .into());
        }
        let id = project.teams_up().into_iter().find(|id| id.session_of(handle) == *session);
        let id = id.with_context(|| {
            format!(
                "{session:?} is not the session of a supervised agent {handle:?} in {}\n\
                 help: `nbs-team status --json` gives each agent's session; `nbs-claude` starts an \
                 agent with its sidecar",
                root.display()
            )
        })?;
        Ok(Team { home: project.home, id })
    }
}
