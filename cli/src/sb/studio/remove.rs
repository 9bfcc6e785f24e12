//! Removing a studio, and finding what would be lost with it.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{anyhow, bail, ensure};
use clap::Args;
use nbs_actors::studio::{Git, IdentityFile, Repo, Worktree};

use super::create::ENV_FILE;
use super::launcher::Launcher;
use crate::sb::presence::Census;
use crate::sb::settings::say;

const MOST_SHOWN: usize = 20;

#[derive(Args)]
pub struct Removal {
    name: String,
    /// Even if work would be lost
    #[arg(short, long)]
    force: bool,
}

#[derive(PartialEq)]
pub enum Branch {
    Keep,
    Delete,
}

impl Removal {
    pub fn run(self, repo: &Repo, fate: Branch) -> anyhow::Result<()> {
        let (git, tree) = (repo.git(), repo.studio(&self.name)?.tree);
        // The one that it was made with: whatever was checked out since is someone else's.
        let own = IdentityFile::load(&tree.path).ok().flatten().and_then(|it| it.branch);
        let own =
            own.or(tree.branch.clone()).filter(|it| git.has_commit(&format!("refs/heads/{it}")));
        let doomed = own.as_deref().filter(|_| fate == Branch::Delete);
        if self.force {
            git.run_on(&["worktree", "remove", "--force"], &tree.path, &[])?;
        } else {
            ensure_vacant(&self.name, tree.path.as_ref())?;
            let losses = losses(repo, &tree, doomed)?;
            let help = "help: commit or merge it first, or add --force to lose it";
            ensure!(
                losses.is_empty(),
                "studio {} has work that would be lost{losses}\n{help}",
                self.name
            );
            git.run_on(&["worktree", "remove"], &tree.path, &[])?;
        }
        say(format_args!("Removed {}", tree.path.display()))?;
        for launcher in Launcher::all()?.into_iter().filter(|it| it.studio == tree.path) {
            fs::remove_file(&launcher.path)?;
            say(format_args!("Removed {}", launcher.path.display()))?;
        }
        match (doomed, &own) {
            (Some(branch), _) => say(git.run(&["branch", "-D", "--", branch])?)?,
            (None, Some(branch)) => say(format_args!("Kept branch {branch}"))?,
            (None, None) => {}
        }
        Ok(())
    }
}

fn ensure_vacant(name: &str, path: &Path) -> anyhow::Result<()> {
    let census = Census::open().map_err(|it| anyhow!(it.message()))?;
    let mut sessions = census.live_sessions(None)?.into_iter().map(|seen| seen.session);
    match sessions.find(|session| Path::new(&session.directory).starts_with(path)) {
        Some(session) => bail!(
            "{} is at work in studio {name}\nhelp: end its session first, or add --force",
            session.agent
        ),
        None => Ok(()),
    }
}

/// As lines to append to a message. Empty if nothing would be.
fn losses(repo: &Repo, tree: &Worktree, doomed: Option<&str>) -> anyhow::Result<String> {
    let mut files = if tree.path.exists() { changes(Git(&tree.path))? } else { Vec::new() };
    // We hid it from git, so git would not miss it.
    let [own, original] = [tree, &repo.main].map(|tree| fs::read(tree.path.join(ENV_FILE)).ok());
    if own.is_some() && own != original && !Git(&tree.path).tracks(ENV_FILE) {
        files.push(format!("!! {ENV_FILE}, which differs from the main worktree's"));
    }
    let branch = doomed.map(|name| format!("refs/heads/{name}"));
    let tips: Vec<&str> = [tree.head.as_str()].into_iter().chain(branch.as_deref()).collect();
    let mut text = String::new();
    for (what, lines) in [("uncommitted", files), ("unmerged", unmerged(repo, &tips, doomed)?)] {
        for line in lines.iter().take(MOST_SHOWN) {
            write!(text, "\n  {what}: {line}")?;
        }
        if lines.len() > MOST_SHOWN {
            write!(text, "\n  {what}: {} more", lines.len() - MOST_SHOWN)?;
        }
    }
    Ok(text)
}

/// Whatever the user's settings hide from `git status`.
pub fn changes(git: Git) -> anyhow::Result<Vec<String>> {
    let args = ["status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none"];
    Ok(git.run(&args)?.lines().map(Into::into).collect())
}

/// The commits under `tips` that no local branch has, other than `branch`.
pub fn unmerged(repo: &Repo, tips: &[&str], branch: Option<&str>) -> anyhow::Result<Vec<String>> {
    let exclude = branch.map(|name| format!("--exclude={name}"));
    let mut args = vec!["rev-list", "--no-commit-header", "--format=%h %s"];
    args.extend(tips.iter().copied().chain(["--not"]).chain(exclude.as_deref()));
    args.extend(["--branches", "HEAD", "--"]);
    Ok(repo.git().run(&args)?.lines().map(Into::into).collect())
}
