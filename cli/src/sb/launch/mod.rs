//! `sb` itself: it becomes the agent's CLI, so exit status, signals and the terminal are the CLI's.

mod awaken;
mod candidates;
mod line;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use anyhow::{Context, anyhow};
use clap::{Args, Parser};
use nbs_actors::home::Home;
use nbs_actors::identity::{Cue, DELEGATION_SECRET, Persona, Whereabouts, briefing};
use nbs_actors::solo::{Invocation, Launch, Words};
use nbs_actors::spec::Cli;
use nbs_actors::studio::{Resolved, resolve};
use nbs_runtime::holder::Environment;
use nbs_runtime::linux::birth_of;
use nbs_runtime::site::create_private_dir;
use nbs_store::identity::{Host, NewSession};
use nbs_store::text::printable;

pub use awaken::{AWAKENING, Awaken, invitation};

use super::presence::Census;
use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;

pub type Exports = Vec<(&'static str, OsString)>;

/// Names a launch's own directory, and so marks all that runs within one.
pub const LAUNCH: &str = "NBS_LAUNCH";
/// In that directory, once a hook has waited there for mail.
pub const BELL_LOCK: &str = "bell.lock";
const LAUNCHES: &str = "launches";
pub const SESSION: &str = "INK_SESSION_ID";
/// A launch from within another must not borrow these.
const NOT_INHERITED: [&str; 4] = ["AGENT_ID", SESSION, "INK_STUDIO_ID", AWAKENING];
const TRUSTED: &str = "SSL_CERT_FILE";
/// As from a shell.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run Claude Code, Codex or Gemini CLI as an agent with a lasting identity
#[derive(Parser)]
#[command(name = "sb", version, args_override_self = true)]
#[command(after_help = "It has these commands too, each with a --help:\n  \
    init, awaken, doctor, studio (ws), hooks, permissions, session, agent, mission, memory,\n  \
    document, reminder, auth, workspace, chat (alpha)\n\n\
    The exit status is the CLI's, or 4 for invalid arguments, or 127 if the CLI is not installed.")]
pub struct Command {
    /// The identity [default: AGENT_ID, .ink/identity.json, ~/.ink/config.json]
    #[arg(short, long, value_name = "ID")]
    agent: Option<String>,
    /// Record no session
    #[arg(long)]
    no_session: bool,
    /// List the conversations that could be resumed here, and launch nothing
    #[arg(long)]
    session_candidates: bool,
    /// The same, as JSON
    #[arg(long)]
    session_candidates_json: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
struct Options {
    /// claude, codex or gemini [default: .ink/identity.json, claude]
    #[arg(short, long, value_name = "NAME")]
    backend: Option<String>,
    /// The model, as the CLI names it
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// Skip all of the CLI's permission prompts
    #[arg(long)]
    dangerous: bool,
    /// Say on standard error what is run, and as whom
    #[arg(long)]
    sb_verbose: bool,
    /// A prompt to answer once, and flags for the CLI. What follows `--` is passed as it is
    #[arg(value_name = "PROMPT|FLAG", allow_hyphen_values = true)]
    _described: Vec<OsString>,
    #[arg(skip)]
    words: Words,
}

impl Run for Command {
    fn parse_line(args: &[OsString]) -> Result<Self, clap::Error> {
        let (mut command, words) = line::parse::<Self>(args)?;
        command.options.words = words;
        Ok(command)
    }

    fn run(self) -> Outcome {
        if let Some(word) = self.options.words.runs.iter().flatten().next() {
            super::refuse_command_as_prompt(&word.to_string_lossy())
                .map_err(|error| Failure::new(INVALID, error))?;
        }
        let cwd = current_dir()?;
        let found = resolve(self.agent.as_deref(), self.options.backend.as_deref(), &cwd)
            .map_err(|error| Failure::new(INVALID, error))?;
        if self.session_candidates || self.session_candidates_json {
            return candidates::print(&found, &cwd, self.session_candidates_json);
        }
        let home = Home::from_environment()?;
        let whereabouts = home.whereabouts()?;
        let (store, studio) = (whereabouts.open()?, found.studio_id.as_deref());
        let id = (!self.no_session).then(|| uuid::Uuid::new_v4().to_string());
        let (agent, session) = (&found.agent, id.as_deref());
        let persona = Persona { agent, session, studio, role: found.role.as_deref() };
        let exports = identity_exports(&found, session, &whereabouts);
        let text = briefing(&store, &persona, Cue::Start)?;
        let cli = self.options.prepare(&home, &found.backend, &text, exports)?;

        let backend = found.backend.name();
        let recorded = match session {
            Some(id) => {
                let (directory, host) = (cwd.to_string_lossy(), host(process::id())?);
                store.begin_session(&new_session(&found, id, &directory, &host))
            }
            None => store.enrol(agent, Some(backend)),
        };
        match recorded {
            Ok(()) => {}
            // It could neither take its letters nor keep anything.
            Err(error) if store.is_remote() => return Err(error.into()),
            Err(error) => {
                writeln!(io::stderr(), "warning: no session is recorded: {:#}", anyhow!(error))?
            }
        }
        let census = Census { home, whereabouts, store };
        if census.store.is_remote() {
            // Tells the server which of this machine's sessions have ended since.
            census.sessions(Some(agent))?;
        }
        drop(census);
        become_cli(cli)
    }
}

impl Options {
    fn prepare(
        self,
        home: &Home,
        cli: &Cli,
        briefing: &str,
        mut exports: Exports,
    ) -> Result<process::Command, Failure> {
        let file = locate(cli)?;
        let dir = make_dir(home)?;
        exports.extend(place_exports(home, &dir));
        let launch = Launch {
            dir: &dir,
            program: &env::current_exe()?,
            cwd: &current_dir()?,
            environment: &Environment::from_iter(env::vars_os()),
            exports: &exports,
            briefing,
            model: self.model.as_deref(),
            is_dangerous: self.dangerous,
        };
        let plan = launch.plan(cli, self.words)?;
        if self.sb_verbose {
            let variables = exports.iter().map(|(name, it)| format!("{name}={}", it.display()));
            let words = [file.as_os_str()].into_iter().chain(plan.args.iter().map(|it| &**it));
            let line = shlex::bytes::try_join(words.map(|word| word.as_encoded_bytes()))?;
            for text in variables.map(String::into_bytes).chain([line]) {
                writeln!(io::stderr(), "sb: {}", printable(&text))?;
            }
        }
        Ok(command(&file, cli, plan, &exports))
    }
}

pub fn new_session<'a>(
    found: &'a Resolved,
    id: &'a str,
    directory: &'a str,
    host: &'a Host,
) -> NewSession<'a> {
    let (agent, backend, studio) = (&found.agent, found.backend.name(), found.studio_id.as_deref());
    NewSession { id, agent, backend, directory, studio, host, conversation: None }
}

/// The variables that tell a CLI's tools who they are, and in which store.
pub fn identity_exports(
    found: &Resolved,
    session: Option<&str>,
    whereabouts: &Whereabouts,
) -> Exports {
    let values = [Some(found.agent.as_str()), session, found.studio_id.as_deref()];
    let exports = NOT_INHERITED.into_iter().zip(values);
    let exports = exports.filter_map(|(name, value)| Some((name, value?.into())));
    exports.chain(whereabouts.pins()).collect()
}

/// Those that tell them where they are.
pub fn place_exports(home: &Home, dir: &Path) -> Exports {
    let mut exports = vec![("NBS_HOME", home.path().into()), (LAUNCH, dir.into())];
    // Codex gives an MCP server only what is named, and ours may need to trust the server.
    exports.extend(env::var_os(TRUSTED).map(|file| (TRUSTED, file)));
    exports
}

pub fn locate(cli: &Cli) -> Result<PathBuf, Failure> {
    let name = cli.name();
    which::which(name).map_err(|_| {
        let help = "help: install it, or choose another backend with -b";
        Failure::new(NOT_FOUND, anyhow!("`{name}` is not on the PATH\n{help}"))
    })
}

pub fn command(file: &Path, cli: &Cli, plan: Invocation, exports: &Exports) -> process::Command {
    let mut command = process::Command::new(file);
    for name in NOT_INHERITED.iter().chain(plan.unset).chain([&DELEGATION_SECRET]) {
        command.env_remove(name);
    }
    command.arg0(cli.name()).args(plan.args).envs(plan.set).envs(exports.iter().cloned());
    command
}

pub fn host(pid: u32) -> anyhow::Result<Host> {
    Ok(Host::Process { pid, birth: birth(pid)? })
}

fn birth(pid: u32) -> anyhow::Result<String> {
    birth_of(pid).with_context(|| format!("cannot read /proc/{pid}"))
}

fn current_dir() -> anyhow::Result<PathBuf> {
    env::current_dir().context("cannot find the current directory")
}

fn become_cli(mut cli: process::Command) -> Outcome {
    let error = anyhow!(cli.exec()).context(format!("cannot run {}", cli.get_program().display()));
    Err(Failure::new(NOT_EXECUTABLE, error))
}

pub fn dir_of(home: &Home, pid: u32, birth: &str) -> PathBuf {
    home.path().join(LAUNCHES).join(format!("{pid}-{birth}"))
}

/// The pid and birth of the CLI whose directory this is.
pub fn owner_of(dir: &Path) -> Option<(u32, &str)> {
    let (pid, birth) = dir.file_name()?.to_str()?.split_once('-')?;
    Some((pid.parse().ok()?, birth))
}

/// It is named after this process. Nobody is left to clean up after a CLI, so the next launch does.
pub fn make_dir(home: &Home) -> anyhow::Result<PathBuf> {
    let all = home.path().join(LAUNCHES);
    for entry in fs::read_dir(&all).into_iter().flatten().flatten() {
        let dir = entry.path();
        if owner_of(&dir).is_some_and(|(pid, birth)| birth_of(pid).as_deref() != Some(birth)) {
            let _ = fs::remove_dir_all(dir);
        }
    }
    let dir = dir_of(home, process::id(), &birth(process::id())?);
    create_private_dir(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(dir)
}
