//! `nbs-team up` and `validate`.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::anyhow;
use clap::Args;
use nbs_actors::events::{self, Event};
use nbs_actors::home::{Home, TeamId};
use nbs_actors::protocol::{Changes, Request, Response, TeamRequest};
use nbs_actors::spec::{self, TeamSpec};
use nbs_actors::status::TeamStatus;
use nbs_runtime::holder::Environment;
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::{Signals, wait_readable};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{history, table};
use crate::bootstrap::{has_own_spec, project_spec};
use crate::client::{self, Selector, Team, project_root};
use crate::failure::{Failure, INVALID, Outcome};

pub const DEFAULT_SPEC: &str = "team.toml";

#[derive(Args)]
pub struct Up {
    /// The team's spec [default: team.toml in the project]
    spec: Option<PathBuf>,
    /// Stay and show events; Ctrl-C takes the team down
    #[arg(long)]
    foreground: bool,
}

impl Up {
    pub fn run(self, selector: &Selector) -> Outcome {
        let (id, spec) = load(self.spec.as_deref(), selector)?;
        let team = Team { home: Home::from_environment()?, id };
        // From before the start, so that an early Ctrl-C also takes the team down.
        let stops = self.foreground.then(|| Signals::new(&[SIGINT, SIGTERM])).transpose()?;

        let (status, not_started) = submit(&team, spec)?;
        if !not_started.is_empty() {
            let failure = Failure::from(start_failure(&status, &not_started));
            if stops.is_none() {
                return Err(failure);
            }
            let _ = failure.report();
        }
        match stops {
            Some(stops) => stay(&team, &stops),
            None => {
                write!(io::stdout(), "\n{}", next_steps(&team, &status))?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

/// As `up`, for a spec that is loaded already.
pub fn apply(team: &Team, spec: TeamSpec) -> Result<(), Failure> {
    let (status, not_started) = submit(team, spec)?;
    ensure_started(&status, &not_started)
}

/// As [`apply`], but prints nothing.
pub fn quietly(team: &Team, spec: TeamSpec) -> Result<(), Failure> {
    let (status, _, not_started) = request(team, spec)?;
    ensure_started(&status, &not_started)
}

fn ensure_started(status: &TeamStatus, not_started: &[String]) -> Result<(), Failure> {
    if not_started.is_empty() { Ok(()) } else { Err(start_failure(status, not_started).into()) }
}

fn request(team: &Team, mut spec: TeamSpec) -> Result<(TeamStatus, Changes, Vec<String>), Failure> {
    spec.settle_workspace(&team.home, &team.id).map_err(|error| Failure::new(INVALID, error))?;
    spec.move_into_studios(&team.id.root)?;
    let environment = Environment::of_this_process();
    let request = Request::Up {
        team: team.id.clone(),
        spec: Box::new(spec),
        environment,
        by: client::author(&team.home),
    };
    let Response::Up { status, changes, not_started } = client::ask(&team.home, &request)? else {
        return Err(anyhow!("the runtime did not answer with the team").into());
    };
    Ok((*status, changes, not_started))
}

/// Prints the team as it then is. Returns that, and the agents that did not start.
fn submit(team: &Team, spec: TeamSpec) -> Result<(TeamStatus, Vec<String>), Failure> {
    let (status, changes, not_started) = request(team, spec)?;
    write!(io::stdout(), "{}{}", describe(&changes), table::table(&status))?;
    crate::upgrade::note_mismatch(&status)?;
    let others = team
        .home
        .teams_in(&team.id.root)
        .into_iter()
        .filter(|id| *id != team.id && team.home.team(id).is_up());
    for TeamId { name, .. } in others {
        writeln!(
            io::stdout(),
            "\nTeam {name} is up in this project too; `nbs-team down --team {name}` stops it."
        )?;
    }
    Ok((status, not_started))
}

pub fn check_root(root: &Path) -> anyhow::Result<()> {
    anyhow::ensure!(
        root.to_str().is_some(),
        "the path {root:?} is not UTF-8\nhelp: rename the project"
    );
    Ok(())
}

pub fn validate(path: Option<&Path>, selector: &Selector) -> Outcome {
    let (id, spec) = load(path, selector)?;
    let is_standard = path.is_none() && !has_own_spec(&id.root);
    let source = if is_standard { "The standard team" } else { DEFAULT_SPEC };
    let names: Vec<&str> = spec.agents.iter().map(|agent| agent.name.as_str()).collect();
    writeln!(
        io::stdout(),
        "{} is valid: team {}, with {}.",
        path.unwrap_or(source.as_ref()).display(),
        spec.name,
        names.join(", ")
    )?;
    Ok(ExitCode::SUCCESS)
}

/// From inside a project that has a team, a spec that is not below here is for that project.
fn enclosing_project(spec: &Path) -> Option<PathBuf> {
    let (home, here) = (Home::from_environment().ok()?, project_root(None).ok()?);
    if spec.canonicalize().is_ok_and(|spec| spec.starts_with(&here)) {
        return None;
    }
    here.ancestors()
        .find(|root| !home.teams_in(root).is_empty() || home.charter_file(root).exists())
        .filter(|root| *root != here)
        .map(Path::to_owned)
}

fn load(path: Option<&Path>, selector: &Selector) -> Result<(TeamId, TeamSpec), Failure> {
    let named =
        selector.root.clone().or_else(|| enclosing_project(path.unwrap_or(DEFAULT_SPEC.as_ref())));
    let root = project_root(named.as_deref())?;
    let in_project = named.unwrap_or_default().join(DEFAULT_SPEC);
    check_root(&root).map_err(|error| Failure::new(INVALID, error))?;
    // A file is loaded by the path that the user knows, which its faults then show.
    let standard = match path {
        None if !has_own_spec(&root) => {
            project_spec(&Home::from_environment()?, &root, selector.team.as_deref())?
        }
        _ => None,
    };
    let path = path.unwrap_or(&in_project);
    let spec = standard.map_or_else(|| spec::load(path, &root), Ok);
    let spec = spec.map_err(|error| Failure::new(INVALID, error))?;
    let mistake = match &selector.team {
        Some(name) if *name != spec.name => {
            anyhow!(
                "{} is for team `{}`, not `{name}`\nhelp: set `name` under [team]",
                path.display(),
                spec.name
            )
        }
        _ => return Ok((TeamId { root, name: spec.name.clone() }, spec)),
    };
    Err(Failure::new(INVALID, mistake))
}

fn describe(Changes { was_up, added, removed, restarted, started }: &Changes) -> String {
    let lists =
        [("Added", added), ("Removed", removed), ("Restarted", restarted), ("Started", started)];
    let changed = lists.iter().filter(|(_, names)| !names.is_empty());
    let text: String =
        changed.map(|(verb, names)| format!("{verb} {}.\n", names.join(", "))).collect();
    if *was_up && text.is_empty() {
        "The team was up already; no agent needed a restart.\n".into()
    } else {
        text
    }
}

fn start_failure(status: &TeamStatus, names: &[String]) -> anyhow::Error {
    let causes =
        status.agents.iter().filter(|agent| names.contains(&agent.name)).map(table::start_failure);
    anyhow!(
        "{}help: the rest of the team is up; mend that and run `up` again, or run `nbs-team down`",
        causes.collect::<String>()
    )
}

fn next_steps(team: &Team, status: &TeamStatus) -> String {
    let chat = team.id.chat();
    let here = std::env::current_dir().unwrap_or_default();
    let quoted =
        |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let chat = quoted(chat.path().strip_prefix(&here).unwrap_or(chat.path()));
    let root = if here.starts_with(&team.id.root) {
        String::new()
    } else {
        format!(" --root {}", quoted(&team.id.root))
    };
    let (nbs, operator) = (how_to_call_us(), &status.operator);
    let leader = status.agents.iter().find(|agent| agent.name == spec::LEADER);
    let first = leader.or(status.agents.first()).map_or("team", |agent| &agent.name);
    format!(
        "Next:\n  {nbs} chat-terminal {chat} {operator}\n  \
         {nbs} chat send {chat} {operator} \"@{first} hello\"\n  {nbs} chat read {chat}\n  \
         {nbs} team status{root}\n  {nbs} team attach {first}{root}\n  {nbs} team down{root}\n"
    )
}

/// Under `cargo run`, nothing of ours is on the PATH yet.
fn how_to_call_us() -> &'static str {
    match std::env::var("CARGO_PKG_NAME").as_deref() {
        Ok("nbs") if cfg!(debug_assertions) => "cargo run -q --",
        Ok("nbs") => "cargo run -q --release --",
        _ => "nbs",
    }
}

/// Shows events until the team is down. A first signal takes it down, and a second kills it.
fn stay(team: &Team, stops: &Signals) -> Outcome {
    let (changes, mut reader) =
        (DirWatch::new(team.dir().path())?, events::Reader::new(&team.dir()));
    while reader.next_entry()?.is_some() {}
    let mut requests = [TeamRequest::Down, TeamRequest::Kill].into_iter();
    let mut is_down = !team.dir().is_up();
    let mut orders = Vec::new();
    while !is_down {
        if wait_readable([Some(stops.as_fd()), Some(changes.as_fd())], None)?[0] {
            stops.clear();
            let request = requests.next().unwrap_or(TeamRequest::Kill);
            orders.push(client::call(&team.home, &Request::Team(team.id.clone(), request))?);
        }
        changes.clear();
        while let Some(entry) = reader.next_entry()? {
            write!(io::stdout(), "{}", history::line(&entry))?;
            is_down |= entry.event == Event::Down;
        }
    }
    orders.into_iter().for_each(|order| order.finish());
    Ok(ExitCode::SUCCESS)
}
