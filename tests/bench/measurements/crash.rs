//! From `kill -9` of a child until its replacement runs.

use std::time::Duration;

use anyhow::Result;

use super::{TEAM, interleave, milliseconds, start_all};
use crate::contestants::{Contestant, Runit};
use crate::fleet::Fleet;
use crate::process::rest;
use crate::table::{Goal, Row};

const KILLS: usize = 105;
/// Lets one contestant finish its bookkeeping before the next is timed.
const GAP: Duration = Duration::from_millis(70);

pub fn run() -> Result<Vec<Row>> {
    let mut fleets = start_all(TEAM)?;
    fleets.retain(|fleet| fleet.contestant.restarts());
    fleets.push(Fleet::start(&Runit::Script, TEAM)?);
    let series = interleave(&mut fleets, KILLS, |fleet| {
        rest(GAP)?;
        fleet.crash_one().map(milliseconds)
    })?;
    let goals = [Runit::Link, Runit::Script].map(|runit| Goal::HalfOf(runit.name())).into();
    Ok(vec![Row { title: "Crash to running, ms".into(), series, goals }])
}
