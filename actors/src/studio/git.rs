//! What we ask of git.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, anyhow, ensure};

/// Git, as run in one directory.
#[derive(Clone, Copy)]
pub struct Git<'a>(pub &'a Path);

#[derive(Clone, Debug)]
pub struct Worktree {
    pub path: PathBuf,
    pub head: String,
    /// `None` if its head is detached.
    pub branch: Option<String>,
    pub is_bare: bool,
}

impl Git<'_> {
    /// What it prints, without the last newline.
    pub fn run(self, args: &[&str]) -> anyhow::Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args, None)?).into_owned())
    }

    /// For a command whose first operand after `args` is a path.
    pub fn run_on(self, args: &[&str], path: &Path, rest: &[&str]) -> anyhow::Result<()> {
        self.bytes(args, Some((path, rest))).map(drop)
    }

    fn bytes(self, args: &[&str], operands: Option<(&Path, &[&str])>) -> anyhow::Result<Vec<u8>> {
        let mut git = Command::new("git");
        git.arg("-C").arg(self.0).args(["-c", "core.quotePath=false"]).args(args);
        if let Some((path, rest)) = operands {
            git.arg("--").arg(path).args(rest);
        }
        // In a hook of git's these name one worktree, whatever the directory.
        git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        // A look must not take the index from an agent that is committing.
        git.env("GIT_OPTIONAL_LOCKS", "0");
        let mut output =
            git.output().map_err(|error| anyhow!("cannot run git: {error}\nhelp: install it"))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git {} failed: {}", args[0], complaint.trim());
        output.stdout.pop_if(|last| *last == b'\n');
        Ok(output.stdout)
    }

    fn path(self, flag: &str) -> anyhow::Result<PathBuf> {
        let path = self.bytes(&["rev-parse", "--path-format=absolute", flag], None)?;
        Ok(OsStr::from_bytes(&path).into())
    }

    /// The top of this worktree.
    pub fn root(self) -> anyhow::Result<PathBuf> {
        self.path("--show-toplevel")
    }

    /// The main one comes first.
    pub fn worktrees(self) -> anyhow::Result<Vec<Worktree>> {
        let listing = self.bytes(&["worktree", "list", "--porcelain", "-z"], None)?;
        let mut trees = Vec::new();
        for field in listing.split(|byte| *byte == 0) {
            let text = String::from_utf8_lossy(field);
            if let Some(path) = field.strip_prefix(b"worktree ") {
                let path = OsStr::from_bytes(path).into();
                trees.push(Worktree { path, head: String::new(), branch: None, is_bare: false });
            } else if let Some(tree) = trees.last_mut() {
                match text.split_once(' ').unwrap_or((&text, "")) {
                    ("HEAD", commit) => tree.head = commit.into(),
                    ("branch", name) => {
                        tree.branch = name.strip_prefix("refs/heads/").map(Into::into)
                    }
                    ("bare", _) => tree.is_bare = true,
                    _ => {}
                }
            }
        }
        Ok(trees)
    }

    pub fn has_commit(self, name: &str) -> bool {
        self.run(&["rev-parse", "--verify", "--quiet", name]).is_ok()
    }

    pub fn tracks(self, file: &str) -> bool {
        self.run(&["ls-files", "--error-unmatch", "--", file]).is_ok()
    }

    /// Keeps a file at the top of any worktree out of commits, with no change to `.gitignore`.
    pub fn exclude(self, file: &str) -> anyhow::Result<()> {
        let info = self.path("--git-common-dir")?.join("info");
        let (path, pattern) = (info.join("exclude"), format!("/{file}"));
        let present = fs::read(&path).unwrap_or_default();
        if present.split(|byte| *byte == b'\n').any(|line| line == pattern.as_bytes()) {
            return Ok(());
        }
        let gap = if present.last().is_none_or(|last| *last == b'\n') { "" } else { "\n" };
        fs::create_dir_all(info)
            .and_then(|()| File::options().append(true).create(true).open(&path))
            .and_then(|mut it| it.write_all(format!("{gap}{pattern}\n").as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Waits until no other nbs is changing this repository's worktrees.
    pub(super) fn lock(self) -> anyhow::Result<File> {
        let lock = File::open(self.path("--git-common-dir")?)?;
        lock.lock()?;
        Ok(lock)
    }
}
