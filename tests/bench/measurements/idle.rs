//! How often any thread of a contestant is switched out while nothing happens.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::{SETTLING, start_all};
use crate::fleet::Fleet;
use crate::process::{counter, rest, threads_of};
use crate::table::{Goal, Row, Series};

const WINDOW: Duration = Duration::from_secs(10);

/// Context switches so far, by thread.
type Switches = HashMap<PathBuf, u64>;

pub fn run(size: usize) -> Result<Vec<Row>> {
    let fleets = start_all(size)?;
    rest(SETTLING)?;
    let before = fleets.iter().map(switches).collect::<Result<Vec<_>>>()?;
    rest(WINDOW)?;
    let series = fleets.iter().zip(before).map(|(fleet, before)| {
        let count = wake_ups(&before, &switches(fleet)?);
        Ok(Series::new(fleet.contestant.name(), vec![count as f64]))
    });
    Ok(vec![Row {
        title: format!("Wake-ups in {} idle seconds, {size} agents", WINDOW.as_secs()),
        series: series.collect::<Result<_>>()?,
        goals: vec![Goal::AtMost(0.0)],
    }])
}

fn switches(fleet: &Fleet) -> Result<Switches> {
    let threads = fleet.supervisors().into_iter().flat_map(threads_of);
    let counts = threads.map(|thread| {
        let status = fs::read_to_string(thread.join("status"))?;
        let voluntary = counter(&status, "voluntary_ctxt_switches")?;
        Ok((thread, voluntary + counter(&status, "nonvoluntary_ctxt_switches")?))
    });
    counts.collect()
}

fn wake_ups(before: &Switches, after: &Switches) -> u64 {
    let living = after.iter().map(|(thread, count)| count - before.get(thread).unwrap_or(&0));
    // A thread that has ended woke at least once to do so.
    let ended = before.keys().filter(|thread| !after.contains_key(*thread));
    living.sum::<u64>() + ended.count() as u64
}
