//! Waiting on a session's files. No runtime is involved, so a wait outlasts any restart of one.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::Context;
use memchr::memmem::Finder;
use nbs_actors::loose::Death;
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::wait_readable;

use super::session::Session;
use crate::failure::Failure;
use crate::output::{Form, Output};

/// A flood is read in fewer, larger pieces, which leaves the processor to the program.
const LOOK_INTERVAL: Duration = Duration::from_millis(1);

/// What ends a wait early. By default nothing does.
#[derive(Clone, Copy, Default)]
pub struct Patience<'a> {
    pub deadline: Option<Instant>,
    /// Such as a `Signals`. The wait ends when this is readable.
    pub interrupt: Option<BorrowedFd<'a>>,
}

#[derive(Debug)]
pub enum Waited<T> {
    Got(T),
    /// All of its output has been looked at.
    Ended(Death),
    TimedOut,
    Interrupted,
}

pub enum Progress<T> {
    Done(T),
    Pending,
    /// Look again at this time, even if nothing has changed.
    Due(Instant),
}

impl Patience<'_> {
    pub fn of(timeout: Duration) -> Self {
        Self { deadline: Instant::now().checked_add(timeout), interrupt: None }
    }
}

impl Session {
    /// Calls `look` now, and whenever there may be more output.
    pub fn wait<T>(
        &self,
        Patience { deadline, interrupt }: Patience,
        mut look: impl FnMut() -> io::Result<Progress<T>>,
    ) -> Result<Waited<T>, Failure> {
        let changes = DirWatch::new(&self.dir())
            .with_context(|| format!("cannot watch {}", self.dir().display()))?;
        loop {
            // Before the look, which then sees the last of the output.
            let (death, looked_at) = (self.death(), Instant::now());
            let due = match (look()?, death) {
                (Progress::Done(found), _) => return Ok(Waited::Got(found)),
                (_, Some(death)) => return Ok(Waited::Ended(death)),
                _ if deadline.is_some_and(|at| at <= Instant::now()) => {
                    return Ok(Waited::TimedOut);
                }
                (Progress::Pending, _) => deadline,
                (Progress::Due(at), _) => Some(deadline.map_or(at, |deadline| deadline.min(at))),
            };
            if let [_, true] = wait_readable([Some(changes.as_fd()), interrupt], due)? {
                return Ok(Waited::Interrupted);
            }
            std::thread::sleep(LOOK_INTERVAL.saturating_sub(looked_at.elapsed()));
            changes.clear();
        }
    }

    /// Looks for literal text from this offset on. Control sequences are left out of the output,
    /// unless the pattern has one.
    pub fn wait_pattern(
        &self,
        pattern: &[u8],
        offset: u64,
        patience: Patience,
    ) -> Result<Waited<()>, Failure> {
        let is_raw = pattern.iter().any(|byte| byte.is_ascii_control() && !b"\n\t".contains(byte));
        let form = if is_raw { Form::Raw } else { Form::Plain };
        let mut output = self.output(offset, form)?;
        let mut search = Search { finder: Finder::new(pattern), held: Vec::new(), is_found: false };
        let waited = self.wait(patience, || {
            output.copy_new(&mut search)?;
            Ok(if search.is_found { Progress::Done(()) } else { Progress::Pending })
        })?;
        if !search.is_found {
            output.warn_of_gap()?;
        }
        Ok(waited)
    }

    pub fn output(&self, offset: u64, form: Form) -> io::Result<Output> {
        Output::at(self.log(), offset, form)
    }

    pub fn log(&self) -> nbs_runtime::log::Log {
        nbs_runtime::holder::output_log(&self.dir())
    }
}

/// Finds a pattern in what is written to it, in whatever pieces.
struct Search<'a> {
    finder: Finder<'a>,
    held: Vec<u8>,
    is_found: bool,
}

impl io::Write for Search<'_> {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.held.extend(piece);
        self.is_found = self.is_found || self.finder.find(&self.held).is_some();
        self.held.drain(..self.held.len().saturating_sub(self.finder.needle().len()));
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
