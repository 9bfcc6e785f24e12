//! Getting a login, and giving it up.

use std::io::{self, BufRead, IsTerminal, Read};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nbs_actors::home::Home;
use nbs_actors::login::{Client, ClientError, Login, Origin, SERVER_VARIABLE, named_server};
use nbs_store::accounts::{DEFAULT_ORIGIN, Link, SignOut};

use super::{Desk, remark, say};
use crate::guest::variable;
use crate::serve::refuse_agents;
use crate::serve::signin::{APPROVE, BEGIN, REDEEM, Ticket, WAIT};

const MAX_LINK: u64 = 4096;

pub enum Way {
    Browser,
    /// A browser that the person opens themselves, on any machine.
    Address,
    Link,
}

pub fn log_in(home: &Home, way: Way) -> Result<()> {
    refuse_agents(home)?;
    // One that is damaged is simply replaced.
    let earlier = Login::saved(home).ok().flatten();
    let login = match way {
        Way::Link => by_link(earlier.as_ref())?,
        Way::Browser | Way::Address => by_code(earlier.as_ref(), way)?,
    };
    login.save(home)?;
    earlier.iter().try_for_each(|earlier| revoke(home, earlier))?;
    say(format!("Logged in to {} as {}.", login.server, login.token.user))?;
    if let Some(it) = Desk::with(home, Some(&login))?.settle()? {
        say(format!("Workspace: {} ({}).", it.workspace.slug, it.role))?;
    }
    Ok(())
}

pub fn log_out(home: &Home) -> Result<()> {
    refuse_agents(home)?;
    match Login::saved(home) {
        Ok(None) => return Ok(say("You are not logged in.")?),
        Ok(Some(login)) => revoke(home, &login)?,
        Err(_) => {}
    }
    Login::forget(home)?;
    Desk::with(home, None)?.settle()?;
    Ok(say("Logged out. `sb` now uses this machine's own workspaces.")?)
}

fn by_code(earlier: Option<&Login>, way: Way) -> Result<Login> {
    let server = named_server()?.or(earlier.map(|login| login.server.clone()));
    let server = server.map_or_else(|| DEFAULT_ORIGIN.parse(), Ok)?;
    let client = anonymous(&server)?;
    let ticket: Ticket = client.post(BEGIN, &())?;
    let page = format!("{server}{APPROVE}");
    say(format!("In a browser that is signed in, open {page}"))?;
    say(format!("and enter the code {}", ticket.code))?;
    say("With no such browser, give an invitation or a sign-in link to `sb auth login --link`.")?;
    if let Way::Browser = way {
        open(&page)?;
    }
    loop {
        // The server holds each request until there is news.
        if let Some(token) = client.post(WAIT, &ticket)? {
            return Ok(Login { server, token });
        }
    }
}

fn by_link(earlier: Option<&Login>) -> Result<Login> {
    if io::stdin().is_terminal() {
        remark("Paste the link:")?;
    }
    let mut line = String::new();
    io::stdin().lock().take(MAX_LINK).read_line(&mut line).context("cannot read the link")?;
    let (origin, secret) = Link::split(&line).context(
        "that is no invitation or sign-in link\nhelp: give the whole link, on standard input",
    )?;
    let origin: Origin = origin.parse()?;
    let server = named_server()?.unwrap_or(origin.clone());
    // This end of a tunnel may have another port than the server's.
    ensure!(
        server == origin || (server.is_loopback() && origin.is_loopback()),
        "the link is for {origin}, and {SERVER_VARIABLE} names {server}\nhelp: unset it"
    );
    // One who has an account must show it, to accept an invitation.
    let client = match earlier.filter(|login| login.server == server) {
        Some(login) => login.client()?,
        None => anonymous(&server)?,
    };
    Ok(Login { token: client.post(REDEEM, &secret)?, server })
}

fn anonymous(server: &Origin) -> Result<Client> {
    if !server.is_tls && !server.is_loopback() {
        remark(
            "warning: your token will cross the network unencrypted\nhelp: use https, or an SSH tunnel",
        )?;
    }
    Client::anonymous(server.clone())
}

/// A server that is away must not keep this machine logged in.
fn revoke(home: &Home, login: &Login) -> Result<()> {
    let Err(error) = Desk::with(home, Some(login)).and_then(|it| it.ask(SignOut)) else {
        return Ok(());
    };
    if !matches!(error.downcast_ref(), Some(ClientError::Refused { status: 401, .. })) {
        let (server, id) = (&login.server, login.token.secret.id());
        remark(format!(
            "warning: {server} could not be told to revoke the old token\nhelp: later, run `sb auth revoke {id}`"
        ))?;
    }
    Ok(())
}

fn open(page: &str) -> Result<()> {
    let browser = variable("BROWSER")?.unwrap_or_else(|| "xdg-open".into());
    let mut command = Command::new(&browser);
    command.arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // It is not waited for, as it may be the browser itself.
    if let Err(error) = command.spawn() {
        remark(format!("warning: cannot run {browser}: {error}\nhelp: open the page yourself"))?;
    }
    Ok(())
}
