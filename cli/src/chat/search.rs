//! `search`.

use std::path::PathBuf;

use clap::Args;
use nbs_store::chat::{Chat, Filter, Hits, Message, Pattern, Reach};
use nbs_store::text::printable;

use super::failure;
use super::print::{self, Format};
use super::time::Bounds;
use crate::failure::Failure;

#[derive(Args)]
pub struct Search {
    file: PathBuf,
    /// Literal text, in either ASCII case
    #[arg(allow_hyphen_values = true)]
    pattern: Pattern,
    /// Only this handle's messages
    #[arg(long, value_name = "NAME")]
    handle: Option<String>,
    #[command(flatten)]
    bounds: Bounds,
    /// Go on through the archives, newest first
    #[arg(long)]
    include_archives: bool,
    #[command(flatten)]
    format: Format,
}

impl Search {
    pub(super) fn run(self) -> Result<(), Failure> {
        let Self { file, pattern, handle, bounds, include_archives, format } = self;
        let senders = handle.into_iter().collect();
        let filter = Filter { pattern: Some(pattern), senders, period: bounds.into() };
        let reach = if include_archives { Reach::Archives } else { Reach::Live };
        let found = Chat::at(file).search(&filter, reach).map_err(failure)?;

        for hits in &found {
            print::lines(hits.messages.iter().map(|message| describe(message, hits, format)))?;
            print::warn_of_corrupt(&hits.corrupt)?;
        }
        if !format.json && found.iter().all(|hits| hits.messages.is_empty()) {
            print::lines(["No matches found.".into()])?;
        }
        Ok(())
    }
}

fn describe(message: &Message, hits: &Hits, format: Format) -> String {
    let index = message.number - hits.first;
    let archive = hits.archive.as_ref().and_then(|path| path.file_name());
    if format.json {
        let mut object = print::object(message);
        object["index"] = index.into();
        object["archive"] = archive.map(|name| name.to_string_lossy()).into();
        return crate::json::line(&object);
    }
    match archive {
        Some(name) => format!("[{}] [{index}] {message}", printable(name.as_encoded_bytes())),
        None => format!("[{index}] {message}"),
    }
}
