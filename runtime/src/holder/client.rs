//! The daemon's connection to a holder.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::{LocalBoxStream, unfold};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use super::protocol::{Command, Launch, Notice};
use super::{MARKER, SOCKET};
use crate::daemon::Daemon;
use crate::linux;
use crate::wire::{self, Inbox};

const SWEEP_PATIENCE: Duration = Duration::from_secs(2);

/// Dropping this leaves the holder and its child running.
pub struct Holder {
    dir: PathBuf,
    frames: mpsc::UnboundedSender<Vec<u8>>,
}

/// Starts with `Hello`, and ends when the holder does.
pub type Notices = LocalBoxStream<'static, Notice>;

/// The clean-up after a holder that was killed.
pub struct Sweep {
    dir: PathBuf,
}

impl Holder {
    /// Connects to the directory's holder, if one is alive.
    pub fn find(dir: &Path) -> io::Result<Option<(Self, Notices)>> {
        linux::connect(dir, SOCKET)?.map(|stream| Self::over(stream, dir)).transpose()
    }

    /// Has the guardian fork a holder. Commands can be sent at once.
    pub fn create(daemon: &Daemon, dir: &Path) -> io::Result<(Self, Notices)> {
        let listener = linux::listen(dir, SOCKET)?;
        let connected = Self::find(dir)?.ok_or(io::ErrorKind::ConnectionRefused)?;
        daemon.fork_holder(listener.as_fd(), File::open(dir)?.as_fd())?;
        Ok(connected)
    }

    pub fn spawn(&self, incarnation: u64, mut launch: Launch) -> io::Result<()> {
        let mut marker = marker_prefix(&self.dir);
        marker.push(incarnation.to_string());
        launch.overrides.insert(MARKER.into(), Some(marker));
        self.send(&Command::Spawn { incarnation, launch })
    }

    /// Continues it, in case it was stopped and has no guardian that would.
    pub fn rouse(&self, pid: u32) {
        let held =
            linux::Held::open(pid).filter(|_| linux::directory_of(pid).as_ref() == Some(&self.dir));
        let _ = held.map(|holder| holder.signal(rustix::process::Signal::CONT));
    }

    /// Never waits. That the holder has gone shows in its notices, not here.
    pub fn send(&self, command: &Command) -> io::Result<()> {
        let _ = self.frames.send(wire::encode(command)?);
        Ok(())
    }

    fn over(stream: UnixStream, dir: &Path) -> io::Result<(Self, Notices)> {
        stream.set_nonblocking(true)?;
        let (reader, mut writer) = tokio::net::UnixStream::from_std(stream)?.into_split();
        let (frames, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        actix_rt::spawn(async move {
            while let Some(frame) = queue.recv().await
                && writer.write_all(&frame).await.is_ok()
            {}
        });
        let notices = unfold((reader, Inbox::default()), async |(mut reader, mut inbox)| {
            let notice = inbox.receive_async(&mut reader).await.ok()?;
            Some((notice, (reader, inbox)))
        });
        Ok((Self { dir: dir.into(), frames }, notices.boxed_local()))
    }
}

impl Sweep {
    /// For a directory with no living holder: the sweep that it needs, if its last was killed.
    pub fn needed_in(dir: &Path) -> Option<Self> {
        dir.join(SOCKET).exists().then(|| Self { dir: dir.into() })
    }

    /// Blocks. Kills whatever carries the session's marker, and returns any survivors.
    ///
    /// A living guardian kills a dead holder's whole tree by descent. This is for when it too has
    /// died, and misses a process that has cleared its environment.
    pub fn run(self, holder_pid: Option<u32>) -> io::Result<Vec<u32>> {
        let deadline = Instant::now() + SWEEP_PATIENCE;
        // Its socket closes before the guardian inherits its children.
        holder_pid.into_iter().for_each(|pid| linux::await_exit(pid, deadline));
        let entry = [MARKER.as_bytes(), b"=", marker_prefix(&self.dir).as_bytes()].concat();
        let survivors = linux::kill_marked(&entry, deadline)?;
        if survivors.is_empty() {
            let _ = fs::remove_file(self.dir.join(SOCKET));
        }
        Ok(survivors)
    }
}

fn marker_prefix(dir: &Path) -> OsString {
    let mut prefix = dir.as_os_str().to_owned();
    prefix.push("#");
    prefix
}
