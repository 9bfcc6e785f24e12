//! What `sb` relies on: the identity file, installed hooks, the store and studios' launchers.

use std::fs;
use std::path::Path;

use nbs_actors::home::Home;
use nbs_actors::spec::Cli;
use nbs_actors::studio::try_resolve;
use nbs_store::identity::Store;

use super::Findings;
use crate::sb::settings::hooks::{self, Others, State};
use crate::sb::settings::{Site, backends, mcp};
use crate::sb::studio::launcher::Launcher;
use crate::upgrade::is_this_installation;

/// Says nothing of what is not in use.
pub fn check(home: &Home, here: &Path, findings: &mut Findings) {
    check_store(home, findings);
    let checks = [check_agent(here, findings), check_launchers(findings)];
    checks
        .into_iter()
        .filter_map(Result::err)
        .for_each(|error| findings.fail(&format!("{error:#}")));
}

fn check_agent(here: &Path, findings: &mut Findings) -> anyhow::Result<()> {
    let Some(it) = try_resolve(None, None, here)? else { return Ok(()) };
    findings.pass(&format!("the agent here is {}, on {}", it.agent, it.backend.name()));
    backends().try_for_each(|cli| check_hooks(&mut Site::around(here)?, &cli, findings))
}

fn check_hooks(site: &mut Site, cli: &Cli, findings: &mut Findings) -> anyhow::Result<()> {
    let states: Vec<_> =
        hooks::status(site, cli)?.iter().filter_map(|row| Some(row.event?.1)).collect();
    let (all, file) = (|state| states.iter().all(|it| *it == state), hooks::path(site, cli));
    let file = file.display();
    if all(State::Installed) {
        findings.pass(&format!("the hooks in {file} call this nbs"));
    } else if !all(State::Absent) {
        let problem = format!("the hooks in {file} are incomplete, or call another nbs");
        findings.mend(&problem, "install them and the MCP server again", || {
            if !hooks::install(site, cli, Others::Keep)? {
                return Err(anyhow::anyhow!("git tracks it").into());
            }
            mcp::install(site)?;
            Ok(site.save()?)
        });
    }
    Ok(())
}

fn check_store(home: &Home, findings: &mut Findings) {
    let whereabouts = match home.whereabouts() {
        Ok(whereabouts) => whereabouts,
        Err(error) => return findings.fail(&format!("{error:#}")),
    };
    let dir = home.identity_dir_of(&whereabouts.workspace);
    if let Some(server) = whereabouts.server() {
        match whereabouts.open().and_then(|store| Ok(store.person()?)) {
            Ok(_) => findings.pass(&format!("identities, mail and memories are at {server}")),
            Err(error) => findings.fail(&format!("{error:#}")),
        }
    } else if dir.exists() {
        let damage = Store::damage(&dir);
        match damage.unwrap_or_else(|error| Some(format!("{:#}", anyhow::Error::from(error)))) {
            None => findings.pass("the store of identities, mail and memories is whole"),
            Some(damage) => findings.fail(&format!(
                "the store in {} is unsound: {damage}\nhelp: restore it from a backup, or move it aside to start afresh",
                dir.display()
            )),
        }
    }
}

fn check_launchers(findings: &mut Findings) -> anyhow::Result<()> {
    for Launcher { path, studio, program } in Launcher::all()? {
        let (name, place) = (path.display(), studio.display());
        if !studio.exists() {
            let problem = format!("{name} is for {place}, which has gone");
            findings.mend(&problem, "remove the launcher", || Ok(fs::remove_file(&path)?));
        } else if is_this_installation(&program) {
            findings.pass(&format!("{name} runs this nbs in {place}"));
        } else if program.exists() {
            // That is how a build of another branch is tried.
            findings.note(&format!("{name} runs another nbs, {}", program.display()));
        } else {
            let problem = format!("{name} runs {}, which has gone", program.display());
            findings.mend(&problem, "link it to this nbs", || Ok(Launcher::write(&path, &studio)?));
        }
    }
    Ok(())
}
