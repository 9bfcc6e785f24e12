//! An example of every command, from `examples.sh`.

use clap::Command;

/// A command with subcommands shows only the first few of theirs.
const MOST_SHOWN: usize = 4;

pub fn all() -> impl Iterator<Item = &'static str> {
    include_str!("examples.sh").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// The examples of the subcommand at `path` in a built tool.
pub fn of<'a>(tool: &'a Command, path: &'a [&str]) -> impl Iterator<Item = &'static str> + 'a {
    let fits = move |line: &&str| {
        let words = invocation(line);
        words.first().is_some_and(|name| name == tool.get_name())
            && subcommands(tool, &words).starts_with(path)
    };
    all().filter(fits).take(MOST_SHOWN)
}

/// The first tool that a line of shell calls, and its arguments. Empty if it calls none.
pub fn invocation(line: &str) -> Vec<String> {
    let words = shlex::split(line).unwrap_or_default().into_iter();
    words
        .skip_while(|word| {
            !word.starts_with("nbs-") && !word.starts_with("honest-") && word != "sb"
        })
        .take_while(|word| !matches!(word.as_str(), "<" | ">" | "|"))
        .collect()
}

fn subcommands<'a>(mut command: &'a Command, words: &[String]) -> Vec<&'a str> {
    let descend = |word| {
        command = command.find_subcommand(word)?;
        Some(command.get_name())
    };
    words.iter().filter_map(descend).collect()
}
