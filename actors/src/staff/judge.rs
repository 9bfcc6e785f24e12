//! What is to become of a worker or an oracle. It does no I/O and reads no clock.

use std::time::{Duration, Instant};

use crate::status::State;
use crate::team::record::Lull;

/// One that is done may take this long to end its turn.
const LAST_WORDS: Duration = Duration::from_secs(20);
/// A worker may be waiting for an answer.
const WORKER_IDLENESS: Duration = Duration::from_mins(2);
/// An oracle waits for nothing, so this only covers the moment before its turn begins.
const ORACLE_IDLENESS: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub struct Facts {
    pub is_oracle: bool,
    pub state: State,
    /// When it came to be in that state.
    pub since: Instant,
    /// When we learnt that its job is done.
    pub done_at: Option<Instant>,
    pub deadline: Option<Instant>,
    /// A pause or a budget keeps it from working.
    pub is_held: bool,
    pub prodded: Lull,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Reap,
    /// Remind it that it has not finished.
    Nudge,
    /// Tell its sponsor that it has stopped short.
    Report,
}

/// The next step, and when it is due.
pub fn next(facts: Facts) -> Option<(Step, Instant)> {
    let Facts { state, since, .. } = facts;
    let own = match (facts.done_at, state, facts.prodded) {
        (Some(at), State::Working | State::Starting, _) => Some((Step::Reap, at + LAST_WORDS)),
        (Some(at), ..) => Some((Step::Reap, at)),
        (None, State::Failed, _) => Some((Step::Reap, since)),
        _ if state != State::Idle || facts.is_held => None,
        _ if facts.is_oracle => Some((Step::Reap, since + ORACLE_IDLENESS)),
        (.., Lull::None) => Some((Step::Nudge, since + WORKER_IDLENESS)),
        (.., Lull::Nudged) => Some((Step::Report, since + WORKER_IDLENESS)),
        (.., Lull::Reported) => None,
    };
    let timeout = facts.deadline.map(|at| (Step::Reap, at));
    timeout.into_iter().chain(own).min_by_key(|(_, at)| *at)
}
