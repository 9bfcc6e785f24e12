//! The record of a conversation: a file that only grows, with an entry on each line.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::Timestamp;
use nbs_actors::home::Home;
use nbs_actors::status::Tokens;
use nbs_store::file;
use serde::{Deserialize, Serialize};

use super::settings::Settings;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// They hold from here on.
    Settings(Settings),
    User {
        text: String,
    },
    /// Letters, as the model was given them.
    Mail {
        text: String,
    },
    Assistant {
        backend: String,
        text: String,
    },
    Call {
        tool: String,
        input: String,
    },
    Result {
        text: String,
    },
    /// A turn has ended.
    Done {
        tokens: Tokens,
    },
    /// A turn was interrupted or has failed.
    Cut {
        why: String,
    },
    Bookmark {
        label: String,
    },
    /// The context now begins after the last bookmark with this label.
    Eject {
        label: String,
    },
}

/// It is this process's alone until it is dropped.
pub struct Transcript {
    pub path: PathBuf,
    file: File,
    entries: Vec<Entry>,
    /// A crash or a full disk has left part of a line.
    is_ragged: bool,
}

pub fn path_of(home: &Home, session: &str) -> PathBuf {
    home.path().join("transcripts").join(format!("{session}.jsonl"))
}

/// A damaged line costs only itself.
pub fn parse(bytes: &[u8]) -> impl Iterator<Item = Entry> {
    bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

/// The thread that a conversation is bound to.
pub fn thread_of(path: &Path) -> Option<String> {
    last_settings(&parse(&fs::read(path).ok()?).collect::<Vec<_>>())?.thread.clone()
}

pub fn last_settings(entries: &[Entry]) -> Option<&Settings> {
    entries.iter().rev().find_map(|entry| match &entry.event {
        Event::Settings(settings) => Some(settings),
        _ => None,
    })
}

impl Transcript {
    /// Makes it if need be. `None` if another process has it.
    pub fn open(path: &Path) -> anyhow::Result<Option<Self>> {
        let open = || {
            file::create_dirs(path.with_file_name(""))?;
            let (mut file, mut bytes) =
                (file::private().read(true).append(true).open(path)?, Vec::new());
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            file.read_to_end(&mut bytes)?;
            let is_ragged = bytes.last().is_some_and(|&byte| byte != b'\n');
            anyhow::Ok(Some(Self {
                path: path.into(),
                file,
                entries: parse(&bytes).collect(),
                is_ragged,
            }))
        };
        open().with_context(|| format!("cannot open {}", path.display()))
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Whether its last turn has no end.
    pub fn is_mid_turn(&self) -> bool {
        let opens = |entry: &Entry| match entry.event {
            Event::User { .. } | Event::Mail { .. } => Some(true),
            Event::Done { .. } | Event::Cut { .. } => Some(false),
            _ => None,
        };
        self.entries.iter().rev().find_map(opens).unwrap_or(false)
    }

    /// It is on disk when this returns.
    pub fn append(&mut self, entry: Entry) -> anyhow::Result<()> {
        let start = if std::mem::replace(&mut self.is_ragged, true) { "\n" } else { "" };
        let line = format!("{start}{}\n", serde_json::to_string(&entry)?);
        let written = self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data());
        written.with_context(|| format!("cannot write {}", self.path.display()))?;
        self.is_ragged = false;
        self.entries.push(entry);
        Ok(())
    }
}

impl From<Event> for Entry {
    fn from(event: Event) -> Self {
        Self { at: Timestamp::now(), event }
    }
}
