//! What we know of an agent on another machine, as a state machine. It does no I/O.
//!
//! The team's incarnations are the outpost's generations. Restarts within one are the outpost's
//! own affair, so that they go on while the link is down.

use nbs_runtime::holder::Ending;

use super::{Report, Sighting};
use crate::agent::{Stage, Wish};
use crate::status::State;

#[derive(Default)]
pub struct Contact {
    /// The number of the last orders.
    pub orders: u64,
    /// The last on this connection.
    report: Option<Report>,
    /// Why the last connection failed, until a later one has brought a report.
    trouble: Option<String>,
    /// A generation that is known never to have run, and why.
    failure: Option<(u64, String)>,
}

/// What the record and the spec say.
#[derive(Clone, Copy)]
pub struct Facts {
    pub wish: Wish,
    /// The last generation that was ordered.
    pub ordered: u64,
    /// It was, and nobody has seen the outpost down since.
    pub may_run: bool,
    pub has_environment: bool,
    /// Its ending concerns other agents, so the outpost leaves the restart to us.
    pub is_restarted_here: bool,
}

impl Contact {
    /// The team wishes something new, which deserves a new attempt.
    pub fn reconsider(&mut self) {
        self.trouble = None;
    }

    pub fn lose(&mut self, cause: String, facts: Facts) {
        self.report = None;
        match facts.wish {
            Wish::Run { incarnation } if !facts.may_run => {
                self.failure = Some((incarnation, cause))
            }
            _ => self.trouble = Some(cause),
        }
    }

    pub fn hang_up(&mut self) {
        (self.report, self.trouble) = (None, None);
    }

    /// Says whether the outpost is now known to be down, and to stay so.
    pub fn hear(&mut self, report: Report, facts: Facts) -> bool {
        let is_down = report.orders == self.orders && report.sighting.is_none();
        let is_settled = match (facts.wish, &report.refusal) {
            (Wish::Halt { .. }, _) => is_down,
            (Wish::Run { incarnation }, Some(cause)) if is_down => {
                self.failure = Some((incarnation, cause.clone()));
                true
            }
            _ => false,
        };
        (self.report, self.trouble) = (Some(report), None);
        is_settled
    }

    pub fn sighting(&self) -> Option<&Sighting> {
        self.report.as_ref()?.sighting.as_ref()
    }

    /// Not while a start is under way, nor in an outage, as no report would come soon.
    pub fn is_worth_asking(&self, facts: Facts) -> bool {
        self.sighting().is_some() || (self.orders == 0 && facts.may_run && self.trouble.is_none())
    }

    pub fn wants_line(&self, facts: Facts) -> bool {
        let is_due =
            matches!(facts.wish, Wish::Run { incarnation } if !self.has_failed(incarnation));
        facts.has_environment && (facts.may_run || is_due)
    }

    /// With the incarnation that it is about.
    pub fn stage(&self, facts: Facts) -> (u64, Stage) {
        let stage = match (facts.wish, &self.failure) {
            _ if facts.may_run => self.stage_afar(facts),
            (Wish::Run { incarnation }, _) if !self.has_failed(incarnation) => {
                if facts.has_environment { Stage::Launching } else { Stage::NoEnvironment }
            }
            (_, Some((generation, cause))) if *generation >= facts.ordered => {
                return (*generation, ended(Ending::NotStarted(cause.clone()), false));
            }
            _ => Stage::Absent,
        };
        (facts.ordered, stage)
    }

    fn stage_afar(&self, facts: Facts) -> Stage {
        if !facts.has_environment {
            return Stage::Unreachable(
                "no copy of the environment for `ssh` is left; run `nbs-team up`".into(),
            );
        }
        let Some(report) = &self.report else {
            return self.trouble.clone().map_or(Stage::Launching, Stage::Unreachable);
        };
        let wanted = match facts.wish {
            Wish::Run { incarnation } => Some(incarnation),
            Wish::Unknown => Some(facts.ordered),
            Wish::Halt { .. } => None,
        };
        let is_current = report.orders == self.orders;
        match (&report.sighting, &report.refusal) {
            (Some(Sighting { generation, agent, .. }), _) if Some(*generation) == wanted => {
                match agent.last_exit.as_ref().filter(|_| agent.state == State::Stopped) {
                    Some(exit) if facts.is_restarted_here => ended(exit.ending.clone(), true),
                    _ => Stage::Afar {
                        pid: agent.pid,
                        condition: (agent.state, agent.reason.clone()),
                    },
                }
            }
            (_, Some(refusal)) if is_current => Stage::Unreachable(refusal.clone()),
            (None, None) if is_current && wanted == Some(facts.ordered) => {
                let reason = "it was taken down on its own machine; `nbs-team start` starts it";
                Stage::Afar { pid: None, condition: (State::Stopped, Some(reason.into())) }
            }
            _ => Stage::Launching,
        }
    }

    fn has_failed(&self, generation: u64) -> bool {
        self.failure.as_ref().is_some_and(|(failed, _)| *failed == generation)
    }
}

fn ended(ending: Ending, was_ready: bool) -> Stage {
    Stage::Ended { ending, output: 0..0, was_ready }
}
