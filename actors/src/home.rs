//! Where things are: a user's `NBS_HOME`, and a project's `.nbs/`.

use std::future::ready;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, ensure};
use futures_util::stream::{Stream, StreamExt, select};
use nbs_runtime::site::Site;
use nbs_runtime::watch::{Change, watch};
use nbs_store::accounts::{self, Accounts, WorkspaceId};
use nbs_store::bus::Bus;
use nbs_store::chat::Chat;
use nbs_store::claims::Claims;
use nbs_store::tasks::{Party, Tasks};
use nbs_store::workers::Workers;
use nbs_store::{file, identity};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::spec::TeamSpec;
use crate::team::record::Applied;

/// The arguments that make the program a guardian or a runtime. The home follows.
pub const GUARDIAN_FLAG: &str = "--guardian";
pub const RUNTIME_FLAG: &str = "--runtime";

/// Pins a workspace for a launch and its children, whichever becomes active later.
pub const WORKSPACE_VARIABLE: &str = "NBS_WORKSPACE";

/// What is deleted in `.nbs/` is made again after this, so that an `rm -r` can finish first.
pub(crate) const REMAKE_AFTER: Duration = Duration::from_millis(250);

/// Everything per user. Two homes are two separate runtimes.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TeamId {
    /// The project's canonical path.
    pub root: PathBuf,
    pub name: String,
}

/// What a home keeps about one team. It is outside the project, so `git clean` cannot lose it.
#[derive(Clone, Debug)]
pub struct TeamDir(PathBuf);

impl Home {
    pub fn from_environment() -> anyhow::Result<Self> {
        let named = env::var_os("NBS_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = named
            .or_else(|| Some(env::home_dir()?.join(".nbs")))
            .context("neither NBS_HOME nor HOME is set\nhelp: set NBS_HOME to a directory")?;
        ensure!(
            !path.as_os_str().as_bytes().contains(&b':'),
            "{} cannot go on an agent's PATH, because of its `:`\nhelp: set NBS_HOME to another directory",
            path.display()
        );
        Ok(Self(std::path::absolute(path)?))
    }

    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn site(&self, program: PathBuf) -> Site {
        let args = |flag: &str| vec![flag.into(), self.0.clone().into()];
        let (guardian_args, daemon_args) = (args(GUARDIAN_FLAG), args(RUNTIME_FLAG));
        Site { dir: self.0.join("run"), program, guardian_args, daemon_args }
    }

    /// Where `nbs setup` links every tool name for the user.
    pub fn bin(&self) -> PathBuf {
        self.0.join("bin")
    }

    /// Links to the runtime's program under every tool name, first on each agent's PATH.
    pub fn tools(&self) -> PathBuf {
        self.0.join("run/bin")
    }

    pub fn identity_dir_of(&self, workspace: &WorkspaceId) -> PathBuf {
        match workspace.is_personal() {
            true => self.0.join("identity"),
            false => self.0.join("workspaces").join(workspace.as_str()),
        }
    }

    /// The one that is pinned for this process, or else the machine's active one.
    pub fn workspace(&self) -> identity::Result<WorkspaceId> {
        match env::var_os(WORKSPACE_VARIABLE).filter(|id| !id.is_empty()) {
            Some(id) => id.to_string_lossy().parse(),
            None => self.active_workspace(),
        }
    }

    pub fn active_workspace(&self) -> identity::Result<WorkspaceId> {
        match file::read_text(&self.0.join("workspace"))?.trim() {
            "" => Ok(WorkspaceId::personal()),
            id => id.parse(),
        }
    }

    pub fn activate_workspace(&self, id: &WorkspaceId) -> io::Result<()> {
        file::create_dirs(&self.0)?;
        file::replace(&self.0.join("workspace"), format!("{id}\n").as_bytes())
    }

    pub fn accounts_dir(&self) -> PathBuf {
        self.0.join("accounts")
    }

    /// Blocks.
    pub fn accounts(&self) -> accounts::Result<Accounts> {
        let login = env::var("USER").or_else(|_| env::var("LOGNAME"));
        Accounts::open(&self.accounts_dir(), login.as_deref().unwrap_or_default())
    }

    pub fn team(&self, id: &TeamId) -> TeamDir {
        TeamDir(self.project(&id.root).join(&id.name))
    }

    /// What `nbs-chat-init` remembers of a project. No team's name has an `@`.
    pub fn charter_file(&self, root: &Path) -> PathBuf {
        self.project(root).join("@charter.json")
    }

    /// The teams that have ever been up in this project, by name.
    pub fn teams_in(&self, root: &Path) -> Vec<TeamId> {
        let mut names: Vec<_> = subdirectories(&self.project(root))
            .filter(|dir| TeamDir(dir.clone()).exists())
            .filter_map(|dir| Some(dir.file_name()?.to_str()?.to_owned()))
            .collect();
        names.sort();
        names.into_iter().map(|name| TeamId { root: root.into(), name }).collect()
    }

    /// The teams that have ever been up, in any project.
    pub fn teams(&self) -> Vec<TeamId> {
        self.team_dirs().filter_map(|dir| dir.id()).collect()
    }

    /// Visits each directory in which a team can appear, come up or go down, before reading it.
    pub fn visit_team_dirs(&self, mut visit: impl FnMut(&Path)) {
        let teams = self.0.join("teams");
        visit(&self.0);
        visit(&teams);
        for project in subdirectories(&teams) {
            visit(&project);
            subdirectories(&project).for_each(|team| visit(&team));
        }
    }

    /// In any project.
    pub fn running_teams(&self) -> Vec<TeamId> {
        self.teams_that_are_up().filter_map(|dir| dir.id()).collect()
    }

    /// Eight hex digits that tell this home's path from another's.
    pub fn fingerprint(&self) -> String {
        digest(self.0.as_os_str().as_bytes(), 4)
    }

    pub fn running_specs(&self) -> impl Iterator<Item = (TeamId, Arc<TeamSpec>)> + use<> {
        let load = |dir: TeamDir| Applied::load(&dir.spec_file()).ok()?;
        self.teams_that_are_up().filter_map(load).map(|applied| (applied.team, applied.spec))
    }

    /// The agent of this home whose processes have this marker in their environment.
    pub fn agent_marked(&self, marker: &Path) -> Option<(TeamId, String)> {
        let teams = fs::canonicalize(self.0.join("teams")).ok()?;
        let parts: Vec<_> = marker.strip_prefix(&teams).ok()?.iter().collect();
        let [project, team, _agents, incarnation] = parts[..] else { return None };
        let applied =
            Applied::load(&TeamDir(teams.join(project).join(team)).spec_file()).ok()??;
        Some((applied.team, incarnation.to_str()?.split_once('#')?.0.into()))
    }

    pub(crate) fn teams_that_are_up(&self) -> impl Iterator<Item = TeamDir> + use<> {
        self.team_dirs().filter(TeamDir::is_up)
    }

    fn team_dirs(&self) -> impl Iterator<Item = TeamDir> + use<> {
        let projects = subdirectories(&self.0.join("teams"));
        projects.flat_map(|project| subdirectories(&project)).map(TeamDir)
    }

    fn project(&self, root: &Path) -> PathBuf {
        self.0.join("teams").join(digest(root.as_os_str().as_bytes(), 8))
    }
}

impl TeamId {
    /// The name as it appears in the names of sessions.
    pub fn tag(&self) -> String {
        self.name.replace('.', "-")
    }

    pub fn project_dir(&self) -> PathBuf {
        self.root.join(".nbs")
    }

    pub fn chat(&self) -> Chat {
        Chat::at(self.project_dir().join(format!("chat/{}.chat", self.name)))
    }

    /// Every team of the project is paused by making this.
    pub fn pause_file(&self) -> PathBuf {
        self.project_dir().join("control-pause")
    }

    /// It exists during the countdown to the end of a session.
    pub fn session_end_file(&self) -> PathBuf {
        self.project_dir().join("session-end.pid")
    }

    pub fn workers(&self) -> Workers {
        Workers::of_project(&self.root)
    }

    pub fn tasks(&self) -> Tasks {
        Tasks::of_project(&self.root)
    }

    pub fn claims(&self) -> Claims {
        Claims::of_project(&self.root)
    }

    /// One of its members, as a holder of tasks and claims.
    pub fn party(&self, name: &str) -> Party {
        Party { name: name.into(), team: Some(self.name.clone()) }
    }

    pub fn bus(&self) -> Bus {
        Bus::at(self.project_dir().join("events"))
    }

    /// The eight hex digits that name an agent's terminal session.
    pub fn session_of(&self, agent: &str) -> String {
        let parts = [self.root.as_os_str().as_bytes(), self.name.as_bytes(), agent.as_bytes()];
        digest(&parts.join(&0), 4)
    }

    pub fn session_name_of(&self, agent: &str) -> String {
        format!("nbs-{agent}-{}", self.tag())
    }

    /// Watches a directory in `.nbs/`, which it makes if need be. A failure is logged.
    pub(crate) fn watch(&self, dir: &Path) -> Option<impl Stream<Item = Change> + use<>> {
        let made = self.create_project_dir().and_then(|()| file::create_dirs(dir));
        let watched = made.and_then(|()| {
            // A directory hears nothing when the one above it is moved.
            let above = watch(&self.project_dir())?.filter(|change| ready(*change == Change::Gone));
            Ok(select(watch(dir)?, above))
        });
        watched.inspect_err(|error| tracing::error!("cannot watch {}: {error}", dir.display())).ok()
    }

    /// Makes `.nbs/`, which keeps itself out of git, in a project that still exists.
    pub fn create_project_dir(&self) -> io::Result<()> {
        fs::metadata(&self.root)?;
        file::create_dirs(self.project_dir())?;
        let ignore = self.project_dir().join(".gitignore");
        if ignore.exists() { Ok(()) } else { file::private().open(ignore)?.write_all(b"*\n") }
    }
}

impl TeamDir {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn exists(&self) -> bool {
        self.spec_file().exists()
    }

    /// True from `up` to the end of `down`, through reboots too.
    pub fn is_up(&self) -> bool {
        self.up_marker().exists()
    }

    /// The spec that the team has, or had when it was last up.
    pub fn last_spec(&self) -> Option<Arc<TeamSpec>> {
        Some(Applied::load(&self.spec_file()).ok()??.spec)
    }

    /// The agent's session directory, with its output log.
    pub fn agent(&self, name: &str) -> PathBuf {
        self.agents().join(name)
    }

    pub fn agents(&self) -> PathBuf {
        self.0.join("agents")
    }

    fn id(&self) -> Option<TeamId> {
        Some(Applied::load(&self.spec_file()).ok()??.team)
    }

    pub(crate) fn spec_file(&self) -> PathBuf {
        self.0.join("spec.json")
    }

    pub(crate) fn state_file(&self) -> PathBuf {
        self.0.join("state.json")
    }

    pub(crate) fn up_marker(&self) -> PathBuf {
        self.0.join("up")
    }
}

/// The first `length` bytes of a SHA-256, in hex.
pub fn digest(bytes: &[u8], length: usize) -> String {
    Sha256::digest(bytes).iter().take(length).map(|byte| format!("{byte:02x}")).collect()
}

fn subdirectories(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}
