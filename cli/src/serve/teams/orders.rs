//! Steering a team, with the dashboard's orders.

use axum::Json;
use axum::body::Bytes;
use axum::http::StatusCode;
use nbs_actors::protocol::{AgentRequest, Memory, Verdict};
use nbs_store::accounts::Role;
use nbs_store::text::printable;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ChosenAgent, ChosenTeam, parse, refusal};
use crate::client::{Team, call_if_running};
use crate::dashboard::orders::Order;
use crate::failure::Failure;
use crate::serve::{Refusal, Routes, blocking};
use crate::team::oversight::request_in;

type Reply = Result<Json<Value>, Refusal>;

pub(super) fn routes(routes: &mut Routes) {
    let of_team = |order: fn() -> Order| move |ChosenTeam(team)| give(team, order());
    let of_agent =
        |order: fn(String) -> Order| move |ChosenAgent(team, agent)| give(team, order(agent));
    let with_verdict = |verdict| move |chosen, body| answer(chosen, body, verdict);
    routes
        .post("/api/teams/{team}/pause", Role::Admin, of_team(|| Order::Pause))
        .post("/api/teams/{team}/resume", Role::Admin, of_team(|| Order::Resume))
        .post("/api/teams/{team}/agents/{agent}/kick", Role::Admin, kick)
        .post("/api/teams/{team}/agents/{agent}/stop", Role::Admin, of_agent(Order::Stop))
        .post("/api/teams/{team}/agents/{agent}/start", Role::Admin, of_agent(Order::Start))
        .get("/api/teams/{team}/agents/{agent}/request", Role::Viewer, request)
        .post(
            "/api/teams/{team}/agents/{agent}/approve",
            Role::Admin,
            with_verdict(Verdict::Approve),
        )
        .post("/api/teams/{team}/agents/{agent}/deny", Role::Admin, with_verdict(Verdict::Deny));
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Kick {
    #[serde(default)]
    fresh: bool,
}

async fn kick(ChosenAgent(team, agent): ChosenAgent, body: Bytes) -> Reply {
    let memory = if parse::<Kick>(&body)?.fresh { Memory::Fresh } else { Memory::Keep };
    give(team, Order::Kick(agent, memory)).await
}

async fn request(ChosenAgent(team, agent): ChosenAgent) -> Reply {
    let look = move || -> Result<_, Failure> {
        let explain = team.agent_request(&agent, AgentRequest::Explain);
        team.ensure_up()?;
        request_in(call_if_running(&team.home, &explain)?.receive()??)
    };
    let conflict = |failure: Failure| Refusal::new(StatusCode::CONFLICT, failure.message());
    let (request, screen) = blocking(move || look().map_err(conflict)).await?;
    Ok(Json(
        json!({ "shown": spelt_out(&request), "request": request, "screen": screen.join("\n").trim_matches('\n') }),
    ))
}

#[derive(Deserialize)]
struct Answer {
    /// The one that the person has read.
    request: String,
}

async fn answer(ChosenAgent(team, agent): ChosenAgent, body: Bytes, verdict: Verdict) -> Reply {
    let Answer { request } = parse(&body)?;
    give(team, Order::Answer { agent, request, verdict }).await
}

async fn give(team: Team, order: Order) -> Reply {
    let done = blocking(move || order.give(&team).map_err(refusal)).await?;
    Ok(Json(json!({ "done": done })))
}

/// A browser would reorder a command by the controls of direction in it.
fn spelt_out(request: &str) -> String {
    let spell = |c| match c {
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => c.escape_unicode().to_string(),
        _ => c.to_string(),
    };
    printable(request.as_bytes()).chars().map(spell).collect()
}
