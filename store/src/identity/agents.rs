//! The agents that are known, and the documents that say who they are.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{ToSql, params};
use serde::{Deserialize, Serialize};

use super::inbox::CURRENT;
use super::{Error, Local, Result, now, time, within, words};
use crate::chat::Handle;

/// Each is given to the model at every start.
const MAX_DOCUMENT: usize = 16 << 10;

/// In lower case, and safe in a path and in a branch's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct AgentId(String);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub id: AgentId,
    /// That of its last session.
    pub backend: Option<String>,
    pub created_at: Timestamp,
    /// It has a document of its own.
    pub is_awakened: bool,
    pub unread: u32,
    /// It was made on the store's own machine, or adopted.
    pub is_hosted: bool,
}

words! {
    /// In the order in which a model is given them.
    DocumentKind {
        Own = "self",
        Soul = "soul",
        Values = "values",
        Process = "process",
        User = "user",
        Heartbeat = "heartbeat",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Document {
    pub kind: DocumentKind,
    pub text: String,
    pub is_shared: bool,
}

impl Local {
    pub(super) fn enrol(&self, agent: &AgentId, backend: Option<&str>) -> Result<()> {
        self.write_and_ring(|_| self.make_known(agent, backend))
    }

    pub(super) fn adopt(&self, agent: &AgentId) -> Result<()> {
        let sql = "UPDATE agents SET is_hosted = 1 WHERE id = ?";
        self.write_and_ring(|db| Ok(db.execute(sql, [agent]).map(drop)?))
    }

    pub(super) fn ensure_adopted(&self, agent: &AgentId) -> Result<()> {
        let sql = "SELECT 1 FROM agents WHERE id = ? AND NOT is_hosted";
        if self.guest.is_none() && self.db.prepare(sql)?.exists([agent])? {
            return Err(Error::Forbidden(format!(
                "`{agent}` was made on another machine, so any member may have written what it is told\n\
                 help: read its documents, memories and inbox, and then run `sb agent adopt {agent}`"
            )));
        }
        Ok(())
    }

    pub(super) fn agents(&self) -> Result<Vec<Agent>> {
        let sql = format!(
            "SELECT id, backend, created_at,
                EXISTS (SELECT 1 FROM documents WHERE agent = agents.id),
                (SELECT count(*) FROM deliveries JOIN letters ON letters.id = letter
                 WHERE recipient = agents.id AND status = 'unread' AND {CURRENT}),
                is_hosted
            FROM agents ORDER BY id"
        );
        self.select(&sql, [], |row| {
            Ok(Agent {
                id: row.get(0)?,
                backend: row.get(1)?,
                created_at: time(row.get(2)?),
                is_awakened: row.get(3)?,
                unread: row.get(4)?,
                is_hosted: row.get(5)?,
            })
        })
    }

    pub(super) fn documents(&self, agent: Option<&AgentId>) -> Result<Vec<Document>> {
        let sql = "SELECT kind, text, agent = '' FROM documents WHERE agent IN ('', ?)";
        let mut documents = self.select(sql, [agent], |row| {
            Ok(Document { kind: row.get(0)?, text: row.get(1)?, is_shared: row.get(2)? })
        })?;
        documents.sort_by_key(|document| (document.kind, !document.is_shared));
        Ok(documents)
    }

    pub(super) fn save_document(
        &self,
        agent: Option<&AgentId>,
        kind: DocumentKind,
        text: &str,
    ) -> Result<()> {
        within("the document", text, MAX_DOCUMENT)?;
        self.write_and_ring(|db| {
            agent.map_or(Ok(()), |agent| self.make_known(agent, None))?;
            let owner = agent.map_or("", AgentId::as_str);
            db.execute("DELETE FROM documents WHERE agent = ? AND kind = ?", params![owner, kind])?;
            if !text.trim().is_empty() {
                db.execute(
                    "INSERT INTO documents VALUES (?, ?, ?, ?)",
                    params![owner, kind, text, now()],
                )?;
            }
            Ok(())
        })
    }

    /// Within a write. With a backend, the agent is about to run on the caller's machine.
    pub(super) fn make_known(&self, agent: &AgentId, backend: Option<&str>) -> Result<()> {
        within("the backend's name", backend.unwrap_or_default(), Handle::MAX_LEN)?;
        let sql = "INSERT INTO agents VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT DO UPDATE SET backend = ?2 WHERE ?2 NOT NULL AND backend IS NOT ?2";
        Ok(self.db.execute(sql, params![agent, backend, now(), self.guest.is_none()]).map(drop)?)
    }
}

impl AgentId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for AgentId {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let id = name.trim().to_lowercase();
        let is_sound = id.len() <= Handle::MAX_LEN
            && id.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            && id.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
            && !id.contains("..");
        is_sound.then_some(Self(id)).ok_or_else(|| {
            Error::Invalid(format!(
                "{name:?} cannot name an agent\nhelp: use up to {} letters, digits, `.`, `_` and `-`, starting with a letter or digit",
                Handle::MAX_LEN
            ))
        })
    }
}

impl TryFrom<String> for AgentId {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl ToSql for AgentId {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

impl FromSql for AgentId {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        String::column_result(value).map(Self)
    }
}
