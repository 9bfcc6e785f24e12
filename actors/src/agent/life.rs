//! An agent's lifecycle, as a state machine. It does no I/O and reads no clock.

use std::ops::Range;
use std::time::{Duration, Instant};

use nbs_runtime::holder::{Ending, Life, Status};

use crate::backend::{Activity, Input, Reading};
use crate::status::State;

/// A CLI that has shown nothing that we know by now counts as started, in an unknown state.
const START_PATIENCE: Duration = Duration::from_secs(30);
/// A screen can be unfamiliar for a moment while it is redrawn.
const UNFAMILIAR_PATIENCE: Duration = Duration::from_secs(1);

/// A state, and its reason unless it is healthy.
pub type Condition = (State, Option<String>);

/// What the team wants of a member's process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wish {
    /// Leave it as it is.
    Unknown,
    /// This incarnation or a later one; an earlier one is stopped first.
    Run {
        incarnation: u64,
    },
    Halt {
        grace: Duration,
    },
}

/// How things stand, and under which wish.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub wish: Wish,
    pub incarnation: u64,
    pub holder_pid: Option<u32>,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Absent,
    /// It is wanted, but no holder and no `up` has given this runtime an environment.
    NoEnvironment,
    Launching,
    /// Started is not ready.
    Starting {
        pid: u32,
    },
    Live {
        pid: u32,
        condition: Condition,
    },
    Lingering(Vec<u32>),
    /// Another machine supervises it, and this is what it says.
    Afar {
        pid: Option<u32>,
        condition: Condition,
    },
    /// It may be running on another machine, which we cannot ask for this reason.
    Unreachable(String),
    Ended {
        ending: Ending,
        output: Range<u64>,
        was_ready: bool,
    },
}

#[derive(Debug, PartialEq)]
pub enum Order {
    Launch(u64),
    /// With this grace, or the spec's.
    Stop(Option<Duration>),
}

pub struct Lifecycle {
    /// Whether its screen tells what it is doing. A plain command just runs.
    pub converses: bool,
    holder_pid: Option<u32>,
    /// `None` until the session has spoken.
    status: Option<Status>,
    /// The last incarnation that we asked for.
    requested: u64,
    reading: Reading,
    /// The last activity that we could tell. It stands while the screen is redrawn.
    last_known: Activity,
    /// When the reading began to be what it is.
    since: Instant,
}

impl Lifecycle {
    pub fn new(converses: bool, now: Instant) -> Self {
        Self {
            converses,
            holder_pid: None,
            status: None,
            requested: 0,
            reading: Reading::default(),
            last_known: Activity::Silent,
            since: now,
        }
    }

    pub fn status(&self) -> Option<&Status> {
        self.status.as_ref()
    }

    pub fn observe(&mut self, holder_pid: Option<u32>, status: Status, now: Instant) {
        if self.status.as_ref().is_none_or(|known| known.incarnation != status.incarnation) {
            *self = Self { requested: self.requested, ..Self::new(self.converses, now) };
        }
        if !self.converses && matches!(status.life, Life::Running { .. }) {
            self.reading = Reading { activity: Activity::Running, input: Input::Absent };
            self.last_known = Activity::Running;
        }
        (self.holder_pid, self.status) = (holder_pid, Some(status));
    }

    pub fn see(&mut self, incarnation: u64, reading: Reading, now: Instant) {
        if self.status.as_ref().is_some_and(|status| status.incarnation == incarnation) {
            match (&reading.activity, &self.reading.input) {
                // A draft that vanishes has most likely started a turn.
                (Activity::Silent, Input::Draft(_)) if self.was_ready() => {
                    self.last_known = Activity::Working
                }
                (Activity::Silent, _) => {}
                (activity, _) => self.last_known = activity.clone(),
            }
            if self.was_ready() {
                self.since = now;
            }
            self.reading = reading;
        }
    }

    pub fn was_ready(&self) -> bool {
        self.last_known != Activity::Silent
    }

    /// The reading of a process that runs and is meant to go on. One that is being stopped may
    /// report idle, though its turn was cut short.
    pub fn reading(&self, wish: Wish) -> Option<Reading> {
        let status =
            self.status.as_ref().filter(|status| matches!(status.life, Life::Running { .. }))?;
        matches!(wish, Wish::Run { incarnation } if incarnation <= status.incarnation)
            .then(|| if self.is_blind() { Reading::default() } else { self.reading.clone() })
    }

    /// Its screen is read from its log.
    fn is_blind(&self) -> bool {
        self.converses && self.status.as_ref().is_some_and(|status| status.is_log_behind)
    }

    /// Orders can be carried out twice without harm.
    pub fn next_order(&mut self, wish: Wish, has_environment: bool) -> Option<Order> {
        let status = self.status.as_ref()?;
        let (is_alive, is_launching) =
            (status.life.is_alive(), self.requested > status.incarnation);
        match wish {
            Wish::Run { incarnation } if incarnation <= status.incarnation || is_launching => None,
            Wish::Run { .. } if is_alive => Some(Order::Stop(None)),
            Wish::Run { incarnation } if has_environment => {
                self.requested = incarnation;
                Some(Order::Launch(incarnation))
            }
            Wish::Halt { grace } if is_alive || is_launching => Some(Order::Stop(Some(grace))),
            Wish::Run { .. } | Wish::Halt { .. } | Wish::Unknown => None,
        }
    }

    pub fn cancel_launch(&mut self) {
        self.requested = 0;
    }

    pub fn view(&self, wish: Wish, has_environment: bool, now: Instant) -> Option<View> {
        let Status { incarnation, life, output, .. } = self.status.clone()?;
        let is_wanted = matches!(wish, Wish::Run { incarnation: wanted } if wanted > incarnation);
        let stage = match life {
            _ if self.requested > incarnation => Stage::Launching,
            Life::Running { pid } => match self.condition(now) {
                Some(condition) => Stage::Live { pid, condition },
                None => Stage::Starting { pid },
            },
            Life::Lingering { survivors } => Stage::Lingering(survivors),
            _ if is_wanted && !has_environment => Stage::NoEnvironment,
            Life::Ended(ending) => Stage::Ended { ending, output, was_ready: self.was_ready() },
            Life::Unborn => Stage::Absent,
        };
        Some(View { wish, incarnation, holder_pid: self.holder_pid, stage })
    }

    /// When the view will change with no news.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let is_running = matches!(self.status.as_ref()?.life, Life::Running { .. });
        self.unknown_from().filter(|at| is_running && *at > now)
    }

    fn unknown_from(&self) -> Option<Instant> {
        match (&self.reading.activity, &self.reading.input) {
            (Activity::Silent, _) if !self.was_ready() => Some(self.since + START_PATIENCE),
            (Activity::Silent, _) | (Activity::Idle | Activity::Undone, Input::Absent) => {
                Some(self.since + UNFAMILIAR_PATIENCE)
            }
            _ => None,
        }
    }

    fn condition(&self, now: Instant) -> Option<Condition> {
        if self.is_blind() {
            let reason =
                "its output cannot be logged, so its screen is not known; is the disk full?";
            return Some((State::Unknown, Some(reason.into())));
        }
        if self.unknown_from().is_some_and(|at| at <= now) {
            let reason = "its screen is not one that we know, so nothing is typed into it";
            return Some((State::Unknown, Some(reason.into())));
        }
        Some(match &self.last_known {
            Activity::Silent => return None,
            Activity::Running => (State::Running, None),
            Activity::Idle | Activity::Undone => (State::Idle, None),
            Activity::Working => (State::Working, None),
            Activity::Blocked(cause) | Activity::LoggedOut(cause) => {
                (State::Blocked, Some(cause.clone()))
            }
            Activity::Asking(request) => (
                State::Blocked,
                Some(format!(
                    "it asks permission for {request}; `nbs-team approve` or `deny` answers"
                )),
            ),
            Activity::Retrying(cause) | Activity::Failed(cause) => {
                (State::Waiting, Some(cause.clone()))
            }
        })
    }
}

impl View {
    pub fn is_halted(&self) -> bool {
        matches!((self.wish, &self.stage), (Wish::Halt { .. }, Stage::Absent | Stage::Ended { .. }))
    }
}

impl Stage {
    pub fn pid(&self) -> Option<u32> {
        match self {
            Self::Starting { pid } | Self::Live { pid, .. } => Some(*pid),
            Self::Afar { pid, .. } => *pid,
            _ => None,
        }
    }

    pub fn is_success(&self) -> bool {
        matches!(self, Self::Ended { ending: Ending::Code(0), .. })
    }
}
