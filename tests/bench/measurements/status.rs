//! The whole life of the command that lists the children.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::{SETTLING, TEAM, interleave, milliseconds, start_all};
use crate::contestants::{Contestant, Runit, Tmux};
use crate::fleet::Fleet;
use crate::process::{output, rest};
use crate::table::{Goal, Row};

const CALLS: usize = 301;

pub fn run(size: usize) -> Result<Vec<Row>> {
    let mut fleets = start_all(size)?;
    rest(SETTLING)?;
    let series = interleave(&mut fleets, CALLS, |fleet| time(fleet))?;
    let goals = match size {
        TEAM => vec![Goal::HalfOf(Tmux.name()), Goal::NoMoreThan(Runit.name())],
        _ => vec![Goal::HalfOfBest],
    };
    Ok(vec![Row { title: format!("`status`, {size} agents, ms"), series, goals }])
}

pub fn time(fleet: &Fleet) -> Result<f64> {
    let mut command = fleet.contestant.status(fleet)?;
    let called = Instant::now();
    let listing = output(&mut command)?;
    let taken = called.elapsed();
    ensure!(listing.lines().count() >= fleet.size, "its status leaves children out:\n{listing}");
    Ok(milliseconds(taken))
}
