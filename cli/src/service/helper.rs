//! `nbs-ts-helper`: the runtime, kept up and in view.
//!
//! The runtime stays its guardian's child, and comes back from a crash as it always does. The
//! helper is a client that never hangs up.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitCode};

use anyhow::{Context, anyhow, bail};
use clap::Parser;
use nbs_actors::home::Home;
use nbs_actors::protocol::{Control, Request};
use nbs_runtime::control::{Call, IfAbsent};
use nbs_runtime::incumbent::Incumbent;
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::{Signals, wait_readable};
use nbs_runtime::site::{Site, create_private_dir};
use nbs_store::text::printable;
use rustix::process::{Pid, WaitOptions, wait};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};

use super::revival;
use crate::client::is_supervised;
use crate::failure::Outcome;
use crate::tools::Run;
use crate::upgrade::take_over;

pub const NAME: &str = "nbs-ts-helper";

/// Keep the runtime up, and show its diagnostics
#[derive(Parser)]
#[command(name = NAME, version)]
#[command(after_help = "TERM or Ctrl-C ends it, and leaves the agents running.\n\n\
    Exit codes: 0 clean shutdown, 1 it could not start, 4 invalid arguments")]
pub struct Helper {
    /// Replace a runtime that is running with this program; agents keep running
    #[arg(long)]
    take_over: bool,
    /// Bring back the teams that a reboot ended, under the login shell's environment
    #[arg(long)]
    revive_teams: bool,
    /// The half of --revive-teams that the login shell runs
    #[arg(long, hide = true, exclusive = true, value_name = "HOME")]
    revive_in: Option<PathBuf>,
}

/// The runtime's log, from where it ended when we came.
struct Diagnostics {
    file: File,
    changes: DirWatch,
}

impl Run for Helper {
    fn run(self) -> Outcome {
        if let Some(home) = self.revive_in {
            return revival::revive(&Home::at(home));
        }
        let home = Home::from_environment()?;
        if is_supervised(&home) {
            let help = "start the helper from a terminal of your own";
            return Err(anyhow!("this is a session of the runtime itself\nhelp: {help}").into());
        }
        let site = home.site(std::env::current_exe()?);
        let (stops, child_exits) = (Signals::new(&[SIGINT, SIGTERM])?, Signals::new(&[SIGCHLD])?);
        let _sole = claim(&site.dir)?;
        let mut diagnostics = Diagnostics::follow(&site)?;
        let mut call = if self.take_over { take_over(&site)? } else { stay(&site)? };
        announce(&site)?;
        sd_notify::notify(&[NotifyState::Ready]).context("cannot tell systemd of the start")?;
        let login = self.revive_teams.then(|| revival::log_in(&home)).transpose();
        let login = login.unwrap_or_else(|error| {
            say(&format!("error: {error:#}"));
            None
        });

        loop {
            let sources =
                [stops.as_fd(), call.as_fd(), child_exits.as_fd(), diagnostics.changes.as_fd()];
            let [is_stopped, has_ended, ..] = wait_readable(sources.map(Some), None)?;
            diagnostics.show()?;
            child_exits.clear();
            reap(login.as_ref());
            if is_stopped {
                return Ok(ExitCode::SUCCESS);
            }
            if has_ended {
                say("The runtime has ended.");
                call = stay(&site)?;
                announce(&site)?;
            }
        }
    }
}

/// There is one helper for as long as the file is open.
fn claim(dir: &Path) -> anyhow::Result<File> {
    let path = dir.join("helper.lock");
    let file = create_private_dir(dir).and_then(|()| File::create(&path));
    let file = file.with_context(|| format!("cannot create {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!(
            "another {NAME} is running for this NBS_HOME\n\
             help: `nbs-ts-sysctl stop` ends it, if it is the service"
        ),
        Err(error) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
    }
}

fn stay(site: &Site) -> anyhow::Result<Call<Control>> {
    Ok(Call::open(site, &Request::Stay, IfAbsent::Start)?)
}

fn announce(site: &Site) -> anyhow::Result<()> {
    if let Some(Incumbent { pid, .. }) = Incumbent::find(site)? {
        say(&format!("The runtime is pid {pid}, on {}.", site.socket().display()));
    }
    Ok(())
}

/// Our children are the login shell and any guardians that we started.
fn reap(login: Option<&Child>) {
    while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
        if login.map(Pid::from_child) == Some(pid) && status.exit_status() != Some(0) {
            say("error: not every team came back\nhelp: run `nbs-team up` in its project");
        }
    }
}

/// A reader that has gone is no reason to let the runtime go.
fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

impl Diagnostics {
    fn follow(site: &Site) -> io::Result<Self> {
        site.open_diagnostics()?;
        let mut file = File::open(site.diagnostics())?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self { file, changes: DirWatch::new(&site.dir)? })
    }

    fn show(&mut self) -> io::Result<()> {
        self.changes.clear();
        // It is emptied in place once it is large.
        if self.file.metadata()?.len() < self.file.stream_position()? {
            self.file.rewind()?;
        }
        let mut news = Vec::new();
        self.file.read_to_end(&mut news)?;
        printable(&news).lines().for_each(say);
        Ok(())
    }
}
