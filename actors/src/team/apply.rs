//! `up`: making a team what its spec says, and touching nothing that already is.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Context;
use nbs_runtime::holder::Environment;
use nbs_runtime::supervisor::{Event as Cue, Goal, Phase};

use super::commands::VERIFICATION;
use super::record::{Applied, Lull, Standing};
use super::{Commons, Team};
use crate::agent::{Stage, Wish};
use crate::events::Event;
use crate::home::digest;
use crate::mail::MembersChanged;
use crate::protocol::{Changes, Refusal};
use crate::session::Keep;
use crate::spec::{AgentSpec, TeamSpec};
use crate::status::State;

/// The first incarnation of each member that this `up` starts.
pub type Baseline = HashMap<String, u64>;

impl Commons {
    /// For a team that was down, before its actors start. Only stops and the pause carry over.
    pub async fn prepare(&self, environment: Environment) -> anyhow::Result<Baseline> {
        *self.environment.lock() = Some(environment);
        self.record.edit(|record| {
            record.closing = false;
            for agent in record.agents.values_mut() {
                (agent.restarts, agent.written_off) = (0, agent.written_off.max(agent.started));
                if agent.standing != Standing::Stopped {
                    agent.standing = Standing::Wanted;
                }
            }
        });
        self.post_goal(&self.spec()).await?;
        self.save_spec(self.spec()).await?;
        self.journal.record(Event::Up);
        Ok(self.baseline())
    }

    /// For a team that is up.
    pub async fn apply(
        self: &Arc<Self>,
        spec: Arc<TeamSpec>,
        environment: Environment,
    ) -> Result<(Changes, Baseline), Refusal> {
        let old = self.spec();
        let mut before: HashMap<_, _> =
            old.agents.iter().map(|agent| (&agent.name, agent)).collect();
        let mut changes = Changes { was_up: true, ..Changes::default() };
        for agent in &spec.agents {
            // One that moves is seen to have stopped before it starts elsewhere.
            let stays = |was: &&AgentSpec| was.place_in(&spec.name) == agent.place_in(&spec.name);
            match before
                .get(&agent.name)
                .copied()
                .filter(stays)
                .inspect(|_| _ = before.remove(&agent.name))
            {
                None => changes.added.push(agent.name.clone()),
                Some(was) if was.process != agent.process => {
                    changes.restarted.push(agent.name.clone())
                }
                Some(_) => {}
            }
        }
        let gone = old.agents.iter().filter(|agent| before.contains_key(&agent.name));
        changes.removed = gone.map(|agent| agent.name.clone()).collect();

        let leaving: Vec<_> = changes.removed.iter().filter_map(|name| self.member(name)).collect();
        // All that can fail comes first: no process may run that the saved spec does not have.
        self.post_goal(&spec).await?;
        self.until_known().await;
        let is_wanted = |name: &&String| {
            self.record
                .agent(name, |it| !matches!(it.standing, Standing::Stopped | Standing::Finished))
        };
        let wanted: Vec<_> = changes.removed.iter().filter(is_wanted).cloned().collect();
        self.stand_down(&leaving).await?;
        if let Err(error) = self.save_spec(Arc::clone(&spec)).await {
            // The old spec still holds.
            self.visit(move |team, ctx| {
                team.step(&Vec::from_iter(wanted.iter().map(|name| Cue::Start(name))), ctx)
            })
            .await?;
            return Err(error.into());
        }
        self.dismiss(&leaving).await?;
        let adopt = move |team: &mut Team, ctx: &mut _| team.adopt(spec, environment, changes, ctx);
        let adopted = self.visit(adopt).await?;
        self.registry.tell(MembersChanged);
        self.inbox.tell(MembersChanged);
        self.steward.tell(crate::staff::Review);
        self.record.save().await?;
        Ok(adopted)
    }

    /// Waits for the members to start and to stay, and names those that could not.
    pub async fn until_started(&self, baseline: Baseline) -> Result<Vec<String>, Refusal> {
        let failed = self.until_settled(baseline.clone()).await?;
        if baseline.is_empty() || !failed.is_empty() {
            return Ok(failed);
        }
        tokio::time::sleep(VERIFICATION).await;
        self.until_settled(baseline).await
    }

    async fn until_settled(&self, baseline: Baseline) -> Result<Vec<String>, Refusal> {
        self.until(move |team| {
            let has_failed = |name: &String| {
                let row = team.rows.get(name).zip(baseline.get(name));
                row.is_some_and(|(row, first)| row.last_failure >= *first || row.is_stuck())
            };
            let names = || team.spec.agents.iter().map(|agent| &agent.name);
            let mut is_any_waiting = false;
            for name in names().filter(|name| !has_failed(name)) {
                let has_run =
                    baseline.get(name).is_none_or(|first| team.rows[name].last_ready >= *first);
                match team.tree.state(name)? {
                    (_, goal) if has_run || !goal.is_to_run() => {}
                    (Phase::Down, Goal::Restart { .. }) | (Phase::Up, _) => {}
                    (Phase::Down, _) => is_any_waiting = true,
                    (Phase::Starting | Phase::Retiring | Phase::Stopping, _) => return None,
                }
            }
            // Those that come after a failure would wait out all its restarts.
            let failed: Vec<String> = names().filter(|name| has_failed(name)).cloned().collect();
            (!is_any_waiting || !failed.is_empty()).then_some(failed)
        })
        .await
    }

    fn baseline(&self) -> Baseline {
        let first = |name: &str| self.record.agent(name, |agent| agent.written_off + 1);
        self.members().iter().map(|member| (member.name.clone(), first(&member.name))).collect()
    }

    pub(super) async fn save_spec(&self, spec: Arc<TeamSpec>) -> anyhow::Result<()> {
        self.record.save().await?;
        let (applied, dir) = (Applied { team: self.id.clone(), spec }, self.dir.clone());
        let save = move || {
            std::fs::write(dir.up_marker(), "").context("cannot mark the team as up")?;
            // This syncs the directory, and so the marker too.
            applied.save(&dir.spec_file())
        };
        self.disk_lane.run(save).await
    }

    pub(super) async fn post_goal(&self, spec: &Arc<TeamSpec>) -> anyhow::Result<()> {
        // An outpost's comes with the rest of the chat.
        let goal = spec.goal.as_ref().filter(|_| spec.outpost.is_none());
        let fingerprint = goal.map(|goal| digest(goal.as_bytes(), 8));
        let is_new =
            fingerprint.is_some() && self.record.read(|record| record.goal_posted != fingerprint);
        let (id, spec) = (self.id.clone(), Arc::clone(spec));
        let post = move || {
            id.chat().ensure()?;
            id.bus().ensure()?;
            id.chat().set_members(spec.members())?;
            if let Some(goal) = spec.goal.as_ref().filter(|_| is_new) {
                id.chat().send(&spec.operator.parse()?, goal.as_bytes())?;
            }
            anyhow::Ok(())
        };
        self.mail_lane.run(post).await?;
        if is_new {
            self.record
                .edit(|record| (record.goal_posted, record.lull) = (fingerprint, Lull::None));
        }
        Ok(())
    }
}

impl Team {
    fn adopt(
        &mut self,
        spec: Arc<TeamSpec>,
        environment: Environment,
        mut changes: Changes,
        ctx: &mut actix::Context<Self>,
    ) -> (Changes, Baseline) {
        for name in &changes.added {
            self.commons
                .record
                .edit_agent(name, |agent| (agent.standing, agent.restarts) = (Standing::Wanted, 0));
        }
        let Changes { restarted, started, added, .. } = &mut changes;
        restarted
            .retain(|name| self.tree.state(name).is_some_and(|(_, goal)| goal != Goal::Stopped));
        let outdated: HashSet<&String> = restarted.iter().collect();
        let mut cues: Vec<Cue> = Vec::new();
        for agent in &spec.agents {
            let (name, Some(row)) = (&agent.name, self.rows.get(&agent.name)) else { continue };
            if added.contains(name) {
                continue;
            }
            let is_outdated = outdated.contains(name);
            let is_running = row.view.as_ref().is_none_or(|view| view.stage.pid().is_some());
            // On another machine, it has outlived our reboot.
            let is_cut_off = !is_running
                && row.member.place.is_none()
                && self.commons.environment.lock().is_none();
            if is_outdated || is_cut_off {
                self.write_off(name);
            }
            // One that runs on keeps the environment that it was started with.
            if is_outdated || !is_running {
                *row.member.environment.lock() = Some(environment.clone());
                row.member.session.tell(Keep(environment.clone()));
            }
            let is_retried = matches!(
                self.tree.state(name),
                Some((Phase::Down, Goal::Failed { .. } | Goal::Restart { .. }))
            );
            let has_failed_afar = row.view.as_ref().is_some_and(|view| {
                matches!(view.stage, Stage::Afar { condition: (State::Failed, _), .. })
            });
            if has_failed_afar && !is_outdated {
                self.write_off(name);
                started.push(name.clone());
                cues.push(Cue::Kick(name));
            }
            let is_revived =
                is_cut_off && self.tree.state(name).is_some_and(|(_, goal)| goal.is_to_run());
            started.extend((!is_outdated && (is_retried || is_revived)).then(|| name.clone()));
            cues.extend(is_outdated.then_some(Cue::Stop(name, Goal::Run)));
            cues.extend((is_outdated || is_retried).then_some(Cue::Start(name)));
            if is_revived && row.member.wish() != Wish::Unknown {
                // The incarnation that it waited to start has just been written off.
                cues.extend([Cue::Stop(name, Goal::Run)]);
            }
            row.member.reconsider();
        }
        *self.commons.environment.lock() = Some(environment);
        // A new goal is yet to be posted, so the time before it is no lull.
        self.quiet_since = crate::clock::now();
        self.commons.set_spec(Arc::clone(&spec));
        let launched = added.iter().chain(&*restarted).chain(&*started);
        let baseline = launched.map(|name| (name.clone(), self.next_incarnation(name))).collect();
        self.enrol(&cues, ctx);
        (changes, baseline)
    }
}

impl super::Row {
    fn is_stuck(&self) -> bool {
        self.view.as_ref().is_some_and(|view| matches!(view.stage, Stage::Lingering(_)))
            || self.is_unreachable()
    }
}
