//! Turning a job into a guest of the team.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use nbs_runtime::holder::Environment;
use nbs_runtime::lane::Lane;
use nbs_runtime::supervisor::Restart;
use nbs_store::workers::{self, TaskFile};
use serde::{Deserialize, Serialize};

use super::Dossier;
use crate::home::{TeamDir, TeamId};
use crate::mail::SIDECAR_HANDLE;
use crate::protocol::{Author, Join, Refusal, Response};
use crate::service::Teams;
use crate::spec::{
    self, AgentSpec, Assignment, Cli, Duty, Party, Permissions, Program, TeamSpec, Wake,
};

const WORKER_ROLE: &str = include_str!("../../../team-configs/worker.md");
const DIGEST_TASK: &str = include_str!("../../../team-configs/digest.md");
const ORACLE_RULES: &str = include_str!("../../../team-configs/oracle.md");
const DIGEST_TIMEOUT: Duration = Duration::from_mins(10);

#[derive(Debug, Serialize, Deserialize)]
pub struct Hire {
    pub team: TeamId,
    pub job: Job,
    /// For a team that is down, and comes up for this alone: its spec, and the environment.
    pub basis: Option<(TeamSpec, Environment)>,
    pub by: Author,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Job {
    Worker(WorkerJob),
    /// A worker that has left goes on. The conversation is for one that the original tools ran.
    Resume {
        name: String,
        model: Option<String>,
        conversation: Option<String>,
    },
    /// Unless it is posted, the digest is only saved.
    Digest {
        chat: PathBuf,
        is_posted: bool,
    },
    /// With a role and a prompt in place of its own.
    Oracle {
        name: String,
        role: Option<String>,
        prompt: Option<String>,
    },
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WorkerJob {
    pub slug: String,
    /// How many hex digits follow the slug in its name.
    pub digits: usize,
    pub task: String,
    /// Added to its role.
    pub skill: Option<String>,
    pub cwd: Option<PathBuf>,
    pub backend: Option<String>,
    pub model: Option<String>,
}

/// Blocks, as it reads and writes the project's files.
struct Recruiter {
    id: TeamId,
    dir: TeamDir,
    team: Arc<TeamSpec>,
    sponsor: String,
}

struct Recruit {
    agent: AgentSpec,
    conversation: Option<String>,
    /// Mail that starts it off.
    greeting: Option<String>,
    /// To be removed if it is turned away.
    new_file: Option<TaskFile>,
}

impl Teams {
    /// Answered as a `Join` is.
    pub async fn hire(
        self: &Arc<Self>,
        Hire { team: id, job, basis, by }: Hire,
    ) -> Result<Response, Refusal> {
        let (team, environment, lane) = match (self.get(&id), basis) {
            (Ok(commons), _) => {
                commons.ensure_may_hire()?;
                let environment = commons.environment.lock().clone();
                let environment = environment.context(
                    "no copy of the team's environment is left\nhelp: run `nbs-team up`",
                )?;
                (commons.spec(), environment, commons.mail_lane.clone())
            }
            (Err(_), Some((spec, environment))) => (
                Arc::new(spec.emptied()),
                environment,
                Lane::new("hire").map_err(anyhow::Error::from)?,
            ),
            (Err(down), None) => return Err(down),
        };
        let sponsor = match by {
            Author::Operator => team.operator.clone(),
            Author::Agent { team: own, name } => {
                let own_dir = team.agents.iter().find(|agent| own == id && agent.name == name);
                let own_dir = own_dir.context(
                    "an agent may hire only for its own team\nhelp: name your project's directory",
                )?;
                check_cwd(&job, [&id.root, &own_dir.process.cwd])?;
                name
            }
        };
        let recruiter = Recruiter {
            dir: self.home.team(&id),
            id: id.clone(),
            team: Arc::clone(&team),
            sponsor,
        };
        let Recruit { mut agent, conversation, greeting, new_file } =
            lane.run(move || recruiter.recruit(job)).await?;
        confine(&mut agent, &team);

        let name = agent.name.clone();
        let party = Party { guest: agent, team: Arc::unwrap_or_clone(team).emptied() };
        let joined = self
            .join(Join { team: id.clone(), party, conversation, environment, by: Author::Operator })
            .await;
        let is_in = joined.is_ok();
        let settle = move || match (is_in, new_file, greeting) {
            (true, _, Some(text)) => {
                id.chat().send(&SIDECAR_HANDLE.parse()?, format!("@{name} {text}").as_bytes())?;
                Ok(())
            }
            (false, Some(file), _) => {
                id.chat().forget(&name.parse()?)?;
                Ok(std::fs::remove_file(file.path())?)
            }
            _ => anyhow::Ok(()),
        };
        lane.run(settle).await.unwrap_or_else(|error| tracing::warn!("{error:#}"));
        joined
    }
}

impl Recruiter {
    fn recruit(&self, job: Job) -> anyhow::Result<Recruit> {
        self.id.create_project_dir()?;
        self.id.chat().ensure()?;
        match job {
            Job::Worker(job) => self.worker(job, Duty::Worker),
            Job::Resume { name, model, conversation } => self.resumed(name, model, conversation),
            Job::Digest { chat, is_posted } => {
                let task =
                    DIGEST_TASK.replace("{chat}", &shlex::try_quote(&chat.to_string_lossy())?);
                let job = WorkerJob {
                    slug: "chatdigest".into(),
                    digits: 4,
                    task,
                    ..WorkerJob::default()
                };
                self.worker(job, Duty::Digest { chat, is_posted })
            }
            Job::Oracle { name, role, prompt } => self.oracle(name, role, prompt),
        }
    }

    fn worker(&self, job: WorkerJob, duty: Duty) -> anyhow::Result<Recruit> {
        let timeout = self.timeout_for(&duty);
        let mut agent = self.team.template(self.id.root.clone());
        if let Some(backend) =
            job.backend.filter(|name| name != agent.process.program.backend_name())
        {
            self.change_backend(&mut agent, &backend)?;
        }
        agent.process.cwd = job.cwd.unwrap_or(agent.process.cwd);
        set_model(&mut agent, job.model)?;
        self.team.ensure_room_for(&duty)?;
        let file = loop {
            agent.name = format!(
                "{}-{}",
                job.slug,
                &uuid::Uuid::new_v4().simple().to_string()[..job.digits]
            );
            let file = self.id.workers().file(&agent.name);
            match file.create(&job.task, job.skill.as_deref()) {
                Err(workers::Error::Exists(_)) => continue,
                created => break created.map(|()| file)?,
            }
        };
        let role = WORKER_ROLE
            .replace("{sponsor}", &self.sponsor)
            .replace("{file}", &file.path().to_string_lossy());
        if let Program::Assistant(assistant) = &mut agent.process.program {
            assistant.role = Some(paragraphs([Some(role), assistant.role.take(), job.skill]));
        }
        agent.prompt =
            Some(paragraphs([agent.prompt.take(), Some(format!("Your task:\n\n{}", job.task))]));
        agent.process.env.insert("NBS_TASK_FILE".into(), file.path().to_string_lossy().into());
        Ok(Recruit { new_file: Some(file), ..self.assign(agent, duty, timeout, None)? })
    }

    fn resumed(
        &self,
        name: String,
        model: Option<String>,
        conversation: Option<String>,
    ) -> anyhow::Result<Recruit> {
        let template = self.team.template(self.id.root.clone());
        let Dossier { mut agent, conversation, chat_position } =
            match Dossier::load(&self.dir, &name)? {
                Some(dossier) => dossier,
                None => {
                    let mut agent = AgentSpec { name, ..template.clone() };
                    if agent.process.program.backend_name() != "claude" {
                        self.change_backend(&mut agent, "claude")?;
                    }
                    Dossier { agent, conversation, chat_position: self.id.chat().end()? }
                }
            };
        set_model(&mut agent, model)?;
        // The team may have been given a narrower mode since.
        if let (Program::Assistant(own), Some(now)) =
            (&mut agent.process.program, template.process.program.assistant())
        {
            own.permissions = own.permissions.min(now.permissions);
        }
        let duty = agent.duty().cloned().unwrap_or(Duty::Worker);
        self.team.ensure_room_for(&duty)?;
        match self.id.workers().file(&agent.name).reopen() {
            Err(workers::Error::NotFound(_)) => {}
            reopened => reopened?,
        }
        let timeout = self.timeout_for(&duty);
        let recruit = self.assign(agent, duty, timeout, Some(chat_position))?;
        let carry_on = "You were stopped, and are asked to go on. Check where your task stands, and finish it.";
        let greeting = conversation.as_ref().map(|_| carry_on.into()).or(recruit.greeting);
        Ok(Recruit { conversation, greeting, ..recruit })
    }

    fn oracle(
        &self,
        name: String,
        role: Option<String>,
        prompt: Option<String>,
    ) -> anyhow::Result<Recruit> {
        let (listed, built_in) = (
            self.team.staffing.oracles.iter().find(|it| it.agent.name == name),
            spec::built_in(&name),
        );
        ensure!(
            listed.is_some() || built_in.is_some(),
            "there is no oracle `{name}`\nhelp: there are {}",
            self.team.oracle_names().collect::<Vec<_>>().join(", ")
        );
        ensure!(
            !self.team.agents.iter().any(|agent| agent.name == name),
            "`{name}` is running already\nhelp: `nbs-team status` shows it"
        );
        let (mut agent, timeout) = match listed {
            Some(oracle) => (oracle.agent.clone(), oracle.timeout),
            None => (
                AgentSpec { name, ..self.team.template(self.id.root.clone()).as_template() },
                spec::DEFAULT_ORACLE_TIMEOUT,
            ),
        };
        if let Some(assistant) = agent.process.program.assistant_mut() {
            let role = role.or(assistant.role.take()).or(built_in.map(|it| it.role.into()));
            assistant.role = Some(paragraphs([role, Some(ORACLE_RULES.into())]));
        }
        agent.prompt = prompt.or(agent.prompt).or(Some("Make your assessment now.".into()));
        self.assign(agent, Duty::Oracle, Some(timeout), None)
    }

    /// It hears nothing of the chat before `position`, which is by default the end.
    fn assign(
        &self,
        mut agent: AgentSpec,
        duty: Duty,
        timeout: Option<Duration>,
        position: Option<u64>,
    ) -> anyhow::Result<Recruit> {
        let (chat, handle) = (self.id.chat(), agent.name.parse()?);
        let chat_from = chat.end()?;
        chat.offer(&handle, position.unwrap_or(chat_from))?;
        chat.confirm(&handle, u64::MAX)?;
        agent.recovery.restart =
            if duty == Duty::Oracle { Restart::Temporary } else { Restart::Transient };
        (agent.recovery.escalate, agent.care.wake) = (false, Wake::Mentions);
        let sponsor = self.sponsor.clone();
        agent.assignment =
            Some(Assignment { duty, sponsor, since: crate::clock::wall(), timeout, chat_from });
        let greeting = match agent.process.program.assistant().map(|assistant| &assistant.cli) {
            Some(Cli::Described(cli)) if cli.prompt.is_none() => {
                agent.prompt.as_deref().map(crate::mail::defused)
            }
            _ => None,
        };
        Ok(Recruit { agent, conversation: None, greeting, new_file: None })
    }

    fn timeout_for(&self, duty: &Duty) -> Option<Duration> {
        match duty {
            Duty::Digest { .. } => Some(DIGEST_TIMEOUT),
            _ => self.team.staffing.worker_timeout,
        }
    }

    fn change_backend(&self, agent: &mut AgentSpec, name: &str) -> anyhow::Result<()> {
        let of_a_member = self
            .team
            .agents
            .iter()
            .map(|agent| &agent.process.program)
            .find(|it| it.backend_name() == name);
        let built_in = spec::BACKENDS.iter().find(|(known, _)| *known == name).map(|(_, cli)| cli);
        let cli = built_in.or(of_a_member.and_then(|it| Some(&it.assistant()?.cli)));
        let cli = cli.ok_or_else(|| anyhow!("there is no backend `{name}`\nhelp: name claude, codex, gemini, or one that an agent of the team has"))?;
        let old = agent.process.program.assistant();
        agent.process.program = Program::Assistant(spec::AssistantSpec {
            cli: cli.clone(),
            role: old.and_then(|old| old.role.clone()),
            model: None,
            permissions: old.map(|old| old.permissions).unwrap_or_default(),
            trust_project: old.is_some_and(|old| old.trust_project),
            has_studio: false,
        });
        agent.process.args.clear();
        Ok(())
    }
}

pub(crate) fn set_model(agent: &mut AgentSpec, model: Option<String>) -> anyhow::Result<()> {
    let Some(model) = model else { return Ok(()) };
    // It becomes an argument, and must not be taken for an option that widens permissions.
    ensure!(model.starts_with(char::is_alphanumeric), "{model:?} is no model's name");
    let assistant = agent
        .process
        .program
        .assistant_mut()
        .context("a plain command has no model\nhelp: leave `--model` out")?;
    assistant.model = Some(model);
    Ok(())
}

/// Under `ask` the operator has approved the hire. Under `auto` nobody has, so it must not be a
/// way to the CLI's bypass.
fn confine(hire: &mut AgentSpec, team: &TeamSpec) {
    let sponsor = hire.assignment.as_ref().map(|assignment| &assignment.sponsor);
    let sponsor = team.agents.iter().find(|agent| Some(&agent.name) == sponsor);
    let mode = sponsor.and_then(|agent| Some(agent.process.program.assistant()?.permissions));
    if let (Some(Permissions::Auto), Some(own)) = (mode, hire.process.program.assistant_mut()) {
        own.permissions = own.permissions.min(Permissions::Auto);
    }
}

fn check_cwd(job: &Job, allowed: [&Path; 2]) -> anyhow::Result<()> {
    if let Job::Worker(WorkerJob { cwd: Some(cwd), .. }) = job {
        ensure!(
            allowed.iter().any(|dir| cwd.starts_with(dir)),
            "an agent may not put a worker to work outside its project\nhelp: name a directory in {}",
            allowed[0].display()
        );
    }
    Ok(())
}

fn paragraphs<const N: usize>(parts: [Option<String>; N]) -> String {
    parts.iter().flatten().map(|part| part.trim()).collect::<Vec<_>>().join("\n\n")
}
