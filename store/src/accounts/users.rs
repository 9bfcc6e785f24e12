//! The people who have an account.

use std::fmt;
use std::str::FromStr;

use rusqlite::{OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};

use super::{Accounts, Call, Caller, Error, Need, Result, Role, WorkspaceId};
use crate::identity::AgentId;

/// The user whose files these are, and who therefore owns every workspace.
pub(super) const HOST: i64 = 1;
const MAX_NAME: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub id: i64,
    /// What they post and write under. No two have the same.
    pub name: AgentId,
    /// As their inviter gave it. Nothing verifies it.
    pub email: Option<Email>,
}

/// In lower case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Email(pub(super) String);

#[derive(Serialize, Deserialize)]
pub struct WhoAmI;

impl Call for WhoAmI {
    const NEED: Need = Need::Credential;
    const WRITES: bool = false;
    type Reply = User;

    fn perform(self, _: &Accounts, caller: &Caller) -> Result<User> {
        Ok(caller.user.clone())
    }
}

impl Accounts {
    /// The host's user, at their own terminal.
    pub fn host(&self) -> Result<Caller> {
        Ok(Caller { user: self.user(HOST)?, token: None, workspace: None })
    }

    /// By name or email.
    pub fn user_called(&self, name: &str) -> Result<Option<User>> {
        let sql = "SELECT id, name, email FROM users WHERE ? IN (name, email)";
        Ok(self.db.query_row(sql, [name.trim().to_lowercase()], User::read).optional()?)
    }

    pub fn names_other_than(&self, user: &User) -> Result<Vec<AgentId>> {
        Ok(self.db.select("SELECT name FROM users WHERE id <> ?", [user.id], |row| row.get(0))?)
    }

    pub(super) fn user(&self, id: i64) -> Result<User> {
        Ok(self.db.query_row("SELECT id, name, email FROM users WHERE id = ?", [id], User::read)?)
    }

    pub(super) fn enrol_host(&self, login: &str) -> Result<()> {
        let is_enrolled = || self.db.prepare("SELECT 1 FROM users")?.exists([]);
        if is_enrolled()? {
            return Ok(());
        }
        self.write(|| {
            if !is_enrolled()? {
                let host = self.enrol(if login.is_empty() { "operator" } else { login }, None)?;
                self.join(&WorkspaceId::personal(), host.id, Role::Owner)?;
            }
            Ok(())
        })
    }

    /// Under the nearest name that is sound and free.
    pub(super) fn enrol(&self, wish: &str, email: Option<&Email>) -> Result<User> {
        let stem = super::workspaces::slug_of(wish, MAX_NAME).unwrap_or_else(|| "guest".into());
        let mut name = stem.clone();
        for number in 2.. {
            if self.user_called(&name)?.is_none() {
                break;
            }
            name = format!("{stem}-{number}");
        }
        let email = email.map(Email::as_str);
        self.db.execute("INSERT INTO users (name, email) VALUES (?, ?)", params![name, email])?;
        self.user(self.db.last_insert_rowid())
    }
}

impl User {
    pub fn is_host(&self) -> bool {
        self.id == HOST
    }

    pub(super) fn read(row: &Row) -> rusqlite::Result<Self> {
        let email: Option<String> = row.get(2)?;
        Ok(Self { id: row.get(0)?, name: row.get(1)?, email: email.map(Email) })
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.name)?;
        self.email.iter().try_for_each(|email| write!(f, " ({email})"))
    }
}

impl Email {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn mailbox(&self) -> &str {
        self.0.split('@').next().unwrap_or_default()
    }
}

impl FromStr for Email {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_allowed = |c: char| c.is_alphanumeric() || "!#$%&'*+-/=?^_`{|}~.".contains(c);
        let is_part = |part: &str| !part.is_empty() && part.chars().all(is_allowed);
        let email = text.trim().to_lowercase();
        match email.split_once('@') {
            Some((mailbox, domain)) if is_part(mailbox) && is_part(domain) && email.len() < 255 => {
                Ok(Self(email))
            }
            _ => Err(Error::Invalid("that is no email address\nhelp: write NAME@DOMAIN".into())),
        }
    }
}

impl TryFrom<String> for Email {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Email {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}
