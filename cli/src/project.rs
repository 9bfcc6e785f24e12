//! A project, for the NBS tools that are given its directory and no team.

use std::path::{Path, PathBuf};

use nbs_actors::home::{Home, TeamId};

use crate::bootstrap::Charter;
use crate::client::project_root;
use crate::failure::Failure;

pub struct Project {
    pub home: Home,
    pub root: PathBuf,
}

impl Project {
    pub fn at(dir: Option<&Path>) -> Result<Self, Failure> {
        Ok(Self { home: Home::from_environment()?, root: project_root(dir)? })
    }

    pub fn teams_up(&self) -> Vec<TeamId> {
        let mut teams = self.home.teams_in(&self.root);
        teams.retain(|id| self.home.team(id).is_up());
        teams
    }

    /// The one that was last bootstrapped, or else that of the project's only chat, or else `live`.
    pub fn default_team(&self) -> TeamId {
        if let Some(name) =
            Charter::load(&self.home, &self.root).ok().and_then(|mut it| it.teams.pop())
        {
            return self.team(&name);
        }
        let live = self.team("live");
        let chats: Vec<PathBuf> = live.chat().neighbours().take(2).collect();
        match &chats[..] {
            [only] => self.team(&only.file_stem().unwrap_or_default().to_string_lossy()),
            _ => live,
        }
    }

    pub fn team(&self, name: &str) -> TeamId {
        TeamId { root: self.root.clone(), name: name.into() }
    }
}
