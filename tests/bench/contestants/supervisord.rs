//! supervisord, in the foreground and with a socket of its own.

use std::fs;
use std::process::Command;

use anyhow::Result;
use rustix::process::Signal;

use super::Contestant;
use crate::fleet::{Fleet, PROBE};

const SETTINGS: &str = "supervisord.conf";

pub struct Supervisord;

impl Contestant for Supervisord {
    fn name(&self) -> &'static str {
        "supervisord"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["supervisord", "supervisorctl"]
    }

    fn prepare(&self, fleet: &Fleet) -> Result<Command> {
        // One group, since groups are stopped one after another.
        let settings = format!(
            "[supervisord]\n\
             nodaemon = true\n\
             silent = true\n\
             childlogdir = %(here)s\n\
             [unix_http_server]\n\
             file = %(here)s/supervisord.socket\n\
             [supervisorctl]\n\
             serverurl = unix://%(here)s/supervisord.socket\n\
             [rpcinterface:supervisor]\n\
             supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface\n\
             [program:probes]\n\
             command = {PROBE}\n\
             numprocs = {}\n\
             process_name = p%(process_num)d\n\
             autorestart = true\n\
             startsecs = 0\n\
             redirect_stderr = true\n\
             stdout_logfile = NONE\n",
            fleet.size
        );
        fs::write(fleet.dir().join(SETTINGS), settings)?;
        configured(fleet, "supervisord")
    }

    fn detaches(&self) -> bool {
        false
    }

    fn restarts(&self) -> bool {
        true
    }

    fn status(&self, fleet: &Fleet) -> Result<Command> {
        let mut command = configured(fleet, "supervisorctl")?;
        command.arg("status");
        Ok(command)
    }

    /// A signal spares it the start of a second Python.
    fn stop(&self, fleet: &Fleet) -> Result<()> {
        fleet.signal_daemons(Signal::TERM)
    }
}

fn configured(fleet: &Fleet, program: &str) -> Result<Command> {
    let mut command = fleet.command(program)?;
    command.arg("-c").arg(fleet.dir().join(SETTINGS));
    Ok(command)
}
