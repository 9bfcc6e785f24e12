//! The bus: a directory with one file per pending event.
//!
//! An event appears by a rename and is acknowledged by a rename into `processed/`, so readers
//! need no lock. `docs/bus.md` describes the files.

mod config;
mod event;
mod upkeep;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

pub use config::Config;
pub use event::{Draft, Event, Priority};
pub use upkeep::{NEWS_KEPT, Pruned, Tally};

use crate::file::{self, Doing};
use crate::{lock, text};
use event::Name;

/// The longest source or type, in bytes. Both go into one file name.
pub const MAX_WORD: usize = 100;
/// The longest payload, in bytes.
pub const MAX_PAYLOAD: usize = 1 << 20;

pub(crate) const BRIDGE_SOURCE: &str = "nbs-chat";
const PROCESSED: &str = "processed";
const TEMP_PREFIX: &str = ".tmp-";
/// Room for the longest payload, were it all line breaks to indent.
const MAX_FILE: u64 = 4 * MAX_PAYLOAD as u64;

#[derive(Clone, Debug)]
pub struct Bus {
    dir: PathBuf,
}

/// When a pending event makes a new one redundant. A window of zero means never.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dedup {
    Off,
    /// It has the same source and type, and is younger than this.
    SameKind(Duration),
    /// It has the same payload as well.
    Identical(Duration),
}

#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The most urgent first, then the oldest.
    pub events: Vec<Event>,
    /// The names of event files that cannot be read, or lack a source, type or priority.
    pub malformed: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no events directory {0}\nhelp: check the path, or create the directory")]
    NoDirectory(PathBuf),
    #[error("no event {0:?} is pending\nhelp: `nbs-bus check` lists those that are")]
    NoEvent(String),
    #[error("{0:?} is a path\nhelp: give the event's bare file name, as `nbs-bus check` prints it")]
    BadName(String),
    #[error(
        "an event's {0} takes 1 to {MAX_WORD} bytes, with no spaces, control characters or `/`\n\
         help: use a word such as `build-done`"
    )]
    BadWord(&'static str),
    #[error("unknown priority\nhelp: use critical, high, normal or low")]
    BadPriority,
    #[error("the payload is over {MAX_PAYLOAD} bytes\nhelp: put it in a file and publish the path")]
    TooLong,
    #[error("dropped as a duplicate of {0:?}\nhelp: `--dedup-window=0` publishes it regardless")]
    Duplicate(String),
    #[error(transparent)]
    Io(#[from] file::Error),
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// Whether a file name is that of a finished event that does not just repeat a chat message.
pub fn is_news(name: &OsStr) -> bool {
    name.to_str().and_then(Name::parse).is_some_and(|name| !name.is_from_bridge())
}

impl Bus {
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Makes the directory, unless it exists.
    pub fn ensure(&self) -> Result<()> {
        Ok(file::create_dirs(self.dir.join(PROCESSED)).doing("create", &self.dir)?)
    }

    pub fn config(&self) -> Result<Config> {
        self.must_exist()?;
        Ok(Config::parse(&file::read_text(&self.dir.join("config.yaml"))?))
    }

    /// Stores an event durably and returns its name.
    pub fn publish(&self, draft: &Draft, dedup: Dedup) -> Result<String> {
        draft.validate()?;
        self.must_exist()?;
        let _lock = match dedup {
            Dedup::SameKind(window) | Dedup::Identical(window) if !window.is_zero() => {
                // Held until the event is in place, so that of several twins exactly one gets in.
                let lock = lock::directory(&self.dir)?;
                let is_twin = |event: &Event| {
                    (event.source == draft.source && event.kind == draft.kind)
                        && (matches!(dedup, Dedup::SameKind(_))
                            || event.payload == draft.stored_payload())
                };
                let recent = self.read_events(|name| event::age(name.micros) < window)?.events;
                if let Some(twin) = recent.into_iter().find(is_twin) {
                    return Err(Error::Duplicate(twin.name));
                }
                Some(lock)
            }
            _ => None,
        };
        self.write_event(draft, file::replace_through)
    }

    /// For events that repeat what is already stored elsewhere.
    pub fn publish_unsynced(&self, draft: &Draft) -> Result<String> {
        self.write_event(draft, |temp, path, content| {
            file::stage(temp, content).and_then(|_| fs::rename(temp, path))
        })
    }

    /// The pending events, and the files that fail to be one.
    pub fn list(&self) -> Result<Listing> {
        self.read_events(|_| true)
    }

    /// The pending events: the most urgent first, then the oldest.
    pub fn pending(&self) -> Result<Vec<Event>> {
        Ok(self.list()?.events)
    }

    /// Like [`Bus::pending`], without the events that repeat chat messages. Those are not opened.
    pub fn pending_news(&self) -> Result<Vec<Event>> {
        Ok(self.read_events(|name| !name.is_from_bridge())?.events)
    }

    /// A pending event's file, with LF endings.
    pub fn read(&self, name: &str) -> Result<String> {
        let path = self.path_of(name)?;
        let content = read_in(&self.open()?, name).doing("read", &path)?;
        let content = content.ok_or_else(|| Error::NoEvent(name.to_owned()))?;
        Ok(text::lines(&String::from_utf8_lossy(&content)).flat_map(|line| [line, "\n"]).collect())
    }

    /// Moves an event into `processed/`. Of several callers, exactly one succeeds.
    pub fn ack(&self, name: &str) -> Result<()> {
        let path = self.path_of(name)?;
        self.ensure()?;
        let moved = file::if_present(fs::rename(&path, self.dir.join(PROCESSED).join(name)));
        moved.doing("acknowledge", &path)?.ok_or_else(|| Error::NoEvent(name.to_owned()))
    }

    /// Acknowledges those of these events that nobody else gets to first, and counts them.
    pub fn ack_each<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<usize> {
        names.into_iter().try_fold(0, |count, name| match self.ack(name) {
            Ok(()) => Ok(count + 1),
            Err(Error::NoEvent(_)) => Ok(count),
            Err(error) => Err(error),
        })
    }

    fn path_of(&self, name: &str) -> Result<PathBuf> {
        if name.contains('/') {
            return Err(Error::BadName(name.to_owned()));
        }
        self.must_exist()?;
        Name::parse(name).ok_or_else(|| Error::NoEvent(name.to_owned()))?;
        Ok(self.dir.join(name))
    }

    fn open(&self) -> Result<File> {
        self.must_exist()?;
        Ok(File::open(&self.dir).doing("open", &self.dir)?)
    }

    fn read_events(&self, wanted: impl Fn(&Name) -> bool) -> Result<Listing> {
        let dir = self.open()?;
        let mut listing = Listing::default();
        for name in event_names(&self.dir)?.into_iter().filter(wanted) {
            let event = match read_in(&dir, &name.text) {
                Ok(Some(content)) => Event::parse(&name.text, &content),
                // It was acknowledged since we listed it.
                Ok(None) => continue,
                Err(_) => None,
            };
            match event {
                Some(event) => listing.events.push(event),
                None => listing.malformed.push(name.text),
            }
        }
        listing.events.sort_by_key(|event| event.priority);
        Ok(listing)
    }

    fn write_event(
        &self,
        draft: &Draft,
        write: fn(&Path, &Path, &[u8]) -> io::Result<()>,
    ) -> Result<String> {
        let (micros, pid) = (unique_micros(), std::process::id());
        let name = format!("{micros}-{}-{}-{pid}.event", draft.source, draft.kind);
        let temp = self.dir.join(format!("{TEMP_PREFIX}{micros}-{pid}.event"));
        let path = self.dir.join(&name);
        write(&temp, &path, draft.render(Timestamp::now()).as_bytes()).doing("write", &path)?;
        Ok(name)
    }

    fn must_exist(&self) -> Result<()> {
        self.dir.is_dir().then_some(()).ok_or_else(|| Error::NoDirectory(self.dir.clone()))
    }
}

/// The time, nudged so that no two events of this process get the same name.
fn unique_micros() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_max(event::now_micros(), Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed)
}

/// Oldest first.
fn event_names(dir: &Path) -> Result<Vec<Name>> {
    let mut names: Vec<_> =
        file::names_in(dir)?.iter().filter_map(|text| Name::parse(text)).collect();
    names.sort_unstable();
    Ok(names)
}

/// A listing's time goes here, so this walks no path and asks for no size, as `fs::read` would.
fn read_in(dir: &File, name: &str) -> io::Result<Option<Vec<u8>>> {
    let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK;
    let opened = openat(dir, name, flags, Mode::empty()).map_err(io::Error::from);
    let Some(file) = file::if_present(opened)? else { return Ok(None) };
    let mut content = Vec::with_capacity(1024);
    if File::from(file).take(MAX_FILE).read_to_end(&mut content)? as u64 == MAX_FILE {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(Some(content))
}
