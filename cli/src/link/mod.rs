//! `nbs link`: the far end of a link, which a team on another machine runs through `ssh`.
//!
//! It is a client like any other, so the agent does not notice when it ends.

mod governor;
mod peer;
pub mod visit;

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use nbs_actors::afar::{Opening, Purpose, VERSION};
use nbs_actors::home::{Home, TeamId};
use nbs_actors::protocol::{AgentRequest, Keyboard, Refusal, Response};
use nbs_runtime::signals::wait_readable;

use crate::client::{Team, known_root};
use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;
use governor::Governor;
use peer::Peer;

/// Serve a team on another machine
#[derive(Parser)]
#[command(name = "nbs-link", hide = true)]
pub struct Command {
    /// In place of that, run `nbs-ts` on an agent's session: the root, team and agent, the verb, and
    /// the arguments that follow the handle
    #[arg(long, num_args = 4.., allow_hyphen_values = true)]
    ts: Vec<String>,
}

impl Run for Command {
    fn run(self) -> Outcome {
        if let [root, team, agent, verb, rest @ ..] = &self.ts[..] {
            let handle = outpost(root.as_ref(), team)?.id.session_of(agent);
            let words =
                ["nbs-ts", verb, &handle].into_iter().chain(rest.iter().map(String::as_str));
            return crate::ts::Command::try_parse_from(words)
                .map_err(|it| Failure::new(INVALID, it))?
                .run();
        }
        let mut peer = Peer::new();
        peer.send_in_step(&VERSION)?;
        let Opening { place, agent, purpose } = peer.receive()?;
        let team = outpost(&place.root, &place.team)?;
        match purpose {
            Purpose::Govern { heard_until } => {
                Governor::new(peer, team, agent, heard_until)?.serve()?
            }
            Purpose::Request(request) => pass_on(&mut peer, &team, &agent, request)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn outpost(root: &Path, name: &str) -> anyhow::Result<Team> {
    let (home, root) = (Home::from_environment()?, from_home(root));
    // One whose directory is missing can still be asked, and says so.
    let root = known_root(&home, Some(&root)).unwrap_or(root);
    Ok(Team { home, id: TeamId { root, name: name.into() } })
}

fn pass_on(peer: &mut Peer, team: &Team, agent: &str, request: AgentRequest) -> io::Result<()> {
    let mut call = match team.call_agent(agent, request) {
        Ok(call) => call,
        Err(failure) => {
            return peer.send_in_step(&Err::<Response, _>(Refusal::Failed(failure.message())));
        }
    };
    loop {
        while let Some(keyboard) = peer.take::<Keyboard>()? {
            let _ = call.send(&keyboard);
        }
        while let Some(answer) = call.take()? {
            peer.send_in_step(&answer)?;
        }
        let [has_keys, has_answer] =
            wait_readable([Some(io::stdin().as_fd()), Some(call.as_fd())], None)?;
        if has_answer && call.fill().is_err() {
            return peer.send_in_step(&Ok::<_, Refusal>(Response::Done));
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
