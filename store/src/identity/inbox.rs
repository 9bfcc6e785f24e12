//! Letters between agents, which wait for as long as their recipients are away.
//!
//! A letter is *offered* to a session's turn, and *read* only when that turn has ended. Until then
//! it can be given again, so a crash loses none.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AgentId, Error, Local, Result, now, threads, time, within, words};

const MAX_RECIPIENTS: usize = 16;
const MAX_CONTENT: usize = 256 << 10;
const MAX_LABEL: usize = 256;
const MAX_METADATA: usize = 16 << 10;
const MAX_LISTED: u32 = 200;
/// The letters that are due, and have not expired.
pub(super) const CURRENT: &str = "ifnull(due_at <= round(unixepoch('subsec') * 1000), 1)
    AND ifnull(expires_at > unixepoch('subsec') * 1000, 1)";

words! {
    #[derive(Default)]
    Priority { Low = "low", #[default] Normal = "normal", High = "high", Urgent = "urgent" }
}

words! {
    #[derive(Default)]
    LetterKind {
        #[default]
        Message = "message",
        TaskRequest = "task_request",
        SessionResume = "session_resume",
        Notification = "notification",
        /// Only a person may send one.
        PermissionGrant = "permission_grant",
    }
}

words! {
    Status { Unread = "unread", Read = "read", Acknowledged = "acknowledged", Completed = "completed" }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sender {
    Agent(AgentId),
    /// By login name.
    Person(AgentId),
}

/// Whom a letter should start a turn for. The others get it with their next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wake {
    /// The recipients of a direct letter or a new thread. Of a reply, those whom it concerns.
    #[default]
    Usual,
    Nobody,
    Everyone,
    Only(Vec<AgentId>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Draft {
    /// A reply needs none. Those of a thread join it.
    pub to: Vec<AgentId>,
    pub thread: Option<String>,
    pub subject: Option<String>,
    pub content: String,
    pub kind: LetterKind,
    pub priority: Priority,
    pub metadata: Option<Value>,
    pub expires_at: Option<Timestamp>,
    pub wake: Wake,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub id: i64,
    pub recipients: BTreeSet<AgentId>,
    pub woken: BTreeSet<AgentId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Letter {
    pub id: i64,
    pub sender: AgentId,
    pub is_from_person: bool,
    /// That person is the one who reads the store, and so the user of an agent that is given it.
    pub is_from_user: bool,
    pub thread: Option<String>,
    pub subject: Option<String>,
    pub content: String,
    pub kind: LetterKind,
    pub priority: Priority,
    pub metadata: Option<Value>,
    pub sent_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// `None` if the reader is not a recipient.
    pub status: Option<Status>,
    pub wakes: bool,
}

impl Local {
    pub(super) fn send(&self, from: &Sender, draft: &Draft) -> Result<Receipt> {
        self.write_and_ring(|_| self.post(from, draft))
    }

    /// Within a write.
    pub(super) fn post(&self, from: &Sender, draft: &Draft) -> Result<Receipt> {
        draft.check(from)?;
        let (db, sender, is_from_person) = (&self.db, self.signature(from), from.agent().is_none());
        if !is_from_person {
            self.make_known(sender, None)?;
        }
        let mut others = draft.to.iter().filter(|recipient| *recipient != sender);
        others.try_for_each(|recipient| ensure_known(db, recipient))?;
        let (recipients, concerned) = match &draft.thread {
            Some(key) => threads::post_to(db, key, sender, draft)?,
            None => (BTreeSet::from_iter(draft.to.clone()), BTreeSet::from_iter(draft.to.clone())),
        };
        let mut woken = match &draft.wake {
            Wake::Usual => concerned,
            Wake::Nobody => BTreeSet::new(),
            Wake::Everyone => recipients.clone(),
            Wake::Only(agents) => agents.iter().cloned().collect(),
        };
        // An agent that woke itself could go on for ever.
        woken.retain(|agent| recipients.contains(agent) && (is_from_person || agent != sender));

        let Draft { thread, subject, content, kind, priority, .. } = draft;
        let metadata = draft.metadata.as_ref().map(Value::to_string);
        let expires_at = draft.expires_at.map(Timestamp::as_millisecond);
        db.execute(
            "INSERT INTO letters VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
            params![
                sender,
                is_from_person,
                thread,
                subject,
                content,
                kind,
                priority,
                metadata,
                now(),
                expires_at,
                self.visitor()
            ],
        )?;
        let id = db.last_insert_rowid();
        for recipient in &recipients {
            let sql = "INSERT INTO deliveries (recipient, letter, wakes) VALUES (?, ?, ?)";
            db.execute(sql, params![recipient, id, woken.contains(recipient)])?;
        }
        Ok(Receipt { id, recipients, woken })
    }

    pub(super) fn inbox(
        &self,
        agent: &AgentId,
        status: Option<Status>,
        limit: u32,
    ) -> Result<Vec<Letter>> {
        let sql = received("ifnull(status = ?2, 1) ORDER BY sent_at DESC, letter DESC LIMIT ?3");
        self.select(&sql, params![agent, status, limit.min(MAX_LISTED)], |row| {
            self.read_letter(row)
        })
    }

    pub(super) fn letter(&self, agent: &AgentId, id: i64) -> Result<Letter> {
        let found =
            self.select(&received("letter = ?2"), params![agent, id], |row| self.read_letter(row))?;
        found.into_iter().next().ok_or_else(|| no_letter(agent, id))
    }

    pub(super) fn thread(
        &self,
        key: &str,
        reader: Option<&AgentId>,
        limit: u32,
    ) -> Result<Vec<Letter>> {
        threads::ensure_exists(&self.db, key)?;
        let sql = format!(
            "SELECT * FROM letters LEFT JOIN deliveries ON letter = id AND recipient = ?1
             WHERE thread = ?2 AND {CURRENT} AND (?1 IS NULL OR recipient = ?1 OR sender = ?1)
             ORDER BY id DESC LIMIT ?3"
        );
        let mut letters =
            self.select(&sql, params![reader, key, limit.min(MAX_LISTED)], |row| {
                self.read_letter(row)
            })?;
        letters.reverse();
        Ok(letters)
    }

    pub(super) fn set_status(&self, agent: &AgentId, id: i64, status: Status) -> Result<()> {
        let sql = "UPDATE deliveries SET status = ?, offered_to = NULL WHERE recipient = ? AND letter = ?";
        self.write_and_ring(|db| match db.execute(sql, params![status, agent, id])? {
            0 => Err(no_letter(agent, id)),
            _ => Ok(()),
        })
    }

    pub(super) fn undelivered(&self, agent: &AgentId, session: &str) -> Result<Vec<Letter>> {
        let sql = received(
            "status = 'unread' AND offered_to IS NOT ?2
             ORDER BY wakes DESC, priority = 'urgent' DESC, priority = 'high' DESC, letter LIMIT ?3",
        );
        let mut letters =
            self.select(&sql, params![agent, session, MAX_LISTED], |row| self.read_letter(row))?;
        letters.sort_by_key(|letter| (std::cmp::Reverse(letter.priority), letter.id));
        Ok(letters)
    }

    pub(super) fn offer(&self, agent: &AgentId, session: &str, letters: &[i64]) -> Result<()> {
        self.write_and_ring(|db| offer(db, agent, session, letters))
    }

    pub(super) fn claim(
        &self,
        agent: &AgentId,
        session: &str,
        letters: &[i64],
        dead: &[String],
    ) -> Result<bool> {
        const FREE: &str = "SELECT 1 FROM deliveries LEFT JOIN sessions ON id = offered_to
            WHERE recipient = ? AND letter = ? AND status = 'unread'
            AND (state IS NOT 'running' OR id IN (SELECT value FROM json_each(?)))";
        let dead = Value::from(dead).to_string();
        self.write_and_ring(|db| {
            for id in letters {
                if !db.prepare(FREE)?.exists(params![agent, id, dead])? {
                    return Ok(false);
                }
            }
            // In the same write, as what an idle session has is free.
            let sql =
                "UPDATE sessions SET state = 'running' WHERE id = ? AND agent = ? AND machine IS ?";
            db.execute(sql, params![session, agent, self.machine()])?;
            offer(db, agent, session, letters).map(|()| true)
        })
    }

    pub(super) fn confirm(&self, agent: &AgentId, session: &str) -> Result<()> {
        self.settle(agent, session, Status::Read)
    }

    pub(super) fn rewind(&self, agent: &AgentId, session: &str) -> Result<()> {
        self.settle(agent, session, Status::Unread)
    }

    fn settle(&self, agent: &AgentId, session: &str, status: Status) -> Result<()> {
        const OFFERED: &str = "recipient = ?1 AND status = 'unread' AND offered_to = ?2";
        // Most turns have no letters, and need neither the lock nor the bell.
        if !self
            .db
            .prepare(&format!("SELECT 1 FROM deliveries WHERE {OFFERED}"))?
            .exists(params![agent, session])?
        {
            return Ok(());
        }
        let sql = format!("UPDATE deliveries SET status = ?3, offered_to = NULL WHERE {OFFERED}");
        self.write_and_ring(|db| Ok(db.execute(&sql, params![agent, session, status]).map(drop)?))
    }

    fn read_letter(&self, row: &Row) -> rusqlite::Result<Letter> {
        let metadata: Option<String> = row.get("metadata")?;
        let is_from_person = row.get("is_from_person")?;
        let guest: Option<AgentId> = row.get("guest")?;
        Ok(Letter {
            id: row.get("id")?,
            sender: row.get("sender")?,
            is_from_person,
            is_from_user: is_from_person && guest.as_ref() == self.visitor(),
            thread: row.get("thread")?,
            subject: row.get("subject")?,
            content: row.get("content")?,
            kind: row.get("kind")?,
            priority: row.get("priority")?,
            metadata: metadata.and_then(|text| serde_json::from_str(&text).ok()),
            sent_at: time(row.get("sent_at")?),
            expires_at: row.get::<_, Option<i64>>("expires_at")?.map(time),
            status: row.get("status")?,
            wakes: row.get::<_, Option<bool>>("wakes")?.unwrap_or(false),
        })
    }
}

impl Sender {
    pub fn agent(&self) -> Option<&AgentId> {
        match self {
            Self::Agent(agent) => Some(agent),
            Self::Person(_) => None,
        }
    }
}

impl Draft {
    fn check(&self, from: &Sender) -> Result<()> {
        within("the message", &self.content, MAX_CONTENT)?;
        within("the subject", self.subject.as_deref().unwrap_or_default(), MAX_LABEL)?;
        self.thread.as_deref().map(check_thread_key).transpose()?;
        within(
            "the metadata",
            &self.metadata.as_ref().map(Value::to_string).unwrap_or_default(),
            MAX_METADATA,
        )?;
        let fault = match (self.to.len(), &self.thread) {
            _ if self.content.trim().is_empty() => {
                "the message is empty\nhelp: give it some text".into()
            }
            (0, None) => {
                "the message has no recipient\nhelp: name an agent, or a thread to reply to".into()
            }
            (2.., None) => {
                "several recipients need a thread\nhelp: give it a key, such as pr:32".into()
            }
            (count, _) if count > MAX_RECIPIENTS => {
                format!(
                    "a message may have {MAX_RECIPIENTS} recipients\nhelp: use a team's chat for more"
                )
            }
            _ if self.kind == LetterKind::PermissionGrant && matches!(from, Sender::Agent(_)) => {
                "an agent may not grant a permission\nhelp: ask your user to".into()
            }
            _ if self.expires_at.is_some_and(|at| at <= Timestamp::now()) => {
                "the message has expired already\nhelp: give a time in the future".into()
            }
            _ => return Ok(()),
        };
        Err(Error::Invalid(fault))
    }
}

pub fn check_thread_key(key: &str) -> Result<()> {
    if key.trim().is_empty() {
        let text = "the thread's key is empty\nhelp: give one, such as pr:32";
        return Err(Error::Invalid(text.into()));
    }
    within("the thread's key", key, MAX_LABEL)
}

fn offer(db: &Connection, agent: &AgentId, session: &str, letters: &[i64]) -> Result<()> {
    let sql = "UPDATE deliveries SET offered_to = ? WHERE recipient = ? AND letter = ?";
    Ok(letters.iter().try_for_each(|id| db.execute(sql, params![session, agent, id]).map(drop))?)
}

/// Mail for a misspelt name would wait for ever.
fn ensure_known(db: &Connection, agent: &AgentId) -> Result<()> {
    let sql = "SELECT 1 FROM agents WHERE id = ?1 UNION SELECT 1 FROM letters WHERE sender = ?1";
    match db.prepare(sql)?.exists([agent])? {
        true => Ok(()),
        false => Err(Error::NotFound(format!(
            "there is no agent `{agent}`\nhelp: `sb agent list` shows those that are known"
        ))),
    }
}

/// The query for what came to the agent `?1`.
fn received(rest: &str) -> String {
    format!(
        "SELECT * FROM deliveries JOIN letters ON id = letter WHERE recipient = ?1 AND {CURRENT} AND {rest}"
    )
}

fn no_letter(agent: &AgentId, id: i64) -> Error {
    Error::NotFound(format!(
        "{agent} has no message {id}\nhelp: `sb agent inbox {agent}` lists them"
    ))
}
