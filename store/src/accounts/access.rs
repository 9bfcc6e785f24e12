//! Who may do what.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Accounts, Error, Grant, Membership, Result, Token, User, WorkspaceId};
use crate::identity::words;

words! {
    /// Each may do all that those before it may.
    Role {
        Viewer = "viewer",
        Member = "member",
        Admin = "admin",
        Owner = "owner",
    }
}

/// What a route or a call asks of its caller.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// It is a way to sign in.
    Nothing,
    Credential,
    /// A person's credential, so that a program's token can make nothing that outlives it.
    Person,
    /// To use what a workspace holds. In one that is archived, all are viewers.
    Role(Role),
    /// To manage a workspace, in person.
    Manager(Role),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    pub user: User,
    /// The host's user needs none at their own terminal.
    pub token: Option<Token>,
    /// The id or slug that was asked for.
    pub workspace: Option<String>,
}

/// What a caller may do, and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub user: User,
    pub workspace: WorkspaceId,
    pub role: Role,
}

impl Accounts {
    /// Gives the access if the need is for a role.
    pub fn authorize(&self, caller: &Caller, need: Need) -> Result<Option<Access>> {
        if matches!(need, Need::Person | Need::Manager(_)) && caller.grant().is_some() {
            return Err(Error::Forbidden(
                "a program's token cannot do this\nhelp: sign in with `sb auth login`".into(),
            ));
        }
        let (Need::Role(needed) | Need::Manager(needed)) = need else { return Ok(None) };
        let Membership { workspace, role } = self.membership(caller)?;
        let mut access =
            Access { user: caller.user.clone(), workspace: workspace.id.clone(), role };
        access.require(needed)?;
        if workspace.is_archived && matches!(need, Need::Role(_)) {
            access.role = Role::Viewer;
            access.require(needed).or_else(|_| workspace.require_live())?;
        }
        Ok(Some(access))
    }

    /// In the workspace that was asked for, or else the first joined that is not archived.
    pub(super) fn membership(&self, caller: &Caller) -> Result<Membership> {
        let mut all = self.memberships(caller)?.into_iter();
        let found = match &caller.workspace {
            Some(name) => all.find(|it| it.workspace.is_called(name)),
            None => all.min_by_key(|it| it.workspace.is_archived),
        };
        // The same words whether or not there is such a workspace.
        found.ok_or_else(|| {
            let name = caller.workspace.as_ref().map(|name| format!(" called {name:.80?}"));
            Error::Forbidden(format!(
                "you are in no workspace{}\nhelp: `sb workspace list --all` shows yours",
                name.unwrap_or_default()
            ))
        })
    }
}

impl Access {
    pub fn require(&self, needed: Role) -> Result<()> {
        self.role.require(needed)
    }
}

impl Role {
    pub fn require(self, needed: Self) -> Result<()> {
        if self < needed {
            return Err(Error::Forbidden(format!(
                "this needs the role {needed}, and yours is {self}\nhelp: ask an owner of the workspace"
            )));
        }
        Ok(())
    }
}

impl Caller {
    /// The bounds of a program's token.
    pub fn grant(&self) -> Option<&Grant> {
        self.token.as_ref()?.grant.as_ref()
    }

    pub fn in_workspace(self, name: impl Into<String>) -> Self {
        Self { workspace: Some(name.into()), ..self }
    }
}

impl From<Role> for Need {
    fn from(role: Role) -> Self {
        Self::Role(role)
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("nothing"),
            Self::Credential => f.write_str("any credential"),
            Self::Person => f.write_str("any person"),
            Self::Role(role) => write!(f, "{role}"),
            Self::Manager(role) => write!(f, "{role}, in person"),
        }
    }
}
