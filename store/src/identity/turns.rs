//! The turns of a session that no runtime supervises, as its hooks count them.

use std::time::Duration;

use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::sessions::MAX_FIELD;
use super::{AgentId, Host, Local, Result, Session, now, within};

const NOTE_PERIOD: Duration = Duration::from_secs(5 * 60);
const TURNS_PER_REVIEW: u32 = 30;
/// Two agents could otherwise answer each other for ever.
const MAX_WAKES: u32 = 20;
const MAY_WAKE: &str = "id = ?1 AND wakes < ?2";

/// Who starts a turn.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Opener {
    Person,
    Mail,
}

/// What it is time to ask of an agent.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Reminders {
    pub note: bool,
    pub decisions: bool,
}

impl Local {
    pub(super) fn begin_turn(
        &self,
        id: &str,
        conversation: &str,
        opener: Opener,
    ) -> Result<Reminders> {
        within("the conversation's id", conversation, MAX_FIELD)?;
        self.write_unsynced(|db| {
            let sql = "SELECT ?2 - ifnull(reminded_at, started_at) >= ?3, turns >= ?4 FROM sessions WHERE id = ?1";
            let values = params![id, now(), NOTE_PERIOD.as_millis() as i64, TURNS_PER_REVIEW];
            let due = db.query_row(sql, values, |row| {
                Ok(Reminders { note: row.get(0)?, decisions: row.get(1)? })
            });
            let due = due.optional()?.unwrap_or_default();
            let sql = "UPDATE sessions SET state = 'running', conversation = ?2, active_at = ?3,
                reminded_at = iif(?4, ?3, reminded_at), turns = iif(?5, 0, turns), wakes = iif(?6, 0, wakes)
                WHERE id = ?1";
            let is_asked = opener == Opener::Person;
            db.execute(sql, params![id, conversation, now(), due.note, due.decisions, is_asked])?;
            Ok(due)
        })
    }

    pub(super) fn end_turn(&self, id: &str, has_failed: bool) -> Result<()> {
        let sql = "UPDATE sessions SET state = 'idle', active_at = ?, turns = turns + 1,
            wakes = iif(?, ?, wakes) WHERE id = ?";
        let values = params![now(), has_failed, MAX_WAKES, id];
        self.write_unsynced(|db| Ok(db.execute(sql, values).map(drop)?))
    }

    pub(super) fn may_wake(&self, id: &str) -> Result<bool> {
        let sql = format!("SELECT 1 FROM sessions WHERE {MAY_WAKE}");
        Ok(self.db.prepare(&sql)?.exists(params![id, MAX_WAKES])?)
    }

    pub(super) fn wake(&self, id: &str) -> Result<bool> {
        // A refusal must not ring the bell that its caller waits for.
        let sql =
            format!("UPDATE sessions SET state = 'running', wakes = wakes + 1 WHERE {MAY_WAKE}");
        Ok(self.may_wake(id)?
            && self.write_unsynced(|db| Ok(db.execute(&sql, params![id, MAX_WAKES])? > 0))?)
    }

    pub(super) fn session_on(&self, host: &Host) -> Result<Option<Session>> {
        let sql = "SELECT * FROM sessions WHERE host = ? AND machine IS ? AND state <> 'ended'
            ORDER BY active_at DESC LIMIT 1";
        Ok(self
            .select(sql, params![host.to_json()?, self.machine()], |row| self.read_session(row))?
            .pop())
    }

    pub(super) fn letters_offered_elsewhere(
        &self,
        agent: &AgentId,
        id: &str,
    ) -> Result<Vec<(i64, Session)>> {
        let sql = "SELECT letter, sessions.* FROM deliveries JOIN sessions ON id = offered_to
            WHERE recipient = ? AND status = 'unread' AND id <> ? AND state <> 'ended'";
        self.select(sql, params![agent, id], |row| Ok((row.get(0)?, self.read_session(row)?)))
    }
}
