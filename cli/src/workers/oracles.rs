//! `nbs-oracle-reaper`. The runtime reaps oracles by itself, so this only hurries it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use nbs_actors::protocol::{Response, TeamRequest};

use crate::client::Team;
use crate::failure::Outcome;
use crate::project::Project;
use crate::tools::Run;

/// Show the running oracles, and end those that have posted or timed out
#[derive(Parser)]
#[command(name = "nbs-oracle-reaper", version)]
#[command(after_help = "Exit codes: 0 success, 1 failure, 4 invalid arguments")]
pub struct Reaper {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Do it now
    Check { project_root: PathBuf },
}

impl Run for Reaper {
    fn run(self) -> Outcome {
        let Action::Check { project_root } = self.action;
        let (project, mut oracles) = (Project::at(Some(&project_root))?, Vec::new());
        for id in project.teams_up() {
            let team = Team { home: project.home.clone(), id };
            if let Response::Oracles(found) = team.ask(TeamRequest::ReapOracles)? {
                oracles.extend(found);
            }
        }
        let mut out = io::stdout().lock();
        if oracles.is_empty() {
            writeln!(out, "No oracle is running.")?;
        }
        for (name, parting) in oracles {
            match parting {
                Some(parting) => writeln!(out, "{name} {parting}, and was reaped.")?,
                None => writeln!(out, "{name} is still at work.")?,
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
