//! Commands that may be slow, each on a thread, so that the screen never waits for one.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::thread;
use std::time::{Duration, Instant};

use super::mailbox::{Mailbox, Sender, mailbox};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const FRAME: Duration = Duration::from_millis(100);

/// Readable when a job has ended.
pub struct Jobs<T> {
    running: Vec<Job>,
    next_id: u64,
    sender: Sender<(u64, T)>,
    results: Mailbox<(u64, T)>,
}

struct Job {
    id: u64,
    label: String,
    began: Instant,
}

impl<T: Send + 'static> Jobs<T> {
    pub fn new() -> io::Result<Self> {
        let (sender, results) = mailbox()?;
        Ok(Self { running: Vec::new(), next_id: 0, sender, results })
    }

    /// The label says what is going on, as in "Stopping scribe".
    pub fn start(&mut self, label: impl Into<String>, work: impl FnOnce() -> T + Send + 'static) {
        let (id, sender) = (self.next_id, self.sender.clone());
        self.next_id += 1;
        self.running.push(Job { id, label: label.into(), began: Instant::now() });
        thread::spawn(move || sender.send((id, work())));
    }

    /// The results of those that have ended since the last call.
    pub fn finished(&mut self) -> Vec<T> {
        let (ids, results): (Vec<_>, _) = self.results.take().unzip();
        self.running.retain(|job| !ids.contains(&job.id));
        results
    }

    /// A spinner and the labels, while any job runs.
    pub fn progress(&self) -> Option<String> {
        let elapsed = self.running.first()?.began.elapsed();
        let frame = (elapsed.as_millis() / FRAME.as_millis()) as usize % SPINNER.len();
        let labels: Vec<_> = self.running.iter().map(|job| job.label.as_str()).collect();
        let time = match elapsed.as_secs() {
            0 => String::new(),
            seconds => format!(" ({seconds} s)"),
        };
        Some(format!("{} {}{time}", SPINNER[frame], labels.join(", ")))
    }

    /// When [`progress`](Self::progress) should next be drawn.
    pub fn deadline(&self) -> Option<Instant> {
        self.running.first().map(|_| Instant::now() + FRAME)
    }
}

impl<T> AsFd for Jobs<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.results.as_fd()
    }
}
