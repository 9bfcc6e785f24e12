//! Paths on another machine, and the shell text that uses them.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, anyhow, ensure};
use nbs_runtime::ssh::{Host, quoted};

use super::call::Reply;
use crate::failure::Failure;

/// The exit codes of the tools that work on one file.
pub const NO_FILE: u8 = 2;
pub const NO_TRANSFER: u8 = 3;

/// An absolute path, with no empty or `.` part.
#[derive(Clone)]
pub struct FarPath(String);

impl FarPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.split('/').skip(1)
    }

    /// Shell text that has this regular file as its input from then on.
    pub fn open(&self) -> String {
        format!(
            "file={}\n\
             [ -e \"$file\" ] || exit {MISSING}\n\
             [ -f \"$file\" ] || {{ echo 'it is not a regular file' >&2; exit 1; }}\n\
             exec <\"$file\"\n",
            quoted(&self.0)
        )
    }

    /// The failure, if any, of a script that was to do this to the file.
    pub fn check(&self, host: &Host, action: &str, reply: &Reply) -> Result<(), Failure> {
        match reply.code {
            0 => Ok(()),
            MISSING => {
                let error = anyhow!("{self} is not on {host}\nhelp: check the path");
                Err(Failure::new(NO_FILE, error))
            }
            _ => {
                Err(anyhow!("cannot {action} {self} on {host}: {}", reply.stderr.trim_end()).into())
            }
        }
    }
}

/// How a script says that its file or directory is not there. No shell or common program uses it.
pub const MISSING: u8 = 97;

/// A shell command that enters the directory. A leading `~` is the far user's home.
pub fn enter(dir: &str) -> String {
    match dir.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => format!("cd \"$HOME\"{}", quoted(rest)),
        None if dir.starts_with('/') => format!("cd {}", quoted(dir)),
        // So that it is no option, and is not looked for in CDPATH.
        None => format!("cd ./{}", quoted(dir)),
    }
}

pub fn not_entered(host: &Host, dir: &str, option: &str) -> anyhow::Error {
    anyhow!("cannot enter {dir:?} on {host}\nhelp: check {option}")
}

/// The words as a shell command.
pub fn command(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quoted(word.as_ref())).collect::<Vec<_>>().join(" ")
}

impl FromStr for FarPath {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(text.starts_with('/'), "it is not absolute\nhelp: give the whole path, from /");
        let parts: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        Ok(Self(format!("/{}", parts.join("/"))))
    }
}

/// In quotes, and with control characters spelt out.
impl fmt::Display for FarPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}
