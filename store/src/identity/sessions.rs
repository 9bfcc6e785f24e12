//! Sessions: each is one run of a CLI under an identity, with the conversation that it holds.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Deserializer, Serialize};

use super::{AgentId, Error, Local, Result, Store, now, time, within, words};

const MAX_NOTE: usize = 4 << 10;
pub(super) const MAX_FIELD: usize = 16 << 10;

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
    /// Another machine than the reader's. With no name, it is the server's.
    Elsewhere {
        machine: Option<String>,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    #[serde(deserialize_with = "sound_id")]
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

impl Session {
    /// All that can be known of one on another machine, whose processes we cannot see.
    pub fn has_reported_within(&self, span: SignedDuration) -> bool {
        self.state != SessionState::Ended && Timestamp::now().duration_since(self.active_at) < span
    }
}

impl Store {
    pub fn begin_session(&self, new: &NewSession) -> Result<()> {
        self.record_session(&Session {
            id: new.id.into(),
            agent: new.agent.clone(),
            backend: new.backend.into(),
            directory: new.directory.into(),
            studio: new.studio.map(Into::into),
            host: new.host.clone(),
            conversation: new.conversation.map(Into::into),
            state: SessionState::Idle,
            note: None,
            started_at: Timestamp::now(),
            active_at: Timestamp::now(),
        })
    }
}

impl Local {
    /// As idle, and at the time by our own clock.
    pub(super) fn record_session(&self, session: &Session) -> Result<()> {
        let Session { id, agent, backend, directory, studio, host, conversation, .. } = session;
        check_id(id)?;
        self.ensure_adopted(agent)?;
        let (host, machine) = (host.to_json()?, self.machine());
        let mut fields = [id, directory, &host].into_iter().chain(studio).chain(conversation);
        fields.try_for_each(|field| within("a field of the session", field, MAX_FIELD))?;
        // A team's ids can be foreseen, so the row may be one that a member made for another agent.
        let sql = "INSERT INTO sessions (id, agent, backend, directory, studio, host, conversation, state, started_at, active_at, machine)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 'idle', ?8, ?8, ?9)
            ON CONFLICT DO UPDATE SET backend = ?3, directory = ?4, studio = ?5, host = ?6,
                conversation = ?7, state = 'idle', active_at = ?8, machine = ?9,
                agent = ?2, note = iif(agent = ?2, note, NULL)";
        self.write_unsynced(|db| {
            self.make_known(agent, Some(backend))?;
            // A host runs one at a time.
            let supersede =
                "UPDATE sessions SET state = 'ended' WHERE agent = ? AND host = ? AND machine IS ?";
            db.execute(supersede, params![agent, host, machine])?;
            db.execute(
                sql,
                params![id, agent, backend, directory, studio, host, conversation, now(), machine],
            )?;
            Ok(())
        })
    }

    pub(super) fn update_session(
        &self,
        id: &str,
        state: Option<SessionState>,
        conversation: Option<&str>,
    ) -> Result<()> {
        within("the conversation's id", conversation.unwrap_or_default(), MAX_FIELD)?;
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

    pub(super) fn note_session(&self, id: &str, note: &str) -> Result<()> {
        within("the note", note, MAX_NOTE)?;
        let sql = "UPDATE sessions SET note = ?, active_at = ? WHERE id = ?";
        self.write_and_ring(|db| Ok(db.execute(sql, params![note, now(), id]).map(drop)?))
    }

    pub(super) fn sessions(&self, agent: Option<&AgentId>, limit: u32) -> Result<Vec<Session>> {
        let sql = "SELECT * FROM sessions WHERE ifnull(agent = ?, 1)
            ORDER BY state = 'ended', active_at DESC LIMIT ?";
        self.select(sql, params![agent, limit], |row| self.read_session(row))
    }

    pub(super) fn session(&self, prefix: &str) -> Result<Session> {
        let sql = "SELECT * FROM sessions WHERE id >= ?1 AND id < ?1 || '~' ORDER BY id LIMIT 2";
        let mut found = self.select(sql, [prefix], |row| self.read_session(row))?;
        // Anyone can record an id that starts with the whole of another.
        if found.first().is_some_and(|it| it.id == prefix) {
            found.truncate(1);
        }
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

    /// As the caller should see it: a pid or a path of another machine means nothing on theirs.
    pub(super) fn read_session(&self, row: &Row) -> rusqlite::Result<Session> {
        let host = serde_json::from_str(row.get_ref("host")?.as_str()?);
        let host: Host = host.map_err(rusqlite::types::FromSqlError::other)?;
        let machine: Option<String> = row.get("machine")?;
        let state = match (row.get("state")?, &host, &machine, &self.guest) {
            (SessionState::Ended, ..) => SessionState::Ended,
            (_, Host::Process { pid, birth }, None, Some(guest))
                if !(guest.is_running)(*pid, birth) =>
            {
                SessionState::Ended
            }
            (reported, ..) => reported,
        };
        let host =
            if machine.as_deref() == self.machine() { host } else { Host::Elsewhere { machine } };
        Ok(Session {
            id: row.get("id")?,
            agent: row.get("agent")?,
            backend: row.get("backend")?,
            directory: row.get("directory")?,
            studio: row.get("studio")?,
            host,
            conversation: row.get("conversation")?,
            state,
            note: row.get("note")?,
            started_at: time(row.get("started_at")?),
            active_at: time(row.get("active_at")?),
        })
    }
}

impl Host {
    pub(super) fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(|error| Error::Invalid(error.to_string()))
    }
}

/// An id names files, and is a word of commands.
fn check_id(id: &str) -> Result<()> {
    let is_sound = id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    is_sound.then_some(()).ok_or_else(|| {
        Error::Invalid(format!(
            "{id:?} cannot name a session\nhelp: use letters, digits, `_` and `-`, starting with a letter or digit"
        ))
    })
}

/// A server is trusted no more than its guests.
fn sound_id<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<String, D::Error> {
    let id = String::deserialize(from)?;
    check_id(&id).map(|()| id).map_err(serde::de::Error::custom)
}
