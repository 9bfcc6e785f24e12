//! A project's workers, as their task files and their teams show them.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, anyhow};
use nbs_actors::home::TeamId;
use nbs_actors::protocol::{AgentRequest, Memory};
use nbs_actors::spec::AgentSpec;
use nbs_actors::staff::{Dossier, Job};
use nbs_actors::status::AgentStatus;
use nbs_runtime::holder::output_log;
use nbs_runtime::log::Log;
use nbs_store::honest::Document;
use nbs_store::text::printable;
use nbs_store::workers::{self, End, TaskFile, Workers};

use super::hire::{hire, team_for};
use super::{NOT_FOUND, failure};
use crate::client::{Team, into_status};
use crate::failure::{Failure, INVALID};
use crate::project::Project;
use crate::team::table;

pub struct Roster {
    project: Project,
    files: Workers,
    /// The members of the project's teams that are up.
    live: HashMap<String, (TeamId, AgentStatus)>,
}

/// What it takes to resume a conversation, and where that was found.
struct Metadata {
    file: PathBuf,
    /// `None` for a session of the original tools.
    team: Option<TeamId>,
    conversation: Option<String>,
    model: Option<String>,
    started: Option<String>,
}

impl Roster {
    /// Of the nearest project at or above `dir`, or else of the agent that asks.
    pub fn around(dir: &Path) -> Result<Self, Failure> {
        let Project { home, root: start } = Project::at(Some(dir))?;
        let own = env::var_os("NBS_ROOT").map(PathBuf::from);
        let is_project = |root: &&Path| {
            Workers::of_project(root).dir().is_dir() || !home.teams_in(root).is_empty()
        };
        let root =
            start.ancestors().chain(own.as_deref()).find(is_project).unwrap_or(&start).to_owned();
        let (files, project, mut live) =
            (Workers::of_project(&root), Project { home, root }, HashMap::new());
        for id in project.teams_up() {
            let team = Team { home: project.home.clone(), id };
            // One that was up for a single worker may go down at any moment.
            let agents = match team.status() {
                Err(_) if !team.dir().is_up() => Vec::new(),
                status => status?.agents,
            };
            live.extend(
                agents.into_iter().map(|agent| (agent.name.clone(), (team.id.clone(), agent))),
            );
        }
        Ok(Self { project, files, live })
    }

    pub fn status(&self, name: &str) -> Result<String, Failure> {
        let task = self.file(name)?.read().map_err(failure)?;
        let (state, is_alive) =
            (shown(task.state().unwrap_or("unknown")), self.live.contains_key(name));
        let status = match (is_alive, task.end()) {
            (true, Some(End::Completed)) => "completed (session still open)",
            (false, None) if state == "running" => "died (session exited unexpectedly)",
            _ => &state,
        };
        let session = if is_alive { "yes" } else { "no" };
        let mut text = format!(
            "Worker: {name}\n  nbs-ts session: {session}\n  task state:   {state}\n  status:       {status}\n"
        );
        text.extend(
            self.live
                .get(name)
                .filter(|(_, agent)| !agent.state.is_healthy())
                .map(|(_, agent)| table::sentence(agent)),
        );
        Ok(text)
    }

    pub fn list(&self) -> Result<String, Failure> {
        let (names, mut text) = (self.files.names()?, String::from("NBS Workers:\n"));
        for name in &names {
            let file = self.files.file(name);
            let task = file.read().ok();
            let state = shown(task.as_ref().and_then(|task| task.state()).unwrap_or("unknown"));
            let sizes = [
                fs::metadata(file.log_path()).ok().map(|kept| kept.len()),
                self.live_log(name).and_then(|log| log.end().ok()),
            ];
            let log = sizes
                .into_iter()
                .flatten()
                .reduce(|a, b| a + b)
                .map_or("no-log".into(), |bytes| format!("log:{bytes}B"));
            let session = if self.live.contains_key(name) { "alive" } else { "dead" };
            let _ = writeln!(text, "  {:25} {state:12} session:{session:5} {log}", shown(name));
        }
        Ok(text + if names.is_empty() { "  (none)\n" } else { "" })
    }

    pub fn results(&self, name: &str) -> Result<String, Failure> {
        let file = self.file(name)?;
        let task = file.read().map_err(failure)?;
        let log = task.log().with_context(|| {
            format!(
                "{} has no `## Log`\nhelp: `nbs-workers search` looks through its output",
                file.path().display()
            )
        })?;
        Ok(log.into_iter().map(|line| shown(line) + "\n").collect())
    }

    pub fn dismiss(&self, name: &str) -> Result<String, Failure> {
        let file = self.file(name)?;
        if !self.live.contains_key(name) {
            file.read().map_err(failure)?;
        }
        let session = match self.live.get(name) {
            Some((id, _)) if self.end(id, name)? => {
                format!("Killed nbs-ts session: nbs-{name}-{}", id.tag())
            }
            _ => "nbs-ts session already dead".into(),
        };
        match file.conclude(End::Dismissed, "") {
            Err(workers::Error::NotFound(_)) => {}
            concluded => concluded?,
        }
        let log = match file.log_path() {
            path if path.exists() => format!("Log preserved: {}", path.display()),
            _ => "It left no log.".into(),
        };
        Ok(format!("{session}\n{log}\nDismissed: {name}\n"))
    }

    pub fn resume(&self, name: &str, model: Option<String>) -> Result<String, Failure> {
        if let Some((id, _)) = self.live.get(name) {
            let request = model.map_or(AgentRequest::Kick(Memory::Keep), AgentRequest::Remodel);
            let agents = into_status(self.team(id).ask_agent(name, request)?)?.agents;
            return Ok(agents
                .iter()
                .filter(|agent| agent.name == name)
                .map(table::sentence)
                .collect());
        }
        let known = self.metadata(name)?;
        let (team, model) = match &known.team {
            Some(id) => (self.team(id), model),
            None => (team_for(&self.project.root)?, model.or(known.model)),
        };
        hire(&team, Job::Resume { name: name.into(), model, conversation: known.conversation })?;
        Ok(format!("Continued: {name}\n"))
    }

    pub fn session(&self, name: &str) -> Result<String, Failure> {
        let Metadata { file, team, conversation, model, started } = self.metadata(name)?;
        let pid = self.live.get(name).and_then(|(_, agent)| agent.pid);
        let rows = [
            ("File:", Some(file.display().to_string())),
            ("Session ID:", conversation),
            ("Model:", model.or(Some("(default)".into()))),
            ("Started:", started),
            ("Session:", team.map(|team| team.session_of(name))),
            ("Project:", Some(self.project.root.display().to_string())),
            ("PID:", pid.map(|pid| pid.to_string())),
            (
                "Status:",
                Some(
                    if pid.is_some() {
                        "ALIVE"
                    } else {
                        "DEAD (`nbs-workers continue` resumes it)"
                    }
                    .into(),
                ),
            ),
            (
                "Session:",
                Some(if self.live.contains_key(name) { "ALIVE" } else { "NOT FOUND" }.into()),
            ),
        ];
        let rows = rows
            .map(|(key, value)| format!("  {key:12}{}\n", shown(value.as_deref().unwrap_or("-"))));
        Ok(format!("Session metadata for '{name}':\n{}", rows.concat()))
    }

    pub(super) fn file(&self, name: &str) -> Result<TaskFile, Failure> {
        if name.is_empty()
            || name.starts_with('.')
            || name.contains(|c: char| c == '/' || c.is_control())
        {
            return Err(Failure::new(
                INVALID,
                anyhow!("{name:?} is no worker's name\nhelp: `nbs-workers list` shows them"),
            ));
        }
        Ok(self.files.file(name))
    }

    pub(super) fn live_log(&self, name: &str) -> Option<Log> {
        Some(output_log(&self.project.home.team(&self.live.get(name)?.0).agent(name)))
    }

    /// Says whether it was still there.
    fn end(&self, id: &TeamId, name: &str) -> Result<bool, Failure> {
        let team = self.team(id);
        match crate::guest::dismiss(&team, name) {
            Err(_) if !team.dir().is_up() || team.spec_of(name).is_none() => Ok(false),
            dismissed => dismissed.map(|()| true),
        }
    }

    fn metadata(&self, name: &str) -> Result<Metadata, Failure> {
        self.file(name)?;
        let of = |file, team: &TeamId, spec: AgentSpec, conversation| Metadata {
            file,
            team: Some(team.clone()),
            conversation,
            model: spec.process.program.assistant().and_then(|it| it.model.clone()),
            started: spec.assignment.map(|it| format!("{:.0}", it.since)),
        };
        if let Some((id, agent)) = self.live.get(name)
            && let Some(spec) = self.team(id).spec_of(name)
        {
            return Ok(of(self.team(id).dir().agent(name), id, spec, agent.conversation.clone()));
        }
        for id in self.project.home.teams_in(&self.project.root) {
            let dir = self.project.home.team(&id);
            if let Some(Dossier { agent, conversation, .. }) = Dossier::load(&dir, name)? {
                return Ok(of(Dossier::path(&dir, name), &id, agent, conversation));
            }
        }
        self.original_metadata(name)?.ok_or_else(|| {
            let error = anyhow!("no session of `{name}` is known\nhelp: `nbs-workers list` shows the workers; `nbs-team up` resumes a team's own agents");
            Failure::new(NOT_FOUND, error)
        })
    }

    /// The original tools wrote this in JSON, and later in Honest.
    fn original_metadata(&self, name: &str) -> anyhow::Result<Option<Metadata>> {
        let [honest, json] = ["honest", "json"]
            .map(|kind| self.project.root.join(format!(".nbs/sessions/{name}.{kind}")));
        let Some((bytes, file)) = [honest, json]
            .into_iter()
            .find_map(|file| Some((fs::read(&file).ok().filter(|it| !it.is_empty())?, file)))
        else {
            return Ok(None);
        };
        let keys = ["session_id", "model", "started"];
        let values = if file.extension().is_some_and(|kind| kind == "json") {
            let object: serde_json::Value = serde_json::from_slice(&bytes)
                .with_context(|| format!("cannot read {}", file.display()))?;
            keys.map(|key| object[key].as_str().map(String::from))
        } else {
            let document = Document::parse(&bytes)
                .map_err(|fault| anyhow!("cannot read {}: {fault}", file.display()))?;
            keys.map(|key| Some(document.variable("result")?.get(key)?.to_string()))
        };
        let [conversation, model, started] =
            values.map(|value| value.filter(|value| !value.is_empty()));
        let conversation = conversation.filter(|id| id.starts_with(char::is_alphanumeric));
        Ok(Some(Metadata { file, team: None, conversation, model, started }))
    }

    fn team(&self, id: &TeamId) -> Team {
        Team { home: self.project.home.clone(), id: id.clone() }
    }
}

fn shown(text: &str) -> String {
    printable(text.as_bytes()).into_owned()
}
