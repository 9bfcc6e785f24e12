//! Reminders. Each is a letter from the start, which no reader sees before it is due. So nothing
//! has to be running to deliver it, and it cannot come twice.

use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{AgentId, Draft, Error, LetterKind, Local, Result, Sender, now, time, within};

const MAX_CONTENT: usize = 4 << 10;
const MAX_PENDING: u32 = 1000;
/// How far the caller's clock may be behind ours.
const SKEW: SignedDuration = SignedDuration::from_mins(1);
/// An agent could otherwise wake itself as fast as it can answer.
const LEAST_OWN_WAIT: SignedDuration = SignedDuration::from_mins(1);
/// Those that are not due at `?1`, as the agent `?2` sees them.
const PENDING: &str = "letters JOIN deliveries ON letter = id
    WHERE due_at > ?1 AND (?2 IS NULL OR ?2 IN (sender, recipient))";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reminder {
    /// That of its letter.
    pub id: i64,
    pub sender: AgentId,
    pub recipient: AgentId,
    pub due_at: Timestamp,
    pub content: String,
}

impl Local {
    pub(super) fn remind(
        &self,
        from: &Sender,
        to: &AgentId,
        at: Timestamp,
        content: &str,
    ) -> Result<Reminder> {
        within("the reminder", content, MAX_CONTENT)?;
        let present = Timestamp::now();
        if at < present - SKEW {
            return Err(Error::Invalid(format!("{at:.0} has passed\nhelp: give a later time")));
        }
        let soonest = if from.agent() == Some(to) { present + LEAST_OWN_WAIT } else { present };
        let (due_at, sender) = (at.max(soonest), self.signature(from).clone());
        let draft = Draft {
            to: vec![to.clone()],
            subject: Some("Reminder".into()),
            content: content.into(),
            kind: LetterKind::Notification,
            ..Draft::default()
        };
        self.write_and_ring(|db| {
            let pending = "SELECT count(*) FROM letters WHERE due_at > ?";
            if db.query_one(pending, [now()], |row| row.get::<_, u32>(0))? >= MAX_PENDING {
                return Err(Error::Invalid(format!(
                    "a workspace may have {MAX_PENDING} reminders waiting\nhelp: cancel some"
                )));
            }
            let id = self.post(from, &draft)?.id;
            let sql = "UPDATE letters SET sent_at = ?1, due_at = ?1 WHERE id = ?2";
            db.execute(sql, [due_at.as_millisecond(), id])?;
            let sql = "UPDATE deliveries SET wakes = 1 WHERE recipient = ? AND letter = ?";
            db.execute(sql, params![to, id])?;
            Ok(Reminder { id, sender, recipient: to.clone(), due_at, content: content.into() })
        })
    }

    pub(super) fn reminders(&self, agent: Option<&AgentId>) -> Result<Vec<Reminder>> {
        let sql =
            format!("SELECT id, sender, recipient, due_at, content FROM {PENDING} ORDER BY due_at");
        self.select(&sql, params![now(), agent], |row| {
            Ok(Reminder {
                id: row.get(0)?,
                sender: row.get(1)?,
                recipient: row.get(2)?,
                due_at: time(row.get(3)?),
                content: row.get(4)?,
            })
        })
    }

    pub(super) fn cancel_reminder(&self, id: i64, by: Option<&AgentId>) -> Result<()> {
        self.write_and_ring(|db| {
            let sql = format!("SELECT 1 FROM {PENDING} AND id = ?3");
            if !db.prepare(&sql)?.exists(params![now(), by, id])? {
                return Err(Error::NotFound(format!(
                    "no reminder {id} is waiting\nhelp: `sb reminder list` shows those that are"
                )));
            }
            db.execute("DELETE FROM deliveries WHERE letter = ?", [id])?;
            Ok(db.execute("DELETE FROM letters WHERE id = ?", [id]).map(drop)?)
        })
    }

    pub(super) fn next_due(&self) -> Result<Option<Timestamp>> {
        let sql = "SELECT min(due_at) FROM letters WHERE due_at > ?";
        Ok(self.db.query_one(sql, [now()], |row| row.get::<_, Option<i64>>(0))?.map(time))
    }
}
