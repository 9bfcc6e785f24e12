//! Reading Claude Code's screen. Its state comes from its status reports, which text that it
//! merely prints cannot imitate.

use crate::backend::{Activity, Input, Reading};
use crate::session::{Report, Screen};

/// A past prompt and a menu's pointer have a plain space after the mark.
const PROMPT_MARK: &str = "❯\u{a0}";
const LIMIT_DIALOG: &str = "Stop and wait for limit to reset";
/// Its status and tips take up to this many rows above the box. Higher ones are the conversation.
const STATUS_ROWS: usize = 4;
const RULE: char = '─';

pub fn read(screen: &Screen) -> Reading {
    let input = input(screen);
    let activity = match screen.report() {
        Some(report)
            if report.state == "blocked"
                && input == Input::Absent
                && screen.shows(LIMIT_DIALOG)
                && report.kind.is_empty() =>
        {
            return Reading {
                activity: Activity::Failed("it has reached a usage limit".into()),
                input: Input::BehindLimit,
            };
        }
        Some(report) => activity(report, screen),
        // It started while no runtime was there to ask for reports.
        None if screen.has_replayed() && input != Input::Absent => {
            match screen.shows("esc to interrupt") {
                true => Activity::Working,
                false => Activity::Idle,
            }
        }
        None => Activity::Silent,
    };
    Reading { activity, input }
}

fn activity(Report { state, kind, message }: &Report, screen: &Screen) -> Activity {
    let above =
        (0..screen.cursor().0).rev().map(|row| screen.row(row)).filter(|row| !row.is_empty());
    let is_retrying = || {
        above
            .take(1 + STATUS_ROWS)
            .any(|row| row.contains("etrying in ") && row.contains(" · attempt "))
    };
    match (state.as_str(), kind.as_str()) {
        ("idle" | "done", _) => Activity::Idle,
        // The turn is over, but a background shell or subagent is not.
        ("working", _) if message.ends_with(" still running") => Activity::Idle,
        ("working", _) => match is_retrying() {
true => Activity::Retrying("a request failed, and it is trying again".into()),
false => Activity::Working,
},
("blocked", _) if message == "trust this folder" => {
            Activity::Blocked("it asks whether to trust this folder; set `trust_project = true` in the spec, or answer it".into())
        }
        ("blocked", "auth") => Activity::LoggedOut(format!("it needs a login, and then a kick: {message}")),
        // Other dialogs' first choices grant more than one request.
        ("blocked", "permission") if screen.lines().any(|line| line.ends_with(" 1. Yes")) => {
            Activity::Asking(message.trim_start_matches("approve ").into())
        }
        ("blocked", _) => Activity::Blocked(format!("it asks: {message}")),
        ("error", _) => Activity::Failed(message.clone()),
        _ => Activity::Silent,
    }
}

/// The box is wherever the cursor is parked: between two rules, with the mark on its first row.
fn input(screen: &Screen) -> Input {
    let (row, column) = screen.cursor();
    let is_rule = |row: &usize| screen.row(*row).starts_with(RULE);
    let (Some(top), Some(bottom)) = ((0..row).rfind(is_rule), (row..screen.rows()).find(is_rule))
    else {
        return Input::Absent;
    };
    let text: Vec<String> = (top + 1..bottom).map(|row| screen.bright_row(row)).collect();
    let text = text.join("\n");
    let Some(bright) = text.strip_prefix(PROMPT_MARK) else { return Input::Absent };
    // The caret's own cell is bright, even on a placeholder.
    let is_placeholder = bright.chars().count() == 1 && screen.row(row).chars().count() > 3;
    match column == 2 && bottom == top + 2 && (bright.is_empty() || is_placeholder) {
        true => Input::Empty,
        false => Input::Draft(bright.into()),
    }
}

#[cfg(test)]
mod tests {
    use nbs_runtime::holder::Size;

    use super::*;

    fn input_with(content: &str, column: usize) -> Input {
        let mut screen = Screen::new(Size::DEFAULT);
        screen.replay(
            format!("❯ earlier\r\n─── bob ─\r\n{content}\r\n─────\x1b[3;{}H", column + 1)
                .as_bytes(),
        );
        input(&screen)
    }

    #[test]
    fn only_an_empty_box_is_empty() {
        let draft = |text: &str| Input::Draft(text.into());
        for (content, column, expected) in [
            ("❯\u{a0}", 2, Input::Empty),
            ("❯\u{a0}\x1b[7mT\x1b[0;2mry this\x1b[0m", 2, Input::Empty),
            ("❯\u{a0}T", 2, draft("T")),
            ("❯\u{a0}hello", 2, draft("hello")),
            ("❯\u{a0} ", 3, draft("")),
            ("❯\u{a0}\r\n  ab", 2, draft("\n  ab")),
            ("!\u{a0}", 2, Input::Absent),
            (" ❯ 1. Yes", 1, Input::Absent),
        ] {
            assert_eq!(input_with(content, column), expected, "{content:?}");
        }
    }
}
