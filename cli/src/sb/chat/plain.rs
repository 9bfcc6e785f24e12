//! The fronts that need no terminal: a session on pipes, and the tail of a transcript.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::{Signals, wait_for_any, wait_while_heard};
use nbs_store::text::printable;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::repl::{MAX_MESSAGE, Repl, Shown, too_long};
use super::transcript::{self, Event};
use super::wording::{self, Wording};
use crate::chat_terminal::entry::Note;
use crate::failure::{Failure, INVALID, Outcome};

const INTERRUPTED: u8 = 130;

/// Standard input, a line at a time, read only when there is something to read.
struct Lines {
    /// Until its end.
    input: Option<File>,
    unread: Vec<u8>,
}

/// Takes each line once the last one's turn has ended, and leaves when there are no more. Replies
/// and the answers to commands go to standard output, and all else to standard error.
pub fn converse(repl: &mut Repl, reads_input: bool) -> Outcome {
    let stops = Signals::new(&[SIGINT, SIGQUIT, SIGHUP, SIGTERM])?;
    let input = reads_input.then(|| io::stdin().as_fd().try_clone_to_owned()).transpose()?;
    let (mut lines, mut has_failed) =
        (Lines { input: input.map(File::from), unread: Vec::new() }, false);
    loop {
        repl.advance();
        has_failed |= print(repl)?;
        if repl.is_at_rest()
            && let Some(line) = lines.next()
        {
            repl.attempt(|repl| {
                repl.enter(&String::from_utf8(line).context("a line is not UTF-8")?)
            });
            continue;
        }
        if repl.is_leaving || (repl.is_at_rest() && lines.input.is_none()) {
            return Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS });
        }
        let input = lines.input.as_ref().filter(|_| repl.is_at_rest()).map(AsFd::as_fd);
        let sources = [stops.as_fd()].into_iter().chain(input).chain(repl.sources());
        match wait_for_any(&Vec::from_iter(sources), repl.deadline())?[..] {
            [true, ..] => {
                repl.attempt(Repl::interrupt);
                return Ok(print(repl).map(|_| INTERRUPTED.into())?);
            }
            [_, true, ..] if input.is_some() => lines.fill()?,
            _ => {}
        }
    }
}

/// Prints a transcript, and what is added to it for as long as anyone reads.
pub fn tail(path: &Path) -> Outcome {
    let fault = || format!("cannot read {}", path.display());
    let changes = DirWatch::new(&path.canonicalize().with_context(fault)?.with_file_name(""))?;
    let (mut file, mut unread) = (File::open(path).with_context(fault)?, Vec::new());
    file.read_to_end(&mut unread).with_context(fault)?;
    if !unread.is_empty() && transcript::parse(&unread).next().is_none() {
        let help = "help: give a session's id, or the file that /session names";
        return Err(Failure::new(INVALID, anyhow!("{} is no transcript\n{help}", path.display())));
    }
    loop {
        changes.clear();
        file.read_to_end(&mut unread).with_context(fault)?;
        let whole = memchr::memrchr(b'\n', &unread).map_or(0, |end| end + 1);
        for entry in transcript::parse(unread.drain(..whole).as_slice()) {
            let text = match wording::of(&entry.event) {
                Some(Wording::Speech { speaker, text }) => format!("{speaker}: {text}"),
                Some(Wording::Remark(text) | Wording::Trouble(text)) => text,
                None => continue,
            };
            let text = printable(text.trim_end().as_bytes()).replace('\n', "\n  ");
            writeln!(io::stdout(), "{:.0} {text}", entry.at)?;
        }
        if !wait_while_heard(changes.as_fd(), io::stdout().as_fd())? {
            return Ok(ExitCode::SUCCESS);
        }
    }
}

/// Says whether any of it was trouble.
fn print(repl: &mut Repl) -> io::Result<bool> {
    let (mut out, mut has_failed) = (io::stdout().lock(), false);
    let aside = |text: &str| writeln!(io::stderr(), "{}", printable(text.trim_end().as_bytes()));
    for shown in repl.take_shown() {
        match shown {
            Shown::Piece(text) => write!(out, "{}", printable(text.as_bytes()))?,
            Shown::Answer(Note::Said(text)) => writeln!(out, "{}", printable(text.as_bytes()))?,
            Shown::Answer(Note::Glossary(terms)) => {
                terms.iter().try_for_each(|(term, meaning)| writeln!(out, "{term:40}{meaning}"))?
            }
            Shown::Answer(Note::Trouble(text)) => has_failed = aside(&text).map(|()| true)?,
            Shown::News(text) => aside(&text)?,
            Shown::Entry(entry) => match (&entry.event, wording::of(&entry.event)) {
                (Event::Assistant { text, .. }, _) if !text.ends_with('\n') => writeln!(out)?,
                (_, Some(Wording::Remark(text))) => aside(&text)?,
                (_, Some(Wording::Trouble(text))) => has_failed = aside(&text).map(|()| true)?,
                _ => {}
            },
        }
        out.flush()?;
    }
    Ok(has_failed)
}

impl Lines {
    fn next(&mut self) -> Option<Vec<u8>> {
        let mut line = Vec::new();
        let _ = self.unread.as_slice().read_until(b'\n', &mut line);
        if line.is_empty() || (!line.ends_with(b"\n") && self.input.is_some()) {
            return None;
        }
        self.unread.drain(..line.len());
        Some(line.trim_ascii_end().into())
    }

    fn fill(&mut self) -> anyhow::Result<()> {
        anyhow::ensure!(self.unread.len() <= MAX_MESSAGE, too_long());
        let mut buffer = vec![0; 64 << 10];
        let count = self.input.as_mut().map_or(Ok(0), |input| input.read(&mut buffer));
        match count.context("cannot read standard input")? {
            0 => self.input = None,
            count => self.unread.extend(&buffer[..count]),
        }
        Ok(())
    }
}
