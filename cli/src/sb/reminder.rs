//! `sb reminder`: letters that arrive at a set time.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use nbs_store::identity::{AgentId, Reminder};

use super::agent::{addressee, content, sender};
use super::presence::{Census, EXIT_CODES, coded};
use super::rows::{self, plain, quiet};
use crate::failure::{Failure, Outcome};
use crate::tools::Run;

/// Have a message wake an agent at a later time
#[derive(Parser)]
#[command(name = "nbs-reminder", version, after_help = EXIT_CODES)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Set a reminder
    Add {
        /// After a span such as 90m or 2d, or at an RFC 3339 time
        #[arg(value_parser = super::when)]
        when: Timestamp,
        /// The text; `-` takes it from standard input
        message: OsString,
        /// Who gets it [default: the one that `sb` would start here]
        #[arg(short, long)]
        agent: Option<AgentId>,
    },
    /// List those that are not yet due, the soonest first
    List {
        /// Only those that this agent set or will get
        #[arg(short, long)]
        agent: Option<AgentId>,
        /// One JSON object on each line
        #[arg(long)]
        json: bool,
    },
    /// Cancel one that is not yet due
    Cancel {
        /// The reminder's number
        id: i64,
    },
}

impl Run for Command {
    fn run(self) -> Outcome {
        self.action.run(&Census::open()?).map_err(coded)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Action {
    fn run(self, census: &Census) -> Result<(), Failure> {
        let (store, from) = (&census.store, sender()?);
        let rows = match self {
            Self::Add { when, message, agent } => {
                let to = addressee(census, agent)?;
                let Reminder { id, due_at, .. } =
                    store.remind(&from, &to, when, &content(&message)?)?;
                vec![plain(format!("Reminder {id} reaches {to} at {}.", local(due_at))).into()]
            }
            Self::List { agent, json } => {
                let agent = agent.map(|agent| addressee(census, Some(agent))).transpose()?;
                match store.reminders(agent.as_ref().or(from.agent()))? {
                    reminders if json => return Ok(rows::print_json(reminders)?),
                    reminders if reminders.is_empty() => vec!["No reminders.".into()],
                    reminders => table(&reminders),
                }
            }
            Self::Cancel { id } => {
                store.cancel_reminder(id, from.agent())?;
                vec![plain(format!("Cancelled reminder {id}.")).into()]
            }
        };
        Ok(rows::print(rows)?)
    }
}

fn table(reminders: &[Reminder]) -> Vec<rows::Row> {
    let heading = ["ID", "DUE", "TO", "FROM", "TEXT"].map(quiet).to_vec();
    let row = |it: &Reminder| {
        let [to, from] = [&it.recipient, &it.sender].map(|name| rows::name(name.as_str()));
        vec![plain(it.id.to_string()), plain(local(it.due_at)), to, from, rows::gist(&it.content)]
    };
    rows::columns([heading].into_iter().chain(reminders.iter().map(row)).collect())
}

fn local(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T %Z").to_string()
}
