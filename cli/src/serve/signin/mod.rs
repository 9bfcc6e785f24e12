//! Getting a credential: by a one-time link, or for a terminal by a code typed into a browser.

mod lobby;
mod pages;

use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use axum::http::header::{CONTENT_TYPE, SET_COOKIE};
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Redirect};
use axum::{Extension, Form, Json};
use nbs_store::accounts::{self, Bearer, Caller, Issued, ListTokens, Need, Offer, Secret, SignOut};
use serde::Deserialize;
use tokio::time::timeout;

use super::connection::Connection;
use super::{Refusal, Routes, Server, guard};
pub(super) use lobby::Lobby;
pub use lobby::Ticket;
pub(super) use pages::refusal as refusal_page;

pub const APPROVE: &str = "/login";
pub const BEGIN: &str = "/api/login/begin";
pub const WAIT: &str = "/api/login/wait";
pub const REDEEM: &str = "/api/login/link";
/// Less than a proxy waits for an answer.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

pub(super) fn routes(routes: &mut Routes) {
    let style = async || ([(CONTENT_TYPE, "text/css")], include_str!("signin.css"));
    let ask = async |Extension(caller): Extension<Caller>| pages::ask_for_code(&caller.user);
    routes
        .get("/signin.css", Need::Nothing, style)
        .get("/link/{secret}", Need::Nothing, show_link)
        .post("/link/{secret}", Need::Nothing, redeem_in_browser)
        .post(REDEEM, Need::Nothing, redeem_in_terminal)
        .post(BEGIN, Need::Nothing, begin)
        .post(WAIT, Need::Nothing, wait)
        .get(APPROVE, Need::Person, ask)
        .post(APPROVE, Need::Person, approve)
        .post("/logout", Need::Credential, sign_out);
}

/// Spends nothing, as a mail or chat program may fetch a link to preview it.
async fn show_link(
    State(server): State<Server>,
    Path(link): Path<Secret>,
    parts: Parts,
) -> Result<Html<String>, Refusal> {
    let offer = attempt(&server, &parts, server.with_accounts(move |it| it.offer(&link))).await?;
    let present = guard::present(&server, &parts).await;
    Ok(pages::offer(&offer, present.as_ref().map(|caller| &caller.user)))
}

async fn redeem_in_browser(
    State(server): State<Server>,
    Path(link): Path<Secret>,
    parts: Parts,
) -> Result<impl IntoResponse, Refusal> {
    let (token, offer) = redeem(&server, &parts, link, Bearer::Browser).await?;
    let start = match offer {
        Offer::SignIn(_) => "/".into(),
        Offer::Invitation { workspace, .. } => format!("/?workspace={}", workspace.slug),
    };
    Ok(([(SET_COOKIE, server.site.cookie(Some(&token), &parts.headers))], Redirect::to(&start)))
}

async fn redeem_in_terminal(
    State(server): State<Server>,
    parts: Parts,
    Json(link): Json<Secret>,
) -> Result<Json<Issued>, Refusal> {
    Ok(Json(redeem(&server, &parts, link, Bearer::Terminal).await?.0))
}

async fn redeem(
    server: &Server,
    parts: &Parts,
    link: Secret,
    bearer: Bearer,
) -> Result<(Issued, Offer), Refusal> {
    let present = guard::present(server, parts).await;
    let work = server.with_accounts(move |accounts| {
        let offer = accounts.offer(&link)?;
        Ok((accounts.redeem(&link, present.as_ref(), bearer)?, offer))
    });
    attempt(server, parts, work).await
}

async fn begin(State(server): State<Server>, parts: Parts) -> Result<Json<Ticket>, Refusal> {
    server.lobby.attempt(client(&server, &parts), Instant::now())?;
    server.lobby.begin(Instant::now()).map(Json)
}

/// Gives `null` if it is to be asked again.
async fn wait(
    State(server): State<Server>,
    parts: Parts,
    Json(ticket): Json<Ticket>,
) -> Result<Json<Option<Issued>>, Refusal> {
    let follow = async { server.lobby.follow(&ticket, Instant::now()) };
    let mut approver = attempt(&server, &parts, follow).await?;
    let _ = timeout(LONGEST_WAIT, approver.wait_for(Option::is_some)).await;
    let Some(caller) = approver.borrow().clone() else { return Ok(Json(None)) };
    server.lobby.finish(&ticket)?;
    let sign_in = server.with_accounts(move |accounts| {
        // A code that is kept in hand must not outlast the credential that approved it.
        let own = caller.token.as_ref().map(|token| &token.id);
        if !accounts.answer(&caller, ListTokens)?.iter().any(|token| Some(&token.id) == own) {
            return Err(accounts::Error::Forbidden(
                "whoever approved this has been signed out\nhelp: log in again".into(),
            ));
        }
        accounts.sign_in(&caller.user, Bearer::Terminal)
    });
    Ok(Json(Some(sign_in.await?)))
}

#[derive(Deserialize)]
struct Approval {
    code: String,
}

async fn approve(
    State(server): State<Server>,
    Extension(caller): Extension<Caller>,
    parts: Parts,
    Form(Approval { code }): Form<Approval>,
) -> Result<Html<String>, Refusal> {
    let approve = async { server.lobby.approve(&code, caller, Instant::now()) };
    attempt(&server, &parts, approve).await?;
    Ok(pages::notice("Approved", "Your terminal is signed in, and you can close this page."))
}

async fn sign_out(
    State(server): State<Server>,
    Extension(caller): Extension<Caller>,
    Extension(connection): Extension<Connection>,
    parts: Parts,
) -> Result<impl IntoResponse, Refusal> {
    connection.release();
    server.with_accounts(move |accounts| accounts.answer(&caller, SignOut)).await?;
    let page = pages::notice(
        "Signed out",
        "To come back, get a link from `sb auth link` or `nbs serve link`.",
    );
    Ok(([(SET_COOKIE, server.site.cookie(None, &parts.headers))], page))
}

/// Does it only if the client has not failed too often.
async fn attempt<T>(
    server: &Server,
    parts: &Parts,
    work: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    let client = client(server, parts);
    server.lobby.attempt(client, Instant::now())?;
    work.await.inspect(|_| server.lobby.forgive(client))
}

fn client(server: &Server, parts: &Parts) -> std::net::IpAddr {
    let connection: &Connection = parts.extensions.get().expect("every request has one");
    server.site.client(connection.peer, &parts.headers)
}
