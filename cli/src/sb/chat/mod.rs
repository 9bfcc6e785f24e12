//! `sb chat`: a conversation that we own, and that any of the CLIs can carry on.
//!
//! A CLI runs for one turn and remembers nothing. The [`transcript`] is the truth, and each turn
//! gets the [`context`] that is made from it. [`repl`] is the session, which [`screen`] and
//! [`plain`] show.

mod attach;
mod commands;
mod context;
pub mod delegation;
pub mod gate;
mod leave;
mod news;
mod page;
mod plain;
mod policy;
mod post;
mod repl;
mod rules;
mod run;
mod screen;
mod settings;
mod skills;
mod slash;
mod tools;
pub mod transcript;
mod turn;
mod wording;

use std::collections::VecDeque;
use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{Parser, value_parser};
use nbs_actors::studio::resolve;
use nbs_store::identity::{AgentId, check_thread_key};

use super::presence::{Census, Sighting, coded, line_in};
use crate::chat::send::text_of;
use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;
use crate::tui::Console;
use policy::PolicyFile;
use repl::{MAX_MESSAGE, Repl, too_long};
use settings::{Mode, Settings};
use transcript::Transcript;

/// Talk with an agent in a REPL that owns the transcript, the context and the tool policy
#[derive(Parser)]
#[command(name = "nbs-repl", version)]
#[command(after_help = "It is also `sb chat` and `sb alpha`. /help lists its commands.\n\n\
    Exit codes: 0 success, 1 failure (with no terminal, of any turn or command), 2 no such \
    session, 4 invalid arguments, 130 interrupted")]
pub struct Command {
    /// The identity [default: AGENT_ID, .ink/identity.json, ~/.ink/config.json]
    #[arg(short, long, value_name = "ID")]
    agent: Option<String>,
    /// claude, codex or gemini [default: the session's, .ink/identity.json, claude]
    #[arg(short, long, value_name = "NAME")]
    backend: Option<String>,
    /// The model, as the CLI names it
    #[arg(short, long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// Bind the session to a thread, such as pr:123
    #[arg(long, value_name = "KEY")]
    thread_key: Option<String>,
    /// Choose one of the agent's sessions, by its id, thread, backend or note, and carry it on
    #[arg(long, value_name = "QUERY", num_args = 0..=1, default_missing_value = "", group = "session")]
    attach: Option<String>,
    /// The same, taking the newest
    #[arg(long, value_name = "QUERY", num_args = 0..=1, default_missing_value = "", group = "session")]
    attach_latest: Option<String>,
    /// Carry on the session with this id, or start of one
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new(), group = "session")]
    session_id: Option<String>,
    /// The first message; `-` takes it from standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<OsString>,
    /// Leave once the message, and any mail that is due, has been answered
    #[arg(long, requires = "message")]
    non_interactive: bool,
    /// Print a session's transcript, and follow it
    #[arg(long, value_name = "SESSION|PATH", group = "session", conflicts_with = "message")]
    tail_transcript: Option<PathBuf>,
    /// The most that a turn is given, by an estimate [default: 128000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1000..=1_000_000))]
    max_context_tokens: Option<u32>,
    /// Also look for mail and activity this often. They come at once without it
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    poll_seconds: Option<u32>,
    /// Which tools there are [default: backend]
    #[arg(long, value_name = "MODE")]
    tools: Option<Mode>,
    /// Be this CLI's hook for the write allowlist
    #[arg(long, value_name = "BACKEND", hide = true, exclusive = true)]
    guard_edits: Option<String>,
}

impl Run for Command {
    fn run(mut self) -> Outcome {
        if let Some(backend) = &self.guard_edits {
            return Ok(gate::guard_edits(backend));
        }
        let census = Census::open()?;
        if let Some(target) = self.tail_transcript {
            return plain::tail(&attach::transcript_named(&census, target).map_err(coded)?);
        }
        let message = self.message.take().map(|it| text_of(&it)).transpose()?;
        let message = message.map(checked).transpose().map_err(|it| Failure::new(INVALID, it))?;
        self.thread_key
            .as_deref()
            .map(check_thread_key)
            .transpose()
            .map_err(|it| coded(it.into()))?;
        let is_interactive = !self.non_interactive;
        let has_terminal =
            is_interactive && io::stdin().is_terminal() && io::stdout().is_terminal();
        let mut repl = self.begin(census, has_terminal).map_err(coded)?;
        repl.questions = has_terminal.then(VecDeque::new);
        message.into_iter().for_each(|line| repl.attempt(|repl| repl.enter(&line)));
        let outcome = match has_terminal {
            true => on_terminal(&mut repl),
            false => plain::converse(&mut repl, is_interactive),
        };
        repl.close();
        outcome
    }
}

impl Command {
    fn begin(self, census: Census, has_terminal: bool) -> Result<Repl, Failure> {
        let policy = PolicyFile::locate()?;
        policy.load()?;
        let cwd = env::current_dir().context("cannot find the current directory")?;
        let resolve = |agent| {
            resolve(agent, self.backend.as_deref(), &cwd).map_err(|it| Failure::new(INVALID, it))
        };
        let own = || resolve(self.agent.as_deref()).map(|found| found.agent);
        let earlier = match (&self.session_id, &self.attach, &self.attach_latest) {
            (Some(id), ..) => Some(attach::named(&census, id)?),
            (_, Some(query), _) => Some(attach::picked(&census, &own()?, query)?),
            (.., Some(query)) => Some(attach::latest(&census, &own()?, query)?),
            _ => None,
        };
        earlier.iter().try_for_each(|seen| attach::ensure_in_place(seen, &cwd))?;
        let owner = earlier.as_ref().map(|seen| seen.session.agent.as_str());
        let found = resolve(self.agent.as_deref().or(owner))?;
        let (id, transcript) = match &earlier {
            Some(seen) if seen.session.agent != found.agent => return Err(not_its_own(seen)),
            Some(seen) => (seen.session.id.clone(), attach::take(&census, seen, has_terminal)?),
            None => {
                let id = uuid::Uuid::new_v4().to_string();
                let transcript = Transcript::open(&transcript::path_of(&census.home, &id))?;
                (id, transcript.context("its transcript is in use")?)
            }
        };

        let kept = transcript::last_settings(transcript.entries());
        let mut settings =
            kept.map_or_else(|| Settings::new(found.backend.clone()), Settings::resumed);
        if self.backend.is_some() {
            settings.switch_to(found.backend.clone());
        }
        settings.model = self.model.or(settings.model);
        settings.thread = self.thread_key.or(settings.thread);
        settings.mode = self.tools.unwrap_or(settings.mode);
        settings.budget = self.max_context_tokens.map_or(settings.budget, |it| it as usize);
        let poll = self.poll_seconds.map(|seconds| Duration::from_secs(seconds.into()));
        Ok(Repl::begin(census, found, (id, transcript), settings, policy, poll)?)
    }
}

fn checked(message: Vec<u8>) -> anyhow::Result<String> {
    ensure!(message.len() <= MAX_MESSAGE, too_long());
    let message = String::from_utf8(message).context("the message is not UTF-8")?;
    ensure!(!message.trim().is_empty(), "the message is empty\nhelp: give it some text");
    Ok(message)
}

fn on_terminal(repl: &mut Repl) -> Outcome {
    let hint = attach_hint(&repl.found.agent, &repl.id, &env::current_dir()?.to_string_lossy());
    screen::converse(repl, Console::take("give --non-interactive and --message")?)?;
    // The terminal may be gone.
    let _ = writeln!(io::stdout(), "To carry on: {hint}");
    Ok(ExitCode::SUCCESS)
}

pub fn attach_hint(agent: &AgentId, session: &str, directory: &str) -> String {
    line_in(directory, &["sb", "chat", "-a", agent.as_str(), "--session-id", session])
}

fn not_its_own(seen: &Sighting) -> Failure {
    let (id, agent) = (seen.short_id(), &seen.session.agent);
    Failure::new(INVALID, anyhow!("session {id} is {agent}'s\nhelp: leave out -a"))
}
