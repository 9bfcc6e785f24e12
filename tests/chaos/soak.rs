//! One runtime under traffic and faults for a long time. It must end no larger than it was midway.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::faults::Fault::{self, *};
use crate::stage::size_of;
use crate::trial::Trial;
use crate::witness::Census;

/// A runtime that is replaced would hide its leaks, and a chat that is deleted is never archived.
const FAULTS: &[Fault] = &[
    KillAgent,
    KillHolder,
    Panic,
    FreezeAgent,
    FreezeHolder,
    Kick,
    PauseOrResume,
    StopOrStart,
    EditSpec,
    ClientVanishes,
    ClientStalls,
    ClientSendsRubbish,
    DeleteSocket,
    FreezeRuntime,
    FullDisk,
    NoDescriptors,
    CorruptState,
];
const BETWEEN_ROUNDS: Duration = Duration::from_secs(1);

/// Each with how far its median may rise from the second quarter of the run to the last.
const GAUGES: [(&str, u64); 4] =
    [("memory, KiB", 512), ("descriptors", 4), ("threads", 0), ("disk, KiB", 64)];

pub fn run(seed: u64, time: Duration) -> bool {
    let (mut trial, started) = (Trial::begin(seed), Instant::now());
    let (mut samples, mut faults) = (Vec::new(), 0);
    while started.elapsed() < time {
        match trial.round(FAULTS) {
            Ok(landed) => faults += landed.len(),
            Err(violation) => {
                trial.explain(&violation);
                return false;
            }
        }
        thread::sleep(BETWEEN_ROUNDS);
        let census = Census::take(&trial.stage.team.home);

        samples.push(sample(&census, &trial.stage.file("disk")));
    }

    println!(
        "{faults} faults and {} messages in {:.0?}, seed {seed}. Medians by quarter:",
        trial.traffic.total(),
        started.elapsed()
    );
    let verdicts = GAUGES.iter().enumerate().map(|(index, (name, slack))| {
        let quarters = samples.chunks(samples.len().div_ceil(4)).map(|quarter| {
            let mut values: Vec<u64> = quarter.iter().map(|sample| sample[index]).collect();
            values.sort_unstable();
            values[values.len() / 2]
        });
        let medians: Vec<u64> = quarters.collect();
        let is_level = medians[medians.len() - 1] <= medians[1] + slack;
        println!("  {name}: {medians:?} {}", if is_level { "level" } else { "GROWING" });
        is_level
    });
    let is_level = verdicts.fold(true, |all, one| all & one);
    println!(
        "  records and bounded logs, KiB: {} at the end",
        size_of(&trial.stage.file("disk"), &is_history) >> 10
    );
    is_level
}

fn sample(census: &Census, disk: &Path) -> [u64; 4] {
    let pair = || census.runtimes.iter().chain(&census.guardians);
    let count = |what: &str| {
        pair().map(|pid| fs::read_dir(format!("/proc/{pid}/{what}")).unwrap().count() as u64).sum()
    };
    let heap = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| {
            line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok()
        })
    };
    // The asker's holder is the one that lasts.
    let memory = pair().chain(census.holders.get(crate::stage::ASKER)).filter_map(heap).sum();
    [memory, count("fd"), count("task"), size_of(disk, &|file| !is_history(file)) >> 10]
}

/// The chat and the bus hold what was sent, and the logs grow until they reach their bounds.
fn is_history(file: &Path) -> bool {
    file.extension().is_some_and(|kind| ["log", "chat", "event"].iter().any(|it| kind == *it))
}
