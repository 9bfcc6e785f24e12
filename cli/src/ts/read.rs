//! The commands that show a session: `read`, `read-new`, `screen` and `attach`.

use std::io::{self, IsTerminal, Write};

use clap::Args;
use nbs_actors::loose::Action;
use nbs_actors::session::PlainText;

use super::note::Note;
use super::session::Session;
use super::wait::{Patience, Progress};
use crate::client::call;
use crate::failure::Failure;
use crate::output::{Form, Output};
use crate::team::attach::{self, End};

const CTRL_C: u8 = 0x03;
/// How much of the past `attach` prints, when it prints lines.
const RECENT_LINES: usize = 40;

#[derive(Args)]
pub struct Stripping {
    /// Leave out control sequences [default on a terminal]
    #[arg(long)]
    strip: bool,
    /// Keep control sequences, even on a terminal
    #[arg(long, conflicts_with = "strip")]
    raw: bool,
}

impl Stripping {
    pub fn form(&self) -> Form {
        let is_plain = self.strip || (!self.raw && io::stdout().is_terminal());
        if is_plain { Form::Plain } else { Form::Raw }
    }
}

/// The cursor moves only once the output has been written.
pub fn print_unread(session: &Session, form: Form) -> Result<(), Failure> {
    let mut cursor = Note::<u64>::lock(session.dir().join("read-cursor"))?;
    let mut output = session.output(cursor.value, form)?;
    output.print_new()?;
    Ok(cursor.save(output.offset())?)
}

pub fn print_last(session: &Session, count: usize, form: Form) -> io::Result<Output> {
    let (lines, rest) = Output::last_lines(session.log(), count, form)?;
    io::stdout().write_all(&lines).map(|()| rest)
}

/// Without the blank rows at its end.
pub fn print_screen(session: &Session, in_colour: bool) -> Result<(), Failure> {
    let show = |row: &String| match in_colour {
        true if row.contains('\x1b') => format!("{row}\x1b[0m"),
        _ => PlainText::default().convert(row.as_bytes()).trim_end_matches(' ').into(),
    };
    let rows: Vec<String> = session.screen()?.rows.iter().map(show).collect();
    let shown = rows.iter().rposition(|row| !row.is_empty()).map_or(0, |last| last + 1);
    let text: String = rows[..shown].iter().flat_map(|row| [row, "\n"]).collect();
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// A terminal gets the screen, and anything else plain lines. Neither gets the program's own
/// control sequences.
pub fn attach(session: &Session) -> Result<(), Failure> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        let mut output = print_last(session, RECENT_LINES, Form::Plain)?;
        let print = || output.print_new().map(|()| Progress::<()>::Pending);
        return session.wait(Patience::default(), print).map(drop);
    }
    let connect = || match session.death() {
        None => Ok(Some(call(&session.home, &session.request(Action::Watch))?)),
        Some(_) => Ok(None),
    };
    let end = attach::show(&format!("{} · read-only", session.handle), CTRL_C, connect);
    match (end, session.death()) {
        (Ok(End::Detached), _) => Ok(()),
        (_, Some(death)) => {
            print_screen(session, false)?;
            Ok(writeln!(io::stdout(), "Session {} {}.", session.handle, death.ending)?)
        }
        (end, None) => end.map(drop),
    }
}
