//! Finding an earlier session, and getting its transcript for ourselves.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use nbs_actors::status::State;
use nbs_store::identity::{self, AgentId};
use rustix::process::Signal;

use super::transcript::{self, Transcript};
use crate::consent;
use crate::failure::{Failure, INVALID};
use crate::sb::presence::{Census, Sighting};
use crate::sb::rows::{self, plain};

const MAX_OFFERED: usize = 20;
const HANDOVER: Duration = Duration::from_secs(10);

/// By the start of its id.
pub fn named(census: &Census, prefix: &str) -> Result<Sighting, Failure> {
    let seen = census.session(prefix)?;
    let id = seen.short_id();
    match seen.is_chat {
        true => Ok(seen),
        false => Err(Failure::new(
            INVALID,
            anyhow!(
                "session {id} has no transcript of `sb chat` here\nhelp: see `sb session resume {id}`"
            ),
        )),
    }
}

pub fn latest(census: &Census, agent: &AgentId, query: &str) -> Result<Sighting, Failure> {
    Ok(candidates(census, agent, query, 1)?.remove(0).0)
}

pub fn picked(census: &Census, agent: &AgentId, query: &str) -> Result<Sighting, Failure> {
    let mut found = candidates(census, agent, query, MAX_OFFERED)?;
    if found.len() == 1 {
        return Ok(found.remove(0).0);
    }
    let table = found.iter().zip(1..).map(|((seen, thread), number)| {
        let mut cells = [vec![plain(format!("{number}."))], rows::session(seen)].concat();
        cells
            .extend([thread, &seen.session.note].map(|it| rows::gist(it.as_deref().unwrap_or(""))));
        cells
    });
    let table = rows::text(rows::columns(table.collect()));
    if !io::stdin().is_terminal() {
        let help = "help: name one with --session-id, or take the newest with --attach-latest";
        return Err(Failure::new(INVALID, anyhow!("several sessions match\n{table}\n{help}")));
    }
    let index = |answer: &str| match answer {
        "" => Some(0),
        _ => answer.parse::<usize>().ok()?.checked_sub(1).filter(|&it| it < found.len()),
    };
    let index = consent::ask(&format!("{table}\nWhich? [1]"), index);
    Ok(found.remove(index.ok().context("no session was chosen")?).0)
}

/// Its conversation and its grants are about one directory, unless that has gone.
pub fn ensure_in_place(seen: &Sighting, cwd: &Path) -> Result<(), Failure> {
    let (id, directory) = (seen.short_id(), &seen.session.directory);
    if Path::new(directory).canonicalize().is_ok_and(|it| it != cwd) {
        let hint = super::attach_hint(&seen.session.agent, &seen.session.id, directory);
        let error = anyhow!("session {id} works in {directory}\nhelp: {hint}");
        return Err(Failure::new(INVALID, error));
    }
    Ok(())
}

/// A session that is open elsewhere moves here, if a person asks and it is between turns.
pub fn take(census: &Census, seen: &Sighting, is_person: bool) -> anyhow::Result<Transcript> {
    let (path, id) = (transcript::path_of(&census.home, &seen.session.id), seen.short_id());
    if let Some(transcript) = Transcript::open(&path)? {
        return Ok(transcript);
    }
    let busy = || {
        format!(
            "session {id} is open elsewhere\n\
             help: attach from a terminal while it is idle, or watch it with `sb chat --tail-transcript {id}`"
        )
    };
    ensure!(is_person && seen.status == State::Idle, busy());
    seen.keeper
        .as_ref()
        .with_context(busy)?
        .end(Signal::HUP, Instant::now() + HANDOVER)
        .with_context(busy)?;
    Transcript::open(&path)?.with_context(busy)
}

/// A file, or else a session.
pub fn transcript_named(census: &Census, target: PathBuf) -> Result<PathBuf, Failure> {
    if target.is_file() {
        return Ok(target);
    }
    Ok(transcript::path_of(&census.home, &named(census, &target.to_string_lossy())?.session.id))
}

/// The most recently active first, each with its thread. There is at least one.
fn candidates(
    census: &Census,
    agent: &AgentId,
    query: &str,
    limit: usize,
) -> identity::Result<Vec<(Sighting, Option<String>)>> {
    let (mut sessions, wanted) = (census.sessions(Some(agent))?, query.to_lowercase());
    sessions.sort_by_key(|seen| std::cmp::Reverse(seen.session.active_at));
    let chats = sessions.into_iter().filter(|seen| seen.is_chat).map(|seen| {
        let thread = transcript::thread_of(&transcript::path_of(&census.home, &seen.session.id));
        (seen, thread)
    });
    let matches = |(Sighting { session, .. }, thread): &(Sighting, Option<String>)| {
        session.id.starts_with(&wanted)
            || session.backend == wanted
            || thread.as_ref().is_some_and(|it| it.to_lowercase() == wanted)
            || session.note.as_ref().is_some_and(|it| it.to_lowercase().contains(&wanted))
    };
    let found: Vec<_> = chats.filter(matches).take(limit).collect();
    if found.is_empty() {
        let which =
            if query.is_empty() { String::new() } else { format!(" that matches {query:?}") };
        let text =
            format!("{agent} has no chat session{which}\nhelp: `sb chat -a {agent}` starts one");
        return Err(identity::Error::NotFound(text));
    }
    Ok(found)
}
