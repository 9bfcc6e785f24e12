//! Reading Gemini's screen. Its title gives its state, and its layout the rest: what a model or a
//! tool prints is indented or boxed in, so it can reach neither the left nor the right margin.

use std::ops::RangeInclusive;

use crate::backend::{Activity, Input, Reading};
use crate::session::Screen;

const PLACEHOLDER: &str = "  Type your message or @path/to/file";
/// Braille patterns.
const SPINNER: RangeInclusive<char> = '\u{2801}'..='\u{28ff}';
const RULE: char = '─';
const LIMITS: [&str; 2] = ["Usage limit reached", "We are currently experiencing high demand"];
const LOGINS: [&str; 4] =
    ["Enter Gemini API Key", "Get started", "Waiting for auth", "Authentication timed out"];
const REFUSED_LOGINS: [&str; 5] =
    ["\"code\":401", "UNAUTHENTICATED", "API key not valid", "API key expired", "invalid_grant"];

pub fn read(screen: &Screen) -> Reading {
    let mut rows: Vec<String> = screen.lines().collect();
    while rows.pop_if(|row| row.is_empty()).is_some() {}
    let title = screen.title().chars().next();
    if let Some(dialog) = dialog(&rows, screen.columns()).filter(|_| title.is_some()) {
        let activity = asked_by(&dialog);
        let input = if matches!(activity, Activity::Failed(_)) {
            Input::BehindLimit
        } else {
            Input::Absent
        };
        return Reading { activity, input };
    }
    let (above, input) = input(&rows).unwrap_or((&rows, Input::Absent));
    let status = status(above);
    let is_spinning =
        status.contains("(esc to cancel") || status.contains(|c| SPINNER.contains(&c));
    let activity = match title {
        // The title can miss the end of a turn that Escape ends just as the window is resized.
        Some('✦') if !is_spinning && input != Input::Absent => outcome(above),
        Some('✦' | '⏲') if status.contains(" (Attempt ") => {
            Activity::Retrying("a request failed, and it is trying again".into())
        }
        Some('✦' | '⏲') => Activity::Working,
        // There has been no turn, so any history is old. It shows a box before it has loaded.
        Some('◇') if !screen.earlier_title().starts_with(['✦', '⏲', '✋']) => {
            match has_loaded(above) {
                true => Activity::Idle,
                false => Activity::Silent,
            }
        }
        Some('◇') => match outcome(above) {
            // It is being redrawn. An error with no box would be taken for a dialog.
            Activity::Failed(_) if input == Input::Absent => Activity::Silent,
            outcome => outcome,
        },
        // The turn has printed more than is replayed.
        None if is_spinning => Activity::Working,
        _ => Activity::Silent,
    };
    Reading { activity, input }
}

/// The rows of a frame that ends the screen. A tool's frame is narrower.
fn dialog(rows: &[String], columns: usize) -> Option<Vec<&str>> {
    let (bottom, rows) = rows.split_last()?;
    let is_dialog = bottom.ends_with('╯') && bottom.chars().count() + 1 >= columns;
    let inside = rows.iter().rev().map_while(|row| row.trim_start().strip_prefix('│'));
    let inside = inside.map(|row| row.strip_suffix('│').unwrap_or(row).trim());
    let mut inside: Vec<&str> = inside.filter(|row| !row.is_empty()).collect();
    inside.reverse();
    Some(inside).filter(|inside| is_dialog && !inside.is_empty())
}

fn asked_by(dialog: &[&str]) -> Activity {
    let first_choice = dialog.iter().enumerate().rev().find_map(|(row, text)| {
        Some((row, text.trim_start_matches(['●', ' ']).strip_prefix("1. ")?))
    });
    let (end, first_choice) = first_choice.unwrap_or((dialog.len(), ""));
    // A command or a change has a frame of its own.
    let rows = dialog[..end].iter().filter(|row| !row.starts_with(['╭', '╰']));
    let rows = rows.map(|row| row.trim_matches(['│', ' ']));
    let text = rows.collect::<Vec<_>>().join(" ");
    let starts_with_any = |starts: &[&str]| {
        starts.iter().any(|start| {
            text.trim_start_matches(|c: char| !c.is_ascii_alphabetic()).starts_with(start)
        })
    };
    if first_choice == "Allow once" {
        Activity::Asking(text.trim_start_matches("? ").into())
    } else if starts_with_any(&LIMITS) {
        Activity::Failed(text.split(" /").next().unwrap_or_default().into())
    } else if starts_with_any(&["Do you trust the files in this folder?"]) {
        Activity::Blocked(
            "it asks whether to trust this folder; set `trust_project = true` in the spec, or answer it".into(),
        )
    } else if starts_with_any(&LOGINS) {
        Activity::Blocked("it needs a login: log in with `gemini`, and then kick it".into())
    } else {
        Activity::Blocked(format!("it asks: {}", dialog[0]))
    }
}

/// The box is between the last two rules. Also returns the rows above it.
fn input(rows: &[String]) -> Option<(&[String], Input)> {
    let bottom = rows.iter().rposition(|row| row.starts_with(RULE))?;
    let top = rows[..bottom].iter().rposition(|row| row.starts_with(RULE))?;
    let content = rows[top + 1..bottom].join("\n");
    // The mark is a star under `dangerous`.
    let text = content.strip_prefix(" >").or(content.strip_prefix(" *"))?;
    let input = match text.strip_prefix(' ').unwrap_or(text) {
        PLACEHOLDER => Input::Empty,
        draft => Input::Draft(draft.into()),
    };
    Some((&rows[..top], input))
}

/// Just above the box it counts its context files, of which our briefing is one.
fn has_loaded(above: &[String]) -> bool {
    above.iter().rev().take_while(|row| !row.starts_with(RULE)).any(|row| row.contains(" file"))
}

/// The paragraph above the last rule before the box.
fn status(above: &[String]) -> String {
    let rule = above.iter().rposition(|row| row.starts_with(RULE)).unwrap_or(0);
    above[..rule].rsplit(String::is_empty).next().unwrap_or_default().join(" ")
}

/// How the last turn ended, by the last thing in its history.
fn outcome(history: &[String]) -> Activity {
    let is_item = |row: &String| {
        ["✕ [API Error", "ℹ Request cancelled.", "✦", "╰", ">", " > "]
            .iter()
            .any(|mark| row.starts_with(mark))
    };
    let Some(last) = history.iter().rposition(is_item) else { return Activity::Idle };
    let (earlier, item) = history.split_at(last);
    if item[0].starts_with('✕') {
        let rows = item.iter().map(|row| row.trim_matches(['✕', ' ']));
        let error = rows.take_while(|row| !row.is_empty()).collect::<Vec<_>>().join(" ");
        match REFUSED_LOGINS.iter().any(|sign| error.contains(sign)) {
            true => Activity::LoggedOut(format!("it needs a login, and then a kick: {error}")),
            false => Activity::Failed(error),
        }
    } else if item[0].starts_with('ℹ') && !ends_with_cancelled_tool(earlier) {
        Activity::Undone
    } else {
        Activity::Idle
    }
}

/// A turn that is cancelled in a tool or its dialog is kept.
fn ends_with_cancelled_tool(history: &[String]) -> bool {
    let rows = history.iter().rev().skip_while(|row| row.is_empty());
    rows.take_while(|row| row.starts_with(['│', '╰'])).any(|row| row.starts_with("│ -  "))
}

#[cfg(test)]
mod tests {
    use nbs_runtime::holder::Size;

    use super::*;

    const EMPTY: &str = " >   Type your message or @path/to/file";

    fn reading(title: &str, rows: &str) -> Reading {
        let mut screen = Screen::new(Size { columns: 50, rows: 30 });
        screen.replay(
            format!("\x1b]0;✦\x07{}\x1b]0;{title}\x07", rows.replace('\n', "\r\n")).as_bytes(),
        );
        read(&screen)
    }

    fn at_rest(history: &str, content: &str) -> Reading {
        reading("◇  Ready", &format!("{history}\n\n───\n mode\n───\n{content}\n───\n footer"))
    }

    #[test]
    fn only_an_empty_box_is_empty() {
        for (content, expected) in [
            (EMPTY, Input::Empty),
            (&EMPTY.replace('>', "*"), Input::Empty),
            (" > hello", Input::Draft("hello".into())),
            (" >", Input::Draft("".into())),
            (" >\n   ab", Input::Draft("\n   ab".into())),
            (" !   Type your shell command", Input::Absent),
            (" (r:)    Type your message or @path/to/file", Input::Absent),
        ] {
            assert_eq!(at_rest("", content).input, expected, "{content:?}");
        }
    }

    #[test]
    fn the_last_item_tells_how_a_turn_ended() {
        for (history, expected) in [
            (
                "> go\n\n✕ [API Error: a\n  b]\n\nℹ Hint",
                Activity::Failed("[API Error: a b]".into()),
            ),
            ("✕ [API Error: a]\n\n> go\n\n✦ So:\n  ✕ [API Error: a]", Activity::Idle),
            ("│ ✓  Shell\n╰─╯\n\nℹ Request cancelled.", Activity::Undone),
            ("│ -  Shell\n╰─╯\n\nℹ Request cancelled.", Activity::Idle),
        ] {
            assert_eq!(at_rest(history, EMPTY).activity, expected, "{history:?}");
        }
    }

    #[test]
    fn the_status_row_corrects_a_stale_title() {
        for (status, expected) in
            [("", Activity::Undone), ("(esc to cancel, 2s)", Activity::Working)]
        {
            let rows =
                format!("ℹ Request cancelled.\n {status} ? for shortcuts\n──\n\n──\n{EMPTY}\n──");
            assert_eq!(reading("✦  Working…", &rows).activity, expected);
        }
    }

    #[test]
    fn a_tools_frame_is_no_dialog() {
        let frame = |width| format!("│ Usage limit reached. │\n╰{}╯", "─".repeat(width));
        assert_eq!(reading("✦", &frame(44)).activity, Activity::Working);
        let limit = Activity::Failed("Usage limit reached.".into());
        assert_eq!(reading("✦", &frame(48)).activity, limit);
    }
}
