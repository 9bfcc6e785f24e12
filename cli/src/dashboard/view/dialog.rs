//! A box over the view: the help, a confirmation, or an agent's request.

use nbs_actors::status::{AgentStatus, State};
use ratatui::Frame;
use ratatui::layout::Constraint::Length;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, BorderType, Clear, Padding};

use super::{Facts, under};
use crate::dashboard::model::{Dialog, Question};
use crate::team::oversight::excerpt;
use crate::tui::text::{hints, one_line, wrapped};
use crate::tui::theme;

/// The border and the padding, on both sides.
const FRAME_COLUMNS: u16 = 4;

const HELP: [(&str, &str); 16] = [
    ("↑ ↓  k j", "Select an agent, or scroll"),
    ("PgUp PgDn", "The same, by a page"),
    ("Home End  g G", "To the first or the last"),
    ("1 2 3  Tab", "Agents, supervision tree, events"),
    ("/", "Filter by name or status, or by an event's text"),
    ("n", "Go to the next agent that is unwell"),
    ("Enter", "Watch the agent's screen"),
    ("f", "There: hold it still, or follow it again"),
    ("← →  h l", "There: pan"),
    ("a", "Attach, to type to it; Ctrl-] returns"),
    ("A", "Read its request, then approve or deny"),
    ("K", "Kick: restart it"),
    ("s", "Stop it, or start it"),
    ("p", "Pause the team, or resume it"),
    ("r", "Reload"),
    ("q  Esc", "Go back, or leave; the team runs on"),
];

pub fn draw(frame: &mut Frame, area: Rect, dialog: &mut Dialog, facts: &Facts) {
    let widest = if matches!(dialog.question, Question::Request { .. }) { 130 } else { 68 };
    let width = area.width.min(widest);
    let room = width.saturating_sub(FRAME_COLUMNS);
    let plain = |text: &str| wrapped(text, room, Style::new());
    // `essential` counts the rows that must be seen before a yes.
    let (title, lines, essential) = match &dialog.question {
        Question::Help => {
            let line = |(key, action)| {
                Line::from_iter([Span::styled(format!("{key:15}"), theme::KEY), Span::from(action)])
            };
            ("Keys".into(), HELP.map(line).into(), 0)
        }
        Question::Kick(name) => {
            let sequel = match converses(name, facts) {
                true => "It restarts with its conversation. F gives it a new one instead.",
                false => "It restarts at once.",
            };
            (format!("Kick {name}?"), plain(&format!("{}{sequel}", loss(name, facts))), 0)
        }
        Question::Stop(name) => {
            let text = format!("{}It stays down until it is started.", loss(name, facts));
            (format!("Stop {name}?"), plain(&text), 0)
        }
        Question::Request { agent, request, screen, .. } => {
            let mut lines = wrapped(request, room, theme::HEADING);
            let essential = lines.len();
            lines.extend(wrapped(
                &format!("\nIts screen:\n{}", excerpt(screen)),
                room,
                theme::QUIET,
            ));
            (format!("{agent} asks permission"), lines, essential)
        }
    };
    let height = lines.len().saturating_add(2).min(area.height.into()) as u16;
    let outer = area.centered(Length(width), Length(height));
    let colour = if matches!(dialog.question, Question::Help) { theme::BLUE } else { theme::AMBER };
    let mut block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(colour)
        .padding(Padding::horizontal(1))
        .title(format!(" {} ", one_line(&title)).bold().fg(Color::Reset));
    let window = dialog.scroll.window(lines.len(), block.inner(outer).height.into());
    if let Question::Request { is_read, .. } = &mut dialog.question {
        *is_read |= window.end >= essential && !block.inner(outer).is_empty();
    }
    if window.end < lines.len() {
        block = block.title_bottom(Line::from(" ↓ more ").right_aligned());
    }
    block = block.title_bottom(hints(&keys(&dialog.question, facts), room.saturating_sub(8)));

    frame.buffer_mut().set_style(area, theme::QUIET.bg(Color::Reset).not_bold().not_reversed());
    frame.render_widget(Clear, Rect { x: area.x, width: area.width, ..outer });
    let inner = under(frame, outer, block);
    let shown = lines.into_iter().skip(window.start).take(inner.height.into());
    frame.render_widget(Text::from_iter(shown), inner);
}

pub fn keys(question: &Question, facts: &Facts) -> Vec<(&'static str, &'static str)> {
    match question {
        Question::Help => vec![("Esc", "close")],
        Question::Kick(name) if converses(name, facts) => {
            vec![("y", "kick"), ("F", "kick and forget"), ("n", "cancel")]
        }
        Question::Kick(_) => vec![("y", "kick"), ("n", "cancel")],
        Question::Stop(_) => vec![("y", "stop"), ("n", "cancel")],
        Question::Request { is_read, .. } => {
            let first =
                if *is_read { ("y", "approve once") } else { ("↓", "read on to approve") };
            vec![first, ("d", "deny"), ("Esc", "leave it open")]
        }
    }
}

fn loss(name: &str, facts: &Facts) -> &'static str {
    match agent(name, facts) {
        Some(AgentStatus { pid: None, .. }) | None => "",
        Some(AgentStatus { state: State::Working, .. }) => {
            "It is in the middle of a turn. That is cut short, and all that it has started is ended.\n"
        }
        Some(_) => "Its process is ended, with all that it has started.\n",
    }
}

fn converses(name: &str, facts: &Facts) -> bool {
    agent(name, facts).is_some_and(|agent| agent.conversation.is_some())
}

fn agent<'a>(name: &str, facts: &Facts<'a>) -> Option<&'a AgentStatus> {
    facts.status?.agents.iter().find(|agent| agent.name == name)
}
