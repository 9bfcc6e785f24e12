//! The team's recent events, newest first.

use nbs_actors::events::{Entry, Event};
use nbs_actors::status::State;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span, Text};

use super::{Facts, words};
use crate::dashboard::model::Filter;
use crate::dashboard::scroll::Scroll;
use crate::tui::text::{one_line, wrapped};
use crate::tui::theme;

/// All but the token counts, which the table adds up. A long one takes several rows.
pub fn draw(frame: &mut Frame, area: Rect, scroll: &mut Scroll, filter: &Filter, facts: &Facts) {
    let entries: Vec<_> = (facts.events.iter().rev())
        .filter(|entry| !matches!(entry.event, Event::Used { .. }))
        .filter(|entry| filter.text.is_empty() || filter.matches(&entry.event.to_string()))
        .collect();
    let rows_of = |entry: &Entry| {
        let time = time(entry, facts);
        let indent = " ".repeat(time.width());
        let width = area.width.saturating_sub(time.width() as u16);
        let mut rows = wrapped(&entry.event.to_string(), width, style(&entry.event));
        for (index, row) in rows.iter_mut().enumerate() {
            row.spans.insert(0, if index == 0 { time.clone() } else { indent.clone().into() });
        }
        rows
    };
    let mut rows = 0;
    let last_page = entries.iter().rev().take_while(|entry| {
        rows += rows_of(entry).len();
        rows <= usize::from(area.height)
    });
    let first = scroll.window(entries.len(), last_page.count().max(1)).start;
    let lines = entries[first..].iter().flat_map(|entry| rows_of(entry)).take(area.height.into());
    frame.render_widget(Text::from_iter(lines), area);
    if entries.is_empty() {
        frame.render_widget(Line::styled("No events.", theme::QUIET), area);
    }
}

/// A row each, without the routine.
pub fn draw_latest(frame: &mut Frame, area: Rect, facts: &Facts) {
    let notable = facts.events.iter().rev().filter(|entry| !is_routine(&entry.event));
    let lines = notable.take(area.height.into()).map(|entry| {
        let time = time(entry, facts);
        let room = usize::from(area.width).saturating_sub(time.width());
        let text = words::cut(&one_line(&entry.event.to_string()), room);
        Line::from_iter([time, Span::styled(text, style(&entry.event))])
    });
    frame.render_widget(Text::from_iter(lines), area);
}

fn time(entry: &Entry, facts: &Facts) -> Span<'static> {
    let time = entry.time.to_zoned_datetime(facts.now.time_zone().clone());
    let format = if time.date() == facts.now.date() { "%H:%M:%S  " } else { "%b %d %H:%M  " };
    Span::styled(time.strftime(format).to_string(), theme::QUIET)
}

fn is_routine(event: &Event) -> bool {
    match event {
        Event::State { state, .. } => state.is_healthy() || *state == State::Starting,
        Event::Used { .. }
        | Event::Message { .. }
        | Event::Worked { .. }
        | Event::Notified { .. }
        | Event::Delivered { .. }
        | Event::Conversation { .. } => true,
        _ => false,
    }
}

fn style(event: &Event) -> Style {
    match event {
        _ if is_routine(event) => theme::QUIET,
        Event::State { state, .. } => theme::state(*state),
        Event::GaveUp { .. } | Event::Stalled { .. } | Event::Attention { .. } => theme::TROUBLE,
        Event::Exited { .. }
        | Event::Restarting { .. }
        | Event::Paused
        | Event::Recovered { .. } => Style::new().fg(theme::AMBER),
        _ => Style::new(),
    }
}
