//! One contestant with its probes, in a directory of its own.

use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::contestants::Contestant;
use crate::probe::{self, Event, Report, Reports};
use crate::process::{self, Process};

/// A link to the probe's program, in the fleet's directory.
pub const PROBE: &str = "./probe";
const FIFO: &str = "reports";
/// runit and s6 pause for a second after the end of a child that is younger than that.
const MATURITY: Duration = Duration::from_millis(1300);

/// Dropping this stops it.
pub struct Fleet {
    pub contestant: &'static dyn Contestant,
    pub size: usize,
    pub reports: Reports,
    /// From the launch until the last probe ran.
    pub time_to_start: Duration,
    /// What the launch left as children of ours.
    daemons: Vec<u32>,
    /// Their starts, oldest first.
    probes: Vec<Report>,
    dir: TempDir,
}

impl Fleet {
    pub fn start(contestant: &'static dyn Contestant, size: usize) -> Result<Self> {
        Self::start_by(contestant, size, |fleet| contestant.prepare(fleet))
    }

    /// With this in the place of [`Contestant::prepare`].
    pub fn start_by(
        contestant: &'static dyn Contestant,
        size: usize,
        prepare: impl FnOnce(&Self) -> Result<Command>,
    ) -> Result<Self> {
        let dir = TempDir::with_prefix("nbs-bench-")?;
        symlink(env::current_exe()?, dir.path().join(PROBE))?;
        let mut fleet = Self {
            contestant,
            size,
            reports: Reports::create(&dir.path().join(FIFO))?,
            time_to_start: Duration::ZERO,
            daemons: Vec::new(),
            probes: Vec::new(),
            dir,
        };
        let command = prepare(&fleet)?;
        fleet.launch(command).with_context(|| format!("cannot start {}", contestant.name()))?;
        Ok(fleet)
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// A name for each probe.
    pub fn names(&self) -> impl Iterator<Item = String> + use<> {
        (0..self.size).map(|index| format!("p{index}"))
    }

    /// Every contestant gets the same small environment, and none of the user's settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        // Found now, so that no search of the PATH is timed.
        let mut command = Command::new(which::which(program)?);
        command.current_dir(self.dir()).stdin(Stdio::null()).env_clear();
        command.env("PATH", env::var_os("PATH").unwrap_or_default()).env("HOME", self.dir());
        command.env(probe::FIFO_VARIABLE, self.dir().join(FIFO));
        Ok(command)
    }

    /// The contestant's own processes.
    pub fn supervisors(&self) -> Vec<u32> {
        let all = self.daemons.iter().copied().flat_map(process::tree_of);
        all.filter(|&pid| self.probes.iter().all(|probe| probe.pid != pid)).collect()
    }

    pub fn signal_daemons(&self, signal: Signal) -> Result<()> {
        self.daemons.iter().try_for_each(|&pid| Process::open(pid)?.signal(signal))
    }

    /// Kills the oldest probe, and returns the time until its replacement ran.
    pub fn crash_one(&mut self) -> Result<Duration> {
        let victim = self.probes.remove(0);
        await_maturity(victim)?;
        let victim = Process::open(victim.pid)?;
        let killed = probe::now();
        victim.signal(Signal::KILL)?;
        let replacement = self.reports.expect(Event::Started, killed)?;
        self.probes.push(replacement);
        Ok(replacement.at - killed)
    }

    /// Returns the time until the contestant and every probe had exited.
    pub fn time_stop(&mut self) -> Result<Duration> {
        self.probes.iter().copied().try_for_each(await_maturity)?;
        self.stop()
    }

    fn launch(&mut self, mut command: Command) -> Result<()> {
        let others = process::children_of(std::process::id());
        let launched = probe::now();
        let mut launcher = command.stdout(Stdio::null()).spawn()?;
        if self.contestant.detaches() {
            let status = launcher.wait()?;
            ensure!(status.success(), "{command:?} ended with {status}");
        }
        self.daemons = process::children_of(std::process::id());
        self.daemons.retain(|pid| !others.contains(pid));
        for _ in 0..self.size {
            let report = self.reports.expect(Event::Started, launched)?;
            self.time_to_start = self.time_to_start.max(report.at - launched);
            self.probes.push(report);
        }
        self.probes.sort_by_key(|probe| probe.at);
        Ok(())
    }

    fn stop(&mut self) -> Result<Duration> {
        let pids = self.daemons.iter().copied().flat_map(process::tree_of);
        let processes: Vec<Process> = pids.flat_map(Process::open).collect();
        let asked = probe::now();
        let ended = self.contestant.stop(self);
        self.daemons.clear();
        ended.and_then(|()| processes.iter().try_for_each(Process::await_exit))?;
        let taken = probe::now() - asked;
        process::reap();
        Ok(taken)
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if !self.daemons.is_empty()
            && let Err(error) = self.stop()
        {
            eprintln!("{} is left to be killed: {error:#}", self.contestant.name());
        }
    }
}

fn await_maturity(probe: Report) -> Result<()> {
    process::rest((probe.at + MATURITY).saturating_sub(probe::now()))
}
