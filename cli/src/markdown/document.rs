//! A document of any size, as parts that are found and laid out only when they are needed.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use super::{EXTENSIONS, Flavour, Highlighter, Row};

/// The most source in a part, which bounds the time and memory that any one step takes.
const PART: usize = 64 << 10;
/// The most that is repeated of a block's head in each of its parts.
const LONGEST_HEAD: usize = 4 << 10;
/// The most source that is read for links that are defined in one part and used in another.
const DEFINITIONS: usize = 256 << 10;

pub struct Document<'a> {
    text: Cow<'a, str>,
    links: Links,
    /// Those found so far: at least one.
    parts: Vec<Part>,
    /// How the next to be found begins.
    seam: Seam,
}

struct Part {
    source: Range<usize>,
    seam: Seam,
}

#[derive(Clone)]
enum Seam {
    BetweenBlocks,
    /// In a block too large for one part. `head` is its code fence or its table's header.
    InBlock {
        head: String,
    },
}

/// By label, in lower case.
#[derive(Default)]
pub(super) struct Links(HashMap<String, String>);

impl<'a> Document<'a> {
    pub fn new(text: &'a str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        // CommonMark lets a CR end a line, but the parser does not in a fence or a table.
        let text: Cow<str> = match text.contains('\r') {
            true => text.replace("\r\n", "\n").replace('\r', "\n").into(),
            false => text.into(),
        };
        let links = if text.len() > PART { Links::defined_in(&text) } else { Links::default() };
        let mut document = Self { text, links, parts: Vec::new(), seam: Seam::BetweenBlocks };
        document.find_part(0);
        document
    }

    pub fn has_part(&mut self, index: usize) -> bool {
        while let Some(last) = self.parts.last()
            && self.parts.len() <= index
            && last.source.end < self.text.len()
        {
            self.find_part(last.source.end);
        }
        index < self.parts.len()
    }

    pub fn last_part(&mut self) -> usize {
        self.has_part(usize::MAX);
        self.parts.len() - 1
    }

    /// How far through the source a row of a part is.
    pub fn percent(&self, part: usize, row: &Row) -> usize {
        ((self.parts[part].source.start + row.offset) * 100 / self.text.len().max(1)).min(100)
    }

    /// The rows of a part that [`has_part`](Self::has_part) has confirmed.
    pub fn rows(
        &self,
        index: usize,
        width: u16,
        flavour: Flavour,
        highlighter: Option<&mut Highlighter>,
    ) -> Vec<Row> {
        let Part { source, seam } = &self.parts[index];
        let text = [seam.head(), &self.text[source.clone()]].concat();
        let mut rows = super::rows(&text, &self.links, width, flavour, highlighter);
        if index > 0 && matches!(seam, Seam::BetweenBlocks) && !rows.is_empty() {
            rows.insert(0, Row::default());
        }
        rows
    }

    fn find_part(&mut self, start: usize) {
        let (rest, head) = (&self.text[start..], self.seam.head());
        let (length, next) = if rest.len() <= PART {
            (rest.len(), Seam::BetweenBlocks)
        } else {
            let window = &rest[..rest.floor_char_boundary(PART)];
            let end = window.rfind('\n').or_else(|| window.rfind(' '));
            let window = end.map_or(window, |end| &window[..=end]);
            let (end, next) = cut(&[head, window].concat(), head.len());
            (end - head.len(), next)
        };
        let seam = std::mem::replace(&mut self.seam, next);
        self.parts.push(Part { source: start..start + length, seam });
    }
}

/// The best place after `least` to end a part: before the last block, else before the last item of
/// its one list, else where the window ends.
fn cut(window: &str, least: usize) -> (usize, Seam) {
    let (mut block, mut item, mut head_lines, mut depth) = (0, 0, 0, 0);
    // One more line shows whether a fence or a table that reaches the end is still open there.
    let probe = [window, "x"].concat();
    for (event, range) in Parser::new_ext(&probe, EXTENSIONS).into_offset_iter() {
        match event {
            Event::Start(_) if range.start == window.len() && head_lines == 0 => break,
            Event::Start(tag) => {
                match (depth, tag) {
                    (0, Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                        (block, head_lines) = (range.start, 1);
                    }
                    (0, Tag::Table(_)) => (block, head_lines) = (range.start, 2),
                    (0, _) => (block, head_lines) = (range.start, 0),
                    (1, Tag::Item) => item = range.start,
                    _ => {}
                }
                depth += 1;
            }
            Event::End(_) => depth -= 1,
            Event::Rule if depth == 0 => (block, head_lines) = (range.start, 0),
            _ => {}
        }
    }
    let line_start = |at: usize| window[..at].rfind('\n').map_or(0, |newline| newline + 1);
    match (line_start(block), line_start(item)) {
        (block, _) if block > least => (block, Seam::BetweenBlocks),
        (_, item) if item > least => (item, Seam::InBlock { head: String::new() }),
        _ => {
            let head: String = window.split_inclusive('\n').take(head_lines).collect();
            let head = if head.len() <= LONGEST_HEAD { head } else { String::new() };
            (window.len(), Seam::InBlock { head })
        }
    }
}

impl Seam {
    fn head(&self) -> &str {
        match self {
            Self::BetweenBlocks => "",
            Self::InBlock { head } => head,
        }
    }
}

impl Links {
    pub fn address(&self, label: &str) -> Option<&str> {
        self.0.get(&label.to_lowercase()).map(String::as_str)
    }

    /// Parses only the lines that look like definitions.
    fn defined_in(text: &str) -> Self {
        let mut definitions = String::new();
        let starts = memchr::memmem::find_iter(text.as_bytes(), b"\n[").map(|at| at + 1);
        let lines = std::iter::once(0).chain(starts).filter_map(|at| text[at..].lines().next());
        for line in lines.filter(|line| line.len() <= LONGEST_HEAD && line.contains("]:")) {
            definitions.extend([line, "\n\n"]);
            if definitions.len() > DEFINITIONS {
                break;
            }
        }
        let parser = Parser::new_ext(&definitions, EXTENSIONS);
        let links = parser.reference_definitions().iter();
        Self(links.map(|(label, link)| (label.to_lowercase(), link.dest.to_string())).collect())
    }
}
