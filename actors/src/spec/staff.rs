//! Those that a team hires for one job: workers, and the oracles that look in on it.

use std::mem::discriminant;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use nbs_runtime::supervisor::Restart;
use nbs_store::workers::is_worker_name;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::agent::{Agent, DEFAULT_RECOVERY, DEFAULT_SHUTDOWN};
use super::backends::Backends;
use super::document::{AgentKeys, Document, Named, OracleKeys, given};
use super::error::{Fault, Faults};
use super::host::Host;
use super::{
    AgentSpec, AssistantSpec, Care, Cli, Permissions, ProcessSpec, Program, TeamSpec, names,
    wording,
};

const DEFAULT_MAX_WORKERS: usize = 8;
pub const DEFAULT_ORACLE_TIMEOUT: Duration = Duration::from_mins(10);
const FIRST_RUN: Duration = Duration::from_mins(10);

macro_rules! oracle {
    ($name:literal, $minutes:literal) => {
        BuiltIn {
            name: $name,
            every: Duration::from_mins($minutes),
            role: include_str!(concat!("../../../team-configs/oracles/", $name, ".md")),
        }
    };
}

/// Their intervals are primes, so that their runs seldom meet.
pub const ORACLES: [BuiltIn; 4] =
    [oracle!("librarian", 23), oracle!("shepard", 31), oracle!("pythia", 37), oracle!("fixup", 61)];

pub struct BuiltIn {
    pub name: &'static str,
    every: Duration,
    pub role: &'static str,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Staffing {
    /// How many workers may be live at once.
    pub max_workers: usize,
    /// How long one may take.
    pub worker_timeout: Option<Duration>,
    /// What a worker is made from, unless the team has no assistant to take after.
    pub template: Option<AgentSpec>,
    pub oracles: Vec<OracleSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OracleSpec {
    pub agent: AgentSpec,
    /// `None` if it runs only by hand.
    pub every: Option<Duration>,
    /// From the team's start to its first run.
    pub first: Duration,
    pub timeout: Duration,
}

/// Why a guest was hired.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub duty: Duty,
    /// The handle that hears of its end.
    pub sponsor: String,
    pub since: Timestamp,
    pub timeout: Option<Duration>,
    /// The number of the chat's first message in its time.
    pub chat_from: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Duty {
    /// It is done when its task file says so.
    Worker,
    /// A worker whose report is a digest of this chat.
    Digest { chat: PathBuf, is_posted: bool },
    /// It is done when it has posted.
    Oracle,
}

impl Default for Staffing {
    fn default() -> Self {
        Self {
            max_workers: DEFAULT_MAX_WORKERS,
            worker_timeout: None,
            template: None,
            oracles: Vec::new(),
        }
    }
}

impl Assignment {
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        Some(self.since + self.timeout?)
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= crate::clock::wall())
    }
}

impl AgentSpec {
    /// A worker or an oracle that runs as this one does, with no job yet.
    pub(crate) fn as_template(&self) -> Self {
        let mut template = Self { prompt: None, ..self.clone() };
        template.process.program.assistant_mut().into_iter().for_each(|it| it.role = None);
        template
    }

    pub fn duty(&self) -> Option<&Duty> {
        Some(&self.assignment.as_ref()?.duty)
    }
}

impl TeamSpec {
    /// What a worker in the project at `root` is made from.
    pub(crate) fn template(&self, root: PathBuf) -> AgentSpec {
        self.staffing.template.clone().unwrap_or_else(|| {
            let claude = AssistantSpec {
                cli: Cli::Claude,
                role: None,
                model: None,
                permissions: Permissions::Ask,
                trust_project: false,
                has_studio: false,
            };
            let program = Program::Assistant(claude);
            AgentSpec {
                name: String::new(),
                process: ProcessSpec {
                    program,
                    args: Vec::new(),
                    env: Default::default(),
                    cwd: root,
                    host: None,
                },
                recovery: DEFAULT_RECOVERY,
                shutdown: DEFAULT_SHUTDOWN,
                after: Vec::new(),
                prompt: None,
                notify: false,
                care: Care::DEFAULT,
                assignment: None,
            }
        })
    }

    /// The team with no agents, to come up for a hire alone.
    pub(crate) fn emptied(mut self) -> Self {
        (self.agents, self.guests, self.top.children, self.goal) = Default::default();
        self.staffing.oracles.iter_mut().for_each(|oracle| oracle.every = None);
        self
    }

    /// Digests are counted apart, so that a full team can still be restarted.
    pub(crate) fn ensure_room_for(&self, duty: &Duty) -> anyhow::Result<()> {
        let (kind, max) = match duty {
            Duty::Worker => ("workers", self.staffing.max_workers),
            Duty::Digest { .. } => ("digests", self.staffing.max_workers.max(1)),
            Duty::Oracle => return Ok(()),
        };
        let duties = self.agents.iter().filter_map(AgentSpec::duty);
        anyhow::ensure!(
            duties.filter(|live| discriminant(*live) == discriminant(duty)).count() < max,
            "the team has its limit of {max} live {kind}\n\
             help: wait for one to finish, or dismiss one; the operator can raise `max` under [workers]"
        );
        Ok(())
    }

    /// Those that can be started: the team's own, and then the built-in ones.
    pub fn oracle_names(&self) -> impl Iterator<Item = &str> + Clone {
        let own = self.staffing.oracles.iter().map(|oracle| oracle.agent.name.as_str());
        let listed = own.clone();
        own.chain(
            ORACLES
                .iter()
                .map(|oracle| oracle.name)
                .filter(move |name| listed.clone().all(|own| own != *name)),
        )
    }

    /// Whether this is, or was, a worker or an oracle.
    pub fn is_hired(&self, name: &str) -> bool {
        match self.agents.iter().find(|agent| agent.name == name) {
            Some(agent) => agent.assignment.is_some(),
            None => {
                !self.is_regular(name)
                    && (is_worker_name(name) || self.oracle_names().any(|oracle| oracle == name))
            }
        }
    }

    fn is_regular(&self, name: &str) -> bool {
        name == self.operator || self.mates().any(|mate| mate == name)
    }
}

pub fn built_in(name: &str) -> Option<&'static BuiltIn> {
    ORACLES.iter().find(|oracle| oracle.name == name)
}

/// Checks `[workers]` and the `[[oracle]]` tables. `agents` are the team's own.
pub(super) fn check(
    document: &Document,
    agents: &[AgentSpec],
    backends: &Backends,
    host: &mut Host,
    faults: &mut Faults,
) -> Staffing {
    let check = |mut own: Named<AgentKeys>, host: &mut Host, faults: &mut Faults| {
        refuse_members_keys(&own.keys, faults);
        own.keys.studio = None;
        let defaults = inherited(document, agents, &own.keys);
        Agent { own: &own, defaults: &defaults }.check(Vec::new(), backends, host, faults)
    };
    let unnamed = |keys: AgentKeys| Named { name: Spanned::new(0..0, "[workers]".into()), keys };
    let workers = document.workers.as_ref();
    let template = match workers.filter(|workers| workers.agent != AgentKeys::default()) {
        Some(workers) => check(unnamed(workers.agent.clone()), host, faults),
        // A team that may never hire needs no CLI for it.
        None => check(unnamed(AgentKeys::default()), host, &mut Faults::default()),
    };

    let mut oracles: Vec<OracleSpec> = Vec::new();
    for Named { name, keys } in &document.oracles {
        let taken = agents.iter().chain(oracles.iter().map(|oracle| &oracle.agent));
        let taken = taken
            .map(|agent| agent.name.as_str())
            .chain(document.team.operator.iter().map(|it| it.get_ref().as_str()));
        let Some(every) = faults.keep(check_oracle(name, keys, taken, host)) else { continue };
        let agent = check(Named { name: name.clone(), keys: keys.agent.clone() }, host, faults);
        oracles.extend(agent.map(|agent| OracleSpec {
            agent,
            every,
            first: given(&keys.first).unwrap_or(FIRST_RUN.min(every.unwrap_or_default())),
            timeout: given(&keys.timeout).unwrap_or(DEFAULT_ORACLE_TIMEOUT),
        }));
    }
    Staffing {
        max_workers: workers.and_then(|workers| given(&workers.max)).unwrap_or(DEFAULT_MAX_WORKERS),
        worker_timeout: workers.and_then(|workers| given(&workers.timeout)),
        template,
        oracles,
    }
}

/// Gives its interval, unless it runs only by hand.
fn check_oracle<'a>(
    name: &Spanned<String>,
    keys: &OracleKeys,
    mut taken: impl Iterator<Item = &'a str>,
    host: &Host,
) -> Result<Option<Duration>, Fault> {
    names::check_handle(name)?;
    if taken.any(|other| other.eq_ignore_ascii_case(name.get_ref())) {
        return Err(Fault::at(name.span(), format!("the name `{name}` is used twice"))
            .help("an oracle posts under its name, so rename one of them"));
    }
    let built_in = built_in(name.get_ref());
    let AgentKeys { role, prompt, command, .. } = &keys.agent;
    if built_in.is_none() && role.is_none() && prompt.is_none() && command.is_none() {
        let names = || ORACLES.iter().map(|oracle| oracle.name);
        let help = wording::did_you_mean(name.get_ref(), names())
            .unwrap_or("give it a `role` or a `prompt`".into());
        return Err(Fault::at(name.span(), format!("the oracle `{name}` has nothing to do"))
            .note(format!("the built-in oracles are {}", wording::list(names())))
            .help(help));
    }
    let variable = format!("NBS_{}_INTERVAL", name.get_ref().to_uppercase());
    let from_variable = host.environment.intervals.get(&variable).map(|seconds| {
        seconds.trim().parse::<u32>().map(|seconds| Duration::from_secs(seconds.into())).map_err(
            |_| {
                Fault::at(name.span(), format!("{variable} is not a number"))
                    .help("give it in whole seconds, or unset it")
            },
        )
    });
    let every = given(&keys.every).map(Ok).or(from_variable).transpose()?;
    Ok(every.or(built_in.map(|oracle| oracle.every)).filter(|every| !every.is_zero()))
}

/// What of `[defaults]` suits a hire, with the team's backend and mode where that names none.
fn inherited(document: &Document, agents: &[AgentSpec], own: &AgentKeys) -> AgentKeys {
    let defaults = document.defaults.clone();
    let first = document.agents.iter().find_map(|agent| agent.keys.backend.clone());
    let backend = defaults.backend.clone().or(first).unwrap_or(Spanned::new(0..0, "claude".into()));
    let assistants = || agents.iter().filter_map(|agent| agent.process.program.assistant());
    let narrowest = assistants().map(|assistant| assistant.permissions).min();
    // Another CLI would not know this one's model or arguments.
    let is_alike = own.command.is_none() && own.backend.as_ref().is_none_or(|own| *own == backend);
    let is_trusted = assistants().any(|assistant| assistant.trust_project);
    AgentKeys {
        model: defaults.model.filter(|_| is_alike),
        args: defaults.args.filter(|_| is_alike && defaults.command.is_none()),
        backend: Some(backend),
        permissions: defaults.permissions.or(narrowest.map(|mode| Spanned::new(0..0, mode))),
        // A hire is gone too soon to have an identity.
        studio: None,
        trust_project: defaults.trust_project.or(Some(Spanned::new(0..0, is_trusted))),
        cwd: defaults.cwd.filter(|_| defaults.host.is_none()),
        env: defaults.env,
        stall_timeout: defaults.stall_timeout,
        token_budget: defaults.token_budget,
        shutdown: defaults.shutdown,
        intensity: defaults.intensity,
        recovery: defaults.recovery,
        ..AgentKeys::default()
    }
}

fn refuse_members_keys(keys: &AgentKeys, faults: &mut Faults) {
    let restart: Option<&Spanned<Restart>> = keys.recovery.restart.as_ref();
    for (key, span) in [
        ("host", keys.host.as_ref().map(Spanned::span)),
        ("group", keys.group.as_ref().map(Spanned::span)),
        ("after", keys.after.as_ref().map(Spanned::span)),
        ("wake", keys.wake.as_ref().map(Spanned::span)),
        ("studio", keys.studio.as_ref().map(Spanned::span)),
        ("restart", restart.map(Spanned::span)),
        ("escalate", keys.recovery.escalate.as_ref().map(Spanned::span)),
    ] {
        if let Some(span) = span {
            faults.add(
                Fault::at(span, format!("`{key}` applies only to the team's own agents"))
                    .help("remove it"),
            );
        }
    }
}
