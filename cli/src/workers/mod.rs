//! `nbs-workers` and its relatives: starting workers and oracles, and following them.

mod digest;
mod hire;
mod inspect;
mod oracles;
mod search;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::anyhow;
use clap::{Parser, Subcommand};
use nbs_actors::staff::WorkerJob;
use nbs_store::workers::{self, End};

use crate::chat::send::text_of;
use crate::client::Team;
use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;
pub use digest::{DigestSpawn, digest_for_restart};
pub use hire::{SpawnWorker, hire, spawn, spawn_unasked};
pub use inspect::Roster;
pub use oracles::Reaper;

const NOT_FOUND: u8 = 2;

/// Hand one task to a new agent, and follow it
#[derive(Parser)]
#[command(name = "nbs-workers", version)]
#[command(after_help = "Exit codes: 0 success, 1 failure, 2 no such worker, 4 invalid arguments")]
pub struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Start a worker, and print its name
    Spawn {
        /// Lower-case letters and digits, to name it by
        slug: String,
        /// Where it works
        project_dir: PathBuf,
        /// What it is to do; `-` takes that from standard input
        #[arg(allow_hyphen_values = true)]
        task: OsString,
        /// A prompt to add to its role
        #[arg(long, value_name = "FILE")]
        skill: Option<PathBuf>,
        /// [default: that of [workers] in the spec, or else the team's]
        #[arg(long, value_name = "NAME")]
        backend: Option<String>,
        #[arg(long)]
        model: Option<String>,
    },
    /// Show whether a worker is alive, and the state of its task
    Status { name: String },
    /// Search a worker's output; exits 1 if nothing matches
    Search {
        name: String,
        /// An extended regular expression
        #[arg(allow_hyphen_values = true)]
        regex: String,
        /// Lines to show on each side of a match
        #[arg(long, value_name = "N", default_value_t = 50)]
        context: usize,
    },
    /// Print the log in a worker's task file
    Results { name: String },
    /// End a worker, and mark its task as dismissed
    Dismiss { name: String },
    /// Restart a worker or an agent with its conversation
    Continue {
        handle: String,
        #[arg(long)]
        model: Option<String>,
    },
    /// Show a worker's or an agent's conversation, model and process
    Session { handle: String },
    /// Show all the project's workers
    List,
    /// As a worker, end your task with a report
    Finish {
        /// `-` takes it from standard input
        #[arg(allow_hyphen_values = true)]
        report: OsString,
        /// completed, failed or escalated
        #[arg(long, default_value = "completed")]
        state: String,
    },
}

impl Run for Command {
    fn run(self) -> Outcome {
        let here = || Roster::around(Path::new("."));
        let text = match self.action {
            Action::Spawn { slug, project_dir, task, skill, backend, model } => {
                let task = String::from_utf8_lossy(&text_of(&task)?).into_owned();
                let skill = skill.map(|file| hire::read_skill(&file, &project_dir)).transpose()?;
                spawn(
                    &project_dir,
                    WorkerJob { slug, digits: 4, task, skill, backend, model, cwd: None },
                )? + "\n"
            }
            Action::Status { name } => here()?.status(&name)?,
            Action::Search { name, regex, context } => {
                return search::run(&here()?, &name, &regex, context);
            }
            Action::Results { name } => here()?.results(&name)?,
            Action::Dismiss { name } => here()?.dismiss(&name)?,
            Action::Continue { handle, model } => here()?.resume(&handle, model)?,
            Action::Session { handle } => here()?.session(&handle)?,
            Action::List => here()?.list()?,
            Action::Finish { report, state } => {
                let (team, name) = Team::own()?;
                finish(
                    &team,
                    &name,
                    parse_end(&state)?,
                    &String::from_utf8_lossy(&text_of(&report)?),
                )? + "\n"
            }
        };
        io::stdout().write_all(text.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}

/// It needs no runtime, which a sandbox may keep a worker from reaching.
pub fn finish(team: &Team, name: &str, end: End, report: &str) -> Result<String, Failure> {
    match team.id.workers().file(name).conclude(end, report) {
        Err(workers::Error::NotFound(_)) => {
            let error = anyhow!(
                "`{name}` is no worker, or its task file is gone\nhelp: post your report in the chat"
            );
            Err(Failure::new(NOT_FOUND, error))
        }
        concluded => Ok(concluded.map(|()| "Your report is filed. End your turn now.".into())?),
    }
}

pub fn parse_end(word: &str) -> Result<End, Failure> {
    let end =
        [End::Completed, End::Failed, End::Escalated].into_iter().find(|end| end.word() == word);
    end.ok_or_else(|| {
        Failure::new(
            INVALID,
            anyhow!("{word:?} is no end state\nhelp: give completed, failed or escalated"),
        )
    })
}

fn failure(error: workers::Error) -> Failure {
    Failure::new(if matches!(error, workers::Error::NotFound(_)) { NOT_FOUND } else { 1 }, error)
}
