//! `sb agent`: the agents that have an identity, and their mail.

mod send;

use std::process::ExitCode;

use anyhow::anyhow;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use nbs_store::identity::{self, AgentId, Letter, Sender, Status};
use nbs_store::text::printable;

use super::mission::Mission;
use super::presence::{Census, EXIT_CODES, coded};
use super::rows::{self, Row, plain, quiet};
use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;
use crate::tui::text::age;
use crate::tui::theme;
pub use send::{content, sender};

/// See the agents that have an identity, write to them and wake them
#[derive(Parser)]
#[command(name = "nbs-agent", version, after_help = EXIT_CODES)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the agents that are known
    List {
        /// One JSON object on each line
        #[arg(long)]
        json: bool,
    },
    /// Show an agent's live sessions and unread mail
    Status {
        /// [default: the one that `sb` would start here]
        agent: Option<AgentId>,
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// Let the server's machine run an agent that was made on another, with all that members
    /// wrote for it
    Adopt {
        /// From then on, only admins may write for it
        agent: AgentId,
    },
    /// Wake an agent, and say whether anything runs that will hear it
    Trigger(send::Trigger),
    /// Write to an agent, or to several in a thread
    Send(send::Send),
    /// Print an agent's messages, newest first. None is marked as read.
    Inbox {
        /// [default: the one that `sb` would start here]
        agent: Option<AgentId>,
        /// Only those with this status
        #[arg(long, value_parser = one_of::<Status>(Status::WORDS))]
        status: Option<Status>,
        #[command(flatten)]
        page: Page,
    },
    /// Set the status of a message in an agent's inbox
    Mark {
        /// The message's number
        message: i64,
        /// What it becomes
        #[arg(value_parser = one_of::<Status>(Status::WORDS))]
        status: Status,
        /// Whose inbox [default: the one that `sb` would start here]
        #[arg(short, long)]
        agent: Option<AgentId>,
    },
    /// Print a thread, oldest first
    Thread {
        /// Such as pr:32
        key: String,
        #[command(flatten)]
        page: Page,
    },
    /// Close a thread to replies
    Close {
        /// Such as pr:32
        key: String,
    },
}

#[derive(Args)]
struct Page {
    /// How many of the newest, up to 200
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=200))]
    limit: u32,
    /// One JSON object on each line
    #[arg(long)]
    json: bool,
}

impl Run for Command {
    fn run(self) -> Outcome {
        self.action.run(&Census::open()?).map_err(coded)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Action {
    fn run(self, census: &Census) -> Result<(), Failure> {
        let store = &census.store;
        match self {
            Self::List { json: true } => rows::print_json(Mission::survey(census, None)?.agents)?,
            Self::List { .. } => rows::print(roster(&Mission::survey(census, None)?))?,
            Self::Status { agent, json } => {
                let agent = census.agent(agent)?;
                // One that an identity file names may never have run.
                if census.known(agent.clone()).is_err() {
                    store.enrol(&agent, None)?;
                }
                match (Mission::survey(census, Some(&agent))?, json) {
                    (mission, true) => rows::print_json(mission.agents)?,
                    (mission, false) => rows::print(mission.rows())?,
                }
            }
            Self::Adopt { .. } if sender()?.agent().is_some() => {
                let error = anyhow!("an agent may not adopt another\nhelp: ask your user to");
                return Err(Failure::new(INVALID, error));
            }
            Self::Adopt { agent } => store.adopt(&census.known(agent)?)?,
            Self::Trigger(trigger) => trigger.run(census)?,
            Self::Send(send) => send.run(census)?,
            Self::Inbox { agent, status, page } => {
                page.print(store.inbox(&addressee(census, agent)?, status, page.limit)?)?;
            }
            Self::Mark { message, status, agent } => {
                store.set_status(&addressee(census, agent)?, message, status)?;
            }
            Self::Thread { key, page } => {
                page.print(store.thread(&key, acting_agent()?.as_ref(), page.limit)?)?;
            }
            Self::Close { key } => store.close_thread(&key, acting_agent()?.as_ref())?,
        }
        Ok(())
    }
}

impl Page {
    fn print(&self, letters: Vec<Letter>) -> std::io::Result<()> {
        match self.json {
            true => rows::print_json(letters),
            false if letters.is_empty() => rows::print(["No messages.".into()]),
            false => {
                rows::print(letters.iter().map(whole).collect::<Vec<_>>().join(&Row::default()))
            }
        }
    }
}

/// A person is no agent, but has an inbox for the replies.
pub fn addressee(census: &Census, named: Option<AgentId>) -> Result<AgentId, Failure> {
    let person = match sender()? {
        Sender::Person(login) => Some(census.store.person()?.unwrap_or(login)),
        Sender::Agent(_) => None,
    };
    person.filter(|person| named.as_ref() == Some(person)).map_or_else(|| census.agent(named), Ok)
}

/// A person sees all of a thread, and may close any.
fn acting_agent() -> Result<Option<AgentId>, Failure> {
    Ok(sender()?.agent().cloned())
}

fn one_of<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = identity::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse::<T>())
}

fn roster(mission: &Mission) -> Vec<Row> {
    if mission.agents.is_empty() {
        return mission.rows();
    }
    let mut table = vec![["AGENT", "STATE", "BACKEND", "UNREAD", "ACTIVE"].map(quiet).to_vec()];
    table.extend(mission.agents.iter().map(|post| {
        vec![
            rows::name(post.agent.id.as_str()),
            post.state(),
            plain(post.agent.backend.as_deref().unwrap_or("-")),
            plain(post.agent.unread.to_string()),
            plain(post.active_at.map_or("never".into(), age)),
        ]
    }));
    rows::columns(table)
}

/// Its text is quoted, so that no line of it can pass for another message's heading.
fn whole(letter: &Letter) -> Vec<Row> {
    let mut heading = rows::heading(letter);
    heading.extend(letter.status.map(|status| quiet(format!("  {status}"))));
    heading.extend(letter.expires_at.map(|time| quiet(format!("  expires {time:.0}"))));
    let subject = letter.subject.as_ref().map(|it| plain(format!("Subject: {it}")));
    let text = printable(letter.content.as_bytes());
    let quoted = text.lines().map(|line| Row::from_iter([quiet("> "), line.to_owned().into()]));
    let subject = subject.map(|subject| subject.style(theme::HEADING).into());
    [heading].into_iter().chain(subject).chain(quoted).collect()
}
