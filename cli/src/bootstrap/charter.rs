//! What `nbs-chat-init` remembers of a project, and the spec that a project runs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use nbs_actors::home::Home;
use nbs_actors::spec::standard::{self, Consent};
use nbs_actors::spec::{self, TeamSpec};
use nbs_runtime::site::create_private_dir;
use nbs_store::file;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, INVALID};
use crate::team::up::DEFAULT_SPEC;

/// It is kept in the home, so that no file in the project can grant trust or permissions.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Charter {
    /// The latest is last.
    pub teams: Vec<String>,
    /// `None` until the operator has answered.
    pub consent: Option<Consent>,
    /// The digest of each file as we installed it, which tells an edited one from an outdated one.
    pub installed: BTreeMap<PathBuf, String>,
}

/// The project's `team.toml`, or else the standard team if the project was bootstrapped.
///
/// `team` chooses among the bootstrapped names, of which the latest is the default. The caller
/// checks that the spec is for the team that it wants.
pub fn project_spec(
    home: &Home,
    root: &Path,
    team: Option<&str>,
) -> Result<Option<TeamSpec>, Failure> {
    let spec = if has_own_spec(root) {
        Some(spec::load(&root.join(DEFAULT_SPEC), root))
    } else {
        let Charter { teams, consent, .. } = Charter::load(home, root)?;
        let name = teams.iter().rfind(|name| team.is_none_or(|team| team == *name));
        name.map(|name| standard::load(name, consent.unwrap_or_default(), root))
    };
    spec.transpose().map_err(|error| Failure::new(INVALID, error))
}

/// A broken link counts, or another team would run in place of the one that was meant.
pub fn has_own_spec(root: &Path) -> bool {
    root.join(DEFAULT_SPEC).symlink_metadata().is_ok()
}

impl Charter {
    pub fn load(home: &Home, root: &Path) -> anyhow::Result<Self> {
        let path = home.charter_file(root);
        let read = || match file::if_present(fs::read(&path))? {
            Some(bytes) => anyhow::Ok(serde_json::from_slice(&bytes)?),
            None => Ok(Self::default()),
        };
        read().map_err(|error| {
            let help = "help: delete it, and run `nbs-chat-init` again";
            anyhow::anyhow!("cannot read {}: {error}\n{help}", path.display())
        })
    }

    pub fn save(&self, home: &Home, root: &Path) -> anyhow::Result<()> {
        let (path, bytes) = (home.charter_file(root), serde_json::to_vec(self)?);
        (path.parent().map_or(Ok(()), create_private_dir))
            .and_then(|()| file::replace(&path, &bytes))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
