//! From `kill -9` of a child until its replacement runs.

use std::time::Duration;

use anyhow::Result;

use super::{TEAM, interleave, milliseconds, start_all};
use crate::process::rest;
use crate::table::{Goal, Row};

const KILLS: usize = 105;
/// Lets one contestant finish its bookkeeping before the next is timed.
const GAP: Duration = Duration::from_millis(50);

pub fn run() -> Result<Vec<Row>> {
    let mut fleets = start_all(TEAM)?;
    fleets.retain(|fleet| fleet.contestant.restarts());
    let series = interleave(&mut fleets, KILLS, |fleet| {
        rest(GAP)?;
        fleet.crash_one().map(milliseconds)
    })?;
    let goals = vec![Goal::HalfOfBest, Goal::P99(&Goal::HalfOfBest)];
    Ok(vec![Row { title: "Crash to running, ms".into(), series, goals }])
}
