//! Signals as a descriptor, so that a blocking loop can wait for them along with its sockets.

use std::ffi::c_int;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use signal_hook::SigId;
use signal_hook::low_level::{pipe, unregister};

/// Readable once any of its signals has arrived.
pub struct Signals {
    arrivals: UnixStream,
    hooks: Vec<SigId>,
}

impl Signals {
    pub fn new(signals: &[c_int]) -> io::Result<Self> {
        let (arrivals, sender) = UnixStream::pair()?;
        arrivals.set_nonblocking(true)?;
        let hooks = signals.iter().map(|&signal| pipe::register(signal, sender.try_clone()?));
        Ok(Self { arrivals, hooks: hooks.collect::<io::Result<_>>()? })
    }

    /// Call this before acting, so that a signal that comes meanwhile is not missed.
    pub fn clear(&self) {
        let _ = (&self.arrivals).read(&mut [0; 256]);
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.arrivals.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for hook in self.hooks.drain(..) {
            unregister(hook);
        }
    }
}

/// A write beyond `ulimit -f` then fails as on a full disk, and does not end the process.
pub fn survive_size_limits() -> io::Result<()> {
    static UNHEEDED: AtomicBool = AtomicBool::new(false);
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, &UNHEEDED).map(drop)
}

/// Waits until a descriptor is readable or closed, or the deadline passes. Says which ones are.
pub fn wait_readable<const N: usize>(
    sources: [Option<BorrowedFd>; N],
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    wait_ready(sources.map(|source| Some((source?, PollFlags::POLLIN))), deadline)
}

/// Waits until `source` is readable. Says `false` as soon as `output` has no reader any more.
pub fn wait_while_heard(source: BorrowedFd, output: BorrowedFd) -> io::Result<bool> {
    let sources = [Some((source, PollFlags::POLLIN)), Some((output, PollFlags::empty()))];
    wait_ready(sources, None).map(|[_, is_deserted]| !is_deserted)
}

pub(crate) fn wait_ready<const N: usize>(
    sources: [Option<(BorrowedFd, PollFlags)>; N],
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    let mut ready = poll_all(sources.iter().flatten().copied(), deadline)?.into_iter();
    Ok(sources.map(|source| source.is_some() && ready.next() == Some(true)))
}

fn poll_all<'a>(
    sources: impl Iterator<Item = (BorrowedFd<'a>, PollFlags)>,
    deadline: Option<Instant>,
) -> io::Result<Vec<bool>> {
    let mut polled: Vec<_> = sources.map(|(fd, on)| PollFd::new(fd, on)).collect();
    loop {
        // Rounded up, so that the deadline has passed on return.
        let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
        let millis = left.map(|left| left.as_micros().div_ceil(1000));
        let timeout = millis.map(|ms| PollTimeout::try_from(ms).unwrap_or(PollTimeout::MAX));
        match poll(&mut polled, timeout.unwrap_or(PollTimeout::NONE)) {
            Err(Errno::EINTR) => continue,
            result => result?,
        };
        return Ok(polled.iter().map(|fd| fd.any().unwrap_or(true)).collect());
    }
}

/// As [`wait_readable`], for any number of descriptors.
pub fn wait_for_any(sources: &[BorrowedFd], deadline: Option<Instant>) -> io::Result<Vec<bool>> {
    poll_all(sources.iter().map(|&fd| (fd, PollFlags::POLLIN)), deadline)
}
