//! `nbs mcp`: the chat, the bus, the tasks and the status as MCP tools, on standard input and output.
//!
//! A model pays for every description and every result, so they are short and bounded. Tools
//! block the one thread, which keeps an agent's posts in the order that it made them.

use std::env;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use nbs_actors::Envelope;
use nbs_store::bus::{Bus, Draft};
use nbs_store::chat::{Chat, Handle, Query, Start};
use nbs_store::tasks::{self, Change, Id, Right, State};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use serde::Deserialize;

use crate::client::Team;
use crate::failure::{Failure, INVALID, Outcome};
use crate::task::{Desk, view};
use crate::team::table;
use crate::tools::Run;
use crate::{bus, chat, workers};

/// More than this many messages never fit in one result.
const MAX_MESSAGES: usize = 200;
const MAX_RESULT: usize = 9000;

/// As an agent, get the chat, the bus, the tasks and the status as MCP tools
#[derive(Parser)]
#[command(name = "nbs-mcp", version)]
#[command(after_help = "It speaks on standard input and output, for the agent that NBS_HANDLE, \
                        NBS_ROOT and NBS_TEAM name.")]
pub struct Command;

impl Run for Command {
    fn run(self) -> Outcome {
        let server =
            Server::from_environment().context("cannot tell whom to serve").map_err(|error| {
                let help = "set NBS_HANDLE, NBS_ROOT and NBS_TEAM, as a team does for its agents";
                Failure::new(INVALID, anyhow::anyhow!("{error:#}\nhelp: {help}"))
            })?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            server.serve(rmcp::transport::stdio()).await?.waiting().await?;
            Ok(ExitCode::SUCCESS)
        });
        // A read of standard input cannot be cancelled, so it must not be waited for.
        runtime.shutdown_background();
        outcome
    }
}

/// No tool is told who calls it, so an agent can act only as itself.
struct Server {
    team: Team,
    handle: Handle,
    chat: Chat,
    bus: Bus,
}

type Answer = Result<String, Failure>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ChatSend {
    message: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ChatRead {
    /// Instead, the last N messages
    last: usize,
    /// With last: skip the newest N
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BusPublish {
    /// One word
    r#type: String,
    #[serde(default = "normal")]
    #[schemars(extend("enum" = ["critical", "high", "normal", "low"]))]
    priority: String,
    #[serde(default)]
    payload: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BusAck {
    /// Its name, from bus_check
    event: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WorkerSpawn {
    /// One lower-case word, to name it by
    slug: String,
    /// All that it needs to know
    task: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WorkerFinish {
    report: String,
    #[serde(default)]
    #[schemars(extend("enum" = ["completed", "failed", "escalated"]))]
    state: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TaskAdd {
    title: String,
    #[serde(default)]
    detail: String,
    /// Ids to be done first
    #[serde(default)]
    after: Vec<Id>,
    /// Woken when it is ready
    #[serde(default)]
    assignee: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TaskCall {
    action: TaskAction,
    #[serde(default)]
    id: Id,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum TaskAction {
    List,
    Show,
    Claim,
    Done,
    Release,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ClaimFiles {
    /// Or globs
    paths: Vec<String>,
    /// With no paths: all yours
    release: bool,
}

#[tool_router]
impl Server {
    /// Post to the team's chat. @name or @team wakes them.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn chat_send(&self, Parameters(ChatSend { message }): Parameters<ChatSend>) -> Answer {
        let posted = chat::post(&self.chat, &self.handle, message.as_bytes())?;
        Ok(posted.warning.unwrap_or_else(|| format!("Posted as message {}.", posted.number)))
    }

    /// Read unread chat. New mail comes by itself: never poll.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn chat_read(&self, Parameters(ChatRead { last, offset }): Parameters<ChatRead>) -> Answer {
        let text = if last == 0 { self.unread()? } else { self.history(last, offset)? };
        Ok(or_else(text, "[nbs] No messages."))
    }

    /// Publish an event on the project's bus.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn bus_publish(&self, Parameters(event): Parameters<BusPublish>) -> Answer {
        let draft = Draft {
            source: self.handle.as_str(),
            kind: &event.r#type,
            priority: event.priority.parse()?,
            payload: &event.payload,
        };
        bus::publish(&self.bus, &draft, None)
    }

    /// List pending bus events.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn bus_check(&self) -> Answer {
        let (events, mut envelope) = (self.bus.pending_news()?, Envelope::of_chat(&self.chat));
        let shown = events.iter().take_while(|event| envelope.add_bus_event(event)).count();
        let text = envelope.seal(0) + &more(events.len() - shown, "`nbs-bus check` lists all");
        Ok(or_else(text, "[nbs] No events."))
    }

    /// Mark a bus event as dealt with.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn bus_ack(&self, Parameters(BusAck { event }): Parameters<BusAck>) -> Answer {
        self.bus.ack(&event)?;
        Ok("Acknowledged.".into())
    }

    /// Start a worker on one task. Its report comes to you as mail.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn worker_spawn(
        &self,
        Parameters(WorkerSpawn { slug, task }): Parameters<WorkerSpawn>,
    ) -> Answer {
        workers::spawn_unasked(&self.team, self.handle.as_str(), &slug, task)
    }

    /// As a worker: end your task with a report.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn worker_finish(
        &self,
        Parameters(WorkerFinish { report, state }): Parameters<WorkerFinish>,
    ) -> Answer {
        let end = workers::parse_end(state.as_deref().unwrap_or("completed"))?;
        workers::finish(&self.team, self.handle.as_str(), end, &report)
    }

    /// Add a task to the project's list.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn task_add(&self, Parameters(task): Parameters<TaskAdd>) -> Answer {
        let TaskAdd { title, detail, after, assignee } = task;
        let assignee = Some(assignee).filter(|name| !name.is_empty());
        let id = self.desk()?.add(tasks::Draft { title, detail, after, assignee })?;
        Ok(format!("Added task {id}."))
    }

    /// List unfinished tasks, or act on one.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn task(&self, Parameters(TaskCall { action, id }): Parameters<TaskCall>) -> Answer {
        let apply = |change| self.desk()?.apply(id, change, Right::Own);
        match action {
            TaskAction::Claim => apply(Change::Claimed),
            TaskAction::Done => apply(Change::Done),
            TaskAction::Release => apply(Change::Released),
            TaskAction::Show => {
                let board = self.team.id.tasks().read()?;
                Ok(bounded(quoted(&view::page(&board, board.task(id)?)), "nbs-task show"))
            }
            TaskAction::List => {
                let board = self.team.id.tasks().read()?;
                let left = board.tasks().iter().filter(|task| board.state(task) != State::Done);
                let text: String = left.map(|task| view::line(&board, task)).collect();
                Ok(or_else(bounded(quoted(&text), "nbs-task list"), "[nbs] No unfinished tasks."))
            }
        }
    }

    /// Reserve files, so that others cannot edit them.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn claim_files(&self, Parameters(call): Parameters<ClaimFiles>) -> Answer {
        let text = match (call.release, self.desk()?) {
            (true, desk) => desk.release(&call.paths, Right::Own)?,
            (false, desk) => desk.claim(&call.paths)?,
        };
        Ok(or_else(bounded(text, "nbs-claim --list"), "[nbs] No paths were given."))
    }

    /// Show each agent's state.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn team_status(&self) -> Answer {
        Ok(bounded(table::table(&self.team.status()?), "nbs-team status"))
    }
}

#[tool_handler(name = "nbs")]
impl ServerHandler for Server {}

impl Server {
    fn from_environment() -> anyhow::Result<Self> {
        let (team, handle) = Team::own()?;
        let chat = env::var_os("NBS_CHAT").map_or_else(|| team.id.chat(), Chat::at);
        Ok(Self { handle: handle.parse()?, chat, bus: team.id.bus(), team })
    }

    fn desk(&self) -> Result<Desk, Failure> {
        Desk::new(&self.team.id, self.team.id.party(self.handle.as_str()))
    }

    /// The oldest that fit. Only those count as read.
    fn unread(&self) -> Answer {
        let (messages, mut envelope) =
            (self.chat.unread(&self.handle)?, Envelope::of_chat(&self.chat));
        let shown = messages.iter().take_while(|message| envelope.add_message(&self.chat, message));
        let (count, newest) =
            shown.fold((0, None), |(count, _), message| (count + 1, Some(message)));
        if let Some(newest) = newest {
            self.chat.offer(&self.handle, newest.number + 1)?;
        }
        Ok(envelope.seal(0) + &more(messages.len() - count, "call again"))
    }

    /// The newest that fit.
    fn history(&self, last: usize, offset: usize) -> Answer {
        let query =
            Query { last: Some(last.min(MAX_MESSAGES)), offset, ..Query::new(Start::Number(0)) };
        let messages = self.chat.read(&query)?.messages;
        let (mut trial, mut envelope) =
            (Envelope::of_chat(&self.chat), Envelope::of_chat(&self.chat));
        let shown = messages
            .iter()
            .rev()
            .take_while(|message| trial.add_message(&self.chat, message))
            .count();
        let (older, newest) = messages.split_at(messages.len() - shown);
        for message in newest {
            envelope.add_message(&self.chat, message);
        }
        let hint = format!("offset={} goes further back", offset.saturating_add(shown));
        Ok(envelope.seal(0) + &more(older.len(), &hint))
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

fn normal() -> String {
    "normal".into()
}
