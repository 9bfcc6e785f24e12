//! The whole life of the command that lists the children.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::{SETTLING, interleave, milliseconds, start_all};
use crate::contestants::{Contestant, Tmux};
use crate::process::{output, rest};
use crate::table::{Goal, Row};

const CALLS: usize = 301;

pub fn run(size: usize) -> Result<Vec<Row>> {
    let mut fleets = start_all(size)?;
    rest(SETTLING)?;
    let series = interleave(&mut fleets, CALLS, |fleet| {
        let mut command = fleet.contestant.status(fleet)?;
        let called = Instant::now();
        let listing = output(&mut command)?;
        let taken = called.elapsed();
        ensure!(listing.lines().count() >= size, "its status leaves children out:\n{listing}");
        Ok(milliseconds(taken))
    })?;
    let goals = vec![Goal::Below(Tmux.name())];
    Ok(vec![Row { title: format!("`status`, {size} agents, ms"), series, goals }])
}
