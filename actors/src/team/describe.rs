//! A team in words: each agent's state and its reason.

use nbs_runtime::linux;
use nbs_runtime::supervisor::{Goal, Phase};

use super::record::{AgentRecord, PastExit};
use super::{Commons, Hold, Member, Row, Team, shape};
use crate::afar::Sighting;
use crate::agent::{Condition, Stage};
use crate::events::Event;
use crate::protocol::Refusal;
use crate::session::last_output;
use crate::spec::{Assignment, Duty};
use crate::staff::Review;
use crate::status::{AgentStatus, Hired, LastExit, Orphan, SidecarStatus, State, TeamStatus};

impl Team {
    pub(super) fn status(&self) -> TeamStatus {
        let rows = || self.spec.agents.iter().filter_map(|agent| self.rows.get(&agent.name));
        let is_paused = self.commons.record.read(|record| record.paused);
        let pause = self
            .commons
            .is_over_budget()
            .then_some(Hold::TeamBudget)
            .or(is_paused.then_some(Hold::Paused));
        let work = self.commons.last_overview.lock().clone();
        TeamStatus {
            tasks: work.tasks.clone(),
            claims: work.claims.clone(),
            team: self.commons.id.name.clone(),
            root: self.commons.id.root.clone(),
            operator: self.spec.operator.clone(),
            paused: pause.is_some(),
            pause_reason: pause.map(|hold| hold.to_string()),
            manual_restarts: self.commons.record.read(|record| record.manual_restarts),
            runtime_pid: std::process::id(),
            agents: rows().map(|row| self.agent_status(row)).collect(),
            orphans: rows().flat_map(orphans_of).collect(),
            tree: shape::outline(&self.spec.top_with_guests()),
        }
    }

    pub(super) fn announce_state(&mut self, name: &str) {
        let (state, reason) = self.condition(&self.rows[name]);
        let Some(row) = self.rows.get_mut(name).filter(|row| row.view.is_some()) else { return };
        if row.announced.as_ref().is_none_or(|said| (said.0, &said.1) != (state, &reason)) {
            (row.announced, row.since) = (Some((state, reason.clone())), crate::clock::now());
            let record = &self.commons.record;
            // Not for `starting`, or each restart into the same dialog would be announced.
            if !matches!(state, State::Blocked | State::Starting | State::Waiting)
                && record.agent(name, |agent| agent.announced_blockage.is_some())
            {
                record.edit_agent(name, |agent| agent.announced_blockage = None);
            }
            self.commons.tell_of_tokens(name);
            self.commons.journal.record(Event::State { agent: name.into(), state, reason });
            if row.member.spec().assignment.is_some() {
                self.commons.steward.tell(Review);
            }
        }
    }

    pub(super) fn announce_failure(&self, name: &str) {
        // A hire's sponsor is told as it is reaped.
        if self.spec.is_hired(name) {
            return;
        }
        let (_, reason) = self.condition(&self.rows[name]);
        self.commons
            .alert(Some(name), format!("agent {name} has failed: {}", reason.unwrap_or_default()));
    }

    pub(super) fn announce_giving_up(&self, group: String) {
        let agents = shape::agents_in(&self.spec.top, &group);
        for name in &agents {
            self.commons.record.edit_agent(name, |agent| agent.given_up_by = Some(group.clone()));
        }
        let stays_down = |name: &&str| {
            self.tree
                .state(name)
                .is_some_and(|(_, goal)| matches!(goal, Goal::Finished | Goal::Stopped))
        };
        if agents.iter().all(stays_down) {
            self.commons.alert(None, format!("group {group} had too many restarts, and stays down; `nbs-team events` shows them"));
        }
        self.commons.journal.record(Event::GaveUp { group });
    }

    pub(super) fn refusal(&self, name: &str, what: &str) -> Refusal {
        let (state, reason) = self.condition(&self.rows[name]);
        let mut text = format!("`{name}` {what}; it is {state}");
        text.extend(reason.map(|reason| format!(": {reason}")));
        text.extend(self.commons.last_words(name).map(|words| format!("\nLast time, {words}")));
        Refusal::Failed(text)
    }

    pub(super) fn out_of_reach(&self, name: &str, done: &str) -> Refusal {
        let (_, cause) = self.condition(&self.rows[name]);
        Refusal::Failed(format!(
            "`{name}` will be {done} as soon as its machine answers; for now, {}\n\
             help: if that machine is gone for good, `nbs-team kill` gives up on it",
            cause.unwrap_or_default()
        ))
    }

    fn agent_status(&self, row: &Row) -> AgentStatus {
        let own = self.own_status(row);
        let Some(place) = &row.member.place else { return own };
        let sidecar = SidecarStatus { state: own.state, restarts: 0, uptime_seconds: 0 };
        let own = AgentStatus { host: Some(place.host.clone()), holder_pid: None, sidecar, ..own };
        let Some(Sighting { agent: far, .. }) = row.member.sighting.lock().clone() else {
            return own;
        };
        let own =
            AgentStatus { conversation: far.conversation, unread: own.unread + far.unread, ..own };
        if !row.is_afar() {
            return own;
        }
        AgentStatus {
            holder_pid: far.holder_pid,
            sidecar: far.sidecar,
            last_exit: far.last_exit.or(own.last_exit),
            ..own
        }
    }

    /// As far as this runtime knows by itself.
    fn own_status(&self, row: &Row) -> AgentStatus {
        let (member, (state, reason)) = (&row.member, self.condition(row));
        let (restarts, conversation, last_exit, tokens) =
            self.commons.record.agent(&member.name, |agent| {
                let AgentRecord { restarts, conversation, last_exit, tokens, .. } = agent;
                (
                    *restarts,
                    conversation.as_ref().map(|it| it.id.clone()),
                    last_exit.clone(),
                    *tokens,
                )
            });
        let is_down = !state.is_healthy()
            && self.tree.state(&member.name).is_some_and(|(_, goal)| goal != Goal::Stopped)
            && row.view.as_ref().is_some_and(|view| !matches!(view.stage, Stage::Live { .. }));
        let last_exit = last_exit.map(|PastExit { ending, time, output }| {
            let output = if is_down { last_output(&member.dir, output) } else { Vec::new() };
            LastExit { ending, time, output }
        });
        AgentStatus {
            host: None,
            hired: member.spec().assignment.as_ref().map(
                |Assignment { duty, sponsor, since, .. }| Hired {
                    kind: if *duty == Duty::Oracle { "oracle" } else { "worker" }.into(),
                    by: sponsor.clone(),
                    since: *since,
                },
            ),
            name: member.name.clone(),
            backend: member.spec().process.program.backend_name().into(),
            state,
            reason,
            pid: row.view.as_ref().and_then(|view| view.stage.pid()),
            holder_pid: row.view.as_ref().and_then(|view| view.holder_pid),
            restarts,
            session: member.session_id.clone(),
            conversation,
            unread: member.inbox.lock().unread(),
            tokens,
            sidecar: SidecarStatus {
                state: if member.sidecar.is_running() { State::Running } else { State::Waiting },
                restarts: member.sidecar.restarts(),
                uptime_seconds: member.sidecar.uptime().as_secs(),
            },
            last_exit,
        }
    }

    /// Adds what the screen cannot show.
    fn live_condition(&self, member: &Member, (state, reason): Condition) -> Condition {
        let outage = self.commons.record.agent(&member.name, |agent| agent.outage);
        let retry_at = outage.map(|outage| outage.retry_at).filter(|at| *at > crate::clock::wall());
        match (state, self.commons.hold(member), retry_at) {
            (State::Blocked | State::Unknown, ..) => (state, reason),
            (_, Some(hold @ Hold::Budget), _) => {
                (State::Blocked, Some(format!("{hold}; `nbs-team resume` grants it as much again")))
            }
            (_, Some(hold @ Hold::Brake), _) => (
                State::Blocked,
                Some(format!("{hold}; a person's post, or `nbs-team resume`, releases it")),
            ),
            (State::Idle | State::Waiting, _, Some(at)) => {
                let cause = reason.unwrap_or("an API error".into());
                (State::Waiting, Some(format!("{cause}; it tries again at {at:.0}")))
            }
            _ => (state, reason),
        }
    }

    fn condition(&self, row: &Row) -> Condition {
        let name = &row.member.name;
        let (Some(view), Some((phase, goal))) = (&row.view, self.tree.state(name)) else {
            return (
                State::Unknown,
                Some(format!(
                    "its {} has not answered yet",
                    if row.member.place.is_some() { "machine" } else { "holder" }
                )),
            );
        };
        let last_exit = || {
            self.commons.record.agent(name, |agent| match (&agent.given_up_by, &agent.last_exit) {
                (Some(group), _) => format!("its group {group} had too many restarts"),
                (None, Some(exit)) => format!("it {}", exit.ending),
                (None, None) => "it was stopped for a sibling".into(),
            })
        };
        let has_environment = || self.commons.environment.lock().is_some();
        let time = |at| shape::wall_time(at).strftime("%H:%M:%SZ");
        let is_paused = || self.commons.record.read(|record| record.paused);
        let is_manual = || self.commons.record.read(|record| record.manual_restarts);
        let (state, reason) = match (&view.stage, phase, goal) {
            (Stage::Lingering(survivors), ..) => (
                State::Blocked,
                format!(
                    "processes {survivors:?} outlasted SIGKILL, and it cannot restart until they end"
                ),
            ),
            (Stage::Unreachable(cause), ..) => (State::Unknown, cause.clone()),
            (Stage::Afar { condition, .. }, Phase::Starting | Phase::Up | Phase::Retiring, _) => {
                return condition.clone();
            }
            (_, _, Goal::Failed { retry_at }) => (
                State::Failed,
                format!(
                    "{}, and is out of restarts. It gets one more try at {}; `nbs-team start {name}` tries now",
                    last_exit(),
                    time(retry_at)
                ),
            ),
            (Stage::Live { condition, .. }, Phase::Starting | Phase::Up | Phase::Retiring, _) => {
                return self.live_condition(&row.member, condition.clone());
            }
            (_, Phase::Retiring | Phase::Stopping, _) => {
                (State::Waiting, "it is being stopped".into())
            }
            (_, _, Goal::Stopped) if self.commons.record.read(|record| record.closing) => {
                (State::Stopped, "the team is going down".into())
            }
            (_, _, Goal::Stopped) => {
                (State::Stopped, format!("on request; `nbs-team start {name}` starts it"))
            }
            (_, _, Goal::Finished) => {
                (State::Stopped, format!("{}, and earns no restart", last_exit()))
            }
            (Stage::NoEnvironment | Stage::Absent, ..) if !has_environment() => {
                (State::Stopped, "no copy of its environment is left; run `nbs-team up`".into())
            }
            (_, _, Goal::Held(_) | Goal::Restart { .. }) if is_manual() => (
                State::Waiting,
                format!(
                    "{}, and automatic restarts are off; `nbs-team start {name}` starts it",
                    last_exit()
                ),
            ),
            (_, _, Goal::Held(_) | Goal::Restart { .. }) if is_paused() => {
                (State::Waiting, format!("{}; it restarts after `nbs-team resume`", last_exit()))
            }
            (_, _, Goal::Restart { at }) => {
                (State::Waiting, format!("{}; it restarts at {}", last_exit(), time(at)))
            }
            (_, Phase::Down, _) => (State::Starting, "it waits for the agents before it".into()),
            _ => (State::Starting, "it is not ready yet".into()),
        };
        (state, Some(reason))
    }
}

impl Commons {
    /// How the agent last ended, and what it printed.
    pub fn last_words(&self, name: &str) -> Option<String> {
        let exit = self.record.agent(name, |agent| agent.last_exit.clone())?;
        let output = last_output(&self.dir.agent(name), exit.output).into_iter();
        Some(output.fold(format!("it {}", exit.ending), |text, line| format!("{text}\n  | {line}")))
    }
}

/// A holder adopts whatever loses its parent, so its other children are exactly the orphans.
fn orphans_of(row: &Row) -> Vec<Orphan> {
    let Some(view) = &row.view else { return Vec::new() };
    if row.is_afar() {
        return row.member.sighting.lock().iter().flat_map(|seen| seen.orphans.clone()).collect();
    }
    let pids = match (&view.stage, view.holder_pid) {
        (Stage::Lingering(survivors), _) => survivors.clone(),
        (Stage::Live { .. } | Stage::Starting { .. }, Some(holder)) => row
            .children
            .get_or_init(|| linux::Children::of(holder).ok())
            .as_ref()
            .map_or_else(|| linux::children_of(holder), linux::Children::now),
        _ => Vec::new(),
    };
    let describe = |pid| {
        Some(Orphan { pid, agent: row.member.name.clone(), command: linux::command_line(pid)? })
    };
    pids.into_iter().filter(|pid| Some(*pid) != view.stage.pid()).filter_map(describe).collect()
}
