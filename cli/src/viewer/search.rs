//! Finding text as it is shown, even where wrapping has broken it.

use std::ops::Range;

use super::scroll::{Place, Scroll};
use crate::markdown::{Flavour, Row, as_drawn};

/// Literal text. Case counts only if it has a capital.
pub struct Pattern {
    pub typed: String,
    needle: String,
    ignores_case: bool,
}

/// A match, or the piece of one that is on this row.
pub struct Hit {
    pub row: usize,
    /// In the row's text after its margin.
    pub bytes: Range<usize>,
    pub is_start: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Forward,
    Backward,
}

/// A search under way. It takes a part at a time, so that a key can stop it.
pub struct Hunt {
    way: Way,
    part: usize,
    /// The rows of that part that may be found.
    rows: Range<usize>,
    origin: usize,
    has_wrapped: bool,
}

pub enum Progress {
    Found { place: Place, bytes: Range<usize>, has_wrapped: bool },
    Unfinished(Hunt),
    Nothing,
}

impl Pattern {
    pub fn new(typed: String) -> Self {
        Self { needle: as_drawn(&typed), ignores_case: !typed.contains(char::is_uppercase), typed }
    }

    pub fn hits(&self, rows: &[Row]) -> Vec<Hit> {
        let mut text = String::new();
        // Where each row is in `text`, and how much space was left off its start.
        let mut extents = Vec::with_capacity(rows.len());
        for row in rows {
            let content = row.content();
            let (start, indent) = (text.len(), content.len() - content.trim_start().len());
            text.extend(content.trim().chars().map(|c| self.fold(c)));
            extents.push((start..text.len(), indent));
            text.push(' ');
        }
        let mut hits = Vec::new();
        for (start, found) in text.match_indices(&self.needle) {
            let end = start + found.len();
            let first = extents.partition_point(|(extent, _)| extent.end <= start);
            let touched = (first..).zip(&extents[first..]).take_while(|(_, it)| it.0.start < end);
            hits.extend(touched.map(|(row, (extent, indent))| {
                let within = |at: usize| at.clamp(extent.start, extent.end) - extent.start + indent;
                Hit { row, bytes: within(start)..within(end), is_start: row == first }
            }));
        }
        hits
    }

    /// Keeps the length in bytes, so that offsets hold.
    fn fold(&self, c: char) -> char {
        let lower = c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8());
        lower.filter(|_| self.ignores_case).unwrap_or(c)
    }
}

impl Hunt {
    /// Forward takes in the row of `from`, and backward leaves it out.
    pub fn new(from: Place, way: Way) -> Self {
        let rows = match way {
            Way::Forward => from.row..usize::MAX,
            Way::Backward => 0..from.row,
        };
        Self { way, part: from.part, rows, origin: from.part, has_wrapped: false }
    }

    pub fn step(self, pattern: &Pattern, scroll: &mut Scroll) -> Progress {
        let Self { way, part, has_wrapped, .. } = self;
        let rows = scroll.document.rows(part, scroll.width(), Flavour::Document, None);
        let hits = pattern.hits(&rows).into_iter();
        let mut hits = hits.filter(|hit| hit.is_start && self.rows.contains(&hit.row));
        let hit = if way == Way::Forward { hits.next() } else { hits.next_back() };
        if let Some(Hit { row, bytes, .. }) = hit {
            return Progress::Found { place: Place { part, row }, bytes, has_wrapped };
        }
        if has_wrapped && part == self.origin {
            return Progress::Nothing;
        }
        let (part, has_wrapped) = match way {
            Way::Forward if scroll.document.has_part(part + 1) => (part + 1, has_wrapped),
            Way::Forward => (0, true),
            Way::Backward if part > 0 => (part - 1, has_wrapped),
            Way::Backward => (scroll.document.last_part(), true),
        };
        Progress::Unfinished(Self { part, has_wrapped, rows: 0..usize::MAX, ..self })
    }
}
