//! Adding and removing one guest. Unlike `up`, neither touches any other member.

use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use nbs_runtime::holder::Environment;
use nbs_runtime::supervisor::Goal;
use nbs_store::bus::Priority;

use super::record::{AgentRecord, Conversation};
use super::{Baseline, Commons, Member, Row, Team};
use crate::events::Event;
use crate::mail::MembersChanged;
use crate::protocol::Refusal;
use crate::spec::{AgentSpec, Assignment, Duty, TeamSpec};
use crate::staff::Review;
use crate::status::State;

/// How a worker or an oracle stands.
pub struct Presence {
    pub member: Arc<Member>,
    pub state: State,
    pub since: Instant,
}

impl Commons {
    pub async fn hires(&self) -> Result<Vec<Presence>, Refusal> {
        self.visit(|team, _| {
            let rows = team.spec.guests.iter().filter_map(|guest| team.rows.get(guest));
            let hires = rows.filter(|row| row.member.spec().assignment.is_some());
            let present = |row: &Row| {
                Some(Presence {
                    member: Arc::clone(&row.member),
                    state: row.announced.as_ref()?.0,
                    since: row.since,
                })
            };
            hires.filter_map(present).collect()
        })
        .await
    }
    /// Gives a guest a clean record, and the conversation that it asked for.
    pub fn sign_in(&self, spec: &AgentSpec, conversation: Option<String>) -> anyhow::Result<()> {
        let (guest, is_resumed) = (&spec.name, conversation.is_some());
        // A guest's conversation is forgotten when it leaves, so this one is a member's.
        ensure!(
            self.record.agent(guest, |agent| agent.conversation.is_none()),
            "the handle `{guest}` is taken: a member that is not running has a conversation \
             under it\nhelp: choose another"
        );
        let resumed = |id| Conversation { is_established: true, ..Conversation::new(id) };
        self.record.edit_agent(guest, |agent| {
            *agent = AgentRecord {
                conversation: conversation.map(resumed),
                written_off: agent.written_off.max(agent.started),
                bus: std::mem::take(&mut agent.bus),
                ..AgentRecord::default()
            }
        });
        if let Some(Assignment { duty, sponsor, .. }) = spec.assignment.clone() {
            match duty {
                Duty::Oracle => self.note_oracle_run(guest),
                _ if is_resumed => {
                    self.announce_worker(guest, "worker-continued", Priority::Normal)
                }
                _ => self.announce_worker(guest, "worker-spawned", Priority::Normal),
            }
            self.journal.record(Event::Hired { agent: guest.clone(), duty, sponsor });
        }
        Ok(())
    }

    /// `spec` is the present one, with the guest.
    pub async fn admit(
        &self,
        spec: TeamSpec,
        guest: &str,
        environment: Environment,
    ) -> Result<Baseline, Refusal> {
        let (spec, guest) = (Arc::new(spec), guest.to_owned());
        // First, so that no process starts that a new runtime would not know of.
        let saved = self.save_roster(Arc::clone(&spec)).await;
        saved.inspect_err(|_| self.set_conversation(&guest, None))?;
        let admitted = self.visit(move |team, ctx| {
            team.commons.set_spec(spec);
            if let Some(member) = team.commons.member(&guest) {
                *member.environment.lock() = Some(environment);
            }
            let baseline = Baseline::from([(guest.clone(), team.next_incarnation(&guest))]);
            team.enrol(&[], ctx);
            baseline
        });
        admitted.await.inspect(|_| self.registry.tell(MembersChanged))
    }

    pub async fn show_out(self: &Arc<Self>, guest: &str) -> Result<(), Refusal> {
        let leaving = self.member(guest);
        self.stand_down(leaving.as_slice()).await?;
        self.dismiss(leaving.as_slice()).await?;
        let is_hired = self.spec().is_hired(guest);
        self.set_conversation(guest, None);
        let spec = Arc::new(Arc::unwrap_or_clone(self.spec()).without_guest(guest));
        let rest = Arc::clone(&spec);
        self.visit(move |team, ctx| {
            team.commons.set_spec(rest);
            team.enrol(&[], ctx);
        })
        .await?;
        self.registry.tell(MembersChanged);
        self.save_roster(spec).await?;
        // A night may see hundreds of them.
        if is_hired {
            self.record.change(|record| record.agents.remove(guest));
        }
        self.steward.tell(Review);
        Ok(())
    }

    /// Waits until the guest has ended and earns no restart, or is no member.
    pub async fn until_finished(&self, guest: &str) -> Result<(), Refusal> {
        let guest = guest.to_owned();
        let is_over = move |team: &Team| {
            team.tree.state(&guest).is_none_or(|(_, goal)| goal == Goal::Finished)
        };
        self.until(move |team| is_over(team).then_some(())).await
    }

    async fn save_roster(&self, spec: Arc<TeamSpec>) -> anyhow::Result<()> {
        // This also lists the members beside the chat. The goal is not new, so it is not posted.
        self.post_goal(&spec).await?;
        self.save_spec(spec).await
    }
}
