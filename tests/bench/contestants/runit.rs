//! runit: `runsvdir`, and a `runsv` for each child.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use rustix::process::Signal;

use super::Contestant;
use crate::fleet::{Fleet, PROBE};

pub struct Runit;

impl Contestant for Runit {
    fn name(&self) -> &'static str {
        "runit"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["runsvdir", "runsv", "sv"]
    }

    fn prepare(&self, fleet: &Fleet) -> Result<Command> {
        let services = make_services(fleet)?;
        // `runsvdir` sleeps before it reads a directory that changed in the current second.
        File::open(&services)?.set_modified(SystemTime::now() - Duration::from_secs(60))?;
        let mut command = fleet.command("runsvdir")?;
        command.arg(services);
        Ok(command)
    }

    fn detaches(&self) -> bool {
        false
    }

    fn restarts(&self) -> bool {
        true
    }

    fn status(&self, fleet: &Fleet) -> Result<Command> {
        let mut command = fleet.command("sv")?;
        command.arg("status").args(fleet.names().map(|name| format!("./services/{name}")));
        Ok(command)
    }

    /// On HUP, `runsvdir` has each `runsv` stop its child and exit.
    fn stop(&self, fleet: &Fleet) -> Result<()> {
        fleet.signal_daemons(Signal::HUP)
    }
}

/// The directory of services, in the layout that s6 reads too.
pub fn make_services(fleet: &Fleet) -> Result<PathBuf> {
    let services = fleet.dir().join("services");
    for service in fleet.names().map(|name| services.join(name)) {
        fs::create_dir_all(&service)?;
        symlink(fleet.dir().join(PROBE), service.join("run"))?;
    }
    Ok(services)
}
