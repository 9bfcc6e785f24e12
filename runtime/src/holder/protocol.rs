//! What a daemon and a holder say to each other.
//!
//! Old holders meet new daemons. A new field needs a default; anything else needs a new version.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    /// Has no effect while a child lives, or for a number that is not above the last one.
    Spawn {
        incarnation: u64,
        launch: Launch,
    },
    /// TERM, then after this long KILL, for the child and everything below it.
    Stop {
        grace: Duration,
    },
    /// Answered by `Typed`.
    Input(Input),
    Resize(Size),
    /// Asks for one `Output`, as soon as the log goes beyond this offset.
    Watch {
        offset: u64,
    },
    /// Replaces the environment that is kept for the next daemon.
    Keep(Environment),
    /// Kills what is left, and exits.
    Quit,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// The first on every connection.
    Hello(Hello),
    Status(Status),
    Output {
        end: u64,
    },
    Typed(Typed),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    pub pid: u32,
    pub status: Status,
    pub size: Size,
    /// That of the last launch, without its additions.
    pub environment: Option<Environment>,
    /// What the last input said of itself.
    pub has_draft: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub program: String,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// The holder keeps this for the next daemon.
    pub environment: Environment,
    /// Variables to set on top of it, or with `None` to remove.
    pub overrides: BTreeMap<String, Option<OsString>>,
    /// Without one, the program gets that of whoever started the runtime.
    #[serde(default)]
    pub umask: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Input {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// Type only if the log ends here: the screen that the sender checked is still current.
    pub if_log_ends_at: Option<u64>,
    /// Type only if the terminal would cut no line short.
    #[serde(default)]
    pub if_lines_fit: bool,
    /// Whether a person's line is unfinished after this. Kept for the next daemon.
    pub leaves_draft: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Typed {
    Yes,
    ScreenChanged,
    /// The child has not read what it was given before.
    Backlog,
    /// Only for an input that asks.
    LineTooLong,
    NotRunning,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub incarnation: u64,
    pub life: Life,
    /// This incarnation's part of the log, as of its last change of life.
    pub output: Range<u64>,
    /// Once it has ended, the bytes that were typed and never read.
    #[serde(default)]
    pub unread_input: u64,
    /// Once it has ended, whether it did so before anyone told it to stop.
    #[serde(default)]
    pub has_ended_unasked: bool,
    /// Output waits for room on the disk, so the log does not show the screen.
    #[serde(default)]
    pub is_log_behind: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Life {
    #[default]
    Unborn,
    Running {
        pid: u32,
    },
    /// The child has ended, but these processes of its tree have outlasted KILL.
    Lingering {
        survivors: Vec<u32>,
    },
    /// Nothing of it is left. This is kept until the next spawn.
    Ended(Ending),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Code(i32),
    Signal(i32),
    NotStarted(String),
    HolderDied,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

/// Variables as `NAME=value`, each ended by NUL. It holds secrets, so `Debug` shows none of it.
///
/// It may have a umask too, as an entry with no `=`, which a holder of any version keeps for the
/// next daemon and gives to no program.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment(Arc<ByteBuf>);

impl Life {
    pub fn is_alive(&self) -> bool {
        matches!(self, Self::Running { .. } | Self::Lingering { .. })
    }
}

impl Ending {
    /// As a shell gives it. One whose holder died was killed.
    pub fn exit_code(&self) -> i32 {
        match self {
            Self::Code(code) => *code,
            Self::Signal(number) => 128 + number,
            Self::NotStarted(_) => 127,
            Self::HolderDied => 128 + Signal::SIGKILL as i32,
        }
    }
}

impl Size {
    pub const DEFAULT: Self = Self { columns: 120, rows: 40 };
}

impl Environment {
    const UMASK: &str = "umask ";

    pub fn of_this_process() -> Self {
        Self::from_iter(std::env::vars_os()).with_own_umask()
    }

    /// Adds the umask of this process.
    pub fn with_own_umask(mut self) -> Self {
        let entry = format!("{}{:o}\0", Self::UMASK, crate::linux::umask());
        Arc::make_mut(&mut self.0).extend(entry.bytes());
        self
    }

    pub fn umask(&self) -> Option<u32> {
        self.0.split(|&byte| byte == 0).find_map(|entry| {
            u32::from_str_radix(str::from_utf8(entry).ok()?.strip_prefix(Self::UMASK)?, 8).ok()
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0.split(|&byte| byte == 0).filter_map(|entry| {
            let equals = entry.iter().position(|&byte| byte == b'=')?;
            Some((OsStr::from_bytes(&entry[..equals]), OsStr::from_bytes(&entry[equals + 1..])))
        })
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.iter().find_map(|(key, value)| (key == name).then_some(value))
    }
}

impl FromIterator<(OsString, OsString)> for Environment {
    fn from_iter<I: IntoIterator<Item = (OsString, OsString)>>(variables: I) -> Self {
        let entries = variables
            .into_iter()
            .flat_map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
        Self(Arc::new(ByteBuf::from(entries.collect::<Vec<u8>>())))
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(number) => match Signal::try_from(*number) {
                Ok(signal) => write!(f, "was killed by {signal}"),
                Err(_) => write!(f, "was killed by signal {number}"),
            },
            Self::NotStarted(cause) => write!(f, "could not be started: {cause}"),
            Self::HolderDied => write!(f, "lost its holder"),
        }
    }
}
