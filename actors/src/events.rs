//! A team's event stream: typed, numbered, and kept on disk within a bound, as lines of JSON.

use std::fmt;
use std::io::{self, BufRead, BufReader};

use jiff::Timestamp;
use nbs_runtime::holder::Ending;
use nbs_runtime::log::{self, Log};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::home::TeamDir;
use crate::spec::Duty;
use crate::staff::Parting;
use crate::status::{State, Tokens};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub seq: u64,
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Up,
    Down,
    Paused,
    Resumed,
    AutoRestart {
        on: bool,
    },
    /// A new runtime has taken the team over.
    Recovered {
        runtime_pid: u32,
    },
    Started {
        agent: String,
        pid: u32,
    },
    /// Its process was found running.
    Adopted {
        agent: String,
        pid: u32,
    },
    Exited {
        agent: String,
        ending: Ending,
    },
    Restarting {
        agent: String,
        restarts: u32,
    },
    Kicked {
        agent: String,
    },
    Removed {
        agent: String,
    },
    /// It joined as a worker or an oracle.
    Hired {
        agent: String,
        duty: Duty,
        sponsor: String,
    },
    /// A worker or an oracle has left.
    Parted {
        agent: String,
        parting: Parting,
    },
    State {
        agent: String,
        state: State,
        reason: Option<String>,
    },
    GaveUp {
        group: String,
    },
    Conversation {
        agent: String,
        id: String,
    },
    Message {
        number: u64,
        sender: String,
    },
    /// In an outpost: its last post followed real work, which releases its readers' brakes.
    Worked {
        agent: String,
    },
    /// It was told that it has mail.
    Notified {
        agent: String,
    },
    Interrupted {
        agent: String,
    },
    Stalled {
        agent: String,
    },
    /// The whole team was idle, and this agent was asked why.
    Nudged {
        agent: String,
    },
    /// The operator was told this.
    Attention {
        agent: Option<String>,
        text: String,
    },
    /// What it has used since its last such event: about one a turn, and more in a long one.
    Used {
        agent: String,
        tokens: Tokens,
    },
    /// These messages were put before its model.
    Delivered {
        agent: String,
        messages: Vec<u64>,
    },
}

/// The writing end, which the runtime holds.
pub(crate) struct Journal(Mutex<(log::Writer, u64)>);

/// Reads entries as they are completed.
pub struct Reader {
    lines: BufReader<log::Reader>,
    unfinished: Vec<u8>,
}

impl Journal {
    pub fn open(dir: &TeamDir) -> io::Result<Self> {
        let mut tail = Reader::recent(dir)?;
        let mut next = 1;
        while let Some(entry) = tail.next_entry()? {
            next = entry.seq + 1;
        }
        let mut writer = log_of(dir).writer()?;
        if !tail.unfinished.is_empty() {
            writer.append(b"\n")?;
        }
        Ok(Self(Mutex::new((writer, next))))
    }

    /// An event that does not fit on the disk is dropped: supervision goes on without it.
    pub fn record(&self, event: Event) {
        let (writer, next) = &mut *self.0.lock();
        let entry = Entry { seq: *next, time: Timestamp::now(), event };
        let mut line = serde_json::to_vec(&entry).expect("an entry is plain data");
        line.push(b'\n');
        *next += u64::from(writer.append(&line).is_ok());
    }
}

impl Reader {
    /// From the oldest entry that is kept.
    pub fn new(dir: &TeamDir) -> Self {
        Self::at(dir, 0)
    }

    /// From a couple of thousand entries back.
    pub fn recent(dir: &TeamDir) -> io::Result<Self> {
        // No entry is longer than this, so the last one is whole in it.
        Ok(Self::at(dir, log_of(dir).end()?.saturating_sub(256 << 10)))
    }

    /// `None` when there is no more for now. Lines that are no entry of ours are skipped.
    pub fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        loop {
            self.lines.read_until(b'\n', &mut self.unfinished)?;
            if !self.unfinished.ends_with(b"\n") {
                return Ok(None);
            }
            if let Ok(entry) = serde_json::from_slice(&std::mem::take(&mut self.unfinished)) {
                return Ok(Some(entry));
            }
        }
    }

    fn at(dir: &TeamDir, offset: u64) -> Self {
        Self { lines: BufReader::new(log_of(dir).reader(offset)), unfinished: Vec::new() }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Up => write!(f, "the team is up"),
            Self::Down => write!(f, "the team is down"),
            Self::Paused => write!(f, "the team was paused"),
            Self::AutoRestart { on } => {
                write!(f, "automatic restarts were turned {}", if *on { "on" } else { "off" })
            }
            Self::Resumed => write!(f, "the team was resumed"),
            Self::Recovered { runtime_pid } => {
                write!(f, "runtime {runtime_pid} took the team over")
            }
            Self::Started { agent, pid } => write!(f, "{agent} started as pid {pid}"),
            Self::Adopted { agent, pid } => write!(f, "{agent} was adopted as pid {pid}"),
            Self::Exited { agent, ending } => write!(f, "{agent} {ending}"),
            Self::Restarting { agent, restarts } => write!(f, "{agent} gets restart {restarts}"),
            Self::Kicked { agent } => write!(f, "{agent} was kicked"),
            Self::Hired { agent, sponsor, .. } => write!(f, "{agent} was started for {sponsor}"),
            Self::Parted { agent, parting } => write!(f, "{agent} {parting}"),
            Self::Removed { agent } => write!(f, "{agent} was removed"),
            Self::State { agent, state, reason: None } => write!(f, "{agent} is {state}"),
            Self::State { agent, state, reason: Some(why) } => {
                write!(f, "{agent} is {state}: {why}")
            }
            Self::GaveUp { group } => write!(f, "supervisor {group} gave up"),
            Self::Conversation { agent, id } => write!(f, "{agent} is in conversation {id}"),
            Self::Message { number, sender } => write!(f, "{sender} posted message {number}"),
            Self::Worked { agent } => write!(f, "{agent} posted after some work"),
            Self::Interrupted { agent } => write!(f, "{agent} was interrupted"),
            Self::Stalled { agent } => write!(f, "{agent} has stalled"),
            Self::Nudged { agent } => write!(f, "{agent} was nudged, as the team is idle"),
            Self::Attention { text, .. } => write!(f, "the operator was told: {text}"),
            Self::Used { agent, tokens } => write!(f, "{agent} used {} tokens", tokens.charged()),
            Self::Notified { agent } => write!(f, "{agent} was told of its mail"),
            Self::Delivered { agent, messages } => {
                write!(f, "{agent} was given messages {messages:?}")
            }
        }
    }
}

fn log_of(dir: &TeamDir) -> Log {
    Log { dir: dir.path().into(), name: "events", segment_bytes: 4 << 20, segments_kept: 4 }
}
