//! The table of tools, and the choice among them.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::{CommandFactory, Parser};

use nbs_actors::home::{GUARDIAN_FLAG, Home, RUNTIME_FLAG};
use nbs_runtime::brood;

use crate::failure::{Failure, INVALID, Outcome};
use crate::help::{self, completions};
use crate::style::Palette;
use crate::team::{self, legacy};

/// A tool's command line. Its clap name is the name that it is called under.
pub trait Run: Parser {
    /// The exit code for a bad command line.
    const USAGE: u8 = INVALID;

    /// Rewrites what clap cannot parse.
    fn respell(_args: &mut [OsString]) {}

    /// For a tool of whose command line only a part is its own.
    fn parse_line(args: &[OsString]) -> Result<Self, clap::Error> {
        Self::try_parse_from(args)
    }

    fn run(self) -> Outcome;
}

/// Only the chosen tool's parser is ever built, which keeps start-up short. For the same reason,
/// subcommands are marked `defer`.
struct Tool {
    name: &'static str,
    command: fn() -> clap::Command,
    run: fn(Vec<OsString>) -> Outcome,
    #[cfg(test)]
    parse: fn(&mut [OsString]) -> Result<(), clap::Error>,
}

impl Tool {
    /// What follows `nbs` to call it.
    fn word(&self) -> &'static str {
        self.name.trim_start_matches("nbs-")
    }
}

const fn tool<T: Run>(name: &'static str) -> Tool {
    Tool {
        name,
        command: <T as CommandFactory>::command,
        #[cfg(test)]
        parse: |args| {
            T::respell(args);
            T::parse_line(args).map(drop)
        },
        run: |mut args| {
            T::respell(&mut args);
            match T::parse_line(&args) {
                Ok(command) => command.run(),
                Err(error) => {
                    Err(Failure::new(T::USAGE, help::illustrate(error, T::command, &args)))
                }
            }
        },
    }
}

const SB: &str = "sb";

const TOOLS: &[Tool] = &[
    // One line per tool.
    tool::<team::Command>("nbs-team"),
    tool::<crate::dashboard::Command>("nbs-dashboard"),
    tool::<crate::chat::Command>("nbs-chat"),
    tool::<crate::chat_terminal::Command>("nbs-chat-terminal"),
    tool::<crate::bootstrap::Command>("nbs-chat-init"),
    tool::<crate::chat::Edit>("nbs-chat-edit"),
    tool::<crate::chat::Repair>("nbs-chat-repair"),
    tool::<crate::bus::Command>("nbs-bus"),
    tool::<crate::scribe::Log>("nbs-scribe-log"),
    tool::<crate::scribe::Query>("nbs-scribe-query"),
    tool::<crate::ts::Command>("nbs-ts"),
    tool::<crate::ts::LocalRun>("nbs-local-run"),
    tool::<crate::ts::LocalSession>("nbs-local-session"),
    tool::<legacy::Check>("nbs-team-check"),
    tool::<legacy::Status>("nbs-team-status"),
    tool::<legacy::Kill>("nbs-team-kill"),
    tool::<legacy::Kick>("nbs-kick-agent"),
    tool::<legacy::RestartSidecars>("nbs-sidecar-restart"),
    tool::<crate::task::Command>("nbs-task"),
    tool::<crate::claim::Command>("nbs-claim"),
    tool::<crate::workers::Command>("nbs-workers"),
    tool::<crate::workers::SpawnWorker>("nbs-spawn-worker"),
    tool::<crate::workers::DigestSpawn>("nbs-digest-spawn"),
    tool::<crate::workers::Reaper>("nbs-oracle-reaper"),
    tool::<crate::sb::memory::Command>("nbs-memory"),
    tool::<crate::sb::document::Command>("nbs-document"),
    tool::<crate::sb::reminder::Command>("nbs-reminder"),
    tool::<crate::sb::init::Command>("nbs-init"),
    tool::<crate::sb::studio::Command>("nbs-studio"),
    tool::<crate::sb::hooks::Command>("nbs-hooks"),
    tool::<crate::sb::permissions::Command>("nbs-permissions"),
    tool::<crate::sb::session::Command>("nbs-session"),
    tool::<crate::sb::agent::Command>("nbs-agent"),
    tool::<crate::sb::mission::Command>("nbs-mission"),
    tool::<crate::sb::account::auth::Command>("nbs-auth"),
    tool::<crate::sb::account::workspace::Command>("nbs-workspace"),
    tool::<crate::serve::Command>("nbs-serve"),
    tool::<crate::hub::Command>("nbs-hub"),
    tool::<crate::sb::launch::Command>(SB),
    tool::<crate::sb::chat::Command>("nbs-repl"),
    tool::<crate::sb::launch::Awaken>("nbs-awaken"),
    tool::<crate::guest::Claude>("nbs-claude"),
    tool::<crate::guest::Sidecar>("nbs-sidecar"),
    tool::<crate::remote::Once>("nbs-remote-run"),
    tool::<crate::remote::Read>("nbs-remote-read"),
    tool::<crate::remote::Edit>("nbs-remote-edit"),
    tool::<crate::remote::Git>("nbs-remote-git"),
    tool::<crate::remote::Login>("nbs-remote-session"),
    tool::<crate::remote::Build>("nbs-remote-build"),
    tool::<crate::remote::Diff>("nbs-remote-diff"),
    tool::<crate::remote::Status>("nbs-remote-status"),
    tool::<crate::remote::Chat>("nbs-chat-remote"),
    tool::<crate::remote::Claude>("nbs-claude-remote"),
    tool::<crate::session_end::SessionEnd>("nbs-chat-session-end"),
    tool::<crate::session_end::Resume>("nbs-chat-resume"),
    tool::<crate::logs::Grep>("nbs-ts-grep"),
    tool::<crate::logs::Query>("nbs-ts-query"),
    tool::<crate::logs::Render>("nbs-ts-render"),
    tool::<crate::viewer::Command>("nbs-md-viewer"),
    tool::<crate::service::Helper>("nbs-ts-helper"),
    tool::<crate::service::Sysctl>("nbs-ts-sysctl"),
    tool::<crate::honest::Parse>("honest-parse"),
    tool::<crate::honest::Format>("honest-fmt"),
    tool::<crate::honest::Get>("honest-get"),
    tool::<crate::honest::Build>("honest-build"),
    tool::<crate::honest::Extract>("honest-extract"),
    tool::<crate::setup::Command>("nbs-setup"),
    tool::<crate::doctor::Command>("nbs-doctor"),
    tool::<crate::upgrade::Command>("nbs-upgrade"),
    tool::<completions::Command>("nbs-completions"),
    tool::<help::man::Command>("nbs-man"),
    tool::<help::schema::Command>("nbs-schema"),
    tool::<crate::hook::Mail>("nbs-mail"),
    tool::<crate::mcp::Command>("nbs-mcp"),
    tool::<crate::hook::Command>("nbs-hook"),
    tool::<crate::link::Command>("nbs-link"),
];

pub fn run(mut args: Vec<OsString>) -> Outcome {
    match &args[..] {
        [program, flag, home] if flag == GUARDIAN_FLAG => {
            nbs_runtime::guardian::run(Home::at(home).site(program.into()))?;
            return Ok(ExitCode::SUCCESS);
        }
        [program, flag, home] if flag == RUNTIME_FLAG => {
            nbs_actors::runtime::run(&Home::at(home), program.into(), names())?;
            return Ok(ExitCode::SUCCESS);
        }
        [_, flag, program, rest @ ..] if flag == brood::KEEPER_FLAG => {
            let code = brood::keep(program, rest);
            return Ok(code.with_context(|| format!("cannot run {}", program.display()))?.into());
        }
        _ => {}
    }
    let called_as = args.first().and_then(|path| Path::new(path).file_name()?.to_str());
    if called_as == Some(SB) {
        return run_as_sb(args);
    }
    if let Some(tool) = called_as.and_then(find) {
        return (tool.run)(args);
    }
    let word = args.get(1).map(|word| word.to_string_lossy().into_owned());
    match word.as_deref() {
        Some("help") if args.len() > 2 => {
            help::with_examples((find_word(&args[2].to_string_lossy())?.command)()).print_help()?;
            Ok(ExitCode::SUCCESS)
        }
        None | Some("help" | "--help" | "-h") => {
            write!(io::stdout(), "{}", help::map::render(Palette::of(&io::stdout())))?;
            Ok(ExitCode::SUCCESS)
        }
        Some("--") if completions::is_requested() => completions::answer(&args),
        Some(SB) => run_as_sb(args.split_off(1)),
        Some("--version" | "-V") => {
            writeln!(io::stdout(), "nbs {}", env!("CARGO_PKG_VERSION"))?;
            Ok(ExitCode::SUCCESS)
        }
        Some(word) => {
            let tool = find_word(word)?;
            args.splice(..2, [tool.name.into()]);
            (tool.run)(args)
        }
    }
}

/// Whatever is not one of its commands is for the launcher.
fn run_as_sb(mut args: Vec<OsString>) -> Outcome {
    match args.get(1).and_then(|word| crate::sb::tool_for(word.to_str()?)).and_then(find) {
        Some(tool) => {
            let name = format!("{SB} {}", args[1].display());
            args.splice(..2, [name.into()]);
            (tool.run)(args)
        }
        None => (find_word(SB)?.run)(args),
    }
}

pub fn names() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().map(|tool| tool.name)
}

/// What follows `nbs` to call each.
pub fn words() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().map(Tool::word)
}

pub fn command(name: &str) -> Option<clap::Command> {
    find(name).map(|tool| (tool.command)())
}

/// As a run would.
#[cfg(test)]
pub fn parse(name: &str, args: &[String]) -> Result<(), clap::Error> {
    let mut args: Vec<_> = args.iter().map(OsString::from).collect();
    (find(name).expect("there is such a tool").parse)(&mut args)
}

/// The parsers of the tools that people call.
pub fn visible() -> impl Iterator<Item = clap::Command> {
    TOOLS.iter().map(|tool| (tool.command)()).filter(|command| !command.is_hide_set())
}

/// `nbs` as one parser.
pub fn as_subcommands() -> clap::Command {
    let tools = TOOLS.iter().map(|tool| (tool.command)().name(tool.word()));
    clap::Command::new("nbs").subcommands(tools.filter(|command| !command.is_hide_set()))
}

fn find(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| tool.name == name)
}

fn find_word(word: &str) -> Result<&'static Tool, Failure> {
    TOOLS.iter().find(|tool| tool.word() == word).ok_or_else(|| {
        let error = anyhow!("there is no command `{word}`\nhelp: `nbs --help` lists them");
        Failure::new(INVALID, error)
    })
}
