//! Moving the agents that have `studio = true` into their studios.

use std::path::Path;

use anyhow::Context;

use super::{Program, TeamSpec};
use crate::studio::{Git, Studio};

impl TeamSpec {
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
