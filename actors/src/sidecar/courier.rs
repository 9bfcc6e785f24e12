//! When and how an agent is woken, as a state machine. It does no I/O and reads no clock.
//!
//! Every keystroke follows from what the screen shows now, so a courier that has just been
//! restarted carries on where the last one stopped, and no Enter is ever repeated blindly.

use std::time::{Duration, Instant};

/// Some CLIs take an Enter that follows a paste closely as part of it.
const PASTE_PAUSE: Duration = Duration::from_millis(150);
/// For a paste to show, or for a hook to confirm a wake.
const PATIENCE: Duration = Duration::from_secs(5);
/// After a confirmation, the screen may still show idle for a moment.
const SETTLE: Duration = Duration::from_secs(1);
/// Two quick Escapes open a menu, so a turn gets time to end.
const ESCAPE_PAUSE: Duration = Duration::from_secs(10);
const MAX_ESCAPES: u32 = 3;
/// Claude Code starts no more turns than this for a bell until a prompt has been typed.
const MAX_RINGS_IN_A_ROW: u32 = 8;
const LONGEST_REST: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// When the agent should hear, if there is anything to hear.
    pub due: Option<Instant>,
    pub prompt: Prompt,
    /// The CLI is waiting to be woken with nothing typed.
    pub has_bell: bool,
}

/// What typing would reach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prompt {
    /// It is down, held, blocked or unfamiliar.
    Closed,
    /// A turn, which Escape would end.
    Busy,
    /// A plain command's standard input.
    Line,
    Empty,
    /// It holds our notice and nothing else.
    Notice,
    /// It holds a person's draft.
    Draft,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Ring,
    Paste,
    Enter,
    Escape,
    TypeLine,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// The last action's bytes were written.
    Typed,
    /// They were not, and are worth trying again after this long.
    Refused(Duration),
    /// The agent has what was due.
    Heard,
}

#[derive(Debug, Default)]
pub struct Courier {
    attempt: Attempt,
    /// Attempts in a row that came to nothing.
    failures: u32,
    /// Presses of Escape that the current turn may still get.
    escapes_left: u32,
    rings_in_a_row: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Attempt {
    #[default]
    None,
    Typing(Action),
    Pasted {
        at: Instant,
    },
    Unconfirmed {
        until: Instant,
    },
    Escaped {
        until: Instant,
    },
    Settling {
        until: Instant,
    },
    Resting {
        until: Instant,
    },
}

impl Courier {
    pub fn handle(&mut self, event: Event, now: Instant) {
        use {Action::*, Attempt::*, Event::*};
        self.attempt = match (self.attempt, event) {
            (Typing(Paste), Typed) => Pasted { at: now },
            (Typing(Enter | Ring), Typed) => Unconfirmed { until: now + PATIENCE },
            (Typing(TypeLine), Typed) => None,
            (Typing(Escape), Typed) => {
                self.escapes_left = self.escapes_left.saturating_sub(1);
                Escaped { until: now + ESCAPE_PAUSE }
            }
            (Typing(_), Refused(wait)) => Resting { until: now + wait },
            (_, Heard) => {
                (self.failures, self.escapes_left) = (0, 0);
                Settling { until: now + SETTLE }
            }
            // The hook can be quicker than the holder's answer.
            (other, Typed | Refused(_)) => other,
        };
    }

    /// Ends the turn that is under way, if there is one.
    pub fn demand_interrupt(&mut self) {
        self.escapes_left = MAX_ESCAPES;
    }

    /// Any action must be followed by `Typed` or `Refused`.
    pub fn step(&mut self, facts: Facts, now: Instant) -> Option<Action> {
        use Attempt::*;
        let is_between_turns = !matches!(facts.prompt, Prompt::Closed | Prompt::Busy);
        if is_between_turns {
            self.escapes_left = 0;
        }
        match self.attempt {
            Escaped { until } if is_between_turns || now >= until => self.attempt = None,
            Unconfirmed { .. } if self.escapes_left > 0 => self.attempt = None,
            Pasted { at } if facts.prompt == Prompt::Notice && now >= at + PASTE_PAUSE => {
                self.attempt = None
            }
            Pasted { at } if now >= at + PATIENCE => self.fail(now),
            Unconfirmed { .. } if facts.due.is_none() => (self.attempt, self.failures) = (None, 0),
            // A turn that began with no hook may yet read the chat by itself.
            Unconfirmed { until } if now >= until && is_between_turns => self.fail(now),
            Settling { .. } if !is_between_turns => self.attempt = None,
            Settling { until } | Resting { until } if now >= until => self.attempt = None,
            _ => {}
        }
        let is_due = facts.due.is_some_and(|due| due <= now);
        let action = match facts.prompt {
            _ if self.attempt != None => return Option::None,
            Prompt::Busy if self.escapes_left > 0 => Action::Escape,
            Prompt::Notice => Action::Enter,
            Prompt::Empty if is_due && self.rings_in_a_row >= MAX_RINGS_IN_A_ROW => Action::Paste,
            Prompt::Empty | Prompt::Draft if is_due && facts.has_bell => Action::Ring,
            Prompt::Empty if is_due => Action::Paste,
            Prompt::Line if is_due => Action::TypeLine,
            _ => return Option::None,
        };
        match action {
            Action::Ring => self.rings_in_a_row += 1,
            Action::Enter => self.rings_in_a_row = 0,
            Action::Paste | Action::Escape | Action::TypeLine => {}
        }
        self.attempt = Typing(action);
        Some(action)
    }

    /// When to step again if nothing happens.
    pub fn deadline(&self, facts: Facts, now: Instant) -> Option<Instant> {
        let times = match self.attempt {
            Attempt::None => [facts.due, None],
            Attempt::Typing(_) => [None, None],
            Attempt::Pasted { at } => [Some(at + PASTE_PAUSE), Some(at + PATIENCE)],
            Attempt::Unconfirmed { until }
            | Attempt::Escaped { until }
            | Attempt::Settling { until }
            | Attempt::Resting { until } => [Some(until), None],
        };
        times.into_iter().flatten().find(|at| *at > now)
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Each failure may have cost a model call, so they get rarer.
    fn fail(&mut self, now: Instant) {
        let rest = Duration::from_secs(4u64.saturating_pow(self.failures) - 1).min(LONGEST_REST);
        self.failures += 1;
        self.attempt =
            if rest.is_zero() { Attempt::None } else { Attempt::Resting { until: now + rest } };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn due(prompt: Prompt, at: Instant) -> Facts {
        Facts { due: Some(at), prompt, has_bell: false }
    }

    fn after_a_paste(at: Instant) -> Courier {
        let mut courier = Courier::default();
        assert_eq!(courier.step(due(Prompt::Empty, at), at), Some(Action::Paste));
        courier.handle(Event::Typed, at);
        courier
    }

    #[test]
    fn enter_follows_a_pause_and_only_our_own_notice() {
        let start = Instant::now();
        let mut courier = after_a_paste(start);
        assert_eq!(courier.step(due(Prompt::Notice, start), start), None);
        assert_eq!(
            courier.step(due(Prompt::Notice, start), start + PASTE_PAUSE),
            Some(Action::Enter)
        );

        for prompt in [Prompt::Closed, Prompt::Draft] {
            let mut courier = after_a_paste(start);
            for seconds in 0..100 {
                assert_eq!(
                    courier.step(due(prompt, start), start + Duration::from_secs(seconds)),
                    None
                );
            }
        }
    }

    #[test]
    fn the_bell_is_preferred_and_leaves_a_draft_alone() {
        let now = Instant::now();
        for (prompt, action) in [
            (Prompt::Empty, Some(Action::Ring)),
            (Prompt::Draft, Some(Action::Ring)),
            (Prompt::Closed, None),
        ] {
            assert_eq!(
                Courier::default().step(Facts { has_bell: true, ..due(prompt, now) }, now),
                action
            );
        }
    }

    #[test]
    fn a_run_of_rings_is_broken_by_a_typed_notice() {
        let (mut now, mut courier) = (Instant::now(), Courier::default());
        for expected in [Action::Ring; 8].into_iter().chain([Action::Paste]) {
            assert_eq!(
                courier.step(Facts { has_bell: true, ..due(Prompt::Empty, now) }, now),
                Some(expected)
            );
            courier.handle(Event::Heard, now);
            now += SETTLE;
        }
    }

    #[test]
    fn wakes_that_nothing_confirms_get_rare() {
        let (start, mut courier) = (Instant::now(), Courier::default());
        let (facts, mut now, mut rings) =
            (Facts { has_bell: true, ..due(Prompt::Empty, start) }, start, 0);
        while now < start + Duration::from_secs(3600) {
            if courier.step(facts, now).is_some() {
                rings += 1;
                courier.handle(Event::Typed, now);
            }
            now = courier.deadline(facts, now).unwrap();
        }
        assert!((5..=10).contains(&rings), "{rings}");
    }

    #[test]
    fn an_interrupt_reaches_only_the_turn_that_it_was_meant_for() {
        let (now, mut courier) = (Instant::now(), Courier::default());
        let facts = |prompt| Facts { due: None, prompt, has_bell: false };
        courier.demand_interrupt();
        assert_eq!(courier.step(facts(Prompt::Closed), now), None);
        assert_eq!(courier.step(facts(Prompt::Busy), now), Some(Action::Escape));
        courier.handle(Event::Typed, now);
        for prompt in [Prompt::Busy, Prompt::Empty, Prompt::Busy] {
            assert_eq!(courier.step(facts(prompt), now), None);
        }
    }

    #[test]
    fn with_nothing_due_there_is_no_timer() {
        let (facts, now) =
            (Facts { due: None, prompt: Prompt::Empty, has_bell: true }, Instant::now());
        let mut courier = Courier::default();
        assert_eq!((courier.step(facts, now), courier.deadline(facts, now)), (None, None));
    }
}
