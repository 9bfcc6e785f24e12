//! Sessions: each is one run of a CLI under an identity, with the conversation that it holds.

use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::{AgentId, Error, Result, Store, agents, now, time, within, words};

const MAX_NOTE: usize = 4 << 10;

words! {
    SessionState { Idle = "idle", Running = "running", Compacting = "compacting", Ended = "ended" }
}

/// What runs a session. It is over once that is, whatever its state says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Host {
    /// `birth` tells it from any other process that has had its number.
    Process {
        pid: u32,
        birth: String,
    },
    Team {
        root: PathBuf,
        team: String,
        member: String,
    },
}

pub struct NewSession<'a> {
    /// One that is there already is taken up again.
    pub id: &'a str,
    pub agent: &'a AgentId,
    pub backend: &'a str,
    pub directory: &'a str,
    pub studio: Option<&'a str>,
    pub host: &'a Host,
    pub conversation: Option<&'a str>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Session {
    pub id: String,
    pub agent: AgentId,
    pub backend: String,
    pub directory: String,
    pub studio: Option<String>,
    pub host: Host,
    /// The CLI's own id, by which it resumes.
    pub conversation: Option<String>,
    pub state: SessionState,
    /// What the agent says that it is working on.
    pub note: Option<String>,
    pub started_at: Timestamp,
    pub active_at: Timestamp,
}

impl Store {
    pub fn begin_session(&self, session: &NewSession) -> Result<()> {
        let NewSession { id, agent, backend, directory, studio, host, conversation } = session;
        let host =
            serde_json::to_string(host).map_err(|error| Error::Invalid(error.to_string()))?;
        let sql = "INSERT INTO sessions (id, agent, backend, directory, studio, host, conversation, state, started_at, active_at)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 'idle', ?8, ?8)
            ON CONFLICT DO UPDATE SET backend = ?3, directory = ?4, studio = ?5, host = ?6,
                conversation = ?7, state = 'idle', active_at = ?8";
        self.write_unsynced(|db| {
            agents::enrol(db, agent, Some(backend))?;
            // A host runs one at a time.
            let supersede = "UPDATE sessions SET state = 'ended' WHERE agent = ? AND host = ?";
            db.execute(supersede, params![agent, host])?;
            db.execute(
                sql,
                params![id, agent, backend, directory, studio, host, conversation, now()],
            )?;
            Ok(())
        })
    }

    /// What is `None` stays as it is.
    pub fn update_session(
        &self,
        id: &str,
        state: Option<SessionState>,
        conversation: Option<&str>,
    ) -> Result<()> {
        let sql = "UPDATE sessions SET state = ifnull(?, state), conversation = ifnull(?, conversation), active_at = ? WHERE id = ?";
        self.write_and_ring(|db| {
            Ok(db.execute(sql, params![state, conversation, now(), id]).map(drop)?)
        })
    }

    /// A launch and a hook must not wait for the disk, and their session ends with the power anyway.
    pub(super) fn write_unsynced<T>(
        &self,
        change: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        self.db.pragma_update(None, "synchronous", "NORMAL")?;
        let result = self.write_and_ring(change);
        self.db.pragma_update(None, "synchronous", "FULL")?;
        result
    }

    pub fn note_session(&self, id: &str, note: &str) -> Result<()> {
        within("the note", note, MAX_NOTE)?;
        let sql = "UPDATE sessions SET note = ?, active_at = ? WHERE id = ?";
        self.write_and_ring(|db| Ok(db.execute(sql, params![note, now(), id]).map(drop)?))
    }

    /// Those that have not been marked as ended come first, and then the most recently active.
    pub fn sessions(&self, agent: Option<&AgentId>, limit: u32) -> Result<Vec<Session>> {
        let sql = "SELECT * FROM sessions WHERE ifnull(agent = ?, 1)
            ORDER BY state = 'ended', active_at DESC LIMIT ?";
        self.select(sql, params![agent, limit], read)
    }

    /// The one whose id starts like this.
    pub fn session(&self, prefix: &str) -> Result<Session> {
        let sql = "SELECT * FROM sessions WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2";
        let mut found = self.select(sql, [prefix], read)?;
        match (found.pop(), found.is_empty()) {
            (Some(session), true) => Ok(session),
            (Some(_), false) => Err(Error::Invalid(format!(
                "several sessions start with {prefix:?}\nhelp: give more of the id"
            ))),
            (None, _) => Err(Error::NotFound(format!(
                "there is no session {prefix:?}\nhelp: `sb session list` shows them"
            ))),
        }
    }
}

pub(super) fn read(row: &Row) -> rusqlite::Result<Session> {
    let host = serde_json::from_str(row.get_ref("host")?.as_str()?);
    Ok(Session {
        id: row.get("id")?,
        agent: row.get("agent")?,
        backend: row.get("backend")?,
        directory: row.get("directory")?,
        studio: row.get("studio")?,
        host: host.map_err(rusqlite::types::FromSqlError::other)?,
        conversation: row.get("conversation")?,
        state: row.get("state")?,
        note: row.get("note")?,
        started_at: time(row.get("started_at")?),
        active_at: time(row.get("active_at")?),
    })
}
