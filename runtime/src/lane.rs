//! A thread for work that can block: locks, syncs and scans.
//!
//! tokio's blocking pool would do, but it keeps no order and its idle threads wake to retire.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use tokio::sync::oneshot;

type Job = Box<dyn FnOnce() + Send>;

/// Runs jobs one at a time, in order. The thread ends with the last clone.
#[derive(Clone)]
pub struct Lane(crossbeam_channel::Sender<Job>);

impl Lane {
    pub fn new(name: &str) -> io::Result<Self> {
        let (jobs, queue) = crossbeam_channel::unbounded::<Job>();
        std::thread::Builder::new()
            .name(name.into())
            .spawn(|| queue.into_iter().for_each(|job| job()))?;
        Ok(Self(jobs))
    }

    /// Queues the job now, whether or not the future is awaited. A panic passes to the awaiter.
    pub fn run<T, F>(&self, job: F) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let (done, result) = oneshot::channel();
        let job = move || drop(done.send(catch_unwind(AssertUnwindSafe(job))));
        self.0.send(Box::new(job)).expect("the thread lives as long as its lane");
        async {
            let outcome = result.await.expect("every queued job is run");
            outcome.unwrap_or_else(|panic| resume_unwind(panic))
        }
    }

    /// Queues a job whose end nobody waits for.
    pub fn detach(&self, job: impl FnOnce() + Send + 'static) {
        drop(self.run(job));
    }
}
