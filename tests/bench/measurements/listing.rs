//! The whole life of the commands that read a long list of tasks or of workers.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use nbs_store::tasks::{Change, Draft, Party, Right, Tasks};
use nbs_store::workers::{End, Workers};

use super::milliseconds;
use crate::process::{do_nothing, output};
use crate::table::{Goal, Row, Series};

const TASKS: usize = 10_000;
const WORKERS: usize = 1000;
const CALLS: usize = 51;

pub fn run() -> Result<Vec<Row>> {
    let dir = tempfile::tempdir()?;
    let root = dir.path();
    fill(root)?;
    let row = |title: &str, args: &[&str], lines: usize| {
        let mut nbs = Command::new(crate::process::NBS);
        nbs.args(args).current_dir(root).env_clear();
        nbs.env("NBS_HOME", root.join("home")).env("NBS_HANDLE", "ann");
        ensure!(output(&mut nbs)?.lines().count() >= lines, "{args:?} leaves some out");
        let mut nothing = do_nothing(root)?;
        let rounds = (0..CALLS).map(|_| Ok((time(&mut nbs)?, time(&mut nothing)?)));
        let (ours, floor) = rounds.collect::<Result<_>>()?;
        Ok(Row {
            title: title.into(),
            series: vec![Series::new("nbs", ours), Series::new("do-nothing", floor)],
            goals: vec![Goal::AtMost(50.0)],
        })
    };
    Ok(vec![
        row("`nbs task list`, 10,000 tasks, ms", &["task", "list"], TASKS)?,
        row("`nbs task add`, 10,000 tasks, ms", &["task", "add", "One more"], 1)?,
        row("`nbs-workers list`, 1,000 workers, ms", &["workers", "list"], WORKERS)?,
    ])
}

/// Nine tasks in ten are done, and each comes after the one before.
fn fill(root: &Path) -> Result<()> {
    let ann = Party { name: "ann".into(), team: Some("live".into()) };
    Tasks::of_project(root).change(|tasks| {
        (1..=TASKS).try_for_each(|id| {
            let title = format!("Make the parser accept the form of example {id}");
            let after = Vec::from_iter((id > 1).then(|| id - 1));
            tasks.add(&ann, Draft { title, after, ..Draft::default() })?;
            let moves = [Change::Claimed, Change::Done].into_iter();
            (moves.filter(|_| id <= TASKS / 10 * 9))
                .try_for_each(|change| tasks.apply(id, &ann, change, Right::Own))
        })
    })?;
    for number in 0..WORKERS {
        let file = Workers::of_project(root).file(&format!("job-{number:04x}"));
        file.create(&"Find out why the build fails. ".repeat(30), None)?;
        file.conclude(End::Completed, &"All the tests pass. ".repeat(50))?;
    }
    Ok(())
}

fn time(command: &mut Command) -> Result<f64> {
    let called = Instant::now();
    output(command).map(|_| milliseconds(called.elapsed()))
}
