//! The screen: the page, a footer, and the help over them.

use std::ops::Range;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::pager::{Mode, Pager};
use super::scroll::Place;
use crate::markdown::Row;
use crate::tui::text::hints;
use crate::tui::theme::{AMBER, HEADING, KEY, QUIET, SELECTED};

const KEYS: [(&str, &str); 10] = [
    ("↓ ↑  j k", "Scroll a line"),
    ("PgDn PgUp  Space b", "Scroll a page"),
    ("d u", "Scroll half a page"),
    ("Home End  g G", "Top, bottom"),
    ("← →", "Pan wide tables and code"),
    ("/", "Search"),
    ("n N", "Next, previous match"),
    ("Esc", "Clear the search"),
    ("h ?", "This help"),
    ("q", "Quit"),
];
const FOUND: Style = SELECTED.fg(AMBER).bold();

pub fn frame(frame: &mut Frame, pager: &mut Pager) {
    let whole = frame.area();
    let footer_height = u16::from(whole.height > 1);
    let [page, footer] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(footer_height)]).areas(whole);
    let page = page.inner(Margin::new(if whole.width >= 40 { 2 } else { 0 }, 0));
    pager.resize(page.width, page.height);
    let can_pan = self::page(frame.buffer_mut(), page, pager);
    self::footer(frame, footer, pager, can_pan);
    if let Mode::Help = pager.mode {
        help(frame);
    }
}

/// Says whether anything in it is too wide.
fn page(buffer: &mut Buffer, area: Rect, pager: &mut Pager) -> bool {
    let (top, bottom) = (pager.scroll.top(), pager.scroll.bottom());
    let page_width = usize::from(pager.scroll.width());
    let (mut areas, mut most_pan) = (area.rows(), 0);
    for part in top.part..=bottom.part {
        let rows = pager.scroll.rows(part);
        let hits = pager.pattern.as_ref().map(|pattern| pattern.hits(&rows)).unwrap_or_default();
        let first = if part == top.part { top.row } else { 0 };
        for ((index, row), area) in rows.iter().enumerate().skip(first).zip(&mut areas) {
            let width = page_width.max(row.margin_width() + row.block_width);
            let overflow = width.saturating_sub(area.width.into());
            most_pan = most_pan.max(overflow);
            let marks = hits.iter().filter(|hit| hit.row == index).map(|hit| hit.bytes.clone());
            let is_found = pager.found == Some(Place { part, row: index });
            let mark = if is_found { FOUND } else { SELECTED };
            self::row(buffer, area, row, pager.pan.min(overflow), marks, mark);
        }
    }
    pager.pan = pager.pan.min(most_pan);
    most_pan > 0
}

/// The margin stays put, and an arrow beside the page shows each side on which there is more.
fn row(
    buffer: &mut Buffer,
    area: Rect,
    row: &Row,
    pan: usize,
    marks: impl Iterator<Item = Range<usize>>,
    mark: Style,
) {
    let (margin, content) = row.line.spans.split_at(row.margin);
    let (left, _) = buffer.set_line(area.x, area.y, &margin.to_vec().into(), area.width);
    let room = usize::from(area.right() - left);
    let graphemes = content
        .iter()
        .flat_map(|span| span.content.graphemes(true).map(|grapheme| (grapheme, span.style)));
    let (mut marks, mut byte, mut column) = (marks.peekable(), 0, 0);
    for (grapheme, style) in graphemes {
        if column + grapheme.width() > pan + room {
            let x = area.right().min(buffer.area.right() - 1);
            buffer.set_string(x, area.y, "›", QUIET);
            break;
        }
        while marks.next_if(|bytes| bytes.end <= byte).is_some() {}
        let is_marked = marks.peek().is_some_and(|bytes| bytes.contains(&byte));
        if let Some(x) = column.checked_sub(pan) {
            let style = if is_marked { style.patch(mark) } else { style };
            buffer.set_string(left + x as u16, area.y, grapheme, style);
        }
        (byte, column) = (byte + grapheme.len(), column + grapheme.width());
    }
    if pan > 0 && column > 0 && area.x > 0 {
        buffer.set_string(area.x - 1, area.y, "‹", QUIET);
    }
}

fn footer(frame: &mut Frame, area: Rect, pager: &mut Pager, can_pan: bool) {
    let percent = Span::styled(format!(" {:>3}% ", pager.scroll.percent()), QUIET);
    let news = match &pager.mode {
        Mode::Typing(typed) => return prompt(frame, area, typed),
        Mode::Searching(_) => Span::styled(" Searching… ", QUIET),
        Mode::Told(news) => Span::styled(format!(" {news} "), FOUND),
        Mode::Reading | Mode::Help => {
            Span::styled(format!(" {} ", pager.title), SELECTED.patch(KEY))
        }
    };
    let status = Line::from(vec![news, percent]);
    let keys = [
        Some(("h", "help")),
        can_pan.then_some(("←→", "pan")),
        Some(if pager.pattern.is_some() { ("n N", "next, previous") } else { ("/", "search") }),
        Some(("q", "quit")),
    ];
    let room = area.width.saturating_sub(status.width().try_into().unwrap_or(u16::MAX));
    let keys = hints(&keys.into_iter().flatten().collect::<Vec<_>>(), room);
    if keys.width() <= usize::from(room) {
        frame.render_widget(keys.right_aligned(), area);
    }
    frame.render_widget(status, area);
}

/// Shows the end of what is too long.
fn prompt(frame: &mut Frame, area: Rect, typed: &str) {
    let line = Line::from(vec![Span::styled("/", KEY), Span::raw(typed), Span::raw(" ")]);
    let width = line.width().min(area.width.into()) as u16;
    frame.render_widget(line.right_aligned(), Rect { width, ..area });
    frame.set_cursor_position((width.saturating_sub(1), area.y));
}

fn help(frame: &mut Frame) {
    let line = |(keys, action)| {
        Line::from(vec![Span::styled(format!("{keys:20}"), KEY), Span::raw(action)])
    };
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(QUIET)
        .title(Span::styled(" Keys ", HEADING))
        .title_bottom(Line::from(" any key closes ").right_aligned())
        .padding(Padding::horizontal(1));
    let area = frame.area().centered(Constraint::Max(48), Constraint::Max(KEYS.len() as u16 + 2));
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(KEYS.map(line).to_vec()).block(block), area);
}
