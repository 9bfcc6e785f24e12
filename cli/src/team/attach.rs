//! `nbs-team attach`: an agent's screen on ours, and our keys to it.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::Args;
use nbs_actors::protocol::{AgentRequest, Control, Keyboard, Response};
use nbs_actors::session::Frame;
use nbs_runtime::control::Call;
use nbs_runtime::holder::Size;
use nbs_runtime::signals::{Signals, wait_readable};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGWINCH};

use crate::client::{Team, is_agent, refused};
use crate::failure::{Failure, INVALID, Outcome};

const SHOW_CURSOR: u16 = 25;
const DEFAULT_DETACH_KEY: &str = "]";

#[derive(Args)]
pub struct Attach {
    agent: String,
    /// The key that, with Ctrl, leaves the agent running and returns
    #[arg(long, value_name = "KEY", default_value = DEFAULT_DETACH_KEY, value_parser = control_key)]
    detach_key: u8,
}

/// Our terminal, in raw mode on its alternate screen until this is dropped.
struct Terminal {
    original: Termios,
    /// The bottom row, which is ours.
    footer: String,
    shown: Frame,
    /// Keys that wait for the next connection.
    unsent: Vec<u8>,
}

pub enum End {
    Detached,
    /// The team, the runtime or the session actor went away.
    Disconnected,
}

impl Attach {
    pub fn to(agent: &str) -> Self {
        let detach_key = control_key(DEFAULT_DETACH_KEY).expect("the default is a key");
        Self { agent: agent.into(), detach_key }
    }

    pub fn run(self, team: &Team) -> Outcome {
        refuse_agents(team)?;
        if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            let error = anyhow!(
                "attach needs a terminal\nhelp: `nbs-team logs {}` prints the output",
                self.agent
            );
            return Err(Failure::new(INVALID, error));
        }
        match self.stay(team)? {
            End::Detached => writeln!(io::stdout(), "Detached from {}.", self.agent)?,
            End::Disconnected => writeln!(io::stdout(), "Team {} is down.", team.id.name)?,
        }
        Ok(ExitCode::SUCCESS)
    }

    /// For a screen that has lent its terminal.
    pub fn visit(&self, team: &Team) -> Result<End, Failure> {
        refuse_agents(team)?;
        team.ensure_up()?;
        self.stay(team)
    }

    /// Connects again for as long as the team is up.
    pub fn stay(&self, team: &Team) -> Result<End, Failure> {
        let attach = || team.call_agent(&self.agent, AgentRequest::Attach(screen_size()));
        show(&self.agent, self.detach_key, || team.dir().is_up().then(attach).transpose())
    }
}

fn refuse_agents(team: &Team) -> anyhow::Result<()> {
    let refusal = "an agent may not type into another's terminal\nhelp: post in the chat";
    anyhow::ensure!(!is_agent(&team.home), refusal);
    Ok(())
}

/// Takes over our terminal, and shows frames for as long as `connect` gives connections.
pub fn show(
    title: &str,
    detach_key: u8,
    connect: impl Fn() -> Result<Option<Call<Control>>, Failure>,
) -> Result<End, Failure> {
    let key = char::from(detach_key | 0x40);
    let mut terminal = Terminal::take(format!(" {title} · Ctrl-{key} detaches "))?;
    let (resizes, stops) = (Signals::new(&[SIGWINCH])?, Signals::new(&[SIGHUP, SIGINT, SIGTERM])?);
    while let Some(mut call) = connect()? {
        if let End::Detached = relay(detach_key, &mut call, &mut terminal, &resizes, &stops)? {
            return Ok(End::Detached);
        }
    }
    Ok(End::Disconnected)
}

fn relay(
    detach_key: u8,
    call: &mut Call<Control>,
    terminal: &mut Terminal,
    resizes: &Signals,
    stops: &Signals,
) -> Result<End, Failure> {
    let stdin = io::stdin();
    terminal.send_keys(call);
    loop {
        while let Some(response) = call.take()? {
            match response.map_err(refused)? {
                Response::Frame(frame) => terminal.paint(frame)?,
                _ => return Ok(End::Disconnected),
            }
        }
        let sources = [stdin.as_fd(), call.as_fd(), resizes.as_fd(), stops.as_fd()];
        let [has_keys, has_frame, is_resized, is_stopped] = wait_readable(sources.map(Some), None)?;
        if is_stopped {
            return Ok(End::Detached);
        }
        // A send that fails shows as the end of the connection.
        if is_resized {
            resizes.clear();
            terminal.repaint()?;
            let _ = call.send(&Keyboard::Resize(screen_size()));
        }
        if has_keys {
            let mut buffer = [0; 4096];
            let count = rustix::io::read(&stdin, &mut buffer).unwrap_or(0);
            let detach_at = buffer[..count].iter().position(|key| *key == detach_key);
            terminal.unsent.extend(&buffer[..detach_at.unwrap_or(count)]);
            terminal.send_keys(call);
            if count == 0 || detach_at.is_some() {
                return Ok(End::Detached);
            }
        }
        if has_frame && call.fill().is_err() {
            return Ok(End::Disconnected);
        }
    }
}

impl Terminal {
    fn take(footer: String) -> io::Result<Self> {
        let original = tcgetattr(io::stdin())?;
        let mut raw = original.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        let shown = Frame { modes: vec![SHOW_CURSOR], ..Frame::default() };
        let mut terminal = Self { original, footer, shown, unsent: Vec::new() };
        // Without wrapping, a row from a wider screen is cut and the rest stay in place.
        write_now("\x1b[?1049h\x1b[?7l")?;
        terminal.repaint()?;
        Ok(terminal)
    }

    fn send_keys(&mut self, call: &mut Call<Control>) {
        if !self.unsent.is_empty() && call.send(&Keyboard::Keys(self.unsent.clone())).is_ok() {
            self.unsent.clear();
        }
    }

    fn repaint(&mut self) -> io::Result<()> {
        let frame = self.shown.clone();
        self.shown.rows.clear();
        write_now(&format!(
            "\x1b[0m\x1b[2J\x1b[{};1H\x1b[7m{}\x1b[0m",
            screen_size().rows + 1,
            self.footer
        ))?;
        self.paint(frame)
    }

    /// Writes only the rows that differ.
    fn paint(&mut self, frame: Frame) -> io::Result<()> {
        let mut text = String::from("\x1b[?2026h");
        for (index, row) in frame.rows.iter().enumerate().take(screen_size().rows.into()) {
            if self.shown.rows.get(index) != Some(row) {
                let _ = write!(text, "\x1b[{};1H\x1b[2K{row}\x1b[0m", index + 1);
            }
        }
        text += &mode_changes(&self.shown.modes, &frame.modes);
        let _ = write!(text, "\x1b[{};{}H\x1b[?2026l", frame.cursor.0 + 1, frame.cursor.1 + 1);
        self.shown = frame;
        write_now(&text)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ =
            write_now(&(mode_changes(&self.shown.modes, &[SHOW_CURSOR]) + "\x1b[?7h\x1b[?1049l"));
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.original);
    }
}

fn mode_changes(from: &[u16], to: &[u16]) -> String {
    let resets = from.iter().filter(|mode| !to.contains(mode)).map(|mode| format!("\x1b[?{mode}l"));
    resets
        .chain(to.iter().filter(|mode| !from.contains(mode)).map(|mode| format!("\x1b[?{mode}h")))
        .collect()
}

/// All of our terminal but the footer.
fn screen_size() -> Size {
    match tcgetwinsize(io::stdout()) {
        Ok(size) if size.ws_col > 0 && size.ws_row > 1 => {
            Size { columns: size.ws_col, rows: size.ws_row - 1 }
        }
        _ => Size::DEFAULT,
    }
}

fn write_now(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}

fn control_key(key: &str) -> Result<u8, &'static str> {
    match key.to_ascii_uppercase().as_bytes() {
        // Ctrl-[ is Escape, with which every arrow key begins.
        [key @ (b'A'..=b'Z' | b'\\' | b']' | b'^' | b'_')] => Ok(key & 0x1f),
        _ => Err("give one letter, or one of \\ ] ^ _"),
    }
}
