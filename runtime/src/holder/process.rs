//! The holder's event loop: one thread, no async runtime.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use signal_hook::consts::SIGCHLD;

use super::incarnation::Incarnation;
use super::protocol::*;
use super::spool::Spool;
use super::terminal::Terminal;
use super::{PROCESS_NAME, SOCKET, output_log};
use crate::linux::{self, Side};

use crate::signals::{Signals, wait_ready};
use crate::site::{Role, Site};
use crate::wire::{self, Inbox};

/// How long a holder is left alone before it checks that a daemon or a guardian exists.
const FIRST_CHECK: Duration = Duration::from_millis(200);
const SLOWEST_CHECK: Duration = Duration::from_secs(30);

struct Holder<'a> {
    site: &'a Site,
    /// Locked, for [`super::is_held`].
    _dir: File,
    listener: UnixListener,
    child_exits: Signals,
    daemon: Peer,
    log: Spool,
    status: Status,
    size: Size,
    environment: Option<Environment>,
    has_draft: bool,
    terminal: Option<Terminal>,
    /// For the next incarnation, opened while the daemon decides whether there will be one.
    spare: Option<Terminal>,
    incarnation: Option<Incarnation>,
    is_quitting: bool,
}

enum Peer {
    Connected { stream: UnixStream, inbox: Inbox, watches_from: Option<u64> },
    Absent { since: Instant, check_at: Instant },
}

/// The body of a holder, in a process just forked from the guardian.
pub fn run(site: &Site, listener: UnixListener, dir: OwnedFd) -> ! {
    let outcome = Holder::new(site, listener, dir).and_then(|mut holder| holder.serve());
    if let Err(error) = &outcome {
        complain!("holder {}: {error}", std::process::id());
    }
    linux::leave_fork(outcome.is_err().into())
}

impl<'a> Holder<'a> {
    fn new(site: &'a Site, listener: UnixListener, dir: OwnedFd) -> io::Result<Self> {
        linux::set_name(PROCESS_NAME);
        linux::adopt_orphans()?;
        nix::unistd::setsid()?;
        nix::unistd::fchdir(dir)?;
        let dir = File::open(".")?;
        dir.lock()?;
        Ok(Self {
            site,
            _dir: dir,
            listener,
            child_exits: Signals::new(&[SIGCHLD])?,
            daemon: Peer::absent(),
            log: Spool::new(output_log(".".as_ref()).writer()?),
            status: Status::default(),
            size: Size::DEFAULT,
            environment: None,
            has_draft: false,
            terminal: None,
            spare: None,
            incarnation: None,
            is_quitting: false,
        })
    }

    fn serve(&mut self) -> io::Result<()> {
        while !(self.is_quitting && self.incarnation.is_none()) {
            let (stream, check_at) = match &self.daemon {
                Peer::Connected { stream, .. } => (Some(stream.as_fd()), None),
                Peer::Absent { check_at, .. } => (None, Some(*check_at)),
            };
            let kill_at = self.incarnation.as_ref().and_then(Incarnation::deadline);
            let readable = |fd| (fd, PollFlags::POLLIN);
            let sources = [
                self.terminal.as_ref().map(Terminal::interest),
                Some(readable(self.child_exits.as_fd())),
                stream.map(readable),
                Some(readable(self.listener.as_fd())),
            ];
            let deadline = check_at.into_iter().chain(kill_at).chain(self.log.retry_at()).min();
            let [has_io, has_exit, has_command, has_caller] = wait_ready(sources, deadline)?;

            let now = Instant::now();
            if self.log.retry_at().is_some_and(|at| at <= now) {
                self.log.flush();
                self.announce_output();
            }
            if has_io {
                self.relay();
            }
            if has_exit || kill_at.is_some_and(|at| at <= now) {
                self.child_exits.clear();
                self.advance(now);
            }
            if has_command && self.take_commands(now).is_err() {
                self.daemon = Peer::absent();
            }
            if has_caller {
                self.accept();
            } else if check_at.is_some_and(|at| at <= now) {
                self.check_on_the_pair(now);
            }
            if self.status.is_log_behind != self.log.retry_at().is_some() {
                self.status.is_log_behind ^= true;
                self.report(self.status.life.clone());
            }
        }
        // A socket file with no listener tells the daemon that a holder was killed.
        let _ = std::fs::remove_file(SOCKET);
        Ok(())
    }

    /// A new daemon replaces the one before it.
    fn accept(&mut self) {
        let Ok((stream, _)) = self.listener.accept() else { return };
        if linux::is_own_user(&stream) {
            self.daemon = Peer::Connected { stream, inbox: Inbox::default(), watches_from: None };
            self.notify(&Notice::Hello(Hello {
                version: VERSION,
                pid: std::process::id(),
                status: self.status.clone(),
                size: self.size,
                environment: self.environment.clone(),
                has_draft: self.has_draft,
            }));
        }
    }

    fn take_commands(&mut self, now: Instant) -> io::Result<()> {
        if let Peer::Connected { stream, inbox, .. } = &mut self.daemon {
            inbox.fill(stream)?;
        }
        while let Peer::Connected { inbox, watches_from, .. } = &mut self.daemon
            && let Some(command) = inbox.take()?
        {
            match command {
                Command::Spawn { incarnation, launch } => self.spawn(incarnation, launch),
                Command::Stop { grace } => self.stop(grace, now),
                Command::Keep(environment) => self.environment = Some(environment),
                Command::Quit => self.quit(now),
                Command::Input(input) => {
                    let typed = self.type_in(input);
                    self.notify(&Notice::Typed(typed));
                }
                Command::Resize(size) => {
                    self.size = size;
                    self.terminal
                        .iter()
                        .chain(&self.spare)
                        .for_each(|terminal| terminal.resize(size));
                }
                Command::Watch { offset } => {
                    *watches_from = Some(offset);
                    self.announce_output();
                }
            }
        }
        Ok(())
    }

    fn spawn(&mut self, incarnation: u64, launch: Launch) {
        if self.incarnation.is_some() || incarnation <= self.status.incarnation {
            return;
        }
        self.log.cut();
        let terminal = self.spare.take().map_or_else(|| Terminal::open(self.size), Ok);
        let spawned = terminal.and_then(|new| Ok((new.spawn(&launch)?, new)));
        let output = self.log.end()..self.log.end();
        self.status = Status { incarnation, output, ..Status::default() };
        self.has_draft = false;
        match spawned {
            Ok((pid, terminal)) => {
                self.incarnation = Some(Incarnation::new(pid));
                self.report(Life::Running { pid: pid.as_raw() as u32 });
                // Closing the old terminal is slow enough to be left until now.
                self.terminal = Some(terminal);
            }
            Err(error) => self.report(Life::Ended(Ending::NotStarted(explain(&error, &launch)))),
        }
        self.environment = Some(launch.environment);
    }

    fn stop(&mut self, grace: Duration, now: Instant) {
        if let Some(incarnation) = &mut self.incarnation {
            incarnation.stop(grace, now);
        }
    }

    fn quit(&mut self, now: Instant) {
        self.is_quitting = true;
        self.stop(Duration::ZERO, now);
    }

    fn advance(&mut self, now: Instant) {
        let has_ended_unasked = self.incarnation.as_ref().is_some_and(|tree| !tree.was_stopped());
        let Some(life) = self.incarnation.as_mut().and_then(|tree| tree.advance(now)) else {
            return;
        };
        if matches!(life, Life::Ended(_)) {
            self.incarnation = None;
            self.status.has_ended_unasked = has_ended_unasked;
            self.status.unread_input = self.terminal.as_mut().map_or(0, Terminal::discard_input);
            while self.relay() {}
        }
        if life != self.status.life {
            self.report(life);
        }
        if has_ended_unasked && self.incarnation.is_none() {
            self.spare = Terminal::open(self.size).ok();
        }
    }

    fn type_in(&mut self, input: Input) -> Typed {
        if let Some(checked) = input.if_log_ends_at {
            self.relay();
            if checked != self.log.end() || self.log.retry_at().is_some() {
                return Typed::ScreenChanged;
            }
        }
        let Some(terminal) = self.terminal.as_mut().filter(|_| self.incarnation.is_some()) else {
            return Typed::NotRunning;
        };
        if input.if_lines_fit && terminal.would_cut(&input.bytes) {
            return Typed::LineTooLong;
        }
        if !terminal.write(&input.bytes) {
            return Typed::Backlog;
        }
        self.has_draft = input.leaves_draft;
        Typed::Yes
    }

    /// Moves waiting input to the child and its output to the log. Says whether there was output.
    fn relay(&mut self) -> bool {
        let Some(terminal) = &mut self.terminal else { return false };
        terminal.flush();
        let mut buffer = [0; 8 << 10];
        let output = terminal.read(&mut buffer);
        if !output.is_empty() {
            self.log.append(output);
            self.announce_output();
        }
        !output.is_empty()
    }

    fn announce_output(&mut self) {
        let end = self.log.end();
        if let Peer::Connected { watches_from, .. } = &mut self.daemon
            && watches_from.take_if(|offset| *offset < end).is_some()
        {
            self.notify(&Notice::Output { end });
        }
    }

    fn report(&mut self, life: Life) {
        self.status.life = life;
        self.status.output.end = self.log.end();
        self.notify(&Notice::Status(self.status.clone()));
    }

    /// Notices are small, and rare unless asked for, so a daemon that stops reading cannot block us.
    fn notify(&mut self, notice: &Notice) {
        if let Peer::Connected { stream, .. } = &mut self.daemon
            && wire::encode(notice).and_then(|frame| stream.write_all(&frame)).is_err()
        {
            self.daemon = Peer::absent();
        }
    }

    /// If the daemon and the guardian died together, only a holder is left to bring them back.
    fn check_on_the_pair(&mut self, now: Instant) {
        if let Peer::Absent { since, check_at } = &mut self.daemon {
            *check_at = now + (now - *since).min(SLOWEST_CHECK);
        }
        if !std::fs::exists(SOCKET).unwrap_or(true) {
            // Our directory was deleted, so nobody could ever stop this session again.
            self.quit(now);
        } else if let Err(error) = self.start_guardian() {
            complain!("holder {}: cannot start a guardian: {error}", std::process::id());
        }
    }

    fn start_guardian(&self) -> io::Result<()> {
        let Some(mandate) = self.site.claim()? else { return Ok(()) };
        let (mut command, _link) = self.site.command(Role::Guardian, &mandate)?;
        // As our descendant, it would be killed with the next incarnation's strays.
        if let Side::Child = linux::fork_sibling()? {
            complain!("cannot start a guardian: {}", command.exec());
            linux::leave_fork(1);
        }
        Ok(())
    }
}

impl Peer {
    fn absent() -> Self {
        let since = Instant::now();
        Self::Absent { since, check_at: since + FIRST_CHECK }
    }
}

/// A missing directory, program and interpreter all come back as the same error.
fn explain(error: &io::Error, launch: &Launch) -> String {
    let Launch { program, cwd, .. } = launch;
    match error.kind() {
        _ if !cwd.is_dir() => format!("directory {} does not exist", cwd.display()),
        io::ErrorKind::NotFound => {
            format!("`{program}`, or the interpreter on its `#!` line, was not found")
        }
        _ => format!("`{program}`: {error}"),
    }
}
