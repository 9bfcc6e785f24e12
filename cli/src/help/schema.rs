//! `nbs schema`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use nbs_actors::spec;

use crate::failure::Outcome;
use crate::tools::Run;

/// Print a JSON Schema of team specs, for an editor
#[derive(Parser)]
#[command(name = "nbs-schema", version)]
#[command(after_help = "It covers keys and their types. `nbs-team validate` checks the rest.")]
pub struct Command;

impl Run for Command {
    fn run(self) -> Outcome {
        writeln!(io::stdout(), "{:#}", spec::json_schema())?;
        Ok(ExitCode::SUCCESS)
    }
}
