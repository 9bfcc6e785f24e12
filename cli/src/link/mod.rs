//! `nbs link`: the far end of a link, which a team on another machine runs through `ssh`.
//!
//! It is a client like any other, so the agent does not notice when it ends.

mod governor;
mod peer;

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use anyhow::{Context, anyhow};
use clap::Parser;
use nbs_actors::afar::{Opening, Place, Purpose, VERSION, ssh_to};
use nbs_actors::home::{Home, TeamId};
use nbs_actors::protocol::{AgentRequest, Keyboard, Refusal, Response};
use nbs_runtime::signals::wait_readable;
use nbs_runtime::ssh;

use crate::client::{Team, known_root};
use crate::failure::Outcome;
use crate::tools::Run;
use governor::Governor;
use peer::Peer;

/// Serve a team on another machine
#[derive(Parser)]
#[command(name = "nbs-link", hide = true)]
pub struct Command;

impl Run for Command {
    fn run(self) -> Outcome {
        let mut peer = Peer::new();
        peer.send(&VERSION)?;
        let Opening { place, agent, purpose } = peer.receive()?;
        let home = Home::from_environment()?;
        let root = from_home(&place.root);
        // An outpost whose directory is missing can still be asked, and says so.
        let root = known_root(&home, Some(&root)).unwrap_or(root);
        let team = Team { home, id: TeamId { root, name: place.team } };
        match purpose {
            Purpose::Govern { heard_until } => {
                Governor::new(peer, team, agent, heard_until)?.serve()?
            }
            Purpose::Request(request) => {
                pass_on(&mut peer, &team, &agent, request)?;
                peer.finish();
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Runs `nbs-team` with these words on an outpost, and prints what that does.
pub fn run_at(place: &Place, words: impl Iterator<Item = String>) -> Outcome {
    // A login starts in the home directory.
    let root = Path::new(".").join(place.root.strip_prefix("~").unwrap_or(&place.root));
    let selector =
        ["team".into(), format!("--root={}", root.display()), format!("--team={}", place.team)];
    let mut command =
        ssh_to(&place.host).nbs(&selector.into_iter().chain(words).collect::<Vec<_>>());
    let done = command.stdout(Stdio::inherit()).output().context("cannot run `ssh`")?;
    if !done.status.success() {
        let stderr = String::from_utf8_lossy(&done.stderr);
        return Err(anyhow!(ssh::explain(&place.host, done.status, &stderr)).into());
    }
    Ok(ExitCode::SUCCESS)
}

fn pass_on(peer: &mut Peer, team: &Team, agent: &str, request: AgentRequest) -> io::Result<()> {
    let mut call = match team.call_agent(agent, request) {
        Ok(call) => call,
        Err(failure) => return peer.send(&Err::<Response, _>(Refusal::Failed(failure.message()))),
    };
    loop {
        while let Some(keyboard) = peer.take::<Keyboard>()? {
            let _ = call.send(&keyboard);
        }
        while let Some(answer) = call.take()? {
            peer.send(&answer)?;
        }
        let [has_keys, has_answer] =
            wait_readable([Some(io::stdin().as_fd()), Some(call.as_fd())], None)?;
        if has_answer && call.fill().is_err() {
            return peer.send(&Ok::<_, Refusal>(Response::Done));
        }
        if has_keys && !peer.fill() {
            return Ok(());
        }
    }
}

/// A path that is relative, with or without `~/`, starts in the user's home directory.
fn from_home(path: &Path) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(path.strip_prefix("~").unwrap_or(path))
}
