//! `nbs-remote-diff` and `nbs-remote-status`: what git says in a session.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::{Args, Parser};
use nbs_store::text::printable;

use super::build::Member;
use super::git::STATUS;
use super::job::{self, Job};
use super::path::{command, enter};
use super::show::Shown;
use crate::chat::post;
use crate::failure::Outcome;
use crate::tools::Run;
use crate::ts::{Patience, seconds};

const EXIT_CODES: &str =
    "Exit codes: 0 success, 1 error, 2 session not found, 3 timed out, 4 invalid arguments";

/// Print the git diff in a session, and post it if asked
#[derive(Parser)]
#[command(name = "nbs-remote-diff", version, after_help = EXIT_CODES)]
pub struct Diff {
    /// Only this file or directory
    #[arg(long, allow_hyphen_values = true)]
    path: Option<String>,
    /// Only the count of changes in each file
    #[arg(long)]
    stat: bool,
    /// The changes that are staged
    #[arg(long)]
    staged: bool,
    /// Compare with this commit
    #[arg(long, value_name = "REF", value_parser = revision)]
    commit: Option<String>,
    /// Only the last N lines
    #[arg(long, value_name = "N", default_value_t = 200)]
    last: usize,
    #[command(flatten)]
    report: Report,
}

/// Print the git branch, last commits and changed files in a session, and post them if asked
#[derive(Parser)]
#[command(name = "nbs-remote-status", version, after_help = EXIT_CODES)]
pub struct Status {
    /// Only the last N lines
    #[arg(long, value_name = "N", default_value_t = 100)]
    last: usize,
    #[command(flatten)]
    report: Report,
}

#[derive(Args)]
struct Report {
    /// Its handle or name
    session: String,
    /// The repository [default: where the session's shell is]
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    #[command(flatten)]
    member: Member,
    /// Give up after this long
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    timeout: Duration,
}

impl Run for Diff {
    fn run(self) -> Outcome {
        let mut words = vec!["git", "--no-pager", "diff", "--no-color", "--no-ext-diff"];
        words.extend(self.stat.then_some("--stat"));
        words.extend(self.staged.then_some("--cached"));
        words.extend(self.commit.as_deref().into_iter().chain(["--"]).chain(self.path.as_deref()));
        // Outside a repository, `git diff` prints all its usage.
        let script = format!("git rev-parse --git-dir >/dev/null && {}", command(words));
        self.report.make("diff", &script, self.last)
    }
}

impl Run for Status {
    fn run(self) -> Outcome {
        self.report.make("status", STATUS, self.last)
    }
}

impl Report {
    fn make(self, title: &str, script: &str, last: usize) -> Outcome {
        let session = job::open(&self.session)?;
        let enter = enter(self.cwd.as_deref().unwrap_or("."));
        let mut job = Job::start(&session, &format!("({enter} || exit\n{script}) </dev/null"))?;
        let mut output = Vec::new();
        let code = job.follow(Patience::of(self.timeout), &mut output)?;
        let code = code.ok_or_else(|| job.time_out(self.timeout))?;

        let mut lines: Vec<Vec<u8>> =
            output.split_inclusive(|&byte| byte == b'\n').map(as_written).collect();
        if code != Some(0) {
            let said = printable(lines.concat().trim_ascii_end()).into_owned();
            return Err(anyhow!(
                "there is no {title}: {said}\nhelp: check --cwd and the other arguments"
            )
            .into());
        }
        let left_out = lines.drain(..lines.len().saturating_sub(last)).count();
        let text = lines.concat();
        Shown::new().write_all(&text)?;
        let mut heading = format!("git {title} in session {}", self.session);
        if left_out > 0 {
            writeln!(
                io::stderr(),
                "warning: the first {left_out} lines are left out\nhelp: raise --last"
            )?;
            heading += &format!(", less its first {left_out} lines");
        }
        if let Some((chat, handle)) = self.member.get() {
            let body = if text.is_empty() { "(nothing)".into() } else { printable(&text) };
            let posted =
                post(&chat, &handle, format!("{heading}:\n{}", body.trim_end()).as_bytes());
            // The chat's exit codes mean other things here.
            posted.map_err(|failure| anyhow!(failure.message()))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Without the carriage return that a terminal adds.
fn as_written(line: &[u8]) -> Vec<u8> {
    line.strip_suffix(b"\r\n").map_or_else(|| line.into(), |text| [text, b"\n"].concat())
}

fn revision(text: &str) -> Result<String> {
    ensure!(
        !text.is_empty() && !text.starts_with('-'),
        "it is no commit\nhelp: give one such as HEAD~1"
    );
    Ok(text.into())
}
