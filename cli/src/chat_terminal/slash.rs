//! The slash commands: one table gives their parsing, their help and their completion.

use anyhow::{anyhow, bail};
use nbs_actors::spec::wording::did_you_mean;
use nbs_store::chat::Mention;

use super::entry::Note;
use crate::tui::editor::last_word;

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Help,
    Exit,
    Edit,
    Search,
    Filter,
    Unfilter,
    Mention,
    Unmention,
    Redraw,
    Health,
    Tasks,
    Dashboard,
    Attach,
    Approve,
    Deny,
    Kick,
    Pause,
    Resume,
    Shutdown,
    Restart,
    Digest,
    Oracle,
}

#[derive(Clone, Copy, PartialEq)]
enum Operand {
    None,
    Text,
    Handle,
    Agent,
    /// It may be left out.
    Flag(&'static str),
}

pub struct Slash {
    pub name: &'static str,
    pub verb: Verb,
    operand: Operand,
    pub meaning: &'static str,
}

/// A line, by its form alone.
pub enum Typed<'a> {
    Message(&'a str),
    Command { name: &'a str, rest: &'a str },
}

/// What was entered.
pub enum Entered<'a> {
    Message(&'a str),
    Command(&'static Slash, &'a str),
}

/// Whom a word can be completed to.
#[derive(Default)]
pub struct Names {
    pub agents: Vec<String>,
    /// Everyone else in the chat.
    pub others: Vec<String>,
}

const fn slash(name: &'static str, verb: Verb, operand: Operand, meaning: &'static str) -> Slash {
    Slash { name, verb, operand, meaning }
}

#[rustfmt::skip]
const COMMANDS: &[Slash] = &[
    slash("/help", Verb::Help, Operand::None, "List the commands and keys"),
    slash("/exit", Verb::Exit, Operand::None, "Leave; the team keeps running"),
    slash("/edit", Verb::Edit, Operand::None, "Write a message in $EDITOR"),
    slash("/search", Verb::Search, Operand::Text, "Show only messages with this text, in any case"),
    slash("/filter", Verb::Filter, Operand::Handle, "Show only messages from this handle"),
    slash("/unfilter", Verb::Unfilter, Operand::None, "End /filter and /search"),
    slash("/mention", Verb::Mention, Operand::Handle, "Show only messages that mention this handle"),
    slash("/unmention", Verb::Unmention, Operand::None, "End /mention"),
    slash("/redraw", Verb::Redraw, Operand::None, "Clear the notes, and paint the screen again"),
    slash("/health", Verb::Health, Operand::None, "Check each agent and its sidecar"),
    slash("/tasks", Verb::Tasks, Operand::None, "List the project's tasks"),
    slash("/dashboard", Verb::Dashboard, Operand::None, "Open the dashboard; q comes back"),
    slash("/attach", Verb::Attach, Operand::Agent, "Join an agent's terminal; Ctrl-] comes back"),
    slash("/approve", Verb::Approve, Operand::Agent, "Allow, once, what it asks permission for"),
    slash("/deny", Verb::Deny, Operand::Agent, "Refuse what it asks permission for"),
    slash("/kick", Verb::Kick, Operand::Agent, "Restart an agent, with its conversation"),
    slash("/pause", Verb::Pause, Operand::None, "Freeze the team until /resume or a post"),
    slash("/resume", Verb::Resume, Operand::None, "Resume a paused team, or start one that is down"),
    slash("/shutdown", Verb::Shutdown, Operand::None, "Warn the team, and stop it 10 seconds later"),
    slash("/restart", Verb::Restart, Operand::Flag("--no-digest"), "Begin new conversations, from a digest"),
    slash("/digest", Verb::Digest, Operand::None, "Have a digest of the chat written and posted"),
    slash("/pythia", Verb::Oracle, Operand::None, "Have the course and its risks assessed"),
    slash("/shepard", Verb::Oracle, Operand::None, "Have the team's effectiveness checked"),
    slash("/librarian", Verb::Oracle, Operand::None, "Have past decisions searched for what helps now"),
    slash("/fixup", Verb::Oracle, Operand::None, "Have every agent diagnosed"),
];

const KEYS: &[(&str, &str)] = &[
    ("//text", "Post a message that starts with a slash"),
    ("Alt-Enter, Ctrl-J", "Start a new line"),
    ("Tab", "Complete a command or an @name"),
    ("Up, Down, Ctrl-R", "Go through what you have entered, or search it"),
    ("PgUp, PgDn", "Scroll, as far back as the archives go"),
    ("Shift-Up, Shift-Down", "Scroll by a row"),
    ("Ctrl-Home, Ctrl-End", "Go to the first message, or the last"),
    ("Esc", "Cancel a shutdown, a scroll or the filters"),
    ("Ctrl-O", "Take the draft to $EDITOR"),
    ("Ctrl-C", "Clear the draft (Ctrl-Y undoes that), or leave"),
];

impl<'a> Typed<'a> {
    /// Text with a line end is never a command, so nothing that is pasted with one is run.
    pub fn of(text: &'a str) -> Self {
        let (name, rest) = text.split_once(' ').unwrap_or((text, ""));
        match name.strip_prefix('/').filter(|_| !text.contains('\n')) {
            Some(word) if word.starts_with('/') => Self::Message(&text[1..]),
            // With another slash it is a path.
            Some(word) if !word.contains('/') => Self::Command { name, rest: rest.trim() },
            _ => Self::Message(text.trim_end()),
        }
    }
}

pub fn unknown<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> anyhow::Error {
    let help = did_you_mean(name, names);
    let help = help.as_deref().unwrap_or("/help lists them, and // posts a slash");
    anyhow!("there is no command {name}\nhelp: {help}")
}

pub fn parse(text: &str) -> anyhow::Result<Entered<'_>> {
    let (name, operand) = match Typed::of(text) {
        Typed::Command { name, rest } => (name, rest),
        Typed::Message(message) => return Ok(Entered::Message(message)),
    };
    let slash = named(name).ok_or_else(|| unknown(name, COMMANDS.iter().map(|it| it.name)))?;
    let word = operand.trim_start_matches('@');
    match slash.operand {
        Operand::None | Operand::Flag(_) if operand.is_empty() => {}
        Operand::Flag(flag) if operand == flag => {}
        Operand::Text if !operand.is_empty() => return Ok(Entered::Command(slash, operand)),
        Operand::Handle | Operand::Agent if !word.is_empty() => {}
        _ => bail!("that is not how {name} is used\nhelp: write {}", slash.usage()),
    }
    Ok(Entered::Command(slash, word))
}

pub fn named(name: &str) -> Option<&'static Slash> {
    COMMANDS.iter().find(|slash| slash.name == name)
}

pub fn help() -> Note {
    Note::of_commands(COMMANDS.iter().map(|slash| (slash.usage(), slash.meaning)), KEYS)
}

/// What the last word of `text` could become.
pub fn completions(text: &str, names: &Names) -> Vec<String> {
    let word = last_word(text);
    let command = named(text[..text.len() - word.len()].trim_end());
    let everyone = || names.agents.iter().chain(&names.others).map(String::as_str);
    let mut choices: Vec<String> = match command.map(|slash| slash.operand) {
        _ if word.starts_with('@') => {
            everyone().chain([Mention::TEAM]).map(|name| format!("@{name}")).collect()
        }
        Some(Operand::Agent) => names.agents.clone(),
        Some(Operand::Handle) => everyone().map(String::from).collect(),
        Some(Operand::Flag(flag)) => vec![flag.into()],
        None if word == text && word.starts_with('/') => {
            COMMANDS.iter().map(|slash| slash.name.into()).collect()
        }
        _ => Vec::new(),
    };
    let word = word.to_lowercase();
    choices.retain(|choice| choice.to_lowercase().starts_with(&word));
    choices
}

impl Slash {
    pub fn usage(&self) -> String {
        let name = self.name;
        match self.operand {
            Operand::None => name.into(),
            Operand::Text => format!("{name} TEXT"),
            Operand::Handle => format!("{name} HANDLE"),
            Operand::Agent => format!("{name} AGENT"),
            Operand::Flag(flag) => format!("{name} [{flag}]"),
        }
    }
}
