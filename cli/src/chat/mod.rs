//! `nbs-chat`, `nbs-chat-edit` and `nbs-chat-repair`.

mod export;
mod post;
mod print;
mod read;
mod revise;
mod search;
pub mod send;
pub mod time;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use nbs_store::chat::{Chat, Error, Handle};
use nbs_store::text::printable;
use serde_json::json;

use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;
pub use post::{post, post_vouched, unknown_mentions};
use print::Format;
pub use read::print_unread;
pub use revise::{Edit, Repair, run_editor};

/// The exit code for a chat that is missing, or for `create`, already there.
const WRONG_FILE: u8 = 2;

/// Post to a chat file and read it
#[derive(Parser)]
#[command(name = "nbs-chat", version)]
#[command(after_help = "Exit codes: 0 success, 1 error, 2 file missing or already there, \
                        3 poll timed out, 4 invalid arguments")]
pub enum Command {
    /// Make an empty chat
    Create { file: PathBuf },
    /// Post a message
    #[command(override_usage = "nbs-chat send <FILE> <HANDLE> <MESSAGE>")]
    Send(send::Send),
    /// Print messages, oldest first
    Read(read::Read),
    /// Print the messages that contain a text
    Search(search::Search),
    /// Print a handle's unread messages, and wait for one if there is none
    Poll(read::Poll),
    /// Print messages in colour
    Export(export::Export),
    /// Post as [MEDIC-WARNING]
    Warn(send::Alert),
    /// Post as [SIDECAR-ERROR]
    Error(send::Alert),
    /// Print the number of messages that are not archived
    Count { file: PathBuf },
    /// Choose the message that a handle reads next
    CursorSet {
        file: PathBuf,
        handle: Handle,
        /// Its index, from 0; the count, or more, leaves nothing unread
        #[arg(allow_negative_numbers = true)]
        value: u64,
    },
    /// List who has posted, and how often
    Participants {
        file: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Remove the messages from a time on, and keep a copy of them
    Delete(revise::Delete),
}

impl Run for Command {
    fn run(self) -> Outcome {
        match self {
            Self::Create { file } => {
                Chat::at(&file).create().map_err(failure)?;
                writeln!(io::stdout(), "Created: {}", std::path::absolute(file)?.display())?;
            }
            Self::Send(send) => send.run()?,
            Self::Read(read) => read.run()?,
            Self::Search(search) => search.run()?,
            Self::Poll(poll) => return poll.run(),
            Self::Export(export) => export.run()?,
            Self::Warn(alert) => alert.run(&Handle::medic_warning())?,
            Self::Error(alert) => alert.run(&Handle::sidecar_error())?,
            Self::Count { file } => {
                let numbers = Chat::at(file).numbers().map_err(failure)?;
                writeln!(io::stdout(), "{}", numbers.end - numbers.start)?;
            }
            Self::CursorSet { file, handle, value } => {
                Chat::at(file).seek(&handle, value).map_err(failure)?;
            }
            Self::Participants { file, format } => participants(&Chat::at(file), format)?,
            Self::Delete(delete) => delete.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn participants(chat: &Chat, format: Format) -> Result<(), Failure> {
    let describe = |(handle, messages): (String, u64)| match format.json {
        true => crate::json::line(&json!({ "handle": handle, "messages": messages })),
        false => format!("{:<24} {messages} messages", printable(handle.as_bytes())),
    };
    Ok(print::lines(chat.participants().map_err(failure)?.into_iter().map(describe))?)
}

pub fn failure(error: Error) -> Failure {
    match error {
        Error::NotFound(_) | Error::Exists(_) | Error::NoDirectory(_) => {
            Failure::new(WRONG_FILE, error)
        }
        Error::TooLong | Error::Nul | Error::Draft { .. } => Failure::new(INVALID, error),
        Error::NotAChat(_) | Error::Overtaken | Error::Io(_) => error.into(),
    }
}
