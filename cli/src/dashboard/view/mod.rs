//! Drawing. It changes the model only to say how much fits.

mod chrome;
mod detail;
mod dialog;
mod events;
mod roster;
mod words;

use std::collections::{HashMap, VecDeque};

use jiff::ZonedDateTime;
use nbs_actors::events::Entry;
use nbs_actors::home::TeamId;
use nbs_actors::status::TeamStatus;
use nbs_store::chat::Message;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Color;
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, Borders, Padding};

use super::model::{Model, Tab};
use crate::tui::theme;
use crate::tui::watch::Link;

/// A window with fewer rows gives them all to the list.
const ROOMY: u16 = 14;
const CARD_ROWS: u16 = 5;
/// A heading and two events.
const FEWEST_EVENT_ROWS: u16 = 3;

/// All that is shown besides the model.
pub struct Facts<'a> {
    pub id: &'a TeamId,
    pub link: &'a Link,
    pub status: Option<&'a TeamStatus>,
    pub events: &'a VecDeque<Entry>,
    /// By sender.
    pub last_posts: &'a HashMap<String, Message>,
    pub progress: Option<String>,
    pub now: ZonedDateTime,
}

pub(super) fn draw(frame: &mut Frame, model: &mut Model, facts: &Facts) {
    let area = frame.area();
    let banner = chrome::banner(facts, area.width);
    let notice = chrome::notice(model, facts, area.width);
    let rows = |lines: &[Line]| Length((lines.len() as u16).min(area.height / 4));
    let edge = Length((area.height > 3).into());
    let [title, above, body, below, footer] =
        Layout::vertical([edge, rows(&banner), Fill(1), rows(&notice), edge]).areas(area);
    chrome::title(frame, title, facts);
    frame.render_widget(Text::from(banner), above);
    frame.render_widget(Text::from(notice), below);

    let agent = facts.status.and_then(|status| model.agent(status));
    match (&mut model.output, agent) {
        (Some(output), Some(agent)) => detail::draw(frame, body, output, agent),
        _ => overview(frame, body, model, facts),
    }
    if let Some(dialog) = &mut model.dialog {
        dialog::draw(frame, body, dialog, facts);
    }
    chrome::footer(frame, footer, model, facts);
}

fn overview(frame: &mut Frame, across: Rect, model: &mut Model, facts: &Facts) {
    let tabs = rule(chrome::tabs(model)).title(chrome::position(model, facts).right_aligned());
    let area = under(frame, across, tabs);
    let Some(status) = facts.status.filter(|_| model.tab != Tab::Events) else {
        return events::draw(frame, area, &mut model.events, &model.filter, facts);
    };
    let card_rows = if frame.area().height < ROOMY { 0 } else { CARD_ROWS };
    let wanted = roster::height(model, status).saturating_add(1);
    let event_rows = match area.height.saturating_sub(wanted.saturating_add(card_rows)) {
        spare @ FEWEST_EVENT_ROWS.. => spare,
        _ => 0,
    };
    let [list, card, recent] =
        Layout::vertical([Fill(1), Length(card_rows), Length(event_rows)]).areas(area);
    let [card, recent] =
        [card, recent].map(|part| Rect { x: across.x, width: across.width, ..part });
    roster::draw(frame, list, model, status, facts);
    if let Some(agent) = model.agent(status) {
        detail::card(frame, card, agent, status, facts);
    }
    let recent = under(frame, recent, rule(Line::styled(" Recent events ", theme::QUIET)));
    events::draw_latest(frame, recent, facts);
}

/// A line across with a title on it, and margins below.
pub fn rule(title: Line<'_>) -> Block<'_> {
    let block = Block::new().borders(Borders::TOP).border_style(theme::QUIET);
    block.title_style(Color::Reset).title(title).padding(Padding::horizontal(1))
}

/// Draws the block, if that leaves any room, and returns the room.
pub fn under(frame: &mut Frame, area: Rect, block: Block) -> Rect {
    let inner = block.inner(area);
    if inner.is_empty() {
        return area;
    }
    frame.render_widget(block, area);
    inner
}
