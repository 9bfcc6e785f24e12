//! What a link actor and `nbs link` say to each other.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use nbs_runtime::ssh::Host;
use nbs_store::chat::Letter;
use serde::{Deserialize, Serialize};

use crate::events::Entry;
use crate::protocol::{AgentRequest, Memory};
use crate::spec::TeamSpec;
use crate::status::{AgentStatus, Orphan};

/// The first message from `nbs link`. It covers all the types here, the spec's among them.
pub const VERSION: u32 = 2;

/// Where an outpost is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub host: Host,
    /// As the spec has it, so perhaps from the home directory there.
    pub root: PathBuf,
    pub team: String,
}

/// The first message to `nbs link`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Opening {
    pub place: Place,
    pub agent: String,
    pub purpose: Purpose,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Purpose {
    /// [`Outbound`] and [`Inbound`] messages follow. Events up to this time have been heard.
    Govern { heard_until: Option<Timestamp> },
    /// The rest is as on the control socket.
    Request(AgentRequest),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Outbound {
    /// With a number for the reports on them. Answered at once by `Received`.
    Orders(u64, Box<Orders>),
    /// Answered by `Stored`.
    Mail(Vec<Letter>),
    Stored,
    /// Asks for a report. Answered at once by `Received`.
    Refresh,
    /// Someone who has done real work has written to the agent.
    Encourage,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Inbound {
    Report(Box<Report>),
    /// Answered by `Stored`.
    Mail(Vec<Letter>),
    Stored,
    Received,
    Event(Entry),
}

/// How an outpost should be. Carrying them out again changes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Orders {
    /// Its `outpost` says which generation should run.
    pub spec: TeamSpec,
    pub aim: Aim,
    pub paused: bool,
    #[serde(default)]
    pub manual_restarts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Aim {
    /// The fields apply if the generation is new.
    Run {
        memory: Memory,
        was_interrupted: bool,
    },
    Halt {
        grace: Duration,
    },
}

/// How an outpost is, once some orders have been carried out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub orders: u64,
    /// Why they could not be.
    pub refusal: Option<String>,
    /// `None` if nothing of ours runs there, and all its mail has been stored.
    pub sighting: Option<Sighting>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sighting {
    pub generation: u64,
    pub agent: AgentStatus,
    pub orphans: Vec<Orphan>,
}
