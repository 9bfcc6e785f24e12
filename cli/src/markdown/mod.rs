//! Markdown as rows of styled text, for the viewer and the chat terminal.
//!
//! No row holds a control character, and nothing here recurses on the document's nesting.

mod bidi;
mod document;
mod highlight;
mod layout;
mod margin;
mod styled;
mod table;
#[cfg(test)]
mod tests;

use std::ops::Range;

use pulldown_cmark::{BrokenLink, Options, Parser};
use ratatui::text::{Line, Span};
use unicode_bidi::Level;

pub use bidi::as_drawn;
pub use document::Document;
use document::Links;
pub use highlight::Highlighter;
use styled::Styled;

pub const EXTENSIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_OLD_FOOTNOTES)
    .union(Options::ENABLE_GFM);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavour {
    /// Keeps single line breaks, shows HTML as it was typed, and wraps everything to the width.
    Chat,
    /// Reflows paragraphs, and lets wide code and tables overflow.
    Document,
    /// A document for another program: right-to-left text stays in the order it is read in.
    Plain,
}

impl Flavour {
    fn order(self, text: &Styled, row: Range<usize>, direction: Level) -> Vec<Span<'static>> {
        match self {
            Self::Chat | Self::Document => bidi::spans(text, row, direction),
            Self::Plain => text.spans(row),
        }
    }
}

#[derive(Default)]
pub struct Row {
    pub line: Line<'static>,
    /// How many of the spans are indentation, bullets and bars.
    pub margin: usize,
    /// About where it is in the source, in bytes.
    pub offset: usize,
    /// The width of the widest row of its block, if that is code or a table.
    pub block_width: usize,
}

impl Row {
    /// The text after the margin.
    pub fn content(&self) -> String {
        self.line.spans[self.margin..].iter().map(|span| &*span.content).collect()
    }

    pub fn margin_width(&self) -> usize {
        self.line.spans[..self.margin].iter().map(Span::width).sum()
    }
}

pub fn render(
    text: &str,
    width: u16,
    flavour: Flavour,
    highlighter: &mut Highlighter,
) -> Vec<Line<'static>> {
    let rows = rows(text, &Links::default(), width, flavour, Some(highlighter));
    rows.into_iter().map(|row| row.line).collect()
}

fn rows(
    text: &str,
    links: &Links,
    width: u16,
    flavour: Flavour,
    highlighter: Option<&mut Highlighter>,
) -> Vec<Row> {
    let resolve = |link: BrokenLink| Some((links.address(&link.reference)?.into(), "".into()));
    let mut layout = layout::Layout::new(width.into(), flavour, highlighter);
    let parser = Parser::new_with_broken_link_callback(text, EXTENSIONS, Some(resolve));
    for (event, range) in parser.into_offset_iter() {
        layout.take(event, &text[range.clone()], range.start);
    }
    layout.finish()
}
