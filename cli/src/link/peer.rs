//! The team at the other end of our standard input and output.

use std::io::{self, Write};
use std::sync::mpsc;
use std::thread;

use nbs_runtime::wire::{self, Inbox};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Peer {
    inbox: Inbox,
    /// A thread writes these, so that a stalled connection cannot keep us from reading.
    frames: mpsc::Sender<Vec<u8>>,
}

impl Peer {
    pub fn new() -> Self {
        let (frames, queue) = mpsc::channel::<Vec<u8>>();
        thread::spawn(|| queue.into_iter().try_for_each(|frame| write(&frame)));
        Self { inbox: Inbox::default(), frames }
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.inbox.receive(Unbuffered)
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.frames.send(wire::encode(message)?).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// For a stream that is better slowed down than queued. It does not mix with [`send`](Self::send).
    pub fn send_in_step(&self, message: &impl Serialize) -> io::Result<()> {
        write(&wire::encode(message)?)
    }

    /// Says whether the connection still stands.
    pub fn fill(&mut self) -> bool {
        self.inbox.fill(Unbuffered).is_ok()
    }

    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        self.inbox.take()
    }
}

fn write(frame: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(frame).and_then(|()| out.flush())
}

/// Standard input. What its buffer held, no wait on the descriptor would see.
struct Unbuffered;

impl io::Read for Unbuffered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(io::stdin(), buffer)?)
    }
}
