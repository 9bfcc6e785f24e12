//! Finding decisions in the logs and archives that go with a chat.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::entry::SUPERSEDES;
use super::{Decision, Error, Id, Log, Pattern, Result, archive, read};
use crate::{file, lock};

/// The chat whose log is searched along with that of any other.
const MAIN_CHAT: &str = "live";

/// Each log and then its archives, newest first.
#[derive(Clone, Debug, Default)]
pub struct Records {
    pub volumes: Vec<Volume>,
    pub has_archives: bool,
}

/// A log or an archive.
#[derive(Clone, Debug)]
pub struct Volume {
    pub path: PathBuf,
    pub decisions: Vec<Decision>,
}

/// A decision must pass all that is set.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub pattern: Option<Pattern>,
    pub id: Option<Id>,
    /// A part of its participants.
    pub by: Option<String>,
    /// A part of its risk tags.
    pub tag: Option<String>,
    /// It supersedes another.
    pub is_correction: bool,
}

impl Records {
    /// `chat/X.chat` has `scribe/X-log.md`, and shares `scribe/live-log.md`.
    pub fn of_chat(chat: &Path) -> Result<Self> {
        let chats = file::directory_of(chat);
        let dir = match chats.file_name() {
            Some(_) => chats.with_file_name("scribe"),
            None => chats.join("../scribe"),
        };
        let mut logs = Vec::from(
            [archive::live_stem_of(chat), MAIN_CHAT].map(|name| dir.join(format!("{name}-log.md"))),
        );
        logs.dedup();
        let mut records = Self::default();
        for path in &logs {
            records.add(&Log::at(path)?)?;
        }
        if records.volumes.is_empty() {
            return Err(Error::NoLog(logs.swap_remove(0)));
        }
        records.drop_copies();
        Ok(records)
    }

    pub fn retain(&mut self, filter: &Filter) {
        for volume in &mut self.volumes {
            volume.decisions.retain(|decision| filter.passes(decision));
        }
    }

    /// Keeps the last `count` decisions, and puts the oldest volume first.
    pub fn keep_last(&mut self, mut count: usize) {
        for Volume { decisions, .. } in &mut self.volumes {
            decisions.drain(..decisions.len().saturating_sub(count));
            count -= decisions.len();
        }
        self.volumes.reverse();
    }

    pub fn count(&self) -> usize {
        self.volumes.iter().map(|volume| volume.decisions.len()).sum()
    }

    fn add(&mut self, log: &Log) -> Result<()> {
        let _lock = lock::shared(&log.path)?;
        // Should the log shed entries before there is a lock file, this order still sees them.
        if log.path.exists() {
            self.volumes.push(Volume::read(log.path.clone())?);
        }
        for archive in archive::all_of(&log.path)? {
            self.volumes.push(Volume::read(archive.path)?);
            self.has_archives = true;
        }
        Ok(())
    }

    /// A crash while archiving leaves entries in two files. Equal ids alone prove nothing, as the
    /// original tools gave one id to all the decisions of a second.
    fn drop_copies(&mut self) {
        let key = |decision: &Decision| decision.body().to_owned();
        let mut seen = HashSet::new();
        for Volume { decisions, .. } in &mut self.volumes {
            decisions.retain(|decision| !seen.contains(decision.body()));
            seen.extend(decisions.iter().map(key));
        }
    }
}

impl Volume {
    fn read(path: PathBuf) -> Result<Self> {
        Ok(Self { decisions: Decision::all_in(&read(&path)?), path })
    }
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self { pattern: None, id: None, by: None, tag: None, is_correction: false })
    }

    fn passes(&self, decision: &Decision) -> bool {
        let field_has = |key, part: &str| decision.field(key).is_some_and(|it| it.contains(part));
        // A phrase can span the lines of a wrapped rationale.
        let has = |pattern: &Pattern| {
            decision.body().lines().any(|line| pattern.is_in(line))
                || decision
                    .field("Rationale")
                    .is_some_and(|text| !decision.text.contains(&text) && pattern.is_in(&text))
        };
        self.id.as_ref().is_none_or(|id| *id == decision.id)
            && (!self.is_correction || decision.text.contains(SUPERSEDES))
            && self.by.as_ref().is_none_or(|handle| field_has("Participants", handle))
            && self.tag.as_ref().is_none_or(|tag| field_has("Risk tags", tag))
            && self.pattern.as_ref().is_none_or(has)
    }
}
