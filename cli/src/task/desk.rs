//! Who is acting, and in which project: what `nbs task`, `nbs claim` and their MCP tools share.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::Args;
use nbs_actors::home::TeamId;
use nbs_store::chat::Handle;
use nbs_store::claims::{self, Claims};
use nbs_store::tasks::{self, Change, Draft, Id, Party, Refusal, Right, State, Tasks};

use crate::failure::{Failure, INVALID};
use crate::project::Project;

const NOT_FOUND: u8 = 2;
const TAKEN: u8 = 3;

#[derive(Args)]
pub struct Place {
    /// The project [default: NBS_ROOT, or the nearest directory with a .nbs, or this one]
    #[arg(long, global = true, value_name = "DIR")]
    root: Option<PathBuf>,
}

/// Someone who is about to change a project's tasks or claims.
pub struct Desk {
    pub party: Party,
    tasks: Tasks,
    claims: Claims,
    /// Where relative paths start, if not in the current directory.
    base: Option<PathBuf>,
}

impl Place {
    pub fn project(&self) -> Result<Project, Failure> {
        let named = self.root.clone().or_else(|| variable("NBS_ROOT").map(PathBuf::from));
        let mut project = Project::at(named.as_deref())?;
        // A home is called `.nbs` too, and makes no project of the directory that it is in.
        let is_project = |dir: &&Path| {
            let own = dir.join(".nbs");
            own.is_dir() && (!own.join("run").exists() || !project.home.teams_in(dir).is_empty())
        };
        if let Some(root) = project.root.ancestors().find(is_project).filter(|_| named.is_none()) {
            project.root = root.into();
        }
        Ok(project)
    }

    pub fn desk(&self) -> Result<Desk, Failure> {
        let project = self.project()?;
        let name = ["NBS_HANDLE", "USER", "LOGNAME"].into_iter().find_map(variable);
        let name = handle(name.as_deref().unwrap_or("operator"));
        let name = name.map_err(|error| Failure::new(INVALID, error))?;
        let own_team = variable("NBS_TEAM");
        let mut teams = project.teams_up();
        teams.retain(|id| {
            let spec = project.home.team(id).last_spec();
            own_team.as_ref().is_none_or(|own| *own == id.name)
                && spec.is_some_and(|spec| spec.agents.iter().any(|agent| agent.name == name))
        });
        match &teams[..] {
            [] => Desk::new(&project.default_team(), Party { name, team: None }),
            [team] => Desk::new(team, team.party(&name)),
            _ => Err(Failure::new(
                INVALID,
                anyhow!("several teams here have an agent `{name}`\nhelp: set NBS_TEAM to one"),
            )),
        }
    }
}

impl Desk {
    /// `team` is any of the project's.
    pub fn new(team: &TeamId, party: Party) -> Result<Self, Failure> {
        let made = team.create_project_dir();
        made.with_context(|| format!("cannot write to {}", team.project_dir().display()))?;
        Ok(Self { party, tasks: team.tasks(), claims: team.claims(), base: None })
    }

    pub fn standing_in(self, dir: &Path) -> Self {
        Self { base: Some(dir.into()), ..self }
    }

    pub fn add(&self, mut draft: Draft) -> Result<Id, Failure> {
        let assignee = draft.assignee.map(|name| handle(name.trim_start_matches('@')));
        draft.assignee = assignee.transpose().map_err(|error| Failure::new(INVALID, error))?;
        draft.after.sort_unstable();
        draft.after.dedup();
        self.tasks.change(|tasks| tasks.add(&self.party, draft)).map_err(task_failure)
    }

    /// Says what came of it.
    pub fn apply(&self, id: Id, change: Change, right: Right) -> Result<String, Failure> {
        let changed = self.tasks.change(|tasks| {
            tasks.apply(id, &self.party, change, right)?;
            let board = tasks.board();
            let mut text = format!("Task {id} is {}.", board.state(board.task(id)?));
            let next = board.tasks().iter().filter(|task| task.draft.after.contains(&id));
            let ready = next.filter(|task| board.state(task) == State::Open);
            let ready: Vec<_> = ready.map(|task| task.id.to_string()).collect();
            if !ready.is_empty() {
                text += &format!(" Now ready: {}.", ready.join(", "));
            }
            Ok(text)
        });
        changed.map_err(task_failure)
    }

    /// Says what it claimed.
    pub fn claim(&self, patterns: &[String]) -> Result<String, Failure> {
        let scopes = self.scopes(patterns)?;
        self.claims.claim(&self.party, &scopes).map_err(claim_failure)?;
        Ok(scopes.iter().map(|scope| format!("Claimed {scope}\n")).collect())
    }

    /// With no patterns, all of one's own. Says what it released.
    pub fn release(&self, patterns: &[String], right: Right) -> Result<String, Failure> {
        let released = match patterns {
            [] => self.claims.release_all(|holder| holder.is(&self.party)),
            _ => self.claims.release(&self.party, &self.scopes(patterns)?, right),
        };
        Ok(match &released.map_err(claim_failure)?[..] {
            [] => "You have no claims.\n".into(),
            claims => claims.iter().map(|claim| format!("Released {}\n", claim.scope)).collect(),
        })
    }

    fn scopes(&self, patterns: &[String]) -> Result<Vec<claims::Scope>, Failure> {
        let cwd = self
            .base
            .clone()
            .map_or_else(env::current_dir, Ok)
            .context("cannot find the current directory")?;
        self.claims.scopes(&cwd, patterns).map_err(claim_failure)
    }
}

pub fn task_failure(error: impl Into<tasks::Error>) -> Failure {
    let error = error.into();
    let code = match &error {
        tasks::Error::Refused(Refusal::NoSuchTask(_)) => NOT_FOUND,
        tasks::Error::Refused(Refusal::Title | Refusal::Detail) => INVALID,
        tasks::Error::Refused(_) => TAKEN,
        _ => 1,
    };
    Failure::new(code, error)
}

pub fn right(is_forced: bool) -> Right {
    if is_forced { Right::Any } else { Right::Own }
}

fn claim_failure(error: claims::Error) -> Failure {
    let code = match &error {
        claims::Error::NotClaimed(_) => NOT_FOUND,
        claims::Error::Taken(..) => TAKEN,
        claims::Error::Pattern(..) | claims::Error::TooMany => INVALID,
        claims::Error::Damaged { .. } | claims::Error::File(_) => 1,
    };
    Failure::new(code, error)
}

fn handle(name: &str) -> anyhow::Result<String> {
    Ok(name.parse::<Handle>().with_context(|| format!("{name:?} is no handle"))?.to_string())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
