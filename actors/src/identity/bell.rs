//! Waiting for a store to change, wherever it is.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::wait_readable;
use nbs_store::identity::{BELL, Store};

use super::whereabouts::Way;
use crate::clock;
use crate::login::Client;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);

/// Readable after mail or sessions have changed, and when a reminder has come due. It also rings
/// when its server goes away, and when that is back.
pub struct Bell(UnixStream);

/// The end that a thread pulls. It is readable once the bell has been dropped.
struct Rope(UnixStream);

impl Bell {
    /// The longest that a server leaves a request for the next ring unanswered. It is less than a
    /// proxy's usual patience.
    pub const HOLD: Duration = Duration::from_secs(50);

    /// Call this before looking, so that a change that comes meanwhile is not missed.
    pub fn clear(&self) {
        let _ = io::copy(&mut &self.0, &mut io::sink());
    }

    pub(super) fn hang(way: Way) -> Result<Self> {
        let (bell, rope) = UnixStream::pair()?;
        [&bell, &rope].iter().try_for_each(|end| end.set_nonblocking(true))?;
        let (rope, ringer) = (Rope(rope), thread::Builder::new().name("bell".into()));
        match way {
            Way::Directory(dir) => {
                let (store, changes) = (Store::open(&dir)?, DirWatch::new(&dir)?);
                ringer.spawn(move || rope.follow_directory(&store, &changes))?
            }
            Way::Server(client) => ringer.spawn(move || rope.follow_server(client))?,
        };
        Ok(Self(bell))
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// It does not block, and each byte that it gives is a ring.
impl From<Bell> for UnixStream {
    fn from(bell: Bell) -> Self {
        bell.0
    }
}

impl Rope {
    fn follow_directory(&self, store: &Store, changes: &DirWatch) {
        loop {
            let due = store.next_due().map(|due| due.map(clock::instant_of));
            let deadline = due.unwrap_or_else(|_| Some(Instant::now() + LAST_RETRY));
            self.pull();
            loop {
                match wait_readable([Some(self.0.as_fd()), Some(changes.as_fd())], deadline) {
                    Ok([true, _]) | Err(_) => return,
                    // Even a look touches the store's other files.
                    Ok([_, true]) if !changes.clear_and_find(BELL) => {}
                    Ok(_) => break,
                }
            }
        }
    }

    /// Each request names the last ring that was heard, and is answered at the next.
    fn follow_server(&self, client: Client) {
        let client = client.with_patience(Bell::HOLD + Duration::from_secs(10));
        let (mut heard, mut retry) = (None, FIRST_RETRY);
        loop {
            let query = heard.map_or(String::new(), |ring: u64| format!("?after={ring}"));
            let latest = client.get(&format!("/api/bell{query}")).ok();
            if std::mem::replace(&mut heard, latest) != latest {
                self.pull();
            }
            let rest = if heard.is_some() { Duration::ZERO } else { retry };
            retry = (rest * 2).clamp(FIRST_RETRY, LAST_RETRY);
            let waited = wait_readable([Some(self.0.as_fd())], Some(Instant::now() + rest));
            if !matches!(waited, Ok([false])) {
                return;
            }
        }
    }

    fn pull(&self) {
        // A bell that is full is ringing already.
        let _ = (&self.0).write(&[0]);
    }
}
