//! Input, output and diagnostics, which the five tools share.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use nbs_store::honest::{Diagnostic, Document, ExtractError, MAX_SIZE, TooLarge};
use nbs_store::text::printable;

use crate::failure::Outcome;

/// `-` is standard input. A file over the limit is refused unread, and a stream once it gets there.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let file = match path.to_str() {
            Some("-") => io::stdin().as_fd().try_clone_to_owned()?.into(),
            _ => File::open(path)?,
        };
        let size = file.metadata()?.len();
        ensure!(size <= MAX_SIZE as u64, TooLarge);
        let mut source = Vec::with_capacity(size as usize);
        file.take(MAX_SIZE as u64 + 1).read_to_end(&mut source)?;
        Ok(source)
    };
    read().with_context(|| format!("cannot read {path:?}"))
}

/// Shows the warnings.
pub fn parse(source: &[u8]) -> Result<Document<'_>> {
    let document = Document::parse(source)?;
    complain(document.warnings());
    Ok(document)
}

/// A script gets the text as it is, and a terminal gets no live control character. The context
/// makes a broken pipe a failure: half a document is not a document.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    let text = if out.is_terminal() { printable(text.as_bytes()) } else { text.into() };
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).context("cannot write the output")
}

pub fn complain(lines: impl IntoIterator<Item = impl Display>) {
    let mut err = BufWriter::new(io::stderr().lock());
    let _ = lines.into_iter().try_for_each(|line| writeln!(err, "{line}"));
}

/// Scripts match diagnostics from the start of the line, so these get no `error: ` before them.
pub fn conclude(tool: impl FnOnce() -> Result<()>) -> Outcome {
    match tool() {
        Ok(()) => Ok(ExitCode::SUCCESS),
        Err(error) if error.is::<Diagnostic>() || error.is::<ExtractError>() => {
            complain(error.chain());
            Ok(ExitCode::FAILURE)
        }
        Err(error) => Err(error.into()),
    }
}
