//! Reading Codex's screen. Its status reports give the state, which text that it merely prints
//! cannot imitate. They carry no message, so the screen gives the cause.

use crate::backend::{Activity, Input, Reading};
use crate::session::{Report, Screen};

const PROMPT_MARK: char = '›';
const REPLY_MARK: char = '•';
const ERROR_MARK: char = '■';
const RULE: char = '─';
const BUSY_HINT: &str = "esc to interrupt";

/// The titles of the dialogs that come before its first report, and what each means.
const START_DIALOGS: [(&str, &str); 4] = [
    (
        "Folder access",
        "it asks whether to trust this folder; set `trust_project = true` in the spec, or answer it",
    ),
    ("Hooks need review", "it asks you to review hooks of your own; attach and answer it"),
    ("Welcome to Codex", "it needs a login: run `codex login`, and then kick it"),
    ("is no longer available", "its model has been retired; set another `model` in the spec"),
];
const QUESTIONS: [&str; 3] = ["Would you like to ", "Do you want to ", "Allow "];
/// Other dialogs' first choices may grant more than one request.
const ALLOW_ONCE: [&str; 2] = ["1. Yes, proceed", "1. Allow"];
const LOGIN_ERRORS: [&str; 3] = [
    "unexpected status 401",
    "Failed to refresh token",
    "Your access token could not be refreshed",
];

pub fn read(screen: &Screen) -> Reading {
    let input = input(screen);
    let activity = match (screen.report(), &input) {
        (Some(report), _) => activity(report, &input, screen),
        (None, Input::Absent) => {
            let dialog = START_DIALOGS.iter().find(|(title, _)| screen.shows(title));
            dialog.map_or(Activity::Silent, |(_, cause)| Activity::Blocked((*cause).into()))
        }
        // Its last report is further back than the output that was replayed.
        (None, _) if screen.has_replayed() && screen.shows(BUSY_HINT) => Activity::Working,
        // The box is drawn before it is ready.
        (None, _) => Activity::Silent,
    };
    Reading { activity, input }
}

fn activity(report: &Report, input: &Input, screen: &Screen) -> Activity {
    let is_retry = |line: String| line.contains("Reconnecting...") && line.contains(BUSY_HINT);
    match (report.state.as_str(), report.kind.as_str()) {
        ("idle" | "done", _) => Activity::Idle,
        ("working", _) if screen.lines().any(is_retry) => {
            Activity::Retrying("a request failed, and it is trying again".into())
        }
        ("working", _) => Activity::Working,
        // The dialog waits until no key has been pressed for a second.
        ("blocked", "permission") if *input != Input::Absent => Activity::Silent,
        ("blocked", "permission") if let Some(request) = request(screen) => {
            Activity::Asking(request)
        }
        ("blocked", _) => Activity::Blocked("it asks a question; attach and answer it".into()),
        ("error", _) => match error(screen) {
            Some(error) if LOGIN_ERRORS.iter().any(|start| error.starts_with(start)) => {
                Activity::LoggedOut(format!("it needs a login, and then a kick: {error}"))
            }
            error => Activity::Failed(error.unwrap_or("its turn ended in an error".into())),
        },
        _ => Activity::Silent,
    }
}

/// What a dialog shows from its question to its first choice.
fn request(screen: &Screen) -> Option<String> {
    let rows: Vec<String> = screen.lines().collect();
    let choice = |row: &str| row.trim_start_matches([PROMPT_MARK, ' ']).to_owned();
    let first = rows.iter().rposition(|row| choice(row).starts_with("1. "))?;
    ALLOW_ONCE.iter().find(|words| choice(&rows[first]).starts_with(*words))?;
    // A dialog's rows are indented. The topmost question is taken, as a command may contain one.
    let top = rows[..first].iter().rposition(|row| !is_continuation(row)).map_or(0, |row| row + 1);
    let shown = rows[top..first].iter().map(|row| row.trim()).filter(|row| !row.is_empty());
    let shown: Vec<&str> = shown.collect();
    let question = shown.iter().position(|row| QUESTIONS.iter().any(|it| row.starts_with(it)));
    Some(format!("this: {}", shown[question.unwrap_or(0)..].join(" ")))
}

/// The last entry of the history, if that is an error.
fn error(screen: &Screen) -> Option<String> {
    let end = box_top(screen)?;
    let marks = [PROMPT_MARK, REPLY_MARK, ERROR_MARK];
    let start = (0..end).rfind(|row| screen.row(*row).starts_with(marks))?;
    let rows = (start..end).map(|row| screen.row(row));
    let rows: Vec<String> =
        rows.take_while(|row| !row.is_empty() && !row.starts_with(RULE)).collect();
    Some(rows.join(" ").strip_prefix(ERROR_MARK)?.trim().into())
}

fn input(screen: &Screen) -> Input {
    let Some(top) = box_top(screen) else { return Input::Absent };
    let (row, column) = screen.cursor();
    let below = || row + 1..screen.rows();
    let rule = below().find(|row| screen.row(*row).starts_with(RULE));
    let bottom =
        rule.or_else(|| below().find(|row| screen.row(*row).is_empty())).unwrap_or(row + 1);
    let rows: Vec<String> = (top..bottom).map(|row| screen.bright_row(row)).collect();
    let bright = rows.join("\n");
    let bright = bright.trim_start_matches(PROMPT_MARK).trim();
    // A draft of spaces has no placeholder.
    let has_placeholder = screen.row(top).chars().count() > 2;
    match (row, column) == (top, 2) && bright.is_empty() && has_placeholder {
        true => Input::Empty,
        false => Input::Draft(bright.into()),
    }
}

/// The box has the cursor in it. Past prompts and menus have the same mark, but not that.
fn box_top(screen: &Screen) -> Option<usize> {
    let top = (0..=screen.cursor().0).rfind(|row| !is_continuation(&screen.row(*row)))?;
    (screen.shows_cursor() && screen.row(top).starts_with(PROMPT_MARK)).then_some(top)
}

fn is_continuation(row: &str) -> bool {
    row.is_empty() || row.starts_with(' ')
}

#[cfg(test)]
mod tests {
    use nbs_runtime::holder::Size;

    use super::*;

    const EMPTY: &str = "› \x1b[2mAsk Codex\x1b[0m";

    /// The cursor is where `^` is.
    fn reading(state: &str, history: &str, content: &str) -> Reading {
        let text =
            format!("\x1b]7501;state={state}\x07{history}\n\n───\n{content}\n───\n  footer\x1b8");
        let mut screen = Screen::new(Size::DEFAULT);
        screen.replay(text.replace('\n', "\r\n").replace('^', "\x1b7").as_bytes());
        read(&screen)
    }

    fn empty_box() -> String {
        EMPTY.replacen(' ', " ^", 1)
    }

    #[test]
    fn only_an_empty_box_is_empty() {
        let draft = |text: &str| Input::Draft(text.into());
        for (content, expected) in [
            (empty_box(), Input::Empty),
            ("› ^hello".into(), draft("hello")),
            ("›  ^".into(), draft("")),
            ("› ^ ".into(), draft("")),
            ("› ^\n\n  ab".into(), draft("ab")),
            ("! ^".into(), Input::Absent),
            (format!("{}\x1b[?25l", empty_box()), Input::Absent),
            (format!("{EMPTY}\n───\n  reverse-i-search: ^"), Input::Absent),
        ] {
            assert_eq!(reading("idle", "› earlier", &content).input, expected, "{content:?}");
        }
    }

    #[test]
    fn only_the_latest_error_says_that_a_login_is_needed() {
        let refused = "■ unexpected status 401 Unauthorized";
        let activity = |history: &str| reading("error", history, &empty_box()).activity;
        assert!(matches!(activity(refused), Activity::LoggedOut(_)));
        assert!(matches!(activity(&format!("{refused}\n\n› again")), Activity::Failed(_)));
        assert_eq!(activity(&format!("{refused}\n\n■ a\nb")), Activity::Failed("a b".into()));
    }

    #[test]
    fn a_dialog_is_answerable_only_once_it_shows() {
        let blocked = "blocked:kind=permission";
        let dialog = "• Running\n  Would you like to run this?\n\n  $ ls\n\n› 1. Yes, proceed (y)";
        assert_eq!(reading(blocked, dialog, &empty_box()).activity, Activity::Silent);
        assert_eq!(
            reading(blocked, dialog, "^\x1b[?25l").activity,
            Activity::Asking("this: Would you like to run this? $ ls".into())
        );
    }
}
