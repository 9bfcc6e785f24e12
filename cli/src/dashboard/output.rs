//! What the detail view shows of an agent: its live screen, or a still of its log to scroll in.

use std::ops::Range;

use crossterm::event::KeyCode;
use nbs_actors::session::{Frame, LARGEST, SMALLEST};
use nbs_runtime::holder::Size;

use super::scroll::{Motion, Scroll};

const PAN: usize = 20;

/// A screen, or why there is none.
pub type Sight = Result<Frame, String>;

pub struct Output {
    pub agent: String,
    pub sight: Option<Sight>,
    source: Source,
    /// From the bottom, so that the view holds still when the log takes the screen's place.
    scroll: Scroll,
    pan: usize,
}

#[derive(PartialEq)]
enum Source {
    Live,
    LogWanted,
    LogAsked,
    Log(Vec<String>),
}

impl Output {
    pub fn of(agent: String) -> Self {
        Self { agent, sight: None, source: Source::Live, scroll: Scroll::default(), pan: 0 }
    }

    pub fn is_following(&self) -> bool {
        self.source == Source::Live
    }

    pub fn see(&mut self, sight: Sight) {
        self.sight = Some(sight);
    }

    /// The size of the screen to replay the log on, once for each time that the log is needed.
    pub fn take_need_of_log(&mut self) -> Option<Size> {
        let sight = self.sight.as_ref().filter(|_| self.source == Source::LogWanted)?;
        self.source = Source::LogAsked;
        Some(match sight {
            Ok(Frame { rows, columns, .. }) if *columns >= SMALLEST.columns => Size {
                columns: LARGEST.columns.min(*columns),
                rows: rows.len().clamp(SMALLEST.rows.into(), LARGEST.rows.into()) as u16,
            },
            _ => Size::DEFAULT,
        })
    }

    pub fn take_log(&mut self, rows: Vec<String>) {
        if !self.is_following() {
            self.source = Source::Log(rows);
        }
    }

    /// Says whether the key was one of its own.
    pub fn press(&mut self, key: KeyCode) -> bool {
        match (key, Motion::of(key)) {
            (_, Some(Motion::Last)) => self.follow(),
            (_, Some(Motion::Down | Motion::PageDown)) if self.is_following() => {}
            (_, Some(motion)) => {
                if self.is_following() {
                    self.source = Source::LogWanted;
                }
                self.scroll.go(motion.reversed());
            }
            (KeyCode::Char('f'), _) if self.is_following() => self.source = Source::LogWanted,
            (KeyCode::Char('f'), _) => self.follow(),
            (KeyCode::Char('r'), _) if !self.is_following() => self.source = Source::LogWanted,
            (KeyCode::Left | KeyCode::Char('h'), _) => self.pan = self.pan.saturating_sub(PAN),
            (KeyCode::Right | KeyCode::Char('l'), _) => self.pan += PAN,
            _ => return false,
        }
        true
    }

    /// Text and SGR sequences, without the blank rows at the end.
    pub fn rows(&self) -> &[String] {
        let rows = match (&self.source, &self.sight) {
            (Source::Log(rows), _) | (_, Some(Ok(Frame { rows, .. }))) => &rows[..],
            _ => &[],
        };
        &rows[..rows.iter().rposition(|row| !row.is_empty()).map_or(0, |last| last + 1)]
    }

    /// Which of the [`rows`](Self::rows) to show.
    pub fn window(&mut self, height: usize) -> Range<usize> {
        let count = self.rows().len();
        // Until the log has come, there is no telling how far back it goes.
        let reach = if matches!(self.source, Source::Log(_)) { count } else { usize::MAX };
        let back = self.scroll.window(reach, height).start;
        let end = count.saturating_sub(back).max(height).min(count);
        end.saturating_sub(height)..end
    }

    /// The columns to skip, where this many do not fit.
    pub fn pan(&mut self, excess: usize) -> usize {
        self.pan = self.pan.min(excess);
        self.pan
    }

    fn follow(&mut self) {
        self.source = Source::Live;
        self.scroll.go(Motion::First);
    }
}
