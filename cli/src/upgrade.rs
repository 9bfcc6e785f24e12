//! `nbs upgrade`: moving what runs to the program that is installed now.

use std::env;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::Parser;
use nbs_actors::home::Home;
use nbs_actors::protocol::{Control, Request};
use nbs_actors::status::TeamStatus;
use nbs_actors::toolbox;
use nbs_runtime::control::{Call, IfAbsent};
use nbs_runtime::incumbent::Incumbent;
use nbs_runtime::linux::{program_name, running_file, runs_our_file};
use nbs_runtime::site::Site;

use crate::client::{self, Team, is_supervised};
use crate::failure::{Failure, Outcome};
use crate::setup::{is_foreign_link, places};
use crate::tools::{self, Run};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Another client may start a runtime in the moment after the old one has left.
const TAKE_OVER_ATTEMPTS: u32 = 8;

/// Move the running teams to this program, without restarting an agent
#[derive(Parser)]
#[command(name = "nbs-upgrade", version)]
#[command(after_help = "Exit codes: 0 success, 1 failure, 4 invalid arguments")]
pub struct Command;

impl Run for Command {
    fn run(self) -> Outcome {
        let (home, mut out) = (Home::from_environment()?, io::stdout());
        // A new version may have new tools.
        if places(&home.bin()).any(|path| toolbox::is_ours(&path)) && !is_foreign_link(&home.bin())
        {
            toolbox::fill(&home.bin(), &env::current_exe()?, tools::names(), toolbox::is_ours)?;
        }
        let Some(_kept_up) = replace_runtime(&home)? else {
            writeln!(out, "No runtime is running. The next one will be nbs {VERSION}.")?;
            return Ok(ExitCode::SUCCESS);
        };
        writeln!(out, "The runtime is now this build of nbs {VERSION}.")?;
        for id in home.running_teams() {
            let TeamStatus { team, root, agents, .. } = Team { home: home.clone(), id }.status()?;
            let running = agents.iter().filter(|agent| agent.pid.is_some()).count();
            writeln!(
                out,
                "Team {team} in {}: {running} of {} running.",
                root.display(),
                agents.len()
            )?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The new one stays for as long as the call is held. `None` if there was none.
pub fn replace_runtime(home: &Home) -> Result<Option<Call<Control>>, Failure> {
    let site = home.site(env::current_exe()?);
    let Some(old) = Incumbent::find(&site)? else { return Ok(None) };
    let is_reinstalled = program_name(old.pid)
        .is_some_and(|name| is_this_installation(OsStr::from_bytes(&name).as_ref()));
    if is_reinstalled {
        old.restart().context("cannot end the runtime that is running")?;
        return Ok(Some(client::call(home, &Request::Stay)?));
    }
    if is_supervised(home) {
        let error = anyhow!(
            "the runtime is another installation, and this is one of its sessions\nhelp: run this from a terminal of your own"
        );
        return Err(error.into());
    }
    Ok(Some(take_over(&site)?))
}

/// Replaces the runtime, and its guardian too unless that is as one of ours would be.
pub fn take_over(site: &Site) -> anyhow::Result<Call<Control>> {
    let mut obstacle =
        anyhow!("another program keeps starting it\nhelp: close other nbs commands, and try again");
    for _ in 0..TAKE_OVER_ATTEMPTS {
        if let Some(old) = Incumbent::find(site)? {
            old.depose(site).context("cannot end the runtime that is running")?;
        }
        match Call::open(site, &Request::Stay, IfAbsent::Start) {
            Ok(call) if Incumbent::find(site)?.is_some_and(|new| new.is_like_ours(site)) => {
                return Ok(call);
            }
            Ok(_) => {}
            Err(error) => obstacle = error.into(),
        }
    }
    Err(obstacle.context("cannot take the runtime over"))
}

pub fn is_this_installation(program: &Path) -> bool {
    env::current_exe().is_ok_and(|own| toolbox::is_installed_with(&own, program))
}

/// Whether a process runs the very files that are installed. One that has been replaced has no name.
pub fn is_this_build(pid: u32) -> bool {
    runs_our_file(pid).unwrap_or(true) || is_this_installation(&running_file(pid))
}

/// A line for standard error, if the team is not on this program.
pub fn note_mismatch(status: &TeamStatus) -> io::Result<()> {
    if is_this_build(status.runtime_pid) {
        return Ok(());
    }
    writeln!(
        io::stderr(),
        "note: the runtime is another build than this nbs {VERSION}; `nbs upgrade` moves it over, and restarts no agent"
    )
}
