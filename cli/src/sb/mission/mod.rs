//! `sb mission`: every agent's live sessions and unread mail, once or as they change.

mod survey;
pub mod watch;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::anyhow;
use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use nbs_store::identity::{self, AgentId};

use super::presence::{Census, EXIT_CODES, Sighting, coded};
use super::rows;
use crate::failure::{Failure, Outcome};
use crate::tools::Run;
pub use survey::Mission;

/// See every identity's live sessions and unread mail
#[derive(Parser)]
#[command(name = "nbs-mission", version, after_help = EXIT_CODES)]
pub struct Command {
    /// Only this agent
    #[arg(short, long)]
    agent: Option<AgentId>,
    /// Stay, and show each change. With --json or no terminal, print it all again at each.
    #[arg(short, long)]
    watch: bool,
    /// Print the command that leads to this agent's latest session, or to a session by its id
    #[arg(long, value_name = "AGENT|SESSION", conflicts_with = "watch")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    attach: Option<String>,
    /// As JSON, on one line
    #[arg(long)]
    json: bool,
}

impl Run for Command {
    fn run(self) -> Outcome {
        self.show(Census::open()?).map_err(coded)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Command {
    fn show(self, census: Census) -> Result<(), Failure> {
        let agent = self.agent.map(|agent| census.known(agent)).transpose()?;
        match (self.attach, self.watch, self.json) {
            (Some(target), _, true) => rows::print_json([find(&census, &target, agent)?])?,
            (Some(target), _, false) => {
                writeln!(io::stdout(), "{}", find(&census, &target, agent)?.way_in()?)?;
            }
            (None, true, false) if io::stdout().is_terminal() => watch::show(census, agent)?,
            (None, true, json) => watch::print(census, agent, json)?,
            (None, false, true) => rows::print_json([Mission::survey(&census, agent.as_ref())?])?,
            (None, false, false) => rows::print(Mission::survey(&census, agent.as_ref())?.rows())?,
        }
        Ok(())
    }
}

/// An agent's name comes before a session's id.
fn find(census: &Census, target: &str, only: Option<AgentId>) -> Result<Sighting, Failure> {
    let seen = match target.parse().and_then(|agent| census.known(agent)) {
        Ok(agent) => census.sessions(Some(&agent))?.into_iter().next().ok_or_else(|| {
            let text = format!("{agent} has had no session\nhelp: `sb -a {agent}` starts one");
            identity::Error::NotFound(text)
        })?,
        Err(_) => census.session(target)?,
    };
    match only.filter(|only| *only != seen.session.agent) {
        Some(only) => Err(anyhow!("{target:?} is no session of {only}\nhelp: leave out -a").into()),
        None => Ok(seen),
    }
}
