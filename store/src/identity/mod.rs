//! What an agent keeps from one session to the next: who it is, its mail and its memories.
//!
//! One SQLite database serves all of a workspace's projects. Any number of processes may open it,
//! other machines reach it through the server, and a change is on disk when its call returns.

mod agents;
mod calls;
mod guest;
mod inbox;
mod memory;
mod papers;
mod reminders;
mod sessions;
mod threads;
mod turns;

use std::path::Path;

use rusqlite::{Connection, Row};
use serde_json::Value;

pub use agents::{Agent, AgentId, Document, DocumentKind};
pub use guest::Guest;
pub use inbox::{
    Draft, Letter, LetterKind, Priority, Receipt, Sender, Status, Wake, check_thread_key,
};
pub use memory::{Entry, Memory, Origin, Query, Salience, Vector};
pub use papers::{Paper, PaperLabel};
pub use reminders::Reminder;
pub use sessions::{Host, NewSession, Session, SessionState};
pub use turns::{Opener, Reminders};

pub use crate::database::BELL;
use crate::database::{Database, OpenError, now, time};
use crate::file;

const DATABASE: &str = "identity.db";
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

/// The same calls, which `calls.rs` lists, wherever the database is.
pub struct Store(Place);

/// Carries a call to the [`Store::answer`] of another machine.
pub trait Wire: Send {
    fn call(&self, name: &str, arguments: &Value) -> Result<Value>;
}

enum Place {
    Here(Box<Local>),
    Afar(Box<dyn Wire>),
}

struct Local {
    db: Database,
    /// `None` for the user whose files these are.
    guest: Option<Guest>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// With a line of help.
    #[error("{0}")]
    Invalid(String),
    /// With a line of help.
    #[error("{0}")]
    NotFound(String),
    /// With a line of help.
    #[error("{0}")]
    Forbidden(String),
    /// The server did not answer, or not as it should. With a line of help.
    #[error("{0}")]
    Unreachable(String),
    #[error("cannot open the identity store")]
    Open(#[from] OpenError),
    #[error("cannot use the identity store")]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    File(#[from] file::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Store {
    /// Makes it if need be.
    pub fn open(dir: &Path) -> Result<Self> {
        Ok(Self(Place::Here(Local::open(dir, None)?.into())))
    }

    /// As [`open`](Self::open), with each call held to the guest's role.
    pub fn visit(dir: &Path, guest: Guest) -> Result<Self> {
        Ok(Self(Place::Here(Local::open(dir, Some(guest))?.into())))
    }

    pub fn remote(wire: impl Wire + 'static) -> Self {
        Self(Place::Afar(Box::new(wire)))
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.0, Place::Afar(_))
    }

    /// The first fault that SQLite finds in the database, if it finds any.
    pub fn damage(dir: &Path) -> Result<Option<String>> {
        let Local { db, .. } = Local::open(dir, None)?;
        let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        Ok((verdict != "ok").then_some(verdict))
    }
}

impl Local {
    fn open(dir: &Path, guest: Option<Guest>) -> Result<Self> {
        Ok(Self { db: Database::open(dir.join(DATABASE), MIGRATIONS)?, guest })
    }

    fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.db.write(change)
    }

    /// As [`write`](Self::write), for a change that someone may be waiting for.
    fn write_and_ring<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.write(change).inspect(|_| self.db.ring())
    }

    fn select<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.db.select(sql, parameters, read)?)
    }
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
pub(crate) use words;
