//! Asking the operator whether agents may trust a folder, and what they may do there unasked.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, anyhow};
use clap::{Args, ValueEnum};
use nbs_actors::home::Home;
use nbs_actors::spec::Permissions;
use nbs_actors::spec::standard::Consent;

use crate::client::is_agent;
use crate::failure::Failure;

/// The answers that a command line can give.
#[derive(Args)]
pub struct Answers {
    /// Tell the agents' CLI that you trust this folder
    #[arg(long, conflicts_with = "no_trust")]
    trust: bool,
    /// Leave the question of trust to the agents' CLI
    #[arg(long)]
    no_trust: bool,
    /// What agents may do without asking
    #[arg(long, value_name = "MODE")]
    permissions: Option<Mode>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Asking {
    OnATerminal,
    Never,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// Only read and post
    Ask,
    /// Also edit, build and commit
    Auto,
    /// Anything
    Dangerous,
}

impl Answers {
    /// Each answer is a flag's, or else the earlier one, or else the person's, or else the safe one.
    /// `None` if nobody has ever answered anything.
    pub fn settle(
        &self,
        earlier: Option<Consent>,
        asking: Asking,
        home: &Home,
        root: &Path,
    ) -> Result<Option<Consent>, Failure> {
        let is_agent = is_agent(home);
        let mut trust = (self.trust || self.no_trust).then_some(self.trust);
        let mut permissions = self.permissions.map(Permissions::from);
        if earlier.is_none() && asking != Asking::Never && !is_agent && io::stdin().is_terminal() {
            trust = Some(trust.map_or_else(|| ask_for_trust(root), Ok)?);
            permissions = Some(permissions.map_or_else(ask_for_permissions, Ok)?);
        }
        if (trust, permissions) == (None, None) {
            return Ok(earlier);
        }
        let before = earlier.unwrap_or_default();
        let now = Consent {
            trust_project: trust.unwrap_or(before.trust_project),
            permissions: permissions.unwrap_or(before.permissions),
        };
        let is_wider =
            (now.trust_project && !before.trust_project) || now.permissions > before.permissions;
        if is_agent && is_wider {
            let help = "help: ask the operator to run this command";
            return Err(
                anyhow!("an agent may not trust a folder or widen permissions\n{help}").into()
            );
        }
        Ok(Some(now))
    }
}

/// What was settled, as a line to print.
pub fn describe(consent: Option<Consent>) -> String {
    let Consent { trust_project, permissions } = consent.unwrap_or_default();
    let trust = if trust_project { "trusted" } else { "not trusted" };
    let mode = match permissions {
        Permissions::Ask => "ask",
        Permissions::Auto => "auto",
        Permissions::Dangerous => "dangerous",
    };
    let state = format!("The folder is {trust}, and permissions are `{mode}`.");
    match consent {
        Some(_) => state,
        None => {
            format!("{state} These are the safe defaults; --trust and --permissions change them.")
        }
    }
}

impl From<Mode> for Permissions {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Ask => Self::Ask,
            Mode::Auto => Self::Auto,
            Mode::Dangerous => Self::Dangerous,
        }
    }
}

fn ask_for_trust(root: &Path) -> anyhow::Result<bool> {
    confirm(&format!("Agents will load the settings and hooks in {root:?}.\nTrust it?"))
}

/// Asks a question whose answer is no unless it is yes.
pub fn confirm(question: &str) -> anyhow::Result<bool> {
    ask(&format!("{question} [y/N]"), |answer| match answer {
        "y" | "yes" => Some(true),
        "" | "n" | "no" => Some(false),
        _ => None,
    })
}

fn ask_for_permissions() -> anyhow::Result<Permissions> {
    let question = "Unasked, agents may read and post (ask), also edit, build and commit (auto),\n\
                    or do anything (dangerous).\nPermissions? [ASK/auto/dangerous]";
    ask(question, |answer| match answer {
        "" => Some(Permissions::Ask),
        word => Mode::from_str(word, true).ok().map(Permissions::from),
    })
}

/// Asks until the answer is understood.
pub fn ask<T>(question: &str, understand: impl Fn(&str) -> Option<T>) -> anyhow::Result<T> {
    loop {
        write!(io::stderr(), "{question} ")?;
        let answer = io::stdin().lines().next().context(
            "there was no answer, so nothing was changed\nhelp: --trust and --permissions answer too",
        )??;
        if let Some(meaning) = understand(&answer.trim().to_lowercase()) {
            return Ok(meaning);
        }
    }
}
