//! `nbs-chat-terminal`: a person's seat in a chat, and the controls of its team.

mod actions;
pub mod entry;
mod orders;
mod seat;
pub mod slash;
mod transcript;
mod view;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::anyhow;
use clap::Parser;
use nbs_actors::home::{Home, TeamId};
use nbs_actors::spec::{self, MAX_TEXT_BYTES};
use nbs_store::chat::{Chat, Handle};

use crate::chat::failure;
use crate::client::Team;
use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;
use crate::tui::Console;
use seat::Seat;

/// Talk with a team and steer it, on a full screen
#[derive(Parser)]
#[command(name = "nbs-chat-terminal", version)]
#[command(
    after_help = "/help lists the commands and keys. Leaving it leaves the team running.\n\n\
    Exit codes: 0 success, 1 error, 2 no such chat, 4 invalid arguments"
)]
pub struct Command {
    /// The chat, which must exist
    file: PathBuf,
    /// The name to post under, in ASCII
    #[arg(value_parser = ascii_handle)]
    handle: Handle,
    /// Give the team new conversations, and start it if it is down; asks first if it is up
    #[arg(long)]
    restart: bool,
    /// Post this file as the goal, before any restart
    #[arg(long, value_name = "PATH")]
    goal_file: Option<PathBuf>,
    /// Turn off the team's automatic restarts, until `nbs-team auto-restart on`
    #[arg(long)]
    no_restart: bool,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let (chat, home) = (Chat::at(&self.file), Home::from_environment()?);
        chat.end().map_err(failure)?;
        let goal = self.goal_file.as_deref().map(read_goal).transpose()?;
        let team = team_of(&self.file).map(|id| Team { home: home.clone(), id });
        if self.restart || self.no_restart {
            let team = team.as_ref().ok_or_else(|| Failure::new(INVALID, orders::no_team()))?;
            if self.restart && !team.dir().is_up() {
                orders::spec_to_start(team)?;
            }
        }

        let console = Console::take("`nbs-chat read` and `nbs-chat send` need none")?;
        let mut seat = Seat::take(console, &home, chat, self.handle, team)?;
        if let Some(goal) = &goal {
            seat.post(goal)?;
        }
        if self.no_restart {
            seat.turn_off_restarts();
        }
        if self.restart {
            seat.propose_restart(goal)?;
        }
        seat.stay()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn ascii_handle(name: &str) -> anyhow::Result<Handle> {
    anyhow::ensure!(name.is_ascii(), "it is not ASCII\nhelp: use letters, digits, `-` and `_`");
    Ok(name.parse()?)
}

fn read_goal(path: &Path) -> Result<String, Failure> {
    let (fault, help) = match spec::read_text(path, MAX_TEXT_BYTES) {
        Ok(goal) if !goal.trim().is_empty() => return Ok(goal.trim_end().into()),
        Ok(_) => ("is empty".into(), "write the goal in it".into()),
        Err(why) => (why.to_string(), why.help().to_string()),
    };
    Err(Failure::new(INVALID, anyhow!("the goal file {path:?} {fault}\nhelp: {help}")))
}

/// The team that talks in this chat, or would. The chat, or the `.nbs` above it, may be a link.
fn team_of(file: &Path) -> Option<TeamId> {
    let team = |path: PathBuf| {
        let dir = path.parent().filter(|dir| dir.ends_with(".nbs/chat"))?;
        let name = path.file_name().and_then(OsStr::to_str)?.strip_suffix(".chat")?;
        Some(TeamId { root: dir.ancestors().nth(2)?.canonicalize().ok()?, name: name.into() })
    };
    [file.canonicalize(), std::path::absolute(file)].into_iter().flatten().find_map(team)
}
