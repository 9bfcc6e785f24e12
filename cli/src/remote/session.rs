//! `nbs-remote-session`.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::anyhow;
use clap::Parser;
use nbs_actors::home::Home;
use nbs_actors::session::PlainText;
use nbs_runtime::signals::Signals;
use nbs_runtime::ssh::{self, Host, Ssh};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::frame::{Marks, Stage};
use super::path::{MISSING, enter, not_entered};
use crate::failure::{Failure, Outcome};
use crate::tools::Run;
use crate::ts::{Patience, Plan, Progress, Session, Startup, Waited, session_name};

const LOGIN_TIME: Duration = Duration::from_secs(60);

/// Start a shell on another machine in a session, and print its handle
#[derive(Parser)]
#[command(name = "nbs-remote-session", version)]
#[command(after_help = "Exit codes: 0 success, 1 ssh failed, 2 invalid arguments")]
pub struct Login {
    /// NAME or USER@NAME
    host: Host,
    /// A name to list it and find it by
    #[arg(long, value_parser = session_name)]
    name: Option<String>,
    /// The directory to begin in
    #[arg(long, value_name = "PATH")]
    cwd: Option<String>,
}

impl Run for Login {
    const USAGE: u8 = 2;

    fn run(self) -> Outcome {
        let (marks, stops) = (Marks::new(), Signals::new(&[SIGHUP, SIGINT, SIGTERM])?);
        let session = self.plan(&marks).create(&Home::from_environment()?)?;
        if let Err(failure) = self.wait_for_shell(&session, &marks, &stops) {
            session.remove()?;
            return Err(failure);
        }
        writeln!(io::stdout(), "{}", session.handle)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Login {
    fn plan(&self, marks: &Marks) -> Plan {
        // After the profile, which may change the directory too.
        let enter =
            self.cwd.as_deref().map(|dir| format!("cd; {} || exit {MISSING}\n", enter(dir)));
        let shell =
            Plan::shell_after(Startup::Login, &(enter.unwrap_or_default() + &marks.begin()));
        let words: Vec<&String> = [&shell.program].into_iter().chain(&shell.args).collect();
        let ssh = Ssh::to(&self.host).with_terminal().run(&words);
        Plan {
            program: ssh.get_program().to_string_lossy().into(),
            args: ssh.get_args().map(|word| word.to_string_lossy().into()).collect(),
            command: format!("ssh {}", self.host),
            name: self.name.clone(),
            ..shell
        }
    }

    fn wait_for_shell(
        &self,
        session: &Session,
        marks: &Marks,
        stops: &Signals,
    ) -> Result<(), Failure> {
        let (host, mut frame, mut log) = (&self.host, marks.frame(), session.log().reader(0));
        let patience = Patience { interrupt: Some(stops.as_fd()), ..Patience::of(LOGIN_TIME) };
        let waited = session.wait(patience, || {
            let mut new = Vec::new();
            log.read_to_end(&mut new)?;
            frame.feed(&new);
            Ok(if frame.stage == Stage::Before { Progress::Pending } else { Progress::Done(()) })
        })?;
        let error = match waited {
            Waited::Got(()) => return Ok(()),
            Waited::Interrupted => anyhow!("the login to {host} was interrupted"),
            Waited::TimedOut => anyhow!(
                "there was no shell on {host} after {LOGIN_TIME:?}\n\
                 help: check that the profile there asks nothing, and starts no other shell"
            ),
            Waited::Ended(death) => match (death.ending.exit_code(), &self.cwd) {
                (code, Some(dir)) if code == i32::from(MISSING) => {
                    let error = not_entered(host, dir, "--cwd");
                    return Err(Failure::new(Self::USAGE, error));
                }
                (ssh::NOT_FOUND, _) => anyhow!("there is no bash on {host}\nhelp: install it"),
                (code, _) => {
                    let said = PlainText::default().convert(&frame.preamble).to_owned();
                    anyhow!(ssh::explain(host, ExitStatus::from_raw(code << 8), &said))
                }
            },
        };
        Err(error.into())
    }
}
