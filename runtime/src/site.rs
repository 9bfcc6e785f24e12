//! Where a daemon and its guardian live, and how the one pair of them comes to be.
//!
//! The pair shares two descriptors: a lock, which elects it, and the listening control socket.
//! Each hands both to the other when it restarts it, so both last for as long as either lives,
//! and a client that comes during a restart simply waits in the socket's queue.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use fs2::FileExt;

use crate::linux;

const SOCKET: &str = "control.sock";
const LOCK: &str = "lock";
const MAX_DIAGNOSTICS: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Site {
    /// An absolute path, private to the user.
    pub dir: PathBuf,
    /// Whatever file is here at a restart is run, which is how a daemon is upgraded.
    pub program: PathBuf,
    /// The arguments that make the program call [`crate::guardian::run`].
    pub guardian_args: Vec<OsString>,
    /// The arguments that make the program call [`crate::daemon::Daemon::inherit`].
    pub daemon_args: Vec<OsString>,
}

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Guardian,
    Daemon,
}

/// The right to be the pair.
pub(crate) struct Mandate {
    lock: File,
    pub listener: UnixListener,
}

/// Makes a directory, and any above it, that only the user can enter.
pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

impl Site {
    /// Where the guardian, the daemon and the holders write their standard error.
    pub fn diagnostics(&self) -> PathBuf {
        self.dir.join("runtime.log")
    }

    /// Opens the diagnostics to append, and starts them afresh once they are large.
    pub fn open_diagnostics(&self) -> io::Result<File> {
        let path = self.diagnostics();
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path)?;
        // Other processes hold it open, so it is emptied in place.
        if file.metadata()?.len() > MAX_DIAGNOSTICS {
            let _ = fs::copy(&path, path.with_extension("old.log"));
            file.set_len(0)?;
        }
        Ok(file)
    }

    pub fn socket(&self) -> PathBuf {
        self.dir.join(SOCKET)
    }

    /// Whether there is surely no pair. Asking starts none.
    pub fn is_deserted(&self) -> bool {
        matches!(self.connect(), Ok(None))
    }

    /// Whether a pair exists, though its socket may not. Whoever claims meanwhile tries again.
    pub(crate) fn is_claimed(&self) -> bool {
        File::open(self.dir.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    pub(crate) fn connect(&self) -> io::Result<Option<UnixStream>> {
        linux::connect(&self.dir, SOCKET)
    }

    /// Replaces the socket.
    pub(crate) fn listen(&self) -> io::Result<UnixListener> {
        linux::listen(&self.dir, SOCKET)
    }

    pub(crate) fn close_to_clients(&self) {
        let _ = fs::remove_file(self.socket());
    }

    /// `None` if a pair exists, or someone else is starting one.
    pub(crate) fn claim(&self) -> io::Result<Option<Mandate>> {
        create_private_dir(&self.dir)?;
        let lock =
            OpenOptions::new().append(true).create(true).mode(0o600).open(self.dir.join(LOCK))?;
        match lock.try_lock_exclusive() {
            Ok(()) => Ok(Some(Mandate { lock, listener: self.listen()? })),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Starts one of the pair. The stream is our link to it, and ends when either of us does.
    pub(crate) fn start(&self, role: Role, mandate: &Mandate) -> io::Result<(Child, UnixStream)> {
        let (mut command, link) = self.command(role, mandate)?;
        Ok((command.spawn()?, link))
    }

    pub(crate) fn command(
        &self,
        role: Role,
        mandate: &Mandate,
    ) -> io::Result<(Command, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        linux::send_descriptors(&ours, [mandate.lock.as_fd(), mandate.listener.as_fd()])?;
        let mut command =
            Command::new(if self.program.exists() { &self.program } else { linux::own_program() });
        command
            .arg0(&self.program)
            .args(match role {
                Role::Guardian => &self.guardian_args,
                Role::Daemon => &self.daemon_args,
            })
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(self.open_diagnostics().map_or(Stdio::null(), Stdio::from));
        linux::set_apart(&mut command);
        Ok((command, ours))
    }
}

impl Mandate {
    /// A lock whose file has been deleted keeps no other pair out.
    pub fn has_lapsed(&self) -> bool {
        self.lock.metadata().is_ok_and(|lock| lock.nlink() == 0)
    }

    /// The other end of [`Site::start`].
    pub fn inherit() -> io::Result<(Self, UnixStream)> {
        let link = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
        let [lock, listener] =
            linux::receive_descriptors(&link)?.ok_or(io::ErrorKind::InvalidInput)?;
        Ok((Self { lock: lock.into(), listener: listener.into() }, link))
    }
}
