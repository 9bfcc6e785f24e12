//! The commands that change what is in a chat: `delete`, `nbs-chat-edit` and `nbs-chat-repair`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, ensure};
use clap::{Args, Parser};
use jiff::Timestamp;
use nbs_store::chat::{self, Chat, Damage, Deletion, Error, Mode};
use nbs_store::file;
use nbs_store::text::printable;

use super::{failure, time};
use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;

/// How many bytes of each run of corrupt lines a dry run shows.
const EXCERPT: usize = 60;

#[derive(Args)]
pub struct Delete {
    file: PathBuf,
    /// From this time on: an age such as 1h30m, a date, a time, or epoch seconds
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    after: Timestamp,
    /// Only say what would go
    #[arg(long)]
    dry_run: bool,
}

/// Edit a chat's messages as text, in $EDITOR
#[derive(Parser)]
#[command(name = "nbs-chat-edit", version)]
#[command(after_help = "Exit codes: 0 success, 1 error, 4 invalid arguments, file or edit")]
pub struct Edit {
    file: PathBuf,
}

/// Blank a chat's corrupt lines, and post what they said
#[derive(Parser)]
#[command(name = "nbs-chat-repair", version)]
#[command(after_help = "Exit codes: 0 success, 1 the repair failed, 4 invalid arguments")]
pub struct Repair {
    file: PathBuf,
    /// Only say what is wrong
    #[arg(long)]
    dry_run: bool,
}

impl Delete {
    pub(super) fn run(self) -> Result<(), Failure> {
        let deletion = Chat::at(self.file).delete_from(self.after, mode(self.dry_run));
        let Deletion { deleted, kept, copy } = deletion.map_err(failure)?;
        let summary = match deleted {
            0 => "No messages to delete (0 messages at or after the specified time)".into(),
            _ if self.dry_run => format!("Would delete {deleted} message(s) (keeping {kept})"),
            _ => format!("Deleted {deleted} message(s) (kept {kept})"),
        };
        Ok(report(&summary, copy)?)
    }
}

impl Run for Edit {
    fn run(self) -> Outcome {
        let chat = Chat::at(&self.file);
        let draft = chat.draft().map_err(|error| match error {
            Error::NotFound(_) => Failure::new(INVALID, error),
            other => failure(other),
        })?;
        let (path, text) =
            (self.file.with_added_extension(format!("edit-{}", process::id())), draft.text());
        file::replace(&path, text.as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;

        let edit = run_editor(&path).map_err(Failure::from);
        let edit = edit.and_then(|edited| chat.edit(&draft, &edited).map_err(failure));
        if edit.is_err() && fs::read(&path).is_ok_and(|edited| edited != text.as_bytes()) {
            writeln!(io::stderr(), "Your text is kept in {}", path.display())?;
        } else {
            let _ = fs::remove_file(&path);
        }
        let chat::Edit { changed, removed, added, copy } = edit?;
        report(
            &format!("Changed {changed}, removed {removed} and added {added} message(s)"),
            copy,
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Run for Repair {
    fn run(self) -> Outcome {
        let chat::Repair { damage, copy } = Chat::at(&self.file).repair(mode(self.dry_run))?;
        let (mut out, file) = (io::stdout(), self.file.display());
        let count = Damage::count_lines(&damage);
        if count == 0 {
            writeln!(out, "No corruption found in {file}")?;
            return Ok(ExitCode::SUCCESS);
        }
        writeln!(out, "Found {count} corrupt line(s) in {file}")?;
        if self.dry_run {
            for run in &damage {
                let excerpt = printable(&run.bytes[..run.bytes.len().min(EXCERPT)]);
                writeln!(out, "  {}: {}", run.place(), excerpt.replace('\n', r"\n"))?;
            }
        } else {
            report(
                &format!("Repair complete: {count} line(s) blanked, and their text posted"),
                copy,
            )?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Returns what the editor left in the file.
pub fn run_editor(path: &Path) -> anyhow::Result<Vec<u8>> {
    let editor = env::var("EDITOR").ok().filter(|editor| !editor.trim().is_empty());
    let editor = editor.as_deref().unwrap_or("vi");
    // The variable holds shell words, as in `code --wait`. An absolute path is never an option.
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(std::path::absolute(path)?);
    let status = shell.status().context("cannot run the editor")?;
    ensure!(
        status.success(),
        "`{editor}` failed ({status}), so the chat is unchanged\nhelp: check $EDITOR"
    );
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn mode(is_dry_run: bool) -> Mode {
    if is_dry_run { Mode::DryRun } else { Mode::Apply }
}

/// The copy is named on standard error, as scripts read the summary.
fn report(summary: &str, copy: Option<PathBuf>) -> io::Result<()> {
    writeln!(io::stdout(), "{summary}")?;
    copy.map_or(Ok(()), |copy| writeln!(io::stderr(), "The old lines are in {}", copy.display()))
}
