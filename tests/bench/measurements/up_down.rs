//! From nothing until every child runs, and from there until nothing is left.

use anyhow::Result;

use super::{CROWD, milliseconds, takes_part, turns};
use crate::contestants::ALL;
use crate::fleet::Fleet;
use crate::table::{Goal, Row, Series};

const ROUNDS: usize = 7;

pub fn run(size: usize) -> Result<Vec<Row>> {
    let [mut ups, mut downs] = [(); 2].map(|()| vec![Vec::new(); ALL.len()]);
    for round in 0..ROUNDS {
        let mut fleets = Vec::new();
        for index in turns(round, ALL.len()).filter(|&index| takes_part(index, &ups[index])) {
            fleets.push((index, Fleet::start(ALL[index], size)?));
        }
        for (index, mut fleet) in fleets {
            ups[index].push(milliseconds(fleet.time_to_start));
            downs[index].push(milliseconds(fleet.time_stop()?));
        }
    }
    let row = |direction: &str, samples: Vec<Vec<f64>>| Row {
        title: format!("All {direction}, {size} agents, ms"),
        series: ALL.iter().zip(samples).map(|(who, own)| Series::new(who.name(), own)).collect(),
        goals: Vec::from_iter((size == CROWD).then_some(Goal::HalfOfBest)),
    };
    Ok(vec![row("up", ups), row("down", downs)])
}
