//! The proportional set size of a contestant's own processes, without their children.

use std::fs;

use anyhow::Result;

use super::{SETTLING, TEAM, interleave, start_all};
use crate::contestants::{Contestant, S6};
use crate::process::{counter, rest};
use crate::table::{Goal, Row};

pub fn run(size: usize) -> Result<Vec<Row>> {
    let mut fleets = start_all(size)?;
    rest(SETTLING)?;
    let series = interleave(&mut fleets, 1, |fleet| {
        let kibibytes: u64 = fleet.supervisors().into_iter().map(pss).sum::<Result<_>>()?;
        Ok(kibibytes as f64 / 1024.0)
    })?;
    let goal = if size == TEAM { Goal::AtMost(6.0) } else { Goal::NoMoreThan(S6.name()) };
    Ok(vec![Row { title: format!("PSS, {size} agents, MiB"), series, goals: vec![goal] }])
}

fn pss(pid: u32) -> Result<u64> {
    counter(&fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?, "Pss")
}
