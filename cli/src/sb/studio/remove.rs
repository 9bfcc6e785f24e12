//! Removing a studio, and finding what would be lost with it.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{anyhow, bail, ensure};
use clap::Args;
use nbs_actors::studio::{Git, IdentityFile, Repo, Worktree};
use serde_json::Value;

use super::create::{ENV_FILE, role_text};
use super::launcher::Launcher;
use crate::sb::presence::Census;
use crate::sb::settings::mcp::{CLAUDE_SERVERS, SERVER};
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
        let (git, studio) = (repo.git(), repo.studio(&self.name)?);
        let own = studio.branch().filter(|it| git.has_commit(&format!("refs/heads/{it}")));
        let doomed = own.as_deref().filter(|_| fate == Branch::Delete && studio.owns_branch());
        let tree = studio.tree;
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
    let mut files = Vec::new();
    if tree.path.exists() {
        files = changes(Git(&tree.path))?;
        files.extend(hidden_changes(&tree.path, &repo.main.path)?);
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

/// What we or the user hid from git, so that git would not miss it.
fn hidden_changes(dir: &Path, main: &Path) -> anyhow::Result<Vec<String>> {
    let (git, mut lines) = (Git(dir), Vec::new());
    let read = |dir: &Path, file: &str| fs::read(dir.join(file)).ok();
    for file in [ENV_FILE, CLAUDE_SERVERS] {
        let (Some(own), original) = (read(dir, file), read(main, file)) else { continue };
        let is_copy = Some(&own) == original.as_ref()
            || file == CLAUDE_SERVERS && adds_no_server(&own, &original.unwrap_or_default());
        if !is_copy && !git.tracks(file) {
            lines.push(format!("!! {file}, which differs from the main worktree's"));
        }
    }
    let role = IdentityFile::load(dir).ok().flatten().and_then(|it| role_text(&it.role?).ok());
    let is_ours = |file: &str| match file {
        ".ink/ROLE.md" => read(dir, file).as_deref() == role.as_deref().map(str::as_bytes),
        _ => [".ink/.gitignore", ".ink/identity.json", ".ink/permissions.json"].contains(&file),
    };
    let ignored = git.run(&["ls-files", "-z", "-oi", "--exclude-standard", "--", ".ink"])?;
    let foreign = ignored.split_terminator('\0').filter(|file| !is_ours(file));
    lines.extend(foreign.map(|file| format!("!! {file}")));
    // These tags mean assume-unchanged or skip-worktree. A sparse checkout lacks the file.
    for entry in git.run(&["ls-files", "-z", "-v"])?.split_terminator('\0') {
        let Some(("h" | "s" | "S", file)) = entry.split_once(' ') else { continue };
        if dir.join(file).symlink_metadata().is_ok_and(|it| it.is_file())
            && !is_ours(file)
            && git.run(&["hash-object", "--", file])?
                != git.run(&["rev-parse", &format!(":0:{file}")])?
        {
            lines.push(format!(" M {file}, which git was told to overlook"));
        }
    }
    Ok(lines)
}

/// Whether each server in one `.mcp.json`, other than ours, is the same in the original.
fn adds_no_server(own: &[u8], original: &[u8]) -> bool {
    let [own, original] =
        [own, original].map(|text| serde_json::from_slice::<Value>(text).unwrap_or_default());
    own["mcpServers"].as_object().is_some_and(|servers| {
        servers.iter().all(|(name, it)| name == SERVER || original["mcpServers"][name] == *it)
    })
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
