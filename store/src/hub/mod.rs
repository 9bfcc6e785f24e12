//! The hub, `.nbs/hub/`: a project's goal, phases and documents, and the gate before its workers.
//!
//! `state` and `manifest` are each changed under a lock and replaced whole, so readers need none.

mod manifest;
mod settings;
mod state;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::chat::{self, Chat};
use crate::file::{self, Doing};
use crate::{clock, lock, text};
pub use manifest::{Document, MAX_DOCUMENTS, Manifest};
use settings::Settings;
pub use state::{RESULTS_PER_AUDIT, State};

pub(crate) const CHAT: &str = "hub.chat";

/// What an audit must speak of, and the words that show that it does.
const TOPICS: [(&str, &[&str]); 3] = [
    ("the goal", &["goal", "Goal", "terminal"]),
    ("delegation", &["delegat", "Delegat"]),
    ("what was learnt", &["3W", "learn", "Learn", "well", "Well"]),
];

pub struct Hub {
    root: PathBuf,
    dir: PathBuf,
}

/// Leave to spawn one worker. No result can close the gate while it is held.
pub struct Permit<'a> {
    hub: &'a Hub,
    state: State,
    _lock: File,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no hub in or above {}\nhelp: `nbs-hub init DIR GOAL` makes one", .0.display())]
    NotFound(PathBuf),
    #[error("{} has a hub already\nhelp: `nbs-hub status` shows it", .0.display())]
    Exists(PathBuf),
    #[error(
        "an audit is required before the next spawn\nhelp: submit one with `nbs-hub audit FILE`"
    )]
    AuditRequired,
    #[error(
        "the audit leaves out {0}\nhelp: say whether the work still serves the goal, what you delegated, and what you learnt"
    )]
    Incomplete(String),
    #[error(
        "the phase is {current:?}, not {given:?}\nhelp: give that name, or change it with `nbs-hub phase-name`"
    )]
    WrongPhase { given: String, current: String },
    #[error("{} is empty, or is not a file\nhelp: a gate needs test results and an audit", .0.display())]
    NoEvidence(PathBuf),
    #[error("no document {0:?} is registered\nhelp: `nbs-hub doc list` shows them")]
    NoDocument(String),
    #[error(
        "the hub has its limit of {MAX_DOCUMENTS} documents\nhelp: register a new path under one of their names"
    )]
    Full,
    #[error("{0} is empty\nhelp: give some text")]
    Empty(&'static str),
    #[error("the path {0:?} cannot be kept as one line of text\nhelp: rename it")]
    OddPath(PathBuf),
    #[error("{} has {value:?} for `{key}`\nhelp: edit that to a number", path.display())]
    Damaged { path: PathBuf, key: &'static str, value: String },
    #[error("that is in the hub's log, but could not be posted")]
    Unposted(#[from] chat::Error),
    #[error(transparent)]
    Io(#[from] file::Error),
}

type Result<T> = std::result::Result<T, Error>;

impl Hub {
    /// `root` must be absolute.
    pub fn create(root: &Path, goal: &str) -> Result<Self> {
        let (hub, goal) = (Self::of_project(root), filled("the goal", goal)?);
        let project_dir = path_text(root)?;
        file::create_dirs(&hub.dir).doing("create", &hub.dir)?;
        let _lock = hub.lock("manifest")?;
        if hub.exists() {
            return Err(Error::Exists(root.into()));
        }
        let mut state = hub.state()?;
        state.last_spawn = Some(Timestamp::now());
        state.save()?;
        // Last, as the manifest is what makes it a hub.
        let Manifest(mut manifest) = hub.manifest()?;
        manifest.set(&["project_dir"], project_dir);
        manifest.set(manifest::GOAL, &goal);
        manifest.save()?;
        hub.note(&format!("INIT: {goal}"))?;
        Ok(hub)
    }

    /// The nearest at or above `dir`.
    pub fn find(dir: &Path) -> Result<Self> {
        let start = file::if_present(fs::canonicalize(dir)).doing("open", dir)?;
        let roots = start.iter().flat_map(|start| start.ancestors());
        let found = roots.map(Self::of_project).find(Self::exists);
        found.ok_or_else(|| Error::NotFound(start.unwrap_or(dir.into())))
    }

    /// Where the hub is now, which is not `project_dir` if the project has moved.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn state(&self) -> Result<State> {
        State::of(Settings::load(self.dir.join("state"))?)
    }

    pub fn manifest(&self) -> Result<Manifest> {
        Ok(Manifest(Settings::load(self.dir.join("manifest"))?))
    }

    pub fn permit(&self) -> Result<Permit<'_>> {
        let (_lock, state) = self.lock_state()?;
        if state.needs_audit {
            self.note("SPAWN REFUSED: audit required")?;
            return Err(Error::AuditRequired);
        }
        Ok(Permit { hub: self, state, _lock })
    }

    /// Each worker counts once, however often its result is read.
    pub fn count_result(&self, worker: &str) -> Result<State> {
        let (_lock, mut state) = self.lock_state()?;
        if state.count(worker) {
            state.save()?;
            self.note(&format!("RESULT: {worker} ({}/{RESULTS_PER_AUDIT})", state.results))?;
        }
        Ok(state)
    }

    /// Opens the gate. Only a reader can tell a good audit, so all of it is posted.
    pub fn audit(&self, audit: &str) -> Result<()> {
        let missing = TOPICS.iter().filter(|(_, words)| !words.iter().any(|it| audit.contains(it)));
        let missing: Vec<_> =
            missing.map(|(topic, words)| format!("{topic} ({})", words.join(", "))).collect();
        if !missing.is_empty() {
            return Err(Error::Incomplete(missing.join(" and ")));
        }
        let (_lock, mut state) = self.lock_state()?;
        let kept = self.keep("audits/audit", "", audit.as_bytes())?;
        (state.results, state.needs_audit) = (0, false);
        state.save()?;
        self.note(&format!("AUDIT: accepted, and kept as {kept}"))?;
        self.post(&format!("AUDIT: {audit}"))
    }

    /// Returns the number of the phase that is now complete.
    pub fn pass_gate(&self, phase_name: &str, tests: &Path, audit: &Path) -> Result<u32> {
        let (_lock, mut state) = self.lock_state()?;
        let (phase, given) = (state.phase, one_line(phase_name));
        if given != one_line(&state.phase_name) {
            return Err(Error::WrongPhase { given, current: state.phase_name });
        }
        for (suffix, evidence) in [("-tests", evidence(tests)?), ("-audit", evidence(audit)?)] {
            self.keep(&format!("gates/gate-{phase}"), suffix, evidence)?;
        }
        (state.phase, state.phase_name) = (phase.saturating_add(1), "UNNAMED".into());
        state.save()?;
        let news = format!("GATE: phase {phase} ({given}) is complete");
        self.note(&news).and_then(|()| self.post(&news))?;
        Ok(phase)
    }

    pub fn name_phase(&self, name: &str) -> Result<State> {
        let (_lock, mut state) = self.lock_state()?;
        state.phase_name = filled("the phase's name", name)?;
        state.save()?;
        self.note(&format!("PHASE: {} is named {}", state.phase, state.phase_name))?;
        Ok(state)
    }

    /// The file need not be there yet. Returns its absolute path.
    pub fn register(&self, name: &str, path: &Path) -> Result<PathBuf> {
        let name = filled("the document's name", name)?;
        let path = fs::canonicalize(path).or(std::path::absolute(path)).doing("find", path)?;
        let _lock = self.lock("manifest")?;
        self.manifest()?.register(&name, path_text(&path)?)?;
        self.note(&format!("DOC: {name} is {}", path.display()))?;
        Ok(path)
    }

    pub fn read_document(&self, name: &str) -> Result<Vec<u8>> {
        let manifest = self.manifest()?;
        let document =
            manifest.document(&one_line(name)).ok_or_else(|| Error::NoDocument(name.into()))?;
        let path = self.root.join(document.path);
        Ok(regular(&path).and_then(|()| fs::read(&path)).doing("read", &path)?)
    }

    pub fn decide(&self, decision: &str) -> Result<()> {
        filled("the decision", decision)?;
        let news = format!("DECISION: {decision}");
        self.note(&news).and_then(|()| self.post(&news))
    }

    /// Adds one line to the log, in one write so that it needs no lock.
    pub fn note(&self, text: &str) -> Result<()> {
        let path = self.dir.join("hub.log");
        let line = format!("[{}] {}\n", clock::now().strftime("%Y-%m-%dT%H:%M:%S"), one_line(text));
        let log = file::private().append(true).open(&path);
        Ok(log.and_then(|mut log| log.write_all(line.as_bytes())).doing("write", &path)?)
    }

    /// The last `count` lines.
    pub fn log(&self, count: usize) -> Result<Vec<String>> {
        let log = file::read_text(&self.dir.join("hub.log"))?;
        let mut lines: Vec<_> = text::lines(&log).rev().take(count).map(String::from).collect();
        lines.reverse();
        Ok(lines)
    }

    fn of_project(root: &Path) -> Self {
        Self { root: root.into(), dir: root.join(".nbs/hub") }
    }

    fn exists(&self) -> bool {
        self.dir.join("manifest").exists()
    }

    fn lock(&self, name: &str) -> Result<File> {
        Ok(lock::exclusive(&self.dir.join(name))?)
    }

    fn lock_state(&self) -> Result<(File, State)> {
        Ok((self.lock("state")?, self.state()?))
    }

    fn chat(&self) -> Chat {
        Chat::at(self.root.join(".nbs/chat").join(CHAT))
    }

    fn post(&self, text: &str) -> Result<()> {
        let (chat, hub) = (self.chat(), "hub".parse().expect("`hub` is a handle"));
        chat.ensure()?;
        Ok(chat.send(&hub, text.trim_end().as_bytes()).map(drop)?)
    }

    /// Saves a copy under a name that has the time, and returns that. It overwrites none.
    fn keep(&self, prefix: &str, suffix: &str, mut content: impl io::Read) -> Result<String> {
        let stamp = clock::now().strftime("%Y%m%d-%H%M%S").to_string();
        let mut name = format!("{prefix}-{stamp}{suffix}.md");
        for number in 2.. {
            if !self.dir.join(&name).exists() {
                break;
            }
            name = format!("{prefix}-{stamp}.{number}{suffix}.md");
        }
        let path = self.dir.join(&name);
        let mut copy = || {
            file::create_dirs(file::directory_of(&path))?;
            let mut kept = file::private().create_new(true).open(&path)?;
            io::copy(&mut content, &mut kept).and_then(|_| kept.sync_data())
        };
        Ok(copy().doing("write", &path).map(|()| name)?)
    }
}

impl Permit<'_> {
    pub fn used_for(mut self, worker: &str, task: &str) -> Result<()> {
        self.state.last_spawn = Some(Timestamp::now());
        self.state.save()?;
        self.hub.note(&format!("SPAWN: {worker}: {}", task.trim().lines().next().unwrap_or("")))
    }
}

fn evidence(path: &Path) -> Result<File> {
    match fs::metadata(path).doing("read", path)? {
        it if it.is_file() && it.len() > 0 => Ok(File::open(path).doing("read", path)?),
        _ => Err(Error::NoEvidence(path.into())),
    }
}

/// Opening a pipe could block for ever.
fn regular(path: &Path) -> io::Result<()> {
    let is_file = fs::metadata(path)?.is_file();
    is_file.then_some(()).ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "it is not a file"))
}

/// A line break in a value would start a key, or a log entry, of its own.
fn one_line(text: &str) -> String {
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join(" ")
}

fn filled(what: &'static str, text: &str) -> Result<String> {
    Some(one_line(text)).filter(|line| !line.is_empty()).ok_or(Error::Empty(what))
}

fn path_text(path: &Path) -> Result<&str> {
    path.to_str().filter(|text| one_line(text) == *text).ok_or_else(|| Error::OddPath(path.into()))
}
