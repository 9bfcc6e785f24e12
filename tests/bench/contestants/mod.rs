//! The supervisors that are compared. To add one, write its file and list it in [`ALL`].

pub mod nbs;
mod pm2;
mod runit;
mod s6;
mod supervisord;
pub mod tmux;

use std::process::Command;

use anyhow::{Result, ensure};

pub use nbs::{Nbs, nbs};
pub use runit::Runit;
pub use s6::S6;
pub use tmux::Tmux;

use crate::fleet::Fleet;

/// Ours first.
pub const ALL: &[&dyn Contestant] =
    &[&Nbs, &Runit, &S6, &Tmux, &supervisord::Supervisord, &pm2::Pm2];

pub trait Contestant {
    fn name(&self) -> &'static str;

    /// What must be installed.
    fn programs(&self) -> &'static [&'static str];

    /// Writes the settings for a fleet, and returns the command that starts it.
    fn prepare(&self, fleet: &Fleet) -> Result<Command>;

    /// Whether that command returns, and leaves a daemon behind.
    fn detaches(&self) -> bool;

    /// Whether it replaces a child that has died.
    fn restarts(&self) -> bool;

    /// A command that prints a line for each child.
    fn status(&self, fleet: &Fleet) -> Result<Command>;

    /// A command that has one line typed to one child, if children have terminals.
    fn send(&self, _: &Fleet) -> Result<Option<Command>> {
        Ok(None)
    }

    /// Asks it to stop its children and exit.
    fn stop(&self, fleet: &Fleet) -> Result<()>;
}

pub fn ensure_installed() -> Result<()> {
    let is_absent = |program| which::which(program).is_err();
    let missing = ALL.iter().filter(|contestant| contestant.programs().iter().any(is_absent));
    let names = missing.map(|contestant| contestant.name()).collect::<Vec<_>>().join(", ");
    ensure!(names.is_empty(), "not installed: {names}\nhelp: `scripts/bench` installs the peers");
    Ok(())
}
