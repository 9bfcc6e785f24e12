//! What the commands that list messages print.

use std::io::{self, BufWriter, Write};

use clap::Args;
use nbs_store::chat::Message;
use serde_json::{Value, json};

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print a JSON object on each line
    #[arg(long)]
    pub json: bool,
}

impl Format {
    pub fn messages(self, messages: &[Message]) -> io::Result<()> {
        lines(messages.iter().map(|message| match self.json {
            true => crate::json::line(&object(message)),
            false => message.to_string(),
        }))
    }
}

/// Succeeds only once all of them are written.
pub fn lines(lines: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    lines.into_iter().try_for_each(|line| writeln!(out, "{line}"))?;
    out.flush()
}

pub fn object(Message { number, sender, time, text, .. }: &Message) -> Value {
    json!({ "number": number, "time": time, "handle": sender, "text": String::from_utf8_lossy(text) })
}

pub fn warn_of_corrupt(numbers: &[u64]) -> io::Result<()> {
    numbers.iter().try_for_each(|number| {
        writeln!(io::stderr(), "warning: skipped message {number}, which is corrupt")
    })
}

/// A write to a pipe succeeds before anyone has read it. This fails if the reader leaves first.
///
/// Some programs read only once we have exited, so a reader that stays is given the benefit of
/// the doubt.
pub fn until_taken() -> std::io::Result<()> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::{FileType, fstat};

    let out = std::io::stdout();
    let is_pipe = FileType::from_raw_mode(fstat(&out)?.st_mode) == FileType::Fifo;
    // Nothing signals that a pipe has emptied. These waits add up to about a second.
    for tv_nsec in (0..15).map(|doublings| 30_000 << doublings).filter(|_| is_pipe) {
        let has_left = poll(
            &mut [PollFd::new(&out, PollFlags::empty())],
            Some(&Timespec { tv_sec: 0, tv_nsec }),
        )? > 0;
        match (rustix::io::ioctl_fionread(&out)?, has_left) {
            (0, _) => break,
            (_, true) => return Err(std::io::ErrorKind::BrokenPipe.into()),
            (_, false) => {}
        }
    }
    Ok(())
}
