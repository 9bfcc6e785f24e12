//! What agents remember. A memory is one agent's own, or shared by all.

mod search;
mod vectors;

use std::collections::HashSet;

use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, Row, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use search::Query;
pub use vectors::Vector;

use super::{AgentId, Error, Local, Result, now, time, within, words};

const MAX_CONTENT: usize = 64 << 10;
const MAX_METADATA: usize = 8 << 10;
const MAX_SUMMARY: usize = 2000;
const MAX_TOPIC: usize = 200;
const MAX_TOPICS: usize = 32;

words! {
    #[derive(Default)]
    Salience {
        Low = "low",
        #[default]
        Medium = "medium",
        High = "high",
        Critical = "critical",
    }
}

words! {
    #[derive(Default)]
    Origin {
        #[default]
        Observation = "observation",
        Conversation = "conversation",
        UserStated = "user_stated",
        Inferred = "inferred",
        Session = "session",
    }
}

/// A memory apart from its place in a store. It is also a line of an export.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Entry {
    pub content: String,
    pub summary: Option<String>,
    pub topic_key: Option<String>,
    pub topic_summary: Option<String>,
    pub topics: Vec<String>,
    pub metadata: Option<Map<String, Value>>,
    pub salience: Salience,
    pub source: Origin,
    /// Its only reader. With none it is shared.
    pub agent_id: Option<AgentId>,
    /// `None` is the user.
    pub author: Option<AgentId>,
    /// The present, if it is not given.
    pub created_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    pub id: i64,
    #[serde(flatten)]
    pub entry: Entry,
}

impl Entry {
    pub fn check(&self) -> Result<()> {
        if self.content.trim().is_empty() {
            return Err(Error::Invalid("the memory is empty\nhelp: give it content".into()));
        }
        if self.all_topics().len() > MAX_TOPICS {
            return Err(Error::Invalid(format!(
                "a memory may have {MAX_TOPICS} topics\nhelp: leave some out"
            )));
        }
        within("the memory", &self.content, MAX_CONTENT)?;
        within("the metadata", &json(&self.metadata), MAX_METADATA)?;
        for summary in self.summary.iter().chain(&self.topic_summary) {
            within("the summary", summary, MAX_SUMMARY)?;
        }
        self.all_topics().iter().try_for_each(|topic| within("the topic", topic, MAX_TOPIC))
    }

    fn all_topics(&self) -> Vec<&String> {
        let key = self.topic_key.iter().filter(|key| !self.topics.contains(key));
        key.chain(&self.topics).collect()
    }
}

impl Local {
    pub fn remember(&self, entry: &Entry) -> Result<i64> {
        self.write(|db| self.insert(db, entry))
    }

    pub fn import_memories(&self, entries: &[Entry]) -> Result<usize> {
        self.write(|db| {
            let sql = "SELECT agent, content, created_at FROM memories";
            let known = self.select(sql, [], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
            let mut known: HashSet<(Option<AgentId>, String, Option<i64>)> =
                known.into_iter().collect();
            // An entry with no date is the same as one of any date.
            known.extend(known.clone().into_iter().map(|(agent, text, _)| (agent, text, None)));
            let mut new = entries.iter().filter(|entry| {
                let date = entry.created_at.map(Timestamp::as_millisecond);
                known.insert((entry.agent_id.clone(), entry.content.clone(), date))
            });
            new.try_fold(0, |count, entry| self.insert(db, entry).map(|_| count + 1))
        })
    }

    pub fn forget(&self, id: i64, agent: Option<&AgentId>) -> Result<()> {
        self.write(|db| {
            let sql = "SELECT 1 FROM memories WHERE id = ? AND (agent IS NULL OR agent = ?)";
            if !db.prepare(sql)?.exists(params![id, agent])? {
                let whose = agent.map_or("is shared".into(), |it| format!("`{it}` can see"));
                return Err(Error::NotFound(format!(
                    "there is no memory {id} that {whose}\nhelp: `recall` gives each memory's id"
                )));
            }
            for sql in [
                "INSERT INTO memory_words (memory_words, rowid, content, summary, topics, topic_summary)
                 SELECT 'delete', id, content, summary, topics, topic_summary FROM memories WHERE id = ?",
                "INSERT INTO memory_keys (memory_keys, rowid, topic_key)
                 SELECT 'delete', id, topic_key FROM memories WHERE id = ?",
                "DELETE FROM memory_vectors WHERE memory = ?",
                "DELETE FROM memories WHERE id = ?",
            ] {
                db.execute(sql, [id])?;
            }
            Ok(())
        })
    }

    pub fn memories_after(&self, id: i64, limit: u32) -> Result<Vec<Memory>> {
        self.select(
            "SELECT * FROM memories WHERE id > ? ORDER BY id LIMIT ?",
            params![id, limit],
            read,
        )
    }

    /// The indexes are kept here, since a trigger would have FTS5 write a segment for every row.
    fn insert(&self, db: &Connection, entry: &Entry) -> Result<i64> {
        entry.check()?;
        let Entry { content, summary, topic_key, topic_summary, .. } = entry;
        let topics = json(&entry.all_topics());
        let (guest, member) = (self.person()?, self.member().filter(|_| entry.agent_id.is_none()));
        // What a guest writes neither passes for the user's, nor stays the newest for ever.
        let author = member.or(entry.author.as_ref()).or(guest.as_ref());
        let latest = if guest.is_some() { now() } else { i64::MAX };
        db.execute(
            "INSERT INTO memories VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                entry.agent_id,
                author,
                entry.salience,
                entry.source,
                entry.created_at.map_or_else(now, |it| it.as_millisecond().min(latest)),
                entry.expires_at.map(Timestamp::as_millisecond),
                topic_key,
                topics,
                topic_summary,
                summary,
                json(&entry.metadata),
                content,
                member.is_some(),
            ],
        )?;
        let id = db.last_insert_rowid();
        db.execute(
            "INSERT INTO memory_words (rowid, content, summary, topics, topic_summary)
         VALUES (?, ?, ?, ?, ?)",
            params![id, content, summary, topics, topic_summary],
        )?;
        db.execute(
            "INSERT INTO memory_keys (rowid, topic_key) VALUES (?, ?)",
            params![id, topic_key],
        )?;
        Ok(id)
    }
}

/// A row of `memories`, whole.
fn read(row: &Row) -> rusqlite::Result<Memory> {
    let entry = Entry {
        agent_id: row.get(1)?,
        author: row.get(2)?,
        salience: row.get(3)?,
        source: row.get(4)?,
        created_at: Some(time(row.get(5)?)),
        expires_at: row.get::<_, Option<i64>>(6)?.map(time),
        topic_key: row.get(7)?,
        topics: from_json(row, 8)?,
        topic_summary: row.get(9)?,
        summary: row.get(10)?,
        metadata: from_json(row, 11)?,
        content: row.get(12)?,
    };
    Ok(Memory { id: row.get(0)?, entry })
}

fn json(value: &impl Serialize) -> String {
    serde_json::json!(value).to_string()
}

fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
    })
}
