//! A workspace's teams: finding the one that a route names, and its chat.

mod orders;

use std::fmt::Display;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::{Json, RequestPartsExt};
use nbs_actors::Sender;
use nbs_actors::home::{Home, digest};
use nbs_actors::protocol;
use nbs_actors::spec::TeamSpec;
use nbs_store::accounts::{Role, WorkspaceId};
use nbs_store::chat::Handle;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Access, Refusal, Routes, Server, blocking, live};
use crate::chat::{self, unknown_mentions};
use crate::client::Team;
use crate::failure::Failure;

pub(super) fn routes(routes: &mut Routes) {
    routes
        .get("/api/access", Role::Viewer, async |Access(access)| Json(access))
        .get("/api/teams", Role::Viewer, list)
        .get("/api/teams/{team}/posts", Role::Viewer, history)
        .post("/api/teams/{team}/posts", Role::Admin, post);
    orders::routes(routes);
}

#[derive(Serialize)]
pub struct Listed {
    key: String,
    name: String,
    root: String,
    is_up: bool,
}

/// The route's `{team}`, which is in the caller's workspace.
pub struct ChosenTeam(pub Team);

/// The same, with its `{agent}`.
pub struct ChosenAgent(pub Team, pub String);

#[derive(Deserialize)]
struct Names {
    team: String,
    #[serde(default)]
    agent: String,
}

/// By name.
pub fn teams_in(home: &Home, workspace: &WorkspaceId) -> Vec<Team> {
    let mut teams: Vec<_> =
        home.teams().into_iter().map(|id| Team { home: home.clone(), id }).collect();
    teams.retain(|team| team.is_in(workspace));
    teams.sort_by(|a, b| (&a.id.name, &a.id.root).cmp(&(&b.id.name, &b.id.root)));
    teams
}

pub fn listing(home: &Home, workspace: &WorkspaceId) -> Vec<Listed> {
    let listed = |team: Team| Listed {
        key: team.key(),
        is_up: team.dir().is_up(),
        root: team.id.root.display().to_string(),
        name: team.id.name,
    };
    teams_in(home, workspace).into_iter().map(listed).collect()
}

async fn list(State(server): State<Server>, access: Access) -> Result<Json<Vec<Listed>>, Refusal> {
    blocking(move || Ok(Json(listing(&server.home, &access.workspace)))).await
}

#[derive(Deserialize)]
struct Reach {
    before: Option<u64>,
}

async fn history(
    ChosenTeam(team): ChosenTeam,
    Query(reach): Query<Reach>,
) -> Result<Json<live::chat::Page>, Refusal> {
    blocking(move || {
        let chat = team.id.chat();
        let end = chat.end()?.min(reach.before.unwrap_or(u64::MAX));
        Ok(Json(live::chat::page(&chat, 0..end)?))
    })
    .await
}

#[derive(Deserialize)]
struct Draft {
    text: String,
    /// With the same key, a second try stores nothing.
    key: Option<String>,
}

async fn post(
    access: Access,
    ChosenTeam(team): ChosenTeam,
    body: Bytes,
) -> Result<Json<Value>, Refusal> {
    let Draft { text, key } = parse(&body)?;
    if text.trim().is_empty() {
        return Err(malformed("the post is empty"));
    }
    let key = key
        .map(|key| Uuid::try_parse(&key).map_err(|_| malformed("the key is no UUID")))
        .transpose()?;
    blocking(move || {
        let (chat, sender) = (
            team.id.chat(),
            handle_of(access.user.name.as_str(), access.user.is_host(), &*team.spec()?)?,
        );
        let number = match key {
            Some(key) => chat.send_once(&sender, key.as_u128(), text.as_bytes()),
            None => chat.send(&sender, text.as_bytes()),
        };
        let number = number.map_err(|error| Refusal::of(chat::failure(error)))?;
        Ok(Json(json!({ "number": number, "warning": unknown_mentions(&chat, text.as_bytes()) })))
    })
    .await
}

/// The host's user is the team's operator. No one else may pass for them, or for an agent.
pub fn handle_of(name: &str, is_host: bool, spec: &TeamSpec) -> anyhow::Result<Handle> {
    let is_free = !spec.is_hired(name) && Sender::among(name, spec.members()) == Sender::Visitor;
    Ok(match is_host {
        true => spec.operator.parse()?,
        false if is_free => name.parse()?,
        // No member's name has a space.
        false => format!("visitor {name}").parse()?,
    })
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(malformed)
}

fn malformed(cause: impl Display) -> Refusal {
    Refusal::new(
        StatusCode::BAD_REQUEST,
        format!("{cause}\nhelp: docs/web.md has what each route takes"),
    )
}

/// What the runtime will not do in the team's present state is no fault of the server's.
fn refusal(failure: Failure) -> Refusal {
    match failure.cause() {
        Some(protocol::Refusal::NoSuchAgent { .. }) => {
            Refusal::new(StatusCode::NOT_FOUND, failure.message())
        }
        Some(_) => Refusal::new(StatusCode::CONFLICT, failure.message()),
        None => Refusal::of(failure),
    }
}

impl Team {
    pub fn is_in(&self, workspace: &WorkspaceId) -> bool {
        self.spec().is_ok_and(|spec| spec.workspace == *workspace)
    }

    /// Names it in a route, as teams of two projects may have one name.
    fn key(&self) -> String {
        format!("{}-{}", self.id.name, digest(self.id.root.as_os_str().as_encoded_bytes(), 6))
    }

    fn spec(&self) -> Result<Arc<TeamSpec>, Refusal> {
        self.dir().last_spec().ok_or_else(no_team)
    }
}

/// The same whether or not another workspace has it.
fn no_team() -> Refusal {
    Refusal::new(
        StatusCode::NOT_FOUND,
        "the workspace has no such team\nhelp: /api/teams lists their keys",
    )
}

impl FromRequestParts<Server> for ChosenTeam {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Self, Refusal> {
        let (access, home) = (parts.extract::<Access>().await?, server.home.clone());
        let Path(names): Path<Names> = parts.extract().await.map_err(malformed)?;
        blocking(move || {
            let mut teams = teams_in(&home, &access.workspace).into_iter();
            teams.find(|team| team.key() == names.team).map(Self).ok_or_else(no_team)
        })
        .await
    }
}

impl FromRequestParts<Server> for ChosenAgent {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Self, Refusal> {
        let ChosenTeam(team) = parts.extract_with_state(server).await?;
        let Path(Names { agent, .. }) = parts.extract().await.map_err(malformed)?;
        blocking(move || {
            let known: Vec<_> = team.spec()?.agents.iter().map(|it| it.name.clone()).collect();
            match known.contains(&agent) {
                true => Ok(Self(team, agent)),
                false => Err(refusal(protocol::Refusal::NoSuchAgent { name: agent, known }.into())),
            }
        })
        .await
    }
}
