//! Asking the user's systemd, through `systemctl` and `loginctl`.

use std::process::{Command, Stdio};

use anyhow::{Context, anyhow, ensure};
use nbs_store::text::printable;
use nix::unistd::getuid;

pub const NO_LINGERING: &str = "lingering is off, so your last logout ends the service and its \
    agents, and it starts at your login and not at boot\n\
    help: `loginctl enable-linger` turns it on";

/// What systemd says of a unit, which need not exist.
pub struct State {
    /// Such as `active`, `inactive` or `failed`.
    pub activity: String,
    pub is_enabled: bool,
    pub main_pid: Option<u32>,
}

impl State {
    /// This is also how we learn that there is a systemd to ask.
    pub fn of(unit: &str) -> anyhow::Result<Self> {
        let shown = systemctl(&["show", "--property=ActiveState,UnitFileState,MainPID", unit])
            .map_err(|error| {
                anyhow!(
                    "there is no systemd user manager here: {error:#}\n\
                     help: nbs needs none, as any command starts the runtime; to keep that up, \
                     have this system's own supervisor run `nbs-ts-helper`"
                )
            })?;
        let value = |key: &str| shown.lines().find_map(|line| line.strip_prefix(key));
        Ok(Self {
            activity: value("ActiveState=").unwrap_or("unknown").into(),
            is_enabled: value("UnitFileState=") == Some("enabled"),
            main_pid: value("MainPID=").and_then(|pid| pid.parse().ok()).filter(|pid| *pid != 0),
        })
    }

    pub fn is_active(&self) -> bool {
        self.activity == "active"
    }
}

pub fn systemctl(args: &[&str]) -> anyhow::Result<String> {
    output_of("systemctl", &[&["--user"], args].concat())
}

/// logind knows nothing of a user who neither is logged in nor lingers, and then fails.
pub fn is_lingering() -> bool {
    let args = ["show-user", &getuid().to_string(), "--property=Linger"];
    output_of("loginctl", &args).is_ok_and(|shown| shown.trim() == "Linger=yes")
}

fn output_of(program: &str, args: &[&str]) -> anyhow::Result<String> {
    let output = (Command::new(program).args(args).stdin(Stdio::null()).output())
        .with_context(|| format!("cannot run `{program}`"))?;
    let complaint = printable(output.stderr.trim_ascii());
    ensure!(output.status.success(), "`{program}` failed: {complaint}");
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
