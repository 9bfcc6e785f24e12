//! Each guarantee is broken behind the checker's back, and the checker must name it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::checker::Verdict;
use crate::stage::{ASKER, PRINTER};
use crate::support::poll;
use crate::trial::Trial;

type Sabotage = fn(&mut Trial) -> Verdict;

const SABOTAGES: [(u8, Sabotage); 9] = [
    (1, lose_a_conversation),
    (2, restart_for_no_reason),
    (2, spoil_a_log),
    (3, leave_a_stray),
    (4, skip_a_message),
    (5, answer_the_dialog),
    (6, undo_a_stop),
    (6, work_under_a_pause),
    (7, poll_the_runtime),
];

pub fn run() -> bool {
    let attempt = |guarantee: u8, sabotage: Sabotage| {
        let mut trial = Trial::begin(0);
        trial.check().expect("it fails with nothing broken");
        trial.checker.patience = Duration::from_secs(5);
        let verdict = sabotage(&mut trial);
        println!("breaking {guarantee}: {verdict:?}");
        verdict.is_err_and(|violation| violation.guarantee == Some(guarantee))
    };
    thread::scope(|scope| {
        let attempts: Vec<_> = SABOTAGES
            .into_iter()
            .map(|(number, sabotage)| scope.spawn(move || attempt(number, sabotage)))
            .collect();
        attempts.into_iter().all(|attempt| attempt.join().unwrap())
    })
}

fn lose_a_conversation(trial: &mut Trial) -> Verdict {
    trial.stage.team(&["kick", "a", "--fresh"]);
    trial.check()
}

fn restart_for_no_reason(trial: &mut Trial) -> Verdict {
    trial.stage.team(&["kick", "a"]);
    trial.check()
}

fn spoil_a_log(trial: &mut Trial) -> Verdict {
    let log = trial.stage.team.dir().agent(PRINTER).join(format!("output.{:016}.log", 0));
    fs::write(log, "").unwrap();
    trial.check()
}

/// We stand in for it, by holding what it would hold.
fn leave_a_stray(trial: &mut Trial) -> Verdict {
    trial.stage.team(&["stop", "a"]);
    let lock = fs::File::open(trial.stage.file("witness/a.lock")).unwrap();
    lock.lock().unwrap();
    trial.stage.team(&["start", "a"]);
    trial.check()
}

fn skip_a_message(trial: &mut Trial) -> Verdict {
    trial.stage.team(&["stop", "a"]);
    trial.traffic.post(&trial.stage);
    trial.stage.nbs(&["chat", "cursor-set", trial.stage.chat().to_str().unwrap(), "a", "1000000"]);
    trial.stage.team(&["start", "a"]);
    trial.check()
}

fn answer_the_dialog(trial: &mut Trial) -> Verdict {
    trial.stage.nbs(&["ts", "keys", &format!("nbs-{ASKER}-live"), "y"]);
    let journal = trial.stage.file("witness").join(ASKER);
    poll(|| fs::read_to_string(&journal).unwrap().contains("answered").then_some(()));
    trial.check()
}

fn undo_a_stop(trial: &mut Trial) -> Verdict {
    trial.stage.team(&["stop", "a"]);
    trial.intent.stopped.insert("a");
    trial.stage.team(&["start", "a"]);
    trial.check()
}

fn work_under_a_pause(trial: &mut Trial) -> Verdict {
    trial.stage.team(&["pause"]);
    trial.intent.is_paused = true;
    trial.intent.last_order = Some(Instant::now() - Duration::from_mins(1));
    trial.check()?;
    trial.stage.team(&["kick", "a"]);
    trial.check()
}

fn poll_the_runtime(Trial { stage, checker, .. }: &mut Trial) -> Verdict {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                stage.team(&["status"]);
                thread::sleep(Duration::from_millis(200));
            }
        });
        let verdict = checker.comes_to_rest(stage);
        is_over.store(true, Ordering::Relaxed);
        verdict
    })
}
