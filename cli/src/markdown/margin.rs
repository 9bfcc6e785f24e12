//! What stands to the left of the text: the bars of quotes and the markers of lists.

use ratatui::text::Span;

use super::styled::spaces;

#[derive(Default)]
pub struct Margin {
    levels: Vec<Level>,
    /// Levels that would have left the text too little room, and are not drawn.
    hidden: usize,
}

struct Level {
    /// Shown once, in place of `rest`.
    marker: Option<Span<'static>>,
    rest: Span<'static>,
}

impl Margin {
    pub fn push_bar(&mut self, bar: Span<'static>, page: usize) {
        self.push(Level { marker: None, rest: bar }, page);
    }

    pub fn push_marker(&mut self, marker: Span<'static>, page: usize) {
        self.push(Level { rest: spaces(marker.width()), marker: Some(marker) }, page);
    }

    pub fn pop(&mut self) {
        match self.hidden {
            0 => _ = self.levels.pop(),
            _ => self.hidden -= 1,
        }
    }

    pub fn width(&self) -> usize {
        self.levels.iter().map(|level| level.rest.width()).sum()
    }

    pub fn has_unshown_marker(&self) -> bool {
        self.hidden == 0 && self.levels.last().is_some_and(|level| level.marker.is_some())
    }

    pub fn next_row(&mut self) -> Vec<Span<'static>> {
        let span = |level: &mut Level| level.marker.take().unwrap_or_else(|| level.rest.clone());
        self.levels.iter_mut().map(span).collect()
    }

    pub fn blank_row(&self) -> Vec<Span<'static>> {
        self.levels.iter().map(|level| level.rest.clone()).collect()
    }

    fn push(&mut self, level: Level, page: usize) {
        if self.hidden == 0 && self.width() + level.rest.width() <= page / 2 {
            self.levels.push(level);
        } else {
            self.hidden += 1;
        }
    }
}
