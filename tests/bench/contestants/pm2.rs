//! pm2, at the version that tests/bench/pm2 pins, with a daemon of its own.

use std::fs;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::Contestant;
use crate::fleet::{Fleet, PROBE};
use crate::process;

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/pm2/node_modules/.bin/pm2");

pub struct Pm2;

impl Contestant for Pm2 {
    fn name(&self) -> &'static str {
        "pm2"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["node", PROGRAM]
    }

    fn prepare(&self, fleet: &Fleet) -> Result<Command> {
        let app = json!({
            "name": "probes",
            "script": PROBE,
            "interpreter": "none",
            "exec_mode": "fork",
            "instances": fleet.size,
            // It would look for a repository at each start, and run `ps` at each stop.
            "vizion": false,
            "treekill": false,
            "out_file": "/dev/null",
            "error_file": "/dev/null",
        });
        fs::write(fleet.dir().join("apps.json"), json!({"apps": [app]}).to_string())?;
        pm2(fleet, &["start", "apps.json", "--silent"])
    }

    fn detaches(&self) -> bool {
        true
    }

    fn restarts(&self) -> bool {
        true
    }

    fn status(&self, fleet: &Fleet) -> Result<Command> {
        pm2(fleet, &["list", "--mini-list"])
    }

    fn stop(&self, fleet: &Fleet) -> Result<()> {
        process::output(&mut pm2(fleet, &["kill"])?).map(drop)
    }
}

fn pm2(fleet: &Fleet, args: &[&str]) -> Result<Command> {
    let mut command = fleet.command(PROGRAM)?;
    command.args(args).env("PM2_HOME", fleet.dir().join("pm2"));
    // Without these its client and its daemon each ask the network for a newer version.
    command.env("PM2_DISCRETE_MODE", "true").env("PM2_DISABLE_VERSION_CHECK", "true");
    // It polls for a child's end, by default every 100 ms.
    command.env("PM2_KILL_RETRY_TIME", "1");
    Ok(command)
}
