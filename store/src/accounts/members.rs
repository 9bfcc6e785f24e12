//! Who is in a workspace. Nobody gives, changes or takes away a role above their own.

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{
    Accounts, Call, Caller, Email, Error, Membership, Need, Result, Role, User, WorkspaceId,
};
use crate::database::{now, time};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Member {
    Joined {
        #[serde(flatten)]
        user: User,
        role: Role,
    },
    Invited {
        email: Email,
        role: Role,
        expires_at: Timestamp,
    },
}

/// With the open invitations, for an admin.
#[derive(Serialize, Deserialize)]
pub struct ListMembers;

#[derive(Serialize, Deserialize)]
pub struct ChangeRole {
    /// A name or an email.
    pub member: String,
    pub role: Role,
}

/// Or withdraws an invitation.
#[derive(Serialize, Deserialize)]
pub struct RemoveMember {
    pub member: String,
}

#[derive(Serialize, Deserialize)]
pub struct Leave;

impl Call for ListMembers {
    const NEED: Need = Need::Role(Role::Viewer);
    const WRITES: bool = false;
    type Reply = Vec<Member>;

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<Vec<Member>> {
        let Membership { workspace, role } = accounts.membership(caller)?;
        let mut members = accounts.members(&workspace.id)?;
        members.retain(|member| role >= Role::Admin || matches!(member, Member::Joined { .. }));
        Ok(members)
    }
}

impl Call for ChangeRole {
    const NEED: Need = Need::Manager(Role::Admin);
    type Reply = ();

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<()> {
        let own = accounts.membership(caller)?;
        own.role.require(self.role)?;
        match accounts.subordinate(&own, &self.member)? {
            Member::Joined { role, .. } if role == self.role => Ok(()),
            Member::Joined { user, .. } => {
                spare_host(&user)?;
                accounts.join(&own.workspace.id, user.id, self.role)
            }
            Member::Invited { email, .. } => Err(Error::Invalid(format!(
                "{email} has not joined yet\nhelp: invite them again, with --role"
            ))),
        }
    }
}

impl Call for RemoveMember {
    const NEED: Need = Need::Manager(Role::Admin);
    type Reply = ();

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<()> {
        let own = accounts.membership(caller)?;
        match accounts.subordinate(&own, &self.member)? {
            Member::Joined { user, .. } => accounts.dismiss(&own.workspace.id, &user),
            Member::Invited { email, .. } => {
                let sql = "DELETE FROM links WHERE workspace = ? AND email = ?";
                accounts.db.execute(sql, params![own.workspace.id, email.as_str()])?;
                Ok(())
            }
        }
    }
}

impl Call for Leave {
    const NEED: Need = Need::Manager(Role::Viewer);
    type Reply = ();

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<()> {
        accounts.dismiss(&accounts.membership(caller)?.workspace.id, &caller.user)
    }
}

impl Accounts {
    /// Or changes their role, which withdraws the invitations that they could no longer make.
    pub(super) fn join(&self, workspace: &WorkspaceId, user: i64, role: Role) -> Result<()> {
        let sql = "INSERT INTO members VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET role = ?3";
        self.db.execute(sql, params![workspace, user, role])?;
        let sql = "DELETE FROM links WHERE workspace = ?1 AND user = ?2
            AND ?3 != 'owner' AND (?3 != 'admin' OR role = 'owner')";
        self.db.execute(sql, params![workspace, user, role])?;
        Ok(())
    }

    pub(super) fn member(&self, workspace: &WorkspaceId, name: &str) -> Result<Option<Member>> {
        let name = name.trim().to_lowercase();
        Ok(self.members(workspace)?.into_iter().find(|member| member.is_called(&name)))
    }

    fn members(&self, workspace: &WorkspaceId) -> Result<Vec<Member>> {
        let sql = "SELECT id, name, email, role FROM members JOIN users ON id = user
            WHERE workspace = ? ORDER BY members.rowid";
        let mut members = self.db.select(sql, [workspace], |row| {
            Ok(Member::Joined { user: User::read(row)?, role: row.get(3)? })
        })?;
        let sql =
            "SELECT email, role, expires_at FROM links WHERE workspace = ? AND expires_at > ?";
        members.extend(self.db.select(sql, params![workspace, now()], |row| {
            let (email, expires_at) = (Email(row.get(0)?), time(row.get(2)?));
            Ok(Member::Invited { email, role: row.get(1)?, expires_at })
        })?);
        Ok(members)
    }

    /// One whose role is no higher than the caller's own.
    fn subordinate(&self, own: &Membership, name: &str) -> Result<Member> {
        let member = self.member(&own.workspace.id, name)?.ok_or_else(|| {
            Error::NotFound(format!(
                "{name:.80?} is not in `{0}`\nhelp: `sb workspace members {0}` shows who is",
                own.workspace.slug
            ))
        })?;
        own.role.require(member.role())?;
        Ok(member)
    }

    /// Their programs' tokens and their invitations go too, lest a return revive them.
    fn dismiss(&self, workspace: &WorkspaceId, user: &User) -> Result<()> {
        spare_host(user)?;
        for table in ["members", "tokens", "links"] {
            let sql = format!("DELETE FROM {table} WHERE workspace = ? AND user = ?");
            self.db.execute(&sql, params![workspace, user.id])?;
        }
        Ok(())
    }
}

impl Member {
    pub fn role(&self) -> Role {
        let (Self::Joined { role, .. } | Self::Invited { role, .. }) = self;
        *role
    }

    fn is_called(&self, name: &str) -> bool {
        let is_theirs = |email: &Email| email.as_str() == name;
        match self {
            Self::Joined { user, .. } => {
                user.name.as_str() == name || user.email.as_ref().is_some_and(is_theirs)
            }
            Self::Invited { email, .. } => is_theirs(email),
        }
    }
}

/// So no workspace is ever without an owner, and its list hides nobody who can read it.
fn spare_host(user: &User) -> Result<()> {
    if user.is_host() {
        return Err(Error::Invalid(format!(
            "{user} has the workspace's files, and so stays as its last owner\n\
             help: to retire a workspace, run `sb workspace archive`"
        )));
    }
    Ok(())
}
