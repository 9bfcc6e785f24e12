//! What the commands say about themselves: the map, examples, man pages and completions.
//!
//! All of it is laid over the tools' parsers on request, so an ordinary command pays for none.

pub mod completions;
mod examples;
pub mod man;
pub mod map;
pub mod schema;
#[cfg(test)]
mod tests;

use std::ffi::OsString;

use clap::Command;
use clap::error::ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand};

const ABOUT: &str = "Supervises teams of AI coding agents";

/// If the tool's answer to these arguments is its help, that help with examples.
pub fn illustrate(answer: clap::Error, tool: fn() -> Command, args: &[OsString]) -> clap::Error {
    match answer.kind() {
        DisplayHelp | DisplayHelpOnMissingArgumentOrSubcommand => {
            with_examples(tool()).try_get_matches_from(args).err().unwrap_or(answer)
        }
        _ => answer,
    }
}

pub fn with_examples(tool: Command) -> Command {
    fn add(command: Command, tool: &Command, path: &[&str]) -> Command {
        let lines: String = examples::of(tool, path).map(|line| format!("\n  {line}")).collect();
        if lines.is_empty() {
            return command;
        }
        let style = *command.get_styles().get_header();
        let notes = command.get_after_help().map(|notes| format!("\n\n{notes}"));
        command
            .after_help(format!("{style}Examples:{style:#}{lines}{}", notes.unwrap_or_default()))
            .mut_subcommands(|child| {
                let name = child.get_name().to_owned();
                add(child, tool, &[path, &[&name]].concat())
            })
    }
    let tool = built(tool);
    add(tool.clone(), &tool, &[])
}

/// With its deferred subcommands filled in.
fn built(mut command: Command) -> Command {
    command.build();
    command
}

/// A built tool and each visible subcommand at any depth, with the words that lead to it.
fn family(tool: &Command) -> Vec<(Vec<&str>, &Command)> {
    let children = tool.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help");
    let descendants = children.flat_map(|child| {
        let lead =
            |(path, command): (Vec<_>, _)| ([vec![child.get_name()], path].concat(), command);
        family(child).into_iter().map(lead)
    });
    [(Vec::new(), tool)].into_iter().chain(descendants).collect()
}
