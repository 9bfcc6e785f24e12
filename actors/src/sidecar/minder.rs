//! An assistant's turns, and what to do about one that makes no progress, as a state machine.
//! It does no I/O and reads no clock.

use std::time::{Duration, Instant};

use crate::backend::Activity;

/// A turn that has not ended this long after an interrupt will not.
const INTERRUPT_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Minder {
    turn: Option<Turn>,
    /// It was interrupted for a stall, and has made no progress since.
    has_stalled: bool,
    is_failed: bool,
}

#[derive(Debug)]
struct Turn {
    progress_at: Instant,
    has_used_a_tool: bool,
    interrupted_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Began,
    Ended,
    /// It was undone, or interrupted before the model had done anything, so its mail may be gone.
    Abandoned,
    /// The CLI has given up on the API.
    Failed,
    /// The same, from before we were watching.
    FoundFailed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    Interrupt,
    Kick,
}

impl Minder {
    pub fn see(&mut self, activity: &Activity, now: Instant) -> Option<Change> {
        let was_failed =
            std::mem::replace(&mut self.is_failed, matches!(activity, Activity::Failed(_)));
        match (&mut self.turn, activity) {
            (None, Activity::Working | Activity::Retrying(_) | Activity::Asking(_)) => {
                self.turn =
                    Some(Turn { progress_at: now, has_used_a_tool: false, interrupted_at: None });
                Some(Change::Began)
            }
            (Some(_), Activity::Idle | Activity::Undone) => {
                let turn = self.turn.take()?;
                self.has_stalled &= turn.interrupted_at.is_some();
                let was_cut_early = turn.interrupted_at.is_some() && !turn.has_used_a_tool;
                Some(if was_cut_early || *activity == Activity::Undone {
                    Change::Abandoned
                } else {
                    Change::Ended
                })
            }
            (Some(_), Activity::Failed(_) | Activity::LoggedOut(_)) => {
                self.turn.take().map(|_| Change::Failed)
            }
            (None, Activity::Failed(_)) => (!was_failed).then_some(Change::FoundFailed),
            // Time spent on a retry or on a person is no stall, and each ends with a change here.
            (Some(turn), _) => {
                turn.progress_at = now;
                None
            }
            (None, _) => None,
        }
    }

    pub fn used_a_tool(&mut self, now: Instant) {
        self.has_stalled = false;
        if let Some(turn) = &mut self.turn {
            (turn.progress_at, turn.has_used_a_tool) = (now, true);
        }
    }

    /// Its conversation grew at this time.
    pub fn progressed(&mut self, at: Instant) {
        self.turn.iter_mut().for_each(|turn| turn.progress_at = turn.progress_at.max(at));
    }

    pub fn interrupted(&mut self, now: Instant) {
        self.turn.iter_mut().for_each(|turn| _ = turn.interrupted_at.get_or_insert(now));
    }

    /// When a turn that is working, with no tool running, counts as stalled.
    pub fn stalls_at(&self, timeout: Duration) -> Option<Instant> {
        let turn = self.turn.as_ref()?;
        Some(match turn.interrupted_at.filter(|_| self.has_stalled) {
            Some(at) => at + INTERRUPT_PATIENCE,
            None => turn.progress_at + timeout,
        })
    }

    /// For a turn that has stalled.
    pub fn remedy(&mut self, now: Instant) -> Remedy {
        if std::mem::replace(&mut self.has_stalled, true) {
            *self = Self::default();
            return Remedy::Kick;
        }
        self.turn.iter_mut().for_each(|turn| turn.interrupted_at = Some(now));
        Remedy::Interrupt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_mins(30);

    fn stalled(now: Instant) -> Minder {
        let mut minder = Minder::default();
        assert_eq!(minder.see(&Activity::Working, now - TIMEOUT), Some(Change::Began));
        assert_eq!(minder.stalls_at(TIMEOUT), Some(now));
        assert_eq!(minder.remedy(now), Remedy::Interrupt);
        minder
    }

    #[test]
    fn a_stall_that_an_interrupt_does_not_end_is_kicked() {
        let now = Instant::now() + TIMEOUT;
        let mut minder = stalled(now);
        assert_eq!(minder.stalls_at(TIMEOUT), Some(now + INTERRUPT_PATIENCE));
        assert_eq!(minder.remedy(now + INTERRUPT_PATIENCE), Remedy::Kick);
    }

    #[test]
    fn a_second_stall_is_kicked_unless_there_was_progress_between() {
        let now = Instant::now() + TIMEOUT;
        for (has_progressed, expected) in [(false, Remedy::Kick), (true, Remedy::Interrupt)] {
            let mut minder = stalled(now);
            assert_eq!(minder.see(&Activity::Idle, now), Some(Change::Abandoned));
            minder.see(&Activity::Working, now);
            if has_progressed {
                minder.used_a_tool(now);
            }
            assert_eq!(minder.stalls_at(TIMEOUT), Some(now + TIMEOUT));
            assert_eq!(minder.remedy(now + TIMEOUT), expected);
        }
    }

    #[test]
    fn a_failure_is_reported_once_however_its_message_changes() {
        let (mut minder, now) = (Minder::default(), Instant::now());
        assert_eq!(minder.see(&Activity::Failed("a".into()), now), Some(Change::FoundFailed));
        assert_eq!(minder.see(&Activity::Failed("b".into()), now), None);
        minder.see(&Activity::Working, now);
        assert_eq!(minder.see(&Activity::Failed("b".into()), now), Some(Change::Failed));
    }
}
