//! The NBS tools for checking and steering a team, with their own arguments and output.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::anyhow;
use clap::{Args, Parser};
use nbs_actors::home::{Home, TeamId};
use nbs_actors::protocol::{AgentRequest, Memory, Request, Response, TeamRequest};
use nbs_actors::status::{AgentStatus, State};
use nbs_store::text::printable;

use crate::client::{self, Team, known_root};
use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;

#[derive(Args)]
struct Named {
    /// The team's name: `live` for live.chat
    tag: String,
    /// The project's directory
    root: PathBuf,
}

/// Say whether every agent and sidecar is alive
#[derive(Parser)]
#[command(name = "nbs-team-check", version)]
#[command(after_help = "Exit codes: 0 all healthy, 1 some are not, 4 invalid arguments")]
pub struct Check {
    #[command(flatten)]
    team: Named,
}

/// List a team's sessions, sidecars and orphans
#[derive(Parser)]
#[command(name = "nbs-team-status", version)]
#[command(after_help = "Exit codes: 0 all is well, 1 something is not, 4 invalid arguments")]
pub struct Status {
    #[command(flatten)]
    team: Named,
}

/// Kill every process of a team
#[derive(Parser)]
#[command(name = "nbs-team-kill", version)]
pub struct Kill {
    #[command(flatten)]
    team: Named,
    /// Accepted for old scripts; this tool never asks
    #[arg(long)]
    force: bool,
}

/// Restart one agent, with its conversation
#[derive(Parser)]
#[command(name = "nbs-kick-agent", version)]
#[command(after_help = "Exit codes: 0 restarted, 1 the restart failed, 4 invalid arguments")]
pub struct Kick {
    agent: String,
    /// The project's directory
    root: PathBuf,
    /// The team's chat file
    chat: PathBuf,
}

/// Restart sidecars, leaving their agents running
#[derive(Parser)]
#[command(name = "nbs-sidecar-restart", version)]
pub struct RestartSidecars {
    /// Only this agent's
    handle: Option<String>,
    /// Also start any that are missing, as the runtime does by itself
    #[arg(long)]
    respawn: bool,
    /// Only those whose session, nbs-<agent>-<tag>, has this in its name
    #[arg(long, value_name = "PATTERN")]
    name: Option<String>,
}

impl Run for Check {
    fn run(self) -> Outcome {
        let (team, mut out) = (self.team.find()?, io::stdout());
        let agents = if team.dir().is_up() { team.status()?.agents } else { Vec::new() };
        let those = |is_one: fn(&AgentStatus) -> bool| -> Vec<&str> {
            agents.iter().filter(|agent| is_one(agent)).map(|agent| agent.name.as_str()).collect()
        };
        let dead = those(|agent| agent.pid.is_none());
        let deaf = those(|agent| agent.sidecar.state != State::Running);
        let stuck = those(|agent| agent.pid.is_some() && is_stuck(agent));
        let total = agents.len();
        if total > 0 && dead.is_empty() && deaf.is_empty() && stuck.is_empty() {
            writeln!(out, "All {total} agents alive, {total} sidecars running")?;
            return Ok(ExitCode::SUCCESS);
        }
        writeln!(out, "Agents: {}/{total} alive", total - dead.len())?;
        if dead.len() == total {
            writeln!(
                out,
                "  No agent of team {} is running; `nbs-team up` starts it",
                team.id.name
            )?;
        } else if !dead.is_empty() {
            writeln!(out, "  Dead agents: {}", dead.join(" "))?;
        }
        if !stuck.is_empty() {
            writeln!(out, "  Stuck agents: {}", stuck.join(" "))?;
        }
        if !deaf.is_empty() {
            writeln!(
                out,
                "Sidecars: {}/{total} running\n  Missing sidecars: {}",
                total - deaf.len(),
                deaf.join(" ")
            )?;
        }
        writeln!(out, "Suggest: `nbs-team status` to see why")?;
        Ok(ExitCode::FAILURE)
    }
}

impl Run for Status {
    fn run(self) -> Outcome {
        let (status, mut out) = (self.team.find()?.status()?, io::stdout());
        writeln!(
            out,
            "Team: {}  Root: {}\n---",
            self.team.tag,
            printable(status.root.as_os_str().as_encoded_bytes())
        )?;
        let (mut sessions, mut sidecars, mut is_well) = (0, 0, status.orphans.is_empty());
        for agent in &status.agents {
            let (is_alive, has_sidecar) =
                (agent.pid.is_some(), agent.sidecar.state == State::Running);
            let session = if is_alive { &agent.session } else { "MISSING" };
            let (minutes, seconds) =
                (agent.sidecar.uptime_seconds / 60, agent.sidecar.uptime_seconds % 60);
            // A sidecar is an actor in the runtime, and its supervisor is its loop.
            let sidecar = if has_sidecar {
                format!("PID:{}({minutes}m{seconds}s)", status.runtime_pid)
            } else {
                "MISSING".into()
            };
            let verdict = match (is_alive, has_sidecar) {
                (false, _) => "DOWN",
                (true, false) => "NO-SIDECAR",
                (true, true) if is_stuck(agent) => "WARN",
                (true, true) => "OK",
            };
            writeln!(
                out,
                "{:12}  session={session:14}  sidecar={sidecar:20}  {verdict}  loop=ok",
                format!("{}:", agent.name)
            )?;
            (sessions, sidecars) =
                (sessions + usize::from(is_alive), sidecars + usize::from(has_sidecar));
            is_well &= verdict == "OK";
        }
        for orphan in &status.orphans {
            writeln!(
                out,
                "{:12}  PID:{}  ORPHAN  {}",
                format!("{}:", orphan.agent),
                orphan.pid,
                printable(orphan.command.as_bytes())
            )?;
        }
        let (total, orphans) = (status.agents.len(), status.orphans.len());
        writeln!(
            out,
            "---\nSessions: {sessions}/{total}  Sidecars: {sidecars}/{total}  Loops: {total}  Orphans: {orphans}"
        )?;
        Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Run for Kill {
    fn run(self) -> Outcome {
        super::take_down(&self.team.find()?, TeamRequest::Kill)
    }
}

impl Run for Kick {
    fn run(self) -> Outcome {
        let tag = self
            .chat
            .file_name()
            .and_then(|name| name.to_str()?.strip_suffix(".chat"))
            .ok_or_else(|| {
                let error = anyhow!(
                    "{} is no chat file\nhelp: it is .nbs/chat/<team>.chat",
                    self.chat.display()
                );
                Failure::new(INVALID, error)
            })?;
        let team = find(tag, &self.root)?;
        let kicked = team.ask_agent(&self.agent, AgentRequest::Kick(Memory::Keep));
        let verdict = match &kicked {
            Ok(_) => {
                format!("{} alive and verified ({})", self.agent, team.id.session_of(&self.agent))
            }
            Err(_) => format!("RESTART FAILED — {} not alive", self.agent),
        };
        writeln!(io::stdout(), "{verdict}")?;
        kicked.map(|_| ExitCode::SUCCESS)
    }
}

impl Run for RestartSidecars {
    fn run(self) -> Outcome {
        let is_selective = self.handle.is_some() || self.name.is_some();
        let request = Request::RestartSidecars { handle: self.handle, session_name: self.name };
        let sessions = match client::ask(&Home::from_environment()?, &request)? {
            Response::Sidecars(sessions) => sessions,
            _ => Vec::new(),
        };
        if sessions.is_empty() && is_selective {
            return Err(anyhow!(
                "no sidecar matches\nhelp: `nbs-team status` lists a team's agents"
            )
            .into());
        }
        let mut out = io::stdout();
        sessions
            .iter()
            .try_for_each(|session| writeln!(out, "Restarted the sidecar of {session}"))?;
        writeln!(out, "Sidecars restarted: {}", sessions.len())?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Named {
    fn find(&self) -> Result<Team, Failure> {
        find(&self.tag, &self.root)
    }
}

/// A team that has never been up is a team that is down.
fn find(tag: &str, root: &Path) -> Result<Team, Failure> {
    let home = Home::from_environment()?;
    let root = known_root(&home, Some(root))?;
    if tag.is_empty() || tag.contains('/') {
        return Err(Failure::new(
            INVALID,
            anyhow!("`{tag}` is no tag\nhelp: it is `live` for live.chat"),
        ));
    }
    let known = home.teams_in(&root).into_iter().find(|id| id.name == tag || id.tag() == tag);
    Ok(Team { id: known.unwrap_or(TeamId { root, name: tag.into() }), home })
}

fn is_stuck(agent: &AgentStatus) -> bool {
    matches!(agent.state, State::Blocked | State::Unknown)
}
