//! One-time links, which sign a person in or invite one.

use jiff::{SignedDuration, Timestamp};
use rusqlite::{OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};

use super::tokens::expiry;
use super::{
    Accounts, Bearer, Call, Caller, Email, Error, Grant, Issued, Member, Need, Result, Role,
    Secret, User, Workspace,
};
use crate::database::now;

const SIGN_IN_LIFETIME: SignedDuration = SignedDuration::from_hours(1);
/// In one workspace.
const MAX_INVITATIONS: u32 = 1000;

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub url: String,
    pub expires_at: Timestamp,
}

/// What a link will do.
pub enum Offer {
    SignIn(User),
    Invitation { inviter: User, email: Email, workspace: Workspace, role: Role },
}

/// For the caller, in place of their last.
#[derive(Serialize, Deserialize)]
pub struct NewSignInLink;

/// In place of the last one to this email.
#[derive(Serialize, Deserialize)]
pub struct Invite {
    pub email: Email,
    pub role: Role,
    pub lifetime: SignedDuration,
}

impl Call for NewSignInLink {
    const NEED: Need = Need::Person;
    type Reply = Link;

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<Link> {
        accounts.withdraw_sign_in_link(&caller.user)?;
        accounts.link(&caller.user, None, Timestamp::now() + SIGN_IN_LIFETIME)
    }
}

impl Call for Invite {
    const NEED: Need = Need::Manager(Role::Admin);
    type Reply = Link;

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<Link> {
        let own = accounts.membership(caller)?;
        own.role.require(self.role)?;
        own.workspace.require_live()?;
        match accounts.member(&own.workspace.id, self.email.as_str())? {
            Some(Member::Joined { user, .. }) => {
                return Err(Error::Invalid(format!(
                    "{user} is a member already\nhelp: `sb workspace role` changes a role"
                )));
            }
            Some(Member::Invited { role, .. }) => own.role.require(role)?,
            None => {}
        }
        let sql = "SELECT count(*) FROM links WHERE workspace = ? AND expires_at > ?";
        let open = accounts.db.query_row(sql, params![own.workspace.id, now()], |row| row.get(0));
        if MAX_INVITATIONS <= open? {
            return Err(Error::Invalid(format!(
                "{MAX_INVITATIONS} invitations are open\nhelp: withdraw some with `sb workspace remove`"
            )));
        }
        let grant = Grant { workspace: own.workspace.id, role: self.role };
        accounts.link(&caller.user, Some((self.email, grant)), expiry(self.lifetime, 30)?)
    }
}

impl Link {
    /// Between the origin and the secret.
    pub const PATH: &str = "/link/";

    /// Its origin and its secret.
    pub fn split(url: &str) -> Option<(&str, Secret)> {
        url.trim().split_once(Self::PATH).map(|(origin, secret)| (origin, secret.into()))
    }
}

impl Accounts {
    /// Without spending it.
    pub fn offer(&self, link: &Secret) -> Result<Offer> {
        type Stored = ([u8; 32], i64, Option<String>, Option<String>, Option<Role>);
        let sql = "SELECT digest, user, email, workspace, role FROM links WHERE id = ? AND expires_at > ?";
        let found =
            self.db.query_row(sql, params![link.id(), now()], |row: &Row| Stored::try_from(row));
        match found.optional()?.filter(|(digest, ..)| link.matches(digest)) {
            Some((_, user, Some(email), Some(workspace), Some(role))) => Ok(Offer::Invitation {
                inviter: self.user(user)?,
                email: Email(email),
                workspace: self.workspace(&workspace)?,
                role,
            }),
            Some((_, user, ..)) => Ok(Offer::SignIn(self.user(user)?)),
            None => Err(Error::Unauthenticated(
                "this link has been used, withdrawn or has expired\n\
                 help: ask for a new one, or run `nbs serve link` on the server's machine"
                    .into(),
            )),
        }
    }

    /// Spends it. `present` is who is signed in already, if anyone is.
    pub fn redeem(
        &self,
        link: &Secret,
        present: Option<&Caller>,
        bearer: Bearer,
    ) -> Result<Issued> {
        self.write(|| {
            let user = match self.offer(link)? {
                Offer::SignIn(user) => user,
                Offer::Invitation { email, workspace, role, .. } => {
                    workspace.require_live()?;
                    let user = self.invitee(&email, present)?;
                    self.join(&workspace.id, user.id, role)?;
                    user
                }
            };
            self.db.execute("DELETE FROM links WHERE id = ?", [link.id()])?;
            self.issue_to_person(&user, bearer)
        })
    }

    pub(super) fn withdraw_sign_in_link(&self, user: &User) -> Result<()> {
        self.db.execute("DELETE FROM links WHERE user = ? AND email IS NULL", [user.id])?;
        Ok(())
    }

    /// The inviter has seen the link, so it must never be a way into an account that exists.
    fn invitee(&self, email: &Email, present: Option<&Caller>) -> Result<User> {
        let person = present.filter(|caller| caller.grant().is_none()).map(|caller| &caller.user);
        match self.user_called(email.as_str())? {
            None => self.enrol(email.mailbox(), Some(email)),
            Some(user) if person == Some(&user) => Ok(user),
            Some(_) => Err(Error::Forbidden(format!(
                "{email} has an account here, and only they can accept\n\
                 help: sign in as them, with a link from `nbs serve link --user {email}` on the host if need be, and then use this one again"
            ))),
        }
    }

    fn link(&self, user: &User, to: Option<(Email, Grant)>, expires_at: Timestamp) -> Result<Link> {
        self.db.execute("DELETE FROM links WHERE expires_at <= ?", [now()])?;
        let (secret, end) = (Secret::generate(), expires_at.as_millisecond());
        let (email, grant) = to.map(|(email, grant)| (email.0, grant)).unzip();
        let (workspace, role) = grant.map(|grant| (grant.workspace, grant.role)).unzip();
        self.db.execute(
            "REPLACE INTO links VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![secret.id(), secret.digest(), user.id, email, workspace, role, end],
        )?;
        Ok(Link { url: format!("{}{}{}", self.origin()?, Link::PATH, secret.reveal()), expires_at })
    }
}
