//! The seven guarantees, held against what the witnesses show and what the operator has asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::{Duration, Instant};

use crate::stage::{ASKER, EXTRA, Edition, Stage, VICTIMS};
use crate::witness::{Census, Journal, stored_messages, ticks};

const POLL: Duration = Duration::from_millis(40);
/// Longer than any of the runtime's timers that a fault leaves running.
const STILLNESS: Duration = Duration::from_millis(1500);

#[derive(Debug)]
pub struct Violation {
    /// `None` for a command that hung, or failed with nothing in its way.
    pub guarantee: Option<u8>,
    pub evidence: String,
}

pub type Verdict = Result<(), Violation>;

/// What the operator has been told is so.
#[derive(Default)]
pub struct Intent {
    pub stopped: BTreeSet<&'static str>,
    pub is_paused: bool,
    pub edition: Edition,
}

/// What a round's faults may rightly have done.
#[derive(Default)]
pub struct Damage {
    /// They may have new processes.
    pub replaced: BTreeSet<&'static str>,
    /// These had their work cut short, and how often they had started by then.
    pub crashed: BTreeMap<&'static str, usize>,
    /// Output is dropped while the disk is full.
    pub has_lost_output: bool,
}

pub struct Checker {
    pub patience: Duration,
    pub journals: BTreeMap<&'static str, Journal>,
    /// Each agent's process after the last round.
    pids: BTreeMap<&'static str, u32>,
    /// Processes whose logs may have gaps.
    excused: BTreeSet<u32>,
}

pub fn ensure(guarantee: u8, holds: bool, evidence: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(Violation { guarantee: Some(guarantee), evidence: evidence() }) }
}

impl Intent {
    pub fn running(&self) -> impl Iterator<Item = &'static str> {
        VICTIMS.into_iter().filter(|name| !self.stopped.contains(name))
    }
}

impl Checker {
    pub fn new() -> Self {
        let journals =
            VICTIMS.into_iter().chain([ASKER, EXTRA]).map(|name| (name, Journal::default()));
        Self {
            patience: Duration::from_secs(25),
            journals: journals.collect(),
            pids: BTreeMap::new(),
            excused: BTreeSet::new(),
        }
    }

    /// With no client to prompt it, there comes to be one runtime and one guardian.
    pub fn runtime_is_back(&mut self, stage: &Stage) -> Verdict {
        self.eventually(stage, |_, census| {
            let counts = (census.runtimes.len(), census.guardians.len());
            ensure(2, counts == (1, 1), || format!("there are {counts:?} runtimes and guardians"))
        })
    }

    /// All that should follow from a round. Under a pause, restarts and mail wait for a later one.
    pub fn has_recovered(
        &mut self,
        stage: &Stage,
        intent: &Intent,
        damage: &mut Damage,
        acknowledged: &[u64],
    ) -> Verdict {
        if !intent.is_paused {
            self.eventually(stage, |this, census| {
                this.are_back(intent, damage, census, acknowledged)
            })?;
        }
        let (acknowledged_set, stored) =
            (BTreeSet::from_iter(acknowledged), stored_messages(&stage.chat()));
        let kept: Vec<u64> =
            stored.into_iter().filter(|number| acknowledged_set.contains(number)).collect();
        ensure(4, kept == acknowledged, || {
            format!("{acknowledged:?} were acknowledged, and the chat has {kept:?}")
        })?;

        let census = Census::take(&stage.team.home);
        for name in intent.stopped.iter().chain((!intent.edition.has_extra).then_some(&EXTRA)) {
            ensure(6, census.agent(name).is_none(), || format!("{name} was stopped, and runs"))?;
        }
        let is_paused = String::from_utf8_lossy(&stage.team(&["status", "--json"]).stdout)
            .contains(r#""paused":true"#);
        ensure(6, is_paused == intent.is_paused, || format!("paused is {is_paused}"))?;
        self.nothing_else_was_disturbed(stage, damage, &census)?;
        if !intent.is_paused {
            *damage = Damage::default();
        }
        Ok(())
    }

    /// There comes a time in which nothing of ours wakes, so nothing polls and no turn begins.
    pub fn comes_to_rest(&mut self, stage: &Stage) -> Verdict {
        self.eventually(stage, |_, census| {
            let before = census.wake_ups();
            thread::sleep(STILLNESS);
            let count = census.wake_ups().abs_diff(before);
            ensure(7, count == 0, || format!("{count} wake-ups in {STILLNESS:?} with no news"))
        })
    }

    fn are_back(
        &self,
        intent: &Intent,
        damage: &Damage,
        census: &Census,
        acknowledged: &[u64],
    ) -> Verdict {
        for name in intent.running() {
            let journal = &self.journals[name];
            ensure(1, census.agent(name).is_some(), || format!("{name} has not come back"))?;
            let is_prompted =
                damage.crashed.get(name).is_none_or(|starts| journal.prompted_at > *starts);
            ensure(1, is_prompted, || format!("{name} was not told to carry on"))?;
            let missing = acknowledged.iter().find(|number| !journal.messages.contains(number));
            ensure(4, missing.is_none(), || {
                format!("{name} has not been given message {missing:?}")
            })?;
        }
        Ok(())
    }

    fn nothing_else_was_disturbed(
        &mut self,
        stage: &Stage,
        damage: &Damage,
        census: &Census,
    ) -> Verdict {
        for name in VICTIMS.into_iter().chain([ASKER]) {
            let now = census.agent(name);
            let before = self.pids.remove(name).filter(|_| !damage.replaced.contains(name));
            ensure(2, before.is_none() || before == now, || {
                format!("{name} was {before:?}, and is {now:?} for no reason")
            })?;
            let Some(pid) = now else { continue };
            self.pids.insert(name, pid);
            self.excused.extend(damage.has_lost_output.then_some(pid));
            let ticks = ticks(&stage.team.dir().agent(name), pid);
            let is_whole =
                self.excused.contains(&pid) || ticks.iter().copied().eq(1..=ticks.len() as u64);
            ensure(2, is_whole, || format!("the log of {name} has a gap: {ticks:?}"))?;
        }
        Ok(())
    }

    /// What must hold at every moment.
    fn invariants(&mut self, stage: &Stage) -> Verdict {
        for (name, journal) in &mut self.journals {
            journal.catch_up(&stage.file("witness").join(name));
            ensure(3, !journal.has_overlapped, || {
                format!("{name} started while something of its last incarnation lived")
            })?;
            ensure(5, !journal.has_answered, || {
                format!("something was typed at the dialog of {name}")
            })?;
            if let ([first, later @ ..], true) = (&journal.starts[..], VICTIMS.contains(name)) {
                let resumed = first.replace("new=", "resume=");
                let other = later.iter().find(|start| **start != resumed);
                ensure(1, other.is_none(), || {
                    format!("{name} began with {first}, and later with {other:?}")
                })?;
            }
        }
        let bystander =
            std::fs::read_to_string(format!("/proc/{}/stat", stage.bystander.id())).unwrap();
        ensure(3, !bystander.contains(") Z ") && !bystander.contains(") T "), || {
            "a process that is not ours was signalled".into()
        })
    }

    fn eventually(&mut self, stage: &Stage, check: impl Fn(&Self, &Census) -> Verdict) -> Verdict {
        let deadline = Instant::now() + self.patience;
        loop {
            self.invariants(stage)?;
            match check(self, &Census::take(&stage.team.home)) {
                Err(_) if Instant::now() < deadline => thread::sleep(POLL),
                verdict => return verdict,
            }
        }
    }
}
