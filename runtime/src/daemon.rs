//! The daemon's side of the pair: it restarts the guardian, and leaves when nothing needs it.

use std::future::ready;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::parent_id;
use std::process::Child;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::{StreamExt, pending};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::guardian::RENEW;
use crate::incumbent::ABDICATE;
use crate::linux::{self, Held};
use crate::signals::{Signals, wait_readable};
use crate::site::{Mandate, Role, Site};
use crate::supervisor::Backoff;
use crate::watch::{Change, watch};

const REMAKE_AFTER: Duration = Duration::from_millis(100);
const REMAKE_RETRY: Duration = Duration::from_secs(1);
const RENEWAL_PATIENCE: Duration = Duration::from_secs(2);

/// This process, as the daemon of a site.
#[derive(Clone)]
pub struct Daemon(Arc<Shared>);

/// The daemon stays for as long as one of these exists.
pub struct Demand(Daemon);

struct Shared {
    site: Site,
    mandate: Mandate,
    /// The mandate's, until its socket is deleted.
    listener: watch::Sender<UnixListener>,
    guardian: Mutex<UnixStream>,
    demands: watch::Sender<usize>,
}

impl Daemon {
    /// Call this first in a process that was started with [`Site::daemon_args`].
    pub fn inherit(site: Site) -> io::Result<Self> {
        crate::signals::survive_size_limits()?;
        linux::set_name(c"nbs-runtime");
        linux::raise_file_limit()?;
        linux::map_large_blocks();
        let (mandate, link) = Mandate::inherit()?;
        renew_guardian(&link);
        let listener = watch::Sender::new(mandate.listener.try_clone()?);
        let (guardian, demands) = (Mutex::new(link), watch::Sender::new(0));
        Ok(Self(Arc::new(Shared { site, mandate, listener, guardian, demands })))
    }

    pub fn demand(&self) -> Demand {
        self.0.demands.send_if_modified(|count| {
            *count += 1;
            false
        });
        Demand(self.clone())
    }

    /// Keeps a guardian alive until there is no demand and no client, or a successor asks, then
    /// dismisses it. The process must exit when this returns.
    pub async fn run(&self) -> io::Result<()> {
        let successor = Signals::new(&[ABDICATE.as_raw()])?;
        tokio::select! {
            failed = self.keep_guardian() => return failed,
            () = self.until_unwanted() => {}
            asked = linux::until_readable(successor.as_fd().try_clone_to_owned()?) => asked?,
            () = self.keep_socket() => {}
        }
        // A client that slips in now is not accepted, so it tries again and starts a new pair.
        if !self.0.mandate.has_lapsed() {
            self.0.site.close_to_clients();
        }
        let mut guardian = self.0.guardian.lock();
        guardian.write_all(&[0])?;
        guardian.read_to_end(&mut Vec::new()).map(drop)
    }

    pub(crate) fn listeners(&self) -> watch::Receiver<UnixListener> {
        self.0.listener.subscribe()
    }

    /// The request is lost, and the listener closed, if the guardian dies first.
    pub(crate) fn fork_holder(&self, listener: BorrowedFd, dir: BorrowedFd) -> io::Result<()> {
        linux::send_descriptors(&self.0.guardian.lock(), [listener, dir])
    }

    async fn until_unwanted(&self) {
        let mut demands = self.0.demands.subscribe();
        let has_caller = || {
            let listener = self.0.listener.borrow();
            matches!(wait_readable([Some(listener.as_fd())], Some(Instant::now())), Ok([true]))
        };
        let _ = demands.wait_for(|&count| count == 0 && !has_caller()).await;
    }

    /// Makes the socket again if it is deleted. Returns if the lock is, as another pair may then start.
    async fn keep_socket(&self) {
        let Shared { site, mandate, listener, .. } = &*self.0;
        let mut changes = match watch(&site.dir) {
            Ok(changes) => {
                changes.filter(|change| ready(!matches!(change, Change::File(_)))).boxed_local()
            }
            Err(_) => pending().boxed_local(),
        };
        // One that an earlier daemon made again has died with it.
        let mut is_dead = site.is_deserted();
        while !mandate.has_lapsed() {
            // No change would tell us that there is a descriptor or space to be had again.
            while is_dead && !mandate.has_lapsed() {
                match site.listen() {
                    Ok(new) => (_, is_dead) = (listener.send_replace(new), false),
                    Err(error) => {
                        tracing::error!("cannot make the socket again: {error}");
                        tokio::time::sleep(REMAKE_RETRY).await;
                    }
                }
            }
            if is_dead || changes.next().await.is_none() {
                return;
            }
            // An `rm -r` must be able to finish.
            tokio::time::sleep(REMAKE_AFTER).await;
            is_dead = !site.socket().exists();
        }
    }

    async fn keep_guardian(&self) -> io::Result<()> {
        let mut backoff = Backoff::default();
        let mut child: Option<Child> = None;
        loop {
            // To leave for want of a descriptor could leave nobody to start the next pair.
            while let Err(error) = self.until_guardian_dies().await {
                tracing::error!("cannot watch the guardian: {error}");
                tokio::time::sleep(REMAKE_RETRY).await;
            }
            if let Some(mut dead) = child.take() {
                dead.wait()?;
            }
            tokio::time::sleep_until(backoff.next(Instant::now()).into()).await;
            match self.0.site.start(Role::Guardian, &self.0.mandate) {
                Ok((started, link)) => {
                    tracing::warn!("the guardian died and was restarted");
                    (child, *self.0.guardian.lock()) = (Some(started), link);
                }
                Err(error) => tracing::error!("cannot restart the guardian: {error}"),
            }
        }
    }

    /// The guardian never writes, so its link is readable only once it has closed.
    async fn until_guardian_dies(&self) -> io::Result<()> {
        let link = self.0.guardian.lock().try_clone()?;
        linux::until_readable(link.into()).await
    }
}

/// Holders are forks of the guardian, so after an upgrade it must run the new program too. It ends
/// us and starts afresh; or, if it is too old for that, it dies and we start another.
fn renew_guardian(link: &UnixStream) {
    let Some(pid) = linux::peer_pid(link) else { return };
    // Held first: a parent's number is not reused for as long as it is our parent.
    let guardian = Held::open(pid).filter(|_| parent_id() == pid);
    if guardian.is_some_and(|it| {
        linux::runs_our_file(pid).is_ok_and(|same| !same) && it.signal(RENEW).is_ok()
    }) {
        let _ = wait_readable([Some(link.as_fd())], Some(Instant::now() + RENEWAL_PATIENCE));
    }
}

impl Drop for Demand {
    fn drop(&mut self) {
        self.0.0.demands.send_if_modified(|count| {
            *count -= 1;
            *count == 0
        });
    }
}
