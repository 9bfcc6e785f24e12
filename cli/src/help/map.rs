//! `nbs --help`: every tool, by what it is for.

use std::fmt::Write;

use crate::style::Palette;
use crate::tools;

const WIDTH: usize = 80;
/// Where the second column begins.
const INDENT: usize = 17;

/// The tools of every day, which get a line each.
pub(super) const MAIN: &[(&str, &str)] = &[
    ("team", "Start a team, watch it and steer it"),
    ("chat-terminal", "Talk with the team"),
    ("dashboard", "See every agent, live"),
    ("sb", "Run a CLI as an agent with a lasting identity"),
    ("doctor", "Find out what is wrong, and what to do"),
];

pub(super) const GROUPS: &[(&str, &str)] = &[
    ("Messages", "chat bus chat-edit chat-repair scribe-log scribe-query"),
    ("Work", "task claim workers hub spawn-worker digest-spawn"),
    ("Studios", "init studio hooks permissions"),
    ("Identities", "repl awaken memory session agent mission"),
    ("Sharing", "serve auth workspace document reminder"),
    ("Terminals", "ts local-run local-session ts-grep ts-query ts-render"),
    (
        "Other machines",
        "remote-run remote-read remote-edit remote-git remote-session remote-build remote-diff \
         remote-status chat-remote claude-remote",
    ),
    ("Documents", "md-viewer honest-parse honest-fmt honest-get honest-build honest-extract"),
    (
        "For scripts",
        "chat-init chat-session-end chat-resume team-check team-status team-kill kick-agent \
         claude sidecar sidecar-restart oracle-reaper mail mcp",
    ),
    ("Installation", "setup upgrade completions man schema ts-sysctl ts-helper"),
];

pub fn render(palette: Palette) -> String {
    let exists = |word: &&str| tools::words().any(|it| it == *word);
    let mut map = format!("{}.\n\n{} nbs <COMMAND> [ARGS]\n", super::ABOUT, palette.bold("Usage:"));
    let mut row = |gap: &str, label: &str, text: &str| {
        let label = palette.bold(format_args!("{label:<0$}", INDENT - 2));
        let _ = writeln!(map, "{gap}  {label}{text}");
    };
    for (index, (word, about)) in MAIN.iter().filter(|(word, _)| exists(word)).enumerate() {
        row(if index == 0 { "\n" } else { "" }, word, about);
    }
    for (index, (heading, words)) in GROUPS.iter().enumerate() {
        row(if index == 0 { "\n" } else { "" }, heading, &fill(words.split(' ').filter(exists)));
    }
    map + "\nTo begin: `nbs team init`, then `nbs team up`.\n\
           `nbs chat send` is also `nbs-chat send`. Every --help has an example.\n"
}

/// A list that is wrapped within the second column.
fn fill<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if INDENT + line.len() + word.len() + ", ,".len() <= WIDTH => {
                line.extend([", ", word]);
            }
            _ => lines.push(word.into()),
        }
    }
    lines.join(&format!(",\n{:INDENT$}", ""))
}
