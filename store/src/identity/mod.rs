//! What an agent keeps from one session to the next: who it is, its mail and its memories.
//!
//! One SQLite database serves all of a user's projects. Any number of processes may open it, and
//! a change is on disk when its call returns.

mod agents;
mod inbox;
mod memory;
mod sessions;
mod threads;
mod turns;

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Row, Transaction, TransactionBehavior};

pub use agents::{Agent, AgentId, Document, DocumentKind};
pub use inbox::{Draft, Letter, LetterKind, Priority, Receipt, Sender, Status, Wake};
pub use memory::{Entry, Memory, Origin, Query, Salience, Vector};
pub use sessions::{Host, NewSession, Session, SessionState};
pub use turns::{Opener, Reminders};

use crate::file::{self, Doing};

/// Touched after each change to mail or sessions, for those who wait on the directory.
pub const BELL: &str = "bell";
const DATABASE: &str = "identity.db";
/// Each takes the schema from the version that is its index to the next.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

pub struct Store {
    db: Connection,
    dir: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// With a line of help.
    #[error("{0}")]
    Invalid(String),
    /// With a line of help.
    #[error("{0}")]
    NotFound(String),
    #[error("{} was written by a later nbs\nhelp: upgrade this one", .0.display())]
    TooNew(PathBuf),
    #[error("cannot use the identity store")]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    File(#[from] file::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Store {
    /// Makes it if need be.
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(DATABASE);
        if !path.exists() {
            create(dir, &path)?;
        }
        let db = Connection::open(&path)?;
        db.busy_timeout(LOCK_PATIENCE)?;
        db.pragma_update(None, "synchronous", "FULL")?;
        // Most of our processes make one call, and would each pay for a checkpoint.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let store = Self { db, dir: dir.into() };
        store.migrate()?;
        store.shorten_log()?;
        Ok(store)
    }

    /// The first fault that SQLite finds in the database, if it finds any.
    pub fn damage(&self) -> Result<Option<String>> {
        let verdict: String = self.db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        Ok((verdict != "ok").then_some(verdict))
    }

    fn migrate(&self) -> Result<()> {
        let version = || self.db.pragma_query_value(None, "user_version", |row| row.get(0));
        let version = || version().map(|it: u32| it as usize);
        if version()? == MIGRATIONS.len() {
            return Ok(());
        }
        self.write(|db| {
            let pending = MIGRATIONS.get(version()?..);
            let pending = pending.ok_or_else(|| Error::TooNew(self.dir.join(DATABASE)))?;
            pending.iter().try_for_each(|migration| db.execute_batch(migration))?;
            Ok(db.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?)
        })
    }

    /// A process that is alone with the database reads the whole log when it opens it.
    fn shorten_log(&self) -> Result<()> {
        const LONG: u64 = 512 << 10;
        let log = file::with_suffix(&self.dir.join(DATABASE), "-wal");
        if log.metadata().is_ok_and(|log| log.len() > LONG) {
            // If others are at work, or the disk is full, a later one does it.
            self.db.busy_timeout(Duration::ZERO)?;
            let _ = self.db.pragma_update(None, "wal_checkpoint", "TRUNCATE");
            self.db.busy_timeout(LOCK_PATIENCE)?;
        }
        Ok(())
    }

    /// All of the change or none. It takes the write lock first, so it waits and never deadlocks.
    fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        let result = change(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    /// As [`write`](Self::write), for a change that someone may be waiting for.
    fn write_and_ring<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let (result, bell) = (self.write(change)?, self.dir.join(BELL));
        // In place, which needs no room on the disk. The change stands even if nobody hears.
        let _ = file::private().open(bell).and_then(|mut it| std::io::Write::write(&mut it, b"\n"));
        Ok(result)
    }

    fn select<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.db.prepare(sql)?.query_map(parameters, read)?.collect::<rusqlite::Result<_>>()?)
    }
}

/// Under another name, since a switch to WAL does not wait for a rival's.
fn create(dir: &Path, path: &Path) -> Result<()> {
    file::create_dirs(dir).doing("create", dir)?;
    let new = file::with_suffix(path, format!(".{}.tmp", uuid::Uuid::new_v4()));
    // SQLite gives its other files this one's mode.
    file::private().open(&new).doing("create", path)?;
    Connection::open(&new)?.pragma_update(None, "journal_mode", "WAL")?;
    let linked = std::fs::hard_link(&new, path).and_then(|()| file::sync_directory_of(path));
    file::remove(&new)?;
    if !path.exists() {
        linked.doing("create", path)?;
    }
    Ok(())
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

fn time(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}

/// Refuses a text that is past its limit.
fn within(what: &str, text: &str, limit: usize) -> Result<()> {
    match text.len() {
        length if length > limit => Err(Error::Invalid(format!(
            "{what} has {length} bytes, and may have {limit}\nhelp: shorten it, or name a file that has the rest"
        ))),
        _ => Ok(()),
    }
}

/// An enum whose variants are stored, parsed, shown and serialised as these words.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$inner:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub enum $name { $($(#[$inner])* #[serde(rename = $word)] $variant),+ }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),+];

            pub fn as_str(self) -> &'static str {
                Self::WORDS[self as usize]
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::identity::Error;

            fn from_str(word: &str) -> $crate::identity::Result<Self> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::identity::Error::Invalid(format!(
                        "{word:?} is not known here\nhelp: choose from {}", Self::WORDS.join(", ")
                    ))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl rusqlite::ToSql for $name {
            fn to_sql(&self, to: rusqlite::types::Assign) -> rusqlite::Result<()> {
                self.as_str().to_sql(to)
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef) -> rusqlite::types::FromSqlResult<Self> {
                value.as_str()?.parse().map_err(rusqlite::types::FromSqlError::other)
            }
        }
    };
}
use words;
