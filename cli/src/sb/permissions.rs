//! `sb permissions`.

use std::process::ExitCode;

use anyhow::anyhow;
use clap::{Parser, Subcommand};
use nbs_actors::home::Home;

use super::settings::{Site, rules, say};
use crate::client::is_agent;
use crate::failure::Outcome;
use crate::tools::Run;

/// Set what Claude Code may do in this project without asking
#[derive(Parser)]
#[command(name = "nbs-permissions", version)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Allow ordinary work, and deny the common destructive commands
    Auto {
        /// Print the rules that would be added, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Print the rules
    Show,
    /// Remove the rules that `auto` added
    Reset,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let site = &mut Site::here()?;
        let path = site.dir.join(rules::FILE);
        let path = path.display();
        match self.action {
            Action::Auto { dry_run } => {
                if !dry_run && is_agent(&Home::from_environment()?) {
                    let help = "help: ask the operator to run this command";
                    return Err(anyhow!("an agent may not widen permissions\n{help}").into());
                }
                let added = rules::add_auto(site)?;
                if !dry_run {
                    site.save()?;
                }
                let verb = if dry_run { "Would add" } else { "Added" };
                say(format_args!("{verb} {} rule(s) to {path}", added.len()))?;
                added.iter().try_for_each(|(list, rule)| say(format_args!("  {list:6}{rule}")))?;
            }
            Action::Show => {
                let (present, ours) = (rules::present(site)?, rules::ours(site)?);
                say(format_args!("{} rule(s) in {path}", present.len()))?;
                for rule in present {
                    let origin = if ours.contains(&rule) { "  (auto)" } else { "" };
                    say(format_args!("  {:6}{}{origin}", rule.0, rule.1))?;
                }
            }
            Action::Reset => {
                let count = rules::remove_ours(site)?;
                site.save()?;
                let left = rules::present(site)?.len();
                say(format_args!(
                    "Removed {count} rule(s) from {path}; {left} of your own remain"
                ))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
