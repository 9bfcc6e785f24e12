//! What every request passes before it reaches a handler.

mod site;

use std::ops::Deref;
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{FromRequestParts, Query, Request, State};
use axum::http::header::{self, AsHeaderName, HeaderName};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use nbs_actors::login::WORKSPACE_HEADER;
use nbs_store::accounts::{self, Caller, Need, Secret};
use serde::Deserialize;
use tokio::sync::watch::Receiver;
use tokio::time::timeout;

use super::connection::Connection;
use super::{Refusal, Server, signin};
pub use site::Site;

const MAX_BODY: usize = 2 << 20;
const MAX_STRANGERS_BODY: usize = 4 << 10;
const BODY_PATIENCE: Duration = Duration::from_secs(30);

/// On every response that has none of its own.
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, a browser gives a form's origin as `null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The `user`, `workspace` and `role` of a request to a route that needs a role. It is also among
/// the request's extensions.
#[derive(Clone, Debug)]
pub struct Access(pub accounts::Access);

/// What a request says of itself.
#[derive(Clone)]
struct Claim {
    secret: Secret,
    workspace: Option<String>,
    need: Need,
}

/// What the accounts make of a claim.
type Standing = (Caller, Option<accounts::Access>);

/// Around all routes, and the lack of one.
pub async fn screen(State(server): State<Server>, request: Request, next: Next) -> Response {
    let wants_page =
        text(request.headers(), header::ACCEPT).is_some_and(|it| it.contains("text/html"));
    let mut response = match server.site.check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    if wants_page && let Some(refusal) = response.extensions().get::<Refusal>() {
        response = signin::refusal_page(refusal);
    }
    let by_status = match response.status() {
        StatusCode::UNAUTHORIZED => Some(("www-authenticate", "Bearer realm=\"nbs\"")),
        StatusCode::TOO_MANY_REQUESTS => Some(("retry-after", "60")),
        _ => None,
    };
    for (name, value) in HEADERS.into_iter().chain(by_status) {
        let entry = response.headers_mut().entry(HeaderName::from_static(name));
        entry.or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Around each handler.
pub async fn admit(
    State((server, need)): State<(Server, Need)>,
    Extension(connection): Extension<Connection>,
    mut parts: Parts,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    if need == Need::Nothing {
        let body = read(request.into_body(), MAX_STRANGERS_BODY).await?;
        return Ok(next.run(Request::from_parts(parts, body)).await);
    }
    // Before the check, or a revocation could slip past.
    let bell = server.bell.subscribe();
    let claim = Claim::of(&server, &parts, need)?;
    let (caller, access) = claim.clone().check(&server).await?;
    parts.extensions.insert(caller.clone());
    if let Some(access) = access.clone() {
        parts.extensions.insert(Access(access));
    }
    connection.cut_after(claim.lapse(server, (caller, access), bell));
    let response = match read(request.into_body(), MAX_BODY).await {
        Ok(body) => next.run(Request::from_parts(parts, body)).await,
        Err(refusal) => refusal.into_response(),
    };
    let is_whole = response.body().size_hint().exact().is_some();
    if is_whole && response.status() != StatusCode::SWITCHING_PROTOCOLS {
        connection.release();
    }
    Ok(response)
}

/// Who is signed in, on a route that does not need anyone to be.
pub async fn present(server: &Server, parts: &Parts) -> Option<Caller> {
    let claim = Claim::of(server, parts, Need::Credential).ok()?;
    Some(claim.check(server).await.ok()?.0)
}

impl Claim {
    fn of(server: &Server, parts: &Parts, need: Need) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Choice {
            workspace: Option<String>,
        }
        let secret = credential(&server.site, parts)?;
        let Query(Choice { workspace }) = Query::try_from_uri(&parts.uri).map_err(|_| {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                "the query is malformed\nhelp: name one workspace",
            )
        })?;
        let named = parts.headers.get(WORKSPACE_HEADER);
        let named = named.map(|name| String::from_utf8_lossy(name.as_bytes()).into());
        Ok(Self { secret, workspace: named.or(workspace), need })
    }

    async fn check(self, server: &Server) -> Result<Standing, Refusal> {
        let home = server.home.clone();
        let check = move |accounts: &accounts::Accounts| {
            let mut caller =
                Caller { workspace: self.workspace, ..accounts.authenticate(&self.secret)? };
            if caller.workspace.is_none() && caller.user.is_host() && caller.grant().is_none() {
                let active = home.active_workspace().ok().map(|id| id.to_string());
                caller.workspace = active.filter(|id| accounts.workspace(id).is_ok());
            }
            let access = accounts.authorize(&caller, self.need)?;
            Ok((caller, access))
        };
        server.with_accounts(check).await
    }

    /// Ends when the credential expires or is revoked, or its role is no longer what it was.
    async fn lapse(mut self, server: Server, (caller, access): Standing, mut bell: Receiver<()>) {
        self.workspace = access.as_ref().map(|access| access.workspace.to_string());
        let left = caller.token.map(|token| token.expires_at.duration_since(Timestamp::now()));
        let change = async {
            while bell.changed().await.is_ok()
                && self.clone().check(&server).await.is_ok_and(|(_, now)| now == access)
            {
            }
        };
        let _ = timeout(left.and_then(|it| it.try_into().ok()).unwrap_or_default(), change).await;
    }
}

fn credential(site: &Site, Parts { headers, method, .. }: &Parts) -> Result<Secret, Refusal> {
    let bearer = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    if let Some((_, token)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        return Ok(token.trim().into());
    }
    match site.cookie_in(headers) {
        // A browser sends a cookie whoever asks, and says who asked only in `Origin`.
        Some(cookie) if method.is_safe() || headers.contains_key(header::ORIGIN) => Ok(cookie),
        Some(_) => Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "a cookie changes nothing without an Origin header\nhelp: use a token from `sb auth token`",
        )),
        None => Err(Refusal::new(
            StatusCode::UNAUTHORIZED,
            "you are not signed in\n\
             help: open your invitation, or a link from `sb auth link` or from `nbs serve link` on the server's machine",
        )),
    }
}

/// All of it, so that no handler waits on a slow client.
async fn read(body: Body, limit: usize) -> Result<Body, Refusal> {
    let too_large = || {
        let message = format!("a request may have {limit} bytes\nhelp: send less at a time");
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let bytes = timeout(BODY_PATIENCE, to_bytes(body, limit)).await.map_err(|_| {
        Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            "the request came too slowly\nhelp: send it again",
        )
    })?;
    bytes.map(Body::from).map_err(|_| too_large())
}

fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

impl<S: Sync> FromRequestParts<S> for Access {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let access = parts.extensions.get().cloned();
        access.ok_or_else(|| anyhow::anyhow!("the route names no role").into())
    }
}

impl Deref for Access {
    type Target = accounts::Access;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
