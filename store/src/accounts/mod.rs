//! People, the workspaces that they share, and the secrets by which a server knows them.
//!
//! Each thing that a person can ask for is a [`Call`], which follows the same rules whether it
//! comes from a command on the host or over HTTP. What a workspace holds is not here: each has an
//! identity store of its own.

mod access;
mod links;
mod members;
mod secret;
mod tokens;
mod users;
mod workspaces;

use std::path::Path;

use rusqlite::OptionalExtension;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use access::{Access, Caller, Need, Role};
pub use links::{Invite, Link, NewSignInLink, Offer};
pub use members::{ChangeRole, Leave, ListMembers, Member, RemoveMember};
pub use secret::Secret;
pub use tokens::{Bearer, Grant, Issued, ListTokens, NewToken, RevokeToken, SignOut, Token};
pub use users::{Email, User, WhoAmI};
pub use workspaces::{Archive, Create, Kind, ListWorkspaces, Membership, Workspace, WorkspaceId};

pub use crate::database::BELL;
use crate::database::{Database, OpenError};

/// Where a server is, until one has said otherwise.
pub const DEFAULT_ORIGIN: &str = "http://localhost:3001";
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

pub struct Accounts {
    db: Database,
}

/// Each message has a line of help.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error("cannot open the accounts")]
    Open(#[from] OpenError),
    #[error("cannot use the accounts")]
    Database(#[from] rusqlite::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

pub trait Call: Serialize + DeserializeOwned + Send + 'static {
    const NEED: Need;
    const WRITES: bool = true;
    type Reply: Serialize + DeserializeOwned + Send;

    /// For [`Accounts::answer`], which has checked the need and begun a transaction.
    #[doc(hidden)]
    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<Self::Reply>;
}

impl Accounts {
    /// Makes it if need be, with the host's user named after this login.
    pub fn open(dir: &Path, login: &str) -> Result<Self> {
        let accounts = Self { db: Database::open(dir.join("accounts.db"), MIGRATIONS)? };
        accounts.enrol_host(login)?;
        Ok(accounts)
    }

    pub fn answer<C: Call>(&self, caller: &Caller, call: C) -> Result<C::Reply> {
        let answer = || {
            self.authorize(caller, C::NEED)?;
            call.perform(self, caller)
        };
        if C::WRITES { self.write(answer) } else { answer() }
    }

    /// What links begin with.
    pub fn origin(&self) -> Result<String> {
        let sql = "SELECT value FROM settings WHERE name = 'origin'";
        let origin = self.db.query_row(sql, [], |row| row.get(0)).optional()?;
        Ok(origin.unwrap_or_else(|| DEFAULT_ORIGIN.into()))
    }

    pub fn set_origin(&self, origin: &str) -> Result<()> {
        self.db.execute("REPLACE INTO settings VALUES ('origin', ?)", [origin])?;
        Ok(())
    }

    /// The bell has a server look again at who may keep a stream open.
    fn write<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        self.db.write(|_| change()).inspect(|_| self.db.ring())
    }
}

/// A name or the like, trimmed.
fn one_line<'a>(what: &str, text: &'a str, limit: usize) -> Result<&'a str> {
    let text = text.trim();
    if text.is_empty() || text.chars().count() > limit || text.contains(char::is_control) {
        return Err(Error::Invalid(format!(
            "that will not do as {what}\nhelp: give one line of 1 to {limit} characters"
        )));
    }
    Ok(text)
}
