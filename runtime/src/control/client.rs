//! The client: blocking, so that a command needs no async runtime.

use std::io::{self, Write};
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::{Greeting, Protocol};
use crate::site::{Role, Site};
use crate::wire::{self, Inbox};

/// How long a daemon has to accept a request.
const PATIENCE: Duration = Duration::from_secs(15);

/// A request that the daemon has accepted, and will finish even if we go.
pub struct Call<P> {
    stream: UnixStream,
    inbox: Inbox,
    protocol: PhantomData<P>,
}

/// What to do when no daemon is running.
#[derive(Clone, Copy, PartialEq)]
pub enum IfAbsent {
    Start,
    /// For a supervised process: a daemon that it started would be killed with it.
    Wait,
    Fail,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("the runtime is not running")]
    Absent,
    #[error("the runtime did not answer in {PATIENCE:?}\nhelp: see {}", .0.display())]
    Silent(PathBuf),
    #[error(
        "the runtime speaks protocol {theirs} and this program speaks {ours}\n\
         help: `nbs upgrade` moves it to this one, with its agents still running"
    )]
    OtherVersion { ours: u32, theirs: u32, pid: u32 },
    #[error("the runtime refused the request: {0}\nhelp: if it is an older one, run `nbs upgrade`")]
    Refused(String),
    #[error("cannot reach the runtime in {}", .0.display())]
    Io(PathBuf, #[source] io::Error),
}

impl<P: Protocol> Call<P> {
    /// Tries until the request is accepted, so a daemon that is restarting or leaving goes unseen.
    pub fn open(site: &Site, request: &P::Request, if_absent: IfAbsent) -> Result<Self, CallError> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof, WouldBlock};
        let failed = |error| CallError::Io(site.dir.clone(), error);
        let mut opening = wire::encode(&P::VERSION).map_err(failed)?;
        opening.extend(wire::encode(request).map_err(failed)?);

        let deadline = Instant::now() + PATIENCE;
        let mut pause = Duration::from_micros(250);
        while Instant::now() < deadline {
            let stream = match (site.connect().map_err(failed)?, if_absent) {
                (None, IfAbsent::Fail) => return Err(CallError::Absent),
                (None, IfAbsent::Start) => start(site).map_err(failed)?,
                (stream, _) => stream,
            };
            match stream.map(|stream| Self::greet(stream, &opening)) {
                Some(Ok((call, Greeting::Accepted))) => return Ok(call),
                Some(Ok((_, Greeting::Refused(why)))) => return Err(CallError::Refused(why)),
                Some(Ok((_, Greeting::OtherVersion { version, pid }))) => {
                    return Err(CallError::OtherVersion { ours: P::VERSION, theirs: version, pid });
                }
                Some(Err(error)) => match error.kind() {
                    BrokenPipe | ConnectionReset | UnexpectedEof | WouldBlock => {}
                    _ => return Err(failed(error)),
                },
                None => {}
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(50));
        }
        Err(CallError::Silent(site.diagnostics()))
    }

    pub fn receive(&mut self) -> io::Result<P::Response> {
        self.inbox.receive(&self.stream)
    }

    /// Reads once, for a loop that waits on the descriptor; [`take`](Self::take) has the result.
    pub fn fill(&mut self) -> io::Result<()> {
        self.inbox.fill(&self.stream)
    }

    pub fn take(&mut self) -> io::Result<Option<P::Response>> {
        self.inbox.take()
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.stream.write_all(&wire::encode(message)?)
    }

    /// If this was the daemon's last job, it has left by the time this returns.
    pub fn finish(mut self) {
        while self.fill().is_ok() {}
    }

    fn greet(mut stream: UnixStream, opening: &[u8]) -> io::Result<(Self, Greeting)> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        // A daemon that refuses may hang up before it has read it all, and still says why.
        let _ = stream.write_all(opening);
        let mut inbox = Inbox::default();
        let greeting = inbox.receive(&stream)?;
        stream.set_read_timeout(None)?;
        Ok((Self { stream, inbox, protocol: PhantomData }, greeting))
    }
}

impl<P> AsFd for Call<P> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

/// `None` if another process got there first.
fn start(site: &Site) -> io::Result<Option<UnixStream>> {
    let Some(mandate) = site.claim()? else { return Ok(None) };
    // Queue first: a daemon that finds nobody waiting leaves at once.
    let stream = site.connect()?;
    site.start(Role::Guardian, &mandate)?;
    Ok(stream)
}
