//! How a command fails: a cause chain printed once, and an exit code.

use std::io::{self, Write};
use std::process::ExitCode;

use nbs_actors::spec::SpecError;
use nbs_store::text::printable;

use crate::style::Palette;

/// What every command returns.
pub type Outcome = Result<ExitCode, Failure>;

/// The exit code that every tool gives for bad arguments or a bad spec.
pub const INVALID: u8 = 4;
/// As a shell gives after Ctrl-C.
pub const INTERRUPTED: u8 = 130;

/// Any error converts into a failure with exit code 1.
#[derive(Debug)]
pub struct Failure {
    code: u8,
    error: anyhow::Error,
}

impl Failure {
    pub fn new(code: u8, error: impl Into<anyhow::Error>) -> Self {
        Self { code, error: error.into() }
    }

    pub fn code(&self) -> u8 {
        self.code
    }

    pub fn with_code(self, code: u8) -> Self {
        Self { code, ..self }
    }

    pub fn cause<E: std::error::Error + Send + Sync + 'static>(&self) -> Option<&E> {
        self.error.downcast_ref()
    }

    /// The cause chain, for a caller that has no standard error.
    pub fn message(&self) -> String {
        format!("{:#}", self.error)
    }

    pub fn report(self) -> ExitCode {
        if self.is_broken_pipe() {
            return ExitCode::SUCCESS;
        }
        if let Some(usage) = self.error.downcast_ref::<clap::Error>() {
            let _ = usage.print();
            return if usage.use_stderr() { self.code.into() } else { ExitCode::SUCCESS };
        }
        let _ = match self.error.downcast_ref::<SpecError>() {
            Some(faults) => {
                writeln!(io::stderr(), "{}", faults.render(Palette::of(&io::stderr()).is_on))
            }
            None => writeln!(io::stderr(), "error: {}", printable(self.message().as_bytes())),
        };
        self.code.into()
    }

    /// Only a bare I/O error counts: one with context did not come from printing.
    fn is_broken_pipe(&self) -> bool {
        let outermost = self.error.chain().next().and_then(|e| e.downcast_ref::<io::Error>());
        outermost.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(1, error)
    }
}
