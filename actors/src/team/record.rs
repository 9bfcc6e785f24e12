//! What a team must remember across runtimes and reboots. The launch environment is never here.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use nbs_runtime::daemon::Daemon;
use nbs_runtime::holder::Ending;
use nbs_runtime::lane::Lane;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::afar::Place;
use crate::home::TeamId;
use crate::sidecar::Brake;
use crate::spec::TeamSpec;
use crate::staff::Parting;
use crate::status::Tokens;

const FORMAT: u32 = 1;

/// `spec.json`: the spec as it was last applied.
#[derive(Serialize, Deserialize)]
pub struct Applied {
    pub team: TeamId,
    pub spec: Arc<TeamSpec>,
}

/// `state.json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TeamRecord {
    pub paused: bool,
    /// Automatic restarts are turned off.
    pub manual_restarts: bool,
    /// A `down` has begun. A runtime that finds this finishes it.
    pub closing: bool,
    /// A digest of the goal that was posted.
    pub goal_posted: Option<String>,
    /// Tokens charged to the team's budget since it was last granted.
    pub spent: u64,
    pub lull: Lull,
    pub oracles: BTreeMap<String, OracleRecord>,
    pub agents: BTreeMap<String, AgentRecord>,
}

impl TeamRecord {
    pub fn holds_restarts(&self) -> bool {
        self.paused || self.manual_restarts
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentRecord {
    pub standing: Standing,
    /// Incarnations up to this one have been dealt with. One that still runs is replaced.
    pub written_off: u64,
    /// The last incarnation that was seen running.
    pub started: u64,
    /// The group whose giving up stopped it.
    pub given_up_by: Option<String>,
    pub restarts: u32,
    pub last_exit: Option<PastExit>,
    pub conversation: Option<Conversation>,
    /// Attempts in a row to resume it that ended before they were ready.
    pub failed_resumes: u32,

    /// While there are any, a tool's hook may be a subagent's, and carries no mail.
    pub delegations: u32,
    pub outage: Option<Outage>,
    /// The reset of a limit that this turn has met, which may be read before its failure is seen.
    pub limited_until: Option<Timestamp>,
    pub brake: Brake,
    pub tokens: Tokens,
    /// Those of them that are not in the event stream yet.
    #[serde(default)]
    pub untold: Tokens,
    /// Tokens charged to its budget since that was last granted.
    pub spent: u64,
    /// What the operator was last told blocks it.
    pub announced_blockage: Option<String>,
    /// Its work was cut short, if it ends now.
    pub is_mid_turn: bool,
    /// To be told to it at the first chance.
    pub owed: Option<Note>,
    pub bus: BusPosition,
    /// Where `bus` stood before the deliveries that no turn has finished with.
    pub bus_confirmed: Option<BusPosition>,
    pub afar: Afar,
    /// What has been done about a worker that is idle with its task unfinished.
    pub prodded: Lull,
    /// Why a worker or an oracle is leaving, from when that is decided until all have been told.
    pub parting: Option<Parting>,
    pub dismissed_by: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OracleRecord {
    pub last_run: Option<Timestamp>,
    /// Something has happened since.
    pub has_news: bool,
}

/// About a member's outpost on another machine.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Afar {
    /// By which the outpost knows us.
    pub token: Option<String>,
    /// Saved before any order to run is sent, and kept until the outpost is seen to be down.
    pub may_run_at: Option<Place>,
    /// The generation that is to begin a new conversation, until one has.
    pub fresh_from: Option<u64>,
    pub lifts: u64,
    /// The time, by its clock, of the last event that it has told us of.
    pub heard_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    #[default]
    Wanted,
    AwaitingRestart,
    Failed {
        retry_at: Timestamp,
    },
    Finished,
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastExit {
    pub ending: Ending,
    pub time: Timestamp,
    /// The incarnation's part of the log.
    pub output: Range<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    Restarted,
    Resumed,
    /// The API may be back.
    Recovered,
    Stalled,
    Denied,
    /// The whole team is idle.
    Idle,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    /// It has had a whole turn.
    pub is_established: bool,
    /// As its hooks name it.
    pub transcript: Option<PathBuf>,
    pub gauges: BTreeMap<PathBuf, Gauge>,
}

/// How much of a transcript has been counted.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    pub offset: u64,
    /// The last usage, which a later line with its id replaces.
    pub last: Option<(String, Tokens)>,
}

/// Turns in a row that ended in an API error.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub failures: u32,
    pub retry_at: Timestamp,
}

/// What has been done about an idle team since a person last posted.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lull {
    #[default]
    None,
    Nudged,
    Reported,
}

/// The bus events that an agent has been told of. An event can appear after one that is named
/// later, so the recent ones are listed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BusPosition {
    before_micros: u64,
    recent: BTreeSet<(u64, String)>,
}

/// The record in memory, and its file.
#[derive(Clone)]
pub struct Record {
    shared: Arc<Mutex<Draft>>,
    path: PathBuf,
    lane: Lane,
    daemon: Daemon,
}

struct Draft {
    record: TeamRecord,
    file: FileState,
}

#[derive(PartialEq)]
enum FileState {
    Current,
    Stale,
    Queued,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Deserialize)]
struct FormatOnly {
    format: u32,
}

impl Record {
    /// A file that cannot be understood is set aside, so that the team can still be supervised.
    pub fn open(path: PathBuf, lane: Lane, daemon: Daemon) -> anyhow::Result<Self> {
        let record = match load(&path) {
            Err(error) if error.is::<serde_json::Error>() => {
                tracing::error!("{error:#}; it is kept as state.corrupt");
                fs::rename(&path, path.with_extension("corrupt"))?;
                None
            }
            loaded => loaded?,
        };
        let draft = Draft { record: record.unwrap_or_default(), file: FileState::Current };
        Ok(Self { shared: Arc::new(Mutex::new(draft)), path, lane, daemon })
    }

    pub fn read<T>(&self, look: impl FnOnce(&TeamRecord) -> T) -> T {
        look(&self.shared.lock().record)
    }

    pub fn agent<T>(&self, name: &str, look: impl FnOnce(&AgentRecord) -> T) -> T {
        self.read(|record| look(record.agents.get(name).unwrap_or(&AgentRecord::default())))
    }

    /// Changes the copy in memory only.
    pub fn edit<T>(&self, change: impl FnOnce(&mut TeamRecord) -> T) -> T {
        let mut draft = self.shared.lock();
        draft.outdate_file();
        change(&mut draft.record)
    }

    /// An edit that changes nothing causes no save. Those of most tool calls are such.
    pub fn edit_agent<T>(&self, name: &str, change: impl FnOnce(&mut AgentRecord) -> T) -> T {
        let mut draft = self.shared.lock();
        let before = draft.record.agents.get(name).cloned();
        let result = change(draft.record.agents.entry(name.into()).or_default());
        if draft.record.agents.get(name) != before.as_ref() {
            draft.outdate_file();
        }
        result
    }

    /// Edits, and saves in the background.
    pub fn change<T>(&self, change: impl FnOnce(&mut TeamRecord) -> T) -> T {
        let result = self.edit(change);
        self.save_soon();
        result
    }

    pub fn change_agent<T>(&self, name: &str, change: impl FnOnce(&mut AgentRecord) -> T) -> T {
        let result = self.edit_agent(name, change);
        self.save_soon();
        result
    }

    /// Saves in the background. Edits that come before the write share it.
    pub fn save_soon(&self) {
        let mut draft = self.shared.lock();
        if draft.file == FileState::Stale {
            draft.file = FileState::Queued;
            let (this, demand) = (self.clone(), self.daemon.demand());
            self.lane.detach(move || {
                this.write().unwrap_or_else(|error| tracing::error!("{error:#}"));
                drop(demand);
            });
        }
    }

    /// Returns once the edits so far are on disk.
    pub async fn save(&self) -> anyhow::Result<()> {
        let this = self.clone();
        self.lane.run(move || this.write()).await
    }

    fn write(&self) -> anyhow::Result<()> {
        let bytes = {
            let mut draft = self.shared.lock();
            if std::mem::replace(&mut draft.file, FileState::Current) == FileState::Current {
                return Ok(());
            }
            encode(&draft.record)?
        };
        store(&self.path, &bytes).inspect_err(|_| self.edit(|_| ()))
    }
}

impl Draft {
    fn outdate_file(&mut self) {
        if self.file == FileState::Current {
            self.file = FileState::Stale;
        }
    }
}

impl Applied {
    pub fn load(path: &Path) -> anyhow::Result<Option<Self>> {
        load(path)
    }

    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        save(path, self)
    }
}

impl TeamRecord {
    /// As it was last saved, for those that have no [`Record`] of the team.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Ok(load(path)?.unwrap_or_default())
    }
}

impl Conversation {
    pub fn new(id: String) -> Self {
        Self { id, is_established: false, transcript: None, gauges: BTreeMap::new() }
    }
}

impl BusPosition {
    const MAX_LATENESS_MICROS: u64 = 60_000_000;

    pub fn is_new(&self, event: &nbs_store::bus::Event) -> bool {
        event.micros >= self.before_micros
            && !self.recent.contains(&(event.micros, event.name.clone()))
    }

    /// Events must be passed oldest first, or older ones may count as told.
    pub fn pass(&mut self, event: &nbs_store::bus::Event) {
        self.recent.insert((event.micros, event.name.clone()));
        let now = Timestamp::now().as_microsecond().unsigned_abs();
        let settled = event.micros.min(now).saturating_sub(Self::MAX_LATENESS_MICROS);
        self.before_micros = self.before_micros.max(settled);
        self.recent = self.recent.split_off(&(self.before_micros, String::new()));
    }
}

fn encode(content: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&Versioned { format: FORMAT, content })
}

fn store(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    // The spare first, so that it is never the older of the two.
    let saved = nbs_store::file::replace_unsynced(&spare_of(path), bytes)
        .and_then(|()| nbs_store::file::replace(path, bytes));
    saved.with_context(|| format!("cannot save {}", path.display()))
}

fn spare_of(path: &Path) -> PathBuf {
    path.with_extension("spare")
}

pub fn save(path: &Path, content: &impl Serialize) -> anyhow::Result<()> {
    store(path, &encode(content)?)
}

/// A damaged file is read from its spare, which has all the conversations and stops too.
pub fn load<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<T>> {
    read(path).or_else(|error| match read(&spare_of(path)) {
        Ok(Some(spare)) if error.is::<serde_json::Error>() => Ok(Some(spare)),
        _ => Err(error),
    })
}

fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<T>> {
    let failure = || format!("cannot read {}", path.display());
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.with_context(failure)?,
    };
    let FormatOnly { format } = serde_json::from_slice(&bytes).with_context(failure)?;
    ensure!(format <= FORMAT, "{} is from a newer nbs\nhelp: upgrade this one", path.display());
    serde_json::from_slice(&bytes).with_context(failure)
}
