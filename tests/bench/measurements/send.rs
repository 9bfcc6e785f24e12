//! From before the sender is spawned until an idle child has read from its terminal.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{COLOURED_LINE, TEAM, interleave, milliseconds};
use crate::contestants::{Nbs, Tmux, nbs};
use crate::fleet::Fleet;
use crate::probe::{self, Event};
use crate::process::{output, rest};
use crate::table::{Goal, Row, Series};

const MESSAGES: usize = 201;
const FLOODERS: usize = 10;
/// Lets everything go back to sleep.
const GAP: Duration = Duration::from_millis(20);

pub fn run() -> Result<Vec<Row>> {
    let quiet = Row {
        title: "Send to the agent's terminal, ms".into(),
        series: time_sends(&mut [Fleet::start(&Nbs, TEAM)?, Fleet::start(&Tmux, TEAM)?])?,
        goals: vec![Goal::AtMost(2.0), Goal::P99(&Goal::AtMost(10.0))],
    };
    let flooded = Row {
        title: format!("Send while {FLOODERS} other agents flood, ms"),
        series: time_sends(&mut [Fleet::start_by(&Nbs, TEAM, up_with_flooders)?])?,
        goals: vec![Goal::P99(&Goal::AtMost(30.0))],
    };
    Ok(vec![quiet, flooded])
}

fn up_with_flooders(fleet: &Fleet) -> Result<Command> {
    let command = serde_json::to_string(&["yes", COLOURED_LINE])?;
    let flooders = (0..FLOODERS)
        .map(|index| format!("[[agent]]\nname = 'flood{index}'\ncommand = {command}\n"));
    nbs::up(fleet, &(nbs::spec(fleet, 1) + &flooders.collect::<String>()))
}

fn time_sends(fleets: &mut [Fleet]) -> Result<Vec<Series>> {
    interleave(fleets, MESSAGES, |fleet| {
        let mut command = fleet.contestant.send(fleet)?.context("it cannot send")?;
        rest(GAP)?;
        let sent = probe::now();
        output(&mut command)?;
        Ok(milliseconds(fleet.reports.expect(Event::ReadInput, sent)?.at - sent))
    })
}
