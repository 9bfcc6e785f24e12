//! `nbs-bus`: publishing events, listing them and acknowledging them.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use clap::{Args, Parser};
use nbs_store::bus::{Bus, Dedup, Draft, Error, Priority};
use nbs_store::text::printable;

use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;

const NO_DIRECTORY: u8 = 2;
const NO_EVENT: u8 = 3;
const DUPLICATE: u8 = 5;

/// Publish events, list them and acknowledge them
#[derive(Parser)]
#[command(name = "nbs-bus", version)]
#[command(after_help = "Exit codes: 0 success, 1 error, 2 no such directory, 3 no such event, \
                        4 invalid arguments, 5 dropped as a duplicate")]
pub enum Command {
    /// Add an event to the queue and print its name
    Publish(Publish),
    /// List pending events, the most urgent first
    Check {
        /// The events directory
        dir: PathBuf,
        /// Only events from this source
        #[arg(long, value_name = "NAME")]
        handle: Option<String>,
    },
    /// Move an event into processed/
    Ack {
        /// The events directory
        dir: PathBuf,
        /// The event's file name
        event: String,
    },
}

#[derive(Args)]
pub struct Publish {
    /// The events directory
    dir: PathBuf,
    /// Who is publishing
    source: String,
    /// What happened, in a word such as build-done
    #[arg(value_name = "TYPE")]
    kind: String,
    /// critical, high, normal or low
    priority: Priority,
    /// Any text; put `--` before one that starts with two dashes
    #[arg(allow_hyphen_values = true, value_parser = not_an_option)]
    payload: Option<String>,
    #[arg(last = true, hide = true, conflicts_with = "payload", value_name = "PAYLOAD")]
    payload_after_dashes: Option<String>,
    /// Drop the event if one of the same source and type is pending from the last N seconds
    #[arg(long, value_name = "N")]
    dedup_window: Option<u64>,
}

impl Run for Command {
    fn run(self) -> Outcome {
        match self {
            Self::Publish(publish) => publish.run()?,
            Self::Check { dir, handle } => check(&Bus::at(dir), handle.as_deref())?,
            Self::Ack { dir, event } => Bus::at(dir).ack(&event).map_err(failure)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Publish {
    fn run(self) -> Result<(), Failure> {
        let payload = &self.payload.or(self.payload_after_dashes).unwrap_or_default();
        let draft =
            Draft { source: &self.source, kind: &self.kind, priority: self.priority, payload };
        let window = self.dedup_window.map(Duration::from_secs);
        Ok(writeln!(io::stdout(), "{}", publish(&Bus::at(self.dir), &draft, window)?)?)
    }
}

/// Returns the event's name. With no window given, the bus's own applies.
pub fn publish(bus: &Bus, draft: &Draft, window: Option<Duration>) -> Result<String, Failure> {
    let config = bus.config().map_err(failure)?;
    for key in &config.unknown_keys {
        writeln!(io::stderr(), "warning: unknown key {key:?} in config.yaml")?;
    }
    // A standing window must not swallow different news of the same type.
    let dedup = window.map_or(Dedup::Identical(config.dedup_window), Dedup::SameKind);
    bus.publish(draft, dedup).map_err(failure)
}

fn check(bus: &Bus, source: Option<&str>) -> Result<(), Failure> {
    let listing = bus.list().map_err(failure)?;
    for name in &listing.malformed {
        writeln!(io::stderr(), "warning: skipped {name:?}: no readable source, type and priority")?;
    }
    let mut out = BufWriter::new(io::stdout().lock());
    for event in listing.events.iter().filter(|event| source.is_none_or(|s| s == event.source)) {
        let name = printable(event.name.as_bytes());
        writeln!(out, "[{}] {name} ({} ago)", event.priority, in_largest_unit(event.age()))?;
    }
    Ok(out.flush()?)
}

fn in_largest_unit(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m", seconds / 60),
        seconds @ 3600..86400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86400),
    }
}

/// Keeps a misspelt option from being published as the payload.
fn not_an_option(payload: &str) -> anyhow::Result<String> {
    ensure!(
        !payload.starts_with("--"),
        "no such option\nhelp: if it is the payload, put `--` before it"
    );
    Ok(payload.to_owned())
}

fn failure(error: Error) -> Failure {
    let code = match error {
        Error::Io(_) => return error.into(),
        Error::NoDirectory(_) => NO_DIRECTORY,
        Error::NoEvent(_) => NO_EVENT,
        Error::BadName(_) | Error::BadWord(_) | Error::BadPriority | Error::TooLong => INVALID,
        Error::Duplicate(_) => DUPLICATE,
    };
    Failure::new(code, error)
}
