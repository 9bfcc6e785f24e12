//! `nbs-digest-spawn`, and the digest that new conversations start from.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::Parser;
use nbs_actors::events::Event;
use nbs_actors::staff::{Job, Parting, digest_path};
use nbs_store::chat::Chat;
use nbs_store::workers::End;

use super::hire::{hire, team_for};
use crate::client::Team;
use crate::failure::{Failure, Outcome};
use crate::guest::Feed;
use crate::progress::Progress;
use crate::project::Project;
use crate::tools::Run;

/// A chat of no more messages than this is its own digest.
const SHORT_CHAT: u64 = 10;

/// Have a worker write a digest of a chat, and post it there
#[derive(Parser)]
#[command(name = "nbs-digest-spawn", version)]
#[command(after_help = "Exit codes: 0 success, 1 failure, 4 invalid arguments")]
pub struct DigestSpawn {
    chat_file: PathBuf,
    /// Return when it is written, and print where it is kept
    #[arg(long)]
    wait: bool,
}

impl Run for DigestSpawn {
    fn run(self) -> Outcome {
        if Chat::at(&self.chat_file).end()? <= SHORT_CHAT {
            writeln!(
                io::stdout(),
                "The chat has {SHORT_CHAT} messages or fewer, and needs no digest."
            )?;
            return Ok(ExitCode::SUCCESS);
        }
        let chat = fs::canonicalize(&self.chat_file)?;
        let project = chat
            .ancestors()
            .find(|dir| dir.file_name().is_some_and(|name| name == ".nbs"))
            .and_then(|dir| dir.parent());
        let Project { home, root } = Project::at(project)?;
        let team = match home.teams_in(&root).into_iter().find(|id| id.chat().path() == chat) {
            Some(id) => Team { home, id },
            None => team_for(&root)?,
        };
        let job = Job::Digest { chat, is_posted: true };
        let line =
            if self.wait { make(&team, job)?.display().to_string() } else { hire(&team, job)? };
        writeln!(io::stdout(), "{line}")?;
        Ok(ExitCode::SUCCESS)
    }
}

/// `None` if the team has no conversations, or has said nothing. `on_hire` comes before a long wait.
pub fn digest_for_restart(team: &Team, on_hire: impl FnOnce()) -> Result<Option<String>, Failure> {
    team.ensure_up()?;
    let (chat, spec) = (team.id.chat(), team.dir().last_spec());
    if !spec
        .iter()
        .flat_map(|spec| &spec.agents)
        .any(|agent| agent.process.program.assistant().is_some())
    {
        return Ok(None);
    }
    if chat.end()? <= SHORT_CHAT {
        let lines: String = chat.since(0)?.iter().map(|message| format!("{message}\n")).collect();
        return Ok(Some(lines).filter(|lines| !lines.is_empty()));
    }
    on_hire();
    let path = make(team, Job::Digest { chat: chat.path().into(), is_posted: false }).map_err(
        |failure| {
            anyhow!(
                "nothing was restarted: {}\nhelp: `nbs-team restart --no-digest` does without",
                failure.message()
            )
        },
    )?;
    Ok(Some(fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?))
}

/// Waits for the digest, and gives its path. The runtime bounds the worker's time.
fn make(team: &Team, job: Job) -> Result<PathBuf, Failure> {
    let mut feed = Feed::from_now(team)?;
    let name = hire(team, job)?;
    let mut progress = Progress::new(format!("Waiting for the digest from {name}"));
    loop {
        while let Some(entry) = feed.next_so_far()? {
            match entry.event {
                Event::Parted { agent, parting: Parting::Ended(End::Completed) }
                    if agent == name =>
                {
                    return Ok(digest_path(&team.id, &name));
                }
                Event::Parted { agent, parting } if agent == name => {
                    return Err(anyhow!("there is no digest, as {name} {parting}").into());
                }
                _ => {}
            }
        }
        feed.wait_showing(&mut progress)?;
    }
}
