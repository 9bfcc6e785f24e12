//! Directory changes as a stream.
//!
//! A user has only 128 inotify instances by default, so all the watches of a thread share one.

use std::cell::{OnceCell, RefCell};
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_util::Stream;
use tokio::sync::mpsc;

use crate::linux::{Notice, Notifier, WatchId};

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// This entry was written, made or renamed.
    File(OsString),
    Deleted(OsString),
    /// Anything may have changed.
    Unknown,
    /// The directory was deleted or moved; nothing follows.
    Gone,
}

/// Watches until it is dropped.
pub struct Changes {
    id: WatchId,
    queue: mpsc::UnboundedReceiver<Change>,
    hub: Rc<Hub>,
}

struct Hub {
    notifier: Notifier,
    watchers: RefCell<Vec<(WatchId, mpsc::UnboundedSender<Change>)>>,
}

thread_local! {
    static HUB: OnceCell<Rc<Hub>> = const { OnceCell::new() };
}

pub fn watch(dir: &Path) -> io::Result<Changes> {
    let hub = HUB.with(|hub| match hub.get() {
        Some(hub) => Ok(Rc::clone(hub)),
        None => Hub::start().map(|started| Rc::clone(hub.get_or_init(|| started))),
    })?;
    let id = hub.notifier.add(dir)?;
    let (sender, queue) = mpsc::unbounded_channel();
    hub.watchers.borrow_mut().push((id, sender));
    Ok(Changes { id, queue, hub })
}

impl Hub {
    fn start() -> io::Result<Rc<Self>> {
        let hub = Rc::new(Self { notifier: Notifier::new()?, watchers: RefCell::default() });
        let reader = Rc::clone(&hub);
        actix_rt::spawn(async move {
            while let Ok(notices) = reader.notifier.next().await {
                notices.for_each(|notice| reader.pass_on(notice));
            }
        });
        Ok(hub)
    }

    fn pass_on(&self, notice: Notice) {
        let (about, change) = match notice {
            Notice::File(id, name) => (Some(id), Change::File(name)),
            Notice::Deleted(id, name) => (Some(id), Change::Deleted(name)),
            Notice::Gone(id) => (Some(id), Change::Gone),
            Notice::Overflow => (None, Change::Unknown),
        };
        for (id, watcher) in self.watchers.borrow().iter() {
            if about.is_none_or(|about| about == *id) {
                let _ = watcher.send(change.clone());
            }
        }
    }
}

impl Stream for Changes {
    type Item = Change;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Change>> {
        self.queue.poll_recv(cx)
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        self.queue.close();
        let mut watchers = self.hub.watchers.borrow_mut();
        watchers.retain(|(_, watcher)| !watcher.is_closed());
        if watchers.iter().all(|(id, _)| *id != self.id) {
            self.hub.notifier.remove(self.id);
        }
    }
}
