//! `nbs-local-run` and `nbs-local-session`: a command or a shell, after the user's login files.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::anyhow;
use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use nbs_actors::home::Home;
use nbs_runtime::signals::Signals;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{Patience, Plan, Progress, Startup, TIMED_OUT, Waited, seconds, session_name};
use crate::failure::{Failure, INTERRUPTED, Outcome};
use crate::output::Form;
use crate::tools::Run;

const INVALID: u8 = 2;
/// This long after the timeout the runtime kills the command, as we may have been killed ourselves.
const OVERTIME: Duration = Duration::from_secs(2);

/// Run a command in a login shell on a terminal of its own, and print its output
#[derive(Parser)]
#[command(name = "nbs-local-run", version)]
#[command(after_help = "Exit codes: 0 the command ran, 1 failure, 2 invalid arguments, 3 timeout")]
pub struct LocalRun {
    /// Kill the command after this many seconds
    #[arg(long, value_name = "N", default_value = "300", value_parser = seconds)]
    timeout: Duration,
    /// Exit with the command's own code
    #[arg(long)]
    exit_code: bool,
    /// For bash, as one argument
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    command: String,
}

/// Start a login shell in a session, and print its handle
#[derive(Parser)]
#[command(name = "nbs-local-session", version)]
#[command(after_help = "Exit codes: 0 success, 1 failure, 2 invalid arguments")]
pub struct LocalSession {
    /// A name to list it and find it by
    #[arg(long, value_parser = session_name)]
    name: Option<String>,
}

impl Run for LocalRun {
    const USAGE: u8 = INVALID;

    fn run(self) -> Outcome {
        let mut plan = Plan::script("-lc", self.command);
        // Nobody is there to turn a pager's pages.
        plan.overrides.extend(["PAGER", "GIT_PAGER"].map(|name| (name.into(), Some("cat".into()))));
        let stops = Signals::new(&[SIGHUP, SIGINT, SIGTERM])?;
        let patience = Patience { interrupt: Some(stops.as_fd()), ..Patience::of(self.timeout) };
        plan.lifetime = self.timeout.checked_add(OVERTIME);
        let session = plan.create(&Home::from_environment()?)?;
        let expires = session.label().and_then(|label| label.expires);
        let waited =
            session.output(0, Form::Plain).map_err(Failure::from).and_then(|mut output| {
                session.wait(patience, || output.print_new().map(|()| Progress::<()>::Pending))
            });
        session.remove()?;
        // If our reader kept us waiting, the runtime's kill came first.
        let waited = match waited? {
            Waited::Ended(death) if expires.is_some_and(|at| at <= death.at) => Waited::TimedOut,
            other => other,
        };
        match waited {
            Waited::Ended(death) if self.exit_code => Ok((death.ending.exit_code() as u8).into()),
            Waited::Ended(death) => {
                if death.ending.exit_code() != 0 {
                    writeln!(io::stderr(), "note: the command {}", death.ending)?;
                }
                Ok(ExitCode::SUCCESS)
            }
            Waited::Interrupted => Ok(INTERRUPTED.into()),
            Waited::TimedOut | Waited::Got(()) => {
                let error = anyhow!(
                    "the command was killed after {:?}\n\
                     help: raise --timeout; if it asks for input, use `nbs-local-session`",
                    self.timeout
                );
                Err(Failure::new(TIMED_OUT, error))
            }
        }
    }
}

impl Run for LocalSession {
    const USAGE: u8 = INVALID;

    fn run(self) -> Outcome {
        let plan = Plan { name: self.name, ..Plan::shell(Startup::Login) };
        writeln!(io::stdout(), "{}", plan.create(&Home::from_environment()?)?.handle)?;
        Ok(ExitCode::SUCCESS)
    }
}
