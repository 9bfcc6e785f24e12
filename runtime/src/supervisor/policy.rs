//! The rules that say what is restarted, and when.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Doubling stops here, unless the first delay is already longer.
const MAX_BACKOFF: Duration = Duration::from_secs(60);

/// Which siblings restart with a child.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// None.
    #[default]
    OneForOne,
    /// All.
    OneForAll,
    /// Those listed after it.
    RestForOne,
}

/// Which exits earn a restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Restart {
    /// All.
    #[default]
    Permanent,
    /// Crashes.
    Transient,
    /// None.
    Temporary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Normal,
    /// A supervisor that gave up.
    Shutdown,
    Crash,
}

/// At most `max_restarts` in any `period`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intensity {
    pub max_restarts: u32,
    pub period: Duration,
}

/// How one child, or one group of children, is restarted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub restart: Restart,
    /// With none, only its supervisor's intensity limits a child, as in OTP.
    pub budget: Option<Budget>,
}

/// A limit on one child's restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub intensity: Intensity,
    /// The first restart in a period is immediate; later ones wait this long, doubling.
    pub backoff: Duration,
    pub exhausted: Exhausted,
}

/// What follows the exit that a budget has no restart left for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exhausted {
    /// The child stays down while its siblings go on, and gets one more try after the cool-off.
    Fail { cool_off: Duration },
    /// Its supervisor gives up.
    Escalate,
}

impl Restart {
    pub fn applies_to(self, exit: Exit) -> bool {
        match self {
            Self::Permanent => true,
            Self::Transient => exit == Exit::Crash,
            Self::Temporary => false,
        }
    }
}

impl Intensity {
    /// OTP's default.
    pub const DEFAULT: Self = Self { max_restarts: 1, period: Duration::from_secs(5) };
}

impl Budget {
    /// The wait before a restart that has `earlier` ones in its period.
    pub(super) fn delay(&self, earlier: u32) -> Duration {
        doubled(self.backoff, earlier).min(MAX_BACKOFF.max(self.backoff))
    }
}

/// The sliding window of recent restarts.
#[derive(Clone, Debug, Default)]
pub(super) struct Window {
    restarts: VecDeque<Instant>,
    /// Since this time, for one period, there are no restarts to be had.
    probation: Option<Instant>,
}

impl Window {
    /// Takes one restart and says how many came before it, or `None` if there are none left.
    pub fn spend(&mut self, limit: Intensity, now: Instant) -> Option<u32> {
        let is_recent = |at: &Instant| now.duration_since(*at) < limit.period;
        while self.restarts.pop_front_if(|at| !is_recent(at)).is_some() {}
        let earlier = u32::try_from(self.restarts.len()).ok()?;
        if earlier >= limit.max_restarts || self.probation.as_ref().is_some_and(is_recent) {
            return None;
        }
        self.restarts.push_back(now);
        Some(earlier)
    }

    pub fn on_probation(now: Instant) -> Self {
        Self { restarts: VecDeque::new(), probation: Some(now) }
    }
}

/// The pace of restarts for something that is never given up on.
#[derive(Debug, Default)]
pub struct Backoff(Window);

impl Backoff {
    const FIRST: Duration = Duration::from_millis(10);
    const LONGEST: Duration = Duration::from_secs(5);
    const MEMORY: Intensity = Intensity { max_restarts: u32::MAX, period: Duration::from_secs(10) };

    /// When to try again after a failure now.
    pub fn next(&mut self, now: Instant) -> Instant {
        let earlier = self.0.spend(Self::MEMORY, now).unwrap_or(u32::MAX);
        now + doubled(Self::FIRST, earlier).min(Self::LONGEST)
    }
}

/// Nothing for the first restart, then `first`, then twice that, and so on.
fn doubled(first: Duration, earlier: u32) -> Duration {
    let factor = earlier.checked_sub(1).map_or(0, |doublings| 2u32.saturating_pow(doublings));
    first.saturating_mul(factor)
}
