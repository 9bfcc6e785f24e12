//! A loose session's directory. The runtime writes it, and the commands read it without one.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs, io};

use jiff::Timestamp;
use nbs_runtime::holder::{self, Ending, Size, Sweep};
use nbs_runtime::site::create_private_dir;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::home::Home;
use crate::protocol::Author;

const LABEL: &str = "session.json";
const DEATH: &str = "exit.json";

/// Eight lowercase hex digits.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Handle(String);

#[derive(Clone, Debug)]
pub struct SessionDir(PathBuf);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub name: Option<String>,
    /// As it is listed.
    pub command: String,
    pub started: Timestamp,
    pub size: Size,
    /// Whatever runs in the session asks in this name.
    pub by: Author,
    /// In the marks that its shell prints, if it runs one that does.
    pub nonce: Option<String>,
    /// When the runtime kills it, if nobody has by then.
    #[serde(default)]
    pub expires: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Death {
    pub ending: Ending,
    pub at: Timestamp,
    /// Bytes that were typed and never read.
    pub unread_input: u64,
}

impl Home {
    pub fn session(&self, handle: &Handle) -> SessionDir {
        SessionDir(self.path().join("sessions").join(&handle.0))
    }

    /// The loose ones, alive or dead.
    pub fn sessions(&self) -> impl Iterator<Item = (Handle, SessionDir)> {
        let entries = fs::read_dir(self.path().join("sessions")).into_iter().flatten().flatten();
        entries.filter_map(|entry| {
            Some((entry.file_name().to_str()?.parse().ok()?, SessionDir(entry.path())))
        })
    }

    /// Who made the loose session whose processes have this marker in their environment.
    pub fn creator_marked(&self, marker: &Path) -> Option<Author> {
        let sessions = fs::canonicalize(self.path().join("sessions")).ok()?;
        let (handle, _) = marker.strip_prefix(sessions).ok()?.to_str()?.split_once('#')?;
        Some(self.session(&handle.parse().ok()?).label().ok()?.by)
    }
}

impl SessionDir {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn label(&self) -> io::Result<Label> {
        self.load(LABEL)
    }

    /// `None` while it lives.
    pub fn death(&self) -> Option<Death> {
        // In this order, since the record is written before the holder leaves.
        let is_held = holder::is_held(&self.0);
        let unrecorded = || {
            let last_change = fs::metadata(&self.0).and_then(|dir| dir.modified()).ok();
            let at = last_change.and_then(|time| time.try_into().ok()).unwrap_or_default();
            Death { ending: Ending::HolderDied, at, unread_input: 0 }
        };
        self.load(DEATH).ok().or_else(|| (!is_held).then(unrecorded))
    }

    /// Whether the runtime has nothing more to do for it.
    pub fn is_buried(&self) -> bool {
        self.0.join(DEATH).exists() && Sweep::needed_in(&self.0).is_none()
    }

    pub(super) fn create(&self, label: &Label) -> io::Result<()> {
        create_private_dir(&self.0)?;
        self.relabel(label).inspect_err(|_| drop(fs::remove_dir_all(&self.0)))
    }

    pub(super) fn relabel(&self, label: &Label) -> io::Result<()> {
        self.save(LABEL, label)
    }

    /// The first record stands.
    pub(super) fn record_death(&self, death: &Death) -> io::Result<()> {
        if self.0.join(DEATH).exists() { Ok(()) } else { self.save(DEATH, death) }
    }

    fn load<T: DeserializeOwned>(&self, file: &str) -> io::Result<T> {
        Ok(serde_json::from_slice(&fs::read(self.0.join(file))?)?)
    }

    /// With no sync, as the log has none either and no session outlasts its machine.
    fn save(&self, file: &str, value: &impl Serialize) -> io::Result<()> {
        let staged = self.0.join(file).with_added_extension("tmp");
        fs::write(&staged, serde_json::to_vec(value)?)?;
        fs::rename(staged, self.0.join(file))
    }
}

impl Death {
    pub(super) fn now(ending: Ending, unread_input: u64) -> Self {
        Self { ending, at: Timestamp::now(), unread_input }
    }
}

impl Handle {
    pub fn random() -> Self {
        Self(format!("{:08x}", uuid::Uuid::new_v4().as_fields().0))
    }
}

impl FromStr for Handle {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_hex = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        (is_hex && text.len() == 8)
            .then(|| Self(text.into()))
            .ok_or("a handle is eight lowercase hex digits")
    }
}

impl TryFrom<String> for Handle {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
