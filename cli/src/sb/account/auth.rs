//! `sb auth`: this machine's login, and a person's other credentials.

use anyhow::Result;
use clap::{Parser, Subcommand};
use jiff::SignedDuration;
use nbs_actors::home::Home;
use nbs_actors::login::{Login, SERVER_VARIABLE};
use nbs_store::accounts::{
    ListTokens, ListWorkspaces, NewSignInLink, NewToken, RevokeToken, Role, Token, WhoAmI,
};
use serde_json::json;

use super::login::{Way, log_in, log_out};
use super::{Desk, EXIT_CODES, conclude, date, lifetime, one_of, remark, say};
use crate::failure::Outcome;
use crate::sb::rows::{self, plain, quiet};
use crate::tools::Run;

/// Log in to the `nbs serve` at INK_SERVER_URL, and manage your credentials. Local use needs none.
#[derive(Parser)]
#[command(name = "nbs-auth", version, after_help = EXIT_CODES)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Log in, by entering a code in a browser that is signed in
    Login {
        /// Print the page's address, and do not open it
        #[arg(long)]
        no_browser: bool,
        /// Use no browser, but an invitation or a sign-in link from standard input
        #[arg(long)]
        link: bool,
    },
    /// Say who you are logged in as, and check that with the server
    Status {
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// Revoke this machine's token, and go back to its own workspaces
    Logout,
    /// Print a one-time link that signs you in, in a browser or on another machine
    Link,
    /// Print a new token for a program, such as Prometheus or an MCP client
    Token {
        /// What it is for
        name: String,
        /// The most that it may do
        #[arg(long, default_value = "viewer", value_parser = one_of::<Role>(Role::WORDS))]
        role: Role,
        /// The one workspace that it works in [default: the active one]
        #[arg(long, value_name = "ID_OR_SLUG")]
        workspace: Option<String>,
        /// How long it lasts
        #[arg(long, value_name = "TIME", default_value = "365d", value_parser = lifetime)]
        expires: SignedDuration,
    },
    /// List your browsers, logins and programs' tokens
    Tokens {
        /// One JSON object on each line
        #[arg(long)]
        json: bool,
    },
    /// Revoke one of those, and end its open streams
    Revoke {
        /// As `tokens` shows it
        id: String,
    },
}

impl Run for Command {
    fn run(self) -> Outcome {
        conclude(self.action.run(&Home::from_environment()?))
    }
}

impl Action {
    fn run(self, home: &Home) -> Result<()> {
        let desk = || Desk::open(home);
        match self {
            Self::Login { link: true, .. } => log_in(home, Way::Link)?,
            Self::Login { no_browser: true, .. } => log_in(home, Way::Address)?,
            Self::Login { .. } => log_in(home, Way::Browser)?,
            Self::Logout => log_out(home)?,
            Self::Status { json } => status(home, json)?,
            Self::Link => say(desk()?.ask(NewSignInLink)?.url)?,
            Self::Token { name, role, workspace, expires } => {
                let desk = desk()?;
                let workspace = desk.find(workspace)?;
                let call = NewToken { label: name, role, lifetime: expires };
                let token = desk.ask_in(&workspace.id, call)?;
                let (slug, end) = (workspace.slug, date(token.expires_at));
                remark(format!(
                    "It works as {role} in {slug} until {end}, and is shown only now."
                ))?;
                say(token.secret.reveal())?;
            }
            Self::Tokens { json: true } => rows::print_json(desk()?.ask(ListTokens)?)?,
            Self::Tokens { .. } => list_tokens(&desk()?)?,
            Self::Revoke { id } => {
                desk()?.ask(RevokeToken { id })?;
                say("Revoked.")?;
            }
        }
        Ok(())
    }
}

fn status(home: &Home, as_json: bool) -> Result<()> {
    let Some(login) = Login::current(home)? else {
        if let Some(Login { server, .. }) = Login::saved(home)? {
            remark(format!(
                "Your login to {server} is not in use: {SERVER_VARIABLE} names another."
            ))?;
        }
        match as_json {
            true => rows::print_json([json!({"logged_in": false})])?,
            false => say("You are not logged in, so `sb` uses this machine's own workspaces.")?,
        }
        return Ok(());
    };
    let desk = Desk::with(home, Some(&login))?;
    let (user, active) = (desk.ask(WhoAmI)?, home.workspace()?);
    let membership = desk.ask(ListWorkspaces)?.into_iter().find(|it| it.workspace.id == active);
    let (server, expires_at) = (login.server, login.token.expires_at);
    if as_json {
        return Ok(rows::print_json([json!({
            "logged_in": true, "server": server, "user": user,
            "expires_at": expires_at, "workspace": membership,
        })])?);
    }
    say(format!("Logged in to {server} as {user}, until {}.", date(expires_at)))?;
    Ok(say(match membership {
        Some(it) => format!("Workspace: {} ({}).", it.workspace.slug, it.role),
        None => "You are not in the active workspace. Choose one with `sb workspace use`.".into(),
    })?)
}

fn list_tokens(desk: &Desk) -> Result<()> {
    let workspaces = desk.ask(ListWorkspaces)?;
    let row = |token: Token| {
        let reach = token.grant.and_then(|grant| {
            let membership = workspaces.iter().find(|it| it.workspace.id == grant.workspace)?;
            Some(format!("{} in {}", grant.role, membership.workspace.slug))
        });
        let span = format!("{} to {}", date(token.created_at), date(token.expires_at));
        vec![plain(token.id), plain(token.label), plain(reach.unwrap_or("you".into())), quiet(span)]
    };
    Ok(rows::print(rows::columns(desk.ask(ListTokens)?.into_iter().map(row).collect()))?)
}
