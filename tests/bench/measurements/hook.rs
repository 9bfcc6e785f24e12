//! The whole life of `nbs hook`, which Claude Code runs before and after each tool call.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{milliseconds, race};
use crate::contestants::{Contestant, Nbs, nbs};
use crate::fleet::{Fleet, PROBE};
use crate::process::{do_nothing, output, rest};
use crate::table::{Goal, Row};

const CALLS: usize = 201;
/// Lets everything go back to sleep.
const GAP: Duration = Duration::from_millis(5);

pub fn run() -> Result<Vec<Row>> {
    let fleet = Fleet::start_by(&Nbs, 1, up_with_stand_in)?;
    let payload = fleet.dir().join("payload.json");
    let before_tool = json!({
        "session_id": "0b8f6c1e-5d0a-4c57-9a43-7e2f1d6b3a90",
        "transcript_path": fleet.dir().join("transcript.jsonl"),
        "cwd": fleet.dir(),
        "permission_mode": "acceptEdits",
        "hook_event_name": "PreToolUse",
        "tool_name": "Bash",
        "tool_input": {"command": "nbs-mail", "description": "Read the team's mail"},
        "tool_use_id": "toolu_01",
    });
    fs::write(&payload, before_tool.to_string())?;
    let mut hook = nbs(&fleet, &["hook"])?;
    hook.env("NBS_ROOT", fleet.dir().canonicalize()?);
    hook.env("NBS_TEAM", "live").env("NBS_HANDLE", "p0");

    // A hook that fails says nothing and exits with 0, so only its answer shows that it worked.
    let mut commands = [(hook, r#""allow""#), (do_nothing(fleet.dir())?, "")];
    let series = race(&[Nbs.name(), "do-nothing"], CALLS, |index| {
        let (command, expected) = &mut commands[index];
        command.stdin(File::open(&payload)?);
        rest(GAP)?;
        let called = Instant::now();
        let answer = output(command)?;
        let taken = called.elapsed();
        ensure!(answer.contains(*expected), "it answered {answer:?}");
        Ok(milliseconds(taken))
    })?;
    Ok(vec![Row { title: "One hook call, ms".into(), series, goals: vec![Goal::AtMost(2.0)] }])
}

/// One Claude Code agent, whose `claude` is a probe. The PATH holds no other.
fn up_with_stand_in(fleet: &Fleet) -> Result<Command> {
    let stand_in = fleet.dir().join("claude");
    // `up` waits for this report.
    let idle = r"\033]7501;state=idle\033\\";
    fs::write(&stand_in, format!("#!/bin/sh\nprintf '{idle}'\nexec {PROBE}\n"))?;
    fs::set_permissions(stand_in, Permissions::from_mode(0o700))?;
    let mut up = nbs::up(fleet, "[[agent]]\nname = 'p0'\nbackend = 'claude'\n")?;
    up.env("PATH", fleet.dir());
    Ok(up)
}
