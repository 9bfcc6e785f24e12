//! A place in more rows than fit.

use std::ops::Range;

use crossterm::event::KeyCode;

#[derive(Clone, Copy, PartialEq)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
}

/// The view says how much there is and how much fits, each time that it draws.
#[derive(Default)]
pub struct Scroll {
    /// The rows that are out of sight on the side that it is anchored to.
    offset: usize,
    height: usize,
}

impl Motion {
    pub fn of(key: KeyCode) -> Option<Self> {
        Some(match key {
            KeyCode::Up | KeyCode::Char('k') => Self::Up,
            KeyCode::Down | KeyCode::Char('j') => Self::Down,
            KeyCode::PageUp => Self::PageUp,
            KeyCode::PageDown | KeyCode::Char(' ') => Self::PageDown,
            KeyCode::Home | KeyCode::Char('g') => Self::First,
            KeyCode::End | KeyCode::Char('G') => Self::Last,
            _ => return None,
        })
    }

    pub fn reversed(self) -> Self {
        match self {
            Self::Up => Self::Down,
            Self::Down => Self::Up,
            Self::PageUp => Self::PageDown,
            Self::PageDown => Self::PageUp,
            Self::First => Self::Last,
            Self::Last => Self::First,
        }
    }
}

impl Scroll {
    /// Where a motion leads from this row. It may be past the end.
    pub fn step(&self, from: usize, motion: Motion) -> usize {
        let page = self.height.saturating_sub(1).max(1);
        match motion {
            Motion::Up => from.saturating_sub(1),
            Motion::Down => from.saturating_add(1),
            Motion::PageUp => from.saturating_sub(page),
            Motion::PageDown => from.saturating_add(page),
            Motion::First => 0,
            Motion::Last => usize::MAX,
        }
    }

    pub fn go(&mut self, motion: Motion) {
        self.offset = self.step(self.offset, motion);
    }

    /// The rows to show.
    pub fn window(&mut self, count: usize, height: usize) -> Range<usize> {
        (self.offset, self.height) = (self.offset.min(count.saturating_sub(height)), height);
        self.offset..count.min(self.offset + height)
    }

    /// As [`window`](Self::window), moved as little as will show this row.
    pub fn window_on(&mut self, row: usize, count: usize, height: usize) -> Range<usize> {
        self.offset = self.offset.max((row + 1).saturating_sub(height)).min(row);
        self.window(count, height)
    }
}
