//! Finds a document in prose, such as a model's answer.

use std::iter;

use super::diagnostic::Position;
use super::parser::{Ending, Parser};
use super::{Diagnostic, Document, decode};

const FENCE: &str = "```";
/// A candidate can run over later ones only inside a comment. Bounding how often the input may be
/// read that way keeps the search linear.
const MAX_PASSES: usize = 16;
/// An input this small may be read more often, as that costs next to nothing.
const SMALL_INPUT: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ExtractError {
    #[error(transparent)]
    Unreadable(#[from] Diagnostic),
    /// With what is wrong with the candidate that was read furthest.
    #[error("No valid Honest document found")]
    NotFound(#[source] Option<Diagnostic>),
    #[error(
        "Gave up: too many lines that start with `type` lie in each other's comments\n\
         help: put the document in a ``` fence"
    )]
    Tangled,
}

struct Candidate<'a> {
    text: &'a str,
    start: Position,
    ending: Ending,
}

/// The first valid document that starts a line.
pub fn extract(prose: &[u8]) -> Result<Document<'_>, ExtractError> {
    // The mark belongs to the prose, not to the document.
    let prose = decode(prose)?.trim_start_matches('\u{feff}');
    let mut budget = MAX_PASSES * prose.len().max(SMALL_INPUT);
    let (mut furthest, mut closest) = (0, None);
    for Candidate { text, start, ending } in candidates(prose) {
        let mut parser = Parser::new(text, start);
        let fault = match parser.document(ending) {
            Ok(document) => return Ok(document),
            Err(fault) => fault,
        };
        budget = budget.checked_sub(parser.bytes_read()).ok_or(ExtractError::Tangled)?;
        if parser.bytes_read() > furthest {
            furthest = parser.bytes_read();
            closest = Some(fault.in_excerpt(text.as_bytes(), start));
        }
    }
    Err(ExtractError::NotFound(closest))
}

/// Outside a fence, each line that starts with `type`. Inside one, only the first.
fn candidates(prose: &str) -> impl Iterator<Item = Candidate<'_>> {
    let mut lines = prose.split_inclusive('\n').zip(1..).scan(0, |offset, (text, line)| {
        *offset += text.len();
        Some((text, *offset - text.len(), Position { line, column: 1 }))
    });
    let mut is_fenced = false;
    iter::from_fn(move || {
        let (_, offset, start) = lines.find(|(text, ..)| {
            is_fenced ^= text.starts_with(FENCE);
            let rest = text.trim_start_matches([' ', '\t']).strip_prefix("type");
            rest.is_some_and(|rest| rest.starts_with([' ', '\t', '\r', '\n']))
        })?;
        if !std::mem::take(&mut is_fenced) {
            return Some(Candidate { text: &prose[offset..], start, ending: Ending::Prose });
        }
        let closer = lines.find(|(text, ..)| text.starts_with(FENCE));
        let end = closer.map_or(prose.len(), |(_, end, _)| end);
        Some(Candidate { text: &prose[offset..end], start, ending: Ending::Input })
    })
}
