//! What is kept of a worker that has left, so that it can go on later.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::home::TeamDir;
use crate::spec::AgentSpec;
use crate::team::record;

#[derive(Serialize, Deserialize)]
pub struct Dossier {
    pub agent: AgentSpec,
    pub conversation: Option<String>,
    /// The number of the first message that it had not dealt with.
    pub chat_position: u64,
}

impl Dossier {
    pub fn path(team: &TeamDir, name: &str) -> PathBuf {
        team.agent(name).join("dossier.json")
    }

    pub fn load(team: &TeamDir, name: &str) -> anyhow::Result<Option<Self>> {
        record::load(&Self::path(team, name))
    }

    pub(super) fn save(&self, team: &TeamDir) -> anyhow::Result<()> {
        nbs_runtime::site::create_private_dir(&team.agent(&self.agent.name))?;
        record::save(&Self::path(team, &self.agent.name), self)
    }
}
