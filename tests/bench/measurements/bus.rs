//! The whole life of `nbs bus check` on a long queue.

use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use nbs_store::bus::{Draft, Priority};

use super::milliseconds;
use crate::process::{do_nothing, output};
use crate::table::{Goal, Row, Series};

const EVENTS: usize = 10_000;
const CALLS: usize = 101;

pub fn run() -> Result<Vec<Row>> {
    let (dir, now) = (tempfile::tempdir()?, Timestamp::now());
    let payload = &"All the tests pass. ".repeat(10);
    let times = (now.as_microsecond()..).take(EVENTS);
    for (micros, priority) in times.zip(Priority::ALL.into_iter().cycle()) {
        let event = Draft { source: "ci", kind: "done", priority, payload };
        fs::write(dir.path().join(format!("{micros}-ci-done-1.event")), event.render(now))?;
    }
    let mut check = Command::new(crate::process::NBS);
    check.args(["bus", "check"]).arg(dir.path());
    ensure!(output(&mut check)?.lines().count() == EVENTS, "it leaves events out");
    let mut nothing = do_nothing(dir.path())?;

    let time = |command: &mut Command| {
        let called = Instant::now();
        output(command).map(|_| milliseconds(called.elapsed()))
    };
    let rounds = (0..CALLS).map(|_| Ok((time(&mut check)?, time(&mut nothing)?)));
    let (ours, floor) = rounds.collect::<Result<_>>()?;
    Ok(vec![Row {
        title: "`nbs-bus check`, 10,000 events, ms".into(),
        series: vec![Series::new("nbs", ours), Series::new("do-nothing", floor)],
        goals: vec![Goal::AtMost(100.0)],
    }])
}
