//! What the commands ask of a session, loose or an agent's.

use std::time::Duration;

use nbs_runtime::holder::{Launch, Size};
use serde::{Deserialize, Serialize};

use super::{Handle, Label};
use crate::home::TeamId;
use crate::protocol::Author;

/// Each is answered by `Done`, except where it says otherwise.
#[derive(Debug, Serialize, Deserialize)]
pub enum SessionRequest {
    Create {
        handle: Handle,
        label: Label,
        launch: Launch,
    },
    Kill {
        handle: Handle,
        grace: Duration,
    },
    /// Waits until it is running, or is known to be dead.
    Settle(Handle),
    Act {
        target: Target,
        action: Action,
        by: Author,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Target {
    Loose(Handle),
    Agent { team: TeamId, name: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Action {
    /// Types this, then Enter.
    Submit(#[serde(with = "serde_bytes")] Vec<u8>),
    Press(#[serde(with = "serde_bytes")] Vec<u8>),
    Resize(Size),
    /// Answered by a `Frame` that has all the output so far.
    Screen,
    /// Answered by a `Frame` for each change. The viewer's keys and size have no effect.
    Watch,
}

impl SessionRequest {
    pub fn is_repeatable(&self) -> bool {
        !matches!(self, Self::Act { action: Action::Submit(_) | Action::Press(_), .. })
    }
}
