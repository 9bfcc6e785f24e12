//! `export`, which is in colour wherever its output goes.

use std::path::PathBuf;

use clap::Args;
use nbs_store::chat::{Chat, Filter, Handle, Message, Page, Pattern, Query, Start};
use nbs_store::text::printable;

use super::failure;
use super::print::{self, Format};
use super::time::Bounds;
use crate::failure::Failure;

/// From the 256 of a terminal, given out in order of appearance.
const COLOURS: [u8; 16] =
    [73, 180, 174, 108, 183, 215, 110, 209, 115, 186, 182, 152, 216, 114, 146, 223];
const TERRACOTTA: u8 = 173;
const DUSTY_RED: u8 = 167;

#[derive(Args)]
pub struct Export {
    file: PathBuf,
    /// Start at this index, counted from 0
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    from: u64,
    /// Stop before this index
    #[arg(long, value_name = "N")]
    to: Option<u64>,
    #[command(flatten)]
    bounds: Bounds,
    /// Only the last N messages; --handle and --grep choose among those
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Only these handles' messages
    #[arg(long, value_name = "H1,H2", value_delimiter = ',')]
    handle: Vec<String>,
    /// Only messages with this literal text, in either ASCII case
    #[arg(long, value_name = "PATTERN")]
    grep: Option<Pattern>,
    #[command(flatten)]
    format: Format,
}

impl Export {
    pub(super) fn run(self) -> Result<(), Failure> {
        let Self { file, from, to, bounds, last, handle, grep, format } = self;
        let query = Query { period: bounds.into(), ..Query::new(Start::Live) };
        let Page { mut messages, live, corrupt, .. } =
            Chat::at(file).read(&query).map_err(failure)?;
        let indexes = from..to.unwrap_or(u64::MAX);
        messages.retain(|message| indexes.contains(&(message.number - live.start)));
        messages.drain(..last.map_or(0, |last| messages.len().saturating_sub(last)));
        let filter = Filter { pattern: grep, senders: handle, ..Filter::default() };
        messages.retain(|message| filter.passes(message));

        if format.json {
            format.messages(&messages)?;
        } else {
            let mut seen = Vec::new();
            print::lines(messages.iter().map(|message| paint(message, &mut seen)))?;
        }
        Ok(print::warn_of_corrupt(&corrupt)?)
    }
}

fn paint<'a>(message: &'a Message, seen: &mut Vec<&'a str>) -> String {
    let time = message.time.map(|time| format!("\x1b[2m[{time}] \x1b[0m")).unwrap_or_default();
    let style = match message.sender.as_str() {
        name if name == Handle::medic_warning().as_str() => format!("\x1b[1;38;5;{TERRACOTTA}m"),
        name if name == Handle::sidecar_error().as_str() => format!("\x1b[1;38;5;{DUSTY_RED}m"),
        name => {
            let place = seen.iter().position(|seen| *seen == name).unwrap_or_else(|| {
                seen.push(name);
                seen.len() - 1
            });
            format!("\x1b[38;5;{}m\x1b[1m", COLOURS[place % COLOURS.len()])
        }
    };
    let (sender, text) = (printable(message.sender.as_bytes()), printable(&message.text));
    format!("  {time}{style}{sender}\x1b[0m: {text}")
}
