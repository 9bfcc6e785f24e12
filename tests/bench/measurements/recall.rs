//! The whole life of `sb memory recall`, among words whose frequencies follow Zipf's law.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use nbs_actors::home::Home;
use nbs_store::identity::Entry;

use super::{milliseconds, race};
use crate::process::{NBS, do_nothing, output};
use crate::table::{Goal, Row};

const MEMORIES: usize = 100_000;
const VOCABULARY: usize = 50_000;
const WORDS_EACH: usize = 30;
const CALLS: usize = 51;
/// A word is named for its rank. The first is in nine memories in ten.
const QUERIES: &[(&str, &str)] = &[
    ("2 rare words", "w3000 w9000"),
    ("the 5 commonest words", "w1 w2 w3 w4 w5"),
    ("7 words, from commonest to rare", "w1 w3 w12 w90 w700 w4000 w20000"),
];

pub fn run() -> Result<Vec<Row>> {
    let dir = tempfile::tempdir()?;
    let root = dir.path();
    fill(root)?;
    let row = |(title, query): &(&str, &str)| {
        let mut nbs = Command::new(NBS);
        nbs.args(["sb", "memory", "recall", "-a", "ann", query]).current_dir(root).env_clear();
        nbs.env("NBS_HOME", root).env("MEMORY_EMBEDDINGS_ENABLED", "false");
        ensure!(output(&mut nbs)?.matches("[nbs] Memory").count() == 20, "{query} finds too few");
        let mut commands = [nbs, do_nothing(root)?];
        let series = race(&["nbs", "do-nothing"], CALLS, |index| {
            let called = Instant::now();
            output(&mut commands[index]).map(|_| milliseconds(called.elapsed()))
        })?;
        let title = format!("`sb memory recall`, 100,000 memories, {title}, ms");
        Ok(Row { title, series, goals: vec![Goal::AtMost(20.0)] })
    };
    QUERIES.iter().map(row).collect()
}

/// A quarter are shared, and three agents have a quarter each.
fn fill(home: &Path) -> Result<()> {
    let mut total = 0.0;
    let add = |rank| {
        total += 1.0 / rank as f64;
        total
    };
    let cumulative: Vec<f64> = (1..=VOCABULARY).map(add).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = |_| {
        let point = random.f64() * total;
        format!("w{}", 1 + cumulative.partition_point(|&sum| sum < point))
    };
    let owners = [None, Some("ann".parse()?), Some("bob".parse()?), Some("cy".parse()?)];
    let entry = |number: usize| Entry {
        content: (0..WORDS_EACH).map(&mut word).collect::<Vec<_>>().join(" "),
        topic_key: Some(format!("project:p{}", number % 200)),
        agent_id: owners[number % owners.len()].clone(),
        ..Entry::default()
    };
    let entries: Vec<_> = (0..MEMORIES).map(entry).collect();
    Home::at(home).identities()?.import_memories(&entries)?;
    Ok(())
}
