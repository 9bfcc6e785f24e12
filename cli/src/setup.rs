//! `nbs setup`: every tool under its own name, in one directory.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, anyhow};
use clap::Parser;
use nbs_actors::home::Home;
use nbs_actors::toolbox;
use nbs_runtime::site::create_private_dir;

use crate::doctor::shadowed;
use crate::failure::Outcome;
use crate::tools::{self, Run};
use crate::upgrade::is_this_installation;

/// Link every tool's name into $NBS_HOME/bin
#[derive(Parser)]
#[command(name = "nbs-setup", version)]
#[command(after_help = "Exit codes: 0 success, 1 failure, or other files were in the way")]
pub struct Command {
    /// Move programs that are in the way, such as the original tools, to a backup
    #[arg(long)]
    replace: bool,
    /// Remove the links, and put back what --replace moved
    #[arg(long, conflicts_with = "replace")]
    undo: bool,
}

/// `$NBS_HOME/backup/<number>/bin`, one for each `--replace`.
struct Backups(PathBuf);

impl Run for Command {
    fn run(self) -> Outcome {
        let (home, mut out) = (Home::from_environment()?, io::stdout());
        let (bin, backups) = (home.bin(), Backups(home.path().join("backup")));
        if self.undo {
            return undo(&bin, &backups);
        }
        let fill = || toolbox::fill(&bin, &env::current_exe()?, tools::names(), toolbox::is_ours);
        // The original installer may have linked this into its checkout, which is not ours to fill.
        let mut left = if is_foreign_link(&bin) { vec![bin.clone()] } else { fill()? };
        if self.replace && !left.is_empty() {
            let backup = backups.keep(&left, &bin)?;
            writeln!(
                out,
                "What was in the way is now in {}; `nbs setup --undo` puts it back.",
                backup.display()
            )?;
            left = fill()?;
        }
        if !left.is_empty() {
            let paths: String = left.iter().map(|path| format!("  {}\n", path.display())).collect();
            let error = anyhow!(
                "these are not ours, and are left as they were:\n{paths}help: `nbs setup --replace` moves them to a backup"
            );
            return Err(error.into());
        }

        writeln!(out, "The tools are in {}.", bin.display())?;
        if !env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|on| on == bin) {
            let dir = shlex::try_quote(&bin.to_string_lossy())?.into_owned();
            writeln!(
                out,
                "To use them, add this to your shell's profile:\n  export PATH={dir}:\"$PATH\""
            )?;
        } else if let Some(problem) = shadowed(&bin) {
            writeln!(io::stderr(), "warning: {problem}")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Every path that a setup fills.
pub fn places(bin: &Path) -> impl Iterator<Item = PathBuf> {
    tools::names().chain(["nbs"]).map(|name| bin.join(name))
}

/// Whether another program has this place.
pub fn is_foreign(path: &Path) -> bool {
    path.symlink_metadata().is_ok() && !toolbox::is_ours(path) && !is_this_installation(path)
}

pub fn is_foreign_link(bin: &Path) -> bool {
    bin.is_symlink() && places(bin).any(|path| is_foreign(&path))
}

fn undo(bin: &Path, backups: &Backups) -> Outcome {
    let (mut removed, mut out) = (0, io::stdout());
    let made = places(bin).chain([bin.join(toolbox::LIBRARY_NAME)]);
    for path in made.filter(|path| toolbox::is_ours(path)) {
        fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        removed += 1;
    }
    // These go only if they are empty.
    let _ = fs::remove_dir(bin);
    writeln!(out, "Removed {removed} links from {}.", bin.display())?;
    for backup in backups.newest_first() {
        match restore(&backup.join("bin"), bin)
            .with_context(|| format!("cannot restore {}", backup.display()))?
        {
            true => writeln!(out, "Put back what was in {}.", backup.display())?,
            false => writeln!(
                out,
                "Something else has the place of what is left in {}.",
                backup.display()
            )?,
        }
        let _ = fs::remove_dir(backup);
    }
    let _ = fs::remove_dir(&backups.0);
    Ok(ExitCode::SUCCESS)
}

/// Overwrites nothing. Says whether all was moved.
fn restore(saved: &Path, place: &Path) -> io::Result<bool> {
    if place.symlink_metadata().is_err() {
        return fs::rename(saved, place).map(|()| true);
    }
    if saved.is_symlink() || !saved.is_dir() || !place.is_dir() {
        return Ok(false);
    }
    for entry in fs::read_dir(saved)? {
        let entry = entry?;
        restore(&entry.path(), &place.join(entry.file_name()))?;
    }
    Ok(fs::remove_dir(saved).is_ok())
}

impl Backups {
    /// Each of `paths` is `bin` or is in it.
    fn keep(&self, paths: &[PathBuf], bin: &Path) -> anyhow::Result<PathBuf> {
        let backup = self.0.join((self.numbers().max().unwrap_or(0) + 1).to_string());
        for path in paths {
            let target = backup.join(path.strip_prefix(bin.parent().unwrap_or(bin))?);
            let moved = create_private_dir(target.parent().unwrap_or(&backup))
                .and_then(|()| fs::rename(path, &target));
            moved.with_context(|| {
                format!("cannot move {} to {}", path.display(), target.display())
            })?;
        }
        Ok(backup)
    }

    fn newest_first(&self) -> Vec<PathBuf> {
        let mut numbers: Vec<u32> = self.numbers().collect();
        numbers.sort_unstable();
        numbers.iter().rev().map(|number| self.0.join(number.to_string())).collect()
    }

    fn numbers(&self) -> impl Iterator<Item = u32> {
        entries(&self.0).filter_map(|path| path.file_name()?.to_str()?.parse().ok())
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}
