//! The dashboard of a large team: its first frame, a key, and its cost at rest.

use std::time::Instant;

use anyhow::Result;

use super::{CROWD, SETTLING, milliseconds};
use crate::contestants::{Nbs, nbs};
use crate::fleet::Fleet;
use crate::process::rest;
use crate::screen::Window;
use crate::table::{Goal, Row, Series};

const SAMPLES: usize = 101;

pub fn run() -> Result<Vec<Row>> {
    let fleet = Fleet::start(&Nbs, CROWD)?;
    rest(SETTLING)?;
    let (command, summary) = (nbs(&fleet, &["dashboard"])?, format!("{CROWD} running"));
    let open = |_| Window::open(&command)?.await_text(&summary).map(milliseconds);
    let frames = (0..SAMPLES).map(open).collect::<Result<_>>()?;

    let mut window = Window::open(&command)?;
    window.await_text(&summary)?;
    let step = |index| {
        let pressed = Instant::now();
        window.press("j")?;
        window.await_text(&format!(" {}/{CROWD}", index + 2))?;
        Ok(milliseconds(pressed.elapsed()))
    };
    let keys = (0..SAMPLES).map(step).collect::<Result<_>>()?;

    let name = format!("Dashboard, {CROWD} agents");
    let row = |what, samples, limit| Row {
        title: format!("{name}: {what}, ms"),
        series: vec![Series::new("nbs", samples)],
        goals: vec![Goal::AtMost(limit)],
    };
    let timed = [row("first frame", frames, 50.0), row("key to frame", keys, 20.0)];
    Ok(timed.into_iter().chain(window.rows_at_rest(&name)?).collect())
}
