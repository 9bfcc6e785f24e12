//! `nbs-chat`: posting to a chat file and reading it.

mod post;
mod time;

use std::ffi::OsString;
use std::io::{self, BufWriter, Read as _, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::{Args, Parser};
use jiff::Timestamp;
use nbs_store::chat::{Chat, Error, Handle, MAX_TEXT, Query, Start};

use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;
pub use post::post;

/// The exit code for a chat that is missing, or for `create`, already there.
const WRONG_FILE: u8 = 2;

/// Post to a chat file and read it
#[derive(Parser)]
#[command(name = "nbs-chat", version)]
#[command(after_help = "Exit codes: 0 success, 1 error, 2 file missing or already there, \
                        4 invalid arguments")]
pub enum Command {
    /// Make an empty chat
    Create { file: PathBuf },
    /// Post a message
    #[command(override_usage = "nbs-chat send <FILE> <HANDLE> <MESSAGE>")]
    Send(Send),
    /// Print messages, oldest first
    Read(Read),
}

#[derive(Args)]
pub struct Send {
    file: PathBuf,
    /// Who is posting, and the text; `-` takes the text from standard input
    // As one argument, so that nothing after the handle is an option, not even `--help`.
    #[arg(required = true, num_args = 2.., allow_hyphen_values = true)]
    #[arg(value_names = ["HANDLE", "MESSAGE"])]
    post: Vec<OsString>,
}

#[derive(Args)]
pub struct Read {
    file: PathBuf,
    /// Only the last N messages
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Leave out the newest N messages
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    offset: usize,
    /// Only what follows this handle's last post
    #[arg(long, value_name = "HANDLE")]
    since: Option<String>,
    /// Only what this handle has not read, which then counts as read; overrides --since
    #[arg(long, value_name = "HANDLE")]
    unread: Option<Handle>,
    /// Only from this time on: an age such as 1h30m, a date, a time, or epoch seconds
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    after: Option<Timestamp>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    before: Option<Timestamp>,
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
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Send {
    fn run(self) -> Result<(), Failure> {
        let invalid = |error| Failure::new(INVALID, error);
        let (handle, message) = match self.post.as_slice() {
            [handle, message] => (handle, message),
            [handle, dashes, message] if dashes == "--" => (handle, message),
            _ => {
                return Err(invalid(anyhow!(
                    "too many arguments\nhelp: put the message in quotes"
                )));
            }
        };
        let handle = handle.to_str().context("the handle is not UTF-8").map_err(invalid)?;
        let handle = handle.parse::<Handle>().map_err(|error| invalid(error.into()))?;
        let text = if message == "-" { read_stdin()? } else { message.as_bytes().to_vec() };
        if let Some(warning) = post(&Chat::at(self.file), &handle, &text)?.warning {
            // The message is stored, and a failure now would have it sent again.
            let _ = writeln!(io::stderr(), "{warning}");
        }
        Ok(())
    }
}

impl Read {
    fn run(self) -> Result<(), Failure> {
        let Self { file, last, offset, since, unread, after, before } = self;
        let start = unread.clone().map(Start::Unread).or(since.map(Start::AfterPostBy));
        let query = Query { start: start.unwrap_or(Start::Live), after, before, offset, last };
        let chat = Chat::at(file);
        let page = chat.read(&query).map_err(failure)?;

        let mut out = BufWriter::new(io::stdout().lock());
        for message in &page.messages {
            writeln!(out, "{message}")?;
        }
        // A failed write leaves by here, so what was not delivered stays unread.
        out.flush()?;
        if let Some((reader, up_to)) = unread.zip(page.read_up_to) {
            chat.offer(&reader, up_to).map_err(failure)?;
        }

        for number in page.corrupt {
            writeln!(io::stderr(), "warning: skipped message {number}, which is corrupt")?;
        }
        if page.left_out > 0 {
            writeln!(
                io::stderr(),
                "warning: the filters left out {} unread message(s); everything from the first of \
                 them on stays unread\nhelp: use --unread alone to catch up",
                page.left_out
            )?;
        }
        Ok(())
    }
}

/// Drops the final newline, and reads no further than it takes to see that the text is too long.
fn read_stdin() -> anyhow::Result<Vec<u8>> {
    let mut text = Vec::new();
    let mut input = io::stdin().take(MAX_TEXT as u64 + 2);
    input.read_to_end(&mut text).context("cannot read the message from standard input")?;
    text.pop_if(|byte| *byte == b'\n');
    Ok(text)
}

fn failure(error: Error) -> Failure {
    match error {
        Error::NotFound(_) | Error::Exists(_) | Error::NoDirectory(_) => {
            Failure::new(WRONG_FILE, error)
        }
        Error::TooLong | Error::Nul => Failure::new(INVALID, error),
        Error::NotAChat(_) | Error::Io(_) => error.into(),
    }
}
