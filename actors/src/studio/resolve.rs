//! Which agent a command is for, and on which backend.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use nbs_store::identity::AgentId;
use serde::Deserialize;
use serde_json::Value;

use super::file::{IdentityFile, read_json, read_text, role_path, write_local};
use crate::spec::Cli;

/// Each backend, after the longer name that it also goes by.
pub const BACKENDS: [(&str, Cli); 3] =
    [("claude-code", Cli::Claude), ("codex-cli", Cli::Codex), ("gemini-cli", Cli::Gemini)];

#[derive(Clone, Debug)]
pub struct Resolved {
    pub agent: AgentId,
    pub backend: Cli,
    /// The one that has the identity file, or else the one that was asked about.
    pub dir: PathBuf,
    /// The text of `.ink/ROLE.md`.
    pub role: Option<String>,
    pub studio_id: Option<String>,
}

/// `~/.ink/config.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Config {
    agent_mapping: HashMap<String, AgentId>,
    pub email: Option<String>,
}

/// The agent is the flag's, `AGENT_ID`'s, the nearest identity file's or the user's default.
pub fn resolve(agent: Option<&str>, backend: Option<&str>, cwd: &Path) -> anyhow::Result<Resolved> {
    try_resolve(agent, backend, cwd)?
        .context("no agent is named here\nhelp: name one with -a, or run `sb init` or `sb awaken`")
}

/// As [`resolve`], with `None` if nothing names an agent.
pub fn try_resolve(
    agent: Option<&str>,
    backend: Option<&str>,
    cwd: &Path,
) -> anyhow::Result<Option<Resolved>> {
    let (dir, file) = IdentityFile::find(cwd)?.unzip();
    let backend = backend.or(file.as_ref().and_then(|file| file.backend.as_deref()));
    let backend = backend.map_or(Ok(Cli::Claude), backend_named)?;
    let inherited = env::var("AGENT_ID").ok().filter(|name| !name.is_empty());
    let agent = match (agent.or(inherited.as_deref()), &file) {
        (Some(name), _) => Some(name.parse()?),
        (None, Some(file)) => Some(file.agent_id.clone()),
        (None, None) => Config::load()?.agent_for(&backend),
    };
    let Some(agent) = agent else { return Ok(None) };
    let dir = dir.unwrap_or_else(|| cwd.into());
    let role = read_text(&role_path(&dir))?.filter(|text| !text.trim().is_empty());
    let studio_id = file.and_then(|file| file.studio_id.or(file.studio));
    Ok(Some(Resolved { agent, backend, dir, role, studio_id }))
}

pub fn backend_named(name: &str) -> anyhow::Result<Cli> {
    let word = name.trim().to_lowercase();
    match BACKENDS.into_iter().find(|(long, cli)| word == *long || word == cli.name()) {
        Some((_, cli)) => Ok(cli),
        None => bail!("there is no backend {name:?}\nhelp: choose claude, codex or gemini"),
    }
}

/// Makes it the user's agent for this backend, unless the user has one already.
pub fn offer_as_default(agent: &AgentId, backend: &Cli) -> anyhow::Result<()> {
    if Config::load()?.agent_for(backend).is_some() {
        return Ok(());
    }
    let path = user_dir()?.join("config.json");
    let mut config = Value::Object(read_json(&path)?.unwrap_or_default());
    for (key, _) in BACKENDS.iter().filter(|(_, cli)| cli == backend) {
        config["agentMapping"][key] = agent.as_str().into();
    }
    write_local(&path, &format!("{config:#}\n"))
}

/// `~/.ink`.
pub fn user_dir() -> anyhow::Result<PathBuf> {
    Ok(env::home_dir().context("there is no home directory\nhelp: set HOME")?.join(".ink"))
}

impl Config {
    pub fn load() -> anyhow::Result<Self> {
        Ok(read_json(&user_dir()?.join("config.json"))?.unwrap_or_default())
    }

    /// This backend's, or else any backend's.
    fn agent_for(&self, backend: &Cli) -> Option<AgentId> {
        let backends = BACKENDS;
        let own = backends.iter().filter(|(_, cli)| cli == backend);
        own.flat_map(|(long, cli)| [*long, cli.name()])
            .chain(backends.iter().map(|(long, _)| *long))
            .chain(backends.iter().map(|(_, cli)| cli.name()))
            .find_map(|key| self.agent_mapping.get(key).cloned())
    }
}
