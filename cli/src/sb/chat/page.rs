//! The conversation as rows, in the chat terminal's type. Only what is scrolled to is ever set.

use std::os::fd::{AsFd, BorrowedFd};

use jiff::Timestamp;
use nbs_store::chat::Message;
use nbs_store::identity::AgentId;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Text};

use super::repl::Shown;
use super::transcript::Entry;
use super::wording::{self, USER, Wording};
use crate::chat_terminal::entry::{Content, Lens, Note, Typesetter};
use crate::dashboard::scroll::{Motion, Scroll};
use crate::tui::text::wrapped;
use crate::tui::theme;

/// Readable when code has been highlighted, and should be drawn again.
pub struct Page {
    agent: AgentId,
    blocks: Vec<(Block, Option<Vec<Line<'static>>>)>,
    setter: Typesetter,
    /// Anchored to the end.
    scroll: Scroll,
}

enum Block {
    Content(Content),
    /// Quiet, and with no space around it.
    Aside(String),
}

impl Page {
    pub fn new(agent: &AgentId, past: &[Entry]) -> Self {
        let (setter, scroll) = (Typesetter::new(), Scroll::default());
        let mut page = Self { agent: agent.clone(), blocks: Vec::new(), setter, scroll };
        past.iter().for_each(|entry| page.add_entry(entry));
        page
    }

    pub fn add(&mut self, shown: Shown) {
        match shown {
            Shown::Entry(entry) => self.add_entry(&entry),
            Shown::Answer(note) => self.blocks.push((Block::Content(Content::Note(note)), None)),
            Shown::News(text) => self.blocks.push((Block::Aside(text), None)),
            Shown::Piece(_) => {}
        }
    }

    pub fn go(&mut self, motion: Motion) {
        self.scroll.go(motion.reversed());
    }

    /// `unfinished` is a backend, and what it has said of a reply so far.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, unfinished: Option<(&str, &str)>) {
        let is_resized = std::mem::replace(&mut self.setter.width, area.width) != area.width;
        if self.setter.highlighter.take_news() || is_resized {
            self.blocks.iter_mut().for_each(|(_, rows)| *rows = None);
        }
        let height = usize::from(area.height);
        let wanted = self.scroll.window(usize::MAX, height).end;
        let mut last = unfinished.map(|(backend, text)| (self.speech(backend, text, None), None));
        // From the last row up.
        let mut rows: Vec<&Line> = Vec::new();
        for (block, set) in last.iter_mut().chain(self.blocks.iter_mut().rev()) {
            if rows.len() >= wanted {
                break;
            }
            rows.extend(set.get_or_insert_with(|| block.set(&mut self.setter)).iter().rev());
        }
        let shown = &rows[self.scroll.window(rows.len(), height)];
        let height = shown.len() as u16;
        let text = Text::from_iter(shown.iter().rev().map(|&row| row.clone()));
        frame.render_widget(text, Rect { y: area.bottom() - height, height, ..area });
    }

    fn add_entry(&mut self, entry: &Entry) {
        let block = wording::of(&entry.event).map(|wording| match wording {
            Wording::Speech { speaker, text } => self.speech(speaker, text, Some(entry.at)),
            Wording::Remark(text) => Block::Aside(text),
            Wording::Trouble(text) => Block::Content(Content::Note(Note::Trouble(text))),
        });
        self.blocks.extend(block.map(|block| (block, None)));
    }

    fn speech(&self, speaker: &str, text: &str, time: Option<Timestamp>) -> Block {
        let sender =
            if speaker == USER { USER.into() } else { format!("{} ({speaker})", self.agent) };
        Block::Content(Content::Post(Message {
            number: 0,
            sender,
            time,
            text: text.into(),
            postmark: None,
        }))
    }
}

impl Block {
    fn set(&self, setter: &mut Typesetter) -> Vec<Line<'static>> {
        match self {
            Self::Content(content) => setter.set(content, &Lens::default()),
            Self::Aside(text) => wrapped(text, setter.width.max(1), theme::QUIET),
        }
    }
}

impl AsFd for Page {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.setter.highlighter.as_fd()
    }
}
