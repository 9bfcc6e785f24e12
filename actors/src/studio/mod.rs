//! Studios: git worktrees that each belong to an agent. Everything here blocks.

mod file;
mod git;
mod resolve;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use nbs_store::identity::AgentId;

pub use file::{IdentityFile, read_json, read_text, role_path, write_local};
pub use git::{Git, Worktree};
pub use resolve::{
    BACKENDS, Resolved, backend_named, offer_as_default, resolve, try_resolve, user_dir,
};

use crate::spec::Cli;

/// A repository, as seen from any of its worktrees.
pub struct Repo {
    pub main: Worktree,
    pub linked: Vec<Worktree>,
}

/// A worktree beside the main one, in `<repository>--<name>`.
pub struct Studio {
    pub name: String,
    pub tree: Worktree,
}

impl Repo {
    pub fn around(dir: &Path) -> anyhow::Result<Self> {
        let mut linked = Git(dir).worktrees().map_err(|error| {
            anyhow!("{error:#}\nhelp: studios are worktrees, so run this in a git repository")
        })?;
        ensure!(!linked.is_empty(), "git lists no worktree");
        Ok(Self { main: linked.remove(0), linked })
    }

    pub fn git(&self) -> Git<'_> {
        Git(&self.main.path)
    }

    pub fn studios(&self) -> impl Iterator<Item = Studio> {
        let prefix = self.prefix().to_string_lossy().into_owned();
        self.linked.iter().filter_map(move |tree| {
            let name = tree.path.to_string_lossy().strip_prefix(&prefix)?.to_owned();
            (!name.contains('/')).then(|| Studio { name, tree: tree.clone() })
        })
    }

    pub fn studio(&self, name: &str) -> anyhow::Result<Studio> {
        self.studios().find(|studio| studio.name == name).with_context(|| {
            format!("there is no studio {name:?}\nhelp: `sb studio list` shows those there are")
        })
    }

    /// Where the studio of this name is, or would be.
    pub fn place_of(&self, name: &str) -> anyhow::Result<PathBuf> {
        ensure!(
            !name.trim().is_empty() && !name.contains(|c: char| c == '/' || c.is_control()),
            "{name:?} cannot name a studio\nhelp: it is part of a directory's name, so leave out `/` and control characters"
        );
        let mut path = self.prefix();
        path.push(name);
        Ok(path.into())
    }

    fn prefix(&self) -> OsString {
        let mut prefix = self.main.path.clone().into_os_string();
        prefix.push("--");
        prefix
    }

    /// On the identity's branch or the default one, which starts at the main worktree's head.
    fn add(&self, name: &str, mut identity: IdentityFile) -> anyhow::Result<PathBuf> {
        let (git, path) = (self.git(), self.place_of(name)?);
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists already\nhelp: choose another name for the studio",
            path.display()
        );
        ensure!(git.has_commit("HEAD"), "the repository has no commit yet\nhelp: make one first");
        let default = || format!("{}{}", identity.agent_id, branch_suffix(name));
        let branch = identity.branch.clone().unwrap_or_else(default);
        ensure!(
            git.run(&["check-ref-format", "--branch", &branch]).is_ok_and(|it| it == branch),
            "{branch:?} cannot name a branch\nhelp: give another with --branch"
        );
        identity.branch = Some(branch.clone());
        identity.made_branch = !git.has_commit(&format!("refs/heads/{branch}"));
        let identity = self.for_studio(name, identity)?;
        if self.studio(name).is_ok() {
            // Its directory was deleted, and git still holds the place and the branch for it.
            git.run_on(&["worktree", "remove"], &path, &[])?;
        }
        match identity.made_branch {
            false => git.run_on(&["worktree", "add", "--quiet"], &path, &[&branch]),
            true => git.run_on(&["worktree", "add", "--quiet", "-b", &branch], &path, &[]),
        }?;
        identity.settle_in(&path)?;
        Ok(path)
    }

    fn for_studio(&self, name: &str, mut identity: IdentityFile) -> anyhow::Result<IdentityFile> {
        identity.studio = Some(name.into());
        identity.studio_id = Some(uuid::Uuid::new_v4().to_string());
        identity.rest.insert("context".into(), format!("studio-{name}").into());
        let author = resolve::Config::load()?.email;
        let author = author.or_else(|| self.git().run(&["config", "user.email"]).ok());
        identity.rest.extend(author.map(|author| ("createdBy".into(), author.into())));
        Ok(identity)
    }
}

impl Studio {
    /// Refuses a place that is taken. `role` is the text for `ROLE.md`.
    pub fn create(
        repo: &Path,
        name: &str,
        identity: IdentityFile,
        role: Option<&str>,
    ) -> anyhow::Result<PathBuf> {
        let (repo, _lock) = Self::lock(repo)?;
        let path = repo.add(name, identity)?;
        if let Some(role) = role {
            write_unseen(&path, ".ink/ROLE.md", || write_local(&file::role_path(&path), role))?;
        }
        Ok(path)
    }

    /// The studio's directory. It is made if need be, and one that is there keeps its work.
    pub fn ensure(
        repo: &Path,
        name: &str,
        agent: &AgentId,
        backend: &Cli,
    ) -> anyhow::Result<PathBuf> {
        let (repo, _lock) = Self::lock(repo)?;
        let backend = Some(backend).filter(|cli| !matches!(cli, Cli::Described(_)));
        let mut identity = IdentityFile::new(agent.clone(), backend);
        let known = repo.studio(name).ok().map(|studio| studio.tree);
        identity.branch = known.as_ref().and_then(|tree| tree.branch.clone());
        let Some(tree) = known.filter(|tree| tree.path.exists()) else {
            return repo.add(name, identity);
        };
        match IdentityFile::load(&tree.path)? {
            Some(present) => ensure!(
                present.agent_id == *agent,
                "{} is the studio of {}\nhelp: `sb studio remove` frees the name, and keeps its branch",
                tree.path.display(),
                present.agent_id
            ),
            None => repo.for_studio(name, identity)?.settle_in(&tree.path)?,
        }
        Ok(tree.path)
    }

    /// The one that it was made with: whatever was checked out since is someone else's.
    pub fn branch(&self) -> Option<String> {
        self.identity().and_then(|it| it.branch).or(self.tree.branch.clone())
    }

    /// The default name also tells, for a studio that was made again or has lost its directory.
    pub fn owns_branch(&self) -> bool {
        self.identity().is_some_and(|it| it.made_branch)
            || self.branch().is_some_and(|it| it.ends_with(&branch_suffix(&self.name)))
    }

    fn identity(&self) -> Option<IdentityFile> {
        IdentityFile::load(&self.tree.path).ok().flatten()
    }

    fn lock(dir: &Path) -> anyhow::Result<(Repo, std::fs::File)> {
        let lock = Git(dir).lock();
        // This says better than the lock does that there is no repository.
        Ok((Repo::around(dir)?, lock?))
    }
}

impl IdentityFile {
    fn settle_in(&self, studio: &Path) -> anyhow::Result<()> {
        write_unseen(studio, ".ink/identity.json", || self.save(studio))
    }
}

/// Writes a file that a studio must have to itself, even if the project has committed one.
fn write_unseen(
    studio: &Path,
    file: &str,
    write: impl FnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let git = Git(studio);
    if git.tracks(file) {
        git.run(&["update-index", "--skip-worktree", "--", file])?;
    }
    write()
}

/// What follows the agent in the name of a studio's default branch.
fn branch_suffix(name: &str) -> String {
    format!("/studio/main-{}", slug(name))
}

/// A name as it appears in a branch's.
fn slug(name: &str) -> String {
    let name = name.to_lowercase();
    let runs = name.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
    match runs.filter(|run| !run.is_empty()).collect::<Vec<_>>().join("-").trim_matches('-') {
        "" => "studio".into(),
        slug => slug.into(),
    }
}
