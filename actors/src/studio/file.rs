//! `.ink/identity.json`, which says whose a directory is, and the files beside it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use nbs_store::file;
use nbs_store::identity::AgentId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::backend_named;
use crate::spec::Cli;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IdentityFile {
    pub agent_id: AgentId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub studio: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub studio_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// `branch` was made for this studio, and so may be deleted with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub made_branch: bool,
    /// The name of the template that `ROLE.md` came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// What we do not read, and keep.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl IdentityFile {
    pub fn new(agent: AgentId, backend: Option<&Cli>) -> Self {
        Self {
            agent_id: agent,
            backend: backend.map(|cli| cli.name().into()),
            studio: None,
            studio_id: None,
            description: None,
            branch: None,
            made_branch: false,
            role: None,
            rest: Map::from_iter([("createdAt".into(), jiff::Timestamp::now().to_string().into())]),
        }
    }

    pub fn path(dir: &Path) -> PathBuf {
        dir.join(".ink/identity.json")
    }

    pub fn load(dir: &Path) -> anyhow::Result<Option<Self>> {
        let path = Self::path(dir);
        let Some(identity) = read_json::<Self>(&path)? else { return Ok(None) };
        identity.cli().with_context(|| format!("cannot use {}", path.display()))?;
        Ok(Some(identity))
    }

    /// The nearest one in `dir` or above it, with the directory that it is for.
    pub fn find(dir: &Path) -> anyhow::Result<Option<(PathBuf, Self)>> {
        let at = |dir: &Path| Ok(Self::load(dir)?.map(|identity| (dir.to_owned(), identity)));
        dir.ancestors().find_map(|dir| at(dir).transpose()).transpose()
    }

    pub fn save(&self, dir: &Path) -> anyhow::Result<()> {
        write_local(&Self::path(dir), &(serde_json::to_string_pretty(self)? + "\n"))
    }

    pub fn cli(&self) -> anyhow::Result<Option<Cli>> {
        self.backend.as_deref().map(backend_named).transpose()
    }
}

pub fn role_path(dir: &Path) -> PathBuf {
    dir.join(".ink/ROLE.md")
}

/// Writes a file in a `.ink`, which hides itself from git.
pub fn write_local(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || {
        let ignore = path.with_file_name(".gitignore");
        if !ignore.exists() {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(ignore, "*\n")?;
        }
        file::replace(path, text.as_bytes())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// `None` if it is not there.
pub fn read_text(path: &Path) -> anyhow::Result<Option<String>> {
    let text = file::if_present(fs::read_to_string(path));
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.map(|text| text.trim_start_matches('\u{feff}').to_owned()))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<T>> {
    read_text(path)?.map(|text| serde_json::from_str(&text)).transpose().map_err(|error| {
        anyhow!("cannot use {}: {error}\nhelp: correct it, or remove it", path.display())
    })
}
