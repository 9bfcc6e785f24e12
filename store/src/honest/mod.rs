//! Honest: a Pascal-like text format in which a file declares its types and then gives values.
//!
//! A [`Document`] is always valid, and borrows its names and most of its text from the source.
//! docs/honest.md describes the language.

mod build;
mod diagnostic;
mod extract;
mod lexer;
mod parser;
mod types;
mod value;
mod write;

use indexmap::IndexMap;

pub use build::BuildError;
pub use diagnostic::Diagnostic;
pub use extract::{ExtractError, extract};
pub use value::{Node, Value};
pub use write::{Mode, TooLarge};

use diagnostic::Fault;
use parser::{Ending, Parser};
use types::{Type, Types};

/// The most bytes that are read or written as one document.
pub const MAX_SIZE: usize = 256 << 20;
/// How deep values may nest, counting the innermost.
pub const MAX_DEPTH: usize = 64;

/// Declarations and variables. With no variables, it is a rulebook.
#[derive(Debug, Default)]
pub struct Document<'a> {
    comments: Vec<&'a str>,
    types: Types<'a>,
    variables: IndexMap<&'a str, (Type, Value<'a>)>,
    warnings: Vec<Diagnostic>,
}

impl<'a> Document<'a> {
    pub fn parse(source: &'a [u8]) -> Result<Self, Diagnostic> {
        let text = decode(source)?;
        let mut parser = Parser::new(text, Default::default());
        parser.document(Ending::Input).map_err(|fault| fault.in_text(source))
    }

    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Each declared type's name and kind: `enum`, `record`, `sequence` or `alias`.
    pub fn types(&self) -> impl ExactSizeIterator<Item = (&str, &'static str)> {
        self.types.declared().map(|(name, definition)| (name, definition.kind()))
    }

    pub fn variables(&self) -> impl ExactSizeIterator<Item = (&str, Node<'_>)> {
        self.variables.iter().map(|(name, (ty, value))| (*name, Node::new(&self.types, *ty, value)))
    }

    pub fn variable(&self, name: &str) -> Option<Node<'_>> {
        self.variables.get(name).map(|(ty, value)| Node::new(&self.types, *ty, value))
    }
}

fn decode(source: &[u8]) -> Result<&str, Diagnostic> {
    if source.len() > MAX_SIZE {
        return Err(Fault::new(0, TooLarge.to_string()).in_text(source));
    }
    str::from_utf8(source).map_err(|error| {
        let message = "this is not UTF-8\nhelp: save the file as UTF-8";
        Fault::new(error.valid_up_to(), message).in_text(source)
    })
}
