//! `nbs-remote-edit`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, anyhow};
use clap::{Args, Parser};
use nbs_runtime::ssh::{Host, Ssh, quoted};
use nbs_store::text::printable;

use super::call::Call;
use super::path::{FarPath, MISSING, NO_FILE, NO_TRANSFER};
use super::show::Shown;
use super::staging::{Staged, digest};
use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;

const GONE: u8 = 94;
const CHANGED: u8 = 95;
/// A copy is held in memory, and is meant for an editor.
const MAX_MIB: usize = 256;

/// Edit a local copy of a file on another machine
#[derive(Parser)]
#[command(name = "nbs-remote-edit", version)]
#[command(after_help = "\
Environment: NBS_REMOTE_EDIT_DIR (where the copies are; default: .nbs/remote-edit)

Exit codes: 0 success, 1 error or conflict, 2 file not found, 3 transfer failed, \
4 invalid arguments")]
pub enum Edit {
    /// Make the copy, and print its path
    Pull {
        #[command(flatten)]
        file: File,
        /// Move a copy with unpushed edits aside
        #[arg(long)]
        force: bool,
    },
    /// Replace the far file by the copy, unless it has changed since the pull
    Push(File),
    /// Show what a push would change
    Diff(File),
}

#[derive(Args)]
pub struct File {
    /// NAME or USER@NAME
    host: Host,
    /// The file's absolute path there
    path: FarPath,
}

impl Run for Edit {
    fn run(self) -> Outcome {
        match self {
            Self::Pull { file, force } => file.pull(force)?,
            Self::Push(file) => file.push()?,
            Self::Diff(file) => file.diff()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl File {
    fn pull(&self, force: bool) -> Result<(), Failure> {
        let staged = self.staged()?;
        let (theirs, base) = (self.fetch(), staged.base()?);
        if theirs.as_ref().is_err_and(|failure| failure.code() == NO_FILE) {
            staged.forget_base()?;
        }
        let theirs = theirs?;
        if staged.content()?.is_some_and(|ours| ours != theirs && Some(digest(&ours)) != base) {
            if !force {
                return Err(anyhow!(
                    "{:?} has edits that were not pushed\n\
                     help: push them, or move them aside with `pull --force`",
                    staged.copy
                )
                .into());
            }
            writeln!(io::stderr(), "Your edits are in {:?}.", staged.set_aside()?)?;
        }
        // In this order, a crash in between cannot let an old copy pass for an edit of the new file.
        staged.set_content(&theirs)?;
        staged.set_base(&theirs)?;
        Ok(writeln!(Shown::new(), "{}", staged.copy.display())?)
    }

    fn push(&self) -> Result<(), Failure> {
        let (Self { host, path }, staged) = (self, self.staged()?);
        let (ours, base) = (edited(&staged)?, staged.base()?);
        let script = format!(
            "file={} base={} new={} missing={MISSING} gone={GONE} changed={CHANGED}\n{}",
            quoted(path.as_str()),
            quoted(base.as_deref().unwrap_or_default()),
            digest(&ours),
            include_str!("push.sh"),
        );
        let ssh = Ssh::to(host);
        let call = Call::new(&ssh, script).input(Some(ours.clone())).without_link(NO_TRANSFER);
        let (reply, _) = call.collect()?;
        if reply.code == GONE {
            return Err(anyhow!(
                "{path} on {host} has been removed since the pull\n\
                 help: to make it anew, `pull` once more, which keeps your copy, and then `push`"
            )
            .into());
        }
        if reply.code == CHANGED {
            let why =
                if base.is_some() { "has changed since the pull" } else { "was never pulled" };
            return Err(anyhow!(
                "{path} on {host} {why}, and is left as it is\n\
                 help: `diff` compares the two; `pull --force` fetches it and keeps your edits aside"
            )
            .into());
        }
        path.check(host, "write", &reply)?;
        staged.set_base(&ours)?;
        Ok(writeln!(io::stdout(), "Pushed {path} to {host}.")?)
    }

    fn diff(&self) -> Result<(), Failure> {
        let staged = self.staged()?;
        edited(&staged)?;
        let theirs = self.fetch()?;
        let mut diff = Command::new("diff");
        diff.arg("-u").arg(format!("--label={}:{}", self.host, self.path.as_str()));
        diff.args(["--", "-"]).arg(&staged.copy);
        diff.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut diff = diff.spawn().context("cannot run `diff`")?;
        // It prints only once it has read all that it needs, which of a binary file is not all.
        let _ = diff.stdin.take().map(|mut input| input.write_all(&theirs));
        let output = diff.wait_with_output()?;
        match output.status.code() {
            Some(0 | 1) => Ok(Shown::new().write_all(&output.stdout)?),
            _ => Err(anyhow!("{}", printable(output.stderr.trim_ascii_end())).into()),
        }
    }

    fn fetch(&self) -> Result<Vec<u8>, Failure> {
        let script = format!(
            "{}[ $(wc -c <\"$file\") -le {} ] || {{ echo {} >&2; exit 1; }}; cat",
            self.path.open(),
            MAX_MIB << 20,
            quoted(&format!("it is over {MAX_MIB} MiB\nhelp: `nbs-remote-read` prints a part")),
        );
        let ssh = Ssh::to(&self.host);
        let (reply, content) = Call::new(&ssh, script).without_link(NO_TRANSFER).collect()?;
        self.path.check(&self.host, "read", &reply)?;
        Ok(content)
    }

    fn staged(&self) -> Result<Staged, Failure> {
        let dir = std::env::var_os("NBS_REMOTE_EDIT_DIR").filter(|dir| !dir.is_empty());
        let dir = dir.map_or(".nbs/remote-edit".into(), PathBuf::from);
        Staged::new(&dir, &self.host, &self.path).map_err(|error| Failure::new(INVALID, error))
    }
}

fn edited(staged: &Staged) -> Result<Vec<u8>, Failure> {
    staged.content()?.ok_or_else(|| {
        let error = anyhow!("there is no copy at {:?}\nhelp: `pull` makes it", staged.copy);
        Failure::new(NO_FILE, error)
    })
}
