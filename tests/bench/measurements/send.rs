//! From before the sender is spawned until an idle child has read from its terminal.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{TEAM, interleave, milliseconds, start_all};
use crate::probe::{self, Event};
use crate::process::{output, rest};
use crate::table::{Goal, Row};

const MESSAGES: usize = 201;
/// Lets everything go back to sleep.
const GAP: Duration = Duration::from_millis(20);

pub fn run() -> Result<Vec<Row>> {
    let mut fleets = start_all(TEAM)?;
    fleets.retain(|fleet| !matches!(fleet.contestant.send(fleet), Ok(None)));
    let series = interleave(&mut fleets, MESSAGES, |fleet| {
        let mut command = fleet.contestant.send(fleet)?.context("it cannot send")?;
        rest(GAP)?;
        let sent = probe::now();
        output(&mut command)?;
        Ok(milliseconds(fleet.reports.expect(Event::ReadInput, sent)?.at - sent))
    })?;
    let title = "Send to the agent's terminal, ms".into();
    Ok(vec![Row { title, series, goals: vec![Goal::AtMost(5.0)] }])
}
