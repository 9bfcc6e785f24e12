//! A child's output on its way to the log. A full disk must neither hang the child nor leave its
//! screen wrong for good, so the newest output waits here until there is room.

use std::time::{Duration, Instant};

use crate::log;

const MAX_WAITING: usize = 1 << 20;
const RETRY: Duration = Duration::from_millis(500);

pub struct Spool {
    log: log::Writer,
    waiting: Vec<u8>,
    retry_at: Option<Instant>,
}

impl Spool {
    pub fn new(log: log::Writer) -> Self {
        Self { log, waiting: Vec::new(), retry_at: None }
    }

    /// That of the log.
    pub fn end(&self) -> u64 {
        self.log.end()
    }

    /// When to [`flush`](Self::flush). While there is such a time, the log is behind the screen.
    pub fn retry_at(&self) -> Option<Instant> {
        self.retry_at
    }

    pub fn append(&mut self, output: &[u8]) {
        if self.retry_at.is_some() || self.log.append(output).is_err() {
            if self.waiting.len() >= MAX_WAITING {
                self.waiting.drain(..MAX_WAITING / 2);
            }
            self.waiting.extend(output);
            self.retry_at.get_or_insert_with(|| Instant::now() + RETRY);
        }
    }

    pub fn flush(&mut self) {
        if self.retry_at.is_some() {
            match self.log.append(&self.waiting) {
                Ok(()) => (self.waiting, self.retry_at) = (Vec::new(), None),
                Err(_) => self.retry_at = Some(Instant::now() + RETRY),
            }
        }
    }

    /// What cannot be written now is dropped, or it would pass for the next incarnation's.
    pub fn cut(&mut self) {
        self.flush();
        (self.waiting, self.retry_at) = (Vec::new(), None);
    }
}
