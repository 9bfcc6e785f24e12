//! The operator's commands. Each puts its intent on disk, acts, and waits to see the result.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use futures_util::future::join_all;
use nbs_runtime::supervisor::{Event as Cue, Goal, Phase, RemoveChild};
use tokio::sync::oneshot;

use super::record::{Standing, TeamRecord};
use super::{Commons, Member, Row, Team};
use crate::afar::Refresh;
use crate::agent::{Stage, Wish};
use crate::events::Event;
use crate::mail::{CaughtUp, SIDECAR_HANDLE, defused};
use crate::protocol::{Memory, Refusal};
use crate::session::Close;
use crate::staff::Review;

use crate::status::TeamStatus;
use crate::work::Departure;

/// A replacement must last this long to count as verified.
pub(super) const VERIFICATION: Duration = Duration::from_millis(200);
/// With a chat whose lock is stuck, `status` still answers.
const CHAT_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// In order, and with each agent's time to shut down.
    Graceful,
    AtOnce,
}

/// Runs a step of a command inside the team actor.
#[derive(Message)]
#[rtype(result = "()")]
struct Visit(Box<Errand>);

type Errand = dyn FnOnce(&mut Team, &mut Context<Team>) + Send;

impl Commons {
    pub async fn status(self: &Arc<Self>) -> Result<TeamStatus, Refusal> {
        let _ = tokio::time::timeout(CHAT_PATIENCE, self.chat.ask(CaughtUp)).await;
        let members = self.members();
        let afar = members.iter().filter(|member| member.place.is_some());
        let _ = tokio::time::timeout(CHAT_PATIENCE, join_all(afar.map(|it| it.link.ask(Refresh))))
            .await;
        if self.overview_if_current().is_none() {
            let commons = Arc::clone(self);
            let read = self.mail_lane.run(move || commons.overview());
            let _ = tokio::time::timeout(CHAT_PATIENCE, read).await;
        }
        self.until_known().await;
        self.visit(|team, _| team.status()).await
    }

    /// The members that have no process, and are to get none.
    pub(crate) async fn departures(&self) -> Result<HashMap<String, Departure>, Refusal> {
        self.visit(|team, _| {
            let rows = team.rows.iter();
            rows.filter_map(|(name, row)| Some((name.clone(), row.departure??))).collect()
        })
        .await
    }

    /// Just after a recovery, what the holders have is a moment away.
    pub async fn until_known(&self) {
        let is_known = |team: &Team| team.rows.values().all(|row| row.view.is_some()).then_some(());
        let _ = tokio::time::timeout(CHAT_PATIENCE, self.until(is_known)).await;
    }

    pub async fn set_paused(&self, paused: bool) -> Result<(), Refusal> {
        // Time spent paused is no lull, and a step may come as soon as the record has changed.
        self.visit(|team, _| team.quiet_since = crate::clock::now()).await?;
        let was = self.record.edit(|record| std::mem::replace(&mut record.paused, paused));
        self.save_or_undo(|record| record.paused = was).await?;
        self.review_restarts().await?;
        self.steward.tell(Review);
        if paused != was {
            self.journal.record(if paused { Event::Paused } else { Event::Resumed });
        }
        Ok(())
    }

    pub async fn set_auto_restart(&self, on: bool) -> Result<(), Refusal> {
        let was_off = self.record.edit(|it| std::mem::replace(&mut it.manual_restarts, !on));
        if was_off == on {
            self.save_or_undo(|record| record.manual_restarts = was_off).await?;
            self.review_restarts().await?;
            self.journal.record(Event::AutoRestart { on });
        }
        Ok(())
    }

    /// Has the tree and the members follow a change in what holds restarts.
    async fn review_restarts(&self) -> Result<(), Refusal> {
        self.visit(|team, ctx| {
            let is_held = team.commons.record.read(TeamRecord::holds_restarts);
            team.step(&[if is_held { Cue::HoldRestarts } else { Cue::ReleaseRestarts }], ctx)
        })
        .await?;
        self.members().iter().for_each(|member| member.reconsider());
        Ok(())
    }

    pub async fn stop(self: &Arc<Self>, member: &Member) -> Result<(), Refusal> {
        let name = member.name.clone();
        let was = self
            .record
            .edit_agent(&name, |agent| std::mem::replace(&mut agent.standing, Standing::Stopped));
        self.save_or_undo(|record| record.agents.entry(name.clone()).or_default().standing = was)
            .await?;
        self.halt(vec![name]).await
    }

    pub async fn start(&self, member: &Member) -> Result<(), Refusal> {
        let name = member.name.clone();
        let first = self.visit(move |team, ctx| {
            let is_running =
                matches!(team.tree.state(&name), Some((Phase::Starting | Phase::Up, _)))
                    && !team.rows.get(&name).is_some_and(Row::is_down_afar);
            let first =
                if is_running { team.next_incarnation(&name) } else { team.write_off(&name) };
            // As a kick, so that it does not wait for the agents before it.
            team.step((!is_running).then_some(Cue::Kick(&name)).as_slice(), ctx);
            first
        });
        self.verify(&member.name, first.await?).await
    }

    pub async fn kick(&self, member: &Member, memory: Memory) -> Result<(), Refusal> {
        let name = member.name.clone();
        let first = self.visit(move |team, ctx| team.kick(&name, memory, ctx));
        self.verify(&member.name, first.await?).await
    }

    /// Begins a new conversation for each of the spec's agents. One that is stopped stays so.
    pub async fn restart(&self, digest: Option<String>) -> Result<(), Refusal> {
        let kicked = self.visit(|team, ctx| {
            let spec = Arc::clone(&team.spec);
            let own =
                spec.agents.iter().map(|agent| &agent.name).filter(|name| !spec.has_guest(name));
            let (stopped, rest): (Vec<_>, Vec<_>) =
                own.partition(|name| matches!(team.tree.state(name), Some((_, Goal::Stopped))));
            stopped.into_iter().for_each(|name| team.forget_conversation(name));
            rest.into_iter()
                .map(|name| (name.clone(), team.kick(name, Memory::Fresh, ctx)))
                .collect::<Vec<_>>()
        });
        let kicked = kicked.await?;
        // Only now, as a process that is being replaced gets no mail.
        if let Some(digest) = digest {
            let text = format!(
                "@team You have new conversations. This digest says where the work stands:\n{}",
                defused(&digest)
            );
            self.post(self.id.chat(), SIDECAR_HANDLE.parse().expect("it is a plain word"), text);
        }
        join_all(kicked.iter().map(|(name, first)| self.verify(name, *first)))
            .await
            .into_iter()
            .collect()
    }

    /// When the agent came to be in its present state.
    pub async fn state_since(&self, name: &str) -> Result<Instant, Refusal> {
        let name = name.to_owned();
        self.visit(move |team, _| team.rows.get(&name).map_or_else(Instant::now, |row| row.since))
            .await
    }

    /// Waits for the end of the state that began then.
    pub async fn state_change(&self, name: &str, since: Instant) -> Result<(), Refusal> {
        let name = name.to_owned();
        self.until(move |team| {
            team.rows.get(&name).is_none_or(|row| row.since != since).then_some(())
        })
        .await
    }

    /// For a member on another machine. It fails unless there is an outpost to ask.
    pub async fn until_reachable(&self, name: &str) -> Result<(), Refusal> {
        let name = name.to_owned();
        self.until(move |team| {
            match (team.rows.get(&name)?.view.as_ref()?, team.tree.state(&name)?) {
                (view, (Phase::Starting | Phase::Up, _))
                    if matches!(view.stage, Stage::Afar { .. }) =>
                {
                    Some(Ok(()))
                }
                (_, (_, Goal::Run | Goal::RunNow | Goal::Restart { .. }))
                    if !team.rows[&name].is_unreachable() =>
                {
                    None
                }
                _ => Some(Err(team.refusal(&name, "has no terminal to reach"))),
            }
        })
        .await?
    }

    /// Waits for the members that [`close`](Self::close) could not stop.
    pub async fn until_all_halted(&self) -> Result<(), Refusal> {
        self.until(|team| team.rows.values().all(Row::is_halted).then_some(())).await
    }

    /// Begins the end of the team. It may be called again to hurry it.
    pub async fn stop_all(&self, manner: Manner) -> Result<(), Refusal> {
        self.record.edit(|record| record.closing = true);
        // A full disk must not keep a team from being stopped.
        self.record.save().await.unwrap_or_else(|error| tracing::error!("{error:#}"));
        self.visit(move |team, ctx| {
            team.step(&[Cue::StopAll], ctx);
            if manner == Manner::AtOnce {
                team.rows.values().for_each(|row| row.halt(Some(Duration::ZERO)));
            }
        })
        .await
    }

    /// Follows [`stop_all`](Self::stop_all), and returns when no process of the team is left.
    pub async fn close(self: &Arc<Self>) -> Result<(), Refusal> {
        let members = self.members();
        self.until_halted(members.iter().map(|member| member.name.clone()).collect()).await?;
        close_sessions(&members).await?;
        self.see_off(&members).await;
        self.give_up_work().await;
        self.spec().guests.iter().for_each(|guest| self.set_conversation(guest, None));
        let _ = fs::remove_file(self.dir.up_marker());
        self.journal.record(Event::Down);
        Ok(self.record.save().await?)
    }

    /// Stops members that the spec is no longer to have.
    pub(super) async fn stand_down(
        self: &Arc<Self>,
        members: &[Arc<Member>],
    ) -> Result<(), Refusal> {
        self.halt(members.iter().map(|member| member.name.clone()).collect()).await?;
        close_sessions(members).await?;
        self.see_off(members).await;
        Ok(())
    }

    /// Takes the actors of members that have stood down out of the tree.
    pub(super) async fn dismiss(&self, members: &[Arc<Member>]) -> Result<(), Refusal> {
        for member in members {
            self.supervisor.ask(RemoveChild(member.child_name())).await?;
            member.retire();
            self.journal.record(Event::Removed { agent: member.name.clone() });
        }
        // Each had a screen, and members come and go all night.
        nbs_runtime::linux::release_free_memory();
        Ok(())
    }

    pub(super) async fn visit<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut Team, &mut Context<Team>) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (answer, result) = oneshot::channel();
        let visit = Visit(Box::new(|team, ctx| drop(answer.send(act(team, ctx)))));
        self.team.ask(visit).await.map_err(|_| self.cut_off())?;
        result.await.map_err(|_| self.cut_off())
    }

    /// Waits until `outcome` has one, looking now and after each step.
    pub(super) async fn until<T: Send + 'static>(
        &self,
        outcome: impl Fn(&Team) -> Option<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (answer, result) = oneshot::channel();
        let mut answer = Some(answer);
        let mut is_done = move |team: &Team| {
            if let Some(outcome) = outcome(team)
                && let Some(answer) = answer.take()
            {
                let _ = answer.send(outcome);
            }
            answer.as_ref().is_none_or(oneshot::Sender::is_closed)
        };
        self.visit(move |team, _| {
            if !is_done(team) {
                team.waiters.push(Box::new(is_done));
            }
        })
        .await?;
        result.await.map_err(|_| self.cut_off())
    }

    /// Why the team actor went away during a command.
    fn cut_off(&self) -> Refusal {
        if self.dir.is_up() {
            MailboxError::Closed.into()
        } else {
            Refusal::NotUp(self.id.name.clone())
        }
    }

    async fn save_or_undo(&self, undo: impl FnOnce(&mut TeamRecord)) -> anyhow::Result<()> {
        self.record.save().await.inspect_err(|_| self.record.edit(undo))
    }

    async fn halt(self: &Arc<Self>, names: Vec<String>) -> Result<(), Refusal> {
        let stopped = names.clone();
        self.visit(move |team, ctx| {
            team.step(
                &stopped.iter().map(|name| Cue::Stop(name, Goal::Stopped)).collect::<Vec<_>>(),
                ctx,
            )
        })
        .await?;
        self.until_halted(names).await?;
        self.settle_work().await;
        Ok(())
    }

    async fn until_halted(&self, names: Vec<String>) -> Result<(), Refusal> {
        self.until(move |team| {
            for (name, row) in names.iter().filter_map(|name| team.rows.get_key_value(name)) {
                let is_overruled = team.tree.state(name).is_some_and(|(_, goal)| goal.is_to_run());
                match row.view.as_ref().map(|view| &view.stage) {
                    Some(Stage::Lingering(_)) => {
                        return Some(Err(team.refusal(name, "cannot be stopped")));
                    }
                    _ if row.is_halted() || is_overruled => {}
                    _ if row.is_unreachable() && !team.is_killing(row) => {
                        return Some(Err(team.out_of_reach(name, "stopped")));
                    }
                    _ if row.is_unreachable() => {}
                    _ => return None,
                }
            }
            Some(Ok(()))
        })
        .await?
    }

    /// Waits for an incarnation from `first` on to be ready, and to stay.
    async fn verify(&self, name: &str, first: u64) -> Result<(), Refusal> {
        for pause in [VERIFICATION, Duration::ZERO] {
            let name = name.to_owned();
            self.until(move |team| team.verdict(&name, first)).await??;
            tokio::time::sleep(pause).await;
        }
        Ok(self.record.save().await?)
    }
}

impl Team {
    pub(super) fn next_incarnation(&self, name: &str) -> u64 {
        self.commons.record.agent(name, |agent| agent.written_off + 1)
    }

    /// Returns the number of the incarnation that it starts.
    fn kick(&mut self, name: &str, memory: Memory, ctx: &mut Context<Self>) -> u64 {
        let first = self.write_off(name);
        if memory == Memory::Fresh {
            self.forget_conversation(name);
        }
        self.rows.entry(name.into()).and_modify(|row| row.is_kicked = true);
        self.commons.journal.record(Event::Kicked { agent: name.into() });
        self.step(&[Cue::Kick(name)], ctx);
        first
    }

    /// For a member whose process, if it has one, is written off.
    fn forget_conversation(&self, name: &str) {
        self.commons.set_conversation(name, None);
        if self.commons.member(name).is_some_and(|member| member.place.is_some()) {
            let first = self.next_incarnation(name);
            self.commons.record.edit_agent(name, |agent| agent.afar.fresh_from = Some(first));
        }
    }

    /// From now on the member's current process does not count. Returns the next one's number.
    pub(super) fn write_off(&self, name: &str) -> u64 {
        let current = self.rows.get(name).map_or(0, |row| row.incarnation());
        self.commons
            .record
            .edit_agent(name, |agent| agent.written_off = agent.written_off.max(current));
        self.next_incarnation(name)
    }

    /// `kill` gives up on a machine that is out of reach, as that may be for ever.
    fn is_killing(&self, row: &Row) -> bool {
        row.member.wish() == Wish::Halt { grace: Duration::ZERO }
            && self.commons.record.read(|record| record.closing)
    }

    fn verdict(&self, name: &str, first: u64) -> Option<Result<(), Refusal>> {
        let (Some(row), Some((phase, goal))) = (self.rows.get(name), self.tree.state(name)) else {
            return Some(Err(Refusal::Failed(format!("`{name}` was removed from the team"))));
        };
        let view = row.view.as_ref()?;
        let is_cut_off = matches!(view.stage, Stage::NoEnvironment | Stage::Lingering(_));
        // A restart with a sibling is not waited for: a pause could hold it for ever.
        let is_wanted = matches!(goal, Goal::Run | Goal::RunNow);
        match (phase, goal) {
            _ if row.is_unreachable() => Some(Err(self.out_of_reach(name, "started"))),
            // It did its work and ended.
            (_, Goal::Finished) if view.stage.is_success() => Some(Ok(())),
            _ if row.last_crash >= first || is_cut_off || !is_wanted => {
                Some(Err(self.refusal(name, "did not stay up")))
            }
            (Phase::Up, _) => Some(Ok(())),
            _ => None,
        }
    }
}

impl Handler<Visit> for Team {
    type Result = ();

    fn handle(&mut self, Visit(act): Visit, ctx: &mut Context<Self>) {
        act(self, ctx);
    }
}

async fn close_sessions(members: &[Arc<Member>]) -> Result<(), MailboxError> {
    join_all(members.iter().map(|member| member.session.ask(Close))).await.into_iter().collect()
}
