//! `nbs`, with one team of plain commands.

use std::fs;
use std::process::Command;

use anyhow::Result;

use super::Contestant;
use crate::fleet::{Fleet, PROBE};
use crate::process;

pub struct Nbs;

impl Contestant for Nbs {
    fn name(&self) -> &'static str {
        "nbs"
    }

    fn programs(&self) -> &'static [&'static str] {
        &[]
    }

    fn prepare(&self, fleet: &Fleet) -> Result<Command> {
        up(fleet, &spec(fleet, 1))
    }

    fn detaches(&self) -> bool {
        true
    }

    fn restarts(&self) -> bool {
        true
    }

    fn status(&self, fleet: &Fleet) -> Result<Command> {
        nbs(fleet, &["team", "status"])
    }

    fn send(&self, fleet: &Fleet) -> Result<Option<Command>> {
        say(fleet, "@p0 hello").map(Some)
    }

    fn stop(&self, fleet: &Fleet) -> Result<()> {
        process::output(&mut nbs(fleet, &["team", "down"])?).map(drop)
    }
}

/// An agent for each probe. The first `listeners` of them have notices typed to them.
pub fn spec(fleet: &Fleet, listeners: usize) -> String {
    // Only the first restart in a period is immediate, so each crash gets a period of its own.
    let mut spec = format!("[defaults]\ncommand = ['{PROBE}']\nperiod = '1s'\n");
    for (index, name) in fleet.names().enumerate() {
        spec += &format!("[[agent]]\nname = '{name}'\nnotify = {}\n", index < listeners);
    }
    spec
}

/// Saves the spec, and returns the command that applies it.
pub fn up(fleet: &Fleet, spec: &str) -> Result<Command> {
    fs::write(fleet.dir().join("team.toml"), spec)?;
    nbs(fleet, &["team", "up"])
}

pub fn say(fleet: &Fleet, text: &str) -> Result<Command> {
    nbs(fleet, &["chat", "send", ".nbs/chat/live.chat", "operator", text])
}

pub fn nbs(fleet: &Fleet, args: &[&str]) -> Result<Command> {
    let mut command = fleet.command(crate::process::NBS)?;
    command.args(args).env("NBS_HOME", fleet.dir().join("home"));
    Ok(command)
}
