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

pub fn object(Message { number, sender, time, text }: &Message) -> Value {
    json!({ "number": number, "time": time, "handle": sender, "text": String::from_utf8_lossy(text) })
}

pub fn warn_of_corrupt(numbers: &[u64]) -> io::Result<()> {
    numbers.iter().try_for_each(|number| {
        writeln!(io::stderr(), "warning: skipped message {number}, which is corrupt")
    })
}
