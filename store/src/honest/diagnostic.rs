//! What is wrong with a source, and where.

use std::fmt;

use crate::text::printable;

/// Displays as `error:LINE:COLUMN: message`, or the same with `warning`.
#[derive(Debug, thiserror::Error)]
#[error("{severity}:{}:{}: {message}", position.line, position.column)]
pub struct Diagnostic {
    severity: &'static str,
    position: Position,
    message: String,
}

/// An error at a byte offset. Lines are counted only for those that are shown.
#[derive(Debug)]
pub(super) struct Fault {
    offset: usize,
    message: String,
}

/// Counts from 1, and columns in characters.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub line: usize,
    pub column: usize,
}

/// Text from the input, as a message shows it: in backticks, inert, and cut short if it is long.
pub(super) struct Quoted<'a>(pub &'a str);

impl Diagnostic {
    pub(super) fn warning(position: Position, message: String) -> Self {
        Self { severity: "warning", position, message }
    }
}

impl Fault {
    pub fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into() }
    }

    pub fn in_text(self, source: &[u8]) -> Diagnostic {
        self.in_excerpt(source, Position::default())
    }

    pub fn in_excerpt(self, excerpt: &[u8], start: Position) -> Diagnostic {
        let position = start.after(&excerpt[..self.offset]);
        Diagnostic { severity: "error", position, message: self.message }
    }
}

impl Position {
    pub fn after(self, text: &[u8]) -> Self {
        let is_continuation = |byte: u8| byte & 0xc0 == 0x80;
        text.iter().fold(self, |Self { line, column }, &byte| match byte {
            b'\n' => Self { line: line + 1, column: 1 },
            _ => Self { line, column: column + usize::from(!is_continuation(byte)) },
        })
    }
}

impl Default for Position {
    fn default() -> Self {
        Self { line: 1, column: 1 }
    }
}

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (shown, rest) = self.0.split_at(self.0.floor_char_boundary(80));
        let ellipsis = if rest.is_empty() { "" } else { "..." };
        write!(f, "`{}{ellipsis}`", printable(shown.as_bytes()))
    }
}
