//! `nbs-remote-run`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use nbs_runtime::ssh::{Host, Ssh, quoted};

use super::call::Call;
use super::path::{enter, not_entered};
use super::show::Shown;
use crate::failure::{Failure, Outcome};
use crate::tools::Run;

/// Any exit code could be the command's own, so the script says this on its standard error.
const NO_DIRECTORY: &str = "no-directory";

/// Run one command on another machine, and print its output
#[derive(Parser)]
#[command(name = "nbs-remote-run", version)]
#[command(after_help = "Exit codes: 0 the command ran, 1 ssh failed, 2 invalid arguments, \
                        3 timed out")]
pub struct Once {
    /// NAME or USER@NAME
    host: Host,
    /// The directory to run it in [default: the far user's home]
    #[arg(long, value_name = "PATH")]
    cwd: Option<String>,
    /// End the command after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// For the far user's shell, as one argument
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    command: String,
}

impl Run for Once {
    const USAGE: u8 = 2;

    fn run(self) -> Outcome {
        let Self { host, cwd, timeout, command } = self;
        let dir = cwd.as_deref().unwrap_or(".");
        // The space keeps a leading dash from being the shell's option.
        let (enter, command) = (enter(dir), quoted(&format!(" {command}")));
        let script = format!(
            "{enter} 2>/dev/null || {{ echo {NO_DIRECTORY} >&2; exit; }}\n\
             exec \"${{SHELL:-/bin/sh}}\" -c {command} 2>&1"
        );
        let ssh = Ssh::to(&host);
        let call = Call::new(&ssh, script).logged_in().timeout(Duration::from_secs(timeout.into()));
        let reply = call.run(&mut Shown::new())?;
        if reply.stderr.trim_end() == NO_DIRECTORY {
            let error = not_entered(&host, dir, "--cwd");
            return Err(Failure::new(Self::USAGE, error));
        }
        if reply.code != 0 {
            writeln!(io::stderr(), "warning: the command exited with {}", reply.code)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
