//! `nbs-ts-sysctl`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, anyhow, bail};
use clap::{Parser, Subcommand};
use nbs_actors::home::Home;
use nbs_runtime::incumbent::Incumbent;
use nbs_runtime::site::create_private_dir;
use nbs_store::text::printable;

use super::doctor;
use super::systemd::{NO_LINGERING, State, is_lingering, systemctl};
use super::unit::{AtBoot, Unit};
use crate::failure::Outcome;
use crate::tools::Run;

const RECENT_LINES: usize = 10;

/// Run the runtime as a systemd user service
#[derive(Parser)]
#[command(name = "nbs-ts-sysctl", version)]
#[command(after_help = "Agents keep running through every one of these.\n\n\
    Exit codes: 0 success, 1 failure, 4 invalid arguments")]
pub struct Sysctl {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Action {
    /// Install the service for this program, and start it
    Install {
        /// Replace a service that is installed
        #[arg(long)]
        reinstall: bool,
        /// At boot, bring back the teams that were up, under the login shell's environment
        #[arg(long)]
        revive_teams: bool,
    },
    /// Stop the service and remove it
    Remove,
    /// Start the service
    Start,
    /// Stop the service
    Stop,
    /// Restart the service, which moves the agents to a newly installed build
    Restart,
    /// Show the service's state, processes, socket and recent diagnostics
    Status,
    /// Check the service's health
    Doctor,
}

impl Run for Sysctl {
    fn run(self) -> Outcome {
        let home = Home::from_environment()?;
        if matches!(self.action, Action::Install { .. }) {
            // The unit is named by the home's real path.
            create_private_dir(home.path())
                .with_context(|| format!("cannot create {}", home.path().display()))?;
        }
        let unit = Unit::of(home)?;
        let (state, installed) = (State::of(&unit.name)?, unit.installed()?);
        let news = match (self.action, installed) {
            (Action::Doctor, _) => return doctor::examine(&unit, &state),
            (Action::Install { reinstall: false, .. }, Some(_)) => {
                let (file, help) = (unit.file.display(), "add --reinstall to replace it");
                return Err(anyhow!("{file} is installed already\nhelp: {help}").into());
            }
            (Action::Install { revive_teams, .. }, _) => {
                install(&unit, if revive_teams { AtBoot::Revive } else { AtBoot::Wait })?;
                "is installed and running"
            }
            (Action::Remove, None) => "is not installed",
            (_, None) => {
                let help = "`nbs-ts-sysctl install` installs it";
                return Err(anyhow!("the service is not installed\nhelp: {help}").into());
            }
            (Action::Status, Some(at_boot)) => return status(&unit, &state, at_boot),
            (Action::Remove, Some(_)) => {
                systemctl(&["disable", "--now", &unit.name])?;
                unit.delete()?;
                systemctl(&["daemon-reload"])?;
                "is removed; any agents run on"
            }
            (Action::Start, Some(_)) => order("start", &unit).map(|()| "is running")?,
            (Action::Stop, Some(_)) => {
                order("stop", &unit).map(|()| "is stopped; any agents run on")?
            }
            (Action::Restart, Some(_)) => order("restart", &unit).map(|()| "has restarted")?,
        };
        writeln!(io::stdout(), "{} {news}.", unit.name)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn install(unit: &Unit, at_boot: AtBoot) -> anyhow::Result<()> {
    if unit.installed()? == Some(AtBoot::Revive) && at_boot == AtBoot::Wait {
        writeln!(io::stderr(), "note: without --revive-teams, teams no longer come back at boot")?;
    }
    unit.write(&env::current_exe()?, at_boot)?;
    systemctl(&["daemon-reload"])?;
    systemctl(&["enable", &unit.name])?;
    order("restart", unit)?;
    if !is_lingering() {
        writeln!(io::stderr(), "warning: {NO_LINGERING}")?;
    }
    Ok(())
}

fn order(verb: &str, Unit { name, .. }: &Unit) -> anyhow::Result<()> {
    if let Err(error) = systemctl(&[verb, name]) {
        bail!("cannot {verb} the service: {error:#}\nhelp: see `journalctl --user-unit {name}`");
    }
    Ok(())
}

fn status(unit: &Unit, state: &State, at_boot: AtBoot) -> Outcome {
    let site = unit.home.site(env::current_exe()?);
    let pid = |pid: Option<u32>| pid.map_or("not running".into(), |pid| format!("pid {pid}"));
    let runtime = match Incumbent::find(&site) {
        Ok(runtime) => pid(runtime.map(|runtime| runtime.pid)),
        Err(error) => error.to_string(),
    };
    let revival = match at_boot {
        AtBoot::Revive => "teams come back",
        AtBoot::Wait => "teams wait for `nbs-team up`",
    };
    let mut out = io::stdout().lock();
    for (label, value) in [
        ("Service", state.activity.clone()),
        ("Unit", unit.file.display().to_string()),
        ("Program", unit.program().map_or("missing".into(), |path| path.display().to_string())),
        ("Helper", pid(state.main_pid)),
        ("Runtime", runtime),
        ("Socket", site.socket().display().to_string()),
        ("Lingering", if is_lingering() { "on" } else { "off" }.into()),
        ("At boot", revival.into()),
    ] {
        writeln!(out, "{label:<11}{value}")?;
    }
    let diagnostics = fs::read(site.diagnostics()).unwrap_or_default();
    let diagnostics = printable(&diagnostics);
    let recent: Vec<&str> = diagnostics.lines().rev().take(RECENT_LINES).collect();
    if !recent.is_empty() {
        writeln!(out, "\nThe end of {}:", site.diagnostics().display())?;
        recent.iter().rev().try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    Ok(if state.is_active() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
