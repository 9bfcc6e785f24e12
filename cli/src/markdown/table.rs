//! Tables, in boxes.

use pulldown_cmark::Alignment;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::styled::{Styled, columns, spaces};
use super::{Flavour, bidi};
use crate::tui::theme::QUIET;

/// Past this, the padding of a box would dwarf the text in it.
const MOST_COLUMNS: usize = 64;
/// A column is squeezed no further than this where the table could be panned instead.
const COMFORTABLE: usize = 16;
/// And no further than this where it could be shown as records.
const LEGIBLE: usize = 8;
/// The widest column of a table that is panned.
const WIDEST: usize = 60;
const LONGEST_LABEL: usize = 24;

pub struct Table {
    pub alignments: Vec<Alignment>,
    /// The header is the first.
    pub rows: Vec<Vec<Styled>>,
}

impl Table {
    /// `None` if no box will do: see [`records`](Self::records).
    pub fn boxed(&self, room: usize, flavour: Flavour) -> Option<Vec<Line<'static>>> {
        let widths = self.widths(room, flavour)?;
        let rule = |[left, joint, right]: [&str; 3]| {
            let dashes: Vec<_> = widths.iter().map(|width| "─".repeat(width + 2)).collect();
            Line::from(Span::styled([left, &dashes.join(joint), right].concat(), QUIET))
        };
        let rows: Vec<_> = self.rows.iter().map(|row| self.draw(row, &widths, flavour)).collect();
        let has_tall_row = rows.iter().skip(1).any(|row| row.len() > 1);
        let mut lines = vec![rule(["┌", "┬", "┐"])];
        for (index, row) in rows.into_iter().enumerate() {
            if index == 1 || (index > 1 && has_tall_row) {
                lines.push(rule(["├", "┼", "┤"]));
            }
            lines.extend(row);
        }
        lines.push(rule(["└", "┴", "┘"]));
        Some(lines)
    }

    /// For each row, a paragraph with a `heading: value` on each line.
    pub fn records(&self) -> Vec<Styled> {
        let Some((header, body)) = self.rows.split_first() else { return Vec::new() };
        let labels: Vec<_> =
            header.iter().map(|cell| cell.wrap(LONGEST_LABEL).into_iter().next()).collect();
        let record = |row: &Vec<Styled>| {
            let mut record = Styled::default();
            let cells = row.iter().zip(header).zip(&labels);
            for ((cell, heading), label) in cells.filter(|((cell, _), _)| !cell.text.is_empty()) {
                if let Some(label) = label.clone().filter(|_| !body.is_empty()) {
                    record.append(heading, label);
                    record.push(": ", QUIET);
                }
                record.append(cell, 0..cell.text.len());
                record.push("\n", Style::new());
            }
            record
        };
        if body.is_empty() { vec![record(header)] } else { body.iter().map(record).collect() }
    }

    fn widths(&self, room: usize, flavour: Flavour) -> Option<Vec<usize>> {
        let count = Some(self.alignments.len()).filter(|&count| count <= MOST_COLUMNS)?;
        let widest = |column: usize, breaks: &[char]| {
            let cells = self.rows.iter().filter_map(|row| row.get(column));
            cells.flat_map(|cell| cell.text.split(breaks)).map(columns).fold(1, usize::max)
        };
        let whole: Vec<_> = (0..count).map(|column| widest(column, &['\n'])).collect();
        let room = room.saturating_sub(3 * count + 1);
        let share = |least: &dyn Fn(usize) -> usize| {
            let mut widths: Vec<_> = (0..count).map(|at| least(at).min(whole[at])).collect();
            for _ in 0..room.checked_sub(widths.iter().sum())? {
                let short = (0..count).filter(|&at| widths[at] < whole[at]);
                let Some(narrowest) = short.min_by_key(|&at| widths[at]) else { break };
                widths[narrowest] += 1;
            }
            Some(widths)
        };
        let unbroken = share(&|column| widest(column, &['\n', ' ']).max(COMFORTABLE));
        unbroken.or_else(|| match flavour {
            Flavour::Chat => share(&|_| LEGIBLE),
            _ => Some(whole.iter().map(|&width| width.min(WIDEST)).collect()),
        })
    }

    fn draw(&self, row: &[Styled], widths: &[usize], flavour: Flavour) -> Vec<Line<'static>> {
        let wrapped: Vec<_> = row.iter().zip(widths).map(|(cell, &to)| cell.wrap(to)).collect();
        let height = wrapped.iter().map(Vec::len).fold(1, usize::max);
        let mut lines = vec![Line::from(Span::styled("│", QUIET)); height];
        for (column, (cell, ranges)) in row.iter().zip(wrapped).enumerate() {
            let direction = bidi::direction(&cell.text);
            let ranges = ranges.into_iter().chain(std::iter::repeat(0..0));
            for (line, range) in lines.iter_mut().zip(ranges) {
                let spare = widths[column].saturating_sub(columns(&cell.text[range.clone()]));
                let left = match self.alignments[column] {
                    Alignment::None if direction.is_rtl() => spare,
                    Alignment::None | Alignment::Left => 0,
                    Alignment::Center => spare / 2,
                    Alignment::Right => spare,
                };
                line.spans.push(spaces(1 + left));
                line.spans.extend(flavour.order(cell, range, direction));
                line.spans.extend([spaces(1 + spare - left), Span::styled("│", QUIET)]);
            }
        }
        lines
    }
}
