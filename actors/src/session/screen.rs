//! A terminal emulator, and what can be read from it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::Line;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::term::{Config, Osc52, Term, TermMode};
use alacritty_terminal::vte::ansi::{NamedColor, Processor, Rgb};
use nbs_runtime::holder::Size;

use super::report::{Report, ReportScanner, Sighting};

const BELL: u8 = 0x07;

pub struct Screen {
    pub(super) term: Term<Outbox>,
    parser: Processor,
    scanner: ReportScanner,
    outbox: Outbox,
    report: Option<Report>,
    has_replayed: bool,
}

/// Whether the program that wrote some output is still waiting for answers to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Live,
    Replayed,
}

/// What the emulator puts out beside its grid.
#[derive(Clone, Default)]
pub(super) struct Outbox {
    /// To the program's queries.
    answers: Rc<RefCell<Vec<u8>>>,
    title: Rc<RefCell<String>>,
    earlier_title: Rc<RefCell<String>>,
}

struct Grid(Size);

impl Screen {
    pub fn new(size: Size) -> Self {
        Self::with_history(size, 0)
    }

    /// It keeps this many of the rows that scroll off.
    pub fn with_history(size: Size, scrolling_history: usize) -> Self {
        let config = Config { scrolling_history, osc52: Osc52::Disabled, ..Config::default() };
        let outbox = Outbox::default();
        Self {
            term: Term::new(config, &Grid(size), outbox.clone()),
            parser: Processor::new(),
            scanner: ReportScanner::default(),
            outbox,
            report: None,
            has_replayed: false,
        }
    }

    /// Takes output up to and including the next status report or title, and returns the rest, so
    /// that the caller sees every state.
    pub fn feed<'a>(&mut self, bytes: &'a [u8], output: Output) -> &'a [u8] {
        let answered = self.outbox.answers.borrow().len();
        let title_end = memchr::memchr(BELL, bytes).map_or(bytes.len(), |bell| bell + 1);
        let (taken, sighting) = self.scanner.scan(&bytes[..title_end]);
        self.parser.advance(&mut self.term, &bytes[..taken]);
        match sighting {
            Some(Sighting::Probe) => self.outbox.answers.borrow_mut().extend(super::report::PROBE),
            Some(Sighting::Report(report)) => self.report = report,
            None => {}
        }
        if output == Output::Replayed {
            self.outbox.answers.borrow_mut().truncate(answered);
            self.has_replayed = true;
        }
        &bytes[taken..]
    }

    /// Takes output that nobody waits on.
    pub fn replay(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            bytes = self.feed(bytes, Output::Replayed);
        }
        self.end_update();
    }

    pub fn take_answers(&mut self) -> Vec<u8> {
        self.outbox.answers.take()
    }

    /// Output is held back during a synchronized update, until it ends or this time passes.
    pub fn update_deadline(&self) -> Option<Instant> {
        self.parser.sync_timeout().sync_timeout()
    }

    pub fn end_update(&mut self) {
        self.parser.stop_sync(&mut self.term);
    }

    pub fn resize(&mut self, size: Size) {
        self.term.resize(Grid(size));
    }

    /// The program's last word on its own state.
    pub fn report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    /// The window's title, in which some programs tell their state.
    pub fn title(&self) -> String {
        self.outbox.title.borrow().clone()
    }

    /// The title that this one replaced.
    pub fn earlier_title(&self) -> String {
        self.outbox.earlier_title.borrow().clone()
    }

    /// If so, the program may have asked whether to report and had no answer.
    pub fn has_replayed(&self) -> bool {
        self.has_replayed
    }

    /// The row and column, whether or not it is shown.
    pub fn cursor(&self) -> (usize, usize) {
        let point = self.term.grid().cursor.point;
        (point.line.0 as usize, point.column.0)
    }

    pub fn shows_cursor(&self) -> bool {
        self.term.mode().contains(TermMode::SHOW_CURSOR)
    }

    /// The text before and after the cursor, with the rows that the terminal wrapped on the way
    /// to it. Spaces before it are kept.
    pub fn around_cursor(&self) -> (String, String) {
        let (grid, (row, column)) = (self.term.grid(), self.cursor());
        let cells = |row: usize| grid[Line(row as i32)].into_iter();
        let wraps = |row: &usize| cells(*row).any(|cell| cell.flags.contains(Flags::WRAPLINE));
        let first = (0..row).rfind(|row| !wraps(row)).map_or(0, |row| row + 1);
        let count =
            (row - first) * grid.columns() + column + usize::from(grid.cursor.input_needs_wrap);
        let (mut before, mut after) = (String::new(), String::new());
        for (index, cell) in (first..=row).flat_map(cells).enumerate() {
            if !cell.flags.contains(Flags::WIDE_CHAR_SPACER) {
                push_text(if index < count { &mut before } else { &mut after }, cell);
            }
        }
        (before, after.trim_end().into())
    }

    /// As a terminal does, leaves the marks around a paste out unless the program asked for them.
    pub fn as_typed<'a>(&self, keys: &'a [u8]) -> &'a [u8] {
        let pasted = keys.strip_prefix(b"\x1b[200~").and_then(|it| it.strip_suffix(b"\x1b[201~"));
        pasted.filter(|_| !self.term.mode().contains(TermMode::BRACKETED_PASTE)).unwrap_or(keys)
    }

    pub fn columns(&self) -> usize {
        self.term.columns()
    }

    pub fn rows(&self) -> usize {
        self.term.screen_lines()
    }

    /// A row's text, without trailing spaces. A row off the screen is empty.
    pub fn row(&self, row: usize) -> String {
        self.text_of(row, |_| true)
    }

    /// The same with dim text blanked, which is how placeholders differ from drafts.
    pub fn bright_row(&self, row: usize) -> String {
        self.text_of(row, |cell| !cell.flags.contains(Flags::DIM))
    }

    pub fn lines(&self) -> impl DoubleEndedIterator<Item = String> {
        (0..self.rows()).map(|row| self.row(row))
    }

    pub fn shows(&self, text: &str) -> bool {
        self.lines().any(|line| line.contains(text))
    }

    /// The cells that stand for a character each.
    pub(super) fn cells(&self, row: usize) -> impl Iterator<Item = &Cell> {
        (row < self.rows()).then(|| self.cells_of(Line(row as i32))).into_iter().flatten()
    }

    pub(super) fn cells_of(&self, line: Line) -> impl Iterator<Item = &Cell> {
        let cells = self.term.grid()[line].into_iter();
        cells.filter(|cell| !cell.flags.contains(Flags::WIDE_CHAR_SPACER))
    }

    fn text_of(&self, row: usize, is_shown: impl Fn(&Cell) -> bool) -> String {
        let mut text = String::new();
        for cell in self.cells(row) {
            if is_shown(cell) { push_text(&mut text, cell) } else { text.push(' ') }
        }
        text.truncate(text.trim_end_matches(' ').len());
        text
    }
}

pub(super) fn push_text(text: &mut String, cell: &Cell) {
    // A tab is kept in the cell where it began.
    text.push(if cell.c.is_control() { ' ' } else { cell.c });
    text.extend(cell.zerowidth().into_iter().flatten());
}

impl EventListener for Outbox {
    fn send_event(&self, event: Event) {
        let answer = match event {
            Event::PtyWrite(answer) => answer,
            // Light on dark.
            Event::ColorRequest(index, format) => {
                let level = if index == NamedColor::Background as usize { 0 } else { 0xe5 };
                format(Rgb { r: level, g: level, b: level })
            }
            Event::Title(title) => {
                return *self.earlier_title.borrow_mut() = self.title.replace(title);
            }
            _ => return,
        };
        self.answers.borrow_mut().extend(answer.bytes());
    }
}

impl Dimensions for Grid {
    fn total_lines(&self) -> usize {
        self.screen_lines()
    }

    fn screen_lines(&self) -> usize {
        self.0.rows.into()
    }

    fn columns(&self) -> usize {
        self.0.columns.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answers_to(chunks: &[&str], output: Output) -> String {
        let mut screen = Screen::new(Size::DEFAULT);
        for chunk in chunks {
            let mut rest = chunk.as_bytes();
            while !rest.is_empty() {
                rest = screen.feed(rest, output);
            }
        }
        String::from_utf8(screen.take_answers()).unwrap()
    }

    #[test]
    fn queries_are_answered_in_order_however_they_are_split() {
        let queries = "ab\x1b[6n\x1b]7501;?\x1b\\\x1b[c";
        for split in 0..queries.len() {
            let (first, second) = queries.split_at(split);
            assert_eq!(
                answers_to(&[first, second], Output::Live),
                "\x1b[1;3R\x1b]7501;?\x1b\\\x1b[?6c"
            );
        }
        assert_eq!(answers_to(&[queries], Output::Replayed), "");
    }

    #[test]
    fn only_the_programs_own_reports_count() {
        let mut screen = Screen::new(Size::DEFAULT);
        screen.replay(b"\x1b]7501;state=blocked:app=x:kind=permission:msg=aGk=\x07");
        screen.replay(b"\x1b]7501;state=working:id=task\x07\x1b]7501;state=clear:id=task\x07");
        let report = screen.report().unwrap();
        assert_eq!(
            (&*report.state, &*report.kind, &*report.message),
            ("blocked", "permission", "hi")
        );
        screen.replay(b"\x1b]7501;state=clear\x07");
        assert!(screen.report().is_none());
    }
}
