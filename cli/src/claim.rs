//! `nbs claim`: marking files as being worked on.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use nbs_store::claims::{Claim, Claims};
use serde_json::json;

use crate::failure::Outcome;
use crate::json;
use crate::task::{Place, right};
use crate::tools::Run;

/// Mark files as yours, so that other agents' edit tools are refused on them
#[derive(Parser)]
#[command(name = "nbs-claim", version)]
#[command(
    after_help = "You act as NBS_HANDLE, or else as USER. Shell commands are not covered.\n\n\
                        Exit codes: 0 success, 1 failure, 2 no such claim, 3 someone else has it, \
                        4 invalid arguments"
)]
pub struct Command {
    /// Files, directories or quoted globs
    #[arg(value_name = "PATH", required_unless_present_any = ["list", "release"])]
    paths: Vec<String>,
    /// Show everyone's claims
    #[arg(long, conflicts_with_all = ["paths", "release"])]
    list: bool,
    /// With --list: one object on each line
    #[arg(long, conflicts_with_all = ["paths", "release"])]
    json: bool,
    /// Give these back; with no PATH, all of yours
    #[arg(long)]
    release: bool,
    /// With --release: even if they are someone else's
    #[arg(long, requires_all = ["release", "paths"])]
    force: bool,
    #[command(flatten)]
    place: Place,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let text = if self.list {
            let claims = Claims::of_project(&self.place.project()?.root).read()?;
            claims.iter().map(if self.json { json_line } else { line }).collect()
        } else if self.release {
            self.place.desk()?.release(&self.paths, right(self.force))?
        } else {
            self.place.desk()?.claim(&self.paths)?
        };
        io::stdout().write_all(text.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn line(Claim { scope, holder, since }: &Claim) -> String {
    format!("{scope}  by {holder}, since {since:.0}\n")
}

fn json_line(Claim { scope, holder, since }: &Claim) -> String {
    let path = scope.to_string();
    json::line(&json!({"path": path, "holder": holder.name, "team": holder.team, "since": since}))
        + "\n"
}
