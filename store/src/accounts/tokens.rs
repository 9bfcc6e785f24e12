//! Credentials: a person's, in a browser or for `sb`, and a program's.

use jiff::{SignedDuration, Timestamp};
use rusqlite::{OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};

use super::{
    Accounts, Call, Caller, Error, Need, Result, Role, Secret, User, WorkspaceId, one_line,
};
use crate::database::{now, time};

/// Of one user's. Past it, a sign-in replaces the oldest and a program's token is refused.
const MAX_TOKENS: usize = 100;
const COLUMNS: &str = "id, label, workspace, role, created_at, expires_at";

/// What may be shown of a credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub id: String,
    pub label: String,
    pub grant: Option<Grant>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

/// A program's token works in one workspace, with at most this role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub workspace: WorkspaceId,
    pub role: Role,
}

/// Where a person keeps a credential.
#[derive(Clone, Copy)]
pub enum Bearer {
    Browser,
    Terminal,
}

/// The only time that a token's secret is known.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Issued {
    pub secret: Secret,
    pub user: User,
    pub expires_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct NewToken {
    pub label: String,
    pub role: Role,
    pub lifetime: SignedDuration,
}

#[derive(Serialize, Deserialize)]
pub struct ListTokens;

#[derive(Serialize, Deserialize)]
pub struct RevokeToken {
    pub id: String,
}

/// Revokes the credential that it comes with.
#[derive(Serialize, Deserialize)]
pub struct SignOut;

impl Call for NewToken {
    const NEED: Need = Need::Manager(Role::Viewer);
    type Reply = Issued;

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<Issued> {
        let own = accounts.membership(caller)?;
        own.role.require(self.role)?;
        let label = one_line("a token's name", &self.label, 100)?;
        if accounts.tokens(&caller.user)?.iter().flat_map(|it| &it.grant).count() >= MAX_TOKENS {
            return Err(Error::Invalid(format!(
                "you have {MAX_TOKENS} tokens already\nhelp: end one with `sb auth revoke`"
            )));
        }
        let grant = Grant { workspace: own.workspace.id, role: self.role };
        accounts.issue(&caller.user, label, Some(grant), expiry(self.lifetime, 3650)?)
    }
}

impl Call for ListTokens {
    const NEED: Need = Need::Person;
    const WRITES: bool = false;
    type Reply = Vec<Token>;

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<Vec<Token>> {
        accounts.tokens(&caller.user)
    }
}

impl Call for RevokeToken {
    const NEED: Need = Need::Person;
    type Reply = ();

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<()> {
        // Whoever held it may have made one.
        accounts.withdraw_sign_in_link(&caller.user)?;
        accounts.revoke(&self.id, &caller.user)
    }
}

impl Call for SignOut {
    const NEED: Need = Need::Credential;
    type Reply = ();

    fn perform(self, accounts: &Accounts, caller: &Caller) -> Result<()> {
        caller.token.iter().try_for_each(|token| accounts.revoke(&token.id, &caller.user))
    }
}

impl Accounts {
    pub fn authenticate(&self, secret: &Secret) -> Result<Caller> {
        let sql =
            format!("SELECT {COLUMNS}, user, digest FROM tokens WHERE id = ? AND expires_at > ?");
        let read = |row: &Row| Ok((Token::read(row)?, row.get(6)?, row.get::<_, [u8; 32]>(7)?));
        match self.db.query_row(&sql, params![secret.id(), now()], read).optional()? {
            Some((token, user, digest)) if secret.matches(&digest) => {
                Ok(Caller { user: self.user(user)?, token: Some(token), workspace: None })
            }
            _ => Err(Error::Unauthenticated(
                "the credential has expired, was revoked or is not this server's\n\
                 help: open a new sign-in link, or run `sb auth login`"
                    .into(),
            )),
        }
    }

    /// For one who has shown who they are.
    pub fn sign_in(&self, user: &User, bearer: Bearer) -> Result<Issued> {
        self.write(|| self.issue_to_person(user, bearer))
    }

    pub(super) fn issue_to_person(&self, user: &User, bearer: Bearer) -> Result<Issued> {
        let (label, days) = match bearer {
            Bearer::Browser => ("browser", 30),
            Bearer::Terminal => ("sb", 90),
        };
        let sql = "DELETE FROM tokens WHERE id IN (SELECT id FROM tokens
            WHERE user = ? AND role IS NULL ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
        self.db.execute(sql, params![user.id, MAX_TOKENS as u32 - 1])?;
        self.issue(user, label, None, Timestamp::now() + SignedDuration::from_hours(24 * days))
    }

    fn issue(
        &self,
        user: &User,
        label: &str,
        grant: Option<Grant>,
        expires_at: Timestamp,
    ) -> Result<Issued> {
        self.db.execute("DELETE FROM tokens WHERE expires_at <= ?", [now()])?;
        let (secret, end) = (Secret::generate(), expires_at.as_millisecond());
        let (workspace, role) = grant.map(|grant| (grant.workspace, grant.role)).unzip();
        self.db.execute(
            &format!(
                "INSERT INTO tokens ({COLUMNS}, user, digest) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            ),
            params![secret.id(), label, workspace, role, now(), end, user.id, secret.digest()],
        )?;
        Ok(Issued { secret, user: user.clone(), expires_at })
    }

    fn revoke(&self, id: &str, user: &User) -> Result<()> {
        let sql = "DELETE FROM tokens WHERE id = ? AND user = ?";
        match self.db.execute(sql, params![id, user.id])? {
            0 => Err(Error::NotFound(
                "you have no token with that id\nhelp: `sb auth tokens` lists them".into(),
            )),
            _ => Ok(()),
        }
    }

    fn tokens(&self, user: &User) -> Result<Vec<Token>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM tokens WHERE user = ? AND expires_at > ? ORDER BY rowid"
        );
        Ok(self.db.select(&sql, [user.id, now()], Token::read)?)
    }
}

impl Token {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        let grant = Option::zip(row.get(2)?, row.get(3)?);
        Ok(Self {
            id: row.get(0)?,
            label: row.get(1)?,
            grant: grant.map(|(workspace, role)| Grant { workspace, role }),
            created_at: time(row.get(4)?),
            expires_at: time(row.get(5)?),
        })
    }
}

pub(super) fn expiry(lifetime: SignedDuration, max_days: i64) -> Result<Timestamp> {
    if !lifetime.is_positive() || lifetime > SignedDuration::from_hours(24 * max_days) {
        return Err(Error::Invalid(format!(
            "it cannot last that long, or that short\nhelp: give --expires a time of up to {max_days}d"
        )));
    }
    Ok(Timestamp::now() + lifetime)
}
