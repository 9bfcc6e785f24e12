//! The routes of the accounts' calls. `sb` finds them here too.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{Method, StatusCode};
use axum::{Extension, Json};
use nbs_store::accounts::{
    Archive, Call, Caller, ChangeRole, Create, Invite, Leave, ListMembers, ListTokens,
    ListWorkspaces, NewSignInLink, NewToken, RemoveMember, RevokeToken, SignOut, WhoAmI,
};

use super::connection::Connection;
use super::{Refusal, Routes, Server};

/// A call that writes is a POST of its JSON. One that reads is a GET, and has no fields.
pub trait Endpoint: Call {
    const PATH: &str;
}

macro_rules! endpoints {
    ($($path:literal => $call:ty,)+) => {
        $(impl Endpoint for $call {
            const PATH: &str = $path;
        })+

        pub(super) fn routes(routes: &mut Routes) {
            $(route::<$call>(routes);)+
        }
    };
}

endpoints! {
    "/api/me" => WhoAmI,
    "/api/me/link" => NewSignInLink,
    "/api/me/logout" => SignOut,
    "/api/tokens" => ListTokens,
    "/api/tokens/create" => NewToken,
    "/api/tokens/revoke" => RevokeToken,
    "/api/workspaces" => ListWorkspaces,
    "/api/workspaces/create" => Create,
    "/api/workspace/archive" => Archive,
    "/api/workspace/members" => ListMembers,
    "/api/workspace/invite" => Invite,
    "/api/workspace/role" => ChangeRole,
    "/api/workspace/remove" => RemoveMember,
    "/api/workspace/leave" => Leave,
}

fn route<C: Endpoint>(routes: &mut Routes) {
    routes.on(if C::WRITES { Method::POST } else { Method::GET }, C::PATH, C::NEED, answer::<C>);
}

async fn answer<C: Call>(
    State(server): State<Server>,
    Extension(caller): Extension<Caller>,
    Extension(connection): Extension<Connection>,
    body: Bytes,
) -> Result<Json<C::Reply>, Refusal> {
    let call: C =
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(|error| {
            let message = format!(
                "the request is malformed: {error}\nhelp: use the server's version of `sb`"
            );
            Refusal::new(StatusCode::BAD_REQUEST, message)
        })?;
    // One who gives up their own access still gets the answer.
    connection.release();
    server.with_accounts(move |accounts| accounts.answer(&caller, call)).await.map(Json)
}
