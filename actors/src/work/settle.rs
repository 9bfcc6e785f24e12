//! Taking work back from members that have gone, and telling assignees of what is ready.
//!
//! Each post is made before its entry is written, so a crash can only repeat it.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use nbs_store::tasks::{Change, Party, Right, State, Task, Transaction};

use super::overview::listed;
use crate::agent::Wish;
use crate::mail::{SIDECAR_HANDLE, defused};
use crate::team::Commons;
use crate::team::record::Standing;

/// A lock that is stuck must not keep an agent or a team from being stopped.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Departure {
    Stopped,
    Failed,
    Finished,
    Left,
    TeamDown,
}

/// The members that have no process, and are to get none.
type Departures = HashMap<String, Departure>;

impl Commons {
    /// Returns once the files agree with how the members stand.
    pub(crate) async fn settle_work(self: &Arc<Self>) {
        // `down` settles everything at its end.
        if let Ok(departures) = self.departures().await
            && !self.record.read(|record| record.closing)
        {
            self.settle_with(departures).await;
        }
    }

    /// For a team of which no process is left.
    pub(crate) async fn give_up_work(self: &Arc<Self>) {
        let members = self.members().into_iter();
        self.settle_with(members.map(|it| (it.name.clone(), Departure::TeamDown)).collect()).await;
    }

    async fn settle_with(self: &Arc<Self>, departures: Departures) {
        if self
            .overview_if_current()
            .is_some_and(|it| it.holders.is_empty() && it.untold.is_empty())
        {
            return;
        }
        let commons = Arc::clone(self);
        let settled = self.mail_lane.run(move || commons.settle_files(&departures));
        let _ = tokio::time::timeout(LOCK_PATIENCE, settled).await;
    }

    fn settle_files(&self, departures: &Departures) {
        let overview = self.overview();
        let has_gone = |party: &Party| self.departure_of(party, departures).is_some();
        let is_any_gone = overview.holders.iter().any(has_gone);
        // First, so that whoever takes a task over finds its files free.
        if is_any_gone && let Err(error) = self.id.claims().release_all(has_gone) {
            tracing::error!("{error}");
        }
        if is_any_gone || overview.untold.iter().any(|name| self.can_tell(name)) {
            self.settle_tasks(departures).unwrap_or_else(|error| tracing::error!("{error:#}"));
            self.overview();
        }
    }

    fn settle_tasks(&self, departures: &Departures) -> anyhow::Result<()> {
        let mut tasks = self.id.tasks().begin()?;
        let lost = grouped(&tasks, |task| {
            let holder = task.holder()?;
            Some((holder.clone(), self.departure_of(holder, departures)?))
        });
        for ((holder, departure), (ids, lines)) in lost {
            // A team that is going down is not woken for this when it next comes up.
            let audience = if departure == Departure::TeamDown { "" } else { "@team " };
            self.tell(audience, &format!("{} {departure}. Open again:", holder.name), &lines);
            for id in ids {
                tasks.apply(id, &holder, Change::Reopened(departure.to_string()), Right::Any)?;
            }
        }
        let ready = grouped(&tasks, |task| {
            let assignee = self.id.party(task.draft.assignee.as_ref()?);
            let is_news = tasks.board().state(task) == State::Open && !task.is_known_to(&assignee);
            (is_news && self.can_tell(&assignee.name)).then_some(assignee)
        });
        for (assignee, (ids, lines)) in ready {
            self.tell(&format!("@{} ", assignee.name), "Ready for you to claim:", &lines);
            for id in ids {
                tasks.apply(id, &assignee, Change::Told, Right::Any)?;
            }
        }
        Ok(tasks.commit().map(drop)?)
    }

    /// `None` for a person, and for an agent of another team.
    fn departure_of(&self, party: &Party, departures: &Departures) -> Option<Departure> {
        if !party.may_be_in(&self.id.name) {
            return None;
        }
        match (self.member(&party.name), departures.get(&party.name)) {
            (None, _) => party.team.as_ref().map(|_| Departure::Left),
            // It may have been started since the team was asked.
            (Some(member), Some(departure)) => {
                matches!(member.wish(), Wish::Halt { .. }).then_some(*departure)
            }
            (Some(_), None) => None,
        }
    }

    fn can_tell(&self, name: &str) -> bool {
        let standing = self.record.agent(name, |agent| agent.standing);
        self.spec().members().any(|member| member == name)
            && matches!(standing, Standing::Wanted | Standing::AwaitingRestart)
    }

    fn tell(&self, audience: &str, heading: &str, lines: &[String]) {
        let text = format!("{audience}{}", defused(&format!("{heading}\n{}", listed(lines))));
        let sender = SIDECAR_HANDLE.parse().expect("it is a plain word");
        if let Err(error) = self.id.chat().send(&sender, text.as_bytes()) {
            tracing::error!("cannot post `{text}`: {error}");
        }
    }
}

/// The ids of the tasks that have each key, and a line about each.
fn grouped<K: Ord>(
    tasks: &Transaction,
    key_of: impl Fn(&Task) -> Option<K>,
) -> BTreeMap<K, (Vec<usize>, Vec<String>)> {
    let mut groups = BTreeMap::<K, (Vec<_>, Vec<_>)>::new();
    for task in tasks.board().tasks() {
        if let Some(key) = key_of(task) {
            let line = format!("task {}: {}", task.id, task.draft.title);
            groups.entry(key).or_default().extend([(task.id, line)]);
        }
    }
    groups
}

impl fmt::Display for Departure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Stopped => "was stopped",
            Self::Failed => "has failed",
            Self::Finished => "has ended",
            Self::Left => "has left the team",
            Self::TeamDown => "was stopped with its team",
        })
    }
}
