//! Finding a team, and asking the runtime about it.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, anyhow, bail};
use clap::Args;
use nbs_actors::afar::Place;
use nbs_actors::home::{Home, TeamDir, TeamId};
use nbs_actors::protocol::{
    AgentRequest, Author, Control, Refusal, Request, Response, TeamRequest,
};
use nbs_actors::spec::AgentSpec;
use nbs_actors::status::TeamStatus;
use nbs_runtime::control::{Call, IfAbsent};
use nbs_runtime::holder::MARKER;

use crate::failure::{Failure, INVALID};
use crate::progress::Progress;

/// A request that the runtime dies under this often is not sent again.
const MAX_ATTEMPTS: u32 = 3;

#[derive(Args)]
pub struct Selector {
    /// The project [default: the current directory, or the nearest above it that has a team]
    #[arg(long, global = true, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// The team, where a project has several
    #[arg(long, global = true, value_name = "NAME")]
    pub team: Option<String>,
}

/// A team that this home knows, whether it is up or not.
#[derive(Clone)]
pub struct Team {
    pub home: Home,
    pub id: TeamId,
}

impl Selector {
    pub fn find(&self) -> Result<Team, Failure> {
        let home = Home::from_environment()?;
        let start = known_root(&home, self.root.as_deref())?;
        // An agent may be working outside its project.
        let own_root = env::var_os("NBS_ROOT").filter(|_| self.root.is_none()).map(PathBuf::from);
        let is_named = |id: &TeamId| {
            self.team.as_ref().is_none_or(|name| *name == id.name || *name == id.tag())
        };
        let found = (start.ancestors().chain(own_root.as_deref()))
            .map(|root| home.teams_in(root).into_iter().filter(is_named).collect::<Vec<_>>())
            .find(|teams| !teams.is_empty());
        let Some(mut teams) = found else {
            let name = self.team.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default();
            let elsewhere = home
                .running_teams()
                .into_iter()
                .map(|id| format!("\n  {} is up in {}", id.name, id.root.display()));
            let help = format!(
                "`nbs-team up` starts one; --root names another project{}",
                elsewhere.collect::<String>()
            );
            return Err(anyhow!(
                "there is no team{name} in {} or above it\nhelp: {help}",
                start.display()
            )
            .into());
        };
        let own_name = env::var("NBS_TEAM").ok();
        prefer(&mut teams, |id| home.team(id).is_up());
        prefer(&mut teams, |id| Some(&id.name) == own_name.as_ref());
        match <[TeamId; 1]>::try_from(teams) {
            Ok([id]) => Ok(Team { home, id }),
            Err(teams) => {
                let names: Vec<_> = teams.into_iter().map(|id| id.name).collect();
                let error = anyhow!(
                    "this project has several teams: {}\nhelp: choose one with --team",
                    names.join(", ")
                );
                Err(Failure::new(INVALID, error))
            }
        }
    }
}

impl Team {
    /// The team of the agent that this process belongs to.
    pub fn own() -> anyhow::Result<(Self, String)> {
        let variable = |name| {
            env::var(name).with_context(|| format!("{name} is not set, so this is no agent"))
        };
        let id = TeamId { root: variable("NBS_ROOT")?.into(), name: variable("NBS_TEAM")? };
        Ok((Self { home: Home::from_environment()?, id }, variable("NBS_HANDLE")?))
    }

    pub fn dir(&self) -> TeamDir {
        self.home.team(&self.id)
    }

    /// `None` unless it is an agent on another machine.
    pub fn place_of(&self, agent: &str) -> Option<Place> {
        self.spec_of(agent)?.place_in(&self.id.name)
    }

    /// As it was last applied.
    pub fn spec_of(&self, agent: &str) -> Option<AgentSpec> {
        self.dir().last_spec()?.agents.iter().find(|it| it.name == agent).cloned()
    }

    pub fn status(&self) -> Result<TeamStatus, Failure> {
        Ok(into_status(self.ask(TeamRequest::Status)?)?)
    }

    /// Starts no runtime.
    pub fn status_if_running(&self) -> anyhow::Result<TeamStatus> {
        let request = Request::Team(self.id.clone(), TeamRequest::Status);
        into_status(call_if_running(&self.home, &request)?.receive()??)
    }

    pub fn ask(&self, request: TeamRequest) -> Result<Response, Failure> {
        self.ensure_up()?;
        ask(&self.home, &Request::Team(self.id.clone(), request))
    }

    pub fn ask_agent(&self, agent: &str, request: AgentRequest) -> Result<Response, Failure> {
        self.ensure_up()?;
        ask(&self.home, &self.agent_request(agent, request))
    }

    /// For a request with more to it than one answer.
    pub fn call_agent(&self, agent: &str, request: AgentRequest) -> Result<Call<Control>, Failure> {
        self.ensure_up()?;
        Ok(call(&self.home, &self.agent_request(agent, request))?)
    }

    pub fn agent_request(&self, agent: &str, request: AgentRequest) -> Request {
        Request::Agent { team: self.id.clone(), agent: agent.into(), request }
    }

    /// No runtime is started just to say that a team is down.
    pub fn ensure_up(&self) -> Result<(), Refusal> {
        if self.dir().is_up() { Ok(()) } else { Err(Refusal::NotUp(self.id.name.clone())) }
    }
}

pub fn ask(home: &Home, request: &Request) -> Result<Response, Failure> {
    let attempts = if request.is_repeatable() { MAX_ATTEMPTS } else { 1 };
    for _ in 0..attempts {
        let mut call = call(home, request)?;
        if let Ok(answer) = await_answer(&mut call, request) {
            if matches!(request, Request::Team(_, TeamRequest::Down | TeamRequest::Kill)) {
                call.finish();
            }
            return answer.map_err(refused);
        }
    }
    Err(anyhow!("the runtime died before it answered\nhelp: `nbs-team status` shows what was done")
        .into())
}

fn await_answer(
    call: &mut Call<Control>,
    request: &Request,
) -> io::Result<Result<Response, Refusal>> {
    let Some(mut progress) = activity(request).map(Progress::new) else { return call.receive() };
    loop {
        if let Some(answer) = call.take()? {
            return Ok(answer);
        }
        progress.wait(&*call)?;
        call.fill()?;
    }
}

/// What the runtime is doing, for the requests that wait on processes.
fn activity(request: &Request) -> Option<String> {
    Some(match request {
        Request::Up { team, .. } | Request::Revive { team, .. } => {
            format!("Starting team {}", team.name)
        }
        Request::Team(team, TeamRequest::Down | TeamRequest::Kill) => {
            format!("Stopping team {}", team.name)
        }
        Request::Team(team, TeamRequest::Restart { .. }) => {
            format!("Restarting team {}", team.name)
        }
        Request::Agent { agent, request: AgentRequest::Start, .. } => format!("Starting {agent}"),
        Request::Agent { agent, request: AgentRequest::Stop, .. }
        | Request::Leave { guest: agent, .. } => format!("Stopping {agent}"),
        Request::Agent {
            agent, request: AgentRequest::Kick(_) | AgentRequest::Remodel(_), ..
        } => format!("Restarting {agent}"),
        Request::Hire(_) | Request::Join(_) => "Starting an agent".into(),
        Request::Session(_) => "Waiting for the session".into(),
        _ => return None,
    })
}

pub fn refused(refusal: Refusal) -> Failure {
    let code = if matches!(refusal, Refusal::NoSuchAgent { .. }) { INVALID } else { 1 };
    Failure::new(code, refusal)
}

pub fn into_status(response: Response) -> anyhow::Result<TeamStatus> {
    match response {
        Response::Status(status) => Ok(*status),
        other => bail!("the runtime answered {other:?} in place of a status"),
    }
}

/// As [`project_root`], but a team must be stoppable after its project is moved or deleted.
pub fn known_root(home: &Home, dir: Option<&Path>) -> Result<PathBuf, Failure> {
    project_root(dir).or_else(|failure| {
        let gone = dir
            .and_then(|dir| std::path::absolute(dir).ok())
            .map(|dir| dir.components().collect::<PathBuf>());
        gone.filter(|root| !home.teams_in(root).is_empty()).ok_or(failure)
    })
}

/// The canonical path of this directory, or of the current one.
pub fn project_root(dir: Option<&Path>) -> Result<PathBuf, Failure> {
    let dir = dir.unwrap_or(Path::new("."));
    let root = match fs::canonicalize(dir) {
        Ok(root) if root.is_dir() => Ok(root),
        Ok(_) => {
            Err(anyhow!("{} is not a directory\nhelp: name the project's directory", dir.display()))
        }
        Err(error) => Err(anyhow!(
            "cannot open {}: {error}\nhelp: name the project's directory",
            dir.display()
        )),
    };
    root.map_err(|error| Failure::new(INVALID, error))
}

/// Whether this process belongs to a session of this home's runtime.
pub fn is_supervised(home: &Home) -> bool {
    let session = env::var_os(MARKER).map(PathBuf::from);
    session.is_some_and(|session| {
        fs::canonicalize(home.path()).is_ok_and(|home| session.starts_with(home))
    })
}

/// Whether this process belongs to an agent, or to a loose session that an agent made.
pub fn is_agent(home: &Home) -> bool {
    author(home) != Author::Operator
}

/// By the session, as `NBS_HANDLE` and `NBS_ROOT` are also how a caller names a new agent.
pub fn author(home: &Home) -> Author {
    let Some(marker) = env::var_os(MARKER).map(PathBuf::from) else { return Author::Operator };
    match home.agent_marked(&marker) {
        Some((team, name)) => Author::Agent { team, name },
        None => home.creator_marked(&marker).unwrap_or(Author::Operator),
    }
}

pub fn call(home: &Home, request: &Request) -> anyhow::Result<Call<Control>> {
    let if_absent = if is_supervised(home) { IfAbsent::Wait } else { IfAbsent::Start };
    Ok(Call::open(&home.site(env::current_exe()?), request, if_absent)?)
}

/// For a screen that was left open, which must not bring back a runtime that has been stopped or is
/// being replaced.
pub fn call_if_running(home: &Home, request: &Request) -> anyhow::Result<Call<Control>> {
    Ok(Call::open(&home.site(env::current_exe()?), request, IfAbsent::Fail)?)
}

/// Keeps only the preferred, if there are any.
pub fn prefer(teams: &mut Vec<TeamId>, is_preferred: impl Fn(&TeamId) -> bool) {
    if teams.len() > 1 && teams.iter().any(&is_preferred) {
        teams.retain(is_preferred);
    }
}
