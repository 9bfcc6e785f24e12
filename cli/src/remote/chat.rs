//! `nbs-chat-remote`.

use std::io::{self, Read};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{CommandFactory, Parser};
use nbs_runtime::ssh::{NOT_FOUND, Ssh};
use nbs_store::chat::MAX_TEXT;

use super::call::Call;
use super::path::command;
use super::show::Shown;
use crate::failure::{Failure, INVALID, Outcome};
use crate::guest::variable;
use crate::tools::Run;

/// Run an nbs-chat command on another machine
#[derive(Parser)]
#[command(name = "nbs-chat-remote", version, arg_required_else_help = true)]
#[command(after_help = "\
Environment: NBS_CHAT_HOST (NAME or USER@NAME; required), NBS_CHAT_PORT, NBS_CHAT_KEY (an identity \
file), NBS_CHAT_BIN (the far nbs-chat), NBS_CHAT_OPTS (ssh's -o options, with commas between)

Exit codes: 0 success, 1 error or ssh failed, 2 file missing or already there, 3 poll timed out, \
4 invalid arguments or configuration")]
pub struct Chat {
    /// As for nbs-chat, with paths on the other machine
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<String>,
}

impl Run for Chat {
    fn run(self) -> Outcome {
        if self.words == ["help"] {
            Self::command().print_help()?;
            return Ok(ExitCode::SUCCESS);
        }
        let invalid = |error| Failure::new(INVALID, error);
        let (ssh, program) = (ssh().map_err(invalid)?, variable("NBS_CHAT_BIN").map_err(invalid)?);
        let arguments = command(&self.words);
        let script = match &program {
            Some(program) => format!("exec {} {arguments}", command([program])),
            None => format!(
                "set -- {arguments}; command -v nbs-chat >/dev/null || exec nbs chat \"$@\"\n\
                 exec nbs-chat \"$@\""
            ),
        };
        let reply =
            Call::new(&ssh, script).logged_in().input(self.input()?).run(&mut Shown::new())?;
        if i32::from(reply.code) == NOT_FOUND {
            let (host, program) = (ssh.host(), program.as_deref().unwrap_or("nbs-chat"));
            return Err(anyhow!(
                "there is no {program:?} on {host}\n\
                 help: run `cargo install --locked --path path/to/nbs` there, or set NBS_CHAT_BIN"
            )
            .into());
        }
        Ok(Some(reply.relay()?).filter(|&code| code <= INVALID).unwrap_or(1).into())
    }
}

impl Chat {
    /// The message, if it is to come from standard input. The far side refuses one that is too long.
    fn input(&self) -> Result<Option<Vec<u8>>> {
        let is_posting = ["send", "warn", "error"].contains(&self.words[0].as_str());
        if !is_posting || self.words.last().is_none_or(|message| message != "-") {
            return Ok(None);
        }
        let mut text = Vec::new();
        io::stdin().take(MAX_TEXT as u64 + 2).read_to_end(&mut text)?;
        Ok(Some(text))
    }
}

fn ssh() -> Result<Ssh> {
    let host = variable("NBS_CHAT_HOST")?;
    let host = host.context("NBS_CHAT_HOST is not set\nhelp: set it to `name` or `user@name`")?;
    let mut ssh = Ssh::to(&host.parse().context("NBS_CHAT_HOST")?);
    if let Some(port) = variable("NBS_CHAT_PORT")? {
        let is_port = port.parse::<u16>().is_ok_and(|port| port > 0);
        ensure!(is_port, "NBS_CHAT_PORT is {port:?}\nhelp: give a number from 1 to 65535");
        ssh = ssh.flag('p', Some(&port));
    }
    if let Some(key) = variable("NBS_CHAT_KEY")? {
        ssh = ssh.flag('i', Some(&key));
    }
    let list = variable("NBS_CHAT_OPTS")?.unwrap_or_default();
    Ok(options(&list)?.iter().fold(ssh, Ssh::option))
}

/// A value may be a list itself, as in `Ciphers=a,b,Compression=yes`.
fn options(list: &str) -> Result<Vec<String>> {
    let mut options: Vec<String> = Vec::new();
    for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let key = item.split_once(['=', ' ']).map(|(key, _)| key);
        if key.is_some_and(|key| key.chars().all(|c| c.is_ascii_alphanumeric())) {
            options.push(item.into());
        } else {
            let last = options.last_mut().with_context(|| {
                format!("NBS_CHAT_OPTS has {item:?}\nhelp: write `Key=value,Key=value`")
            })?;
            *last += &format!(",{item}");
        }
    }
    Ok(options)
}
