//! Commands such as `sb-wren`, which run `sb` in one studio from anywhere.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use nbs_actors::studio::{IdentityFile, user_dir};
use nbs_store::file;

use crate::sb::settings::{program, say, warn};

const HEADER: &str = "#!/bin/sh\n# Made by `sb studio cli`.\n";
/// A person's `AGENT_ID` yields to the studio's. An agent keeps its own, or it would pass for another.
const RESET: &str = r#"[ -n "$INK_SESSION_ID$NBS_LAUNCH$NBS_HANDLE" ] || unset AGENT_ID"#;
/// More than the header and two paths.
const MOST_READ: u64 = 64 << 10;

#[derive(Args)]
pub struct Link {
    /// The command's name [default: sb-<agent>]
    #[arg(short, long)]
    name: Option<String>,
    /// Remove it
    #[arg(long)]
    unlink: bool,
}

pub struct Launcher {
    pub path: PathBuf,
    pub studio: PathBuf,
    pub program: PathBuf,
}

impl Link {
    pub fn run(self, here: &Path) -> anyhow::Result<()> {
        let help = "help: run this in a studio, or run `sb init` first";
        let studio = || IdentityFile::find(here)?.context(format!("no agent lives here\n{help}"));
        let name =
            self.name.map_or_else(|| studio().map(|(_, it)| format!("sb-{}", it.agent_id)), Ok)?;
        ensure!(
            !name.is_empty() && !name.contains('/') && !name.starts_with('.'),
            "{name:?} cannot name a command\nhelp: give a plain name, such as sb-dev"
        );
        let path = bin()?.join(&name);
        let (is_taken, shown) = (path.symlink_metadata().is_ok(), path.display());
        ensure!(
            !is_taken || Launcher::read(path.clone()).is_some(),
            "{shown} is not a launcher of ours\nhelp: choose another with --name"
        );
        if self.unlink {
            file::if_present(fs::remove_file(&path))?;
            return Ok(say(format_args!(
                "{} {shown}",
                if is_taken { "Removed" } else { "There is no" }
            ))?);
        }
        let (studio, _) = studio()?;
        Launcher::write(&path, &studio).with_context(|| format!("cannot write {shown}"))?;
        if which::which(&name).ok().as_ref() != Some(&path) {
            warn(format_args!("the PATH does not find it; put {} first there", bin()?.display()));
        }
        Ok(say(format_args!("{shown} runs sb in {}", studio.display()))?)
    }
}

impl Launcher {
    pub fn all() -> anyhow::Result<Vec<Self>> {
        let entries = file::if_present(fs::read_dir(bin()?))?.into_iter().flatten().flatten();
        Ok(entries.filter_map(|entry| Self::read(entry.path())).collect())
    }

    pub fn write(path: &Path, studio: &Path) -> anyhow::Result<()> {
        let (studio, program) = (studio.to_str().context("its path is not UTF-8")?, program()?);
        let (studio, program) = (shlex::try_quote(studio)?, shlex::try_quote(&program)?);
        fs::create_dir_all(bin()?)?;
        file::replace(
            path,
            format!("{HEADER}{RESET}\ncd {studio} && exec {program} sb \"$@\"\n").as_bytes(),
        )?;
        Ok(fs::set_permissions(path, Permissions::from_mode(0o755))?)
    }

    /// `None` for any other file.
    fn read(path: PathBuf) -> Option<Self> {
        let file = path.is_file().then(|| fs::File::open(&path))?.ok()?;
        let script = std::io::read_to_string(file.take(MOST_READ)).ok()?;
        let (_reset, command) = script.strip_prefix(HEADER)?.split_once('\n')?;
        let [_, studio, _, _, program, ..] = &shlex::split(command)?[..] else {
            return None;
        };
        Some(Self { path, studio: studio.into(), program: program.into() })
    }
}

fn bin() -> anyhow::Result<PathBuf> {
    Ok(user_dir()?.join("bin"))
}
