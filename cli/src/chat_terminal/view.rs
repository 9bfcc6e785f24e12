//! One frame: the transcript, a titled rule, the agents, the draft and a line of hints.

use std::time::Instant;

use nbs_actors::status::{AgentStatus, State};
use nbs_store::chat::{Chat, Handle};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span, Text};

use super::entry::Typesetter;
use super::seat::Pending;
use super::slash::{self, Names};
use super::transcript::Transcript;
use crate::tui::editor::Editor;
use crate::tui::text::{hints, one_line};
use crate::tui::theme;
use crate::tui::watch::{Link, TeamWatch};

const NOTICE: Style = Style::new().fg(theme::AMBER).bold();

pub struct Scene<'a> {
    pub chat: &'a Chat,
    pub handle: &'a Handle,
    pub watch: Option<&'a TeamWatch>,
    pub transcript: &'a mut Transcript,
    pub setter: &'a mut Typesetter,
    pub editor: &'a mut Editor,
    pub names: &'a Names,
    pub pending: Option<&'a Pending>,
    pub progress: Option<String>,
    pub fault: Option<&'a str>,
}

impl Scene<'_> {
    /// Returns the height of the transcript.
    pub fn draw(&mut self, frame: &mut Frame) -> u16 {
        let Rect { width, height, .. } = frame.area();
        let mut prompt =
            Span::styled(format!("{}> ", self.handle), theme::handle(self.handle.as_str()));
        if prompt.width() > usize::from(width / 3) {
            prompt.content = "> ".into();
        }
        let indent = (prompt.width() as u16).min(width);
        let draft_rows = self.editor.fit(width - indent).min((height / 3).max(1).into()) as u16;
        let agents = self.watch.and_then(TeamWatch::status).map(|it| roster(&it.agents, width));
        // A small window gives up the agents first, and then the rule and the hints.
        let row_from = |least: u16| Constraint::Length((height >= least).into());
        let [posts, rule, team, draft, footer] = Layout::vertical([
            Constraint::Fill(1),
            row_from(5),
            row_from(if agents.is_some() { 7 } else { u16::MAX }),
            Constraint::Length(draft_rows),
            row_from(3),
        ])
        .areas(frame.area());

        self.draw_posts(frame, posts);
        self.draw_rule(frame, rule);
        frame.render_widget(agents.unwrap_or_default(), team);
        frame.render_widget(prompt, draft);
        self.editor.render(frame, Rect { x: indent, width: width - indent, ..draft });
        frame.render_widget(self.footer(width), footer);
        posts.height
    }

    fn draw_posts(&mut self, frame: &mut Frame, area: Rect) {
        if std::mem::replace(&mut self.setter.width, area.width) != area.width {
            self.transcript.restyle();
        }
        let mut rows = self.transcript.view(area.height.into(), self.setter);
        if rows.is_empty() {
            let text = match self.transcript.lens().describe() {
                Some(lens) => format!("There is no message {}.", one_line(&lens)),
                None => "Nobody has posted yet. @name calls on one agent, and @team on all.".into(),
            };
            rows.push(Line::styled(text, theme::QUIET));
        }
        let height = area.height.min(rows.len() as u16);
        frame.render_widget(Text::from(rows), Rect { y: area.bottom() - height, height, ..area });
    }

    fn draw_rule(&self, frame: &mut Frame, area: Rect) {
        let name = self.chat.path().file_stem().unwrap_or_default().to_string_lossy();
        let status = self.watch.and_then(TeamWatch::status);
        let condition = match self.watch.map(TeamWatch::link) {
            Some(Link::Down) => Some("down: /resume starts it".into()),
            Some(Link::Reconnecting(_)) => Some("waiting for the runtime".into()),
            Some(Link::Up) => status.and_then(|status| status.pause_reason.clone()),
            Some(Link::Connecting) => None,
            Some(Link::NeverUp) | None => Some("no team".into()),
        };
        let notices = [
            condition,
            status.filter(|it| it.manual_restarts).map(|_| "automatic restarts off".into()),
            self.transcript.lens().describe().map(|lens| format!("only {lens}")),
        ];
        let mut title = vec![Span::styled("─ ", theme::QUIET)];
        title.push(Span::styled(one_line(&name), theme::HEADING));
        for notice in notices.iter().flatten() {
            title.extend([
                Span::styled(" · ", theme::QUIET),
                Span::styled(one_line(notice), NOTICE),
            ]);
        }
        title.push(Span::styled(format!(" {}", "─".repeat(area.width.into())), theme::QUIET));
        frame.render_widget(Line::from(title), area);

        let below = self.transcript.missed().map(|missed| match missed {
            0 => " ↓ more ".into(),
            _ => format!(" ↓ {missed} new "),
        });
        let below = Line::from_iter(below.map(|text| Span::styled(text, NOTICE)));
        frame.render_widget(
            below.right_aligned(),
            Rect { width: area.width.saturating_sub(1), ..area },
        );
    }

    /// The most pressing thing that there is to say.
    fn footer(&self, width: u16) -> Line<'static> {
        let notice = match self.pending {
            Some(Pending::Restart { .. }) => {
                Some("The team is up. Give it new conversations? [y/N]".into())
            }
            Some(Pending::Leave) => Some("A command is under way. Leave anyway? [y/N]".into()),
            Some(Pending::Shutdown(at)) => {
                let left = at.saturating_duration_since(Instant::now()).as_secs_f32().ceil();
                Some(format!("Shutting down in {left} s. Esc cancels."))
            }
            None => None,
        };
        let styled = |text: &str, style| Line::styled(format!(" {}", one_line(text)), style);
        let keys: &[_] = match (self.transcript.missed(), self.transcript.lens().describe()) {
            (Some(_), _) => &[("PgUp PgDn", "scroll"), ("Ctrl-Home", "first"), ("Esc", "latest")],
            (_, Some(_)) => &[("PgUp", "scroll"), ("Esc", "show all")],
            _ => &[
                ("Enter", "send"),
                ("Alt-Enter", "new line"),
                ("Tab", "complete"),
                ("PgUp", "scroll"),
                ("/help", "more"),
            ],
        };
        (notice.map(|notice: String| styled(&notice, NOTICE)))
            .or_else(|| self.fault.map(|fault| styled(fault, theme::TROUBLE)))
            .or_else(|| self.suggestions(width))
            .or_else(|| self.progress.as_ref().map(|it| styled(it, Style::new().fg(theme::BLUE))))
            .unwrap_or_else(|| hints(keys, width))
    }

    /// What Tab would give, or what the command that is being typed does.
    fn suggestions(&self, width: u16) -> Option<Line<'static>> {
        let (choices, chosen) = match self.editor.choices() {
            Some((choices, chosen)) => (choices.to_vec(), Some(chosen)),
            None => (slash::completions(self.editor.before_cursor(), self.names), None),
        };
        let first_word = self.editor.text().split(' ').next().filter(|_| choices.is_empty());
        let only = choices.first().map(String::as_str).filter(|_| choices.len() == 1);
        if let Some(slash) = only.or(first_word).and_then(slash::named) {
            let usage = Span::styled(format!(" {}  ", slash.usage()), theme::KEY);
            return Some(Line::from_iter([usage, Span::styled(slash.meaning, theme::QUIET)]));
        }
        let mut spans: Vec<Span> = (choices.iter().enumerate())
            .map(|(index, choice)| {
                let style = if Some(index) == chosen { theme::SELECTED } else { theme::QUIET };
                Span::styled(format!(" {} ", one_line(choice)), style)
            })
            .collect();
        let mut reach: usize =
            spans.iter().take(chosen.map_or(0, |it| it + 1)).map(Span::width).sum();
        while reach > usize::from(width) && spans.len() > 1 {
            reach -= spans.remove(0).width();
        }
        (!spans.is_empty()).then(|| spans.into())
    }
}

/// Every agent and its state, as fully as the width allows. Trouble is what goes last.
fn roster(agents: &[AgentStatus], width: u16) -> Line<'static> {
    let item = |state: State, name: &str, has_word: bool| {
        let word = if has_word { format!(" {state}") } else { String::new() };
        let glyph = Span::styled(format!(" {} ", theme::glyph(state)), theme::state(state));
        [glyph, Span::raw(name.to_owned()), Span::styled(word, theme::state(state))]
    };
    let named = |has_word: fn(State) -> bool, gap: &'static str, longest: usize| {
        Line::from_iter(agents.iter().flat_map(|AgentStatus { name, state, .. }| {
            let name = match name.get(..longest - 1) {
                Some(start) if state.is_healthy() && name.len() > longest => &format!("{start}…"),
                _ => name,
            };
            item(*state, name, has_word(*state)).into_iter().chain([gap.into()])
        }))
    };
    let counted = || {
        let mut states: Vec<State> = agents.iter().map(|agent| agent.state).collect();
        states.sort_by_key(|it| (*it != State::Blocked, it.is_healthy(), *it as u8));
        Line::from_iter(states.chunk_by(PartialEq::eq).flat_map(|group| {
            let only = agents.iter().find(|it| it.state == group[0]).filter(|_| group.len() == 1);
            let who = only.map_or(group.len().to_string(), |agent| agent.name.clone());
            item(group[0], &who, true).into_iter().chain([" ".into()])
        }))
    };
    let is_unwell = |state: State| !state.is_healthy();
    let forms = [
        named(|_| true, " ", usize::MAX),
        named(is_unwell, " ", usize::MAX),
        named(is_unwell, "", usize::MAX),
        named(is_unwell, "", 8),
        named(is_unwell, "", 6),
        named(is_unwell, "", 4),
    ];
    forms.into_iter().find(|line| line.width() <= usize::from(width)).unwrap_or_else(counted)
}
