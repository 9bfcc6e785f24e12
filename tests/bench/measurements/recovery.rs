//! From `kill -9` of the runtime until a new one reports the same agents. No peer does this.

use std::time::Instant;

use anyhow::{Result, ensure};
use nbs_actors::status::{State, TeamStatus};
use rustix::process::Signal;

use super::milliseconds;
use crate::contestants::{Contestant, Nbs};
use crate::fleet::Fleet;
use crate::process::{PATIENCE, Process, output};
use crate::table::{Goal, Row, Series};

const KILLS: usize = 7;

pub fn run(size: usize) -> Result<Vec<Row>> {
    // A fleet for each kill, since the guardian backs off from a runtime that keeps dying.
    let samples = (0..KILLS).map(|_| recover(&Fleet::start(&Nbs, size)?));
    Ok(vec![Row {
        title: format!("Runtime back after `kill -9`, {size} agents, ms"),
        series: vec![Series::new(Nbs.name(), samples.collect::<Result<_>>()?)],
        goals: vec![Goal::AtMost(1000.0)],
    }])
}

fn recover(fleet: &Fleet) -> Result<f64> {
    let mut command = Nbs.status(fleet)?;
    command.arg("--json");
    let mut status = || anyhow::Ok(serde_json::from_str::<TeamStatus>(&output(&mut command)?)?);
    let before = status()?;
    let agents = running(&before);
    ensure!(agents.len() == fleet.size, "only {} agents run", agents.len());

    let runtime = Process::open(before.runtime_pid)?;
    let killed = Instant::now();
    runtime.signal(Signal::KILL)?;
    loop {
        let after = status()?;
        if after.runtime_pid != before.runtime_pid && running(&after) == agents {
            return Ok(milliseconds(killed.elapsed()));
        }
        ensure!(killed.elapsed() < PATIENCE, "the agents were not adopted: {after:?}");
    }
}

fn running(status: &TeamStatus) -> Vec<u32> {
    let agents = status.agents.iter().filter(|agent| agent.state == State::Running);
    agents.filter_map(|agent| agent.pid).collect()
}
