//! From the parser's events to rows.

use std::mem::take;

use pulldown_cmark::{BlockQuoteKind, CodeBlockKind, Event, HeadingLevel, LinkType, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_bidi::Level;

use super::margin::Margin;
use super::styled::{Styled, columns, expand_tabs, spaces};
use super::table::Table;
use super::{Flavour, Highlighter, Row, bidi};
use crate::tui::text::one_line;
use crate::tui::theme::{AMBER, BLUE, GREEN, PURPLE, QUIET, RED, TEAL};

const BULLETS: [&str; 3] = ["• ", "◦ ", "▪ "];
const CODE: Style = Style::new().fg(AMBER);
const LINK: Style = Style::new().fg(TEAL).underlined();

pub struct Layout<'a> {
    width: usize,
    flavour: Flavour,
    highlighter: Option<&'a mut Highlighter>,
    rows: Vec<Row>,
    margin: Margin,
    /// The blank row that is due before the next one.
    gap: Option<Vec<Span<'static>>>,
    /// The paragraph, heading or cell so far, and where the source has it.
    text: Styled,
    offset: usize,
    styles: Vec<Style>,
    /// The next number of each open list that has numbers.
    lists: Vec<Option<u64>>,
    /// The address of each open link, and where its text starts.
    links: Vec<(String, usize)>,
    /// The language and the text of an open block of code or HTML.
    verbatim: Option<(String, String)>,
    table: Option<Table>,
}

impl<'a> Layout<'a> {
    pub fn new(width: usize, flavour: Flavour, highlighter: Option<&'a mut Highlighter>) -> Self {
        Self {
            width: width.max(1),
            flavour,
            highlighter,
            rows: Vec::new(),
            margin: Margin::default(),
            gap: None,
            text: Styled::default(),
            offset: 0,
            styles: Vec::new(),
            lists: Vec::new(),
            links: Vec::new(),
            verbatim: None,
            table: None,
        }
    }

    pub fn take(&mut self, event: Event, source: &str, offset: usize) {
        let is_chat = self.flavour == Flavour::Chat;
        match event {
            // With no styles, nothing else would say that the words are withdrawn.
            Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough)
                if self.flavour == Flavour::Plain =>
            {
                self.write("~~", Style::new());
            }
            Event::Start(tag) => self.start(tag, offset),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) => match &mut self.verbatim {
                Some((_, block)) => block.push_str(&text),
                None => self.write(&text, Style::new()),
            },
            Event::Code(code) => self.write(&code, CODE),
            Event::InlineMath(_) | Event::DisplayMath(_) => self.write(source, Style::new()),
            Event::InlineHtml(html) if is_chat => self.write(&html, Style::new()),
            Event::InlineHtml(html) => match &*html {
                "<br>" | "<br/>" | "<br />" => self.write("\n", Style::new()),
                _ if html.starts_with("<!--") => {}
                _ => self.write(&html.lines().collect::<Vec<_>>().join(" "), QUIET),
            },
            Event::FootnoteReference(name) => self.write(&format!("[{name}]"), QUIET),
            Event::SoftBreak if !is_chat => self.write(" ", Style::new()),
            Event::SoftBreak | Event::HardBreak => self.write("\n", Style::new()),
            Event::TaskListMarker(true) => self.write("[✓] ", Style::new().fg(GREEN)),
            Event::TaskListMarker(false) => self.write("[ ] ", QUIET),
            Event::Rule => {
                self.start_block(offset);
                self.rule("─", QUIET);
                self.leave_gap();
            }
        }
    }

    pub fn finish(self) -> Vec<Row> {
        self.rows
    }

    fn start(&mut self, tag: Tag, offset: usize) {
        match tag {
            Tag::Emphasis => self.push_style(Style::new().italic()),
            Tag::Strong | Tag::TableHead => self.push_style(Style::new().bold()),
            Tag::Strikethrough => self.push_style(Style::new().crossed_out()),
            Tag::Link { link_type: LinkType::Email, .. } => self.start_link(""),
            Tag::Link { dest_url, .. } => self.start_link(&dest_url),
            Tag::Image { dest_url, .. } => {
                self.write("Image: ", QUIET);
                self.start_link(&dest_url);
            }
            Tag::TableRow | Tag::TableCell => {}
            block => {
                self.start_block(offset);
                self.open(block);
            }
        }
    }

    fn open(&mut self, block: Tag) {
        match block {
            Tag::Heading { level, .. } => {
                let colour = if level <= HeadingLevel::H2 { BLUE } else { PURPLE };
                self.push_style(Style::new().fg(colour).bold());
                if level > HeadingLevel::H2 || self.flavour == Flavour::Chat {
                    self.write(&format!("{} ", "#".repeat(level as usize)), QUIET.not_bold());
                }
            }
            Tag::BlockQuote(kind) => {
                let (title, style) = kind.map_or(("", QUIET), alert);
                self.margin.push_bar(Span::styled("│ ", style), self.width);
                self.write(title, style.bold());
                self.flush();
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                let language = info.split([' ', ',', '{']).next().unwrap_or_default();
                self.verbatim = Some((language.into(), String::new()));
            }
            Tag::CodeBlock(CodeBlockKind::Indented) | Tag::HtmlBlock => {
                self.verbatim = Some(Default::default());
            }
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let marker = match self.lists.last_mut() {
                    Some(Some(next)) => format!("{}. ", std::mem::replace(next, *next + 1)),
                    _ => BULLETS[(self.lists.len() - 1) % BULLETS.len()].into(),
                };
                self.margin.push_marker(Span::styled(marker, BLUE), self.width);
            }
            Tag::FootnoteDefinition(name) => {
                let marker = Span::styled(format!("[{}] ", one_line(&name)), QUIET);
                self.margin.push_marker(marker, self.width);
            }
            Tag::Table(alignments) => self.table = Some(Table { alignments, rows: vec![vec![]] }),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => _ = self.styles.pop(),
            TagEnd::Link | TagEnd::Image => self.end_link(),
            TagEnd::TableCell => {
                let row = self.table.as_mut().and_then(|table| table.rows.last_mut());
                row.expect("a cell is in a row").push(take(&mut self.text));
            }
            TagEnd::TableHead | TagEnd::TableRow => {
                self.styles.clear();
                self.table.as_mut().expect("a row is in a table").rows.push(Vec::new());
            }
            TagEnd::Item => self.end_level(),
            TagEnd::List(_) => {
                self.lists.pop();
                if self.lists.is_empty() {
                    self.leave_gap();
                }
            }
            block => {
                self.close(block);
                self.leave_gap();
            }
        }
    }

    fn close(&mut self, block: TagEnd) {
        match block {
            TagEnd::Heading(level) => {
                self.styles.pop();
                self.flush();
                match level {
                    _ if self.flavour == Flavour::Chat => {}
                    HeadingLevel::H1 => self.rule("━", Style::new().fg(BLUE)),
                    HeadingLevel::H2 => self.rule("─", QUIET),
                    _ => {}
                }
            }
            TagEnd::BlockQuote(_) | TagEnd::FootnoteDefinition => self.end_level(),
            TagEnd::CodeBlock => self.code(),
            TagEnd::HtmlBlock => self.html(),
            TagEnd::Table => self.table(),
            _ => self.flush(),
        }
    }

    /// The text of an item in a tight list has no paragraph to end it.
    fn start_block(&mut self, offset: usize) {
        self.flush();
        self.offset = offset;
    }

    fn end_level(&mut self) {
        self.flush();
        if self.margin.has_unshown_marker() {
            self.push_row(Vec::new(), 0);
        }
        self.margin.pop();
        if self.gap.is_some() {
            self.leave_gap();
        }
    }

    fn start_link(&mut self, address: &str) {
        self.links.push((address.into(), self.text.text.len()));
        self.push_style(LINK);
    }

    fn end_link(&mut self) {
        self.styles.pop();
        let (address, start) = self.links.pop().expect("a link ends after it starts");
        let is_news = !address.is_empty() && self.text.text[start..] != address;
        if is_news && !address.starts_with('#') && self.links.is_empty() {
            self.write(&format!(" ({address})"), QUIET);
        }
    }

    fn code(&mut self) {
        let (language, code) = self.verbatim.take().unwrap_or_default();
        let code = expand_tabs(&code);
        let tones = self.highlighter.as_mut().and_then(|it| it.tones(&language, &code));
        let (mut styled, mut start) = (Styled::default(), 0);
        for &(end, style) in tones.iter().flat_map(|tones| tones.iter()) {
            styled.push(&code[start..end], style);
            start = end;
        }
        styled.push(&code[start..], Style::new());
        let bar = if self.flavour == Flavour::Plain { "    " } else { "┆ " };
        self.margin.push_bar(Span::styled(bar, QUIET), self.width);
        let room = if self.flavour == Flavour::Chat { self.room() } else { usize::MAX };
        let rows = styled.wrap(room);
        let widest = rows.iter().map(|row| columns(&styled.text[row.clone()])).max().unwrap_or(0);
        let offset = self.offset;
        for row in rows {
            self.offset = offset + row.start;
            self.push_row(self.flavour.order(&styled, row, Level::ltr()), widest);
        }
        self.margin.pop();
    }

    fn html(&mut self) {
        let (_, html) = self.verbatim.take().unwrap_or_default();
        let html = expand_tabs(&html);
        match self.flavour {
            Flavour::Chat => self.write(&html, Style::new()),
            _ => {
                let after_comment = html.strip_prefix("<!--").and_then(|it| it.split_once("-->"));
                self.write(after_comment.map_or(&html, |(_, rest)| rest.trim_start()), QUIET);
            }
        }
        self.flush();
    }

    fn table(&mut self) {
        let mut table = self.table.take().expect("a table ends after it starts");
        table.rows.pop();
        match table.boxed(self.room(), self.flavour) {
            Some(lines) => {
                let widest = lines.first().map_or(0, Line::width);
                for line in lines {
                    self.push_row(line.spans, widest);
                    self.offset += 1;
                }
            }
            None => {
                for record in table.records() {
                    self.text = record;
                    self.flush();
                    self.leave_gap();
                }
            }
        }
    }

    fn rule(&mut self, dash: &str, style: Style) {
        self.push_row(vec![Span::styled(dash.repeat(self.room()), style)], 0);
    }

    fn push_style(&mut self, style: Style) {
        self.styles.push(self.style().patch(style));
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn write(&mut self, text: &str, style: Style) {
        self.text.push(text, self.style().patch(style));
    }

    fn flush(&mut self) {
        let (text, room, offset) = (take(&mut self.text), self.room(), self.offset);
        let direction = bidi::direction(&text.text);
        for row in text.wrap(room) {
            self.offset = offset + row.start;
            let mut spans = self.flavour.order(&text, row.clone(), direction);
            if direction.is_rtl() && self.flavour != Flavour::Plain {
                spans.insert(0, spaces(room.saturating_sub(columns(&text.text[row]))));
            }
            self.push_row(spans, 0);
        }
    }

    fn room(&self) -> usize {
        self.width - self.margin.width()
    }

    fn leave_gap(&mut self) {
        self.gap = Some(self.margin.blank_row());
    }

    fn push_row(&mut self, content: Vec<Span<'static>>, block_width: usize) {
        let offset = self.offset;
        if let Some(gap) = self.gap.take().filter(|_| !self.rows.is_empty()) {
            let offset = offset.saturating_sub(1);
            self.rows.push(Row { margin: gap.len(), line: gap.into(), offset, block_width: 0 });
        }
        let mut spans = self.margin.next_row();
        let margin = spans.len();
        spans.extend(content);
        self.rows.push(Row { line: spans.into(), margin, offset, block_width });
    }
}

fn alert(kind: BlockQuoteKind) -> (&'static str, Style) {
    let (title, colour) = match kind {
        BlockQuoteKind::Note => ("Note", BLUE),
        BlockQuoteKind::Tip => ("Tip", GREEN),
        BlockQuoteKind::Important => ("Important", PURPLE),
        BlockQuoteKind::Warning => ("Warning", AMBER),
        BlockQuoteKind::Caution => ("Caution", RED),
    };
    (title, Style::new().fg(colour))
}
