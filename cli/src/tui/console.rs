//! The person's terminal, from its taking to its restoring, and the one wait of a screen.
//!
//! There is no input thread, so that an editor or an agent can be lent the keyboard.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Once;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use crossterm::event::{
    self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyCode, KeyEvent, KeyModifiers,
};
use crossterm::style::Print;
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue};
use nbs_runtime::signals::{Signals, wait_for_any};
use ratatui::backend::CrosstermBackend;
use ratatui::style::Color;
use ratatui::{Frame, Terminal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};

use crate::failure::{Failure, INVALID};
use crate::style::Palette;

/// crossterm reads nothing with no time at all.
const GLANCE: Duration = Duration::from_micros(500);
/// ECMA-48's BDSM mode. A terminal that orders right-to-left text itself would undo our ordering.
const OWN_BIDI: &str = "\x1b[8l";
const TERMINAL_BIDI: &str = "\x1b[8h";

/// In raw mode, on the alternate screen, until this is dropped or the program panics.
pub struct Console {
    /// Dropping this panics if the terminal has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<io::Stdout>>>>,
    /// Standard input may be a pipe.
    keyboard: File,
    resizes: Signals,
    stops: Signals,
    /// Those that keys send.
    interrupts: Signals,
    has_colour: bool,
}

pub enum Input {
    Key(KeyEvent),
    Paste(String),
    /// A signal asks us to leave, or the terminal has gone.
    Quit,
}

impl Console {
    /// `instead` names what to use where there is no terminal.
    pub fn take(instead: &str) -> Result<Self, Failure> {
        let keyboard = File::open("/dev/tty").ok().filter(|_| io::stdout().is_terminal());
        let keyboard = keyboard.ok_or_else(|| {
            Failure::new(INVALID, anyhow!("this needs a terminal\nhelp: {instead}"))
        })?;
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                leave();
                report(panic);
            }));
        });
        let console = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(
                BufWriter::with_capacity(64 << 10, io::stdout()),
            ))?),
            keyboard,
            resizes: Signals::new(&[SIGWINCH])?,
            stops: Signals::new(&[SIGHUP, SIGTERM])?,
            interrupts: Signals::new(&[SIGINT, SIGQUIT])?,
            has_colour: Palette::of(&io::stdout()).is_on,
        };
        enter()?;
        Ok(console)
    }

    /// Writes only the cells that differ from the last frame. A terminal that has gone is no
    /// error: the next wait says to quit.
    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.write_frame(render).or_else(|error| if self.is_gone() { Ok(()) } else { Err(error) })
    }

    fn is_gone(&self) -> bool {
        !self.keyboard.is_terminal()
    }

    fn write_frame(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        queue!(self.terminal.backend_mut(), BeginSynchronizedUpdate)?;
        self.terminal.draw(|frame| {
            render(frame);
            if !self.has_colour {
                frame
                    .buffer_mut()
                    .content
                    .iter_mut()
                    .for_each(|cell| _ = cell.set_fg(Color::Reset).set_bg(Color::Reset));
            }
        })?;
        execute!(self.terminal.backend_mut(), EndSynchronizedUpdate)
    }

    /// Makes the next frame write every cell.
    pub fn forget(&mut self) -> io::Result<()> {
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }

    pub fn ring(&mut self) -> io::Result<()> {
        self.terminal.backend_mut().write_all(b"\x07")
    }

    /// Waits for a key, a resize, one of `sources` or the deadline. The caller then looks at its
    /// sources and draws again. Ctrl-Z and Ctrl-L are dealt with here.
    pub fn wait(
        &mut self,
        sources: &[BorrowedFd],
        deadline: Option<Instant>,
    ) -> io::Result<Vec<Input>> {
        let own = [
            self.stops.as_fd(),
            self.keyboard.as_fd(),
            self.interrupts.as_fd(),
            self.resizes.as_fd(),
        ];
        let ready = wait_for_any(&[&own, sources].concat(), deadline)?;
        self.resizes.clear();
        if ready[0] || ready[2] || self.is_gone() {
            return Ok(vec![Input::Quit]);
        }
        let mut inputs = Vec::new();
        while ready[1] && event::poll(GLANCE)? {
            match event::read()? {
                Event::Key(KeyEvent {
                    code: KeyCode::Char('z'),
                    modifiers: KeyModifiers::CONTROL,
                    ..
                }) => self.lend(|| signal_hook::low_level::raise(SIGTSTP))??,
                Event::Key(KeyEvent {
                    code: KeyCode::Char('l'),
                    modifiers: KeyModifiers::CONTROL,
                    ..
                }) => self.forget()?,
                Event::Key(key) => inputs.push(Input::Key(key)),
                Event::Paste(text) => inputs.push(Input::Paste(text)),
                _ => {}
            }
        }
        Ok(inputs)
    }

    /// Gives the terminal back for as long as `borrower` runs.
    pub fn lend<T>(&mut self, borrower: impl FnOnce() -> T) -> io::Result<T> {
        leave();
        let result = borrower();
        // A Ctrl-C there was not for us.
        self.interrupts.clear();
        enter().and_then(|()| self.forget()).map(|()| result)
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        leave();
    }
}

fn enter() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste, Print(OWN_BIDI))
}

fn leave() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        let _ = execute!(
            io::stdout(),
            EndSynchronizedUpdate,
            DisableBracketedPaste,
            Print(TERMINAL_BIDI),
            LeaveAlternateScreen,
            cursor::Show
        );
        let _ = terminal::disable_raw_mode();
    }
}
