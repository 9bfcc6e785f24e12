//! `nbs-ts-sysctl doctor`.

use std::io;
use std::{env, fs};

use nbs_runtime::incumbent::Incumbent;
use nbs_runtime::linux::{control_group, running_file};

use super::systemd::{NO_LINGERING, State, is_lingering};
use super::unit::Unit;
use crate::client::Team;
use crate::doctor::Findings;
use crate::failure::Outcome;

const REINSTALL: &str = "`nbs-ts-sysctl install --reinstall` mends that";
const RESTART: &str = "`nbs-ts-sysctl restart` mends that";

pub fn examine(unit: &Unit, state: &State) -> Outcome {
    let mut findings = Findings::default();
    let is_installed = unit.installed()?.is_some();
    findings.check("the service is installed", is_installed, "`nbs-ts-sysctl install` does that");
    if is_installed {
        findings.check("it is enabled", state.is_enabled, REINSTALL);
        let is_this_program = unit.program().is_some_and(|program| {
            // `cargo install` puts `nbs` and `nbs-team` side by side.
            env::current_exe().is_ok_and(|own| own.parent() == program.parent())
        });
        findings.check("it runs this installation of nbs", is_this_program, REINSTALL);
        let help = format!("run `nbs-ts-sysctl start`; see `journalctl --user-unit {}`", unit.name);
        findings.check("it is running", state.is_active(), &help);
    }
    if let Some(helper) = state.main_pid {
        examine_processes(unit, helper, &mut findings)?;
    }
    if is_lingering() {
        findings.pass("lingering is on");
    } else {
        findings.fail(NO_LINGERING);
    }
    findings.outcome()
}

fn examine_processes(unit: &Unit, helper: u32, findings: &mut Findings) -> io::Result<()> {
    let runtime = Incumbent::find(&unit.home.site(env::current_exe()?)).ok().flatten();
    findings.check("the runtime answers on its socket", runtime.is_some(), RESTART);
    let Some(runtime) = runtime else { return Ok(()) };

    // The link of a file that has been replaced leads nowhere.
    let running = fs::canonicalize(running_file(runtime.pid)).ok();
    let is_current = running.is_some() && running == unit.program();
    findings.check("the runtime is the build that is installed", is_current, RESTART);

    let is_inside = |pid: u32| control_group(pid) == control_group(helper);
    findings.check("the runtime is in the service's cgroup", is_inside(runtime.pid), RESTART);
    for id in unit.home.running_teams() {
        let claim = format!("team `{}` in {} is in that cgroup", id.name, id.root.display());
        match (Team { home: unit.home.clone(), id }).status() {
            Ok(status) => findings.check(
                &claim,
                status.agents.iter().filter_map(|agent| agent.holder_pid).all(is_inside),
                "it stays with the login that started it, until `nbs-team down` and `up`",
            ),
            Err(failure) => findings.fail(&format!("{claim}: {}", failure.message())),
        }
    }
    Ok(())
}
