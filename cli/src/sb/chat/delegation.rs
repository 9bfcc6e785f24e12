//! Delegation tokens: one agent's signed word that another may use certain tools for a task.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use jsonwebtoken::dangerous::insecure_decode;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use nbs_actors::identity::{DELEGATION_FIELD, DELEGATION_SECRET};
use nbs_store::identity::{AgentId, Letter};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::guest::variable;

/// The scope for the CLI's own tools. Any other is the name of one of ours.
pub const OWN_TOOLS: &str = "backend";
pub const USUAL_MINUTES: u32 = 15;
const MAX_MINUTES: u32 = 24 * 60;
const MAX_SKEW_SECONDS: i64 = 60;
const TYPE: &str = "PCP-DELEGATION";
const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claims {
    v: u32,
    iss: AgentId,
    sub: AgentId,
    scopes: BTreeSet<String>,
    iat: i64,
    exp: i64,
    jti: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub studio_id: Option<String>,
}

/// All that the turn for a delegated task may do.
pub enum Mandate {
    Valid(Box<Claims>),
    /// Its token is no good, for this reason.
    Void(String),
}

impl Claims {
    pub fn new(
        iss: AgentId,
        sub: AgentId,
        scopes: BTreeSet<String>,
        minutes: u32,
    ) -> anyhow::Result<Self> {
        ensure!(
            (1..=MAX_MINUTES).contains(&minutes),
            "a token cannot last {minutes} minutes\nhelp: give 1 to {MAX_MINUTES}"
        );
        ensure!(!scopes.is_empty(), "a token needs a scope\nhelp: name a tool, such as recall");
        let iat = Timestamp::now().as_second();
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let (exp, jti) = (iat + 60 * i64::from(minutes), format!("{:016x}", high ^ low));
        let (session_id, thread_key, studio_id) = (None, None, None);
        Ok(Self { v: VERSION, iss, sub, scopes, iat, exp, jti, session_id, thread_key, studio_id })
    }

    pub fn sign(&self) -> anyhow::Result<String> {
        let header = Header { typ: Some(TYPE.into()), ..Header::new(Algorithm::HS256) };
        Ok(jsonwebtoken::encode(&header, self, &EncodingKey::from_secret(&secret()?)?)?)
    }

    pub fn verify(token: &str) -> anyhow::Result<Self> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.leeway = 0;
        let key = DecodingKey::from_secret(&secret()?)?;
        let data = jsonwebtoken::decode::<Self>(token, &key, &validation).map_err(|error| {
            anyhow!(match error.kind() {
                ErrorKind::ExpiredSignature => "it has expired",
                ErrorKind::InvalidSignature => "its signature does not match",
                _ => "it is no delegation token",
            })
        })?;
        let Self { v, iat, exp, .. } = data.claims;
        match () {
            _ if data.header.typ.as_deref() != Some(TYPE) || v != VERSION => {
                bail!("it is no delegation token")
            }
            _ if iat > Timestamp::now().as_second() + MAX_SKEW_SECONDS => {
                bail!("it is dated in the future")
            }
            _ if exp.saturating_sub(iat) > 60 * i64::from(MAX_MINUTES) => {
                bail!("it lasts more than a day")
            }
            _ if data.claims.scopes.is_empty() => bail!("it has no scope"),
            _ => Ok(data.claims),
        }
    }

    pub fn expiry(&self) -> Timestamp {
        Timestamp::from_second(self.exp).unwrap_or_default()
    }

    /// As in "lumen lets wren use recall, remember until …".
    pub fn describe(&self) -> String {
        let scopes = Vec::from_iter(self.scopes.iter().map(String::as_str)).join(", ");
        format!("{} lets {} use {scopes} until {}", self.iss, self.sub, self.expiry())
    }
}

impl Mandate {
    /// `None` for ordinary mail.
    pub fn of(letter: &Letter, reader: &AgentId) -> Option<Self> {
        let token = token_of(letter).filter(|_| is_task(letter, reader))?;
        let check = || {
            let claims = Claims::verify(token)?;
            ensure!(claims.iss == letter.sender, "{} issued it, and not its sender", claims.iss);
            ensure!(claims.sub == *reader, "it is for {}", claims.sub);
            ensure!(
                claims.thread_key.is_none() || claims.thread_key == letter.thread,
                "it is for another thread"
            );
            Ok(claims)
        };
        Some(check().map_or_else(|why| Self::Void(why.to_string()), |it| Self::Valid(it.into())))
    }

    pub fn covers(&self, scope: &str, now: Timestamp) -> bool {
        matches!(self, Self::Valid(claims) if now < claims.expiry() && claims.scopes.contains(scope))
    }

    /// For the model and the person alike.
    pub fn describe(&self) -> String {
        let terms = match self {
            Self::Valid(claims) => format!("{}, and no other tool", claims.describe()),
            Self::Void(why) => {
                format!("its token grants nothing, since {}", why.replace('\n', "; "))
            }
        };
        format!("[nbs] This task is delegated, for this turn alone: {terms}.\n")
    }
}

/// To the rest of its thread, whom it does not wake, a task is ordinary mail. That needs no
/// signature, as the sender could as well have left the token out.
pub fn is_task(letter: &Letter, reader: &AgentId) -> bool {
    let names_reader =
        |token| insecure_decode::<Value>(token).is_ok_and(|it| it.claims["sub"] == reader.as_str());
    token_of(letter).is_some_and(|token| letter.wakes || names_reader(token))
}

fn token_of(letter: &Letter) -> Option<&str> {
    Some(letter.metadata.as_ref()?.get(DELEGATION_FIELD)?.as_str().unwrap_or_default())
}

fn secret() -> anyhow::Result<Vec<u8>> {
    let help = "help: set it to the same long random text for the sender and the recipient";
    Ok(variable(DELEGATION_SECRET)?
        .with_context(|| format!("{DELEGATION_SECRET} is not set\n{help}"))?
        .into())
}
