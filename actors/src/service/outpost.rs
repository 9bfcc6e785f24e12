//! Carrying out the orders of a team on another machine.

use std::sync::Arc;

use anyhow::anyhow;
use nbs_runtime::holder::Environment;

use super::Teams;
use crate::afar::{Aim, Orders};
use crate::home::TeamId;
use crate::protocol::{Memory, Refusal};
use crate::spec::{Outpost, TeamSpec};
use crate::team::Manner;
use crate::team::record::{Note, Standing};

impl Teams {
    pub async fn obey(
        self: &Arc<Self>,
        id: TeamId,
        orders: Orders,
        environment: Environment,
    ) -> Result<(), Refusal> {
        let Orders { spec, aim, paused, manual_restarts } = orders;
        let wanted =
            spec.outpost.clone().ok_or_else(|| anyhow!("these are no outpost's orders"))?;
        let known = self.known_outpost(&id, &wanted)?;
        let is_new = known.as_ref().is_none_or(|known| known.generation < wanted.generation);
        match aim {
            Aim::Halt { grace } if grace.is_zero() => return self.down(&id, Manner::AtOnce).await,
            Aim::Halt { .. } => return self.down(&id, Manner::Graceful).await,
            Aim::Run { memory, was_interrupted } if is_new => {
                // The conversation of another team's agent is not ours to go on with.
                let memory = if known.is_some() { memory } else { Memory::Fresh };
                let note = was_interrupted.then_some(Note::Restarted);
                self.begin(&id, spec, (memory, note, paused), environment).await?;
            }
            Aim::Run { .. } => {
                // If someone here took it down, that intent lasts.
                let Ok(commons) = self.get(&id) else { return Ok(()) };
                let lacks_environment =
                    commons.members().iter().any(|it| commons.environment_of(it).is_none());
                // `up` also retries an agent that has failed, which a new connection must not.
                if lacks_environment || *commons.spec() != spec {
                    self.up(id.clone(), Arc::new(spec), environment).await?;
                }
            }
        }
        let commons = self.get(&id)?;
        if known.is_some_and(|known| known.lifts < wanted.lifts) {
            commons.lift_holds();
        }
        commons.set_auto_restart(!manual_restarts).await?;
        commons.set_paused(paused).await
    }

    /// As it was last ordered by the same team. Any other team of this name is left alone.
    fn known_outpost(&self, id: &TeamId, wanted: &Outpost) -> anyhow::Result<Option<Outpost>> {
        let Some(last) = self.last_spec(id) else { return Ok(None) };
        let TeamId { root, name } = id;
        match last.outpost.clone() {
            Some(outpost) if outpost.token == wanted.token => Ok(Some(outpost)),
            Some(_) if self.get(id).is_err() => Ok(None),
            _ => Err(anyhow!(
                "another team has the name `{name}` in {} there\n\
                 help: rename the team or the agent, or give it another `cwd`; if that one is \
                 left over, run `nbs-team down --team {name}` there",
                root.display()
            )),
        }
    }

    /// Replaces whatever runs. If the agent does not stay up, nothing is left running.
    async fn begin(
        self: &Arc<Self>,
        id: &TeamId,
        spec: TeamSpec,
        (memory, note, paused): (Memory, Option<Note>, bool),
        environment: Environment,
    ) -> Result<(), Refusal> {
        // One turn for both halves: a halt that came between them would find nothing to stop.
        let (turn, name) = (self.take_turn(id).await, spec.agents[0].name.clone());
        if let Ok(old) = self.get(id) {
            if old.spec().outpost == spec.outpost {
                // The same orders came over two connections, and the other was first.
                return Ok(());
            }
            old.stop_all(Manner::Graceful).await?;
            self.close(&old).await?;
        }
        let commons = self.claim(id.clone(), Arc::new(spec))?;
        commons.record.edit(|record| record.paused = paused);
        commons.record.edit_agent(&name, |agent| {
            (agent.standing, agent.last_exit) = (Standing::Wanted, None);
            agent.owed = note.or(agent.owed);
            agent.outage = None;
        });
        if memory == Memory::Fresh {
            commons.set_conversation(&name, None);
        }
        let baseline = self.start(&commons, environment).await?;
        drop(turn);
        if commons.until_started(baseline).await?.is_empty() {
            return Ok(());
        }
        let last_words = commons.last_words(&name).unwrap_or("it did not stay up".into());
        self.down(id, Manner::AtOnce).await?;
        Err(Refusal::Failed(last_words))
    }
}
