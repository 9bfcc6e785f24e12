//! An agent's screen for a page, as runs of text with their colours.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use ansi_to_tui::IntoText;
use nbs_actors::session::Frame;
use ratatui::style::{Color, Modifier};
use ratatui::text::Span;
use serde::Serialize;
use serde_json::json;

use super::board::Note;
use super::watchers::Pen;
use crate::client::Team;
use crate::dashboard::feed::Feed;
use crate::tui::watch::GAP;

/// In the order of their numbers.
#[rustfmt::skip]
const NAMED: [Color; 16] = {
    use Color::*;
    [Black, Red, Green, Yellow, Blue, Magenta, Cyan, Gray,
     DarkGray, LightRed, LightGreen, LightYellow, LightBlue, LightMagenta, LightCyan, White]
};

/// Each with its class in the style sheet.
const LOOKS: [(Modifier, &str); 7] = [
    (Modifier::BOLD, "bold"),
    (Modifier::DIM, "dim"),
    (Modifier::ITALIC, "italic"),
    (Modifier::UNDERLINED, "underlined"),
    (Modifier::REVERSED, "reversed"),
    (Modifier::HIDDEN, "concealed"),
    (Modifier::CROSSED_OUT, "struck"),
];

/// Its text, its ink and paper as CSS colours, and its looks.
#[derive(Debug, PartialEq, Serialize)]
struct Run(String, Option<String>, Option<String>, Vec<&'static str>);

pub fn follow(team: &Team, agent: &str, pen: &Pen) -> io::Result<()> {
    let feed = Feed::open(team, agent)?;
    while pen.wait(Some(feed.as_fd()), None)? {
        let rested = Instant::now() + GAP;
        match feed.latest() {
            Some(Ok(Frame { rows, .. })) => {
                let rows: Vec<_> = rows.iter().map(|row| runs(row)).collect();
                pen.replace(Note::new("screen", json!({ "rows": rows })));
            }
            Some(Err(fault)) => pen.replace(Note::new("screen", json!({ "fault": fault }))),
            None => {}
        }
        pen.wait(None, Some(rested))?;
    }
    Ok(())
}

fn runs(row: &str) -> Vec<Run> {
    let run = |Span { content, style }| {
        let looks = LOOKS.iter().filter(|(modifier, _)| style.add_modifier.contains(*modifier));
        let looks = looks.map(|(_, class)| *class).collect();
        Run(content.into(), style.fg.and_then(css), style.bg.and_then(css), looks)
    };
    row.into_text().into_iter().flatten().flatten().map(run).collect()
}

fn css(colour: Color) -> Option<String> {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    match colour {
        Color::Rgb(red, green, blue) => Some(format!("#{red:02x}{green:02x}{blue:02x}")),
        Color::Indexed(index @ ..16) => Some(format!("var(--ansi-{index})")),
        Color::Indexed(index @ 16..232) => {
            let [red, green, blue] = [36, 6, 1].map(|place| level((index - 16) / place % 6));
            css(Color::Rgb(red, green, blue))
        }
        Color::Indexed(index) => {
            let grey = 8 + 10 * (index - 232);
            css(Color::Rgb(grey, grey, grey))
        }
        named => css(Color::Indexed(NAMED.iter().position(|it| *it == named)? as u8)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_colour_becomes_css() {
        let row = "a\x1b[0;1;91;44mb\x1b[0;38;5;208;48;5;255mc\x1b[0;7;38;2;1;2;3md";
        let expected = json!([
            ["a", null, null, []],
            ["b", "var(--ansi-9)", "var(--ansi-4)", ["bold"]],
            ["c", "#ff8700", "#eeeeee", []],
            ["d", "#010203", null, ["reversed"]],
        ]);
        assert_eq!(json!(runs(row)), expected);
    }
}
