//! The slash commands: one table gives their parsing, their help and their completion.

use anyhow::{anyhow, ensure};

use super::repl::Repl;
use super::{commands as talk, rules};
use crate::chat_terminal::entry::Note;
use crate::chat_terminal::slash::{Typed, unknown};
use crate::tui::editor::last_word;

/// It gets as many operands as its usage allows, and returns what to say.
type Action = fn(&mut Repl, &[&str]) -> anyhow::Result<String>;

pub struct Slash {
    /// The name and the operands. `[X]` may be left out, `X...` takes the rest of the line, and
    /// `a|b` is one of those words.
    usage: &'static str,
    pub meaning: &'static str,
    pub action: Action,
}

pub enum Entered<'a> {
    Message(&'a str),
    Command(&'static Slash, Vec<&'a str>),
}

const fn slash(usage: &'static str, action: Action, meaning: &'static str) -> Slash {
    Slash { usage, meaning, action }
}

#[rustfmt::skip]
const COMMANDS: &[Slash] = &[
    slash("/help", talk::help, "List the commands and keys"),
    slash("/quit", talk::quit, "End the session; it can be attached to again"),
    slash("/session", talk::session, "Show this session, its thread and its transcript"),
    slash("/sessions [watch|off]", talk::sessions, "List the live sessions, once or at each change"),
    slash("/inbox", talk::inbox, "List the unread letters"),
    slash("/events [now|on|off]", talk::events, "Show what other sessions do"),
    slash("/backend claude|codex|gemini", talk::backend, "Go on with another CLI"),
    slash("/model [ID]", talk::model, "Set the model, or go back to the CLI's own"),
    slash("/usage", talk::usage, "Show how much of the budget the context takes"),
    slash("/bookmark [LABEL...]", talk::bookmark, "Mark this point of the conversation"),
    slash("/eject BOOKMARK...", talk::eject, "Move all before a bookmark, or `last`, to a memory"),
    slash("/pcp TOOL [JSON...]", rules::pcp, "Call one of our tools"),
    slash("/tools backend|off|privileged", rules::tools, "Set which of its own tools the CLI has"),
    slash("/grant TOOL [USES]", rules::grant, "Allow a tool once, or so many times"),
    slash("/grant-session TOOL", rules::grant_session, "Allow a tool in this session"),
    slash("/allow TOOL", rules::allow, "Allow a tool always"),
    slash("/deny TOOL", rules::deny, "Deny a tool always"),
    slash("/policy", rules::policy, "Show the policy, and where it is kept"),
    slash("/path-allow-read GLOB...", rules::allow_reading, "Read skills only from such paths"),
    slash("/path-allow-write GLOB...", rules::allow_writing, "Let edit tools change only such paths"),
    slash("/skills", rules::skills, "List the skills"),
    slash("/skill-use NAME...", rules::use_skill, "Put a skill in the briefing"),
    slash("/skill-clear [NAME...]", rules::clear_skills, "Take one out, or all"),
    slash("/skill-trust all|trusted-only", rules::trust_skills, "Set whether the project's skills may be used"),
    slash("/skill-allow PATTERN...", rules::allow_skills, "Use only skills with such names"),
    slash("/delegate-create AGENT SCOPES [MINS]", rules::mint, "Make a delegation token"),
    slash("/delegate-show", rules::show_token, "Show what the last token says"),
    slash("/delegate-verify TOKEN", rules::verify_token, "Check a token, or `last`"),
    slash("/delegate-send AGENT SCOPES MESSAGE...", rules::delegate, "Send a task with a token"),
];

const KEYS: &[(&str, &str)] = &[
    ("//text", "Send a message that starts with a slash"),
    ("Alt-Enter, Ctrl-J", "Start a new line"),
    ("PgUp, PgDn", "Scroll"),
    ("Ctrl-C", "End the turn; else clear the draft, or leave"),
];

pub fn parse(text: &str) -> anyhow::Result<Entered<'_>> {
    let (name, mut rest) = match Typed::of(text) {
        Typed::Command { name, rest } => (name, rest),
        Typed::Message(message) => return Ok(Entered::Message(message)),
    };
    let slash = named(name).ok_or_else(|| unknown(name, COMMANDS.iter().map(Slash::name)))?;
    let misused = || anyhow!("that is not how {name} is used\nhelp: write {}", slash.usage());
    let mut operands = Vec::new();
    for wanted in slash.operands() {
        let parts = rest.split_once(char::is_whitespace).filter(|_| !wanted.contains("..."));
        let (word, others) = parts.unwrap_or((rest, ""));
        if word.is_empty() && wanted.starts_with('[') {
            break;
        }
        let is_choice = !wanted.contains('|') || choices(wanted).any(|it| it == word);
        ensure!(!word.is_empty() && is_choice, misused());
        operands.push(word);
        rest = others.trim_start();
    }
    ensure!(rest.is_empty(), misused());
    Ok(Entered::Command(slash, operands))
}

pub fn named(name: &str) -> Option<&'static Slash> {
    COMMANDS.iter().find(|slash| slash.name() == name)
}

pub fn help() -> Note {
    Note::of_commands(COMMANDS.iter().map(|slash| (slash.usage(), slash.meaning)), KEYS)
}

/// What the last word of `text` could become.
pub fn completions(text: &str, repl: &Repl) -> Vec<String> {
    let word = last_word(text);
    let command = named(text[..text.len() - word.len()].trim_end());
    let mut all: Vec<String> = match command.and_then(|slash| slash.operands().next()) {
        Some("TOOL") => repl.tools.names().unwrap_or_default().into(),
        Some(operand) if operand.contains('|') => choices(operand).map(String::from).collect(),
        None if word == text && word.starts_with('/') => {
            COMMANDS.iter().map(|slash| slash.name().into()).collect()
        }
        _ => Vec::new(),
    };
    all.retain(|choice| choice.starts_with(word));
    all
}

fn choices(operand: &str) -> impl Iterator<Item = &str> {
    operand.trim_matches(['[', ']']).split('|')
}

impl Slash {
    pub fn usage(&self) -> String {
        self.usage.replace("...", "")
    }

    fn name(&self) -> &'static str {
        self.usage.split(' ').next().unwrap_or_default()
    }

    fn operands(&self) -> impl Iterator<Item = &'static str> {
        self.usage.split(' ').skip(1)
    }
}
