//! `nbs-team report`: what a team has done, from its files alone.

mod page;
mod prose;
mod sources;
pub mod timeline;

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use nbs_actors::events;
use serde::Serialize;

use self::sources::{Commit, Decision, Post, Task};
use self::timeline::{History, Timeline};
use crate::client::Team;
use crate::failure::{Failure, INVALID, Outcome};

#[derive(Args)]
pub struct Command {
    /// An age such as 1h30m, a date, a time, or epoch seconds
    #[arg(long, value_name = "TIME", default_value = "12h", value_parser = crate::chat::time::parse)]
    since: Timestamp,
    #[arg(long, default_value = "text")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

/// These names are the JSON that scripts read.
#[derive(Serialize)]
struct Report {
    team: String,
    root: PathBuf,
    operator: String,
    is_up: bool,
    /// It is up, but no runtime is running, as after a reboot.
    is_unsupervised: bool,
    since: Timestamp,
    until: Timestamp,
    unanswered: Vec<Post>,
    messages: usize,
    commits: Option<Vec<Commit>>,
    tasks: Vec<Task>,
    decisions: Vec<Decision>,
    #[serde(flatten)]
    history: History,
    /// What could not be read, and why.
    gaps: Vec<String>,
}

impl Command {
    pub fn run(self, team: &Team) -> Outcome {
        let now = Timestamp::now();
        if self.since > now {
            let error = anyhow!("--since is in the future\nhelp: give an age, such as `12h`");
            return Err(Failure::new(INVALID, error));
        }
        let is_unsupervised =
            team.dir().is_up() && team.home.site(env::current_exe()?).is_deserted();
        let report = Report::gather(team, self.since, now, is_unsupervised);
        let text = match if self.json { Format::Json } else { self.format } {
            Format::Text => prose::page(&report).text(),
            Format::Markdown => prose::page(&report).markdown(),
            Format::Json => serde_json::to_string(&report)? + "\n",
        };
        io::stdout().write_all(text.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Report {
    /// A source that cannot be read costs only its own part.
    fn gather(team: &Team, since: Timestamp, until: Timestamp, is_unsupervised: bool) -> Self {
        let (dir, chat, mut gaps) = (team.dir(), team.id.chat(), Gaps::default());
        let operator = dir.last_spec().map(|spec| spec.operator.clone());
        let operator = gaps.or_empty("the spec", operator.ok_or(anyhow!("it is damaged")));
        let messages = gaps.or_empty("the chat", sources::messages(&chat, since));
        let history = timeline(team, since).map(|timeline| match is_unsupervised {
            true => timeline.until_last_event(),
            false => timeline.until(until),
        });
        Self {
            team: team.id.name.clone(),
            root: team.id.root.clone(),
            is_up: dir.is_up(),
            is_unsupervised,
            since,
            until,
            messages: messages.len(),
            unanswered: sources::unanswered(messages, &operator),
            operator,
            commits: gaps.or_empty("the commits", sources::commits(&team.id.root, since)),
            tasks: gaps.or_empty("the tasks", sources::tasks(&team.id.root, since)),
            decisions: gaps.or_empty("the decisions", sources::decisions(&chat, since)),
            history: gaps.or_empty("the events", history),
            gaps: gaps.0,
        }
    }
}

#[derive(Default)]
struct Gaps(Vec<String>);

impl Gaps {
    fn or_empty<T: Default>(&mut self, source: &str, read: anyhow::Result<T>) -> T {
        read.inspect_err(|error| self.0.push(format!("Could not read {source}: {error:#}")))
            .unwrap_or_default()
    }
}

fn timeline(team: &Team, since: Timestamp) -> anyhow::Result<Timeline> {
    let (mut reader, mut timeline) = (events::Reader::new(&team.dir()), Timeline::since(since));
    while let Some(entry) = reader.next_entry()? {
        timeline.take(entry);
    }
    Ok(timeline)
}
