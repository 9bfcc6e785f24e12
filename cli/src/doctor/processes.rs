//! The runtime, its teams, and processes that nobody supervises.

use std::collections::BTreeMap;
use std::{env, fs, process};

use anyhow::anyhow;
use nbs_actors::home::Home;
use nbs_actors::status::{AgentStatus, State};
use nbs_runtime::holder::Stray;
use nbs_runtime::incumbent::Incumbent;
use nbs_runtime::linux::command_line;

use super::Findings;
use crate::client::Team;
use crate::failure::Failure;
use crate::team::table;
use crate::upgrade;

pub fn check_runtime(home: &Home, findings: &mut Findings) -> Result<(), Failure> {
    let site = home.site(env::current_exe()?);
    match Incumbent::find(&site) {
        Ok(Some(runtime)) if upgrade::is_this_build(runtime.pid) => {
            findings.pass(&format!(
                "the runtime, pid {}, answers on {}",
                runtime.pid,
                site.socket().display()
            ));
        }
        Ok(Some(runtime)) => {
            let problem =
                format!("the runtime, pid {}, is another build than this one", runtime.pid);
            findings.mend(&problem, "move it to this one, as `nbs upgrade` does", || {
                upgrade::replace_runtime(home).map(drop)
            });
        }
        Ok(None) if home.running_teams().is_empty() => {
            findings.pass("no runtime is running, and none is needed")
        }
        Ok(None) => findings.mend("a team is up, but no runtime answers", "start one", || {
            home.running_teams()
                .into_iter()
                .try_for_each(|id| Team { home: home.clone(), id }.status().map(drop))
        }),
        Err(error) => findings.fail(&Failure::from(error).message()),
    }
    Ok(())
}

pub fn check_teams(home: &Home, findings: &mut Findings) {
    // To ask would start one.
    if home.site("nbs".into()).is_deserted() {
        return;
    }
    for id in home.running_teams() {
        let title = format!("team {} in {}", id.name, id.root.display());
        let status = match (Team { home: home.clone(), id }).status() {
            Ok(status) => status,
            Err(failure) => return findings.fail(&format!("{title}: {}", failure.message())),
        };
        // What was stopped on request, or waits for a time, is as it should be.
        let is_unwell = |agent: &&AgentStatus| match agent.state {
            State::Stopped => {
                agent.reason.as_ref().is_some_and(|why| why.contains("`nbs-team up`"))
            }
            state => matches!(state, State::Blocked | State::Failed | State::Unknown),
        };
        match status.agents.iter().filter(is_unwell).map(table::sentence).collect::<String>() {
            troubles if troubles.is_empty() => findings.pass(&format!("{title} is well")),
            troubles => findings.fail(&format!("{title} needs you\n{troubles}")),
        }
        for orphan in status.orphans {
            findings.note(&format!(
                "{} has an orphan, pid {}: {}\nhelp: it ends with the agent, or at `nbs-team kick {0}`",
                orphan.agent, orphan.pid, orphan.command
            ));
        }
    }
}

pub fn check_strays(home: &Home, findings: &mut Findings) {
    let strays =
        fs::canonicalize(home.path()).map(|home| Stray::all_under(&home)).unwrap_or_default();
    if strays.is_empty() {
        return findings.pass("no process has outlived its session");
    }
    let mut by_session = BTreeMap::<_, Vec<_>>::new();
    strays.iter().for_each(|stray| by_session.entry(&stray.session).or_default().push(stray));
    for (session, strays) in by_session {
        let line = |stray: &&Stray| {
            format!("\n{} {}", stray.pid, command_line(stray.pid).unwrap_or_default())
        };
        let problem = format!(
            "these have outlived the session {}:{}",
            session.display(),
            strays.iter().map(line).collect::<String>()
        );
        // Such as a shell under a tmux server that an agent started.
        if strays.iter().any(|stray| stray.pid == process::id()) {
            findings.fail(&format!("{problem}\nhelp: this command is one of them, so it kills none; run `nbs-doctor --fix` from a terminal of your own"));
            continue;
        }
        findings.mend(&problem, "kill them", || {
            match strays.iter().map(|stray| stray.kill()).collect::<Result<Vec<_>, _>>()?.concat() {
                survivors if survivors.is_empty() => Ok(()),
                survivors => Err(anyhow!("{survivors:?} outlasted SIGKILL").into()),
            }
        });
    }
}
