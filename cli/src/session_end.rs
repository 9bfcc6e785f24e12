//! `nbs-chat-session-end` and `nbs-chat-resume`.
//!
//! A countdown is a locked file. Deleting the file cancels it, and it ends by renaming the file to
//! the pause file, so exactly one of the two happens and no process is ever signalled.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use clap::Parser;
use nbs_actors::protocol::TeamRequest;
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::{Signals, wait_readable};
use nbs_store::chat::Chat;
use nbs_store::file;
use nbs_store::file::if_present;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::client::{Team, author};
use crate::failure::{Failure, INVALID, Outcome};
use crate::project::Project;
use crate::tools::Run;

const HANDLE: &str = "session-end";

/// Count down, and then pause the project's teams
#[derive(Parser)]
#[command(name = "nbs-chat-session-end", version)]
#[command(after_help = "Exit codes: 0 paused, 1 cancelled or failed, 4 invalid arguments")]
pub struct SessionEnd {
    /// The project's directory
    root: PathBuf,
    /// Seconds to wait
    #[arg(long, value_name = "N", default_value_t = 300)]
    countdown: u32,
    /// Where to announce it [default: the team's chat]
    #[arg(long, value_name = "FILE")]
    chat: Option<PathBuf>,
}

/// Cancel a countdown, and end a pause
#[derive(Parser)]
#[command(name = "nbs-chat-resume", version)]
#[command(after_help = "Exit codes: 0 success, 1 failure, 4 invalid arguments")]
pub struct Resume {
    /// The project's directory
    root: PathBuf,
}

/// Dropping it cancels it.
struct Countdown {
    file: File,
    path: PathBuf,
}

impl Run for SessionEnd {
    fn run(self) -> Outcome {
        let project = initialised(&self.root)?;
        let id = project.default_team();
        let chats: Vec<Chat> = match (self.chat, project.teams_up()) {
            (Some(file), _) => vec![Chat::at(file)],
            (None, up) if !up.is_empty() => up.iter().map(|id| id.chat()).collect(),
            (None, _) => Some(id.chat()).into_iter().filter(|chat| chat.path().exists()).collect(),
        };
        let announce = |text: &str| {
            for chat in &chats {
                chat.send(&HANDLE.parse()?, text.as_bytes())?;
            }
            // With nobody reading our output, the countdown still counts.
            let _ = writeln!(io::stdout(), "{text}");
            anyhow::Ok(())
        };

        let stops = Signals::new(&[SIGHUP, SIGINT, SIGTERM])?;
        let changes = DirWatch::new(&id.project_dir())?;
        let countdown = Countdown::begin(id.session_end_file())?;
        let deadline = Instant::now() + Duration::from_secs(self.countdown.into());
        let resume = format!("`nbs-chat-resume {}`", shlex::try_quote(&id.root.to_string_lossy())?);
        announce(&format!(
            "@team The session ends in {} s. {resume} cancels that.",
            self.countdown
        ))?;

        let cancelled = || Failure::from(anyhow!("the countdown was cancelled"));
        while Instant::now() < deadline {
            let [is_stopped, _] =
                wait_readable([Some(stops.as_fd()), Some(changes.as_fd())], Some(deadline))?;
            changes.clear();
            if is_stopped || !countdown.is_running() {
                return Err(cancelled());
            }
        }
        if !countdown.end_as(&id.pause_file())? {
            return Err(cancelled());
        }
        announce(&format!("The session has ended, and the team is paused until {resume}."))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Run for Resume {
    fn run(self) -> Outcome {
        let project = initialised(&self.root)?;
        let id = project.default_team();
        // In this order, as the first may turn into the second at any moment.
        for path in [id.session_end_file(), id.pause_file()] {
            if_present(fs::remove_file(&path))
                .with_context(|| format!("cannot remove {}", path.display()))?;
        }
        for id in project.teams_up() {
            Team { home: project.home.clone(), id }
                .ask(TeamRequest::Resume(author(&project.home)))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Countdown {
    /// Takes over a file that a killed countdown left.
    fn begin(path: PathBuf) -> anyhow::Result<Self> {
        let failure = || format!("cannot write {}", path.display());
        let mut file = file::private().append(true).open(&path).with_context(failure)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                anyhow!("a countdown is running already\nhelp: `nbs-chat-resume` cancels it")
            }
            TryLockError::Error(error) => anyhow!(error).context(failure()),
        })?;
        file.set_len(0)
            .and_then(|()| writeln!(file, "{}", std::process::id()))
            .with_context(failure)?;
        Ok(Self { file, path })
    }

    /// The file at the path may be a later countdown's.
    fn is_running(&self) -> bool {
        let inodes =
            [self.file.metadata(), fs::metadata(&self.path)].map(|it| Some(it.ok()?.ino()));
        matches!(inodes, [Some(ours), Some(there)] if ours == there)
    }

    /// False if it was cancelled first.
    fn end_as(self, pause_file: &Path) -> io::Result<bool> {
        Ok(self.is_running() && if_present(fs::rename(&self.path, pause_file))?.is_some())
    }
}

impl Drop for Countdown {
    fn drop(&mut self) {
        if self.is_running() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn initialised(root: &Path) -> Result<Project, Failure> {
    let project = Project::at(Some(root))?;
    if project.default_team().project_dir().is_dir() {
        return Ok(project);
    }
    let error = anyhow!("{} has no .nbs directory\nhelp: name the team's project", root.display());
    Err(Failure::new(INVALID, error))
}
