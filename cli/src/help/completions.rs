//! `nbs completions`, and the answer to each press of Tab.
//!
//! The script only calls `nbs -- WORDS`, so it never goes stale. Agents' names come from the team's
//! files: no runtime is asked or started.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::{env, iter};

use clap::{Parser, ValueEnum};
use clap_complete::env::{Bash, EnvCompleter, Fish, Zsh};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};

use super::built;
use crate::client::Selector;
use crate::failure::Outcome;
use crate::tools::{self, Run};

/// Names the shell, when it asks for completions.
const VARIABLE: &str = "NBS_COMPLETE";
/// The ids of the arguments that name a member of a team.
const MEMBER_ARGUMENTS: &[&str] = &["agent", "guest"];

/// Print a script that makes a shell complete commands and agents' names
#[derive(Parser)]
#[command(name = "nbs-completions", version)]
#[command(after_help = "In .bashrc, or in .zshrc after compinit:\n  \
    source <(nbs completions SHELL)")]
pub struct Command {
    shell: Shell,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let register = |shell: &dyn EnvCompleter, name| {
            shell.write_registration(VARIABLE, name, name, "nbs", &mut io::stdout())
        };
        let each_tool = |suffix| tools::names().flat_map(|name| [" ", name, suffix]).collect();
        match self.shell {
            Shell::Bash => {
                register(&Bash, "nbs")?;
                let tools: String = each_tool("");
                writeln!(io::stdout(), r#"eval "$(complete -p nbs){tools}""#)?;
            }
            Shell::Zsh => {
                register(&Zsh, "nbs")?;
                writeln!(io::stdout(), "compdef{}", each_tool("=nbs"))?;
            }
            Shell::Fish => {
                iter::once("nbs").chain(tools::names()).try_for_each(|it| register(&Fish, it))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn is_requested() -> bool {
    env::var_os(VARIABLE).is_some()
}

/// `args` are `nbs`, `--` and the words on the shell's line.
pub fn answer(args: &[OsString]) -> Outcome {
    let words: Vec<String> = args[2..].iter().map(|word| word.to_string_lossy().into()).collect();
    let command = || {
        let name = words.first().and_then(|path| Path::new(path).file_name()?.to_str());
        let command = name.and_then(tools::command).unwrap_or_else(tools::as_subcommands);
        with_members(built(command), &words)
    };
    let here = env::current_dir().ok();
    CompleteEnv::with_factory(command).var(VARIABLE).try_complete(args, here.as_deref())?;
    Ok(ExitCode::SUCCESS)
}

fn with_members(command: clap::Command, words: &[String]) -> clap::Command {
    command.mut_subcommands(|child| with_members(child, words)).mut_args(|arg| {
        if !MEMBER_ARGUMENTS.contains(&arg.get_id().as_str()) {
            return arg;
        }
        let root = option(words, "--root").map(Into::into);
        let selector = Selector { root, team: option(words, "--team").map(Into::into) };
        arg.add(ArgValueCandidates::new(move || members(&selector)))
    })
}

fn members(selector: &Selector) -> Vec<CompletionCandidate> {
    let spec = selector.find().ok().and_then(|team| team.dir().last_spec());
    let agents = spec.iter().flat_map(|spec| &spec.agents);
    agents.map(|agent| CompletionCandidate::new(&agent.name)).collect()
}

/// An option's value on a line that is too unfinished to parse. Bash makes a word of the `=`.
fn option<'a>(words: &'a [String], flag: &str) -> Option<&'a str> {
    let pieces = words.iter().flat_map(|word| word.splitn(2, '='));
    pieces.filter(|piece| !piece.is_empty()).skip_while(|piece| *piece != flag).nth(1)
}
