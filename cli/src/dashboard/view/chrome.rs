//! What surrounds every view: the title, the banner, the tabs, the notice and the keys.

use nbs_actors::status::{AgentStatus, State, TeamStatus};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::{Facts, dialog, words};
use crate::dashboard::model::{Model, Tab, is_startable};
use crate::team::table::abbreviated;
use crate::tui::text::{hints, one_line, wrapped};
use crate::tui::theme;
use crate::tui::watch::Link;

/// The worst first, since the title is cut at its end.
const STATES: [State; 9] = {
    use State::*;
    [Blocked, Failed, Unknown, Stopped, Waiting, Starting, Working, Running, Idle]
};

pub fn title(frame: &mut Frame, area: Rect, facts: &Facts) {
    let mut left = Line::from(format!(" {} ", one_line(&facts.id.name)).bold());
    left.extend(facts.status.into_iter().flat_map(census));
    let room = usize::from(area.width).saturating_sub(left.width() + 1);
    let mut extras: Vec<_> = facts.status.into_iter().flat_map(totals).collect();
    extras.insert(0, one_line(&facts.id.root.to_string_lossy()));
    extras.push(facts.now.strftime("%H:%M ").to_string());
    let right =
        (0..extras.len()).map(|dropped| Span::styled(extras[dropped..].join(" · "), theme::QUIET));
    if let Some(right) = right.into_iter().find(|line| line.width() <= room) {
        frame.render_widget(right.into_right_aligned_line(), area);
    }
    frame.render_widget(left, area);
}

/// What is out of the ordinary about the whole team.
pub fn banner(facts: &Facts, width: u16) -> Vec<Line<'static>> {
    let amber = Style::new().fg(theme::AMBER).bold();
    let (text, style) = match (facts.link, facts.status.and_then(|it| it.pause_reason.as_ref())) {
        (Link::Up, None) => return Vec::new(),
        (Link::Up, Some(reason)) => (format!("On hold: {reason}. Press p to resume."), amber),
        (Link::Connecting, _) => ("Connecting…".into(), theme::QUIET),
        (Link::Down | Link::NeverUp, _) => {
            ("The team is down. `nbs-team up` starts it.".into(), amber)
        }
        (Link::Reconnecting(cause), _) => (format!("Reconnecting: {cause}"), theme::TROUBLE.bold()),
    };
    indented(&text, width, style)
}

pub fn notice(model: &Model, facts: &Facts, width: u16) -> Vec<Line<'static>> {
    match (&model.notice, &facts.progress) {
        (Some(Err(text)), _) => indented(&format!("error: {text}"), width, theme::TROUBLE),
        (_, Some(text)) => indented(text, width, Style::new().fg(theme::AMBER)),
        (Some(Ok(text)), None) => indented(text, width, Style::new().fg(theme::GREEN)),
        (None, None) => Vec::new(),
    }
}

pub fn tabs(model: &Model) -> Line<'static> {
    let tab = |(index, label)| {
        let is_open = Tab::ALL[index] == model.tab;
        let style = if is_open { theme::KEY.reversed() } else { theme::QUIET };
        Span::styled(format!(" {} {label} ", index + 1), style)
    };
    Line::from_iter(["Agents", "Tree", "Events"].into_iter().enumerate().map(tab))
}

/// The filter, and the selection's place among the agents.
pub fn position(model: &Model, facts: &Facts) -> Line<'static> {
    let mut line = Line::default();
    if !model.filter.text.is_empty() {
        line.push_span(Span::styled(format!(" /{} ", one_line(&model.filter.text)), theme::KEY));
    }
    if let Some(status) = facts.status.filter(|_| model.tab != Tab::Events) {
        let listed = model.listed(status);
        let place = model.position_in(&listed).map_or(0, |index| index + 1);
        line.push_span(Span::styled(format!(" {place}/{} ", listed.len()), theme::QUIET));
    }
    line
}

pub fn footer(frame: &mut Frame, area: Rect, model: &Model, facts: &Facts) {
    if model.filter.is_being_typed {
        let mut line = Line::from(format!(" Filter: {}", one_line(&model.filter.text)));
        let used = area.width.saturating_sub(1).min(line.width().try_into().unwrap_or(u16::MAX));
        line.push_span("  ");
        line.extend(hints(&[("Enter", "keep"), ("Esc", "clear")], area.width - used).spans);
        frame.set_cursor_position((used, area.y));
        return frame.render_widget(line, area);
    }
    let keys = match &model.dialog {
        Some(open) => dialog::keys(&open.question, facts),
        None => keys(model, facts.status),
    };
    // Help and the way out are the last to go.
    let (optional, kept) = keys.split_at(keys.len().saturating_sub(2));
    let line = |count| hints(&[&optional[..count], kept].concat(), u16::MAX);
    let fitting =
        (0..=optional.len()).rev().map(line).find(|it| it.width() <= usize::from(area.width));
    frame.render_widget(fitting.unwrap_or_else(|| hints(kept, area.width)), area);
}

fn keys(model: &Model, status: Option<&TeamStatus>) -> Vec<(&'static str, &'static str)> {
    let agent = status.and_then(|status| model.agent(status));
    let mut keys = Vec::new();
    keys.extend(agent.filter(|agent| agent.state == State::Blocked).map(|_| ("A", "approve")));
    match &model.output {
        Some(output) if output.is_following() => keys.extend([("↑↓", "scroll"), ("f", "hold")]),
        Some(_) => keys.extend([("↑↓", "scroll"), ("f", "follow")]),
        None if agent.is_some() => keys.push(("Enter", "screen")),
        None => keys.push(("↑↓", "scroll")),
    }
    if let Some(agent) = agent {
        let stop = ("s", if is_startable(agent) { "start" } else { "stop" });
        keys.extend([("a", "attach"), ("K", "kick"), stop]);
    }
    keys.extend(status.map(|status| ("p", if status.paused { "resume" } else { "pause" })));
    match model.output {
        Some(_) => keys.extend([("←→", "pan"), ("?", "help"), ("q", "back")]),
        None => {
            keys.push(("/", "filter"));
            keys.extend(agent.map(|_| ("n", "next unwell")));
            keys.extend([("Tab", "view"), ("?", "help"), ("q", "quit")]);
        }
    }
    keys
}

/// How many agents are in each state.
fn census(status: &TeamStatus) -> impl Iterator<Item = Span<'static>> {
    STATES.into_iter().filter_map(|state| {
        let agents: Vec<&AgentStatus> =
            status.agents.iter().filter(|it| it.state == state).collect();
        let text = format!(" {} {} {state} ", theme::glyph(state), agents.len());
        Some(Span::styled(text, words::state_style(agents.first()?)))
    })
}

fn totals(status: &TeamStatus) -> impl Iterator<Item = String> {
    let tokens: u64 = status.agents.iter().map(|agent| agent.tokens.charged()).sum();
    let tasks = &status.tasks;
    let all = tasks.open + tasks.blocked + tasks.claimed + tasks.done;
    let tasks = (all > 0).then(|| format!("{}/{all} tasks done", tasks.done));
    tasks.into_iter().chain((tokens > 0).then(|| format!("{} tokens", abbreviated(tokens))))
}

fn indented(text: &str, width: u16, style: Style) -> Vec<Line<'static>> {
    let mut lines = wrapped(text, width.saturating_sub(2), style);
    lines.iter_mut().for_each(|line| line.spans.insert(0, " ".into()));
    lines
}
