//! Messages over the standard input and output of a child, such as `ssh`.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::linux;
use crate::wire::{self, Inbox};

/// The child prints this before its first message, as a far shell's start-up files may print too.
/// Its first byte is not repeated in it.
pub const START: &str = "\x02nbs\n";
/// How long a child that has closed its output has to say why.
const LAST_WORDS_PATIENCE: Duration = Duration::from_secs(2);
const LAST_WORDS_BYTES: usize = 4 << 10;

/// Dropping this kills the child's process group.
pub struct Tunnel {
    child: Child,
    /// Set once it is reaped, after which its number is no longer ours to signal.
    status: Option<ExitStatus>,
    stream: UnixStream,
    /// How much of [`START`] has come.
    started: usize,
    inbox: Inbox,
    stderr: UnixStream,
    last_words: Vec<u8>,
}

/// Why no more messages will come.
pub enum Collapse {
    Ended {
        status: ExitStatus,
        stderr: String,
    },
    /// What came was no message that we know.
    Garbled(io::Error),
}

impl Tunnel {
    pub fn open(mut command: Command) -> io::Result<Self> {
        let ((stream, theirs), (stderr, their_stderr)) = (pair()?, pair()?);
        command.stdin(theirs.try_clone()?).stdout(theirs).stderr(their_stderr);
        let child = linux::set_apart(&mut command).spawn()?;
        Ok(Self {
            child,
            status: None,
            stream,
            started: 0,
            inbox: Inbox::default(),
            stderr,
            last_words: vec![],
        })
    }

    /// A failure shows as the end of what is received.
    pub async fn send(&mut self, message: &impl Serialize) {
        let sent = async { self.stream.write_all(&wire::encode(message)?).await };
        if sent.await.is_err() {
            let _ = self.stream.shutdown().await;
        }
    }

    /// Loses nothing if it is cancelled.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Collapse> {
        let Self { stream, started, inbox, stderr, last_words, .. } = self;
        let received = tokio::select! {
            biased;
            received = next(stream, started, inbox) => received,
            () = overhear(stderr, last_words) => next(stream, started, inbox).await,
        };
        match received {
            Ok(message) => Ok(message),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Collapse::Garbled(error))
            }
            Err(_) => {
                let _ =
                    tokio::time::timeout(LAST_WORDS_PATIENCE, overhear(stderr, last_words)).await;
                let stderr = String::from_utf8_lossy(last_words).into_owned();
                Err(Collapse::Ended { status: self.end(), stderr })
            }
        }
    }

    fn end(&mut self) -> ExitStatus {
        *self.status.get_or_insert_with(|| {
            let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
            self.child.wait().unwrap_or_default()
        })
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.end();
    }
}

async fn next<T: DeserializeOwned>(
    stream: &mut UnixStream,
    started: &mut usize,
    inbox: &mut Inbox,
) -> io::Result<T> {
    while let Some(&expected) = START.as_bytes().get(*started) {
        *started = match stream.read_u8().await? {
            byte if byte == expected => *started + 1,
            byte => usize::from(byte == START.as_bytes()[0]),
        };
    }
    inbox.receive_async(stream).await
}

/// Keeps the last of what is said, until there is no more.
async fn overhear(stderr: &mut UnixStream, kept: &mut Vec<u8>) {
    while let Ok(1..) = stderr.read_buf(kept).await {
        kept.drain(..kept.len().saturating_sub(LAST_WORDS_BYTES));
    }
}

fn pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}
