//! A CLI outside any team, as `sb` launches it: the user's own, with an identity added.

mod hook;
mod words;

use std::ffi::OsString;
use std::path::Path;

use anyhow::bail;
use nbs_runtime::holder::Environment;

pub use hook::{Call, Event, Start};
pub use words::Words;
pub(super) use words::{Forwarded, Grammar, Prompt};

use super::{claude, codex, gemini};
use crate::spec::Cli;

pub struct Launch<'a> {
    /// Private, and this launch's alone.
    pub dir: &'a Path,
    /// Ours.
    pub program: &'a Path,
    pub cwd: &'a Path,
    pub environment: &'a Environment,
    /// The variables that its tools and our MCP server need.
    pub exports: &'a [(&'static str, OsString)],
    pub briefing: &'a str,
    pub model: Option<&'a str>,
    pub is_dangerous: bool,
}

#[derive(Default)]
pub struct Invocation {
    pub args: Vec<OsString>,
    pub set: Vec<(String, OsString)>,
    pub unset: &'static [&'static str],
}

impl Launch<'_> {
    /// Writes what the CLI will read in `dir`, and nothing in the project.
    pub fn plan(&self, cli: &Cli, words: Words) -> anyhow::Result<Invocation> {
        let program = self.program.to_string_lossy();
        let hook = format!("exec {} hook --backend {}", shlex::try_quote(&program)?, cli.name());
        match cli {
            Cli::Claude => claude::solo::plan(self, &hook, words.sort(&claude::solo::GRAMMAR)),
            Cli::Codex => codex::solo::plan(self, &hook, words.sort(&codex::solo::GRAMMAR)),
            Cli::Gemini => gemini::solo::plan(self, &hook, words.sort(&gemini::solo::GRAMMAR)),
            Cli::Described(cli) => bail!("only a team can run `{}`", cli.name),
        }
    }

    pub(super) fn variable(&self, name: &str) -> Option<&Path> {
        self.environment.get(name).filter(|value| !value.is_empty()).map(Path::new)
    }

    /// Those that `sb` has a flag for, given the CLI's name for `--dangerous`.
    pub(super) fn options(&self, dangerous: &str) -> impl Iterator<Item = String> {
        let model = self.model.map(|model| format!("--model={model}"));
        model.into_iter().chain(self.is_dangerous.then(|| dangerous.into()))
    }
}
