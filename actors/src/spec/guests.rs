//! Guests: agents that join a running team, and are in no spec file.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use nbs_runtime::supervisor::Strategy;
use serde::{Deserialize, Serialize};

use super::host::Environment;
use super::{AgentSpec, ChildSpec, GroupSpec, MAX_AGENTS, TeamSpec};

/// A guest, and the team to make for it if none is up.
#[derive(Debug, Serialize, Deserialize)]
pub struct Party {
    pub guest: AgentSpec,
    /// It has no agents.
    pub team: TeamSpec,
}

#[derive(Serialize)]
struct Source<'a, K> {
    team: TeamKeys<'a>,
    agent: [&'a K; 1],
}

#[derive(Serialize)]
struct TeamKeys<'a> {
    name: &'a str,
}

impl Party {
    /// Checks `keys` as an `[[agent]]` table, so a guest has a member's rules and defaults.
    pub fn of(team: &str, keys: &impl Serialize, root: &Path) -> anyhow::Result<Self> {
        let source = toml::to_string(&Source { team: TeamKeys { name: team }, agent: [keys] })?;
        let mut team = super::check(Environment::of_process(), source, Path::new(""), root)
            .map_err(|error| anyhow!(error.gist()))?;
        team.top.children.clear();
        Ok(Self { guest: team.agents.remove(0), team })
    }
}

impl TeamSpec {
    pub fn has_guest(&self, name: &str) -> bool {
        self.guests.iter().any(|guest| guest == name)
    }

    pub(crate) fn with_guest(mut self, guest: AgentSpec) -> anyhow::Result<Self> {
        let name = &guest.name;
        let is_taken = self.members().any(|member| member.eq_ignore_ascii_case(name));
        ensure!(
            !is_taken && !self.top.has_group(name),
            "the handle `{name}` is taken in team `{}`\n\
             help: choose another; if a guest has it, `nbs-team dismiss {name}` frees it",
            self.name
        );
        ensure!(self.agents.len() < MAX_AGENTS, "the team has its limit of {MAX_AGENTS} agents");
        guest.duty().map_or(Ok(()), |duty| self.ensure_room_for(duty))?;
        self.guests.push(name.clone());
        self.agents.push(guest);
        Ok(self)
    }

    pub(crate) fn without_guest(mut self, name: &str) -> Self {
        self.guests.retain(|guest| guest != name);
        self.agents.retain(|agent| agent.name != name);
        self
    }

    /// The spec that follows this one, with this one's guests.
    pub(crate) fn guests_added_to(&self, next: Arc<Self>) -> anyhow::Result<Arc<Self>> {
        let guests = self.agents.iter().filter(|agent| self.has_guest(&agent.name));
        guests.cloned().try_fold(Arc::unwrap_or_clone(next), Self::with_guest).map(Arc::new)
    }

    /// Guests stand beside the top group, so that neither's crashes restart the other.
    pub(crate) fn top_with_guests(&self) -> Cow<'_, GroupSpec> {
        if self.guests.is_empty() {
            return Cow::Borrowed(&self.top);
        }
        let own = (!self.top.children.is_empty()).then(|| ChildSpec::Group(self.top.clone()));
        let guests = self.guests.iter().cloned().map(ChildSpec::Agent);
        Cow::Owned(GroupSpec {
            name: format!("guests:{}", self.name),
            strategy: Strategy::OneForOne,
            intensity: None,
            recovery: self.top.recovery,
            children: own.into_iter().chain(guests).collect(),
        })
    }
}

impl GroupSpec {
    fn has_group(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
            || (self.children.iter())
                .any(|child| matches!(child, ChildSpec::Group(group) if group.has_group(name)))
    }
}
