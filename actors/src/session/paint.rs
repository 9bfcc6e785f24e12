//! A screen as text and colours, for someone else's terminal.
//!
//! A viewer gets these frames and never the program's own output, so nothing that a program
//! prints can query the viewer's terminal or write to its clipboard.

use std::fmt::Write;

use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::Line;
use alacritty_terminal::term::TermMode;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::Color;
use serde::{Deserialize, Serialize};

use super::screen::{Screen, push_text};

/// The private modes that change what the keyboard and mouse send, or show the cursor.
const MODES: [(TermMode, u16); 7] = [
    (TermMode::APP_CURSOR, 1),
    (TermMode::SHOW_CURSOR, 25),
    (TermMode::MOUSE_REPORT_CLICK, 1000),
    (TermMode::MOUSE_DRAG, 1002),
    (TermMode::MOUSE_MOTION, 1003),
    (TermMode::SGR_MOUSE, 1006),
    (TermMode::BRACKETED_PASTE, 2004),
];

const STYLES: [(Flags, u8); 7] = [
    (Flags::BOLD, 1),
    (Flags::DIM, 2),
    (Flags::ITALIC, 3),
    (Flags::ALL_UNDERLINES, 4),
    (Flags::INVERSE, 7),
    (Flags::HIDDEN, 8),
    (Flags::STRIKEOUT, 9),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// Text and SGR sequences. Each row starts in the default style.
    pub rows: Vec<String>,
    /// The row and column.
    pub cursor: (usize, usize),
    /// The numbers of the private modes that are set.
    pub modes: Vec<u16>,
    #[serde(default)]
    pub columns: u16,
}

impl Screen {
    pub fn paint(&self) -> Frame {
        let set = MODES.iter().filter(|(mode, _)| self.term.mode().contains(*mode));
        Frame {
            rows: (0..self.rows()).map(|row| paint_row(self.cells(row))).collect(),
            cursor: self.cursor(),
            modes: set.map(|(_, number)| *number).collect(),
            columns: self.columns() as u16,
        }
    }

    /// The rows that have scrolled off, and then the screen's, painted as a frame's are.
    pub fn into_scrollback(mut self) -> Vec<String> {
        let mut alternate = Vec::new();
        if self.term.mode().contains(TermMode::ALT_SCREEN) {
            alternate = self.paint().rows;
            self.term.swap_alt();
        }
        let lines = self.term.topmost_line().0..=self.term.bottommost_line().0;
        let mut rows: Vec<_> = lines.map(|line| paint_row(self.cells_of(Line(line)))).collect();
        while rows.pop_if(|row| row.is_empty()).is_some() {}
        [rows, alternate].concat()
    }
}

fn paint_row<'a>(cells: impl Iterator<Item = &'a Cell>) -> String {
    let style_of = |cell: &Cell| (cell.fg, cell.bg, cell.flags);
    let blank = Cell::default();
    let (mut row, mut style, mut length) = (String::new(), style_of(&blank), 0);
    for cell in cells {
        if std::mem::replace(&mut style, style_of(cell)) != style_of(cell) {
            push_style(&mut row, cell);
        }
        push_text(&mut row, cell);
        if *cell != blank {
            length = row.len();
        }
    }
    row.truncate(length);
    row
}

fn push_style(row: &mut String, cell: &Cell) {
    row.push_str("\x1b[0");
    for (_, code) in STYLES.iter().filter(|(flags, _)| cell.flags.intersects(*flags)) {
        let _ = write!(row, ";{code}");
    }
    for (colour, base) in [(cell.fg, 30), (cell.bg, 40)] {
        let _ = match colour {
            Color::Spec(rgb) => write!(row, ";{};2;{};{};{}", base + 8, rgb.r, rgb.g, rgb.b),
            Color::Indexed(index) => write!(row, ";{};5;{index}", base + 8),
            Color::Named(name) => match name as usize {
                normal @ 0..8 => write!(row, ";{}", base + normal),
                bright @ 8..16 => write!(row, ";{}", base + 52 + bright),
                _default => Ok(()),
            },
        };
    }
    row.push('m');
}

#[cfg(test)]
mod tests {
    use nbs_runtime::holder::Size;

    use super::*;

    #[test]
    fn a_frame_paints_the_screen_that_it_came_from() {
        let mut original = Screen::new(Size::DEFAULT);
        original.replay(
            "a\t\x1b[1;91;44m日本\x1b[0;38;2;1;2;3;48;5;99me\u{301}\x1b[0m \x1b]52;c;aGk=\x07"
                .as_bytes(),
        );
        let frame = original.paint();
        assert!(!frame.rows[0].contains("\x1b]"));

        let mut copy = Screen::new(Size::DEFAULT);
        copy.replay(frame.rows[0].as_bytes());
        assert_eq!(copy.row(0), "a       日本e\u{301}");
        assert!(
            original
                .cells(0)
                .map(|c| (c.fg, c.bg, c.flags))
                .eq(copy.cells(0).map(|c| (c.fg, c.bg, c.flags)))
        );
    }
}
