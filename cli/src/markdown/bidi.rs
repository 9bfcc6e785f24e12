//! Right-to-left text, put in the order in which a terminal must draw it.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::Span;
use unicode_bidi::{Direction, Level, ParagraphBidiInfo};
use unicode_segmentation::UnicodeSegmentation;

use super::styled::Styled;

const MIRRORS: [(&str, &str); 6] =
    [("(", ")"), ("[", "]"), ("{", "}"), ("<", ">"), ("«", "»"), ("‹", "›")];

/// A paragraph runs the way of its first letter.
pub fn direction(paragraph: &str) -> Level {
    match unicode_bidi::get_base_direction(paragraph) {
        Direction::Rtl => Level::rtl(),
        Direction::Ltr | Direction::Mixed => Level::ltr(),
    }
}

/// One row of a paragraph, from left to right.
pub fn spans(paragraph: &Styled, row: Range<usize>, direction: Level) -> Vec<Span<'static>> {
    let text = &paragraph.text[row.clone()];
    if text.is_ascii() {
        return paragraph.spans(row);
    }
    let (levels, runs) = ParagraphBidiInfo::new(text, Some(direction)).visual_runs(0..text.len());
    let mut spans = Vec::new();
    for run in runs {
        let read = paragraph.spans(row.start + run.start..row.start + run.end);
        if levels[run.start].is_rtl() {
            spans.extend(read.iter().rev().map(reversed));
        } else {
            spans.extend(read);
        }
    }
    spans
}

/// What to look for in rows, to find this text.
pub fn as_drawn(text: &str) -> String {
    let mut styled = Styled::default();
    styled.push(text, Style::new());
    let spans = spans(&styled, 0..styled.text.len(), direction(text));
    spans.into_iter().map(|span| span.content).collect()
}

fn reversed(span: &Span) -> Span<'static> {
    let text = span.content.graphemes(true).rev().map(|grapheme| {
        let mut pairs = MIRRORS.iter().flat_map(|&(left, right)| [(left, right), (right, left)]);
        pairs.find(|&(from, _)| from == grapheme).map_or(grapheme, |(_, to)| to)
    });
    Span::styled(text.collect::<String>(), span.style)
}
