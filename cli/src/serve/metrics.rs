//! `/metrics`: a workspace's teams, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;

use axum::extract;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use nbs_actors::status::{AgentStatus, State, TeamStatus};
use nbs_store::accounts::Role;

use super::teams::teams_in;
use super::{Access, Refusal, Routes, Server, blocking};
use crate::client::Team;

#[rustfmt::skip]
const STATES: [State; 9] = {
    use State::*;
    [Starting, Idle, Working, Blocked, Waiting, Running, Stopped, Failed, Unknown]
};

type Label<'a> = (&'static str, &'a str);

/// The text of each metric, as the format wants all of its samples together.
#[derive(Default)]
struct Exposition(BTreeMap<&'static str, String>);

/// A name and its help. As is the custom, a counter's name ends in `_total`.
struct Metric(&'static str, &'static str);

const UP: Metric = Metric("nbs_team_up", "Whether the team is up.");
const SUPERVISED: Metric = Metric("nbs_team_supervised", "Whether a runtime answers for the team.");
const PAUSED: Metric = Metric("nbs_team_paused", "Whether the team is paused.");
const MESSAGES: Metric =
    Metric("nbs_team_messages", "Messages in the team's chat and its archives.");
const TASKS: Metric = Metric("nbs_team_tasks", "Tasks of the team's project, by state.");
const STATE: Metric = Metric("nbs_agent_state", "1 for the state that the agent is in.");
const UNREAD: Metric = Metric("nbs_agent_unread", "Messages that the agent has not read.");
const RESTARTS: Metric =
    Metric("nbs_agent_restarts_total", "Automatic restarts since the team came up.");
const TOKENS: Metric = Metric("nbs_agent_tokens_total", "Tokens that the agent has used, by kind.");

pub(super) fn routes(routes: &mut Routes) {
    routes.get("/metrics", Role::Viewer, metrics);
}

async fn metrics(
    extract::State(server): extract::State<Server>,
    access: Access,
) -> Result<impl IntoResponse, Refusal> {
    let text = blocking(move || {
        let mut exposition = Exposition::default();
        teams_in(&server.home, &access.workspace).iter().for_each(|team| exposition.team(team));
        Ok(exposition.0.into_values().collect::<String>())
    });
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.await?))
}

impl Exposition {
    fn team(&mut self, team: &Team) {
        let root = team.id.root.to_string_lossy();
        let labels = [("project", &*root), ("team", &team.id.name)];
        let is_up = team.dir().is_up();
        let status = is_up.then(|| team.status_if_running().ok()).flatten();
        self.add(UP, &labels, None, is_up.into());
        self.add(SUPERVISED, &labels, None, status.is_some().into());
        if let Ok(count) = team.id.chat().end() {
            self.add(MESSAGES, &labels, None, count);
        }
        let Some(TeamStatus { paused, tasks, agents, .. }) = status else { return };
        self.add(PAUSED, &labels, None, paused.into());
        let tasks = [
            ("open", tasks.open),
            ("blocked", tasks.blocked),
            ("claimed", tasks.claimed),
            ("done", tasks.done),
        ];
        for (state, count) in tasks {
            self.add(TASKS, &labels, Some(("state", state)), count as u64);
        }
        for agent in &agents {
            self.agent(agent, &[labels[0], labels[1], ("agent", &agent.name)]);
        }
    }

    fn agent(
        &mut self,
        AgentStatus { state, unread, restarts, tokens, .. }: &AgentStatus,
        labels: &[Label],
    ) {
        for each in STATES {
            self.add(STATE, labels, Some(("state", &each.to_string())), (each == *state).into());
        }
        self.add(UNREAD, labels, None, *unread);
        self.add(RESTARTS, labels, None, (*restarts).into());
        for (kind, count) in
            [("input", tokens.input), ("cached", tokens.cached), ("output", tokens.output)]
        {
            self.add(TOKENS, labels, Some(("kind", kind)), count);
        }
    }

    fn add(
        &mut self,
        Metric(name, help): Metric,
        labels: &[Label],
        own: Option<Label>,
        value: u64,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let text = self
            .0
            .entry(name)
            .or_insert_with(|| format!("# HELP {name} {help}\n# TYPE {name} {kind}\n"));
        let quoted = |(name, value): &Label| {
            let value = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            format!(r#"{name}="{value}""#)
        };
        let labels: Vec<_> = labels.iter().chain(&own).map(quoted).collect();
        let _ = writeln!(text, "{name}{{{}}} {value}", labels.join(","));
    }
}
