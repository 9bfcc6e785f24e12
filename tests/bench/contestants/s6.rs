//! s6: `s6-svscan`, and an `s6-supervise` for each child.

use std::fs;
use std::process::Command;

use anyhow::Result;
use rustix::process::Signal;

use super::Contestant;
use crate::fleet::Fleet;
use crate::probe::READINESS_VARIABLE;

const READINESS_FD: &str = "3";

pub struct S6;

impl Contestant for S6 {
    fn name(&self) -> &'static str {
        "s6"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["s6-svscan", "s6-supervise", "s6-svstat"]
    }

    fn prepare(&self, fleet: &Fleet) -> Result<Command> {
        let services = super::runit::make_services(fleet)?;
        for service in fleet.names().map(|name| services.join(name)) {
            // It waits a second before it replaces a child that never said it was ready.
            fs::write(service.join("notification-fd"), READINESS_FD)?;
        }
        let mut command = fleet.command("s6-svscan")?;
        command.arg(services).env(READINESS_VARIABLE, READINESS_FD);
        Ok(command)
    }

    fn detaches(&self) -> bool {
        false
    }

    fn restarts(&self) -> bool {
        true
    }

    /// `s6-svstat` takes only one service.
    fn status(&self, fleet: &Fleet) -> Result<Command> {
        let mut command = fleet.command("sh")?;
        command.args(["-ec", "for service in services/*; do s6-svstat $service; done"]);
        Ok(command)
    }

    fn stop(&self, fleet: &Fleet) -> Result<()> {
        fleet.signal_daemons(Signal::TERM)
    }
}
