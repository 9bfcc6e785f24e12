//! `send`, `warn` and `error`.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Args;
use nbs_store::chat::{Chat, Handle, MAX_TEXT};

use super::{failure, post};
use crate::failure::{Failure, INVALID};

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
pub struct Alert {
    file: PathBuf,
    /// The text; `-` takes it from standard input
    #[arg(allow_hyphen_values = true)]
    message: OsString,
}

impl Send {
    pub(super) fn run(self) -> Result<(), Failure> {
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
        let text = text_of(message)?;
        if let Some(warning) = post(&Chat::at(self.file), &handle, &text)?.warning {
            // The message is stored, and a failure now would have it sent again.
            let _ = writeln!(io::stderr(), "{warning}");
        }
        Ok(())
    }
}

impl Alert {
    pub(super) fn run(self, sender: &Handle) -> Result<(), Failure> {
        Chat::at(self.file).send(sender, &text_of(&self.message)?).map(drop).map_err(failure)
    }
}

pub fn text_of(message: &OsStr) -> anyhow::Result<Vec<u8>> {
    if message == "-" { read_stdin() } else { Ok(message.as_bytes().to_vec()) }
}

/// Drops the final newline, and reads no further than it takes to see that the text is too long.
fn read_stdin() -> anyhow::Result<Vec<u8>> {
    let mut text = Vec::new();
    let mut input = io::stdin().take(MAX_TEXT as u64 + 2);
    input.read_to_end(&mut text).context("cannot read the message from standard input")?;
    text.pop_if(|byte| *byte == b'\n');
    Ok(text)
}
