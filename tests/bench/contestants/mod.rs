//! The supervisors that are compared. To add one, write its file and list it in [`ALL`].

pub mod nbs;
mod runit;
pub mod tmux;

use std::process::Command;

use anyhow::{Result, ensure};

pub use nbs::{Nbs, nbs};
pub use runit::Runit;
pub use tmux::Tmux;

use crate::fleet::Fleet;

/// Ours first.
pub const ALL: &[&dyn Contestant] = &[&Nbs, &Runit::Link, &Tmux];

pub trait Contestant {
    /// For a peer, also the name of its Debian package.
    fn name(&self) -> &'static str;

    /// What must be on the PATH.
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
    let packages = missing.map(|contestant| contestant.name()).collect::<Vec<_>>().join(" ");
    ensure!(
        packages.is_empty(),
        "some peers are not on the PATH\nhelp: on Debian, run `apt-get install {packages}`"
    );
    Ok(())
}
