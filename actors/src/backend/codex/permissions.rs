//! Our three modes as Codex's flags.
//!
//! A resumed conversation keeps the permissions that it had, unless both an approval policy and
//! something about the sandbox are given.

use std::path::PathBuf;
use std::process::Command;

use anyhow::ensure;
use toml::Value;

use super::config::Config;
use super::setting;
use crate::backend::Occasion;
use crate::spec::{AssistantSpec, Permissions};

const WRITABLE_ROOTS: [&str; 2] = ["sandbox_workspace_write", "writable_roots"];

pub fn flags(
    spec: &AssistantSpec,
    occasion: &Occasion,
    config: &Config,
    is_resuming: bool,
) -> anyhow::Result<Vec<String>> {
    // The chat and the bus, which are outside the sandbox of an agent with a `cwd` of its own.
    let shared = occasion.id.root.join(".nbs");
    match spec.permissions {
        Permissions::Ask => {
            ensure!(
                spec.trust_project || !config.is_restricted(),
                "Codex is set to open this folder restricted, which a restart would not keep\n\
                 help: set `trust_project = true`, or remove the folder from Codex's config.toml"
            );
            let mut flags = vec![writable(vec![shared], config)?];
            if is_resuming {
                let own = config.get(&["approval_policy"]).cloned();
                flags.push(setting("approval_policy", own.unwrap_or("on-request".into()))?);
            }
            Ok(flags)
        }
        Permissions::Auto => {
            let dirs = writable([vec![shared], git_dirs(occasion)].concat(), config)?;
            Ok(vec![dirs, "--ask-for-approval=never".into(), "--sandbox=workspace-write".into()])
        }
        Permissions::Dangerous => Ok(vec!["--dangerously-bypass-approvals-and-sandbox".into()]),
    }
}

/// Beside the user's own. `--add-dir` would widen a read-only sandbox, and can make a resume fail.
fn writable(dirs: Vec<PathBuf>, config: &Config) -> anyhow::Result<String> {
    let mut roots =
        config.get(&WRITABLE_ROOTS).and_then(Value::as_array).cloned().unwrap_or_default();
    for dir in dirs {
        roots.push(Value::try_from(dir)?);
    }
    setting(&WRITABLE_ROOTS.join("."), roots)
}

/// The sandbox keeps these read-only unless each is named. A worktree has two.
fn git_dirs(occasion: &Occasion) -> Vec<PathBuf> {
    let output = Command::new("git")
        .args(["rev-parse", "--path-format=absolute", "--git-common-dir", "--git-dir"])
        .current_dir(&occasion.agent.process.cwd)
        .env_clear()
        .envs(occasion.environment.iter())
        .envs(&occasion.agent.process.env)
        .output();
    // Without git or a repository, there is nothing to commit to.
    let listed = output.ok().filter(|output| output.status.success()).map(|output| output.stdout);
    String::from_utf8_lossy(&listed.unwrap_or_default()).lines().map(PathBuf::from).collect()
}
