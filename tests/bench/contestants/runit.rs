//! runit: `runsvdir`, and a `runsv` for each child.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use rustix::process::Signal;

use super::Contestant;
use crate::fleet::{Fleet, PROBE};
use crate::process::Process;

/// What a service's `run` file is.
pub enum Runit {
    /// A link to the program, which is runit at its fastest.
    Link,
    /// The usual shell script, which execs the program.
    Script,
}

impl Contestant for Runit {
    fn name(&self) -> &'static str {
        match self {
            Self::Link => "runit",
            Self::Script => "runit with sh",
        }
    }

    fn programs(&self) -> &'static [&'static str] {
        &["runsvdir", "runsv", "sv"]
    }

    fn prepare(&self, fleet: &Fleet) -> Result<Command> {
        let services = fleet.dir().join("services");
        for service in fleet.names().map(|name| services.join(name)) {
            fs::create_dir_all(&service)?;
            let run = service.join("run");
            match self {
                Self::Link => symlink(fleet.dir().join(PROBE), run)?,
                Self::Script => {
                    fs::write(&run, format!("#!/bin/sh\nexec ../../{PROBE}\n"))?;
                    fs::set_permissions(run, Permissions::from_mode(0o700))?;
                }
            }
        }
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
        fleet.daemons.iter().try_for_each(|&pid| Process::open(pid)?.signal(Signal::HUP))
    }
}
