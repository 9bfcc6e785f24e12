//! Short texts that several views share.

use nbs_actors::status::{AgentStatus, State, TeamStatus};
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::Facts;
use crate::markdown::as_drawn;
use crate::tui::text::one_line;
use crate::tui::theme;

/// More of a post than this fits on no row.
const POST_BYTES: usize = 1000;

pub fn name(agent: &AgentStatus) -> Span<'static> {
    Span::styled(one_line(&agent.name), theme::handle(&agent.name))
}

pub fn state(agent: &AgentStatus) -> Span<'static> {
    Span::styled(format!("{} {}", theme::glyph(agent.state), agent.state), state_style(agent))
}

/// A dead agent is red, whatever it waits for.
pub fn state_style(agent: &AgentStatus) -> Style {
    match (agent.state, agent.pid) {
        (State::Stopped | State::Waiting, None) => theme::TROUBLE,
        (state, _) => theme::state(state),
    }
}

pub fn tasks(agent: &AgentStatus, status: &TeamStatus) -> Option<String> {
    let held = status.tasks.held.iter().filter(|task| {
        task.holder == agent.name && task.team.as_ref().is_none_or(|team| *team == status.team)
    });
    let titles: Vec<_> = held.map(|task| format!("#{} {}", task.id, task.title)).collect();
    (!titles.is_empty()).then(|| one_line(&titles.join(", ")))
}

pub fn last_post(agent: &AgentStatus, facts: &Facts) -> Option<String> {
    let text = &facts.last_posts.get(&agent.name)?.text;
    Some(one_line(&String::from_utf8_lossy(&text[..text.len().min(POST_BYTES)])))
}

/// With an ellipsis in place of what does not fit, and right-to-left text in its order.
pub fn cut(text: &str, width: usize) -> String {
    match (text.width() <= width, width) {
        (true, _) => as_drawn(text),
        (false, 0) => String::new(),
        (false, _) => as_drawn(&format!("{}…", &text[..fitting(text, width - 1)])),
    }
}

/// The length of the longest start that fits.
fn fitting(text: &str, width: usize) -> usize {
    let mut used = 0;
    let mut graphemes = text.grapheme_indices(true);
    let overflow = graphemes.find(|(_, grapheme)| {
        used += grapheme.width();
        used > width
    });
    overflow.map_or(text.len(), |(start, _)| start)
}
