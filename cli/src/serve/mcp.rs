//! The MCP tools over streamable HTTP. No session is kept, so each request is served with the role
//! that its caller has then.

use std::path::Path;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Request, StatusCode};
use axum::response::Response;
use nbs_actors::home::{Home, TeamId};
use nbs_store::accounts::{Role, WorkspaceId};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;

use super::teams::teams_in;
use super::{Access, Refusal, Routes, Server, blocking, identity};
use crate::client::Team;
use crate::mcp;

/// Whose tools are wanted.
#[derive(Deserialize)]
struct Choice {
    agent: Option<String>,
    team: Option<String>,
    /// The team's project, which is compared and never opened.
    root: Option<String>,
}

pub fn routes(routes: &mut Routes) {
    // Each tool has a role of its own.
    routes.post("/mcp", Role::Viewer, answer);
}

async fn answer(
    State(Server { home, .. }): State<Server>,
    access: Access,
    Query(choice): Query<Choice>,
    head: Parts,
    body: Bytes,
) -> Result<Response, Refusal> {
    blocking(move || {
        let Choice { agent, team, root } = choice.or_from(&head.headers);
        let team = team.map(|name| find_team(&home, &access.workspace, &name, root.as_deref()));
        let tools = mcp::Server::for_guest(
            identity::guest(&home, &access, "mcp")?,
            home.identity_dir_of(&access.workspace),
            agent.map(|name| name.parse()).transpose()?,
            team.transpose()?,
        );
        let tools = Arc::new(tools?);
        // The guard has checked Host and Origin.
        let config = StreamableHttpServerConfig::default().disable_allowed_hosts();
        let service = StreamableHttpService::new(
            move || Ok(Arc::clone(&tools)),
            Arc::new(NeverSessionManager::default()),
            config.with_legacy_session_mode(false).with_json_response(true),
        );
        // The tools block the thread that runs them, which must be this one and not the server's.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let response =
            runtime.block_on(service.handle(Request::from_parts(head, Body::from(body))));
        Ok(response.map(Body::new))
    })
    .await
}

impl Choice {
    fn or_from(self, headers: &HeaderMap) -> Self {
        let header =
            |name| Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()).into_owned());
        Self {
            agent: self.agent.or_else(|| header("nbs-agent")),
            team: self.team.or_else(|| header("nbs-team")),
            root: self.root.or_else(|| header("nbs-root")),
        }
    }
}

/// Another workspace's is as one that does not exist.
fn find_team(
    home: &Home,
    workspace: &WorkspaceId,
    name: &str,
    root: Option<&str>,
) -> Result<Team, Refusal> {
    let mut teams: Vec<_> = teams_in(home, workspace).into_iter().map(|team| team.id).collect();
    teams.retain(|id| id.name == name && root.is_none_or(|root| id.root == Path::new(root)));
    crate::client::prefer(&mut teams, |id| home.team(id).is_up());
    match <[TeamId; 1]>::try_from(teams) {
        Ok([id]) => Ok(Team { home: home.clone(), id }),
        Err(teams) if teams.is_empty() => Err(Refusal::new(
            StatusCode::NOT_FOUND,
            format!(
                "this workspace has no team {name:.80?}\nhelp: check `team`, `root` and `workspace`"
            ),
        )),
        Err(teams) => {
            let roots: Vec<_> = teams.iter().map(|id| id.root.display().to_string()).collect();
            let help = format!("give `root` as one of {}", roots.join(", "));
            let text = format!("several teams are called `{name}`\nhelp: {help}");
            Err(Refusal::new(StatusCode::BAD_REQUEST, text))
        }
    }
}
