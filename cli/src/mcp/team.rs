//! The tools of a team's agent: the chat, the bus, the tasks and the status.

use std::env;

use anyhow::Context;
use nbs_actors::Envelope;
use nbs_store::accounts::Role;
use nbs_store::bus::{Bus, Draft};
use nbs_store::chat::{Chat, Handle, Query, Start};
use nbs_store::identity::Guest;
use nbs_store::tasks::{self, Change, Id, Party, Right, State};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{tool, tool_router};
use serde::Deserialize;

use super::{Answer, Server, bounded, more, or_else, quoted};
use crate::client::Team;
use crate::failure::Failure;
use crate::task::{Desk, view};
use crate::team::table;
use crate::{bus, chat, workers};

/// More than this many messages never fit in one result.
const MAX_MESSAGES: usize = 200;
const USUAL_MESSAGES: usize = 20;

pub struct Seat {
    team: Team,
    handle: Handle,
    chat: Chat,
    bus: Bus,
    /// Set for a person who comes through the server. This process is then not theirs.
    guest_role: Option<Role>,
}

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

#[tool_router(router = team_tools, vis = "pub(super)")]
impl Server {
    /// Post to the team's chat. @name or @team wakes them.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn chat_send(&self, Parameters(ChatSend { message }): Parameters<ChatSend>) -> Answer {
        let Seat { chat, handle, guest_role, .. } = self.seat()?;
        let post = if guest_role.is_some() { chat::post_vouched } else { chat::post };
        let posted = post(chat, handle, message.as_bytes())?;
        Ok(posted.warning.unwrap_or_else(|| format!("Posted as message {}.", posted.number)))
    }

    /// Read unread chat. New mail comes by itself: never poll.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn chat_read(&self, Parameters(ChatRead { last, offset }): Parameters<ChatRead>) -> Answer {
        let text = match (last, self.seat()?) {
            (0, seat) if seat.guest_role.is_none() => seat.unread()?,
            // A guest has no place in the chat, and moves nobody else's.
            (0, seat) => seat.history(USUAL_MESSAGES, offset)?,
            (_, seat) => seat.history(last, offset)?,
        };
        Ok(or_else(text, "[nbs] No messages."))
    }

    /// Publish an event on the project's bus.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn bus_publish(&self, Parameters(event): Parameters<BusPublish>) -> Answer {
        let draft = Draft {
            source: self.seat()?.handle.as_str(),
            kind: &event.r#type,
            priority: event.priority.parse()?,
            payload: &event.payload,
        };
        bus::publish(&self.seat()?.bus, &draft, None)
    }

    /// List pending bus events.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn bus_check(&self) -> Answer {
        let (events, mut envelope) =
            (self.seat()?.bus.pending_news()?, Envelope::of_chat(&self.seat()?.chat));
        let shown = events.iter().take_while(|event| envelope.add_bus_event(event)).count();
        let text = envelope.seal(0) + &more(events.len() - shown, "`nbs-bus check` lists all");
        Ok(or_else(text, "[nbs] No events."))
    }

    /// Mark a bus event as dealt with.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn bus_ack(&self, Parameters(BusAck { event }): Parameters<BusAck>) -> Answer {
        self.seat()?.bus.ack(&event)?;
        Ok("Acknowledged.".into())
    }

    /// Start a worker on one task. Its report comes to you as mail.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn worker_spawn(
        &self,
        Parameters(WorkerSpawn { slug, task }): Parameters<WorkerSpawn>,
    ) -> Answer {
        workers::spawn_unasked(&self.seat()?.team, self.seat()?.handle.as_str(), &slug, task)
    }

    /// As a worker: end your task with a report.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn worker_finish(
        &self,
        Parameters(WorkerFinish { report, state }): Parameters<WorkerFinish>,
    ) -> Answer {
        let end = workers::parse_end(state.as_deref().unwrap_or("completed"))?;
        workers::finish(&self.seat()?.team, self.seat()?.handle.as_str(), end, &report)
    }

    /// Add a task to the project's list.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn task_add(&self, Parameters(task): Parameters<TaskAdd>) -> Answer {
        let TaskAdd { title, detail, after, assignee } = task;
        let assignee = Some(assignee).filter(|name| !name.is_empty());
        let id = self.seat()?.desk()?.add(tasks::Draft { title, detail, after, assignee })?;
        Ok(format!("Added task {id}."))
    }

    /// List unfinished tasks, or act on one.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn task(&self, Parameters(TaskCall { action, id }): Parameters<TaskCall>) -> Answer {
        let apply = |change| self.seat()?.desk()?.apply(id, change, Right::Own);
        match action {
            TaskAction::Claim => apply(Change::Claimed),
            TaskAction::Done => apply(Change::Done),
            TaskAction::Release => apply(Change::Released),
            TaskAction::Show => {
                let board = self.seat()?.team.id.tasks().read()?;
                Ok(bounded(quoted(&view::page(&board, board.task(id)?)), "nbs-task show"))
            }
            TaskAction::List => {
                let board = self.seat()?.team.id.tasks().read()?;
                let left = board.tasks().iter().filter(|task| board.state(task) != State::Done);
                let text: String = left.map(|task| view::line(&board, task)).collect();
                Ok(or_else(bounded(quoted(&text), "nbs-task list"), "[nbs] No unfinished tasks."))
            }
        }
    }

    /// Reserve files, so that others cannot edit them.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn claim_files(&self, Parameters(call): Parameters<ClaimFiles>) -> Answer {
        let text = match (call.release, self.seat()?.desk()?) {
            (true, desk) => desk.release(&call.paths, Right::Own)?,
            (false, desk) => desk.claim(&call.paths)?,
        };
        Ok(or_else(bounded(text, "nbs-claim --list"), "[nbs] No paths were given."))
    }

    /// Show each agent's state.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn team_status(&self) -> Answer {
        let Seat { team, guest_role, .. } = self.seat()?;
        team.ensure_up()?;
        let status = if guest_role.is_some() { team.status_if_running()? } else { team.status()? };
        Ok(bounded(table::table(&status), "nbs-team status"))
    }
}

impl Server {
    fn seat(&self) -> anyhow::Result<&Seat> {
        self.seat.as_ref().context("you are in no team")
    }
}

impl Seat {
    pub fn from_environment() -> anyhow::Result<Self> {
        let (team, handle) = Team::own()?;
        let chat = env::var_os("NBS_CHAT").map_or_else(|| team.id.chat(), Chat::at);
        Ok(Self { handle: handle.parse()?, chat, bus: team.id.bus(), team, guest_role: None })
    }

    pub fn for_guest(team: Team, guest: &Guest) -> anyhow::Result<Self> {
        let (chat, bus) = (team.id.chat(), team.id.bus());
        let spec = team.dir().last_spec().context("the team has never been up")?;
        let handle = crate::serve::handle_of(guest.person.as_str(), guest.is_host, &spec)?;
        Ok(Self { handle, chat, bus, team, guest_role: Some(guest.role) })
    }

    fn desk(&self) -> Result<Desk, Failure> {
        let (id, name) = (&self.team.id, self.handle.as_str());
        let Some(role) = self.guest_role else { return Desk::new(id, id.party(name)) };
        role.require(Role::Admin)?;
        Ok(Desk::new(id, Party { name: name.into(), team: None })?.standing_in(&id.root))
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

fn normal() -> String {
    "normal".into()
}
