use super::{built, examples, family, map, with_examples};
use crate::{sb, tools};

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

/// Parses, and runs nothing.
#[test]
#[ignore = "needs the samples"]
fn samples_every_tool_in_the_manual_takes_its_example() {
    let samples = std::env::var("NBS_SAMPLES").expect("NBS_SAMPLES is not set");
    let manual = std::fs::read_to_string(format!("{samples}/../reference/nbs-tools.txt")).unwrap();
    let regex = |source| regex_lite::Regex::new(source).unwrap();
    let parser = |name: &str| tools::command(name).unwrap_or_else(|| panic!("there is no {name}"));

    let headings = regex(r"(?m)^((?:nbs|honest)-[a-z-]+)( [a-z-]+)?$");
    let mut headings: Vec<_> = headings.captures_iter(&manual).collect();
    // That one is a file for a shell to source, and the guests' tests do.
    headings.retain(|heading| &heading[1] != "nbs-launch-agent");
    assert!(headings.len() > 80, "only {} headings were found", headings.len());
    for heading in headings {
        let tool = parser(&heading[1]);
        let word =
            heading.get(2).map(|word| word.as_str().trim()).filter(|it| !it.starts_with('-'));
        assert!(word.is_none_or(|word| tool.find_subcommand(word).is_some()), "no {}", &heading[0]);
    }

    // What a shell would have made of them.
    let script = manual.replace("\\\n", "").replace("$HANDLE", "a1b2c3d4");
    let script = regex(r"\$\(\(.*\)\)").replace_all(&script, "1");
    let script = regex(r"\w+=\$\((.*)\)").replace_all(&script, "$1");
    // The viewer's examples have no heading, and end at its list of features.
    let blocks =
        regex(r"(?s)\n(?:Example:|Terminal markdown viewer)(.*?)\n(?:When to use|Features)");
    let lines = blocks.captures_iter(&script).flat_map(|it| it.get(1).unwrap().as_str().lines());
    let calls: Vec<_> = lines.map(examples::invocation).filter(|words| !words.is_empty()).collect();
    assert!(calls.len() > 80, "only {} examples were found", calls.len());
    for words in calls {
        if let Err(error) = parser(&words[0]).try_get_matches_from(&words) {
            panic!("{words:?}\n{error}");
        }
    }
}

/// Parses, and runs nothing.
#[test]
#[ignore = "needs the samples"]
fn samples_every_sb_example_in_the_manual_is_accepted() {
    let samples = std::env::var("NBS_SAMPLES").expect("NBS_SAMPLES is not set");
    let manual = std::fs::read_to_string(format!("{samples}/../reference/sb-cli.txt")).unwrap();
    let regex = |source| regex_lite::Regex::new(source).unwrap();
    let manual = manual.replace("<email>", "name@example.com");
    let script = regex(r"<[a-z-]+>|\[(?:id|ws)\]").replace_all(&manual, "name");
    let examples = regex(r"(?m)^(?:eval \$\(|echo .*\| )?(sb(?: [^#)\n]*)?)(?:[#)]|$)");

    let mut count = 0;
    for example in examples.captures_iter(&script) {
        let line = &example[1];
        // A sentence that starts with a command.
        if line.contains(" is ") || line.trim_end().ends_with([':', '.']) {
            continue;
        }
        let words = shlex::split(line).unwrap();
        // The launcher would take any command that is missing for a prompt.
        let command = words.get(1).filter(|word| word.chars().all(char::is_alphabetic));
        let (tool, args) = match command.map(String::as_str) {
            Some(word) => (sb::tool_for(word).unwrap_or_else(|| panic!("no {line}")), &words[1..]),
            None => ("sb", &words[..]),
        };
        if let Err(error) = tools::parse(tool, args) {
            assert!(!error.use_stderr(), "{line}\n{error}");
        }
        count += 1;
    }
    assert!(count > 70, "only {count} examples were found");
}
