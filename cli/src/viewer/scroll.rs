//! A window on a document. Only the parts in and beside it are held as rows.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;

use crate::markdown::{Document, Flavour, Highlighter, Row};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub part: usize,
    pub row: usize,
}

/// Readable when [`take_colours`](Self::take_colours) has something to take.
pub struct Scroll<'a> {
    pub document: Document<'a>,
    highlighter: Highlighter,
    laid_out: BTreeMap<usize, Rc<[Row]>>,
    width: u16,
    height: usize,
    top: Place,
}

impl<'a> Scroll<'a> {
    pub fn new(document: Document<'a>) -> Self {
        let (highlighter, laid_out, top) = (Highlighter::new(), BTreeMap::new(), Place::default());
        Self { document, highlighter, laid_out, width: 0, height: 0, top }
    }

    pub fn top(&self) -> Place {
        self.top
    }

    pub fn width(&self) -> u16 {
        self.width
    }

    pub fn height(&self) -> usize {
        self.height
    }

    /// Keeps the same text at the top.
    pub fn resize(&mut self, width: u16, height: usize) {
        if width != self.width {
            let Place { part, row } = self.top;
            let offset = if row > 0 { self.rows(part)[row].offset } else { 0 };
            self.width = width;
            self.laid_out.clear();
            let rows = self.rows(part);
            let before = rows.iter().take_while(|row| row.offset < offset).count();
            let is_exact = offset == 0 || rows.get(before).is_some_and(|row| row.offset == offset);
            self.top.row = if is_exact { before } else { before.saturating_sub(1) };
        }
        self.height = height.max(1);
        self.go_to(self.top);
    }

    pub fn take_colours(&mut self) {
        if self.highlighter.take_news() {
            self.laid_out.clear();
        }
    }

    pub fn down(&mut self, count: usize) {
        let (top, _) = self.after(self.top, count);
        self.go_to(top);
    }

    pub fn up(&mut self, count: usize) {
        let top = self.before(self.top, count);
        self.go_to(top);
    }

    /// Or as near as leaves the window full.
    pub fn go_to(&mut self, top: Place) {
        let (bottom, missing) = self.after(top, self.height - 1);
        self.top = self.before(top, missing);
        let near = self.top.part.saturating_sub(1)..=bottom.part + 1;
        self.laid_out.retain(|part, _| near.contains(part));
    }

    pub fn go_to_end(&mut self) {
        let part = self.document.last_part();
        let row = self.rows(part).len() - 1;
        self.go_to(Place { part, row });
    }

    /// The last place in the window.
    pub fn bottom(&mut self) -> Place {
        self.after(self.top, self.height - 1).0
    }

    pub fn percent(&mut self) -> usize {
        let bottom = self.bottom();
        if self.after(bottom, 1).0 == bottom {
            return 100;
        }
        let rows = self.rows(bottom.part);
        self.document.percent(bottom.part, &rows[bottom.row]).min(99)
    }

    /// At least one, so that every part has a place.
    pub fn rows(&mut self, part: usize) -> Rc<[Row]> {
        let lay_out = || {
            let highlighter = Some(&mut self.highlighter);
            let mut rows = self.document.rows(part, self.width, Flavour::Document, highlighter);
            rows.resize_with(rows.len().max(1), Row::default);
            rows.into()
        };
        Rc::clone(self.laid_out.entry(part).or_insert_with(lay_out))
    }

    /// Also says by how many rows the document is too short.
    fn after(&mut self, Place { mut part, row }: Place, count: usize) -> (Place, usize) {
        let mut row = row + count;
        loop {
            let length = self.rows(part).len();
            if row < length || !self.document.has_part(part + 1) {
                let last = row.min(length - 1);
                return (Place { part, row: last }, row - last);
            }
            (part, row) = (part + 1, row - length);
        }
    }

    fn before(&mut self, Place { mut part, mut row }: Place, count: usize) -> Place {
        while row < count && part > 0 {
            part -= 1;
            row += self.rows(part).len();
        }
        Place { part, row: row.saturating_sub(count) }
    }
}

impl AsFd for Scroll<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.highlighter.as_fd()
    }
}
