//! A channel from a thread to a screen, which can wait for it along with the keyboard.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};

/// Readable while it holds something, or once every sender has gone.
pub struct Mailbox<T> {
    items: mpsc::Receiver<T>,
    bell: UnixStream,
}

/// Readable once the mailbox has gone, so that a thread that waits can end with it.
pub struct Sender<T> {
    items: mpsc::Sender<T>,
    bell: Arc<UnixStream>,
}

pub fn mailbox<T>() -> io::Result<(Sender<T>, Mailbox<T>)> {
    let (pull, bell) = UnixStream::pair()?;
    pull.set_nonblocking(true)?;
    bell.set_nonblocking(true)?;
    let (sender, items) = mpsc::channel();
    Ok((Sender { items: sender, bell: Arc::new(pull) }, Mailbox { items, bell }))
}

impl<T> Mailbox<T> {
    /// Whatever has come. It does not wait.
    pub fn take(&self) -> impl Iterator<Item = T> {
        let _ = io::copy(&mut &self.bell, &mut io::sink());
        self.items.try_iter()
    }
}

impl<T> Sender<T> {
    /// If the mailbox has gone, the item is dropped.
    pub fn send(&self, item: T) {
        let _ = self.items.send(item);
        // A bell that is full is ringing already.
        let _ = (&*self.bell).write(&[0]);
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { items: self.items.clone(), bell: Arc::clone(&self.bell) }
    }
}

impl<T> AsFd for Mailbox<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

impl<T> AsFd for Sender<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
