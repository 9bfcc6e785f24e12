//! `state`: the phase, and the count of results that closes the audit gate.

use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};

use super::settings::{Key, Settings};
use super::{Error, Result};

/// This many results close the gate.
pub const RESULTS_PER_AUDIT: u32 = 3;
const STALL: SignedDuration = SignedDuration::from_mins(30);

const PHASE: Key = &["phase_num", "phase"];
const PHASE_NAME: Key = &["phase_name"];
const RESULTS: Key = &["audit_counter", "workers_since_check"];
const AUDIT_REQUIRED: Key = &["audit_required"];
const LAST_SPAWN: Key = &["last_spawn_time"];
/// One line for each worker whose result has been counted.
const COUNTED: &str = "counted";

pub struct State {
    pub phase: u32,
    pub phase_name: String,
    /// Since the last audit.
    pub results: u32,
    pub needs_audit: bool,
    pub(super) last_spawn: Option<Timestamp>,
    settings: Settings,
}

impl State {
    pub(super) fn of(settings: Settings) -> Result<Self> {
        let results = number(&settings, RESULTS)?;
        let last_spawn =
            settings.get(LAST_SPAWN).and_then(|it| Timestamp::from_second(it.parse().ok()?).ok());
        Ok(Self {
            phase: number(&settings, PHASE)?,
            phase_name: settings.get(PHASE_NAME).unwrap_or("PLANNING").into(),
            results,
            needs_audit: number::<u8>(&settings, AUDIT_REQUIRED)? != 0
                || results >= RESULTS_PER_AUDIT,
            last_spawn,
            settings,
        })
    }

    /// How long no worker has been spawned, if that is too long.
    pub fn stall(&self, now: Timestamp) -> Option<SignedDuration> {
        let since = self.last_spawn.filter(|at| *at > Timestamp::UNIX_EPOCH)?;
        Some(now.duration_since(since)).filter(|it| *it >= STALL && self.phase_name != "COMPLETE")
    }

    /// Says whether this worker's result is new.
    pub(super) fn count(&mut self, worker: &str) -> bool {
        let is_new = !self.settings.pairs().any(|pair| pair == (COUNTED, worker));
        if is_new {
            self.settings.add(COUNTED, worker);
            self.results = self.results.saturating_add(1);
            self.needs_audit |= self.results >= RESULTS_PER_AUDIT;
        }
        is_new
    }

    pub(super) fn save(&mut self) -> Result<()> {
        self.settings.set(PHASE, self.phase);
        self.settings.set(PHASE_NAME, &self.phase_name);
        self.settings.set(RESULTS, self.results);
        self.settings.set(AUDIT_REQUIRED, u8::from(self.needs_audit));
        if let Some(at) = self.last_spawn {
            self.settings.set(LAST_SPAWN, at.as_second());
        }
        Ok(self.settings.save()?)
    }
}

/// Damage is an error, as reading it as zero would open the gate.
fn number<T: FromStr + Default>(settings: &Settings, key: Key<'static>) -> Result<T> {
    let Some(value) = settings.get(key) else { return Ok(T::default()) };
    value.parse().map_err(|_| Error::Damaged {
        path: settings.path.clone(),
        key: key[0],
        value: value.into(),
    })
}
