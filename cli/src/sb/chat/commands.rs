//! The slash commands for the session, its backend and its context.

use std::fmt::Write;

use anyhow::{Context as _, Result, ensure};
use nbs_actors::studio::backend_named;
use serde_json::json;

use super::context::{Context, Role, bookmarks, tokens_in};
use super::news::summary;
use super::repl::{Repl, Shown};
use super::slash;
use super::transcript::{Entry, Event};
use crate::sb::rows::{self, plain};

/// In place of a label, the newest.
pub const LAST: &str = "last";
const MAX_LABEL: usize = 100;
const METER_CELLS: usize = 24;

pub fn help(repl: &mut Repl, _: &[&str]) -> Result<String> {
    repl.show(Shown::Answer(slash::help()));
    Ok(String::new())
}

pub fn quit(repl: &mut Repl, _: &[&str]) -> Result<String> {
    repl.is_leaving = true;
    Ok(String::new())
}

pub fn session(repl: &mut Repl, _: &[&str]) -> Result<String> {
    let labels = bookmarks(repl.transcript.entries()).map(|(label, _)| label);
    Ok(facts([
        ("Session", repl.id.clone()),
        ("Agent", repl.found.agent.to_string()),
        ("Backend", repl.settings.speaker()),
        ("Thread", listed(&repl.settings.thread)),
        ("Studio", listed(&repl.found.studio_id)),
        ("Bookmarks", listed(labels)),
        ("Transcript", repl.transcript.path.display().to_string()),
    ]))
}

pub fn sessions(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    repl.refresh()?;
    match operands {
        ["off"] => {
            repl.lookout.shows_sessions = false;
            return Ok("Sessions are no longer watched.".into());
        }
        [_] => repl.lookout.shows_sessions = true,
        _ => {}
    }
    Ok(repl.sessions_table())
}

pub fn inbox(repl: &mut Repl, _: &[&str]) -> Result<String> {
    repl.refresh()?;
    let lines: Vec<String> =
        repl.unread()?.iter().map(|it| summary(it, &repl.found.agent)).collect();
    Ok(if lines.is_empty() { "No unread letters.".into() } else { lines.join("\n") })
}

pub fn events(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    if let [switch @ ("on" | "off")] = operands {
        repl.lookout.shows_events = *switch == "on";
        return Ok(format!("Activity is {switch}."));
    }
    repl.refresh()?;
    let lines = &repl.lookout.recent;
    Ok(if lines.is_empty() { "No activity yet.".into() } else { lines.join("\n") })
}

pub fn backend(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    repl.settings.switch_to(backend_named(operands[0])?);
    if repl.turn.is_none() {
        repl.register()?;
    }
    Ok(next_speaker(repl))
}

pub fn model(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    repl.settings.model = operands.first().map(|&model| model.into());
    Ok(next_speaker(repl))
}

pub fn usage(repl: &mut Repl, _: &[&str]) -> Result<String> {
    repl.cost.briefing = tokens_in(&repl.briefing()?);
    let (context, budget) = (Context::of(repl.transcript.entries()), repl.settings.budget);
    let total = repl.cost.briefing + context.tokens();
    let full = (total * METER_CELLS).div_ceil(budget).min(METER_CELLS);
    let meter = "█".repeat(full) + &"░".repeat(METER_CELLS - full);
    let mut text = format!("{meter} {}%  about {total} of {budget} tokens", total * 100 / budget);
    if let Some(last) = repl.cost.last_turn {
        write!(text, ", {:+} since the last turn began", total.cast_signed() - last.cast_signed())?;
    }
    let roles = [Role::User, Role::Assistant, Role::Tools, Role::Mail];
    let [user, assistant, tools, mail] = roles.map(|role| context.tokens_of(role));
    let briefing = repl.cost.briefing;
    write!(
        text,
        "\nbriefing {briefing} · user {user} · assistant {assistant} · tools {tools} · mail {mail}"
    )?;
    let reported = |entry: &Entry| match entry.event {
        Event::Done { tokens } => Some(tokens),
        _ => None,
    };
    if let Some(it) = repl.transcript.entries().iter().rev().find_map(reported) {
        let (input, cached, output) = (it.input, it.cached, it.output);
        write!(
            text,
            "\nThe backend's count for the last turn: {input} in, {cached} cached, {output} out"
        )?;
    }
    Ok(text)
}

pub fn bookmark(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let is_taken = |label: &str| bookmarks(repl.transcript.entries()).any(|(it, _)| it == label);
    let unused = || (1..).map(|number| format!("b{number}")).find(|it| !is_taken(it));
    let label = operands.first().map(|&it| it.into()).or_else(unused).unwrap_or_default();
    ensure!(
        label != LAST && !is_taken(&label),
        "the label {label:?} is taken\nhelp: choose another"
    );
    ensure!(label.len() <= MAX_LABEL, "a label may have {MAX_LABEL} bytes\nhelp: shorten it");
    repl.record(Event::Bookmark { label })?;
    Ok(String::new())
}

/// Nothing is ejected unless its checkpoint has been stored.
pub fn eject(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let (entries, wanted) = (repl.transcript.entries(), operands[0]);
    let found = bookmarks(entries).filter(|(label, _)| [*label, LAST].contains(&wanted)).last();
    let (label, index) = found.with_context(|| {
        format!(
            "there is no bookmark {wanted:?}\nhelp: /bookmark sets one, and /session lists them"
        )
    })?;
    let context = Context::of(entries);
    let checkpoint = json!({
        "content": context.checkpoint(index)?,
        "summary": format!("What was said in session {} before the bookmark {label:?}", repl.id),
        "topicKey": format!("session:{}", repl.id),
        "agentId": repl.found.agent,
        "source": "session",
    });
    let receipt =
        repl.call_unless_denied("remember", &checkpoint).context("nothing was ejected")?;
    repl.record(Event::Eject { label: label.into() })?;
    let freed = context.tokens().saturating_sub(Context::of(repl.transcript.entries()).tokens());
    Ok(format!("That frees about {freed} tokens. {receipt}"))
}

/// In two columns.
pub fn facts<const N: usize>(facts: [(&str, String); N]) -> String {
    rows::text(rows::columns(facts.map(|(label, fact)| vec![plain(label), plain(fact)]).into()))
}

pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items = items.into_iter().map(|item| item.to_string());
    items.reduce(|all, item| format!("{all}, {item}")).unwrap_or("-".into())
}

fn next_speaker(repl: &Repl) -> String {
    format!("The next turn goes to {}.", repl.settings.speaker())
}
