//! `sb session`: the runs of a CLI under an identity, at a terminal or in a team.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::anyhow;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand};
use jiff::Timestamp;
use nbs_store::identity::{AgentId, Host, SessionState};

use super::presence::{Census, EXIT_CODES, Setting, Sighting, coded, team_command};
use super::rows::{self, Row, plain, quiet};
use crate::failure::{Failure, INVALID, Outcome};
use crate::guest::variable;
use crate::tools::Run;
use crate::tui::text::age;

/// List the sessions of agents with an identity, and go back to one
#[derive(Parser)]
#[command(name = "nbs-session", version, after_help = EXIT_CODES)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the live sessions and the latest that have ended, by agent
    List(List),
    /// Show a session, with its CLI's own id for the conversation
    Show {
        #[command(flatten)]
        id: Id,
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the command that resumes a session
    Resume(Id),
    /// Record that a session has ended. Its CLI is left running.
    End {
        /// Its id, or the start of it [default: INK_SESSION_ID, or your agent's one live session]
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: Option<String>,
    },
}

#[derive(Args)]
struct Id {
    /// The session's id, or the start of it
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: String,
}

#[derive(Args)]
struct List {
    /// One row for each, with no groups
    #[arg(long)]
    flat: bool,
    /// Only this agent's
    #[arg(short, long)]
    agent: Option<AgentId>,
    /// The most to list of those that have ended
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// One JSON object on each line
    #[arg(long, conflicts_with = "flat")]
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
        match self {
            Self::List(list) => list.run(census)?,
            Self::Show { id, json: true } => rows::print_json([census.session(&id.id)?])?,
            Self::Show { id, .. } => rows::print(details(&census.session(&id.id)?))?,
            Self::Resume(Id { id }) => {
                let seen = census.session(&id)?;
                writeln!(io::stdout(), "{}", seen.resumption()?)?;
                if seen.is_live() && seen.setting == Setting::Terminal {
                    writeln!(io::stderr(), "warning: it is still open, as {}", rows::host(&seen))?;
                }
            }
            Self::End { id } => end(census, &chosen(census, id)?)?,
        }
        Ok(())
    }
}

impl List {
    fn run(self, census: &Census) -> Result<(), Failure> {
        let agent = self.agent.map(|agent| census.known(agent)).transpose()?;
        let mut sessions = census.sessions(agent.as_ref())?;
        let kept = sessions.partition_point(Sighting::is_live).saturating_add(self.limit);
        let older = sessions.drain(kept.min(sessions.len())..).count();
        if self.json {
            return Ok(rows::print_json(sessions)?);
        }
        let mut rows = match self.flat {
            _ if sessions.is_empty() && older == 0 => vec!["No sessions. `sb` starts one.".into()],
            true => flat(&sessions),
            false => grouped(&sessions),
        };
        rows.extend((older > 0).then(|| quiet(format!("{older} more: --limit lists them")).into()));
        Ok(rows::print(rows)?)
    }
}

fn flat(sessions: &[Sighting]) -> Vec<Row> {
    let heading = ["AGENT", "SESSION", "STATE", "BACKEND", "ACTIVE", "HOST", "DIRECTORY"];
    let row = |seen: &Sighting| {
        [vec![rows::name(seen.session.agent.as_str())], rows::session(seen)].concat()
    };
    rows::columns([heading.map(quiet).into()].into_iter().chain(sessions.iter().map(row)).collect())
}

fn grouped(sessions: &[Sighting]) -> Vec<Row> {
    let mut groups = BTreeMap::<&AgentId, Vec<&Sighting>>::new();
    sessions.iter().for_each(|seen| groups.entry(&seen.session.agent).or_default().push(seen));
    let group = |(agent, own): (&AgentId, Vec<&Sighting>)| {
        [vec![rows::name(agent.as_str()).into()], rows::sessions(own.into_iter())].concat()
    };
    groups.into_iter().map(group).collect::<Vec<_>>().join(&Row::default())
}

fn details(seen: &Sighting) -> Vec<Row> {
    let session = &seen.session;
    let when = |time: Timestamp| Some(plain(format!("{time:.0} ({})", age(time))));
    let facts = [
        ("Session", Some(plain(&session.id))),
        ("Agent", Some(rows::name(session.agent.as_str()))),
        ("State", Some(rows::state(seen))),
        ("Host", Some(plain(rows::host(seen)))),
        ("Backend", Some(plain(&session.backend))),
        ("Conversation", session.conversation.as_ref().map(plain)),
        ("Directory", Some(plain(&session.directory))),
        ("Studio", session.studio.as_ref().map(plain)),
        ("Started", when(session.started_at)),
        ("Active", when(session.active_at)),
        ("Note", session.note.as_ref().map(plain)),
        ("Resume", seen.resumption().ok().map(plain)),
    ];
    let row = |(label, fact): (&str, Option<_>)| Some(vec![quiet(label), fact?]);
    rows::columns(facts.into_iter().filter_map(row).collect())
}

fn chosen(census: &Census, id: Option<String>) -> Result<Sighting, Failure> {
    if let Some(id) = id.or(variable("INK_SESSION_ID")?) {
        return Ok(census.session(&id)?);
    }
    let agent = census.agent(None)?;
    match <[Sighting; 1]>::try_from(census.live_sessions(Some(&agent))?) {
        Ok([only]) => Ok(only),
        Err(live) if live.is_empty() => {
            Err(anyhow!("{agent} has no live session\nhelp: `sb session list` shows them all")
                .into())
        }
        Err(live) => {
            let ids = live.iter().map(Sighting::short_id).collect::<Vec<_>>().join(", ");
            let error = anyhow!("{agent} has several live sessions\nhelp: name one of {ids}");
            Err(Failure::new(INVALID, error))
        }
    }
}

fn end(census: &Census, seen: &Sighting) -> Result<(), Failure> {
    let (session, id) = (&seen.session, seen.short_id());
    let report = match &session.host {
        _ if !seen.is_live() => format!("Session {id} had ended already."),
        Host::Team { root, team, member } => {
            let stop = team_command(&["stop", member], root, team);
            return Err(anyhow!("session {id} is run by a team\nhelp: `{stop}` ends it").into());
        }
        Host::Elsewhere { .. } => {
            census.store.update_session(&session.id, Some(SessionState::Ended), None)?;
            format!("Ended session {id}. A further turn {} takes it up again.", rows::host(seen))
        }
        Host::Process { pid, .. } => {
            census.store.update_session(&session.id, Some(SessionState::Ended), None)?;
            format!(
                "Ended session {id}. Its CLI is still open, as pid {pid}, and a further turn there takes it up again."
            )
        }
    };
    Ok(rows::print([plain(report).into()])?)
}
