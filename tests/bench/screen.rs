//! A full-screen tool in a terminal of its own: when it shows a text, and what it costs at rest.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nbs_actors::session::Screen;
use nbs_runtime::holder::Size;
use nbs_runtime::signals::wait_readable;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::process::{await_readable, threads_of};
use crate::table::{Goal, Row, Series};

const SIZE: Size = Size { columns: 160, rows: 50 };
const SETTLING: Duration = Duration::from_secs(2);
const REST: Duration = Duration::from_secs(10);

/// Dropping it kills the program.
pub struct Window {
    child: Child,
    master: File,
    screen: Screen,
    opened: Instant,
}

impl Window {
    /// Takes the command's program, arguments and directory, and only the variables that it sets.
    pub fn open(command: &Command) -> Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(openpt(flags)?);
        unlockpt(&master)?;
        let size = Winsize { ws_col: SIZE.columns, ws_row: SIZE.rows, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&master, size)?;
        let tty = || ioctl_tiocgptpeer(&master, flags);
        let mut leader = Command::new(which::which("setsid")?);
        leader.arg("--ctty").arg(command.get_program()).args(command.get_args());
        leader.env_clear().env("TERM", "xterm-256color");
        leader.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        leader.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
        leader.stdin(tty()?).stdout(tty()?).stderr(tty()?);
        let (screen, opened) = (Screen::new(SIZE), Instant::now());
        Ok(Self { child: leader.spawn()?, master, screen, opened })
    }

    /// Waits until the screen shows this, and returns the time since the program was launched.
    pub fn await_text(&mut self, text: &str) -> Result<Duration> {
        while !self.screen.shows(text) {
            await_readable(self.master.as_fd()).and_then(|()| self.read()).with_context(|| {
                let lines: Vec<_> = self.screen.lines().collect();
                format!("{text:?} is not on the screen:\n{}", lines.join("\n").trim_end())
            })?;
        }
        Ok(self.opened.elapsed())
    }

    pub fn press(&mut self, keys: &str) -> Result<()> {
        Ok(self.master.write_all(keys.as_bytes())?)
    }

    /// Leaves it alone for a while. The goals allow for one tick of a clock that shows minutes.
    pub fn rows_at_rest(&mut self, name: &str) -> Result<[Row; 2]> {
        self.read_for(SETTLING)?;
        let before = self.usage()?;
        self.read_for(REST)?;
        let after = self.usage()?;
        let row = |what: &str, unit: &str, value: f64, limit| Row {
            title: format!("{name}: {what} in {} idle seconds{unit}", REST.as_secs()),
            series: vec![Series::new("nbs", vec![value])],
            goals: vec![Goal::AtMost(limit)],
        };
        Ok([
            row("CPU time", ", ms", after.0.saturating_sub(before.0) as f64 / 1e6, 5.0),
            row("wake-ups", "", after.1.saturating_sub(before.1) as f64, 2.0),
        ])
    }

    /// The nanoseconds that its threads have run, and how many times they have.
    fn usage(&self) -> Result<(u64, u64)> {
        threads_of(self.child.id()).try_fold((0, 0), |(time, runs), thread| {
            let text = fs::read_to_string(thread.join("schedstat"))?;
            let numbers: Vec<u64> = text.split_ascii_whitespace().flat_map(str::parse).collect();
            let [ran, _waited, count] = *numbers.first_chunk().context("schedstat is too short")?;
            Ok((time + ran, runs + count))
        })
    }

    fn read_for(&mut self, duration: Duration) -> Result<()> {
        let deadline = Instant::now() + duration;
        while Instant::now() < deadline {
            if wait_readable([Some(self.master.as_fd())], Some(deadline))? == [true] {
                self.read()?;
            }
        }
        Ok(())
    }

    fn read(&mut self) -> Result<()> {
        let mut buffer = [0; 16 << 10];
        let count = self.master.read(&mut buffer).context("the program has ended")?;
        self.screen.replay(&buffer[..count]);
        Ok(())
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
