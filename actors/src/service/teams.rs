//! The teams that are up in this runtime.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, ensure};
use nbs_runtime::control::Server;
use nbs_runtime::daemon::Daemon;
use nbs_runtime::holder::Environment;
use nbs_runtime::lane::Lane;
use nbs_runtime::supervisor::{AddChildren, RemoveChild, Slot, Supervisor};
use parking_lot::Mutex;

use super::Service;
use crate::afar::Place;
use crate::events::Event;
use crate::home::{Home, TeamDir, TeamId};
use crate::loose::Sessions;
use crate::protocol::{Changes, Refusal, Response};
use crate::spec::TeamSpec;
use crate::staff::Parting;
use crate::team::record::Applied;
use crate::team::{Baseline, Commons, Manner};

pub struct Teams {
    pub home: Home,
    pub daemon: Daemon,
    pub root: Slot<Supervisor>,
    pub control: Slot<Server<Service>>,
    pub sessions: Arc<Sessions>,
    open: Mutex<HashMap<TeamId, Arc<Commons>>>,
    /// One `up` or `down` at a time changes a team.
    turns: Mutex<HashMap<TeamId, Arc<tokio::sync::Mutex<()>>>>,
}

impl Teams {
    /// Opens every team and loose session that the last runtime left up. Their actors start with the root.
    pub fn recover(home: Home, daemon: Daemon, lane: Lane) -> Arc<Self> {
        let root = Slot::new();
        let teams = Arc::new(Self {
            sessions: Sessions::recover(home.clone(), daemon.clone(), root.clone(), lane),
            home,
            daemon,
            root,
            control: Slot::new(),
            open: Mutex::default(),
            turns: Mutex::default(),
        });
        for dir in teams.home.teams_that_are_up() {
            teams.reopen(&dir).unwrap_or_else(|error| tracing::error!("{error:#}"));
        }
        teams
    }

    pub fn get(&self, id: &TeamId) -> Result<Arc<Commons>, Refusal> {
        self.open.lock().get(id).cloned().ok_or_else(|| Refusal::NotUp(id.name.clone()))
    }

    /// The spec that the team has, or had when it was last up.
    pub fn last_spec(&self, id: &TeamId) -> Option<Arc<TeamSpec>> {
        self.home.team(id).last_spec()
    }

    pub fn all(&self) -> Vec<Arc<Commons>> {
        self.open.lock().values().cloned().collect()
    }

    pub async fn up(
        self: &Arc<Self>,
        id: TeamId,
        spec: Arc<TeamSpec>,
        environment: Environment,
    ) -> Result<Response, Refusal> {
        let turn = self.take_turn(&id).await;
        let (commons, changes, baseline) = match self.staying(&id).await? {
            Some(commons) => {
                commons.bind().context("the team is left as it was")?;
                ensure_unmoved(&commons.spec(), &spec)?;
                let spec = commons.spec().guests_added_to(spec)?;
                let (changes, baseline) = commons.apply(spec, environment).await?;
                (commons, changes, baseline)
            }
            None => {
                let commons = self.claim(id, spec)?;
                let baseline = self.start(&commons, environment).await?;
                (commons, Changes::default(), baseline)
            }
        };
        drop(turn);
        let not_started = commons.until_started(baseline).await?;
        Ok(Response::Up { status: Box::new(commons.status().await?), changes, not_started })
    }

    pub async fn down(self: &Arc<Self>, id: &TeamId, manner: Manner) -> Result<(), Refusal> {
        if let Ok(commons) = self.get(id) {
            commons.note_partings(&commons.members(), Parting::TeamDown).await;
        }
        // Before waiting for a turn, so that a `kill` cuts short a `down` that is under way.
        if let (Manner::AtOnce, Ok(commons)) = (manner, self.get(id)) {
            // That `down` may end first. Any other failure is met again below.
            let _ = commons.stop_all(manner).await;
        }
        let _turn = self.take_turn(id).await;
        let Ok(commons) = self.get(id) else { return Ok(()) };
        commons.stop_all(manner).await?;
        self.close(&commons).await.inspect_err(|_| self.close_later(&commons))?;
        Ok(ensure_none_abandoned(&commons)?)
    }

    /// Finishes a `down` once the members that could not be stopped have been.
    fn close_later(self: &Arc<Self>, commons: &Arc<Commons>) {
        let (teams, commons) = (Arc::clone(self), Arc::clone(commons));
        actix_rt::spawn(async move {
            commons.until_all_halted().await?;
            let _held = (commons.daemon.demand(), teams.take_turn(&commons.id).await);
            match teams.get(&commons.id)? {
                open if Arc::ptr_eq(&open, &commons) => teams.close(&commons).await,
                _ => Ok(()),
            }
        });
    }

    /// The team, if it is up. One that was going down is seen to its end first.
    pub(super) async fn staying(&self, id: &TeamId) -> Result<Option<Arc<Commons>>, Refusal> {
        match self.get(id) {
            Ok(team) if team.record.read(|record| record.closing) => {
                self.close(&team).await.map(|()| None)
            }
            team => Ok(team.ok()),
        }
    }

    /// Opens a team that is down, and starts nothing.
    pub(super) fn claim(
        self: &Arc<Self>,
        id: TeamId,
        spec: Arc<TeamSpec>,
    ) -> anyhow::Result<Arc<Commons>> {
        let commons = Commons::open(self, id, spec)?;
        commons.bind().map(|()| commons)
    }

    pub(super) async fn start(
        &self,
        commons: &Arc<Commons>,
        environment: Environment,
    ) -> Result<Baseline, Refusal> {
        let baseline = commons.prepare(environment).await?;
        self.open.lock().insert(commons.id.clone(), Arc::clone(commons));
        self.root.ask(AddChildren(vec![commons.as_child()])).await?;
        Ok(baseline)
    }

    pub(super) async fn close(&self, commons: &Arc<Commons>) -> Result<(), Refusal> {
        commons.close().await?;
        self.open.lock().remove(&commons.id);
        self.root.ask(RemoveChild(commons.child_name())).await?;
        commons.release();
        Ok(())
    }

    pub(super) async fn take_turn(&self, id: &TeamId) -> tokio::sync::OwnedMutexGuard<()> {
        let turn = Arc::clone(self.turns.lock().entry(id.clone()).or_default());
        turn.lock_owned().await
    }

    fn reopen(self: &Arc<Self>, dir: &TeamDir) -> anyhow::Result<()> {
        let Some(Applied { team: id, spec }) = Applied::load(&dir.spec_file())? else {
            return Ok(());
        };
        let commons = Commons::open(self, id.clone(), spec)?;
        // Its processes are ours to supervise even if the project has gone.
        commons.bind().unwrap_or_else(|error| tracing::warn!("{error:#}"));
        commons.journal.record(Event::Recovered { runtime_pid: std::process::id() });
        self.open.lock().insert(id.clone(), Arc::clone(&commons));
        commons.spec().guests.iter().for_each(|guest| self.see_out(&commons, guest));
        if commons.record.read(|record| record.closing) {
            let (teams, demand) = (Arc::clone(self), self.daemon.demand());
            actix_rt::spawn(async move {
                teams
                    .down(&id, Manner::Graceful)
                    .await
                    .unwrap_or_else(|error| tracing::error!("{error}"));
                drop(demand);
            });
        }
        Ok(())
    }
}

fn ensure_none_abandoned(commons: &Commons) -> anyhow::Result<()> {
    let abandoned = commons.members().into_iter().filter_map(|member| {
        let place = commons.record.agent(&member.name, |agent| agent.afar.may_run_at.clone());
        let Place { host, root, team } = place.filter(|place| member.place.as_ref() == Some(place))?;
        Some(format!(
            "\n`{}` may still be running on {host}\nhelp: run `nbs-team down --team {team}` in {} there; or else the next `up` replaces it",
            member.name,
            root.display()
        ))
    });
    let text: String = abandoned.collect();
    ensure!(text.is_empty(), "the team is down here, but not every machine answered{text}");
    Ok(())
}

/// Its agents' sessions and letters are in the store that they started with.
fn ensure_unmoved(running: &TeamSpec, next: &TeamSpec) -> anyhow::Result<()> {
    ensure!(
        running.workspace == next.workspace,
        "a team that is up cannot move to another workspace\nhelp: run `nbs-team down` first"
    );
    Ok(())
}
