//! `sb auth` and `sb workspace`, which ask the server if there is a login, and else this home.

pub mod auth;
mod login;
pub mod workspace;

use std::io::{self, Write};
use std::process::ExitCode;
use std::str::FromStr;

use anyhow::Result;
use axum::http::StatusCode;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use nbs_actors::home::Home;
use nbs_actors::login::{Client, ClientError, Login};
use nbs_store::accounts::{Accounts, ListWorkspaces, Membership, Workspace, WorkspaceId};
use nbs_store::identity;
use nbs_store::text::printable;

use super::rows;
use crate::failure::{Failure, INVALID, Outcome};
use crate::serve::workspaces::Endpoint;
use crate::serve::{Refusal, refuse_agents};

const NOT_FOUND: u8 = 2;
const EXIT_CODES: &str = "Exit codes: 0 success, 1 failure or refusal, 2 no such workspace, \
                          member or token, 4 invalid arguments";

struct Desk {
    home: Home,
    keeper: Keeper,
}

enum Keeper {
    Here(Accounts),
    Server(Client),
}

impl Desk {
    fn open(home: &Home) -> Result<Self> {
        Self::with(home, Login::current(home)?.as_ref())
    }

    fn with(home: &Home, login: Option<&Login>) -> Result<Self> {
        let keeper = match login {
            Some(login) => Keeper::Server(login.client()?),
            None => Keeper::Here(home.accounts()?),
        };
        Ok(Self { home: home.clone(), keeper })
    }

    fn ask<C: Endpoint>(&self, call: C) -> Result<C::Reply> {
        self.ask_in(&WorkspaceId::personal(), call)
    }

    fn ask_in<C: Endpoint>(&self, workspace: &WorkspaceId, call: C) -> Result<C::Reply> {
        if C::WRITES {
            refuse_agents(&self.home)?;
        }
        Ok(match &self.keeper {
            Keeper::Here(accounts) => {
                accounts.answer(&accounts.host()?.in_workspace(workspace.as_str()), call)?
            }
            Keeper::Server(client) => {
                let client = client.clone().in_workspace(workspace);
                if C::WRITES { client.post(C::PATH, &call)? } else { client.get(C::PATH)? }
            }
        })
    }

    /// One of the user's, by id or slug, or else the present one.
    fn find(&self, name: Option<String>) -> Result<Workspace> {
        let name = name.map_or_else(|| self.home.workspace().map(|id| id.to_string()), Ok)?;
        let mut all = self.ask(ListWorkspaces)?.into_iter().map(|it| it.workspace);
        Ok(all.find(|it| it.is_called(&name)).ok_or_else(|| Workspace::unknown(&name))?)
    }

    /// Keeps the active workspace if it can be used, and else activates one that can.
    fn settle(&self) -> Result<Option<Membership>> {
        let active = self.home.active_workspace().ok();
        let live = self.ask(ListWorkspaces)?.into_iter().filter(|it| !it.workspace.is_archived);
        let best = live.max_by_key(|Membership { workspace: Workspace { id, .. }, .. }| {
            (Some(id) == active.as_ref(), id.is_personal())
        });
        let id = best.as_ref().map(|it| it.workspace.id.clone());
        self.home.activate_workspace(&id.unwrap_or_default())?;
        Ok(best)
    }
}

/// With the same exit code from this home as from a server.
fn conclude(result: Result<()>) -> Outcome {
    let Err(failure) = result.map_err(Failure::from) else { return Ok(ExitCode::SUCCESS) };
    let status = match failure.cause() {
        Some(ClientError::Refused { status, .. }) => StatusCode::from_u16(*status)?,
        _ => Refusal::status_of(&failure),
    };
    Err(match status {
        StatusCode::BAD_REQUEST => failure.with_code(INVALID),
        StatusCode::NOT_FOUND => failure.with_code(NOT_FOUND),
        _ => failure,
    })
}

fn one_of<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = identity::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse())
}

fn lifetime(text: &str) -> Result<SignedDuration, &'static str> {
    let span = text.parse::<Span>();
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    duration.map_err(|_| "write a time such as 30m, 12h or 7d")
}

fn date(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string()
}

/// A line in which a server's words stay text.
fn say(text: impl AsRef<str>) -> io::Result<()> {
    rows::print([rows::plain(text).into()])
}

/// As [`say`], where standard output is for a link or a token alone.
fn remark(text: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stderr(), "{}", printable(text.as_ref().as_bytes()))
}
