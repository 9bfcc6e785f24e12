use super::{built, examples, family, map, with_examples};
use crate::tools;

#[test]
fn the_help_of_every_command_has_an_example_of_it() {
    for tool in tools::visible().map(with_examples) {
        for (path, command) in family(&tool) {
            let help = command.clone().render_long_help().to_string();
            let example = help.split_once("Examples:\n").and_then(|(_, rest)| rest.lines().next());
            let is_apt = |line: &str| line.contains(command.get_name());
            assert!(example.is_some_and(is_apt), "{} {path:?} needs an example", tool.get_name());
        }
    }
}

#[test]
fn every_example_parses() {
    for line in examples::all() {
        let words = examples::invocation(line);
        let Some(tool) = tools::command(&words[0]) else { continue };
        if let Err(error) = built(tool).try_get_matches_from(words) {
            panic!("{line}\n{error}");
        }
    }
}

#[test]
fn the_map_has_every_tool_once() {
    let grouped = map::GROUPS.iter().flat_map(|(_, words)| words.split(' '));
    let mapped: Vec<_> = map::MAIN.iter().map(|(word, _)| *word).chain(grouped).collect();
    for tool in tools::as_subcommands().get_subcommands() {
        let count = mapped.iter().filter(|word| **word == tool.get_name()).count();
        assert_eq!(count, 1, "{}", tool.get_name());
    }
}
