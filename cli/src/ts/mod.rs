//! `nbs-ts`: terminal sessions. Other tools build on [`Plan`] and [`Session`].

mod afar;
mod catalogue;
mod completion;
mod keys;
mod local;
mod note;
mod read;
mod session;
mod shell;
mod wait;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::anyhow;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand};
use nbs_actors::home::Home;
use nbs_actors::session::{LARGEST, SMALLEST};
use nbs_runtime::holder::Size;

use catalogue::Census;
use keys::Key;
pub use local::{LocalRun, LocalSession};
use read::Stripping;
pub use session::{Plan, Session};
pub use shell::{Mark, Marks, Shell, Startup};
pub use wait::{Patience, Progress, Waited};

use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;

pub const NOT_FOUND: u8 = 2;
pub const TIMED_OUT: u8 = 3;

const APPLICATION_CURSOR: u16 = 1;

/// Run programs on terminals that outlast the command, type into them and read them
#[derive(Parser)]
#[command(name = "nbs-ts", version)]
#[command(after_help = "A session's name can stand for its handle.\n\
    Exit codes: 0 success, 1 failure, 2 not found, 3 timeout, 4 invalid arguments")]
pub struct Command {
    #[command(subcommand)]
    verb: Verb,
}

// Building every verb's parser would be a good part of the time of a `send`.
#[derive(Subcommand)]
#[command(defer = true)]
enum Verb {
    /// Start a session, and print its handle
    Create(Create),
    /// Type text, and then Enter
    Send {
        /// Leave out the Enter
        #[arg(long)]
        no_enter: bool,
        handle: String,
        #[arg(allow_hyphen_values = true)]
        text: OsString,
    },
    /// Press keys, such as Ctrl-C, Escape, Up or q
    Keys {
        handle: String,
        #[arg(required = true, value_parser = Key::parse)]
        keys: Vec<Key>,
    },
    /// Print the output since the last read-new
    ReadNew {
        handle: String,
        #[command(flatten)]
        stripping: Stripping,
    },
    /// Print the output, or a part of it
    Read {
        handle: String,
        /// From this byte on
        #[arg(long, value_name = "N", default_value = "0")]
        offset: u64,
        /// Only the last N lines
        #[arg(long, value_name = "N", conflicts_with = "offset")]
        last: Option<usize>,
        #[command(flatten)]
        stripping: Stripping,
    },
    /// Print what a person would see now
    Screen {
        handle: String,
        /// With colours and styles
        #[arg(long)]
        color: bool,
    },
    /// Change the terminal's size
    Resize {
        handle: String,
        /// As 120x40, or 120 40
        #[arg(value_name = "COLUMNSxROWS", required = true, num_args = 1..=2)]
        size: Vec<String>,
    },
    /// Watch a session, read-only; Ctrl-C leaves
    Attach { handle: String },
    /// Wait until the shell has run all that was sent, and print the last exit code
    WaitComplete(Wait),
    /// Wait until some text is in the output
    WaitPattern {
        #[command(flatten)]
        wait: Wait,
        /// Literal text
        #[arg(allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
        pattern: String,
        /// Look only at the output since the last send or keys
        #[arg(long)]
        since_send: bool,
    },
    /// Print alive, or dead and the exit code
    Status { handle: String },
    /// Print the exit code, or -1 while it runs
    ExitCode { handle: String },
    /// Print each session's handle, status, name and command
    List {
        /// Only those with this in their names
        #[arg(long, value_name = "PATTERN")]
        name: Option<String>,
        /// Killed ones too
        #[arg(long)]
        all: bool,
    },
    /// Print the handle of the session with this name
    Find { name: String },
    /// End a session and all that it started; its log stays until gc
    Kill { handle: String },
    /// Remove the sessions that ended long ago
    Gc {
        #[arg(long, value_name = "N", default_value = "4", value_parser = hours)]
        hours: Duration,
    },
}

#[derive(Args)]
struct Create {
    /// A name to list it and find it by
    #[arg(long, value_parser = session_name)]
    name: Option<String>,
    /// [default: 80x24]
    #[arg(long, value_name = "COLUMNSxROWS", value_parser = size)]
    size: Option<Size>,
    /// A script for bash as one argument, or a program and its arguments; `bash` is a shell that
    /// wait-complete can follow
    #[arg(required = true)]
    command: Vec<String>,
}

#[derive(Args)]
struct Wait {
    handle: String,
    /// In seconds
    #[arg(long, value_name = "N", default_value = "60", value_parser = seconds)]
    timeout: Duration,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let (home, mut out) = (Home::from_environment()?, io::stdout());
        if let Some(outcome) = afar::run_there(&home, &self.verb) {
            return outcome;
        }
        let open = |handle: &str| Session::resolve(&home, handle);
        match self.verb {
            Verb::Create(create) => writeln!(out, "{}", create.plan()?.create(&home)?.handle)?,
            Verb::Send { handle, text, no_enter: false } => open(&handle)?.send(text.as_bytes())?,
            Verb::Send { handle, text, no_enter: true } => open(&handle)?.press(text.as_bytes())?,
            Verb::Keys { handle, keys } => press(&open(&handle)?, &keys)?,
            Verb::ReadNew { handle, stripping } => {
                read::print_unread(&open(&handle)?, stripping.form())?
            }
            Verb::Read { handle, last: Some(count), stripping, .. } => {
                read::print_last(&open(&handle)?, count, stripping.form())?;
            }
            Verb::Read { handle, offset, last: None, stripping } => {
                open(&handle)?.output(offset, stripping.form())?.print_new()?
            }
            Verb::Screen { handle, color } => read::print_screen(&open(&handle)?, color)?,
            Verb::Resize { handle, size: words } => {
                let size = size(&words.join("x")).map_err(|e| Failure::new(INVALID, anyhow!(e)))?;
                open(&handle)?.resize(size)?
            }
            Verb::Attach { handle } => read::attach(&open(&handle)?)?,
            Verb::WaitComplete(wait) => {
                let session = open(&wait.handle)?;
                let waited = session.wait_complete(Patience::of(wait.timeout))?;
                let awaited = match session.label().and_then(|label| label.nonce) {
                    Some(_) => "no command completed",
                    None => "no command completed (only `create bash` makes a shell that says so)",
                };
                writeln!(out, "{}", wait.conclude(waited, awaited)?.exit_code)?;
            }
            Verb::WaitPattern { wait, pattern, since_send } => {
                let (session, patience) = (open(&wait.handle)?, Patience::of(wait.timeout));
                let offset = if since_send { session.sent_at()? } else { 0 };
                let waited = session.wait_pattern(pattern.as_bytes(), offset, patience)?;
                wait.conclude(waited, &format!("{pattern:?} did not appear"))?;
            }
            Verb::Status { handle } => print_status(&open(&handle)?)?,
            Verb::ExitCode { handle } => {
                writeln!(out, "{}", exit_code(&open(&handle)?)?.unwrap_or(-1))?
            }
            Verb::List { name, all } => catalogue::list(&home, name.as_deref(), all)?,
            Verb::Find { name } => {
                let session = catalogue::named(&home, &name).ok_or_else(|| {
                    let help = "help: `nbs-ts list` shows the sessions";
                    Failure::new(NOT_FOUND, anyhow!("no session is named {name:?}\n{help}"))
                })?;
                writeln!(out, "{}", session.handle)?;
            }
            Verb::Kill { handle } => {
                let session = open(&handle)?;
                session.kill()?;
                warn_of_unread_input(&session)?;
            }
            Verb::Gc { hours } => match catalogue::collect_garbage(&home, hours)? {
                1 => writeln!(out, "Removed 1 dead session.")?,
                count => writeln!(out, "Removed {count} dead sessions.")?,
            },
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Create {
    fn plan(self) -> Result<Plan, Failure> {
        let plan = match (self.command.join(" ").trim(), &self.command[..]) {
            ("", _) | (_, []) => {
                let error =
                    anyhow!("the command is empty\nhelp: `nbs-ts create bash` starts a shell");
                return Err(Failure::new(INVALID, error));
            }
            (command @ ("bash" | "bash -i"), _) => {
                Plan { command: command.into(), ..Plan::shell(Startup::Interactive) }
            }
            (_, [script]) => Plan::script("-c", script.clone()),
            (_, [program, args @ ..]) => Plan::program(program, args.into()),
        };
        Ok(Plan { name: self.name, size: self.size.unwrap_or(plan.size), ..plan })
    }
}

impl Wait {
    /// A session that has ended gets the timeout's exit code, without the wait for it.
    fn conclude<T>(&self, waited: Waited<T>, failure: &str) -> Result<T, Failure> {
        let cause = match waited {
            Waited::Got(found) => return Ok(found),
            Waited::Ended(death) => format!("{failure} before the session {}", death.ending),
            Waited::TimedOut | Waited::Interrupted => format!("{failure} in {:?}", self.timeout),
        };
        let error = anyhow!("{cause}\nhelp: `nbs-ts screen {}` shows where it is", self.handle);
        Err(Failure::new(TIMED_OUT, error))
    }
}

fn press(session: &Session, keys: &[Key]) -> Result<(), Failure> {
    let has_application_cursor = keys.iter().any(|key| matches!(key, Key::Cursor(_)))
        && session.screen()?.modes.contains(&APPLICATION_CURSOR);
    let typed: String = keys.iter().map(|key| key.sequence(has_application_cursor)).collect();
    session.press(typed.as_bytes())
}

/// `None` while it runs, and -1 for an agent that has never run.
fn exit_code(session: &Session) -> Result<Option<i32>, Failure> {
    if Census::default().is_alive(session)? {
        return Ok(None);
    }
    warn_of_unread_input(session)?;
    Ok(Some(catalogue::last_ending(session)?.map_or(-1, |ending| ending.exit_code())))
}

fn print_status(session: &Session) -> Result<(), Failure> {
    Ok(match exit_code(session)? {
        None => writeln!(io::stdout(), "alive"),
        Some(code) => writeln!(io::stdout(), "dead\nexit_code: {code}"),
    }?)
}

fn warn_of_unread_input(session: &Session) -> io::Result<()> {
    match session.death().map_or(0, |death| death.unread_input) {
        0 => Ok(()),
        count => {
            writeln!(io::stderr(), "warning: it never read the last {count} bytes of its input")
        }
    }
}

pub fn session_name(name: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    ((1..=64).contains(&name.len()) && name.chars().all(is_allowed))
        .then(|| name.into())
        .ok_or("a name is 1 to 64 letters, digits, `_`, `.` and `-`")
}

pub fn seconds(number: &str) -> Result<Duration, &'static str> {
    let duration = number.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    duration.ok_or("give a number that is not negative")
}

fn hours(number: &str) -> Result<Duration, &'static str> {
    seconds(number).map(|duration| duration.saturating_mul(3600))
}

fn size(text: &str) -> Result<Size, String> {
    let (columns, rows) = (SMALLEST.columns..=LARGEST.columns, SMALLEST.rows..=LARGEST.rows);
    let parsed = text.split_once('x').and_then(|(columns, rows)| {
        Some(Size { columns: columns.parse().ok()?, rows: rows.parse().ok()? })
    });
    parsed.filter(|size| columns.contains(&size.columns) && rows.contains(&size.rows)).ok_or_else(
        || {
            format!(
                "{text:?} is not a size\nhelp: give one such as 120x40, from {}x{} to {}x{}",
                SMALLEST.columns, SMALLEST.rows, LARGEST.columns, LARGEST.rows
            )
        },
    )
}
