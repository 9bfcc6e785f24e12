//! The fronts that need no terminal: a session on pipes, and the tail of a transcript.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::{Signals, wait_for_any, wait_readable, wait_while_heard};
use nbs_store::text::printable;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::repl::{MAX_MESSAGE, Repl, Shown, too_long};
use super::transcript::{self, Event};
use super::wording::{self, Wording};
use crate::chat_terminal::entry::Note;
use crate::failure::{Failure, INTERRUPTED, INVALID, Outcome};
use crate::tui::mailbox::{Mailbox, mailbox};

/// For what is left to print after a signal.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// It has a thread, so that a reader who stalls holds up no signal, permission or expiry.
struct Printer {
    batches: mpsc::Sender<Vec<Shown>>,
    receipts: Mailbox<io::Result<bool>>,
    unprinted: usize,
    has_failed: bool,
}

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
    let mut lines = Lines { input: input.map(File::from), unread: Vec::new() };
    let mut printer = Printer::start()?;
    loop {
        repl.advance();
        let is_printed = printer.keep_up(repl)?;
        let is_ready = is_printed && repl.is_at_rest();
        if is_ready && let Some(line) = lines.next() {
            repl.attempt(|repl| {
                repl.enter(&String::from_utf8(line).context("a line is not UTF-8")?)
            });
            continue;
        }
        if (is_printed && repl.is_leaving) || (is_ready && lines.input.is_none()) {
            return Ok(if printer.has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS });
        }
        let input = lines.input.as_ref().filter(|_| is_ready).map(AsFd::as_fd);
        let ours = [stops.as_fd(), printer.receipts.as_fd()].into_iter().chain(input);
        match wait_for_any(&Vec::from_iter(ours.chain(repl.sources())), repl.deadline())?[..] {
            [true, ..] => {
                repl.attempt(Repl::interrupt);
                let deadline = Some(Instant::now() + LAST_WORDS);
                while let Ok(false) = printer.keep_up(repl)
                    && let [true] = wait_readable([Some(printer.receipts.as_fd())], deadline)?
                {
                }
                return Ok(INTERRUPTED.into());
            }
            [_, _, true, ..] if input.is_some() => lines.fill()?,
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
fn print(batch: Vec<Shown>) -> io::Result<bool> {
    let (mut out, mut has_failed) = (io::stdout().lock(), false);
    let aside = |text: &str| writeln!(io::stderr(), "{}", printable(text.trim_end().as_bytes()));
    for shown in batch {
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

impl Printer {
    fn start() -> io::Result<Self> {
        let ((batches, queue), (sender, receipts)) = (mpsc::channel(), mailbox()?);
        thread::spawn(move || queue.into_iter().for_each(|batch| sender.send(print(batch))));
        Ok(Self { batches, receipts, unprinted: 0, has_failed: false })
    }

    /// Takes what there is to show, and says whether all has been printed. It does not wait.
    fn keep_up(&mut self, repl: &mut Repl) -> io::Result<bool> {
        let batch = repl.take_shown();
        if !batch.is_empty() && self.batches.send(batch).is_ok() {
            self.unprinted += 1;
        }
        for receipt in self.receipts.take() {
            self.unprinted -= 1;
            self.has_failed |= receipt?;
        }
        Ok(self.unprinted == 0)
    }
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
