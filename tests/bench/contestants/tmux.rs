//! tmux: a detached server on a socket of its own, with a window for each child.

use std::fs;
use std::process::Command;

use anyhow::Result;

use super::Contestant;
use crate::fleet::{Fleet, PROBE};
use crate::process;

pub struct Tmux;

impl Contestant for Tmux {
    fn name(&self) -> &'static str {
        "tmux"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["tmux"]
    }

    fn prepare(&self, fleet: &Fleet) -> Result<Command> {
        let windows = fleet.names().enumerate().map(|(index, name)| {
            let create = if index == 0 { "new-session" } else { "new-window" };
            // Given a second word, tmux runs the program without a shell.
            format!("{create} -d -n {name} {PROBE} {name}\n")
        });
        fs::write(fleet.dir().join("tmux.conf"), windows.collect::<String>())?;
        tmux(fleet, &["-f", "tmux.conf", "start-server"])
    }

    fn detaches(&self) -> bool {
        true
    }

    fn restarts(&self) -> bool {
        false
    }

    fn status(&self, fleet: &Fleet) -> Result<Command> {
        tmux(fleet, &["list-panes", "-a"])
    }

    fn send(&self, fleet: &Fleet) -> Result<Option<Command>> {
        tmux(fleet, &["send-keys", "-t", ":p0", "hello", "Enter"]).map(Some)
    }

    fn stop(&self, fleet: &Fleet) -> Result<()> {
        process::output(&mut tmux(fleet, &["kill-server"])?).map(drop)
    }
}

pub fn tmux(fleet: &Fleet, args: &[&str]) -> Result<Command> {
    let mut command = fleet.command("tmux")?;
    command.arg("-S").arg(fleet.dir().join("tmux.socket")).args(args);
    Ok(command)
}
