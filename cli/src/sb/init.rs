//! `sb init`.

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use nbs_actors::home::Home;
use nbs_actors::spec::Cli;
use nbs_actors::studio::{IdentityFile, backend_named, try_resolve};
use nbs_store::identity::AgentId;

use super::settings::hooks::{self, Others};
use super::settings::{Site, mcp, say};
use crate::failure::Outcome;
use crate::tools::Run;

/// The agent of a project for which none was named.
const PLACEHOLDER: &str = "sb";

/// Give this project an agent, its hooks, and our MCP server in all three CLIs
#[derive(Parser)]
#[command(name = "nbs-init", version)]
#[command(after_help = "For a team, see `nbs team init`.")]
pub struct Command {
    /// Whose it is [default: the present agent, or else sb]
    #[arg(short, long, value_name = "ID")]
    agent: Option<AgentId>,
    /// claude, codex or gemini [default: the one in use here]
    #[arg(short, long, value_name = "NAME", value_parser = backend_named)]
    backend: Option<Cli>,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let mut site = Site::here()?;
        let cli = self.backend.map_or_else(|| site.backend(), Ok)?;
        let mut identity = match IdentityFile::load(&site.dir)? {
            Some(identity) => identity,
            None => IdentityFile::new(default_agent(&site.dir, &cli)?, None),
        };
        identity.agent_id = self.agent.unwrap_or(identity.agent_id);
        identity.backend = Some(cli.name().into());
        let has_hooks = hooks::install(&mut site, &cli, Others::Keep)?;
        let files = mcp::install(&mut site)?;

        Home::from_environment()?.identities()?.enrol(&identity.agent_id, Some(cli.name()))?;
        identity.save(&site.dir)?;
        site.save()?;
        say(format_args!("{} is {}'s, on {}", site.dir.display(), identity.agent_id, cli.name()))?;
        if has_hooks {
            super::hooks::announce(&mut site, &cli)?;
        }
        if !files.is_empty() {
            say(format_args!("The MCP server `nbs` is in {}", files.join(", ")))?;
        }
        say("Next: `sb` starts a session, and `sb awaken` gives an agent its identity")?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Gives `agent` the nearest identity file, if that only holds a place: it outranks the user's default.
pub fn replace_placeholder(dir: &Path, agent: &AgentId, awake: &[AgentId]) -> anyhow::Result<()> {
    match IdentityFile::find(dir)? {
        Some((dir, file))
            if file.agent_id.as_str() == PLACEHOLDER && !awake.contains(&file.agent_id) =>
        {
            IdentityFile { agent_id: agent.clone(), ..file }.save(&dir)
        }
        _ => Ok(()),
    }
}

pub fn default_agent(dir: &Path, cli: &Cli) -> anyhow::Result<AgentId> {
    let resolved = try_resolve(None, Some(cli.name()), dir)?;
    Ok(resolved.map_or_else(|| PLACEHOLDER.parse(), |it| Ok(it.agent))?)
}
