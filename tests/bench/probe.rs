//! The child that every contestant supervises. It writes to a FIFO when things happen to it.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::stat::Mode;
use rustix::time::{ClockId, clock_gettime};

use crate::process;

/// Makes this program a probe. It is no argument, because runit cannot pass one without a shell.
pub const FIFO_VARIABLE: &str = "PROBE_FIFO";
/// A descriptor to which a probe writes a line once it runs.
pub const READINESS_VARIABLE: &str = "PROBE_READINESS_FD";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Started,
    ReadInput,
}

#[derive(Clone, Copy)]
pub struct Report {
    pub pid: u32,
    pub at: Duration,
}

/// The reading end of the FIFO.
pub struct Reports(File);

/// The event, the pid and the time in nanoseconds. A write this short is atomic.
type Record = [[u8; 8]; 3];

pub fn run(fifo: &Path) -> Result<()> {
    let started = now();
    let mut fifo = File::options().write(true).open(fifo)?;
    let mut report = |event: Event, at: Duration| {
        let fields = [event as u64, std::process::id().into(), at.as_nanos() as u64];
        let record: Record = fields.map(u64::to_ne_bytes);
        fifo.write_all(record.as_flattened())
    };
    report(Event::Started, started)?;
    if let Ok(descriptor) = env::var(READINESS_VARIABLE) {
        fs::write(format!("/proc/self/fd/{descriptor}"), "\n")?;
    }
    while let Ok(1..) = io::stdin().read(&mut [0; 4096]) {
        report(Event::ReadInput, now())?;
    }
    // Some contestants give their children no input.
    loop {
        std::thread::park();
    }
}

/// Unlike an `Instant`, this can be passed between processes.
pub fn now() -> Duration {
    let time = clock_gettime(ClockId::Monotonic);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

impl Reports {
    pub fn create(path: &Path) -> Result<Self> {
        nix::unistd::mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR)?;
        // As a writer too, so that opening does not block and reading never meets an end.
        Ok(Self(File::options().read(true).write(true).open(path)?))
    }

    /// Waits for the next report, which must be of this event and follow its cause at `since`.
    pub fn expect(&self, expected: Event, since: Duration) -> Result<Report> {
        process::await_readable(self.0.as_fd())
            .with_context(|| format!("no probe reported {expected:?}"))?;
        let mut record = Record::default();
        (&self.0).read_exact(record.as_flattened_mut())?;
        let [event, pid, nanos] = record.map(u64::from_ne_bytes);
        let report = Report { pid: pid as u32, at: Duration::from_nanos(nanos) };
        ensure!(
            event == expected as u64 && report.at >= since,
            "probe {pid} made a report that nothing asked for"
        );
        Ok(report)
    }
}
