//! Bringing teams back after a reboot.
//!
//! The login shell reads the user's profile and then runs us, so the environment goes from its
//! memory to the runtime's, and a profile that prints or hangs harms nothing else.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};

use anyhow::{Context, anyhow};
use nbs_actors::home::{Home, TeamId};
use nbs_actors::protocol::{Request, Response};
use nbs_runtime::holder::Environment;

use super::helper;
use crate::client;
use crate::failure::{Failure, Outcome};

/// What systemd tells a service about itself, and would mislead an agent's own programs.
const SERVICE_VARIABLES: [&str; 4] =
    ["NOTIFY_SOCKET", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID"];

/// Starts a login shell that ends by calling [`revive`].
pub fn log_in(home: &Home) -> anyhow::Result<Child> {
    let shell = env::var_os("SHELL").map_or("/bin/sh".into(), PathBuf::from);
    let mut login_name = OsString::from("-");
    login_name.push(shell.file_name().unwrap_or_default());

    let program = home.tools().join(helper::NAME);
    let words =
        ["exec".as_ref(), program.as_os_str(), "--revive-in".as_ref(), home.path().as_ref()];
    let script = shlex::bytes::try_join(words.map(OsStr::as_bytes))?;

    let mut command = Command::new(&shell);
    command.arg0(login_name).arg("-c").arg(OsStr::from_bytes(&script)).stdin(Stdio::null());
    for name in SERVICE_VARIABLES {
        command.env_remove(name);
    }
    command
        .spawn()
        .with_context(|| format!("cannot run {}, so no team is brought back", shell.display()))
}

/// Gives this process's environment to each team that is up and has lost its own.
pub fn revive(home: &Home) -> Outcome {
    let mut code = ExitCode::SUCCESS;
    for team in home.running_teams() {
        if let Err(failure) = revive_team(home, &team) {
            let cause = failure.message();
            code = Failure::from(anyhow!("{}: {cause}", describe(&team))).report();
        }
    }
    Ok(code)
}

fn revive_team(home: &Home, team: &TeamId) -> Result<(), Failure> {
    let request =
        Request::Revive { team: team.clone(), environment: Environment::of_this_process() };
    let news = match client::ask(home, &request)? {
        Response::Up { not_started, .. } if !not_started.is_empty() => {
            return Err(anyhow!("could not start {}", not_started.join(", ")).into());
        }
        Response::Up { .. } => "is back",
        _ => "needs no revival",
    };
    Ok(writeln!(io::stderr(), "The {} {news}.", describe(team))?)
}

fn describe(TeamId { root, name }: &TeamId) -> String {
    format!("team `{name}` in {}", root.display())
}
