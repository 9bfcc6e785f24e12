//! The tools with which an agent remembers. It can name no agent but itself.

use anyhow::ensure;
use jiff::Timestamp;
use nbs_actors::identity::memory_in_full;
use nbs_store::identity::{AgentId, Entry, Origin, Query, Salience};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{tool, tool_router};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Answer, MAX_RESULT, Server, more, or_else};
use crate::sb::memory::semantic;

/// What one memory may take of a result, however many there are.
const LEAST_SHARE: usize = 1500;
/// For the heading of a memory that has a result to itself.
const MARGIN: usize = 300;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["content"]))]
struct Remember {
    content: String,
    summary: Option<String>,
    /// type:id, such as project:parser
    topic_key: Option<String>,
    topic_summary: Option<String>,
    topics: Vec<String>,
    metadata: Option<Map<String, Value>>,
    /// RFC 3339
    #[schemars(with = "Option<String>")]
    expires_at: Option<Timestamp>,
    /// Your own id keeps it private; with none, all agents share it
    #[schemars(with = "Option<String>")]
    agent_id: Option<AgentId>,
    /// high and critical are shown at every start
    #[schemars(with = "String", extend("enum" = Salience::WORDS))]
    salience: Salience,
    #[schemars(with = "String", extend("enum" = Origin::WORDS))]
    source: Origin,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Recall {
    /// Plain words; with none, the newest
    query: String,
    #[schemars(with = "Option<String>")]
    source: Option<Origin>,
    #[schemars(with = "Option<String>")]
    salience: Option<Salience>,
    /// Any of them
    topics: Vec<String>,
    #[schemars(with = "Option<String>")]
    agent_id: Option<AgentId>,
    /// Default true
    include_shared: Option<bool>,
    include_expired: bool,
    limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Forget {
    id: i64,
}

#[tool_router(router = memory_tools, vis = "pub(super)")]
impl Server {
    /// Keep something for later sessions.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn remember(&self, Parameters(call): Parameters<Remember>) -> Answer {
        let (store, agent) = self.identity()?;
        only_as(agent, call.agent_id.as_ref())?;
        let entry = Entry {
            content: call.content,
            summary: call.summary,
            topic_key: call.topic_key,
            topic_summary: call.topic_summary,
            topics: call.topics,
            metadata: call.metadata,
            salience: call.salience,
            source: call.source,
            agent_id: call.agent_id,
            author: Some(agent.clone()),
            created_at: None,
            expires_at: call.expires_at,
        };
        let (id, warning) = match self.persona()?.is_guest() {
            // The settings for embeddings are those of a directory, and a guest has none here.
            true => (store.remember(&entry)?, None),
            false => semantic::remember(&store, &entry)?,
        };
        Ok(format!("{}\n{}", semantic::receipt(id, &entry), notice(warning)))
    }

    /// Search your own and the shared memories, best first.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn recall(&self, Parameters(call): Parameters<Recall>) -> Answer {
        let (store, agent) = self.identity()?;
        only_as(agent, call.agent_id.as_ref())?;
        let query = Query {
            is_trusted_only: false,
            text: call.query,
            agent: Some(agent.clone()),
            includes_shared: call.include_shared.unwrap_or(true),
            includes_expired: call.include_expired,
            salience: call.salience,
            source: call.source,
            topics: call.topics,
            limit: call.limit.unwrap_or(Query::USUAL_LIMIT),
        };
        let (found, warning) = match self.persona()?.is_guest() {
            true => (store.recall(&query, None)?, None),
            false => semantic::recall(&store, &query)?,
        };
        let share = ((MAX_RESULT - MARGIN) / found.len().max(1)).max(LEAST_SHARE);
        let (mut text, mut left_out) = (String::new(), found.len());
        for item in found.iter().map(|memory| memory_in_full(memory, share)) {
            if text.len() + item.len() > MAX_RESULT {
                break;
            }
            text += &item;
            left_out -= 1;
        }
        let text = or_else(text, "[nbs] No memories.\n");
        Ok(text + &more(left_out, "narrow the query") + &notice(warning))
    }

    /// Delete a memory that is yours or shared.
    #[tool(annotations(open_world_hint = false))]
    fn forget(&self, Parameters(Forget { id }): Parameters<Forget>) -> Answer {
        let (store, agent) = self.identity()?;
        store.forget(id, Some(agent))?;
        Ok(format!("Forgot memory {id}."))
    }
}

fn only_as(own: &AgentId, named: Option<&AgentId>) -> anyhow::Result<()> {
    ensure!(named.is_none_or(|it| it == own), "you are `{own}`: give that as agentId, or none");
    Ok(())
}

fn notice(warning: Option<String>) -> String {
    warning.map_or(String::new(), |it| format!("[nbs] {}\n", it.replace('\n', "; ")))
}
