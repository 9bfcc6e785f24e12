//! Workspaces: making, listing and archiving them.

use std::fmt;
use std::str::FromStr;

use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{OptionalExtension, Row, ToSql, params};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::users::HOST;
use super::{Accounts, Call, Caller, Error, Need, Result, Role, one_line};
use crate::identity::{self, words};

const PERSONAL: &str = "personal";
const MAX_SLUG: usize = 48;
const MAX_WORKSPACES: u32 = 1000;
const COLUMNS: &str = "id, slug, name, kind, description, is_archived";

/// `personal` or a UUID, and so safe in a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct WorkspaceId(String);

words! {
    Kind {
        Personal = "personal",
        Team = "team",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workspace {
    pub id: WorkspaceId,
    pub slug: String,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub description: Option<String>,
    #[serde(rename = "archived")]
    pub is_archived: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Membership {
    #[serde(flatten)]
    pub workspace: Workspace,
    pub role: Role,
}

/// The caller's, in the order of joining.
#[derive(Serialize, Deserialize)]
pub struct ListWorkspaces;

#[derive(Serialize, Deserialize)]
pub struct Create {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub description: Option<String>,
    pub slug: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Archive {
    pub archived: bool,
}

impl Call for ListWorkspaces {
    const NEED: Need = Need::Credential;
    const WRITES: bool = false;
    type Reply = Vec<Membership>;

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<Self::Reply> {
        accounts.memberships(caller)
    }
}

impl Call for Create {
    const NEED: Need = Need::Person;
    type Reply = Workspace;

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<Workspace> {
        // Its owner can invite strangers to the server, which only an admin could before.
        let live = accounts.memberships(caller)?.into_iter().filter(|it| !it.workspace.is_archived);
        live.map(|it| it.role).max().unwrap_or(Role::Viewer).require(Role::Admin)?;
        let name = one_line("a name", &self.name, 100)?;
        let description = self.description.as_deref().filter(|text| !text.is_empty());
        let description =
            description.map(|text| one_line("a description", text, 500)).transpose()?;
        let slug = accounts.free_slug(self.slug, name)?;
        let count = accounts.db.query_row("SELECT count(*) FROM workspaces", [], |row| row.get(0));
        if MAX_WORKSPACES <= count? {
            return Err(Error::Invalid(format!(
                "there are {MAX_WORKSPACES} workspaces already\nhelp: use one of those"
            )));
        }
        let id = WorkspaceId(Uuid::new_v4().to_string());
        let sql = format!("INSERT INTO workspaces ({COLUMNS}) VALUES (?, ?, ?, ?, ?, 0)");
        accounts.db.execute(&sql, params![id, slug, name, self.kind, description])?;
        accounts.join(&id, HOST, Role::Owner)?;
        accounts.join(&id, caller.user.id, Role::Owner)?;
        accounts.workspace(id.as_str())
    }
}

impl Call for Archive {
    const NEED: Need = Need::Manager(Role::Owner);
    type Reply = Workspace;

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<Workspace> {
        let id = accounts.membership(caller)?.workspace.id;
        if id.is_personal() && self.archived {
            return Err(Error::Invalid(
                "`personal` is what a machine falls back to, so it cannot be archived\nhelp: name another".into(),
            ));
        }
        let sql = "UPDATE workspaces SET is_archived = ? WHERE id = ?";
        accounts.db.execute(sql, params![self.archived, id])?;
        accounts.workspace(id.as_str())
    }
}

impl Accounts {
    /// By id or slug, whoever its members are.
    pub fn workspace(&self, name: &str) -> Result<Workspace> {
        let sql = format!("SELECT {COLUMNS} FROM workspaces WHERE ? IN (id, slug)");
        let found = self.db.query_row(&sql, [name], Workspace::read).optional()?;
        found.ok_or_else(|| Workspace::unknown(name))
    }

    /// A program's token has one at most, and no higher a role there than it was given.
    pub(super) fn memberships(&self, caller: &Caller) -> Result<Vec<Membership>> {
        let sql = format!(
            "SELECT {COLUMNS}, role FROM members JOIN workspaces ON id = workspace
             WHERE user = ? AND id = ifnull(?, id) ORDER BY members.rowid"
        );
        let only = caller.grant().map(|grant| &grant.workspace);
        let ceiling = caller.grant().map_or(Role::Owner, |grant| grant.role);
        Ok(self.db.select(&sql, params![caller.user.id, only], |row| {
            Ok(Membership { workspace: Workspace::read(row)?, role: ceiling.min(row.get(6)?) })
        })?)
    }

    fn free_slug(&self, given: Option<String>, name: &str) -> Result<String> {
        let slug = slug_of(given.as_deref().unwrap_or(name), MAX_SLUG)
            .filter(|slug| given.as_ref().is_none_or(|given| given == slug))
            .filter(|slug| Uuid::try_parse(slug).is_err())
            .ok_or_else(|| Error::Invalid(format!(
                "that makes no slug\nhelp: give --slug up to {MAX_SLUG} of a-z and 0-9, with `-` between words"
            )))?;
        match self.workspace(&slug) {
            Err(Error::NotFound(_)) => Ok(slug),
            Err(error) => Err(error),
            Ok(_) => Err(Error::Invalid(format!(
                "the slug `{slug}` is taken\nhelp: choose another with --slug"
            ))),
        }
    }
}

impl Workspace {
    pub fn is_called(&self, name: &str) -> bool {
        self.id.0 == name || self.slug == name
    }

    pub fn unknown(name: &str) -> Error {
        Error::NotFound(format!(
            "there is no workspace {name:.80?}\nhelp: `sb workspace list --all` shows yours"
        ))
    }

    pub fn require_live(&self) -> Result<()> {
        if self.is_archived {
            return Err(Error::Forbidden(format!(
                "`{0}` is archived\nhelp: an owner can run `sb workspace unarchive {0}`",
                self.slug
            )));
        }
        Ok(())
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            slug: row.get(1)?,
            name: row.get(2)?,
            kind: row.get(3)?,
            description: row.get(4)?,
            is_archived: row.get(5)?,
        })
    }
}

/// Its ASCII words, in lower case and joined by `-`, if it has any.
pub(super) fn slug_of(text: &str, limit: usize) -> Option<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    slug.truncate(limit);
    (!slug.is_empty()).then(|| slug.trim_end_matches('-').into())
}

impl WorkspaceId {
    /// The one that every home has.
    pub fn personal() -> Self {
        Self(PERSONAL.into())
    }

    pub fn is_personal(&self) -> bool {
        self.0 == PERSONAL
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for WorkspaceId {
    fn default() -> Self {
        Self::personal()
    }
}

impl FromStr for WorkspaceId {
    type Err = identity::Error;

    fn from_str(id: &str) -> identity::Result<Self> {
        match Uuid::try_parse(id) {
            Ok(uuid) => Ok(Self(uuid.to_string())),
            Err(_) if id == PERSONAL => Ok(Self::personal()),
            Err(_) => Err(identity::Error::Invalid(format!(
                "{id:.80?} is no workspace's id\nhelp: run `sb workspace use`, or set NBS_WORKSPACE to an id from `sb workspace list`"
            ))),
        }
    }
}

impl TryFrom<String> for WorkspaceId {
    type Error = identity::Error;

    fn try_from(id: String) -> identity::Result<Self> {
        id.parse()
    }
}

impl fmt::Display for WorkspaceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl ToSql for WorkspaceId {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

impl FromSql for WorkspaceId {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        String::column_result(value).map(Self)
    }
}
