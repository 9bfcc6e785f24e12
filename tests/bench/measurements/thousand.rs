//! A team of 1,000 that all take notices, launched under the usual limit on open files.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{SETTLING, milliseconds, status};
use crate::contestants::{Contestant, Nbs, nbs};
use crate::fleet::Fleet;
use crate::probe::{self, Event};
use crate::process::{output, rest};
use crate::table::{Goal, Row, Series};

const AGENTS: usize = 1000;
const USUAL_OPEN_FILES: u64 = 1024;
const TEAMS: usize = 3;
const STATUS_CALLS: usize = 35;

pub fn run() -> Result<Vec<Row>> {
    let original = getrlimit(Resource::Nofile);
    let limit_files = |current| setrlimit(Resource::Nofile, Rlimit { current, ..original });
    let (mut ups, mut statuses, mut broadcasts) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..TEAMS {
        limit_files(Some(USUAL_OPEN_FILES))?;
        let fleet = Fleet::start_by(&Nbs, AGENTS, |it| nbs::up(it, &nbs::spec(it, AGENTS)))?;
        // To await their ends, we hold a descriptor for each process.
        limit_files(original.maximum)?;
        ups.push(milliseconds(fleet.time_to_start));
        rest(SETTLING)?;
        for _ in 0..STATUS_CALLS {
            statuses.push(status::time(&fleet)?);
        }
        broadcasts.push(milliseconds(broadcast(&fleet)?));
    }
    limit_files(original.current)?;
    let row = |what: &str, samples, limit| Row {
        title: format!("{what}, 1,000 agents, ms"),
        series: vec![Series::new(Nbs.name(), samples)],
        goals: vec![Goal::AtMost(limit)],
    };
    Ok(vec![
        row("All up", ups, 2000.0),
        row("`status`", statuses, 10.0),
        row("`@team` to every terminal", broadcasts, 200.0),
    ])
}

/// Returns the time until the last agent had read its notice.
fn broadcast(fleet: &Fleet) -> Result<Duration> {
    let mut command = nbs::say(fleet, "@team hello")?;
    let sent = probe::now();
    output(&mut command)?;
    let (mut reached, mut last) = (HashSet::new(), sent);
    while reached.len() < fleet.size {
        let report = fleet.reports.expect(Event::ReadInput, sent)?;
        if reached.insert(report.pid) {
            last = last.max(report.at);
        }
    }
    Ok(last - sent)
}
