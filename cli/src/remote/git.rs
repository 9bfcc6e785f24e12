//! `nbs-remote-git`.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus, Output, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Parser, Subcommand};
use nbs_runtime::ssh::{self, Host, Ssh};
use nbs_store::text::printable;

use super::call::Call;
use super::path::{FarPath, enter};
use super::show::Shown;
use crate::failure::Outcome;
use crate::tools::Run;

/// Shell text that describes the repository in the current directory.
pub const STATUS: &str = "git rev-parse --git-dir >/dev/null || exit
echo \"Branch: $(git symbolic-ref --short -q HEAD || echo '(detached)')\"
if git rev-parse -q --verify HEAD >/dev/null; then git --no-pager log --no-color --oneline -5; fi
if [ \"$(git rev-parse --is-inside-work-tree)\" = true ]; then
git -c color.status=never status --short && git --no-pager diff --no-color --stat; fi";

/// A push to the branch that is checked out there updates its files, unless they have edits.
const RECEIVE: &str = "--receive-pack=git -c receive.denyCurrentBranch=updateInstead receive-pack";

/// Keep a git repository in step with one on another machine
#[derive(Parser)]
#[command(name = "nbs-remote-git", version)]
#[command(after_help = "Exit codes: 0 success, 1 git or ssh failed, 4 invalid arguments")]
pub struct Git {
    /// NAME or USER@NAME
    host: Host,
    /// The repository's absolute path there
    #[arg(value_parser = repository)]
    path: FarPath,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Action {
    /// Clone it to here
    Clone { local_path: PathBuf },
    /// Push a branch of the current repository to it
    Push {
        #[arg(default_value = "HEAD", value_parser = branch)]
        branch: String,
    },
    /// Fetch from it, or pull one branch
    Pull {
        #[arg(value_parser = branch)]
        branch: Option<String>,
    },
    /// Show its branch, last commits and changed files
    Status,
}

impl Run for Git {
    fn run(self) -> Outcome {
        let Output { stdout, stderr, .. } = match &self.action {
            Action::Clone { local_path } => self.git(&[
                "clone".as_ref(),
                "--".as_ref(),
                self.url().as_ref(),
                local_path.as_os_str(),
            ])?,
            Action::Push { branch } => {
                self.git(&["push", RECEIVE, "--", &self.remote()?, branch])?
            }
            Action::Pull { branch: None } => self.git(&["fetch", "--", &self.remote()?])?,
            Action::Pull { branch: Some(branch) } => {
                self.git(&["pull", "--no-edit", "--", &self.remote()?, branch])?
            }
            Action::Status => return self.status(),
        };
        Shown::new().write_all(&[stderr, stdout].concat())?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Git {
    fn status(&self) -> Outcome {
        let (Self { host, path, .. }, ssh) = (self, Ssh::to(&self.host));
        let script = format!("{} || exit\n{STATUS}", enter(path.as_str()));
        let reply = Call::new(&ssh, script).logged_in().run(&mut Shown::new())?;
        path.check(host, "show", &reply)?;
        Ok(ExitCode::SUCCESS)
    }

    fn url(&self) -> String {
        match (self.host.to_string(), self.path.as_str()) {
            (host, path) if host.contains(':') => format!("[{host}]:{path}"),
            (host, path) => format!("{host}:{path}"),
        }
    }

    /// The name of the git remote with our URL. If there is none, one is added.
    fn remote(&self) -> Result<String> {
        let (url, config) =
            (self.url(), self.git(&["config", "--local", "--null", "--list"])?.stdout);
        let config = String::from_utf8_lossy(&config);
        let remotes: Vec<(&str, &str)> = config
            .split('\0')
            .filter_map(|entry| entry.strip_prefix("remote.")?.split_once(".url\n"))
            .collect();
        if let Some((name, _)) = remotes.iter().find(|(_, known)| *known == url) {
            return Ok(name.to_string());
        }
        let stem = self.host.to_string().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let mut names = [stem.clone()].into_iter().chain((2..).map(|n| format!("{stem}-{n}")));
        let name = names.find(|name| remotes.iter().all(|(taken, _)| taken != name));
        let name = name.context("no name is free for the remote")?;
        self.git(&["remote", "add", "--", &name, &url])?;
        Ok(name)
    }

    fn git(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Output> {
        let mut git = Command::new("git");
        git.args(arguments).stdin(Stdio::null());
        git.env("GIT_SSH_COMMAND", Ssh::to(&self.host).transport()).env("GIT_SSH_VARIANT", "ssh");
        let output =
            git.output().map_err(|e| anyhow!("cannot run `git`: {e}\nhelp: install it"))?;
        if output.status.success() {
            return Ok(output);
        }
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        // git does not pass on ssh's exit code, but only ssh ends its lines like this.
        if let Some((by_ssh, _)) = said.split_once("\r\nfatal: ") {
            bail!(ssh::explain(&self.host, ExitStatus::from_raw(ssh::FAILED << 8), by_ssh));
        }
        bail!("git failed:\n{}", printable(said.trim_end().as_bytes()))
    }
}

/// git looks for a host in brackets anywhere in a URL, and would connect to that one.
fn repository(path: &str) -> Result<FarPath> {
    ensure!(
        !path.contains("@["),
        "git would take what follows `@[` for the host\nhelp: give a symbolic link to it instead"
    );
    path.parse()
}

/// git would read these marks as an order to force or to delete.
fn branch(name: &str) -> Result<String> {
    ensure!(
        !name.is_empty() && !name.starts_with(['-', '+', '^']) && !name.contains([':', '*']),
        "it is not the name of a branch\nhelp: for a refspec, use git itself"
    );
    Ok(name.into())
}
