//! The agents, as a table or as their supervision tree.

use nbs_actors::status::{AgentStatus, Branch, State, TeamStatus};
use ratatui::Frame;
use ratatui::layout::{Alignment, Constraint, Margin, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Row, Table};

use super::{Facts, words};
use crate::dashboard::model::{Model, Tab};
use crate::team::table::{abbreviated, outline, parts, place, strategy_name};
use crate::tui::text::{age, one_line};
use crate::tui::theme;

/// A cursor that is further behind than this is red.
const FAR_BEHIND: u64 = 10;
const WIDEST_NAME: u16 = 24;
const NARROWEST_ACTIVITY: u16 = 12;
const GAP: u16 = 2;
/// From this width on, tasks have a column of their own.
const WIDE: u16 = 120;

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Agent,
    Status,
    Sidecar,
    Cursor,
    LastPost,
    Restarts,
    Tokens,
    Task,
    Activity,
}

/// The rows that it would like.
pub fn height(model: &Model, status: &TeamStatus) -> u16 {
    let rows = match model.tab {
        Tab::Tree => outline(&status.tree, ["", ""]).len(),
        _ => status.agents.len() + 1,
    };
    rows.try_into().unwrap_or(u16::MAX)
}

pub fn draw(frame: &mut Frame, area: Rect, model: &mut Model, status: &TeamStatus, facts: &Facts) {
    let agents = model.listed(status);
    let Some(selected) = model.position_in(&agents) else {
        let text = if status.agents.is_empty() {
            "The team has no agents."
        } else {
            "No agent matches. Esc clears the filter."
        };
        return frame.render_widget(Line::styled(text, theme::QUIET), area);
    };
    let row = match model.tab {
        Tab::Tree => tree(frame, area, model, status),
        _ => {
            let heading = usize::from(area.height > 1);
            let height = usize::from(area.height) - heading;
            let window = model.list.window_on(selected, agents.len(), height);
            let row = heading + selected - window.start;
            table(frame, area, &agents[window], status, facts);
            row
        }
    };
    let bar = Rect { y: area.y + row as u16, height: 1, ..area }.outer(Margin::new(1, 0));
    frame.buffer_mut().set_style(bar, theme::SELECTED.fg(Color::Reset));
}

fn table(
    frame: &mut Frame,
    area: Rect,
    agents: &[&AgentStatus],
    status: &TeamStatus,
    facts: &Facts,
) {
    let columns = layout(area.width, status);
    let has_tasks = columns.iter().any(|(column, _)| *column == Column::Task);
    let rows = agents.iter().map(|agent| {
        Row::new(columns.iter().map(|&(column, width)| {
            let Span { content, style } = column.cell(agent, has_tasks, status, facts);
            Line::styled(words::cut(&content, width.into()), style).alignment(column.alignment())
        }))
    });
    let widths = columns.iter().map(|(_, width)| Constraint::Length(*width));
    let mut table = Table::new(rows, widths).column_spacing(GAP);
    if area.height > 1 {
        let headings =
            columns.iter().map(|(it, _)| Line::from(it.heading()).alignment(it.alignment()));
        table = table.header(Row::new(headings).style(theme::QUIET));
    }
    frame.render_widget(table, area);
}

/// The columns that fit, with their widths. The card has what is left out.
fn layout(width: u16, status: &TeamStatus) -> Vec<(Column, u16)> {
    use Column::*;
    let longest = status.agents.iter().map(|agent| agent.name.len()).max().unwrap_or(0);
    let name = longest.clamp(Agent.heading().len(), WIDEST_NAME.into()) as u16;
    let mut columns = vec![(Agent, name.min(width / 2)), (Status, 10)];
    let used = |columns: &[(Column, u16)]| columns.iter().map(|it| it.1 + GAP).sum::<u16>();
    let task = if status.tasks.held.is_empty() || width < WIDE { 0 } else { width / 5 };
    for column in
        [(Cursor, 9), (Sidecar, 7), (LastPost, 9), (Restarts, 8), (Tokens, 6), (Task, task)]
    {
        let is_blank = column.1 == 0
            || (column.0 == Tokens && status.agents.iter().all(|agent| !is_assistant(agent)));
        if !is_blank && used(&columns) + column.1 + GAP + NARROWEST_ACTIVITY <= width {
            columns.push(column);
        }
    }
    let rest = width.saturating_sub(used(&columns));
    columns.extend((rest >= NARROWEST_ACTIVITY).then_some((Activity, rest)));
    columns.sort_by_key(|(column, _)| *column as u8);
    columns
}

impl Column {
    fn heading(self) -> &'static str {
        match self {
            Self::Agent => "AGENT",
            Self::Status => "STATUS",
            Self::Sidecar => "SIDECAR",
            Self::Cursor => "CURSOR",
            Self::LastPost => "LAST POST",
            Self::Restarts => "RESTARTS",
            Self::Tokens => "TOKENS",
            Self::Task => "TASK",
            Self::Activity => "ACTIVITY",
        }
    }

    fn alignment(self) -> Alignment {
        match self {
            Self::Restarts | Self::Tokens => Alignment::Right,
            _ => Alignment::Left,
        }
    }

    fn cell(
        self,
        agent: &AgentStatus,
        has_tasks: bool,
        status: &TeamStatus,
        facts: &Facts,
    ) -> Span<'static> {
        let quiet = |text| Span::styled(text, theme::QUIET);
        let amber = Style::new().fg(theme::AMBER);
        let cell = match self {
            Self::Agent => Some(words::name(agent)),
            Self::Status => Some(words::state(agent)),
            Self::Sidecar => Some(match agent.sidecar.state {
                State::Unknown => Span::styled("unknown", amber),
                state if state.is_healthy() => quiet("ok"),
                _ => Span::styled("missing", theme::TROUBLE),
            }),
            Self::Cursor => Some(cursor(agent, facts)),
            Self::LastPost => {
                (facts.last_posts.get(&agent.name)).and_then(|post| Some(age(post.time?).into()))
            }
            Self::Restarts => Some(match agent.restarts {
                0 => quiet("0"),
                count => Span::styled(count.to_string(), amber),
            }),
            Self::Tokens => is_assistant(agent).then(|| abbreviated(agent.tokens.charged()).into()),
            Self::Task => words::tasks(agent, status).map(Span::from),
            Self::Activity => (agent.reason.as_ref())
                .map(|reason| Span::styled(one_line(reason), words::state_style(agent)))
                .or_else(|| words::tasks(agent, status).filter(|_| !has_tasks).map(Span::from))
                .or_else(|| Some(Span::styled(words::last_post(agent, facts)?, theme::QUIET))),
        };
        cell.unwrap_or(quiet("-"))
    }
}

fn cursor(agent: &AgentStatus, facts: &Facts) -> Span<'static> {
    // A server or a watcher takes no part in the chat, and being behind is no fault in it.
    let takes_part = is_assistant(agent) || facts.last_posts.contains_key(&agent.name);
    let text = match agent.unread {
        0 => "ok".into(),
        count @ ..100 => format!("{count} behind"),
        count => format!("-{}", abbreviated(count)),
    };
    match agent.unread {
        1..=FAR_BEHIND if takes_part => Span::styled(text, theme::AMBER),
        1.. if takes_part => Span::styled(text, theme::TROUBLE),
        _ => Span::styled(text, theme::QUIET),
    }
}

fn is_assistant(agent: &AgentStatus) -> bool {
    agent.backend != "command"
}

/// Returns the row that the selection is on.
fn tree(frame: &mut Frame, area: Rect, model: &mut Model, status: &TeamStatus) -> usize {
    let rows = outline(&status.tree, ["", ""]);
    let agent_named = |name: &str| status.agents.iter().find(|agent| agent.name == name);
    let is_selected = |branch: &Branch| matches!(branch, Branch::Agent(it) if Some(it) == model.selected.as_ref());
    let selected = rows.iter().position(|(_, branch)| is_selected(branch)).unwrap_or(0);
    // A group's own row cannot be selected, so it comes into view with its first agent.
    let heads =
        rows[..selected].iter().rev().take_while(|row| matches!(row.1, Branch::Group { .. }));
    model.list.window_on(selected - heads.count(), rows.len(), area.height.into());
    let window = model.list.window_on(selected, rows.len(), area.height.into());

    let reach = |(lead, branch): &(String, &Branch)| {
        let (Branch::Agent(name) | Branch::Group { name, .. }) = branch;
        lead.chars().count() + name.len()
    };
    let widest = rows.iter().map(reach).max().unwrap_or(0).min(usize::from(area.width / 2));
    let lines = rows[window.clone()].iter().map(|row| {
        let gap = Span::from(" ".repeat(widest.saturating_sub(reach(row)) + 2));
        let mut line = Line::from(Span::styled(row.0.clone(), theme::QUIET));
        match row.1 {
            Branch::Group { name, strategy, .. } => {
                let strategy = Span::styled(strategy_name(*strategy), theme::PURPLE);
                line.extend([one_line(name).bold(), gap, strategy]);
            }
            Branch::Agent(name) => {
                let Some(agent) = agent_named(name) else { return line };
                let Span { content, style } = words::state(agent);
                line.extend([
                    words::name(agent),
                    gap,
                    Span::styled(format!("{content:12}"), style),
                ]);
                let room = usize::from(area.width).saturating_sub(line.width());
                let about = words::cut(&one_line(&(parts(agent) + &place(agent))), room);
                line.push_span(Span::styled(about, theme::QUIET));
                if !model.filter.admits(agent) {
                    line.spans.iter_mut().for_each(|span| span.style = theme::QUIET);
                }
            }
        }
        line
    });
    frame.render_widget(Text::from_iter(lines), area);
    selected - window.start
}
