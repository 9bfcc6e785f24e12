//! Changes to directories.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::path::Path;

use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, InotifyEvent};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub type WatchId = nix::sys::inotify::WatchDescriptor;

const CHANGES: Flags = Flags::IN_MODIFY
    .union(Flags::IN_CREATE)
    .union(Flags::IN_DELETE)
    .union(Flags::IN_MOVE)
    .union(Flags::IN_MOVE_SELF)
    .union(Flags::IN_ONLYDIR);

/// A few directories, for a program that blocks.
pub struct DirWatch(Inotify);

/// Any number of directories, for tokio.
pub struct Notifier(AsyncFd<DirWatch>);

pub enum Notice {
    File(WatchId, OsString),
    Deleted(WatchId, OsString),
    /// The directory was deleted or moved.
    Gone(WatchId),
    /// Notices were dropped.
    Overflow,
}

impl DirWatch {
    pub fn new(dir: &Path) -> io::Result<Self> {
        let watch = Self::empty()?;
        watch.add(dir)?;
        Ok(watch)
    }

    /// Adding a directory twice is harmless.
    pub fn add(&self, dir: &Path) -> io::Result<()> {
        Ok(self.0.add_watch(dir, CHANGES).map(drop)?)
    }

    /// Forgets the changes so far. The descriptor is readable again at the next one.
    pub fn clear(&self) {
        while self.0.read_events().is_ok() {}
    }

    /// As [`clear`](Self::clear), and says whether this entry may be among them.
    pub fn clear_and_find(&self, entry: &str) -> bool {
        let events = std::iter::from_fn(|| self.0.read_events().ok()).flatten();
        events.filter(|event| event.name.as_ref().is_none_or(|name| name == entry)).count() > 0
    }

    pub fn empty() -> io::Result<Self> {
        Ok(Self(Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?))
    }
}

impl AsFd for DirWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for DirWatch {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl Notifier {
    pub fn new() -> io::Result<Self> {
        let watch = DirWatch::empty()?;
        // SAFETY: `watch` owns its descriptor and never replaces it.
        Ok(Self(unsafe { AsyncFd::register_with_interest(watch, Interest::READABLE) }?))
    }

    /// A directory that is watched already keeps its id.
    pub fn add(&self, dir: &Path) -> io::Result<WatchId> {
        Ok(self.0.get_ref().0.add_watch(dir, CHANGES)?)
    }

    pub fn remove(&self, id: WatchId) {
        let _ = self.0.get_ref().0.rm_watch(id);
    }

    pub async fn next(&self) -> io::Result<impl Iterator<Item = Notice>> {
        let events =
            self.0.async_io(Interest::READABLE, |watch| Ok(watch.0.read_events()?)).await?;
        Ok(events.into_iter().map(|InotifyEvent { wd, mask, name, .. }| match name {
            _ if mask.contains(Flags::IN_Q_OVERFLOW) => Notice::Overflow,
            Some(name) if mask.contains(Flags::IN_DELETE) => Notice::Deleted(wd, name),
            Some(name) => Notice::File(wd, name),
            None => Notice::Gone(wd),
        }))
    }
}
