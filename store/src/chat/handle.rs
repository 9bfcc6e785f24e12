//! The names that people and agents post under.

use std::fmt;
use std::str::FromStr;

/// A name that is safe in a message, in the header and in the cursors file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(String);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandleError {
    #[error("a handle takes 1 to {max} bytes, not {0}\nhelp: {ADVICE}", max = Handle::MAX_LEN)]
    Length(usize),
    #[error("handles with `[` are reserved for the system\nhelp: {ADVICE}")]
    Reserved,
    #[error("a handle cannot contain {0:?}, which would corrupt the chat\nhelp: {ADVICE}")]
    Contains(String),
    #[error("a handle cannot start with `#`, or start or end with a space\nhelp: {ADVICE}")]
    Edge,
}

const ADVICE: &str = "use a short name of letters, digits, `-` and `_`";

impl Handle {
    pub const MAX_LEN: usize = 63;

    /// `[SIDECAR-ERROR]`, which no one can post as through `send`.
    pub fn sidecar_error() -> Self {
        Self("[SIDECAR-ERROR]".to_owned())
    }

    /// `[MEDIC-WARNING]`, likewise.
    pub fn medic_warning() -> Self {
        Self("[MEDIC-WARNING]".to_owned())
    }

    /// `[LINK]`, the reader that takes an outpost's posts to its team.
    pub fn link() -> Self {
        Self("[LINK]".to_owned())
    }

    /// For a sender that another chat holds, which an older tool may have let through.
    pub(super) fn nearest_to(name: &str) -> Self {
        name.parse().unwrap_or_else(|_| {
            let safe =
                |c: char| if c.is_ascii_alphanumeric() || "[]-.".contains(c) { c } else { '_' };
            Self(name.chars().map(safe).take(Self::MAX_LEN).collect())
        })
    }

    pub(super) fn repairer() -> Self {
        Self("chat-repair".to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_reserved(&self) -> bool {
        is_reserved(&self.0)
    }
}

pub(super) fn is_reserved(name: &str) -> bool {
    name.contains('[')
}

impl FromStr for Handle {
    type Err = HandleError;

    fn from_str(name: &str) -> Result<Self, HandleError> {
        if !(1..=Self::MAX_LEN).contains(&name.len()) {
            return Err(HandleError::Length(name.len()));
        }
        if is_reserved(name) {
            return Err(HandleError::Reserved);
        }
        let mut separators = name.matches(|c: char| c.is_control() || "|=,()".contains(c));
        if let Some(separator) = separators.next().or_else(|| name.matches(": ").next()) {
            return Err(HandleError::Contains(separator.to_owned()));
        }
        if name.starts_with('#') || name.trim() != name {
            return Err(HandleError::Edge);
        }
        Ok(Self(name.to_owned()))
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
