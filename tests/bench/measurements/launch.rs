//! What `sb` adds to the start of a CLI: its whole life, before a CLI that does nothing.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{milliseconds, race};
use crate::contestants::{Contestant, Nbs};
use crate::process::{NBS, output, rest};
use crate::table::{Goal, Row};

const LAUNCHES: usize = 201;
/// Lets everything go back to sleep.
const GAP: Duration = Duration::from_millis(5);

pub fn run() -> Result<Vec<Row>> {
    ["claude", "codex", "gemini"].into_iter().map(launch).collect()
}

fn launch(backend: &str) -> Result<Row> {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let stand_in = home.path().join(backend);
    symlink(which::which("true")?, &stand_in)?;
    let mut commands = [Command::new(NBS), Command::new(stand_in)];
    commands[0].args(["sb", "-a", "lumen", "-b", backend, "a prompt"]);
    for command in &mut commands {
        command.env_clear().env("HOME", home.path()).env("PATH", home.path());
        // The first makes the store.
        output(command.current_dir(&home))?;
    }
    let series = race(&[Nbs.name(), "the CLI alone"], LAUNCHES, |index| {
        rest(GAP)?;
        let called = Instant::now();
        output(&mut commands[index])?;
        Ok(milliseconds(called.elapsed()))
    })?;
    Ok(Row { title: format!("`sb -b {backend}`, ms"), series, goals: vec![Goal::AtMost(10.0)] })
}
