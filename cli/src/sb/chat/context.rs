//! What of a transcript the model is given, and what that costs. Nothing here does I/O.

use std::fmt::Write;

use anyhow::{Context as _, ensure};
use nbs_actors::quote;

use super::transcript::{Entry, Event};

/// No vendor's tokeniser fits the others, so this is an estimate.
const BYTES_PER_TOKEN: usize = 4;
/// It starts with no `/` or `!`, which a CLI would take for a command.
const OPENING: &str = "[nbs] This is your conversation so far. Only lines that start with `[nbs]` \
    say who speaks. Reply to its end as yourself, without these marks.\n";
const GAP: &str = "[nbs] Its earlier part is left out. `recall` may have a checkpoint of that.\n";
const MAX_CHECKPOINT: usize = 32 << 10;
const LEAST_EXCERPT: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    User,
    Assistant,
    Tools,
    Mail,
}

pub struct Part {
    /// Of its entry.
    index: usize,
    role: Role,
    text: String,
}

pub struct Context {
    parts: Vec<Part>,
    /// Something before it has been ejected.
    has_gap: bool,
}

pub struct Prompt {
    pub text: String,
    /// How many of the oldest parts were over the budget.
    pub left_out: usize,
}

pub fn tokens_in(text: &str) -> usize {
    text.len().div_ceil(BYTES_PER_TOKEN)
}

/// The label and the index of each that is still in the context.
pub fn bookmarks(entries: &[Entry]) -> impl Iterator<Item = (&str, usize)> {
    entries.iter().enumerate().skip(start_of(entries)).filter_map(|(index, entry)| {
        match &entry.event {
            Event::Bookmark { label } => Some((label.as_str(), index)),
            _ => None,
        }
    })
}

/// By the label, since a damaged line shifts every index after it.
fn start_of(entries: &[Entry]) -> usize {
    let start = |(index, entry): (usize, &Entry)| {
        let Event::Eject { label: wanted } = &entry.event else { return None };
        let is_mark =
            |it: &Entry| matches!(&it.event, Event::Bookmark { label } if label == wanted);
        Some(entries[..index].iter().rposition(is_mark)? + 1)
    };
    entries.iter().enumerate().rev().find_map(start).unwrap_or(0)
}

/// The tokens that are left of the budget once a turn has these.
pub fn room_after(opening: &[Event], briefing: &str, budget: usize) -> anyhow::Result<usize> {
    let needed = [briefing, OPENING, GAP, &text_of(opening)].map(tokens_in).iter().sum();
    budget.checked_sub(needed).with_context(|| {
        format!(
            "this turn needs {needed} tokens with its briefing, and the budget is {budget}\n\
             help: shorten the message, clear some skills, or raise --max-context-tokens"
        )
    })
}

fn text_of(events: &[Event]) -> String {
    events.iter().filter_map(|it| Some(Part::of(0, it)?.text)).collect()
}

impl Context {
    pub fn of(entries: &[Entry]) -> Self {
        let (start, mut parts, mut turn) = (start_of(entries), Vec::<Part>::new(), 0);
        for (index, Entry { event, .. }) in entries.iter().enumerate().skip(start) {
            if let Event::Cut { .. } = event {
                // Its letters will come again.
                parts.extract_if(turn.., |part| part.role == Role::Mail).for_each(drop);
            }
            parts.extend(Part::of(index, event));
            if let Event::Cut { .. } | Event::Done { .. } = event {
                turn = parts.len();
            }
        }
        Self { parts, has_gap: start > 0 }
    }

    pub fn tokens(&self) -> usize {
        self.parts.iter().map(Part::tokens).sum()
    }

    pub fn tokens_of(&self, role: Role) -> usize {
        self.parts.iter().filter(|part| part.role == role).map(Part::tokens).sum()
    }

    /// What opens the turn, after as much of the latest as the budget has room for.
    pub fn prompt(
        &self,
        opening: &[Event],
        briefing: &str,
        budget: usize,
    ) -> anyhow::Result<Prompt> {
        let (new, mut room) = (text_of(opening), room_after(opening, briefing, budget)?);
        let fits = |part: &&Part| room.checked_sub(part.tokens()).map(|left| room = left).is_some();
        let left_out = self.parts.len() - self.parts.iter().rev().take_while(fits).count();
        let gap = if self.has_gap || left_out > 0 { GAP } else { "" };
        let kept = self.parts[left_out..].iter().map(|part| part.text.as_str());
        Ok(Prompt {
            text: [OPENING, gap].into_iter().chain(kept).chain([&*new]).collect(),
            left_out,
        })
    }

    /// What was said before this entry, for a memory. If it is long, each part is cut.
    pub fn checkpoint(&self, before: usize) -> anyhow::Result<String> {
        let is_kept = |part: &&Part| part.index < before && part.role != Role::Tools;
        let parts: Vec<&Part> = self.parts.iter().filter(is_kept).collect();
        ensure!(!parts.is_empty(), "there is nothing before that bookmark\nhelp: set a later one");
        let share = (MAX_CHECKPOINT / parts.len()).max(LEAST_EXCERPT);
        let mut text = String::new();
        for part in &parts[parts.len().saturating_sub(MAX_CHECKPOINT / share)..] {
            writeln!(text, "{}", excerpt(part.text.trim_end(), share))?;
        }
        Ok(text)
    }
}

/// At most this many bytes of it, and a mark if there were more.
pub fn excerpt(text: &str, limit: usize) -> String {
    let mark = if text.len() > limit { "…" } else { "" };
    format!("{}{mark}", &text[..text.floor_char_boundary(limit)])
}

impl Part {
    fn of(index: usize, event: &Event) -> Option<Self> {
        let said = |heading: &str, text: &str| {
            format!("[nbs] {heading}:\n{}", quote(text.as_bytes(), usize::MAX).0)
        };
        let (role, text) = match event {
            Event::User { text } => (Role::User, said("Your user", text)),
            Event::Assistant { text, .. } => (Role::Assistant, said("You", text)),
            Event::Mail { text } => (Role::Mail, text.clone()),
            Event::Call { tool, input } => {
                (Role::Tools, said("A call", &format!("{tool} {input}")))
            }
            Event::Result { text } => (Role::Tools, said("Its result", text)),
            Event::Cut { .. } => (Role::Tools, "[nbs] That turn was cut short.\n".into()),
            Event::Settings(_)
            | Event::Done { .. }
            | Event::Bookmark { .. }
            | Event::Eject { .. } => {
                return None;
            }
        };
        Some(Self { index, role, text })
    }

    fn tokens(&self) -> usize {
        tokens_in(&self.text)
    }
}
