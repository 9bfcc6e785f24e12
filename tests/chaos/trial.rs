//! One team under one seed: rounds of a few faults, each followed by the checks.

use std::fs;
use std::time::Instant;

use crate::checker::{Checker, Damage, Intent, Verdict, Violation};
use crate::faults::{Aftermath, Assault, Fault};
use crate::stage::{Stage, VICTIMS};
use crate::support::poll;
use crate::traffic::Traffic;

const MAX_FAULTS_IN_A_ROUND: usize = 6;
/// It takes seconds to see that nothing wakes.
const ROUNDS_BETWEEN_RESTS: u64 = 25;

pub struct Trial {
    seed: u64,
    random: fastrand::Rng,
    rounds: u64,
    log: Vec<String>,
    damage: Damage,
    pub intent: Intent,
    pub traffic: Traffic,
    pub checker: Checker,
    pub stage: Stage,
}

impl Trial {
    /// Returns once each agent has a conversation with a whole turn in it.
    pub fn begin(seed: u64) -> Self {
        let (stage, mut traffic, intent) = (Stage::build(), Traffic::default(), Intent::default());
        stage.write_spec(intent.edition);
        let up = stage.up();
        assert!(up.status.success(), "{up:?}");
        let state = stage.team.dir().path().join("state.json");
        let is_established = || {
            fs::read_to_string(&state).unwrap().matches(r#""is_established":true"#).count()
                == VICTIMS.len()
        };
        traffic
            .during(&stage, || poll(|| is_established().then_some(())))
            .expect("the agents take no turns");
        let random = fastrand::Rng::with_seed(seed);
        Self {
            seed,
            random,
            rounds: 0,
            log: Vec::new(),
            damage: Damage::default(),
            intent,
            traffic,
            checker: Checker::new(),
            stage,
        }
    }

    /// Returns the faults that landed.
    pub fn round(&mut self, choices: &[Fault]) -> Result<Vec<Fault>, Violation> {
        self.rounds += 1;
        // What a pause holds back is judged only when it ends.
        if !self.intent.is_paused {
            self.log.drain(..self.log.len().saturating_sub(24));
        }
        self.log.push(format!("round {}", self.rounds));
        let count = self.random.usize(1..=MAX_FAULTS_IN_A_ROUND);
        let drawn = (0..count).map(|_| *self.random.choice(choices).unwrap());
        let (mut deletions, faults): (Vec<_>, Vec<_>) =
            drawn.partition(|fault| fault.deletes_mail());
        let have_all_caught_up = !self.intent.is_paused && self.intent.stopped.is_empty();
        deletions.truncate(have_all_caught_up.into());

        let mut assault = Assault {
            stage: &self.stage,
            random: &mut self.random,
            intent: &mut self.intent,
            damage: &mut self.damage,
            starts: VICTIMS.map(|name| self.checker.journals[name].starts.len()),
            log: &mut self.log,
            aftermath: Aftermath::default(),
        };
        let mut landed = Vec::new();
        for fault in deletions {
            landed.extend(assault.strike(fault).then_some(fault));
            self.traffic.forget();
        }
        self.traffic.during(&self.stage, || {
            landed.extend(faults.into_iter().filter(|fault| assault.strike(*fault)));
            assault.relent();
        });
        let Aftermath { repeats, has_hung, .. } = assault.aftermath;
        if has_hung {
            return Err(Violation {
                guarantee: None,
                evidence: "a command hung or crashed".into(),
            });
        }
        self.checker.runtime_is_back(&self.stage)?;
        repeats.iter().try_for_each(|words| self.repeat(words))?;
        if !repeats.is_empty() {
            self.intent.last_order = Some(Instant::now());
        }

        self.checker.runtime_is_the_right_one(&self.stage, &mut self.damage)?;
        self.check()?;
        if self.rounds.is_multiple_of(ROUNDS_BETWEEN_RESTS) {
            self.checker.comes_to_rest(&self.stage)?;
        }
        Ok(landed)
    }

    /// With one more message, which shows that mail still flows.
    pub fn check(&mut self) -> Verdict {
        let is_posted = poll(|| self.traffic.post(&self.stage).then_some(())).is_some();
        crate::checker::ensure(4, is_posted, || "nothing can be posted".into())?;
        self.checker.has_recovered(
            &self.stage,
            &self.intent,
            &mut self.damage,
            &self.traffic.acknowledged,
        )
    }

    pub fn explain(&self, Violation { guarantee, evidence }: &Violation) {
        let last = |text: &str, count: usize| {
            text.lines()
                .rev()
                .take(count)
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
                .collect::<Vec<_>>()
                .join("\n")
        };
        let shown = |args: &[&str]| {
            let output = self.stage.team(args);
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
        };
        let what = guarantee
            .map_or("a command failed".into(), |number| format!("guarantee {number} is broken"));
        println!(
            "\nseed {}: {what}: {evidence}\n\nfaults:\n{}\n\nevents:\n{}\n\nruntime.log:\n{}\n\n{}\n\
             The same faults again, though not their timing: run --teams 1 --seed {0}",
            self.seed,
            self.log.join("\n"),
            last(&shown(&["events"]), 45),
            last(&self.stage.team.runtime_log(), 12),
            shown(&["status"]),
        );
    }

    /// The last faults may still be unfolding, so it gets a few tries.
    fn repeat(&self, words: &[&str]) -> Verdict {
        let mut outputs = (0..5).map(|_| self.stage.order(words));
        let mut last = None;
        match outputs.any(|output| last.insert(output).status.success()) {
            true => Ok(()),
            false => Err(Violation {
                guarantee: None,
                evidence: format!("{words:?} keeps failing: {last:?}"),
            }),
        }
    }
}
