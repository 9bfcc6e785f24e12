//! A person's terminal: a real PTY with a program in it, and the screen that it shows.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, ExitStatus};
use std::time::Instant;

use nbs_actors::session::Screen;
use nbs_runtime::holder::Size;
use nbs_runtime::signals::wait_readable;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::{PATIENCE, Process, Signal, TestTeam};

pub struct Terminal {
    pub process: Process,
    child: Child,
    master: Option<File>,
    screen: Screen,
}

impl Terminal {
    /// Runs the program as the leader of a session that has this terminal, of 80 by 24.
    pub fn open(team: &TestTeam, program: &str, args: &[&str]) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(openpt(flags).unwrap());
        unlockpt(&master).unwrap();
        let size = Size { columns: 80, rows: 24 };
        set_size(&master, size);
        let tty = || ioctl_tiocgptpeer(&master, flags).unwrap();
        let mut command = team.program("setsid");
        // A script that runs the tests in the background has them ignore Ctrl-C.
        command.args(["--ctty", "/usr/bin/env", "--default-signal=INT,QUIT", program]);
        command.args(args).stdin(tty()).stdout(tty()).stderr(tty());
        let child = command.spawn().unwrap();
        let (process, screen) = (Process::open(child.id()), Screen::new(size));
        Self { process, child, master: Some(master), screen }
    }

    pub fn press(&self, keys: &str) {
        self.master().write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&mut self, size: Size) {
        self.screen.resize(size);
        set_size(self.master(), size);
    }

    /// Returns the screen, once it shows this.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        self.wait_in(text, |screen| screen.lines().collect())
    }

    /// The same for the screen with its SGR sequences.
    #[track_caller]
    pub fn wait_for_painted(&mut self, text: &str) -> String {
        self.wait_in(text, |screen| screen.paint().rows)
    }

    #[track_caller]
    fn wait_in(&mut self, text: &str, rows: fn(&Screen) -> Vec<String>) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let screen = rows(&self.screen).join("\n");
            if screen.contains(text) {
                return screen;
            }
            let mut buffer = [0; 4096];
            let count = match wait_readable([Some(self.master().as_fd())], Some(deadline)).unwrap()
            {
                [true] => self.master().read(&mut buffer).unwrap_or(0),
                [false] => 0,
            };
            assert!(count > 0, "{text:?} is not on the screen:\n{screen}");
            self.screen.replay(&buffer[..count]);
        }
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.process.wait_for_exit();
        self.child.wait().unwrap()
    }

    pub fn is_raw(&self) -> bool {
        !tcgetattr(self.master()).unwrap().local_modes.contains(LocalModes::ICANON)
    }

    /// Returns what the program writes from here on, once that has this control sequence.
    #[track_caller]
    pub fn wait_for_sequence(&mut self, sequence: &str) -> String {
        let (deadline, mut written) = (Instant::now() + PATIENCE, Vec::new());
        while !written.ends_with(sequence.as_bytes()) {
            let [is_ready] = wait_readable([Some(self.master().as_fd())], Some(deadline)).unwrap();
            let mut byte = [0];
            let is_read = is_ready && self.master().read_exact(&mut byte).is_ok();
            assert!(is_read, "no {sequence:?} in {:?}", String::from_utf8_lossy(&written));
            written.extend(byte);
        }
        self.screen.replay(&written);
        String::from_utf8_lossy(&written).into()
    }

    /// As when its window is closed.
    pub fn close(&mut self) {
        self.master = None;
    }

    fn master(&self) -> &File {
        self.master.as_ref().expect("the terminal is closed")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.process.signal(Signal::KILL);
        let _ = self.child.wait();
    }
}

fn set_size(master: &File, Size { columns, rows }: Size) {
    let size = Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 };
    tcsetwinsize(master, size).unwrap();
}
