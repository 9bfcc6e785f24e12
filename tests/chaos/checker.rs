//! The seven guarantees, held against what the witnesses show and what the operator has asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::stage::{ASKER, EXTRA, Edition, PRINTER, Stage, VICTIMS};
use crate::witness::{Census, Journal, holds_its_lock, logged_output, stored_messages};

const POLL: Duration = Duration::from_millis(40);
/// Longer than any of the runtime's timers that a fault leaves running.
const STILLNESS: Duration = Duration::from_millis(1500);

/// What was under way when an order came is done after this, a stopped holder's part included.
const AFTER_AN_ORDER: Duration = Duration::from_secs(3);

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
    pub last_order: Option<Instant>,
}

/// What a round's faults may rightly have done.
#[derive(Default)]
pub struct Damage {
    /// They may have new processes.
    pub replaced: BTreeSet<&'static str>,
    /// These had their work cut short, and how often they had started by then.
    pub crashed: BTreeMap<&'static str, usize>,
    pub has_replaced_the_runtime: bool,
}

pub struct Checker {
    pub patience: Duration,
    pub journals: BTreeMap<&'static str, Journal>,
    /// Each agent's process after the last round.
    pids: BTreeMap<&'static str, u32>,
    runtime: Option<u32>,
    /// Under a pause, the order that it followed, and the starts and messages so far.
    held: Option<(Instant, Vec<(usize, usize)>)>,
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
            runtime: None,
            held: None,
        }
    }

    /// With no client to prompt it, there comes to be one runtime and one guardian.
    pub fn runtime_is_back(&mut self, stage: &Stage) -> Verdict {
        self.eventually(stage, |_, census| {
            let counts = (census.runtimes.len(), census.guardians.len());
            ensure(2, counts == (1, 1), || format!("there are {counts:?} runtimes and guardians"))
        })
    }

    pub fn runtime_is_the_right_one(&mut self, stage: &Stage, damage: &mut Damage) -> Verdict {
        self.eventually(stage, |_, census| {
            let is_installed = |pid: &u32| stage.is_installed(format!("/proc/{pid}/exe").as_ref());
            ensure(2, census.runtimes.iter().any(is_installed), || "it was not upgraded".into())
        })?;
        let now = Census::take(&stage.team.home).runtimes.pop();
        let before = std::mem::replace(&mut self.runtime, now);
        let may_differ = std::mem::take(&mut damage.has_replaced_the_runtime) || before.is_none();
        ensure(2, may_differ || before == now, || "the runtime died by itself".into())?;
        let log = stage.team.runtime_log();
        let is_unasked =
            |line: &&str| line.contains(" panicked at ") && !line.contains("/panic.rs");
        // A full disk may have cut the last line short.
        let panic = log.lines().filter(|line| line.ends_with(':')).find(is_unasked);
        ensure(2, panic.is_none(), || format!("nobody asked for this: {panic:?}"))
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
            let is_left = holds_its_lock(&stage.file("witness").join(name));
            ensure(6, census.agent(name).is_none(), || format!("{name} was stopped, and runs"))?;
            ensure(3, !is_left, || format!("{name} was stopped, and something of it is left"))?;
        }
        self.pause_holds(stage, intent)?;
        self.eventually(stage, |_, _| {
            let printed = fs::read_to_string(stage.file("witness/numbers")).unwrap();
            let logged = logged_output(&stage.team.dir().agent(PRINTER));
            ensure(2, logged == printed, || {
                format!("of {} bytes printed, the log has a wrong {}", printed.len(), logged.len())
            })
        })?;
        self.nothing_else_was_disturbed(damage, &census)?;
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

    /// Between orders, a paused team starts nothing and is given nothing.
    fn pause_holds(&mut self, stage: &Stage, intent: &Intent) -> Verdict {
        let status = stage.team(&["status", "--json"]);
        let expected = format!(r#""paused":{}"#, intent.is_paused);
        let agrees = String::from_utf8_lossy(&status.stdout).contains(&expected);
        ensure(6, agrees, || format!("it should have {expected}: {status:?}"))?;

        self.invariants(stage)?;
        let counts = self.journals.values().map(|it| (it.starts.len(), it.messages.len()));
        let order =
            intent.last_order.filter(|at| intent.is_paused && at.elapsed() > AFTER_AN_ORDER);
        let before = std::mem::replace(&mut self.held, order.map(|at| (at, counts.collect())));
        match (before, &self.held) {
            (Some((earlier, before)), Some((order, now))) if earlier == *order => {
                ensure(6, before == *now, || format!("under a pause, {before:?} became {now:?}"))
            }
            _ => Ok(()),
        }
    }

    fn are_back(
        &self,
        intent: &Intent,
        damage: &Damage,
        census: &Census,
        acknowledged: &[u64],
    ) -> Verdict {
        let Edition { has_extra, revision } = intent.edition;
        let is_edited = (intent.stopped.contains("b")
            || self.journals["b"].revision == Some(revision))
            && has_extra == census.agent(EXTRA).is_some();
        ensure(6, is_edited, || "the edited spec is not what runs".into())?;
        ensure(5, census.agent(ASKER).is_some(), || "nobody waits at the dialog".into())?;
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

    fn nothing_else_was_disturbed(&mut self, damage: &Damage, census: &Census) -> Verdict {
        for name in VICTIMS.into_iter().chain([ASKER]) {
            let now = census.agent(name);
            let before = self.pids.remove(name).filter(|_| !damage.replaced.contains(name));
            ensure(2, before.is_none() || before == now, || {
                format!("{name} was {before:?}, and is {now:?} for no reason")
            })?;
            self.pids.extend(now.map(|pid| (name, pid)));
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
                ensure(4, journal.overtaken.is_none(), || {
                    format!("{name} was given {:?} after a later one", journal.overtaken)
                })?;
                let resumed = first.replace("new=", "resume=");
                let other = later.iter().find(|start| **start != resumed);
                ensure(1, other.is_none(), || {
                    format!("{name} began with {first}, and later with {other:?}")
                })?;
            }
        }
        let bystander = fs::read_to_string(format!("/proc/{}/stat", stage.bystander.id())).unwrap();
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
