//! Placing a team in its workspace, and the agents that have `studio = true` in their studios.

use std::path::Path;

use anyhow::Context;

use super::{Program, TeamSpec};
use crate::home::{Home, TeamId};
use crate::studio::{Git, Studio};

impl TeamSpec {
    /// Blocks. It is the one that the file names, or else the one that the team had, or else the
    /// active one. A team never belongs to a workspace of another machine's server.
    pub fn settle_workspace(&mut self, home: &Home, id: &TeamId) -> anyhow::Result<()> {
        self.workspace = match (self.named_workspace.take(), home.team(id).last_spec()) {
            (Some(name), _) => {
                let found = home.accounts()?.workspace(&name);
                let found =
                    found.context("`workspace` under [team] must name one of this machine")?;
                found.require_live().map(|()| found.id)?
            }
            (None, Some(last)) => last.workspace.clone(),
            (None, None) => {
                let active = home.whereabouts()?;
                if active.server().is_some() { Default::default() } else { active.workspace }
            }
        };
        // A project's teams share its tasks and its bus.
        for other in home.teams_in(&id.root).iter().filter(|other| *other != id) {
            let dir = home.team(other);
            anyhow::ensure!(
                !dir.is_up() || dir.last_spec().is_none_or(|spec| spec.workspace == self.workspace),
                "team `{}` is up in this project, in another workspace\nhelp: name that one as `workspace` under [team], or take that team down",
                other.name
            );
        }
        Ok(())
    }

    /// Blocks. Makes each studio that is missing, so it is for `up` and not for a mere check.
    pub fn move_into_studios(&mut self, root: &Path) -> anyhow::Result<()> {
        for agent in &mut self.agents {
            let Program::Assistant(assistant) = &agent.process.program else { continue };
            if !assistant.has_studio {
                continue;
            }
            let (name, cwd) = (&agent.name, &agent.process.cwd);
            let moved = || {
                let (top, cwd) = (Git(root).root()?, cwd.canonicalize()?);
                let folder = cwd.strip_prefix(&top).ok().context(
                    "its `cwd` is outside the project's repository\nhelp: remove `cwd`, or `studio`",
                )?;
                let id: nbs_store::identity::AgentId = name.parse()?;
                let studio = Studio::ensure(root, id.as_str(), &id, &assistant.cli)?;
                anyhow::Ok(studio.join(folder).components().collect())
            };
            agent.process.cwd =
                moved().with_context(|| format!("cannot make the studio of `{name}`"))?;
        }
        Ok(())
    }
}
