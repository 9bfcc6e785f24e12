//! Text with styles, and its wrapping.

use std::ops::Range;

use nbs_store::text::printable;
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

const TAB: usize = 4;

/// Its only control character is the newline.
#[derive(Default)]
pub struct Styled {
    pub text: String,
    /// Where each run of one style ends.
    runs: Vec<(usize, Style)>,
}

impl Styled {
    pub fn push(&mut self, text: &str, style: Style) {
        self.text.push_str(&printable(text.as_bytes()).replace('\t', " "));
        match self.runs.last_mut() {
            Some((end, last)) if *last == style => *end = self.text.len(),
            _ => self.runs.push((self.text.len(), style)),
        }
    }

    pub fn append(&mut self, other: &Self, range: Range<usize>) {
        other.spans(range).iter().for_each(|span| self.push(&span.content, span.style));
    }

    pub fn spans(&self, Range { mut start, end }: Range<usize>) -> Vec<Span<'static>> {
        let first = self.runs.partition_point(|&(end, _)| end <= start);
        let spans = self.runs[first..].iter().map_while(|&(run_end, style)| {
            let range = start..run_end.min(end);
            start = range.end;
            (range.start < end).then(|| Span::styled(self.text[range].to_owned(), style))
        });
        spans.collect()
    }

    /// The rows, broken at spaces, beside wide characters and, failing those, anywhere.
    pub fn wrap(&self, width: usize) -> Vec<Range<usize>> {
        let mut rows = Vec::new();
        let mut end_row = |range: Range<usize>| {
            rows.push(range.start..range.start + self.text[range].trim_end_matches(' ').len());
        };
        let (mut start, mut used) = (0, 0);
        // The last place where the row may end, and the columns before it.
        let mut gap = None;
        let mut is_after_gap = false;
        for (at, grapheme) in self.text.grapheme_indices(true) {
            let columns = grapheme.width();
            if grapheme == "\n" {
                end_row(start..at);
                (start, used, gap) = (at + 1, 0, None);
            } else if grapheme == " " {
                is_after_gap = at > start && (is_after_gap || !self.text[..at].ends_with(' '));
                used += 1;
                continue;
            } else {
                let is_closing = "、。，．！？：；）」』".contains(grapheme);
                if at > start && (is_after_gap || columns > 1) && !is_closing {
                    gap = Some((at, used));
                }
                while used + columns > width && at > start {
                    let (end, before) = gap.take().unwrap_or((at, used));
                    end_row(start..end);
                    (start, used) = (end, used - before);
                }
                used += columns;
            }
            is_after_gap = columns > 1;
        }
        if start < self.text.len() {
            end_row(start..self.text.len());
        }
        rows
    }
}

/// As a terminal draws it, which is one grapheme at a time.
pub fn columns(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(|one| one.width()).sum() }
}

pub fn spaces(count: usize) -> Span<'static> {
    Span::raw(" ".repeat(count))
}

pub fn expand_tabs(code: &str) -> String {
    let mut expanded = String::with_capacity(code.len());
    for line in code.lines() {
        let mut parts = line.split('\t').peekable();
        while let Some(part) = parts.next() {
            expanded.push_str(part);
            let fill = parts.peek().map_or(0, |_| TAB - columns(part) % TAB);
            expanded.extend(std::iter::repeat_n(' ', fill));
        }
        expanded.push('\n');
    }
    expanded
}
