//! `nbs mcp`: a team's tools and an identity's, on standard input and output.
//!
//! A model pays for every description and every result, so they are short and bounded. Tools
//! block the one thread, which keeps an agent's posts in the order that it made them.

mod guest;
mod identity;
mod memory;
mod team;
mod workspace;

use std::process::ExitCode;

use clap::Parser;
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::tool::{IntoCallToolResult, ToolCallContext};
use rmcp::model::{CallToolRequestParams, CallToolResponse};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt, tool_handler};

use crate::failure::{Failure, INVALID, Outcome};
use crate::sb::chat::gate::Gated;
use crate::tools::Run;
use identity::Persona;
use team::Seat;

const MAX_RESULT: usize = 9000;

/// As an agent, get the team's chat and tasks, and your inbox and memory, as MCP tools
#[derive(Parser)]
#[command(name = "nbs-mcp", version)]
#[command(
    after_help = "It speaks on standard input and output. The team's tools are for the agent \
                        that NBS_HANDLE, NBS_ROOT and NBS_TEAM name, and the others for the one \
                        that AGENT_ID or, outside a team, .ink/identity.json names."
)]
pub struct Command;

/// No tool is told who calls it, so an agent can act only as itself. It has the tools of the
/// parts that it has.
pub struct Server {
    seat: Option<Seat>,
    persona: Option<Persona>,
    tools: ToolRouter<Self>,
    /// Those that it would have, but for a guest's role.
    withheld: Vec<String>,
}

type Answer = Result<String, Failure>;

impl Run for Command {
    fn run(self) -> Outcome {
        let server = Server::from_environment().map_err(|error| Failure::new(INVALID, error))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            Gated(server).serve(rmcp::transport::stdio()).await?.waiting().await?;
            Ok(ExitCode::SUCCESS)
        });
        // A read of standard input cannot be cancelled, so it must not be waited for.
        runtime.shutdown_background();
        outcome
    }
}

impl Server {
    fn from_environment() -> anyhow::Result<Self> {
        let seat = Seat::from_environment();
        let persona = Persona::from_environment(seat.is_ok())?;
        if let (Err(error), None) = (&seat, &persona) {
            anyhow::bail!(
                "cannot tell whom to serve: {error:#}\n\
                 help: set NBS_HANDLE, NBS_ROOT and NBS_TEAM, as a team does for its agents, or run `sb init`"
            );
        }
        let mut tools = ToolRouter::new();
        if seat.is_ok() {
            tools += Self::team_tools();
        }
        if let Some(persona) = &persona {
            tools += Self::awakening_tools();
            if persona.agent.is_some() {
                tools += Self::agent_tools() + Self::document_tools();
            }
        }
        Ok(Self { seat: seat.ok(), persona, tools, withheld: Vec::new() })
    }

    fn agent_tools() -> ToolRouter<Self> {
        Self::identity_tools() + Self::memory_tools() + Self::reminder_tools()
    }
}

#[tool_handler(name = "nbs", router = self.tools)]
impl ServerHandler for Server {
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        match self.permit(&request.name) {
            Ok(()) => self.tools.call(ToolCallContext::new(self, request, context)).await,
            Err(refusal) => Answer::Err(refusal.into()).into_call_tool_result(),
        }
    }
}

impl rmcp::model::IntoContents for Failure {
    fn into_contents(self) -> Vec<rmcp::model::ContentBlock> {
        self.message().into_contents()
    }
}

fn bounded(mut text: String, command: &str) -> String {
    if text.len() > MAX_RESULT {
        text.truncate(text.floor_char_boundary(MAX_RESULT));
        text += &format!("\n[nbs] It is cut here. `{command}` shows all of it.");
    }
    text
}

/// As in mail, so that a task's words cannot pass for ours.
fn quoted(text: &str) -> String {
    text.split_terminator(['\n', '\u{2028}', '\u{2029}'])
        .map(|line| format!("> {line}\n"))
        .collect()
}

fn more(left_out: usize, hint: &str) -> String {
    if left_out == 0 {
        String::new()
    } else {
        format!("[nbs] {left_out} more did not fit: {hint}.\n")
    }
}

fn or_else(text: String, if_empty: &str) -> String {
    if text.is_empty() { if_empty.into() } else { text }
}
