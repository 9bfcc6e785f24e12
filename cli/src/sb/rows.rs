//! Agents and sessions as styled rows, which are printed once or drawn on a live screen.

use std::io::{self, BufWriter, Write};

use nbs_store::identity::{Agent, Host, Letter, Priority};
use ratatui::backend::IntoCrossterm;
use ratatui::style::Style;
use ratatui::text::{Line, Span, Text};
use serde::Serialize;

use super::presence::Sighting;
use crate::json;
use crate::style::Palette;
use crate::tui::text::{age, one_line};
use crate::tui::theme;

pub type Row = Line<'static>;
pub type Cell = Span<'static>;

/// More of a note or a letter than this is left to the command that shows it whole.
const GIST_CHARS: usize = 100;

pub fn print(rows: impl IntoIterator<Item = Row>) -> io::Result<()> {
    let has_colour = Palette::of(&io::stdout()).is_on;
    let mut out = BufWriter::new(io::stdout().lock());
    for row in rows {
        for Span { content, style } in row.spans {
            match has_colour {
                true => write!(out, "{}", style.into_crossterm().apply(content))?,
                false => write!(out, "{content}")?,
            }
        }
        writeln!(out)?;
    }
    out.flush()
}

/// Without their styles.
pub fn text(rows: Vec<Row>) -> String {
    Text::from(rows).to_string()
}

pub fn print_json(records: impl IntoIterator<Item = impl Serialize>) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    records.into_iter().try_for_each(|record| json::write_line(&mut out, &record))?;
    out.flush()
}

pub fn plain(text: impl AsRef<str>) -> Cell {
    one_line(text.as_ref()).into()
}

pub fn quiet(text: impl AsRef<str>) -> Cell {
    plain(text).style(theme::QUIET)
}

pub fn name(agent: &str) -> Cell {
    plain(agent).style(theme::handle(agent))
}

/// Each cell but a row's last is padded to its column's width.
pub fn columns(mut table: Vec<Vec<Cell>>) -> Vec<Row> {
    for cells in &mut table {
        while cells.pop_if(|cell| cell.content.is_empty()).is_some() {}
    }
    let count = table.iter().map(Vec::len).max().unwrap_or(0);
    let width = |at| table.iter().filter_map(|cells| cells.get(at)).map(Cell::width).max();
    let widths: Vec<usize> = (0..count).filter_map(width).collect();
    let lay_out = |cells: Vec<Cell>| {
        let (mut row, mut gap) = (Row::default(), 0);
        for (cell, width) in cells.into_iter().zip(&widths) {
            row.push_span(" ".repeat(gap));
            gap = width - cell.width() + 2;
            row.push_span(cell);
        }
        row
    };
    table.into_iter().map(lay_out).collect()
}

pub fn state(seen: &Sighting) -> Cell {
    let text = format!("{} {}", theme::glyph(seen.status), seen.state_word());
    Span::styled(text, theme::state(seen.status))
}

pub fn session(seen: &Sighting) -> Vec<Cell> {
    let session = &seen.session;
    vec![
        plain(seen.short_id()),
        state(seen),
        plain(&session.backend),
        plain(age(session.active_at)),
        plain(host(seen)),
        quiet(&session.directory),
    ]
}

pub fn host(seen: &Sighting) -> String {
    match &seen.session.host {
        Host::Team { team, .. } => format!("team {team}"),
        Host::Process { pid, .. } if seen.is_live() => format!("pid {pid}"),
        Host::Process { .. } => "-".into(),
        Host::Elsewhere { machine } => format!("on {}", machine.as_deref().unwrap_or("the server")),
    }
}

/// Those of one agent, each with its note and the way to it.
pub fn sessions<'a>(seen: impl Iterator<Item = &'a Sighting> + Clone) -> Vec<Row> {
    let mut rows = Vec::new();
    for (row, seen) in columns(seen.clone().map(session).collect()).into_iter().zip(seen) {
        rows.push(indented(2, row));
        rows.extend(seen.session.note.iter().map(|note| indented(4, gist(note))));
        rows.extend(seen.attach.iter().map(|command| indented(4, quiet(command))));
    }
    rows
}

pub fn unread(agent: &Agent) -> Cell {
    match agent.unread {
        0 => quiet("no unread"),
        count => Span::styled(format!("{count} unread"), Style::new().fg(theme::AMBER)),
    }
}

/// Who wrote it and when, and whatever else about it is out of the ordinary.
pub fn heading(letter: &Letter) -> Row {
    let mut row = Row::from_iter([quiet(format!("#{} ", letter.id)), name(letter.sender.as_str())]);
    row.extend(letter.is_from_person.then(|| quiet(" (person)")));
    let urgency = if letter.priority > Priority::Normal { theme::TROUBLE } else { theme::QUIET };
    let marks = [
        Some(quiet(age(letter.sent_at))),
        (letter.priority != Priority::Normal)
            .then(|| Span::styled(letter.priority.as_str(), urgency)),
        (letter.kind != Default::default()).then(|| plain(letter.kind.as_str())),
        letter.thread.as_ref().map(|key| plain(format!("thread {key}"))),
    ];
    row.extend(marks.into_iter().flatten().flat_map(|mark| ["  ".into(), mark]));
    row
}

pub fn gist(text: &str) -> Cell {
    match text.char_indices().nth(GIST_CHARS) {
        Some((end, _)) => plain(format!("{}…", &text[..end])),
        None => plain(text),
    }
}

pub fn indented(width: usize, row: impl Into<Row>) -> Row {
    let mut row = row.into();
    row.spans.insert(0, " ".repeat(width).into());
    row
}
