//! What is measured. To add a measurement, write its file and list it in [`ALL`].

mod bus;
mod chat;
mod chat_terminal;
mod crash;
mod dashboard;
mod honest;
mod hook;
mod idle;
mod launch;
mod listing;
mod memory;
mod pages;
mod recall;
mod recovery;
mod send;
mod sessions;
mod status;
mod thousand;
mod up_down;
mod viewer;

use std::time::Duration;

use anyhow::{Context, Result};

use crate::contestants;
use crate::fleet::Fleet;
use crate::table::{Row, Series};

pub struct Measurement {
    pub name: &'static str,
    pub run: fn() -> Result<Vec<Row>>,
}

pub const ALL: &[Measurement] = &[
    Measurement { name: "crash", run: crash::run },
    Measurement { name: "send", run: send::run },
    Measurement { name: "hook", run: hook::run },
    Measurement { name: "launch", run: launch::run },
    Measurement { name: "sessions", run: sessions::run },
    Measurement { name: "bus", run: bus::run },
    Measurement { name: "listing", run: listing::run },
    Measurement { name: "recall", run: recall::run },
    Measurement { name: "chat", run: chat::run },
    Measurement { name: "status", run: || at_each_size(status::run) },
    Measurement { name: "up-down", run: || at_each_size(up_down::run) },
    Measurement { name: "recovery", run: || at_each_size(recovery::run) },
    Measurement { name: "idle", run: || at_each_size(idle::run) },
    Measurement { name: "memory", run: || at_each_size(memory::run) },
    Measurement { name: "thousand", run: thousand::run },
    Measurement { name: "honest", run: honest::run },
    Measurement { name: "chat-terminal", run: chat_terminal::run },
    Measurement { name: "viewer", run: viewer::run },
    Measurement { name: "dashboard", run: dashboard::run },
    Measurement { name: "pages", run: pages::run },
];

/// The size of the standard team.
const TEAM: usize = 7;
const CROWD: usize = 200;
/// With its newline, 100 bytes.
const COLOURED_LINE: &str = "\x1b[32ma coloured line -------------------------------------\
                             -------------------------------------\x1b[0m";
/// From its start until a fleet counts as idle.
const SETTLING: Duration = Duration::from_secs(3);
/// A slow peer is left out once it has this many samples, and they add up to this much.
const FEWEST_SAMPLES: usize = 3;
const ALLOWANCE_MS: f64 = 3000.0;

fn at_each_size(run: fn(usize) -> Result<Vec<Row>>) -> Result<Vec<Row>> {
    Ok([run(TEAM)?, run(CROWD)?].into_iter().flatten().collect())
}

fn start_all(size: usize) -> Result<Vec<Fleet>> {
    contestants::ALL.iter().map(|&contestant| Fleet::start(contestant, size)).collect()
}

/// A [`race`] of fleets.
fn interleave(
    fleets: &mut [Fleet],
    rounds: usize,
    mut sample: impl FnMut(&mut Fleet) -> Result<f64>,
) -> Result<Vec<Series>> {
    let names: Vec<_> = fleets.iter().map(|fleet| fleet.contestant.name()).collect();
    race(&names, rounds, |index| sample(&mut fleets[index]))
}

/// Samples the contestants in turn, so that the machine's load hits them alike.
fn race(
    names: &[&'static str],
    rounds: usize,
    mut sample: impl FnMut(usize) -> Result<f64>,
) -> Result<Vec<Series>> {
    let mut samples = vec![Vec::new(); names.len()];
    for index in (0..rounds).flat_map(|round| turns(round, names.len())) {
        if takes_part(index, &samples[index]) {
            samples[index].push(sample(index).context(names[index])?);
        }
    }
    Ok(names.iter().zip(samples).map(|(name, samples)| Series::new(name, samples)).collect())
}

/// We are the first contestant, and take part in every round.
fn takes_part(index: usize, times: &[f64]) -> bool {
    index == 0 || times.len() < FEWEST_SAMPLES || times.iter().sum::<f64>() < ALLOWANCE_MS
}

/// Each round starts with the next contestant, so that none is always first.
fn turns(round: usize, contestants: usize) -> impl Iterator<Item = usize> {
    (round..round + contestants).map(move |turn| turn % contestants)
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
