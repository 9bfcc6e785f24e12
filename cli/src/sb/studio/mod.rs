//! `sb studio`.

mod create;
pub mod launcher;
mod remove;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use nbs_actors::studio::{Git, IdentityFile, Repo, Studio};
use unicode_width::UnicodeWidthStr;

use super::settings::{say, warn};
use crate::failure::Outcome;
use crate::tools::Run;
use remove::{Branch, Removal};

/// Give each agent a git worktree of its own
#[derive(Parser)]
#[command(name = "nbs-studio", version)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Make one beside the repository, with its identity, hooks and MCP settings
    Create(create::Create),
    /// List them
    #[command(alias = "ls")]
    List,
    /// Show each one's uncommitted and unmerged work
    Status,
    /// Remove one, and keep its branch
    #[command(alias = "rm")]
    Remove(Removal),
    /// Remove one, and delete its branch
    Clean(Removal),
    /// Print one's directory
    Path { name: String },
    /// Print a `cd` command, for the shell's `eval`
    Cd { name: String },
    /// Make a command in ~/.ink/bin that runs `sb` in this studio from anywhere
    Cli(launcher::Link),
}

impl Run for Command {
    /// To clap, `-br` is `-b r`.
    fn respell(args: &mut [OsString]) {
        let flags = args.iter_mut().take_while(|arg| **arg != "--");
        flags.filter(|arg| **arg == "-br").for_each(|arg| *arg = "--branch".into());
    }

    fn run(self) -> Outcome {
        let here = env::current_dir()?;
        let repo = || Repo::around(&here);
        match self.action {
            Action::Create(create) => create.run(&repo()?, &here)?,
            Action::List => list(&repo()?)?,
            Action::Status => status(&repo()?)?,
            Action::Remove(removal) => removal.run(&repo()?, Branch::Keep)?,
            Action::Clean(removal) => removal.run(&repo()?, Branch::Delete)?,
            Action::Path { name } => {
                let path = repo()?.studio(&name)?.tree.path;
                io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
            }
            Action::Cd { name } => {
                let path = repo()?.studio(&name)?.tree.path;
                let quoted = shlex::bytes::try_quote(path.as_os_str().as_bytes())?;
                io::stdout().write_all(&[b"cd ", &*quoted, b"\n"].concat())?;
            }
            Action::Cli(link) => link.run(&here)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

const NONE: &str = "There are no studios. `sb studio create NAME` makes one.";

fn list(repo: &Repo) -> io::Result<()> {
    let row = |studio: Studio| {
        let identity =
            IdentityFile::load(&studio.tree.path).map_err(|it| warn(format_args!("{it:#}")));
        let (agent, backend, purpose) = match identity {
            Ok(Some(it)) => (Some(it.agent_id.to_string()), it.backend, it.description),
            _ => Default::default(),
        };
        let missing = if studio.tree.path.exists() { "" } else { " (missing)" };
        let path = format!("{}{missing}", studio.tree.path.display());
        [Some(studio.name), agent, backend, studio.tree.branch, Some(path), purpose]
            .map(|cell| cell.map_or("-".into(), |text| text.replace('\n', " ")))
    };
    let mut rows: Vec<_> = repo.studios().map(row).collect();
    if rows.is_empty() {
        return say(NONE);
    }
    rows.insert(0, ["STUDIO", "AGENT", "BACKEND", "BRANCH", "PATH", "PURPOSE"].map(String::from));
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: [usize; 6] = std::array::from_fn(width);
    rows.iter().try_for_each(|row| {
        let pad =
            |(cell, width): (&String, usize)| cell.clone() + &" ".repeat(width + 2 - cell.width());
        say(row.iter().zip(widths).map(pad).collect::<String>().trim_end())
    })
}

fn status(repo: &Repo) -> anyhow::Result<()> {
    if repo.studios().next().is_none() {
        say(NONE)?;
    }
    for Studio { name, tree } in repo.studios() {
        let branch = tree.branch.as_deref();
        let heading = format!("{name} ({})", branch.unwrap_or("detached"));
        if !tree.path.exists() {
            say(format_args!("{heading}: its directory is missing"))?;
            continue;
        }
        let changes = remove::changes(Git(&tree.path))?;
        let commits = remove::unmerged(repo, &[&tree.head], branch)?;
        let (files, count) = (changes.len(), commits.len());
        say(format_args!("{heading}: {files} uncommitted file(s), {count} unmerged commit(s)"))?;
        changes.iter().try_for_each(|change| say(format_args!("  {change}")))?;
    }
    Ok(())
}
