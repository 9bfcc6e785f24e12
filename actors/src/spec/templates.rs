//! The commented specs that `nbs-team init` writes.

use super::BACKENDS;
use super::document::PERMISSIONS;
use super::standard::Consent;

#[derive(Clone, Copy, Debug)]
pub struct Template {
    pub name: &'static str,
    /// One line for a list of templates.
    pub about: &'static str,
    pub text: &'static str,
}

/// The name of the template that is used when none is asked for.
pub const DEFAULT: &str = "pair";
/// The one that needs no agent CLI.
pub const DEMO: &str = "demo";

pub const TEMPLATES: &[Template] = &[
    Template {
        name: "pair",
        about: "two agents: one plans and reviews, one implements",
        text: include_str!("../../../team-configs/pair.toml"),
    },
    Template {
        name: "standard",
        about: "seven agents, one in each built-in role",
        text: super::standard::SOURCE,
    },
    Template {
        name: "mixed",
        about: "Claude Code, Codex and Gemini CLI as one team",
        text: include_str!("../../../team-configs/mixed.toml"),
    },
    Template {
        name: DEMO,
        about: "three shell scripts that work through the chat; needs no API key",
        text: include_str!("../../../team-configs/demo.toml"),
    },
];

/// The built-in backends, which are also the names of their programs.
pub fn clis() -> impl Iterator<Item = &'static str> {
    BACKENDS.iter().map(|(name, _)| *name)
}

/// Those on the PATH. None is run.
pub fn installed_clis() -> Vec<&'static str> {
    clis().filter(|name| which::which(name).is_ok()).collect()
}

impl Template {
    /// With these answers in its `[defaults]`, and its comments as they were.
    pub fn tailored(&self, backend: &str, consent: Consent) -> String {
        let mode = PERMISSIONS.iter().find(|(_, mode)| *mode == consent.permissions);
        let (mode, _) = mode.expect("every mode has a name");
        let settings = [
            ("backend", format!("{backend:?}")),
            ("permissions", format!("{mode:?}")),
            ("trust_project", consent.trust_project.to_string()),
        ];
        let mut is_default = false;
        let tailor = |line: &str| {
            if line.starts_with('[') {
                is_default = line.starts_with("[defaults]");
            }
            match settings.iter().find(|(key, _)| is_default && line.starts_with(key)) {
                Some((key, value)) => {
                    let (column, setting) =
                        (line.find('#').unwrap_or(line.len()), format!("{key} = {value} "));
                    format!("{setting:column$}{}", &line[column..]).trim_end().to_owned() + "\n"
                }
                None => format!("{line}\n"),
            }
        };
        self.text.lines().map(tailor).collect()
    }

    /// The CLIs that it runs, once it is tailored to this one.
    pub fn clis(&self, backend: &str) -> Vec<&'static str> {
        let text = self.tailored(backend, Consent::default());
        clis().filter(|name| text.contains(&format!("\nbackend = {name:?}"))).collect()
    }
}
