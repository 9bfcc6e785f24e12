//! `nbs setup`: every tool under its own name, in one directory.

use std::env;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::anyhow;
use clap::Parser;
use nbs_actors::home::Home;
use nbs_actors::toolbox;

use crate::failure::Outcome;
use crate::tools::{self, Run};

/// Link every tool's name into $NBS_HOME/bin
#[derive(Parser)]
#[command(name = "nbs-setup", version)]
#[command(after_help = "Exit codes: 0 success, 1 failure, or other files were in the way")]
pub struct Command;

impl Run for Command {
    fn run(self) -> Outcome {
        let (dir, mut out) = (Home::from_environment()?.path().join("bin"), io::stdout());
        let left = toolbox::fill(&dir, &env::current_exe()?, tools::names(), toolbox::is_ours)?;
        writeln!(out, "The tools are in {}.", dir.display())?;
        if !env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|on| on == dir) {
            let dir = dir.to_string_lossy();
            let dir = shlex::try_quote(&dir)?;
            writeln!(
                out,
                "To use them, add this to your shell's profile:\n  export PATH={dir}:\"$PATH\""
            )?;
        }
        if left.is_empty() {
            return Ok(ExitCode::SUCCESS);
        }
        let paths: String = left.iter().map(|path| format!("  {}\n", path.display())).collect();
        Err(anyhow!(
            "these are not ours, and are left as they were:\n{paths}\
             help: move them away, and run `nbs setup` again"
        )
        .into())
    }
}
