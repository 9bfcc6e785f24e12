//! `nbs-chat-init`: making a project ready for a team.

mod charter;
mod layout;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::{ArgGroup, Parser};
use nbs_actors::home::TeamId;
use nbs_actors::protocol::AgentRequest;
use nbs_actors::spec::standard;
use nbs_actors::staff::Job;
use nbs_store::scribe::{COMPACT_ABOVE, Log};

pub use self::charter::{Charter, has_own_spec, project_spec};
use crate::client::Team;
use crate::consent::{self, Answers, Asking};
use crate::failure::{Failure, INVALID, Outcome};
use crate::project::Project;
use crate::team::up::{self, DEFAULT_SPEC};
use crate::tools::Run;
use crate::workers;

const SCRIBE: &str = "scribe";
const PYTHIA: &str = "pythia";

/// Make a project ready for the standard team; safe to run again
#[derive(Parser)]
#[command(name = "nbs-chat-init", version)]
#[command(after_help = "Exit codes: 0 success, 1 failure, 4 invalid arguments or spec")]
#[command(group = ArgGroup::new("spawn").multiple(true))]
pub struct Command {
    /// The name of the team, its chat and its decision log
    #[arg(long)]
    name: String,
    /// The project [default: the current directory]
    #[arg(long, value_name = "PATH")]
    root: Option<PathBuf>,
    /// For the head of the decision log [default: the directory's name]
    #[arg(long, value_name = "NAME")]
    project_name: Option<String>,
    /// Ask nothing; this grants neither trust nor permissions
    #[arg(long)]
    force: bool,
    /// Say what would be done, and do nothing
    #[arg(long)]
    dry_run: bool,
    /// Start the scribe
    #[arg(long, group = "spawn")]
    spawn_scribe: bool,
    /// Start the oracle Pythia
    #[arg(long, group = "spawn")]
    spawn_pythia: bool,
    /// Start the whole team, and Pythia
    #[arg(long, group = "spawn")]
    spawn_all: bool,
    /// Only start agents, in a project that is ready already
    #[arg(long, requires = "spawn")]
    spawn_only: bool,
    /// Archive the decision log if it has over 100 entries
    #[arg(long)]
    compact_log: bool,
    #[command(flatten)]
    answers: Answers,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let Project { home, root } = Project::at(self.root.as_deref())?;
        let team = Team { home, id: TeamId { root, name: self.name.clone() } };
        self.check(&team.id).map_err(|error| Failure::new(INVALID, error))?;
        self.prepare(&team)?;
        if self.compact_log {
            self.compact(&team.id)?;
        }
        if self.spawn_all || self.spawn_scribe {
            self.start_agents(&team)?;
        }
        if self.spawn_all || self.spawn_pythia {
            self.start_pythia(&team)?;
        } else if !self.spawn_scribe && !self.dry_run {
            writeln!(io::stdout(), "The project is ready. `nbs-team up` in it starts the team.")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Command {
    fn check(&self, TeamId { root, name }: &TeamId) -> anyhow::Result<()> {
        standard::check_name(name)?;
        up::check_root(root)?;
        anyhow::ensure!(
            self.project_name.as_ref().is_none_or(|name| !name.contains(char::is_control)),
            "--project-name has a control character\nhelp: write it as one line of text"
        );
        anyhow::ensure!(
            !self.spawn_only || root.join(format!(".nbs/chat/{name}.chat")).exists(),
            "this project has no chat `{name}`\nhelp: leave out --spawn-only, and it is made"
        );
        Ok(())
    }

    fn prepare(&self, Team { home, id }: &Team) -> Result<(), Failure> {
        let (mut charter, has_own_spec) = (Charter::load(home, &id.root)?, has_own_spec(&id.root));
        let is_quiet = self.force || self.dry_run || has_own_spec;
        let asking = if is_quiet { Asking::Never } else { Asking::OnATerminal };
        let earlier = charter.consent;
        charter.consent = self.answers.settle(earlier, asking, home, &id.root)?;
        charter.teams.retain(|name| *name != id.name);
        charter.teams.push(id.name.clone());

        if !self.spawn_only {
            let directory = id.root.file_name().unwrap_or_default().to_string_lossy();
            let project = self.project_name.clone().unwrap_or(directory.escape_debug().to_string());
            if !self.dry_run {
                id.create_project_dir()
                    .with_context(|| format!("cannot create {}", id.project_dir().display()))?;
            }
            for step in layout::plan(id, &project, &charter)? {
                if self.announce(&step.describe())? {
                    step.take(id, &mut charter)
                        .with_context(|| format!("cannot {}", step.describe()))?;
                }
            }
        }
        if !self.dry_run {
            charter.save(home, &id.root)?;
        }
        let terms = match has_own_spec {
            true => format!("{DEFAULT_SPEC} decides the team, its trust and its permissions."),
            false => consent::describe(charter.consent),
        };
        writeln!(io::stdout(), "{terms}")?;
        let is_changed = charter.consent.unwrap_or_default() != earlier.unwrap_or_default();
        let is_any_up = home.teams_in(&id.root).iter().any(|team| home.team(team).is_up());
        if is_changed && is_any_up && !has_own_spec {
            writeln!(io::stdout(), "A team that is up keeps the old answers until `nbs-team up`.")?;
        }
        Ok(())
    }

    fn compact(&self, team: &TeamId) -> anyhow::Result<()> {
        let path = layout::log_of(team);
        let log = Log::at(&team.root.join(&path))?;
        if log.count()? <= COMPACT_ABOVE {
            let why = format!("which has no more than {COMPACT_ABOVE} entries");
            self.announce(&format!("keep {}, {why}", path.display()))?;
        } else if self.announce(&format!("archive {}", path.display()))? {
            log.compact()?;
        }
        Ok(())
    }

    /// Agents that are up stay up.
    fn start_agents(&self, team: &Team) -> Result<(), Failure> {
        if !self.announce(if self.spawn_all { "start the team" } else { "start the scribe" })? {
            return Ok(());
        }
        let (TeamId { root, name }, was_up) = (&team.id, team.dir().is_up());
        let spec = project_spec(&team.home, root, Some(name))?.filter(|spec| spec.name == *name);
        let lacking = |what: String| {
            let help = "help: edit it, or run `nbs-team up` for the team that it has";
            Failure::new(INVALID, anyhow!("{DEFAULT_SPEC} has no {what}\n{help}"))
        };
        let spec = spec.ok_or_else(|| lacking(format!("team `{name}`")))?;
        if self.spawn_all {
            return up::apply(team, spec);
        }
        if !spec.mates().any(|agent| agent == SCRIBE) {
            return Err(lacking(format!("agent `{SCRIBE}`")));
        }
        let running = team.dir().last_spec().filter(|_| was_up);
        let is_member = |name: &str| running.iter().any(|it| it.mates().any(|mate| mate == name));
        if is_member(SCRIBE) {
            return team.ask_agent(SCRIBE, AgentRequest::Start).map(drop);
        }
        up::apply(team, spec.narrowed(|name| name == SCRIBE || is_member(name)))
    }

    fn start_pythia(&self, team: &Team) -> Result<(), Failure> {
        if team.dir().is_up() && team.spec_of(PYTHIA).is_some() {
            self.announce("keep pythia, which is running")?;
        } else if self.announce("start pythia")? {
            workers::hire(team, Job::Oracle { name: PYTHIA.into(), role: None, prompt: None })?;
        }
        Ok(())
    }

    /// Says what comes next, and returns whether to do it.
    fn announce(&self, action: &str) -> io::Result<bool> {
        writeln!(io::stdout(), "{}{action}", if self.dry_run { "would " } else { "" })?;
        Ok(!self.dry_run)
    }
}
