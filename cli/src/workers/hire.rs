//! Asking the runtime for a worker, and `nbs-spawn-worker`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::anyhow;
use clap::Parser;
use nbs_actors::protocol::{Author, Request, Response};
use nbs_actors::spec::{self, MAX_TEXT_BYTES, Party, Permissions, TeamSpec};
use nbs_actors::staff::{Hire, Job, WorkerJob};
use nbs_runtime::holder::Environment;
use serde_json::json;

use crate::bootstrap::project_spec;
use crate::client::{self, Selector, Team, author, project_root};
use crate::failure::{Failure, INVALID, Outcome};
use crate::project::Project;
use crate::team::table;
use crate::tools::Run;

/// With its digits, a worker's name must still fit in a handle and a session's name.
const MAX_SLUG: usize = 32;

/// Start a worker with a role from a file, and print its name
#[derive(Parser)]
#[command(name = "nbs-spawn-worker", version)]
#[command(
    after_help = "A role that is an oracle's name runs as that oracle.\n\nExit codes: 0 started, 1 failure, 4 invalid arguments"
)]
pub struct SpawnWorker {
    /// Lower-case letters and digits, to name it by
    role: String,
    project_root: PathBuf,
    /// Its role prompt
    skill_file: PathBuf,
    #[arg(allow_hyphen_values = true)]
    task_instructions: String,
}

impl Run for SpawnWorker {
    fn run(self) -> Outcome {
        let (skill, task) =
            (read_skill(&self.skill_file, &self.project_root)?, self.task_instructions);
        let name = if spec::built_in(&self.role).is_some() {
            check_task(&task)?;
            let job = Job::Oracle { name: self.role, role: Some(skill), prompt: Some(task) };
            hire(&team_for(&project_root(Some(&self.project_root))?)?, job)?
        } else {
            let job = WorkerJob {
                slug: self.role,
                digits: 8,
                task,
                skill: Some(skill),
                ..WorkerJob::default()
            };
            spawn(&self.project_root, job)?
        };
        writeln!(io::stdout(), "{name}")?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Starts a worker in `dir`, and returns its name.
pub fn spawn(dir: &Path, job: WorkerJob) -> Result<String, Failure> {
    check(&job)?;
    let dir = project_root(Some(dir))?;
    let team = team_for(&dir)?;
    hire(&team, Job::Worker(WorkerJob { cwd: Some(dir).filter(|dir| *dir != team.id.root), ..job }))
}

/// For a tool that a CLI runs with no dialog, which `ask` allows only for reading and posting.
pub fn spawn_unasked(
    team: &Team,
    sponsor: &str,
    slug: &str,
    task: String,
) -> Result<String, Failure> {
    let spec = team.dir().last_spec();
    let own = spec.as_ref().and_then(|spec| {
        spec.agents.iter().find(|agent| agent.name == sponsor)?.process.program.assistant()
    });
    if own.is_none_or(|own| own.permissions == Permissions::Ask) {
        return Err(anyhow!("this needs the operator's approval\nhelp: run `nbs-workers spawn SLUG . TASK` in the shell").into());
    }
    let job = WorkerJob { slug: slug.into(), digits: 4, task, ..WorkerJob::default() };
    check(&job)?;
    Ok(format!("{} has started. Do not wait for it.", hire(team, Job::Worker(job))?))
}

/// Returns the name, once it has started.
pub fn hire(team: &Team, job: Job) -> Result<String, Failure> {
    let mut basis = (!team.dir().is_up()).then(|| basis_for(team)).transpose()?;
    basis.iter_mut().try_for_each(|spec| spec.settle_workspace(&team.home, &team.id))?;
    let basis = basis.map(|spec| (spec, Environment::of_this_process()));
    let request = Hire { team: team.id.clone(), job, basis, by: author(&team.home) };
    let Response::Up { status, mut changes, not_started } =
        client::ask(&team.home, &Request::Hire(Box::new(request)))?
    else {
        return Err(anyhow!("the runtime did not answer with the team").into());
    };
    let name = changes.added.pop().unwrap_or_default();
    match status.agents.iter().find(|agent| agent.name == name && not_started.contains(&name)) {
        Some(agent) => {
            Err(anyhow!("{}help: mend that, and start it again", table::start_failure(agent))
                .into())
        }
        None => Ok(name),
    }
}

/// An agent's own team, or else that of the project that `dir` is in, or else a new one there.
pub(super) fn team_for(dir: &Path) -> Result<Team, Failure> {
    let Project { home, .. } = Project::at(Some(dir))?;
    if let Author::Agent { team: id, .. } = author(&home) {
        return Ok(Team { home, id });
    }
    if dir.ancestors().any(|root| !home.teams_in(root).is_empty()) {
        return Selector { root: Some(dir.into()), team: std::env::var("NBS_TEAM").ok() }.find();
    }
    Ok(Team { id: Project::at(Some(dir))?.default_team(), home })
}

pub(super) fn read_skill(file: &Path, root: &Path) -> Result<String, Failure> {
    let path = if file.exists() { file.into() } else { root.join(file) };
    spec::read_text(&path, MAX_TEXT_BYTES).map_err(|why| {
        Failure::new(
            INVALID,
            anyhow!("the skill file {} {why}\nhelp: {}", file.display(), why.help()),
        )
    })
}

/// The project's spec says what its workers are, even while its team is down.
fn basis_for(team: &Team) -> Result<TeamSpec, Failure> {
    let root = &team.id.root;
    match project_spec(&team.home, root, Some(&team.id.name))?
        .filter(|spec| spec.name == team.id.name)
        .or(team.dir().last_spec().map(Arc::unwrap_or_clone))
    {
        Some(spec) => Ok(spec),
        None => {
            Ok(Party::of(&team.id.name, &json!({"name": "worker", "backend": "claude"}), root)?
                .team)
        }
    }
}

fn check(WorkerJob { slug, task, .. }: &WorkerJob) -> Result<(), Failure> {
    if !(1..=MAX_SLUG).contains(&slug.len())
        || !slug.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit())
    {
        let error = anyhow!(
            "{slug:?} cannot name a worker\nhelp: use up to {MAX_SLUG} lower-case letters and digits"
        );
        return Err(Failure::new(INVALID, error));
    }
    check_task(task)
}

fn check_task(task: &str) -> Result<(), Failure> {
    let mistake = match task {
        _ if task.trim().is_empty() => anyhow!("the task is empty\nhelp: say what is to be done"),
        _ if task.len() > MAX_TEXT_BYTES || task.contains('\0') => {
            anyhow!(
                "a task is text of at most {} KiB\nhelp: put the rest in a file, and give its path",
                MAX_TEXT_BYTES >> 10
            )
        }
        _ => return Ok(()),
    };
    Err(Failure::new(INVALID, mistake))
}
