//! `sb memory install` and `backfill`.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, slice};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use nbs_actors::studio::{self, Git};
use nbs_store::file;
use nbs_store::identity::{Memory, Store};
use nbs_store::text::printable;

use super::ollama::{Ollama, Refusal};
use super::semantic::passage;
use super::settings::{self, ENABLED, FILE, MODEL, Settings, URL};
use crate::guest::variable;

const BATCH: u32 = 32;
/// A large model on a small processor takes seconds for each long memory.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Args)]
pub struct Install {
    /// Write the settings in every worktree of the repository
    #[arg(long)]
    all: bool,
    /// Use the model that Ollama has already
    #[arg(long)]
    skip_pull: bool,
    /// An embedding model in place of mxbai-embed-large
    #[arg(long)]
    model: Option<String>,
}

#[derive(Args)]
pub struct Backfill {
    /// Append the job's log here, and not under ~/.ink/logs/jobs
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,
}

impl Install {
    pub fn run(self) -> Result<()> {
        let here = env::current_dir()?;
        let dirs = match self.all {
            true => Git(&here)
                .worktrees()?
                .into_iter()
                .filter(|it| !it.is_bare)
                .map(|it| it.path)
                .collect(),
            false => vec![Git(&here).root().unwrap_or_else(|_| here.clone())],
        };
        let mut ollama = Settings::load()?.ollama()?;
        ollama.model = self.model.unwrap_or(ollama.model);
        let model = &ollama.model;
        if !self.skip_pull {
            let bar = bar(0, "{msg} {wide_bar} {bytes}/{total_bytes}");
            let pulled = ollama.pull(|step| {
                bar.set_message(printable(step.status.as_bytes()).into_owned());
                bar.set_length(step.total);
                bar.set_position(step.completed);
            });
            pulled.with_context(|| format!("cannot pull {model}"))?;
        }
        let trial = ollama.embed(&["A trial.".into()], PATIENCE);
        trial.with_context(|| format!("cannot embed with {model}"))?;

        let mut values = vec![(ENABLED, "true"), (MODEL, model)];
        values.extend(ollama.is_local.then_some((URL, &*ollama.url)));
        let mut out = io::stdout();
        for dir in dirs.iter().filter(|dir| dir.is_dir()) {
            settings::merge(&dir.join(FILE), &values)?;
            if Git(dir).root().is_ok() {
                Git(dir).exclude(FILE)?;
            }
            writeln!(out, "Wrote {}", printable(dir.join(FILE).as_os_str().as_encoded_bytes()))?;
        }
        for (name, value) in values {
            if variable(name)?.is_some_and(|other| other.trim_end_matches('/') != value) {
                writeln!(io::stderr(), "warning: {name} in the environment overrides the file")?;
            }
        }
        Ok(writeln!(out, "New memories are embedded. For the others: `sb memory backfill`.")?)
    }
}

impl Backfill {
    pub fn run(self, store: &Store) -> Result<()> {
        let settings = Settings::load()?;
        ensure!(settings.are_on()?, "embeddings are off\nhelp: run `sb memory install`");
        let ollama = settings.ollama()?;
        let stamp = Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        let path = match self.log_file {
            Some(path) => path,
            None => studio::user_dir()?.join(format!("logs/jobs/memory-backfill-{stamp}.log")),
        };
        let log = (path.parent().map_or(Ok(()), file::create_dirs))
            .and_then(|()| file::private().append(true).open(&path))
            .with_context(|| format!("cannot write {}", path.display()))?;
        writeln!(io::stdout(), "Log: {}", printable(path.as_os_str().as_encoded_bytes()))?;

        let total = store.count_without_vector(&ollama.model)?;
        let bar = bar(total.into(), "{wide_bar} {pos}/{len} ({eta} left)");
        let mut job = Job { store, ollama, log, bar, total, embedded: 0, refused: 0 };
        let outcome = job.run();
        job.bar.finish_and_clear();
        let summary = format!("Embedded {} of {total} memories.", job.embedded);
        job.note(&summary)?;
        writeln!(io::stdout(), "{summary}")?;
        outcome.inspect_err(|error| drop(job.note(&format!("Failed: {error:#}"))))
    }
}

/// Each batch is saved by itself, so the next job takes up where one was stopped.
struct Job<'a> {
    store: &'a Store,
    ollama: Ollama,
    log: File,
    bar: ProgressBar,
    total: u32,
    embedded: usize,
    refused: usize,
}

impl Job<'_> {
    fn run(&mut self) -> Result<()> {
        let Ollama { url, model, .. } = &self.ollama;
        self.note(&format!("Memories to embed with {model} at {url}: {}", self.total))?;
        let mut last = 0;
        loop {
            let batch = self.store.without_vector(&self.ollama.model, last, BATCH)?;
            let Some(newest) = batch.last() else { break };
            last = newest.id;
            self.embed(&batch)?;
            self.bar.inc(batch.len() as u64);
            let progress = format!("{}/{}", self.bar.position(), self.total);
            self.note(&progress)?;
            if self.bar.is_hidden() {
                writeln!(io::stderr(), "{progress}")?;
            }
        }
        ensure!(self.refused == 0, "Ollama refused {}\nhelp: the log says why", self.refused);
        Ok(())
    }

    /// A memory that the model refuses holds up no other.
    fn embed(&mut self, batch: &[Memory]) -> Result<()> {
        let texts: Vec<_> = batch.iter().map(|memory| passage(&memory.entry)).collect();
        match self.ollama.embed(&texts, PATIENCE) {
            Ok(vectors) => {
                let ids = batch.iter().map(|memory| memory.id);
                self.store.save_vectors(&Vec::from_iter(ids.zip(vectors)))?;
                self.embedded += batch.len();
                Ok(())
            }
            Err(error) if !error.is::<Refusal>() => Err(error),
            Err(error) => {
                // If it refuses this too, the fault is not in a memory.
                self.ollama.embed(&["A trial.".into()], PATIENCE)?;
                let [Memory { id, .. }] = batch else {
                    return batch.iter().try_for_each(|one| self.embed(slice::from_ref(one)));
                };
                self.refused += 1;
                self.note(&format!("Memory {id}: {error}"))
            }
        }
    }

    fn note(&self, text: &str) -> Result<()> {
        let line = format!("{:.3} {}\n", Timestamp::now(), printable(text.as_bytes()));
        (&self.log).write_all(line.as_bytes()).context("cannot write the job's log")
    }
}

/// It is drawn only on a terminal.
fn bar(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is sound");
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}
