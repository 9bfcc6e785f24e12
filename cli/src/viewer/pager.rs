//! What each key does.

use std::mem::take;
use std::ops::{ControlFlow, Range};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_width::UnicodeWidthStr;

use super::scroll::{Place, Scroll};
use super::search::{Hunt, Pattern, Progress, Way};
use crate::markdown::Document;
use crate::tui::text::one_line;

const PAN_STEP: usize = 8;
/// Longer lines are hard to read.
const WIDEST_PAGE: u16 = 120;

pub struct Pager<'a> {
    pub scroll: Scroll<'a>,
    pub title: String,
    pub mode: Mode,
    /// How far wide rows are moved to the left.
    pub pan: usize,
    pub pattern: Option<Pattern>,
    /// The row that the search last found.
    pub found: Option<Place>,
    chosen_width: Option<u16>,
    window_width: usize,
}

#[derive(Default)]
pub enum Mode {
    #[default]
    Reading,
    /// Reading, with this in the footer until the next key.
    Told(String),
    Help,
    Typing(String),
    Searching(Hunt),
}

impl<'a> Pager<'a> {
    pub fn new(document: Document<'a>, title: &str, chosen_width: Option<u16>) -> Self {
        Self {
            scroll: Scroll::new(document),
            title: one_line(title),
            mode: Mode::Reading,
            pan: 0,
            pattern: None,
            found: None,
            chosen_width,
            window_width: 0,
        }
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        let width = self.chosen_width.unwrap_or(columns.clamp(1, WIDEST_PAGE));
        if width != self.scroll.width() {
            self.found = None;
        }
        self.window_width = columns.into();
        self.scroll.resize(width, rows.into());
    }

    pub fn press(&mut self, KeyEvent { code, modifiers, .. }: KeyEvent) -> ControlFlow<()> {
        let is_control = modifiers.contains(KeyModifiers::CONTROL);
        match (take(&mut self.mode), code) {
            (Mode::Typing(typed), _) => self.edit(typed, code, is_control),
            (Mode::Help, _) => {}
            (Mode::Searching(_), KeyCode::Char('c')) if is_control => {}
            (_, KeyCode::Char('c')) if is_control => return ControlFlow::Break(()),
            (_, KeyCode::Char('q')) => return ControlFlow::Break(()),
            _ => self.obey(code),
        }
        ControlFlow::Continue(())
    }

    pub fn paste(&mut self, text: &str) {
        if let Mode::Typing(typed) = &mut self.mode {
            typed.push_str(&one_line(text.trim_end_matches(['\r', '\n'])));
        }
    }

    pub fn is_searching(&self) -> bool {
        matches!(self.mode, Mode::Searching(_))
    }

    /// Takes the next step of a search that is under way.
    pub fn search_on(&mut self) {
        self.mode = match (take(&mut self.mode), &self.pattern) {
            (Mode::Searching(hunt), Some(pattern)) => match hunt.step(pattern, &mut self.scroll) {
                Progress::Unfinished(hunt) => Mode::Searching(hunt),
                Progress::Nothing => Mode::Told(format!("Not found: {}", pattern.typed)),
                Progress::Found { place, bytes, has_wrapped } => {
                    self.show(place, bytes);
                    if has_wrapped { Mode::Told("Search wrapped".into()) } else { Mode::Reading }
                }
            },
            (mode, _) => mode,
        };
    }

    fn obey(&mut self, key: KeyCode) {
        use KeyCode::{Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Up};
        let page = self.scroll.height();
        match key {
            Down | Enter | Char('j') => self.scroll.down(1),
            Up | Char('k') => self.scroll.up(1),
            PageDown | Char(' ' | 'f') => self.scroll.down(page),
            PageUp | Char('b') => self.scroll.up(page),
            Char('d') => self.scroll.down(page.div_ceil(2)),
            Char('u') => self.scroll.up(page.div_ceil(2)),
            Home | Char('g') => self.scroll.go_to(Place::default()),
            End | Char('G') => self.scroll.go_to_end(),
            Right => self.pan += PAN_STEP.min(self.window_width.div_ceil(2)),
            Left => self.pan = self.pan.saturating_sub(PAN_STEP.min(self.window_width.div_ceil(2))),
            Char('/') => self.mode = Mode::Typing(String::new()),
            Char('n') => self.search(Way::Forward),
            Char('N') => self.search(Way::Backward),
            Esc => (self.pattern, self.found) = (None, None),
            Char('h' | '?') => self.mode = Mode::Help,
            _ => {}
        }
    }

    fn edit(&mut self, mut typed: String, key: KeyCode, is_control: bool) {
        match (key, is_control) {
            (KeyCode::Esc, _) | (KeyCode::Char('c'), true) => return,
            (KeyCode::Enter, _) => {
                if !typed.is_empty() {
                    (self.pattern, self.found) = (Some(Pattern::new(typed)), None);
                }
                return self.search(Way::Forward);
            }
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => {
                let Some(_) = typed.pop() else { return };
            }
            (KeyCode::Char('u'), true) => typed.clear(),
            (KeyCode::Char(c), false) if !c.is_control() => typed.push(c),
            _ => {}
        }
        self.mode = Mode::Typing(typed);
    }

    fn search(&mut self, way: Way) {
        if self.pattern.is_none() {
            self.mode = Mode::Told("Press / to search".into());
            return;
        }
        let from = match (self.found.filter(|&found| self.is_in_window(found)), way) {
            (Some(found), Way::Forward) => Place { row: found.row + 1, ..found },
            (Some(found), Way::Backward) => found,
            (None, _) => self.scroll.top(),
        };
        self.mode = Mode::Searching(Hunt::new(from, way));
        self.search_on();
    }

    fn show(&mut self, place: Place, bytes: Range<usize>) {
        self.found = Some(place);
        if !self.is_in_window(place) {
            self.scroll
                .go_to(Place { row: place.row.saturating_sub(self.scroll.height() / 4), ..place });
        }
        let row = &self.scroll.rows(place.part)[place.row];
        let (content, room) = (row.content(), self.window_width.saturating_sub(row.margin_width()));
        let [start, end] = [bytes.start, bytes.end].map(|at| content[..at].width());
        if start < self.pan || end > self.pan + room {
            self.pan = if end <= room { 0 } else { start.saturating_sub(room / 4) };
        }
    }

    fn is_in_window(&mut self, place: Place) -> bool {
        (self.scroll.top()..=self.scroll.bottom()).contains(&place)
    }
}
