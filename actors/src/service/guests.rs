//! Guests joining teams and leaving them.
//!
//! A guest stays until it earns no restart, is dismissed, or its team goes down. No client need
//! stay connected for any of that.

use std::sync::Arc;

use anyhow::{anyhow, ensure};
use nbs_store::workers::End;

use super::{Teams, oversight};
use crate::home::TeamId;
use crate::protocol::{Author, Changes, Join, Refusal, Response};
use crate::spec::{AgentSpec, Duty, Party, Permissions};
use crate::staff::Parting;
use crate::team::{Commons, Manner, Member, Presence};

const DISMISSED: Parting = Parting::Ended(End::Dismissed);

impl Teams {
    pub async fn join(self: &Arc<Self>, join: Join) -> Result<Response, Refusal> {
        let Join { team: id, party, conversation, environment, by } = join;
        let Party { mut guest, team: mut empty_team } = party;
        if let Author::Agent { team, name } = by {
            let sponsor = self.get(&team)?.member(&name);
            confine(&mut guest, &sponsor.ok_or_else(|| anyhow!("`{name}` is no member"))?.spec())?;
        }
        let (name, turn) = (guest.name.clone(), self.take_turn(&id).await);
        let staying = self.staying(&id).await?;
        let changes =
            Changes { was_up: staying.is_some(), added: vec![name.clone()], ..Changes::default() };
        let (commons, baseline) = match staying {
            Some(commons) => {
                let spec = Arc::unwrap_or_clone(commons.spec()).with_guest(guest.clone())?;
                commons.sign_in(&guest, conversation)?;
                let baseline = commons.admit(spec, &name, environment).await?;
                (commons, baseline)
            }
            None => {
                // The chat is the same one, and so are its operator, allowance and workspace.
                if let Some(last) = self.last_spec(&id) {
                    empty_team.operator.clone_from(&last.operator);
                    empty_team.token_budget = last.token_budget;
                    empty_team.workspace.clone_from(&last.workspace);
                }
                let commons = self.claim(id, Arc::new(empty_team.with_guest(guest.clone())?))?;
                commons.sign_in(&guest, conversation)?;
                let baseline = self.start(&commons, environment).await?;
                (commons, baseline)
            }
        };
        drop(turn);

        let started = async {
            let not_started = commons.until_started(baseline).await?;
            Ok::<_, Refusal>((not_started, commons.status().await?))
        };
        let started = started.await;
        // Only now, so that the status still has the last words of one that has ended.
        self.see_out(&commons, &name);
        let (not_started, status) = started?;
        if let Some(member) = commons.member(&name).filter(|_| not_started.contains(&name)) {
            self.remove(
                &commons,
                &member,
                Parting::Died(commons.last_words(&name).unwrap_or_default()),
            )
            .await?;
        }
        Ok(Response::Up { status: Box::new(status), changes, not_started })
    }

    pub async fn leave(&self, id: &TeamId, name: &str, by: Option<Author>) -> Result<(), Refusal> {
        let commons = self.get(id)?;
        let guest = commons.member(name).filter(|_| commons.spec().has_guest(name));
        let guest = guest.ok_or_else(|| {
            anyhow!("the team has no guest `{name}`\nhelp: `nbs-team stop` stops any other agent")
        })?;
        if let Some(Author::Agent { name: by, .. }) = by {
            commons.record.edit_agent(name, |agent| agent.dismissed_by = Some(by));
        }
        self.remove(&commons, &guest, DISMISSED).await
    }

    /// Gives each oracle no more time than it has had.
    pub async fn reap_oracles(&self, commons: &Arc<Commons>) -> Result<Response, Refusal> {
        let mut oracles = Vec::new();
        for (Presence { member, .. }, outcome) in commons.survey().await? {
            let spec = member.spec();
            let Some(assignment) = spec.assignment.as_ref().filter(|it| it.duty == Duty::Oracle)
            else {
                continue;
            };
            let parting = outcome.or(assignment.is_overdue().then_some(Parting::TimedOut));
            if let Some(parting) = parting.clone() {
                self.remove(commons, &member, parting).await?;
            }
            oracles.push((member.name.clone(), parting));
        }
        Ok(Response::Oracles(oracles))
    }

    /// Has the guest leave once it has finished.
    pub(super) fn see_out(self: &Arc<Self>, commons: &Arc<Commons>, name: &str) {
        let Some(guest) = commons.member(name) else { return };
        let (teams, commons) = (Arc::clone(self), Arc::clone(commons));
        actix_rt::spawn(async move {
            // The wait fails whenever the team actor restarts.
            while commons.until_finished(&guest.name).await.is_err() {
                if !teams.holds(&commons, &guest) {
                    return;
                }
            }
            let _demand = commons.daemon.demand();
            if let Err(error) = teams.remove(&commons, &guest, DISMISSED).await {
                tracing::error!("`{}` cannot leave: {error}", guest.name);
            }
        });
    }

    /// `otherwise` is why a hire leaves, unless its own end says.
    pub async fn remove(
        &self,
        commons: &Arc<Commons>,
        guest: &Arc<Member>,
        otherwise: Parting,
    ) -> Result<(), Refusal> {
        let _turn = self.take_turn(&commons.id).await;
        if !self.holds(commons, guest) {
            return Ok(());
        }
        commons.note_partings(std::slice::from_ref(guest), otherwise).await;
        if commons.spec().agents.len() > 1 {
            return commons.show_out(&guest.name).await;
        }
        commons.stop_all(Manner::Graceful).await?;
        self.close(commons).await
    }

    /// By identity, as a later team or guest may have the same name.
    fn holds(&self, commons: &Arc<Commons>, guest: &Arc<Member>) -> bool {
        self.get(&commons.id).is_ok_and(|open| Arc::ptr_eq(&open, commons))
            && commons.member(&guest.name).is_some_and(|member| Arc::ptr_eq(&member, guest))
    }
}

/// An agent's guest may do no more than that agent.
fn confine(guest: &mut AgentSpec, sponsor: &AgentSpec) -> anyhow::Result<()> {
    const HELP: &str = "help: leave that out, or ask the operator to start it";
    let (own, args) = (oversight::permissions_of(sponsor), &guest.process.args);
    ensure!(
        oversight::permissions_of(guest) <= own,
        "an agent may not give a guest wider permissions than its own\n{HELP}"
    );
    // A CLI has many options that allow more, and gains new ones.
    ensure!(
        own == Permissions::Dangerous || args.is_empty() || *args == sponsor.process.args,
        "an agent may not pass arguments to a guest's CLI, as they could widen its permissions\n{HELP}"
    );
    let budgets = [guest.care.token_budget, sponsor.care.token_budget];
    guest.care.token_budget = budgets.into_iter().flatten().min();
    Ok(())
}
