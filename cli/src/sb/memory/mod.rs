//! `sb memory`.

mod embeddings;
mod ollama;
pub mod semantic;
mod settings;
mod transfer;

use std::env;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::{Args, Parser, Subcommand};
use jiff::Timestamp;
use nbs_actors::home::Home;
use nbs_actors::identity::memory_in_full;
use nbs_actors::studio;
use nbs_store::identity::{self, AgentId, Entry, Origin, Query, Salience, Store};
use nbs_store::text::printable;
use serde_json::{Map, Value};

use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;

/// Well past what the store takes, which then says what its limit is.
const MAX_INPUT: u64 = 1 << 20;

/// Keep and find what agents remember from one session to the next
#[derive(Parser)]
#[command(name = "nbs-memory", version)]
pub struct Command {
    /// The agent whose private memories are meant
    #[arg(short, long, global = true)]
    agent: Option<AgentId>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Action {
    /// Store a memory, which all agents share unless -a or --private is given
    Remember(Remember),
    /// Search the agent's own and the shared memories, best first
    Recall(Recall),
    /// Delete a memory that is the agent's own or shared
    Forget { id: i64 },
    /// Write all memories as JSON lines, or with -a those that one agent sees
    Export {
        /// A new file [default: standard output]
        file: Option<PathBuf>,
    },
    /// Add the memories of an export that are not here yet
    Import {
        /// [default: standard input]
        file: Option<PathBuf>,
    },
    /// Turn on recall by meaning, through Ollama
    Install(embeddings::Install),
    /// Embed the memories that have no embedding
    Backfill(embeddings::Backfill),
}

#[derive(Args)]
struct Remember {
    /// The text, or - for standard input
    #[arg(required = true)]
    content: Vec<String>,
    /// For the current agent alone
    #[arg(long)]
    private: bool,
    /// Shown in the digest if the text is long
    #[arg(long)]
    summary: Option<String>,
    /// What the digest groups it under, such as project:parser
    #[arg(long)]
    topic_key: Option<String>,
    /// A line about that topic
    #[arg(long, requires = "topic_key")]
    topic_summary: Option<String>,
    /// A topic to find it by; repeat it for more
    #[arg(long = "topic", value_name = "TOPIC")]
    topics: Vec<String>,
    /// A JSON object
    #[arg(long, value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
    metadata: Option<Map<String, Value>>,
    /// Such as 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME")]
    expires_at: Option<Timestamp>,
    /// low, medium, high or critical; the last two are shown at every start
    #[arg(long, default_value_t)]
    salience: Salience,
    /// observation, conversation, user_stated, inferred or session
    #[arg(long, default_value_t)]
    source: Origin,
}

#[derive(Args)]
struct Recall {
    /// Plain words; with none, the newest are listed
    query: Vec<String>,
    /// Only those with this topic; repeat it for any of several
    #[arg(long = "topic", value_name = "TOPIC")]
    topics: Vec<String>,
    /// Only those of this salience
    #[arg(long)]
    salience: Option<Salience>,
    /// Only those from this source
    #[arg(long)]
    source: Option<Origin>,
    /// Only the agent's own
    #[arg(long)]
    no_shared: bool,
    /// Also those that have expired
    #[arg(long)]
    include_expired: bool,
    /// How many, up to 100
    #[arg(short = 'n', long, default_value_t = Query::USUAL_LIMIT)]
    limit: u32,
    /// Print each as a line of JSON
    #[arg(long)]
    json: bool,
}

/// On whose behalf the command runs.
struct Caller {
    named: Option<AgentId>,
    /// The agent in whose session it runs. `None` for the user.
    inside: Option<AgentId>,
}

impl Run for Command {
    fn run(self) -> Outcome {
        self.perform().map(|()| ExitCode::SUCCESS).map_err(|failure| match failure.cause() {
            Some(identity::Error::Invalid(_)) => failure.with_code(INVALID),
            _ => failure,
        })
    }
}

impl Command {
    fn perform(self) -> Result<(), Failure> {
        let caller = Caller::new(self.agent)?;
        let store = || Home::from_environment()?.identities();
        let is_file = |path: &&Path| *path != "-";
        match self.action {
            Action::Remember(it) => it.run(&store()?, &caller)?,
            Action::Recall(it) => it.run(&store()?, &caller)?,
            Action::Forget { id } => {
                store()?.forget(id, caller.agent()?.as_ref())?;
                writeln!(io::stdout(), "Forgot memory {id}.")?;
            }
            Action::Export { file } => {
                transfer::export(&store()?, caller.given(), file.as_deref().filter(is_file))?;
            }
            Action::Import { file } => {
                transfer::import(&store()?, caller.given(), file.as_deref().filter(is_file))?;
            }
            Action::Install(it) => it.run()?,
            Action::Backfill(it) => it.run(&store()?)?,
        }
        Ok(())
    }
}

impl Caller {
    fn new(named: Option<AgentId>) -> Result<Self, Failure> {
        let inside = super::enclosing_agent()?;
        match (&named, &inside) {
            (Some(other), Some(own)) if other != own => Err(Failure::new(
                INVALID,
                anyhow!("`{own}` cannot use the memories of `{other}`\nhelp: leave out -a"),
            )),
            _ => Ok(Self { named, inside }),
        }
    }

    fn given(&self) -> Option<&AgentId> {
        self.named.as_ref().or(self.inside.as_ref())
    }

    /// The one that is given, or else the one that `sb` would launch here.
    fn agent(&self) -> anyhow::Result<Option<AgentId>> {
        Ok(match self.given() {
            Some(agent) => Some(agent.clone()),
            None => studio::try_resolve(None, None, &env::current_dir()?)?.map(|it| it.agent),
        })
    }
}

impl Remember {
    fn run(self, store: &Store, caller: &Caller) -> anyhow::Result<()> {
        let agent_id = match self.private {
            true => Some(caller.agent()?.context("private to whom?\nhelp: name an agent with -a")?),
            false => caller.named.clone(),
        };
        let mut content = self.content.join(" ");
        if content == "-" {
            content = io::read_to_string(io::stdin().take(MAX_INPUT))
                .context("cannot read standard input")?;
        }
        let entry = Entry {
            content,
            summary: self.summary,
            topic_key: self.topic_key,
            topic_summary: self.topic_summary,
            topics: self.topics,
            metadata: self.metadata,
            salience: self.salience,
            source: self.source,
            agent_id,
            author: caller.inside.clone(),
            created_at: None,
            expires_at: self.expires_at,
        };
        let (id, warning) = semantic::remember(store, &entry)?;
        writeln!(io::stdout(), "{}", semantic::receipt(id, &entry))?;
        warn(warning)
    }
}

impl Recall {
    fn run(self, store: &Store, caller: &Caller) -> anyhow::Result<()> {
        let query = Query {
            is_trusted_only: false,
            text: self.query.join(" "),
            agent: caller.agent()?,
            includes_shared: !self.no_shared,
            includes_expired: self.include_expired,
            salience: self.salience,
            source: self.source,
            topics: self.topics,
            limit: self.limit,
        };
        let (found, warning) = semantic::recall(store, &query)?;
        let mut text = String::new();
        for memory in &found {
            text += &match self.json {
                true => serde_json::to_string(memory)? + "\n",
                false => memory_in_full(memory, usize::MAX),
            };
        }
        if found.is_empty() && !self.json {
            text += "No memories.\n";
        }
        warn(warning)?;
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

fn warn(warning: Option<String>) -> anyhow::Result<()> {
    let write = |text: String| writeln!(io::stderr(), "warning: {}", printable(text.as_bytes()));
    Ok(warning.map_or(Ok(()), write)?)
}
