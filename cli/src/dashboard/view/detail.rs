//! One agent: the card below the list, and its screen.

use ansi_to_tui::IntoText;
use nbs_actors::status::{AgentStatus, TeamStatus};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Padding, Paragraph};

use super::{Facts, rule, under, words};
use crate::dashboard::output::Output;
use crate::team::table::{abbreviated, place};
use crate::tui::text::{age, one_line, wrapped};
use crate::tui::theme;

/// What a row of the table has no room for, the most pressing first.
pub fn card(
    frame: &mut Frame,
    area: Rect,
    agent: &AgentStatus,
    status: &TeamStatus,
    facts: &Facts,
) {
    let area = under(frame, area, rule(heading(agent)));
    let mut lines = reason(agent, area.width);
    let claims = status.claims.iter().filter(|claim| {
        claim.holder == agent.name && claim.team.as_ref().is_none_or(|team| *team == status.team)
    });
    let orphans = status.orphans.iter().filter(|orphan| orphan.agent == agent.name);
    let exit = agent.last_exit.as_ref();
    for (label, text) in [
        ("Printed", exit.and_then(|exit| exit.output.last().cloned())),
        ("Task", words::tasks(agent, status)),
        ("Process", Some(process(agent))),
        ("Posted", words::last_post(agent, facts)),
        ("Orphans", orphans.map(|it| format!("{} {}", it.pid, it.command)).reduce(listed)),
        ("Claims", claims.map(|claim| claim.path.clone()).reduce(listed)),
        ("Last end", exit.map(|it| format!("it {}, {}", it.ending, age(it.time)))),
    ] {
        let Some(text) = text else { continue };
        let label = Span::styled(format!("{label:10}"), theme::QUIET);
        let text = words::cut(&one_line(&text), usize::from(area.width).saturating_sub(10));
        lines.push(Line::from_iter([label, text.into()]));
    }
    frame.render_widget(Text::from(lines), area);
}

pub fn draw(frame: &mut Frame, area: Rect, output: &mut Output, agent: &AgentStatus) {
    let mut notes = reason(agent, area.width);
    if let (Some(Err(cause)), true) = (&output.sight, output.is_following()) {
        let text = format!("Waiting for its screen: {cause}");
        notes.extend(wrapped(&text, area.width, theme::TROUBLE));
    }
    let block = rule(heading(agent)).padding(Padding::ZERO);
    let note_rows = Length(notes.len().min(usize::from(area.height / 4)) as u16);
    let [above, screen] = Layout::vertical([note_rows, Fill(1)]).areas(block.inner(area));

    let window = output.window(screen.height.into());
    let text = Text::from_iter(output.rows()[window.clone()].iter().map(|row| coloured(row)));
    let excess = text.width().saturating_sub(screen.width.into());
    let pan = output.pan(excess);
    let mode = match (output.is_following(), output.rows().len()) {
        (true, _) => Span::styled(" following ", theme::GREEN),
        (false, count) => {
            Span::styled(format!(" held · line {}/{count} ", window.end), theme::AMBER)
        }
    };
    let sides = [(pan > 0, " ← more "), (pan < excess, " more → ")];
    let sides = sides.into_iter().filter(|side| side.0).map(|it| Span::styled(it.1, theme::QUIET));
    frame.render_widget(block.title(Line::from_iter(sides.chain([mode])).right_aligned()), area);
    frame.render_widget(Text::from(notes), above);
    if output.rows().is_empty() && matches!(output.sight, Some(Ok(_))) {
        frame.render_widget(Line::styled(" Its screen is blank.", theme::QUIET), screen);
    }
    frame.render_widget(Paragraph::new(text).scroll((0, pan as u16)), screen);
}

fn heading(agent: &AgentStatus) -> Line<'static> {
    Line::from_iter([" ".into(), words::name(agent), "  ".into(), words::state(agent), " ".into()])
}

fn reason(agent: &AgentStatus, width: u16) -> Vec<Line<'static>> {
    wrapped(agent.reason.as_deref().unwrap_or_default(), width, words::state_style(agent))
}

fn process(agent: &AgentStatus) -> String {
    let count = |count: u64, what| (count > 0).then(|| format!("{what} {}", abbreviated(count)));
    let facts = [
        agent.pid.map(|pid| format!("pid {pid}")),
        count(agent.restarts.into(), "restarts"),
        count(agent.tokens.charged(), "tokens"),
        count(agent.unread, "unread"),
    ];
    facts.into_iter().flatten().fold(agent.backend.clone() + &place(agent), listed)
}

fn listed(list: String, item: String) -> String {
    format!("{list}, {item}")
}

/// Only styles are taken from a row's control sequences, and ratatui draws no control character.
fn coloured(row: &str) -> Line<'static> {
    let lines = row.into_text().map(|text| text.lines).unwrap_or_default();
    lines.into_iter().next().unwrap_or_default()
}
