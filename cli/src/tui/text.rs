//! Other people's text, made fit for rows of cells.

use std::mem::replace;
use std::ops::Range;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nbs_store::text::printable;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::theme;

pub(super) const TAB: &str = "    ";

/// With its control characters spelt out, and its line ends and tabs as spaces.
pub fn one_line(text: &str) -> String {
    printable(text.as_bytes()).replace(['\n', '\t'], " ")
}

pub fn age(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_mins() {
        ..1 => "just now".into(),
        minutes @ 1..60 => format!("{minutes}m ago"),
        minutes @ 60..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

/// When a screen that shows a clock or an [`age`] should next be drawn.
pub fn next_minute() -> Instant {
    let left = 60_000 - Timestamp::now().as_millisecond().rem_euclid(60_000).unsigned_abs();
    Instant::now() + Duration::from_millis(left)
}

/// As rows, with its control characters spelt out. No character is lost.
pub fn wrapped(text: &str, width: u16, style: Style) -> Vec<Line<'static>> {
    let text = printable(text.as_bytes()).replace('\t', TAB);
    let rows = text
        .lines()
        .flat_map(|line| wrap(line, width.into()).into_iter().map(move |row| &line[row]));
    rows.map(|row| Line::styled(row.to_owned(), style)).collect()
}

/// The rows of a text, and at least one. Each is broken after a space, if it has one.
pub(super) fn wrap(text: &str, width: usize) -> Vec<Range<usize>> {
    let (mut rows, mut start, mut used, mut gap) = (Vec::new(), 0, 0, None);
    for (at, grapheme) in text.grapheme_indices(true) {
        if grapheme == "\n" {
            rows.push(replace(&mut start, at + 1)..at);
            (used, gap) = (0, None);
            continue;
        }
        while used + columns(grapheme) > width && at > start {
            let end = gap.take().unwrap_or(at);
            rows.push(replace(&mut start, end)..end);
            used = columns(&text[end..at]);
        }
        used += columns(grapheme);
        gap = (grapheme == " ").then_some(at + 1).or(gap);
    }
    rows.push(start..text.len());
    rows
}

pub(super) fn columns(text: &str) -> usize {
    text.graphemes(true).map(|it| if it == "\t" { TAB.len() } else { it.width() }).sum()
}

/// A footer's list of keys, each with what it does. Those that do not fit are left out, but for
/// the last.
pub fn hints(keys: &[(&'static str, &'static str)], width: u16) -> Line<'static> {
    let spans = |(key, action): &(&'static str, &'static str)| {
        [
            Span::styled(format!(" {key} "), theme::KEY),
            Span::styled(format!("{action} "), theme::QUIET),
        ]
    };
    let Some((last, rest)) = keys.split_last() else { return Line::default() };
    let line = |count: usize| Line::from_iter(rest[..count].iter().chain([last]).flat_map(spans));
    (1..=rest.len())
        .rev()
        .map(line)
        .find(|line| line.width() <= usize::from(width))
        .unwrap_or_else(|| line(0))
}
