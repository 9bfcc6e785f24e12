//! The commented specs that `nbs-team init` writes.

#[derive(Clone, Copy, Debug)]
pub struct Template {
    pub name: &'static str,
    /// One line for a list of templates.
    pub about: &'static str,
    pub text: &'static str,
}

/// The name of the template that is used when none is asked for.
pub const DEFAULT: &str = "pair";

pub const TEMPLATES: &[Template] = &[
    Template {
        name: "pair",
        about: "two Claude Code agents: one plans and reviews, one implements",
        text: include_str!("../../../team-configs/pair.toml"),
    },
    Template {
        name: "standard",
        about: "seven Claude Code agents, one in each built-in role",
        text: super::standard::SOURCE,
    },
    Template {
        name: "mixed",
        about: "Claude Code, Codex and Gemini CLI as one team",
        text: include_str!("../../../team-configs/mixed.toml"),
    },
    Template {
        name: "demo",
        about: "three shell scripts that work through the chat; needs no API key",
        text: include_str!("../../../team-configs/demo.toml"),
    },
];
