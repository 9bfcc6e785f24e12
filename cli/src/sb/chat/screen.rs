//! A session on a terminal: the conversation, a rule with its settings, the draft and a footer.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::context::Context;
use super::leave::Reply;
use super::page::Page;
use super::repl::{MAX_MESSAGE, Repl, Shown, too_long};
use super::slash;
use crate::dashboard::scroll::Motion;
use crate::dashboard::view::rule;
use crate::failure::Failure;
use crate::tui::editor::{Ask, Editor};
use crate::tui::history::History;
use crate::tui::text::{hints, one_line};
use crate::tui::{Console, Input, theme};

const HISTORY: &str = "repl-history";
const PROMPT: &str = "> ";
const NOTICE: Style = Style::new().fg(theme::AMBER).bold();
const REPLIES: [(&str, &str, Reply); 5] = [
    ("o", "once", Reply::Once),
    ("s", "session", Reply::Session),
    ("a", "always", Reply::Always),
    ("d", "deny always", Reply::Never),
    ("n", "no", Reply::No),
];

struct Screen<'a> {
    repl: &'a mut Repl,
    page: Page,
    editor: Editor,
    history: History,
    /// The context's tokens, and the number of entries when they were counted.
    counted: (usize, usize),
}

pub fn converse(repl: &mut Repl, mut console: Console) -> Result<(), Failure> {
    let history = History(repl.census.home.path().join(HISTORY));
    let page = Page::new(&repl.found.agent, repl.transcript.entries());
    let editor = Editor::with_history(history.load());
    let mut screen = Screen { repl, page, editor, history, counted: (0, 0) };
    while !screen.repl.is_leaving {
        let was_asking = screen.repl.question().is_some();
        screen.repl.advance();
        screen.repl.take_shown().into_iter().for_each(|shown| screen.page.add(shown));
        if !was_asking && screen.repl.question().is_some() {
            console.ring()?;
        }
        console.draw(|frame| screen.draw(frame))?;

        let sources = [screen.repl.sources(), vec![screen.page.as_fd()]].concat();
        let tick = screen
            .repl
            .turn
            .as_ref()
            .map(|it| it.began + Duration::from_secs(seconds(it.began) + 1));
        for input in console.wait(&sources, screen.repl.deadline().into_iter().chain(tick).min())? {
            match input {
                _ if screen.repl.is_leaving => {}
                Input::Key(key) => screen.press(key),
                Input::Paste(text) => screen.paste(&text),
                Input::Quit => screen.repl.is_leaving = true,
            }
        }
    }
    screen.editor.unsent().for_each(|draft| screen.keep(draft));
    Ok(())
}

impl Screen<'_> {
    fn press(&mut self, key: KeyEvent) {
        let is_ctrl_c = (key.modifiers, key.code) == (KeyModifiers::CONTROL, KeyCode::Char('c'));
        match key.code {
            _ if is_ctrl_c && self.repl.turn.is_some() => self.repl.attempt(Repl::interrupt),
            _ if (is_ctrl_c || key.code == KeyCode::Esc) && self.repl.question().is_some() => {
                self.repl.answer(Reply::No)
            }
            KeyCode::PageUp => self.page.go(Motion::PageUp),
            KeyCode::PageDown => self.page.go(Motion::PageDown),
            KeyCode::Esc => self.page.go(Motion::Last),
            _ => match self.editor.press(key, |text| slash::completions(text, self.repl)) {
                Some(Ask::Submit) => self.submit(),
                Some(Ask::Leave) => self.repl.is_leaving = true,
                None => {}
            },
        }
    }

    /// An answer is a line of its own, so a question that comes while someone types takes none
    /// from the draft.
    fn submit(&mut self) {
        let line = self.editor.text().to_owned();
        self.page.go(Motion::Last);
        if let Some(reply) = reply_named(&line.trim().to_lowercase())
            && self.repl.question().is_some()
        {
            self.editor.set_text("");
            return self.repl.answer(reply);
        }
        self.editor.accept();
        self.keep(&line);
        if line.starts_with('/') && !line.starts_with("//") {
            self.repl.show(Shown::News(format!("{PROMPT}{line}")));
        }
        self.repl.attempt(|repl| repl.enter(&line));
    }

    fn paste(&mut self, text: &str) {
        match self.editor.text().len() + text.len() {
            ..=MAX_MESSAGE => self.editor.paste(text),
            _ => self.repl.attempt(|_| Err(too_long())),
        }
    }

    /// A token is as good as a key while it lasts.
    fn keep(&self, line: &str) {
        if !line.trim().is_empty() && !line.starts_with("/delegate-verify") {
            let _ = self.history.append(line);
        }
    }

    fn draw(&mut self, frame: &mut Frame) {
        let Rect { width, height, .. } = frame.area();
        let indent = (PROMPT.len() as u16).min(width);
        let draft_rows = self.editor.fit(width - indent).min((height / 3).max(1).into()) as u16;
        let row_from = |least: u16| Length((height >= least).into());
        let [talk, title, draft, footer] =
            Layout::vertical([Fill(1), row_from(5), Length(draft_rows), row_from(2)])
                .areas(frame.area());
        self.page.draw(frame, talk, self.repl.turn.as_ref().and_then(|turn| turn.reply_so_far()));
        frame.render_widget(rule(self.title()), title);
        frame.render_widget(Span::styled(PROMPT, theme::KEY), draft);
        self.editor.render(frame, Rect { x: indent, width: width - indent, ..draft });
        frame.render_widget(self.footer(width), footer);
    }

    fn title(&mut self) -> Line<'static> {
        let (entries, settings) = (self.repl.transcript.entries(), &self.repl.settings);
        if self.counted.1 != entries.len() {
            self.counted = (Context::of(entries).tokens(), entries.len());
        }
        let share = (self.counted.0 + self.repl.cost.briefing) * 100 / settings.budget;
        let facts = [
            Some(settings.speaker()),
            settings.thread.clone(),
            Some(format!("tools {}", settings.mode)),
            Some(format!("context {share}%")),
        ];
        let facts: String =
            facts.iter().flatten().map(|it| format!("· {} ", one_line(it))).collect();
        let agent = self.repl.found.agent.as_str();
        Line::from_iter([Span::styled(format!(" {agent} "), theme::handle(agent)), facts.into()])
    }

    /// The most pressing thing that there is to say.
    fn footer(&self, width: u16) -> Line<'static> {
        if let Some(question) = self.repl.question() {
            let mut line =
                Line::from(Span::styled(format!(" Allow {}?", one_line(&question.tool)), NOTICE));
            let keys = REPLIES.map(|(key, word, _)| (key, word));
            line.extend(hints(&[&keys[..], &[("+ Enter", "")]].concat(), u16::MAX));
            return line;
        }
        if let Some(slash) = self.editor.text().split(' ').next().and_then(slash::named) {
            let usage = Span::styled(format!(" {}  ", slash.usage()), theme::KEY);
            return Line::from_iter([usage, Span::styled(slash.meaning, theme::QUIET)]);
        }
        let Some(turn) = &self.repl.turn else {
            let keys = [
                ("Enter", "send"),
                ("Alt-Enter", "new line"),
                ("Tab", "complete"),
                ("/help", "more"),
            ];
            return hints(&keys, width);
        };
        let waiting = match self.repl.queue.len() {
            0 => String::new(),
            count => format!(", {count} queued"),
        };
        let mut line = Line::from(format!(" Working ({} s){waiting} ", seconds(turn.began)));
        line.extend(hints(&[("Ctrl-C", "stop")], width));
        line
    }
}

fn reply_named(name: &str) -> Option<Reply> {
    let mut replies = REPLIES.into_iter().chain([("y", "yes", Reply::Once)]);
    replies.find(|(key, word, _)| [*key, *word].contains(&name)).map(|(.., reply)| reply)
}

fn seconds(since: Instant) -> u64 {
    since.elapsed().as_secs()
}
