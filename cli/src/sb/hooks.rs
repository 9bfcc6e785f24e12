//! `sb hooks`.

use std::env;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use nbs_actors::spec::Cli;
use nbs_actors::studio::{Repo, backend_named};

use super::settings::hooks::{self, Others, Row, State};
use super::settings::{Site, backends, say};
use crate::failure::{Failure, Outcome};
use crate::tools::Run;

/// Give identity and mail to a CLI that is started without `sb`
#[derive(Parser)]
#[command(name = "nbs-hooks", version)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Add our hooks beside yours, for the worktree's backend
    Install {
        #[command(flatten)]
        scope: Scope,
        /// Remove other hooks from the same events, and keep a copy of the file in .ink/
        #[arg(short, long)]
        force: bool,
    },
    /// Show which are installed
    Status(Scope),
    /// Remove ours, for every backend
    Uninstall(Scope),
}

#[derive(Args)]
struct Scope {
    /// In every worktree of the repository
    #[arg(long)]
    all: bool,
    /// For this backend: claude, codex or gemini
    #[arg(short, long, value_name = "NAME", value_parser = backend_named)]
    backend: Option<Cli>,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let (Action::Install { scope, .. } | Action::Status(scope) | Action::Uninstall(scope)) =
            &self.action;
        let mut code = ExitCode::SUCCESS;
        // A fault in one worktree does not hold up the others.
        for mut site in scope.sites()? {
            let done = match self.action {
                Action::Install { force, .. } => install(&mut site, scope, force),
                Action::Status(_) => status(&mut site, scope),
                Action::Uninstall(_) => uninstall(&mut site, scope),
            };
            if let Err(error) = done {
                code = Failure::from(error).report();
            }
        }
        Ok(code)
    }
}

impl Scope {
    fn sites(&self) -> anyhow::Result<Vec<Site>> {
        if !self.all {
            return Ok(vec![Site::here()?]);
        }
        let Repo { main, linked } = Repo::around(&env::current_dir()?)?;
        let trees = [main].into_iter().chain(linked).filter(|it| !it.is_bare && it.path.exists());
        trees.map(|tree| Site::around(&tree.path)).collect()
    }

    fn backends(&self) -> impl Iterator<Item = Cli> {
        backends().filter(|cli| self.backend.as_ref().is_none_or(|chosen| chosen == cli))
    }
}

fn install(site: &mut Site, scope: &Scope, force: bool) -> anyhow::Result<()> {
    let cli = scope.backend.clone().map_or_else(|| site.backend(), Ok)?;
    if hooks::install(site, &cli, if force { Others::Replace } else { Others::Keep })? {
        site.save()?;
        if cli == Cli::Codex {
            // Without it, Codex takes a linked worktree to have no settings at all.
            std::fs::create_dir_all(site.dir.join(".codex"))?;
        }
        announce(site, &cli)?;
    }
    Ok(())
}

pub fn announce(site: &mut Site, cli: &Cli) -> std::io::Result<()> {
    let path = hooks::path(site, cli);
    let when = match cli {
        Cli::Codex => "asks you to review them at its next start",
        _ => "reads them at its next start",
    };
    say(format_args!("Hooks are in {}; {} {when}", path.display(), cli.name()))
}

fn status(site: &mut Site, scope: &Scope) -> anyhow::Result<()> {
    for cli in scope.backends() {
        let rows = hooks::status(site, &cli)?;
        say(format_args!("{}: {}", cli.name(), hooks::path(site, &cli).display()))?;
        for Row { moment, event } in rows {
            let (event, state) = match event {
                Some((event, State::Installed)) => (event, "installed"),
                Some((event, State::Stale)) => (event, "calls another nbs"),
                Some((event, State::Absent)) => (event, "absent"),
                None => ("-", "has no such event"),
            };
            say(format_args!("  {moment:18}{event:18}{state}"))?;
        }
    }
    Ok(())
}

fn uninstall(site: &mut Site, scope: &Scope) -> anyhow::Result<()> {
    let mut paths = Vec::new();
    for cli in scope.backends() {
        paths.extend(hooks::uninstall(site, &cli)?.then(|| hooks::path(site, &cli)));
    }
    site.save()?;
    if paths.is_empty() {
        say(format_args!("{} has no hooks of ours to remove", site.dir.display()))?;
    }
    Ok(paths
        .iter()
        .try_for_each(|path| say(format_args!("Removed our hooks from {}", path.display())))?)
}
