//! The tools of an agent with a lasting identity: its documents, its session and its inbox.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use nbs_actors::Envelope;
use nbs_actors::home::Home;
use nbs_actors::studio::{backend_named, offer_as_default, try_resolve};
use nbs_store::identity::{
    AgentId, DocumentKind, Draft, Guest, Letter, LetterKind, Priority, Sender, Status, Store, Wake,
};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{tool, tool_router};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Answer, Server, more, or_else};
use crate::guest::variable;
use crate::hook::solo::calling_cli;
use crate::sb::chat::delegation::is_task;
use crate::sb::chat::gate::is_in_chat;
use crate::sb::init::replace_placeholder;
use crate::sb::launch::AWAKENING;

const USUAL_LISTED: u32 = 20;

pub struct Persona {
    door: Door,
    /// `None` during an awakening.
    pub agent: Option<AgentId>,
    session: Option<String>,
    /// Those who were awake before this awakening, whose documents it must not replace.
    elders: Vec<AgentId>,
}

/// The way to the store.
enum Door {
    /// This process is the agent's own, and so are its environment and its directory.
    Own(Home),
    /// This process is the server's, and has nothing of the guest's but the request.
    Guest(Guest, PathBuf),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct IdentitySave {
    #[schemars(with = "String", extend("enum" = DocumentKind::WORDS))]
    document: DocumentKind,
    /// All of it, as Markdown
    text: String,
    /// Only while awakening: your chosen name
    name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SessionNote {
    note: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct InboxSend {
    /// Several need a threadKey; a reply to one needs none
    #[schemars(with = "Vec<String>")]
    to: Vec<AgentId>,
    content: String,
    subject: Option<String>,
    /// Such as pr:32
    thread_key: Option<String>,
    #[schemars(with = "String", extend("enum" = Priority::WORDS))]
    priority: Priority,
    #[schemars(with = "String", extend("enum" = LetterKind::WORDS[..4]))]
    message_type: LetterKind,
    metadata: Option<Map<String, Value>>,
    /// RFC 3339
    #[schemars(with = "Option<String>")]
    expires_at: Option<Timestamp>,
    /// false wakes nobody
    trigger: Option<bool>,
    trigger_all: bool,
    #[schemars(with = "Vec<String>")]
    trigger_agents: Vec<AgentId>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct InboxRead {
    thread_key: Option<String>,
    #[schemars(with = "Option<String>")]
    status: Option<Status>,
    limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct InboxMark {
    id: i64,
    #[schemars(with = "String", extend("enum" = Status::WORDS))]
    status: Status,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ThreadClose {
    thread_key: String,
}

impl Persona {
    /// A team's agent has an identity only if its spec gives it one.
    pub fn from_environment(is_in_team: bool) -> anyhow::Result<Option<Self>> {
        let agent = match variable("AGENT_ID")? {
            _ if env::var_os(AWAKENING).is_some() && !is_in_team => None,
            Some(name) => Some(name.parse()?),
            None if is_in_team => return Ok(None),
            None => match try_resolve(None, None, &env::current_dir()?)? {
                Some(resolved) => Some(resolved.agent),
                None => return Ok(None),
            },
        };
        let (home, session) = (Home::from_environment()?, variable("INK_SESSION_ID")?);
        let known = if agent.is_none() { home.identities()?.agents()? } else { Vec::new() };
        let elders = known.into_iter().filter(|it| it.is_awakened).map(|it| it.id).collect();
        Ok(Some(Self { door: Door::Own(home), agent, session, elders }))
    }

    pub fn for_guest(guest: Guest, store_dir: PathBuf, agent: Option<AgentId>) -> Self {
        Self { door: Door::Guest(guest, store_dir), agent, session: None, elders: Vec::new() }
    }

    pub fn store(&self) -> anyhow::Result<Store> {
        match &self.door {
            Door::Own(home) => home.identities(),
            Door::Guest(guest, dir) => Ok(Store::visit(dir, guest.clone())?),
        }
    }

    pub fn author(&self) -> anyhow::Result<Sender> {
        match (&self.agent, &self.door) {
            (Some(agent), _) => Ok(Sender::Agent(agent.clone())),
            (None, Door::Guest(guest, _)) => Ok(Sender::Person(guest.person.clone())),
            (None, Door::Own(_)) => Err(anyhow!("you have no name yet")),
        }
    }

    pub fn is_guest(&self) -> bool {
        matches!(self.door, Door::Guest(..))
    }

    /// Whether its agent runs on the store's machine.
    pub fn is_hosted(&self) -> anyhow::Result<bool> {
        let agents = self.store()?.agents()?;
        Ok(agents.iter().any(|it| it.is_hosted && Some(&it.id) == self.agent.as_ref()))
    }
}

#[tool_router(router = awakening_tools, vis = "pub(super)")]
impl Server {
    /// Replace one of the documents that you are given at every start.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn identity_save(&self, Parameters(call): Parameters<IdentitySave>) -> Answer {
        let (persona, name) = (self.persona()?, call.name.map(|it| it.parse()).transpose()?);
        let agent: AgentId = match (persona.agent.clone(), name) {
            (Some(own), Some(name)) if own != name => {
                return Err(anyhow!("you are `{own}`, and cannot write as `{name}`").into());
            }
            (own, name) => own.or(name).context("give the `name` that you have chosen")?,
        };
        if persona.elders.contains(&agent) {
            return Err(anyhow!("`{agent}` is another agent's name, so choose again").into());
        }
        persona.store()?.save_document(Some(&agent), call.document, &call.text)?;
        if let Some(backend) =
            persona.agent.is_none().then(|| variable(AWAKENING)).transpose()?.flatten()
        {
            offer_as_default(&agent, &backend_named(&backend)?)
                .and_then(|()| replace_placeholder(&env::current_dir()?, &agent, &persona.elders))
                .context("it is saved, but only `sb -a` will start you")?;
        }
        Ok(format!("Saved the document `{}` of `{agent}`.", call.document))
    }
}

#[tool_router(router = identity_tools, vis = "pub(super)")]
impl Server {
    /// Say in a line what this session is working on.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn session_note(&self, Parameters(SessionNote { note }): Parameters<SessionNote>) -> Answer {
        let session = self.persona()?.session.as_ref().context("this session is not tracked")?;
        self.identity()?.0.note_session(session, &note)?;
        Ok("Noted.".into())
    }

    /// Write to other agents. It waits for one that is not running.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn inbox_send(&self, Parameters(call): Parameters<InboxSend>) -> Answer {
        let wake = match call.trigger {
            Some(false) => Wake::Nobody,
            _ if !call.trigger_agents.is_empty() => Wake::Only(call.trigger_agents),
            _ if call.trigger_all => Wake::Everyone,
            _ => Wake::Usual,
        };
        let draft = Draft {
            to: call.to,
            thread: call.thread_key,
            subject: call.subject,
            content: call.content,
            kind: call.message_type,
            priority: call.priority,
            metadata: call.metadata.map(Value::Object),
            expires_at: call.expires_at,
            wake,
        };
        let (store, agent) = self.identity()?;
        Ok(format!("Sent as letter {}.", store.send(&Sender::Agent(agent.clone()), &draft)?.id))
    }

    /// Reread your letters, or a thread. New ones come by themselves: never poll.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn inbox_read(&self, Parameters(call): Parameters<InboxRead>) -> Answer {
        let ((store, agent), limit) = (self.identity()?, call.limit.unwrap_or(USUAL_LISTED));
        let mut newest_first: Vec<Letter> = match &call.thread_key {
            Some(key) => store.thread(key, Some(agent), limit)?.into_iter().rev().collect(),
            None => store.inbox(agent, call.status, limit)?,
        };
        // This turn could act on a task with more than its scopes. Its status is no guide, since
        // `inbox_mark` changes that.
        let tasks =
            match newest_first.extract_if(.., |it| is_in_chat() && is_task(it, agent)).count() {
                0 => "",
                _ => "[nbs] Delegated tasks are left out, as each gets a turn of its own.\n",
            };
        let mut envelope = Envelope::default();
        let shown = newest_first.iter().take_while(|letter| envelope.add_letter(letter));
        let shown: Vec<i64> = shown.map(|letter| letter.id).collect();
        // They count as read when the turn ends, so a crash loses none.
        let session = match &self.persona()?.session {
            None if self.persona()?.is_guest() => None,
            // Without `sb`, only the installed hooks have named the session.
            None => {
                store.session_on(&calling_cli()?)?.filter(|it| it.agent == *agent).map(|it| it.id)
            }
            known => known.clone(),
        };
        if let Some(session) = &session {
            store.offer(agent, session, &shown)?;
        }
        let left_out = more(newest_first.len() - shown.len(), "`sb agent inbox` lists them");
        Ok(or_else(envelope.seal(0) + &left_out + tasks, "[nbs] No letters."))
    }

    /// Set the status of a letter that you got.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn inbox_mark(&self, Parameters(InboxMark { id, status }): Parameters<InboxMark>) -> Answer {
        let (store, agent) = self.identity()?;
        store.set_status(agent, id, status)?;
        Ok(format!("Letter {id} is {status}."))
    }

    /// Close a thread to replies.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn thread_close(&self, Parameters(call): Parameters<ThreadClose>) -> Answer {
        let (store, agent) = self.identity()?;
        store.close_thread(&call.thread_key, Some(agent))?;
        Ok("Closed.".into())
    }
}

impl Server {
    /// The store, and the agent that is served.
    pub(super) fn identity(&self) -> anyhow::Result<(Store, &AgentId)> {
        let persona = self.persona()?;
        Ok((persona.store()?, persona.agent.as_ref().context("you have no name yet")?))
    }

    pub(super) fn persona(&self) -> anyhow::Result<&Persona> {
        self.persona.as_ref().context("you have no lasting identity")
    }
}
