//! What a session is set to. It is kept in the transcript, and so comes back with it.

use std::collections::BTreeSet;
use std::fmt;

use clap::ValueEnum;
use nbs_actors::spec::Cli;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub backend: Cli,
    pub model: Option<String>,
    pub thread: Option<String>,
    /// In tokens.
    pub budget: usize,
    pub mode: Mode,
    /// The active ones.
    pub skills: BTreeSet<String>,
    /// The tools that are allowed for this session.
    pub granted: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// The CLI's own tools, under your settings for it
    Backend,
    /// None of the CLI's own tools
    Off,
    /// The CLI's with no permission checks, and all of ours that are not denied
    Privileged,
}

impl Settings {
    const USUAL_BUDGET: usize = 128_000;

    pub fn new(backend: Cli) -> Self {
        Self {
            backend,
            model: None,
            thread: None,
            budget: Self::USUAL_BUDGET,
            mode: Mode::Backend,
            skills: BTreeSet::new(),
            granted: BTreeSet::new(),
        }
    }

    /// Privilege must be asked for each time.
    pub fn resumed(&self) -> Self {
        let mode = if self.mode == Mode::Privileged { Mode::Backend } else { self.mode };
        Self { mode, ..self.clone() }
    }

    /// One backend's model means nothing to another.
    pub fn switch_to(&mut self, backend: Cli) {
        self.model.take_if(|_| self.backend != backend);
        self.backend = backend;
    }

    /// As in "codex (o3)".
    pub fn speaker(&self) -> String {
        let model = self.model.as_ref().map(|model| format!(" ({model})"));
        format!("{}{}", self.backend.name(), model.unwrap_or_default())
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
