//! What the transcript holds, which of it is shown, and how each entry looks.

use std::ops::Range;

use jiff::tz::TimeZone;
use nbs_store::chat::{Mention, Message};
use nbs_store::text::printable;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::markdown::{self, Flavour, Highlighter};
use crate::tui::text::{one_line, wrapped};
use crate::tui::theme;

const INDENT: &str = "  ";
const MENTION: Style = Style::new().reversed();
const MATCH: Style = Style::new().fg(theme::AMBER).bold().underlined();

pub enum Content {
    Post(Message),
    Note(Note),
}

/// What the terminal says to its user alone.
pub enum Note {
    Said(String),
    Trouble(String),
    /// Terms, and what each means.
    Glossary(Vec<(String, &'static str)>),
}

/// A message is shown if it passes all of these.
#[derive(Default, PartialEq)]
pub struct Lens {
    pub sender: Option<String>,
    pub mention: Option<String>,
    /// In lower case.
    pub text: Option<String>,
}

pub struct Typesetter {
    pub width: u16,
    pub today: jiff::civil::Date,
    pub highlighter: Highlighter,
}

impl Note {
    /// The commands, a blank row and the keys.
    pub fn of_commands(
        commands: impl Iterator<Item = (String, &'static str)>,
        keys: &[(&str, &'static str)],
    ) -> Self {
        let keys = keys.iter().map(|(key, meaning)| (key.to_string(), *meaning));
        Self::Glossary(commands.chain([(String::new(), "")]).chain(keys).collect())
    }
}

impl Lens {
    pub fn shows(&self, content: &Content) -> bool {
        let Content::Post(post) = content else { return true };
        let has = |text: &String| String::from_utf8_lossy(&post.text).to_lowercase().contains(text);
        self.sender.as_ref().is_none_or(|sender| *sender == post.sender)
            && self.mention.as_ref().is_none_or(|name| mentions(post, name))
            && self.text.as_ref().is_none_or(has)
    }

    /// As in "from ann, with “tests”". Nothing if it shows everything.
    pub fn describe(&self) -> Option<String> {
        let parts = [
            self.sender.as_ref().map(|name| format!("from {name}")),
            self.mention.as_ref().map(|name| format!("to @{name}")),
            self.text.as_ref().map(|text| format!("with “{text}”")),
        ];
        parts.into_iter().flatten().reduce(|all, part| format!("{all}, {part}"))
    }
}

impl Typesetter {
    pub fn new() -> Self {
        Self { width: 0, today: today(), highlighter: Highlighter::new() }
    }

    pub fn set(&mut self, content: &Content, lens: &Lens) -> Vec<Line<'static>> {
        let width = self.width.saturating_sub(INDENT.len() as u16).max(1);
        let (bar, rows): (_, Vec<Line>) = match content {
            Content::Post(post) => return self.post(post, width, lens),
            Content::Note(Note::Said(text)) => {
                (theme::QUIET, wrapped(text.trim_end(), width, Style::new()))
            }
            Content::Note(Note::Trouble(text)) => {
                (theme::TROUBLE, wrapped(text.trim_end(), width, theme::TROUBLE))
            }
            Content::Note(Note::Glossary(terms)) => (theme::QUIET, glossary(terms, width)),
        };
        let rows = rows.into_iter().map(|row| led_by(Span::styled("┃ ", bar), row));
        [Line::default()].into_iter().chain(rows).collect()
    }

    fn post(&mut self, post: &Message, width: u16, lens: &Lens) -> Vec<Line<'static>> {
        let time = post.time.map(|time| time.to_zoned_datetime(TimeZone::system())).map(|time| {
            let format = if time.date() == self.today { "%H:%M" } else { "%Y-%m-%d %H:%M" };
            Span::styled(format!("  {}", time.strftime(format)), theme::QUIET)
        });
        let is_alert = post.sender.starts_with('[');
        let colour = if is_alert { theme::TROUBLE.bold() } else { theme::handle(&post.sender) };
        let heading = [Span::styled(one_line(&post.sender), colour)].into_iter().chain(time);

        let text = printable(&post.text);
        let body = markdown::render(&text, width, Flavour::Chat, &mut self.highlighter);
        let body = body.into_iter().map(|mut row| {
            let text = row.to_string();
            Mention::places_in(text.as_bytes()).for_each(|place| mark(&mut row, place, MENTION));
            let found = lens.text.iter().flat_map(|wanted| places_of(wanted, &text));
            found.for_each(|place| mark(&mut row, place, MATCH));
            led_by(INDENT.into(), row)
        });
        [Line::default(), Line::from_iter(heading)].into_iter().chain(body).collect()
    }
}

pub fn today() -> jiff::civil::Date {
    jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system()).date()
}

pub fn mentions(post: &Message, name: &str) -> bool {
    post.mentions().iter().any(|mention| mention.handle == name)
}

fn led_by(lead: Span<'static>, mut row: Line<'static>) -> Line<'static> {
    row.spans.insert(0, lead);
    row
}

fn glossary(terms: &[(String, &str)], width: u16) -> Vec<Line<'static>> {
    let column =
        terms.iter().map(|(term, _)| term.len() as u16 + 2).max().unwrap_or(0).min(width / 2);
    let rows = terms.iter().flat_map(|(term, meaning)| {
        let (term, meaning) =
            (wrapped(term, column, Style::new()), wrapped(meaning, width - column, Style::new()));
        let column = usize::from(column);
        // An entry with no text is a blank row.
        (0..term.len().max(meaning.len()).max(1)).map(move |row| {
            let term = term.get(row).map(Line::to_string).unwrap_or_default();
            let meaning = meaning.get(row).cloned().unwrap_or_default();
            led_by(Span::styled(format!("{term:column$}"), theme::KEY), meaning)
        })
    });
    rows.collect()
}

/// Where `wanted`, which is in lower case, is in `text` in any case.
fn places_of<'a>(wanted: &'a str, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    text.char_indices().filter_map(move |(start, _)| {
        let (mut rest, mut end) = (wanted, start);
        while !rest.is_empty() {
            let next = text[end..].chars().next()?;
            rest = next.to_lowercase().try_fold(rest, |rest, c| rest.strip_prefix(c))?;
            end += next.len_utf8();
        }
        Some(start..end)
    })
}

/// Adds a style to these bytes of the row's text.
fn mark(row: &mut Line<'static>, place: Range<usize>, style: Style) {
    let mut start = 0;
    for span in std::mem::take(&mut row.spans) {
        let text = &*span.content;
        let [from, to] =
            [place.start, place.end].map(|at| at.saturating_sub(start).min(text.len()));
        start += text.len();
        let marked = span.style.patch(style);
        let parts =
            [(&text[..from], span.style), (&text[from..to], marked), (&text[to..], span.style)];
        let parts = parts.into_iter().filter(|(text, _)| !text.is_empty());
        row.spans.extend(parts.map(|(text, style)| Span::styled(text.to_owned(), style)));
    }
}
