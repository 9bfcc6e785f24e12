//! Other people's text, made fit for a row of cells.

use nbs_store::text::printable;
use ratatui::text::{Line, Span};

use super::theme;

/// With its control characters spelt out, and its line ends and tabs as spaces.
pub fn one_line(text: &str) -> String {
    printable(text.as_bytes()).replace(['\n', '\t'], " ")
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
