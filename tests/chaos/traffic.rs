//! Numbered messages, posted without a pause for as long as faults are struck.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crate::stage::Stage;

const INTERVAL: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Traffic {
    next: u64,
    /// The numbers of those that were acknowledged, since the chat was last deleted.
    pub acknowledged: Vec<u64>,
    earlier: u64,
}

impl Traffic {
    /// Says whether it was acknowledged.
    pub fn post(&mut self, stage: &Stage) -> bool {
        self.next += 1;
        let numbers = File::options().append(true).open(stage.file("witness/numbers"));
        numbers.unwrap().write_all(format!("{}\n", self.next).as_bytes()).unwrap();
        let text = format!("message {}", self.next);
        let is_stored = stage
            .nbs(&["chat", "send", stage.chat().to_str().unwrap(), "sam", &text])
            .status
            .success();
        self.acknowledged.extend(is_stored.then_some(self.next));
        is_stored
    }

    pub fn during<T>(&mut self, stage: &Stage, act: impl FnOnce() -> T) -> T {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let poster = scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    self.post(stage);
                    thread::park_timeout(INTERVAL);
                }
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(act));
            is_over.store(true, Ordering::Relaxed);
            poster.thread().unpark();
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// For a chat that the user has deleted, which all its readers had caught up with.
    pub fn forget(&mut self) {
        self.earlier += std::mem::take(&mut self.acknowledged).len() as u64;
    }

    pub fn total(&self) -> u64 {
        self.earlier + self.acknowledged.len() as u64
    }
}
