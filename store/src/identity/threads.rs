//! Threads: letters under one key, which go to all who have joined it by then.

use std::collections::BTreeSet;

use rusqlite::{Connection, OptionalExtension, params};

use super::{AgentId, Draft, Error, LetterKind, Local, Result};

type Agents = BTreeSet<AgentId>;

impl Local {
    pub(super) fn close_thread(&self, key: &str, by: Option<&AgentId>) -> Result<()> {
        self.write(|db| {
            ensure_exists(db, key)?;
            if let Some(agent) = by
                && !members(db, key)?.contains(agent)
            {
                return Err(Error::Invalid(format!(
                    "{agent} is not in the thread {key:?}\nhelp: ask a member to close it"
                )));
            }
            Ok(db.execute("UPDATE threads SET is_closed = 1 WHERE key = ?", [key]).map(drop)?)
        })
    }
}

/// Has the sender and those addressed join. Returns the recipients, and those whom it concerns.
pub(super) fn post_to(
    db: &Connection,
    key: &str,
    sender: &AgentId,
    draft: &Draft,
) -> Result<(Agents, Agents)> {
    let sql = "SELECT creator, is_closed FROM threads WHERE key = ?";
    let thread = db.query_row(sql, [key], |row| Ok((row.get::<_, AgentId>(0)?, row.get(1)?)));
    let creator = match thread.optional()? {
        Some((_, true)) => {
            return Err(Error::Invalid(format!(
                "the thread {key:?} is closed\nhelp: start one with another key"
            )));
        }
        Some((creator, false)) => Some(creator),
        None if draft.to.is_empty() => return Err(no_thread(key)),
        None => {
            db.execute("INSERT INTO threads (key, creator) VALUES (?, ?)", params![key, sender])?;
            None
        }
    };
    for member in draft.to.iter().chain([sender]) {
        db.execute("INSERT OR IGNORE INTO thread_members VALUES (?, ?)", params![key, member])?;
    }
    let mut others = members(db, key)?;
    others.remove(sender);
    let asks_for_work = matches!(draft.kind, LetterKind::TaskRequest | LetterKind::SessionResume);
    let concerned = match creator {
        Some(_) if asks_for_work && !draft.to.is_empty() => draft.to.iter().cloned().collect(),
        Some(creator) if others.len() > 1 && !asks_for_work => [creator].into(),
        _ => others.clone(),
    };
    Ok((others, concerned))
}

pub(super) fn ensure_exists(db: &Connection, key: &str) -> Result<()> {
    let exists = db.prepare("SELECT 1 FROM threads WHERE key = ?")?.exists([key])?;
    exists.then_some(()).ok_or_else(|| no_thread(key))
}

fn members(db: &Connection, key: &str) -> rusqlite::Result<Agents> {
    db.prepare("SELECT member FROM thread_members WHERE thread = ?")?
        .query_map([key], |row| row.get(0))?
        .collect()
}

fn no_thread(key: &str) -> Error {
    Error::NotFound(format!(
        "there is no thread {key:?}\nhelp: a message with recipients starts one"
    ))
}
