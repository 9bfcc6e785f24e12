//! A spinner for a wait that lasts over a second.
//!
//! The wait itself draws it, so there is no thread, and a quick command does no more than one `poll`.

use std::io;
use std::os::fd::AsFd;
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use nbs_runtime::signals::wait_readable;
use nix::unistd::{getpgrp, tcgetpgrp};
use rustix::termios::{LocalModes, tcgetattr};

const DELAY: Duration = Duration::from_secs(1);
const FRAME: Duration = Duration::from_millis(100);

/// Dropping it clears its line.
pub struct Progress {
    activity: String,
    /// `None` once it is known that nobody would see it.
    next_frame: Option<Instant>,
    spinner: Option<ProgressBar>,
}

impl Progress {
    pub fn new(activity: impl Into<String>) -> Self {
        Self { activity: activity.into(), next_frame: Some(Instant::now() + DELAY), spinner: None }
    }

    /// Waits until `source` is readable.
    pub fn wait(&mut self, source: impl AsFd) -> io::Result<()> {
        while wait_readable([Some(source.as_fd())], self.next_frame)? == [false] {
            self.next_frame = owns_the_line().then(|| {
                self.spinner.get_or_insert_with(|| spinner(&self.activity)).tick();
                Instant::now() + FRAME
            });
        }
        Ok(())
    }

    /// Waits for work that has nothing to poll.
    pub fn during<T: Send>(mut self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let (done, busy) = io::pipe()?;
        thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _busy = busy;
                work()
            });
            self.wait(done)?;
            Ok(worker.join().expect("it does not panic"))
        })
    }
}

fn spinner(activity: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})");
    ProgressBar::new_spinner()
        .with_style(style.expect("the template is sound"))
        .with_message(nbs_store::text::printable(activity.as_bytes()).to_string())
        .with_elapsed(DELAY)
        .with_finish(ProgressFinish::AndClear)
}

/// Whether standard error is a terminal, with this job in front and no full screen drawn on it.
fn owns_the_line() -> bool {
    // Not those of rustix, which panic at a group from outside this PID namespace.
    tcgetpgrp(io::stderr()) == Ok(getpgrp())
        && tcgetattr(io::stderr()).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON))
}
