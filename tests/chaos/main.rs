//! Seeded faults against the real binary, while a checker holds the seven guarantees.
//! docs/guarantees.md says how to run it.

mod checker;
mod faults;
mod sabotage;
mod soak;
mod stage;
#[path = "../support/mod.rs"]
mod support;
mod traffic;
mod trial;
mod witness;

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use clap::{Parser, Subcommand};
use parking_lot::Mutex;

use faults::Fault;
use trial::Trial;

/// Set once we have a mount namespace, in which each stage gets a small disk of its own.
const ENCLOSED: &str = "CHAOS_ENCLOSED";

#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    mode: Mode,
    /// Of the first team; the others count on from it [default: random]
    #[arg(long, global = true)]
    seed: Option<u64>,
}

#[derive(Subcommand)]
enum Mode {
    /// Strike several teams, each with its own seed, until either limit is reached
    Run {
        #[arg(long, default_value_t = u64::MAX)]
        faults: u64,
        #[arg(long, default_value_t = u64::MAX)]
        seconds: u64,
        #[arg(long, default_value_t = 4)]
        teams: u64,
    },
    /// Keep one runtime under traffic and faults, and check that it does not grow
    Soak {
        #[arg(long, default_value_t = 30)]
        minutes: u64,
    },
    /// Break each guarantee once, and check that the checker says so
    Sabotage,
}

fn main() -> ExitCode {
    let Options { mode, seed } = Options::parse();
    if env::var_os(ENCLOSED).is_none() {
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount"]).args(env::args_os()).env(ENCLOSED, "");
        panic!("cannot run `unshare`: {}", unshare.exec());
    }
    let seed = seed.unwrap_or_else(|| fastrand::u64(..1 << 32));
    let has_passed = match mode {
        Mode::Run { faults, seconds, teams } => {
            run(seed, teams, faults, Duration::from_secs(seconds))
        }
        Mode::Soak { minutes } => soak::run(seed, Duration::from_mins(minutes)),
        Mode::Sabotage => sabotage::run(),
    };
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(first_seed: u64, teams: u64, faults: u64, time: Duration) -> bool {
    let (started, has_failed, posted) = (Instant::now(), AtomicBool::new(false), AtomicU64::new(0));
    let landed = Mutex::new(Vec::new());
    let goes_on = || {
        started.elapsed() < time
            && (landed.lock().len() as u64) < faults
            && !has_failed.load(Ordering::Relaxed)
    };
    let torment = |seed: u64| {
        let mut trial = Trial::begin(seed);
        let mut rounds = || {
            while goes_on() {
                let faults = trial.round(&Fault::all())?;
                landed.lock().extend(faults);
            }
            trial.checker.comes_to_rest(&trial.stage)
        };
        if let Err(violation) = rounds() {
            has_failed.store(true, Ordering::Relaxed);
            trial.explain(&violation);
        }
        posted.fetch_add(trial.traffic.total(), Ordering::Relaxed);
    };
    thread::scope(|scope| {
        for seed in (first_seed..).take(teams as usize) {
            // A panic names its thread.
            thread::Builder::new()
                .name(format!("seed {seed}"))
                .spawn_scoped(scope, move || torment(seed))
                .unwrap();
        }
    });
    let mut landed: Vec<Fault> = landed.into_inner();
    landed.sort();
    let kinds = landed.chunk_by(Fault::eq).map(|kind| format!("{:?} {}", kind[0], kind.len()));
    println!("{}", kinds.collect::<Vec<_>>().join(", "));
    let verdict = if has_failed.into_inner() { None } else { Some("every guarantee held") };
    println!(
        "{} faults and {posted:?} messages in {:.0?}, seeds from {first_seed}: {}",
        landed.len(),
        started.elapsed(),
        verdict.unwrap_or("FAILED")
    );
    verdict.is_some()
}
