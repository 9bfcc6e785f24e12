//! `send` and `trigger`, and what becomes of their letter.

use std::ffi::OsString;

use anyhow::anyhow;
use clap::Args;
use jiff::Timestamp;
use nbs_actors::status::State;
use nbs_store::identity::{self, AgentId, Draft, LetterKind, Priority, Sender, Wake};

use super::one_of;
use crate::chat::send::text_of;
use crate::failure::{Failure, INVALID};
use crate::guest::variable;
use crate::sb::presence::{Census, Setting, Sighting};
use crate::sb::rows::{self, plain};

#[derive(Args)]
#[command(override_usage = "sb agent send [OPTIONS] [AGENT,...] <MESSAGE>")]
pub struct Send {
    /// Several need --thread, and a reply to a thread needs none
    // Alone, it is the message. clap's `allow_missing_positional` lets no option stand between two.
    #[arg(value_name = "AGENT,...")]
    first: OsString,
    /// The text; `-` takes it from standard input
    message: Option<OsString>,
    /// The thread to start or reply to, such as pr:32
    #[arg(short, long, value_name = "KEY", visible_alias = "thread-key")]
    thread: Option<String>,
    /// One line
    #[arg(short, long, allow_hyphen_values = true)]
    subject: Option<String>,
    /// The more pressing are delivered first
    #[arg(short, long, default_value = "normal", value_parser = one_of::<Priority>(Priority::WORDS))]
    priority: Priority,
    /// Only a person may send a permission_grant
    #[arg(long = "type", value_name = "TYPE", default_value = "message")]
    #[arg(value_parser = one_of::<LetterKind>(LetterKind::WORDS))]
    kind: LetterKind,
    /// Drop it after a span such as 90m or 2d, or at an RFC 3339 time
    #[arg(long, value_name = "WHEN", value_parser = crate::sb::when)]
    expires: Option<Timestamp>,
    /// Wake nobody: it comes with each recipient's next turn
    #[arg(long)]
    no_trigger: bool,
    /// Wake every member of the thread
    #[arg(long, conflicts_with = "no_trigger")]
    trigger_all: bool,
    /// Print the receipt as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Trigger {
    /// Whom to wake
    agent: AgentId,
    /// Why; `-` takes it from standard input
    #[arg(short, long, allow_hyphen_values = true)]
    #[arg(default_value = "You were asked to wake. See to your inbox and your open work.")]
    message: OsString,
    /// The more pressing are delivered first
    #[arg(short, long, default_value = "normal", value_parser = one_of::<Priority>(Priority::WORDS))]
    priority: Priority,
}

impl Send {
    pub fn run(self, census: &Census) -> Result<(), Failure> {
        let (to, message) = match &self.message {
            Some(message) => (recipients(&self.first.to_string_lossy())?, message),
            None => (Vec::new(), &self.first),
        };
        let draft = Draft {
            to,
            thread: self.thread,
            subject: self.subject,
            content: content(message)?,
            kind: self.kind,
            priority: self.priority,
            metadata: None,
            expires_at: self.expires,
            wake: match (self.no_trigger, self.trigger_all) {
                (true, _) => Wake::Nobody,
                (_, true) => Wake::Everyone,
                _ => Wake::Usual,
            },
        };
        match self.json {
            true => Ok(rows::print_json([census.store.send(&sender()?, &draft)?])?),
            false => post(census, &draft),
        }
    }
}

impl Trigger {
    pub fn run(self, census: &Census) -> Result<(), Failure> {
        let (to, content) = (vec![self.agent], content(&self.message)?);
        let (kind, priority) = (LetterKind::Notification, self.priority);
        post(census, &Draft { to, content, kind, priority, ..Draft::default() })
    }
}

pub fn sender() -> anyhow::Result<Sender> {
    if let Some(agent) = crate::sb::enclosing_agent()? {
        return Ok(Sender::Agent(agent));
    }
    let login = variable("USER")?.or(variable("LOGNAME")?).and_then(|name| name.parse().ok());
    Ok(Sender::Person(login.map_or_else(|| "operator".parse(), Ok)?))
}

fn post(census: &Census, draft: &Draft) -> Result<(), Failure> {
    // First, since a failure after the letter is stored would have it sent again.
    let (live, agents) = (census.live_sessions(None)?, census.store.agents()?);
    let receipt = census.store.send(&sender()?, draft)?;
    let fates = receipt.recipients.iter().map(|agent| {
        if agents.iter().all(|known| known.id != *agent) {
            return format!("{agent} is a person, who finds it with `sb agent inbox {agent}`.");
        }
        let own = live.iter().filter(|seen| seen.session.agent == *agent);
        let best = own.min_by_key(|seen| (seen.setting, !seen.status.is_healthy()));
        format!("{agent} {}.", fate(census, best, receipt.woken.contains(agent)))
    });
    let lines = [format!("Sent as message {}.", receipt.id)].into_iter().chain(fates);
    Ok(rows::print(lines.map(|line| plain(line).into()))?)
}

fn fate(census: &Census, session: Option<&Sighting>, wakes: bool) -> String {
    let Some(seen) = session else {
        return "is not running: the message waits for its next start".into();
    };
    let outlook = match (seen.status, seen.setting) {
        (_, Setting::Terminal)
            if wakes && !census.store.may_wake(&seen.session.id).unwrap_or(false) =>
        {
            "mail starts no more turns there, so it gets the message with its next prompt"
        }
        (State::Idle, Setting::Terminal) if wakes && !census.has_bell(seen) => {
            "it cannot be woken there, and gets the message with its next prompt"
        }
        (State::Working, Setting::Terminal) if wakes => "it gets the message when this turn ends",
        (_, Setting::PausedTeam) => "the team is paused, so the message waits",
        _ if !wakes => "it is not woken, and gets the message with its next turn",
        (_, Setting::Elsewhere) => {
            "it is woken if it can be, or gets the message with its next turn"
        }
        (State::Idle, _) => "the message wakes it",
        (State::Working, _) => "it gets the message in this turn, or is woken after it",
        _ => "the message waits until it can take a turn",
    };
    format!(
        "is {} in session {} ({}): {outlook}",
        seen.state_word(),
        seen.short_id(),
        rows::host(seen)
    )
}

pub fn content(message: &OsString) -> Result<String, Failure> {
    String::from_utf8(text_of(message)?).map_err(|_| {
        let error = anyhow!("the message is not UTF-8\nhelp: send the name of a file that has it");
        Failure::new(INVALID, error)
    })
}

fn recipients(list: &str) -> identity::Result<Vec<AgentId>> {
    list.split(',').map(str::parse).collect()
}
