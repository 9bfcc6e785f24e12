//! A home's systemd user unit, as files.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use nbs_actors::home::Home;
use nbs_actors::toolbox;
use nbs_store::file::{if_present, replace};

use super::helper;

pub struct Unit {
    pub name: String,
    pub file: PathBuf,
    pub home: Home,
}

/// What becomes of the teams that were up, when the service starts after a reboot.
#[derive(Clone, Copy, PartialEq)]
pub enum AtBoot {
    Wait,
    Revive,
}

const REVIVE_FLAG: &str = " --revive-teams";

impl Unit {
    pub fn of(home: Home) -> anyhow::Result<Self> {
        let config = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
        let config = (config.filter(|dir| dir.is_absolute()))
            .or_else(|| Some(env::home_dir()?.join(".config")))
            .context("HOME is not set\nhelp: set it to your home directory")?;
        // However a home is spelt, it has one unit.
        let home = fs::canonicalize(home.path()).map_or(home, Home::at);
        let name = format!("{}-{}.service", helper::NAME, home.fingerprint());
        Ok(Self { file: config.join("systemd/user").join(&name), name, home })
    }

    /// `None` if it is not installed.
    pub fn installed(&self) -> anyhow::Result<Option<AtBoot>> {
        let text = if_present(fs::read_to_string(&self.file))
            .with_context(|| format!("cannot read {}", self.file.display()))?;
        let revives = |text: &str| text.lines().any(|line| line.ends_with(REVIVE_FLAG));
        Ok(text.map(|text| if revives(&text) { AtBoot::Revive } else { AtBoot::Wait }))
    }

    /// The file that the service runs, if it is still there.
    pub fn program(&self) -> Option<PathBuf> {
        fs::canonicalize(self.links().join(helper::NAME)).ok()
    }

    pub fn write(&self, program: &Path, at_boot: AtBoot) -> anyhow::Result<()> {
        let text = self.text(at_boot)?;
        toolbox::fill(&self.links(), program, [helper::NAME].into_iter(), |_| true)?;
        (self.file.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| replace(&self.file, text.as_bytes()))
            .with_context(|| format!("cannot write {}", self.file.display()))
    }

    pub fn delete(&self) -> anyhow::Result<()> {
        (if_present(fs::remove_dir_all(self.links())).and_then(|_| fs::remove_file(&self.file)))
            .with_context(|| format!("cannot remove {}", self.file.display()))
    }

    /// The program knows what to be by the name that it is called under.
    fn links(&self) -> PathBuf {
        self.home.path().join("service")
    }

    fn text(&self, at_boot: AtBoot) -> anyhow::Result<String> {
        let home = escape(self.home.path())?;
        // Only a command line expands variables.
        let helper = escape(&self.links().join(helper::NAME))?.replace('$', "$$");
        let revive = if at_boot == AtBoot::Revive { REVIVE_FLAG } else { "" };
        Ok(format!(
            r#"# `nbs-ts-sysctl install --reinstall` replaces this file. Use `systemctl --user edit`.
[Unit]
Description=The nbs runtime
StartLimitIntervalSec=0

[Service]
Type=notify
Environment="NBS_HOME={home}"
# systemd refuses a quote or a backslash in a program's path, but not in an argument.
ExecStart=/bin/sh -c "exec \"$$@\"" {name} "{helper}" --take-over{revive}
Restart=on-failure
RestartSec=2
# Agents are in this control group. They outlast a stop, and one that runs out of memory.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
"#,
            name = helper::NAME
        ))
    }
}

/// For use between double quotes, as systemd.syntax(7) has them.
fn escape(path: &Path) -> anyhow::Result<String> {
    let text =
        path.to_str().filter(|text| !text.contains(char::is_control)).with_context(|| {
            format!(
                "the path {path:?} is not printable UTF-8\nhelp: set NBS_HOME to another directory"
            )
        })?;
    Ok(text.replace('\\', r"\\").replace('"', r#"\""#).replace('%', "%%"))
}
