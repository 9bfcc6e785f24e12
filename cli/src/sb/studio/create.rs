//! Making a studio, and furnishing it.

use std::path::Path;

use anyhow::{Context, ensure};
use clap::Args;
use nbs_actors::home::Home;
use nbs_actors::spec::Cli;
use nbs_actors::studio::{IdentityFile, Repo, Studio, backend_named, read_text, user_dir};
use nbs_store::identity::AgentId;

use crate::sb::init::default_agent;
use crate::sb::settings::hooks::{self, Others};
use crate::sb::settings::rules::Inheritance;
use crate::sb::settings::{Site, backends, mcp, say};

/// Usually ignored by git, and so not in a new worktree.
pub const ENV_FILE: &str = ".env.local";

const ROLES: [(&str, &str); 3] = [
    (
        "builder",
        "You build. Take one change at a time from its design to a commit on this studio's branch, \
         with tests that would fail without it. Ask for a review before it is merged.\n",
    ),
    (
        "reviewer",
        "You review the work of others. Read the change, run its tests, and look for the input that \
         breaks it. Report each fault with its place and how to show it, the gravest first, and \
         leave the fix to its author.\n",
    ),
    (
        "product",
        "You speak for the users. Try the product as they would, decide what matters next, and \
         write it down so that a builder can tell when it is done. Leave the code to others.\n",
    ),
];

#[derive(Args)]
pub struct Create {
    name: String,
    /// Whose it is [default: the present agent, or else sb]
    #[arg(short, long, value_name = "ID")]
    agent: Option<AgentId>,
    /// What it is for
    #[arg(short, long, value_name = "TEXT")]
    purpose: Option<String>,
    /// claude, codex or gemini [default: the one in use here]
    #[arg(short, long, value_name = "NAME", value_parser = backend_named)]
    backend: Option<Cli>,
    /// Also -br. One that exists is reused [default: <agent>/studio/main-<name>]
    #[arg(long)]
    branch: Option<String>,
    /// Its role: builder, reviewer, product, or one in ~/.ink/studio-templates
    #[arg(short, long, visible_alias = "role", value_name = "NAME")]
    template: Option<String>,
}

impl Create {
    pub fn run(self, repo: &Repo, here: &Path) -> anyhow::Result<()> {
        let role = self.template.as_deref().map(role_text).transpose()?;
        let cli = self.backend.map_or_else(|| Site::around(here)?.backend(), Ok)?;
        let agent = self.agent.map_or_else(|| default_agent(here, &cli), Ok)?;
        let main = Site::around(&repo.main.path)?;
        let permissions = Inheritance::of(&main)?;
        let copies = [
            (ENV_FILE, main.read(ENV_FILE)?),
            (mcp::CLAUDE_SERVERS, main.read(mcp::CLAUDE_SERVERS)?),
        ];
        let store = Home::from_environment()?.identities()?;
        let identity = IdentityFile {
            description: self.purpose,
            branch: self.branch,
            role: self.template,
            ..IdentityFile::new(agent.clone(), Some(&cli))
        };
        let path = Studio::create(here, &self.name, identity, role.as_deref())?;
        store.enrol(&agent, Some(cli.name()))?;
        say(format_args!("Made {} for {agent}, on {}", path.display(), cli.name()))?;

        let furnish = || {
            let site = &mut Site::around(&path)?;
            for (file, text) in copies {
                if site.read(file)?.is_none() {
                    site.plan(file, text)?;
                }
            }
            permissions.pass_to(site)?;
            backends().try_for_each(|cli| hooks::install(site, &cli, Others::Keep).map(drop))?;
            mcp::install(site)?;
            site.save()
        };
        furnish().context("the studio has no hooks or MCP settings until `sb init` runs there")?;
        let name = shlex::try_quote(&self.name)?;
        Ok(say(format_args!("Next: eval \"$(sb studio cd {name})\", then `sb`"))?)
    }
}

/// The user's template of this name, or else ours.
pub fn role_text(name: &str) -> anyhow::Result<String> {
    ensure!(
        !name.contains('/'),
        "{name:?} cannot name a template\nhelp: give its name, and no path"
    );
    let path = user_dir()?.join("studio-templates").join(name).join("ROLE.md");
    let ours = ROLES.iter().find(|(role, _)| *role == name).map(|(_, text)| text.to_string());
    read_text(&path)?.or(ours).with_context(|| {
        let names = ROLES.map(|(role, _)| role).join(", ");
        format!(
            "there is no template {name:?}\nhelp: choose from {names}, or write {}",
            path.display()
        )
    })
}
