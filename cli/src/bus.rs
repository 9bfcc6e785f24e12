//! `nbs-bus`: publishing events, reading them and clearing them away.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Args, Parser};
use nbs_store::bus::{Bus, Config, Dedup, Draft, Error, Event, Priority, Pruned, Tally};
use nbs_store::text::printable;
use serde_json::{Value, json};

use crate::failure::{Failure, INVALID, Outcome};
use crate::json;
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
        #[command(flatten)]
        selection: Selection,
        /// Print a JSON object per event
        #[arg(long)]
        json: bool,
    },
    /// Print a pending event's file
    Read {
        #[command(flatten)]
        target: Target,
        /// Print it as a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Move an event into processed/
    Ack(Target),
    /// Move all pending events into processed/
    AckAll(Selection),
    /// Delete the oldest processed events until the rest fit a size
    Prune {
        /// The events directory
        dir: PathBuf,
        /// The size [default: retention-max-bytes in config.yaml, or 16 MiB]
        #[arg(long, value_name = "N")]
        max_bytes: Option<u64>,
    },
    /// Count the pending and the processed events
    Status {
        /// The events directory
        dir: PathBuf,
        /// Print a JSON object
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub struct Selection {
    /// The events directory
    dir: PathBuf,
    /// Only events from this source
    #[arg(long, value_name = "NAME")]
    handle: Option<String>,
}

#[derive(Args)]
pub struct Target {
    /// The events directory
    dir: PathBuf,
    /// The event's file name
    event: String,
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
        let out = &mut BufWriter::new(io::stdout().lock());
        match self {
            Self::Publish(publish) => writeln!(out, "{}", publish.run()?)?,
            Self::Check { selection, json } => check(out, &selection.events()?, json)?,
            Self::Read { target, json } => read(out, &Bus::at(target.dir), &target.event, json)?,
            Self::Ack(Target { dir, event }) => Bus::at(dir).ack(&event).map_err(failure)?,
            Self::AckAll(selection) => {
                let events = selection.events()?;
                let names = events.iter().map(|event| event.name.as_str());
                let count = Bus::at(selection.dir).ack_each(names).map_err(failure)?;
                writeln!(out, "Acknowledged {}", counted(count, "event"))?;
            }
            Self::Prune { dir, max_bytes } => prune(out, &Bus::at(dir), max_bytes)?,
            Self::Status { dir, json } => status(out, &Bus::at(dir), json)?,
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Publish {
    fn run(self) -> Result<String, Failure> {
        let payload = &self.payload.or(self.payload_after_dashes).unwrap_or_default();
        let draft =
            Draft { source: &self.source, kind: &self.kind, priority: self.priority, payload };
        let window = self.dedup_window.map(Duration::from_secs);
        publish(&Bus::at(self.dir), &draft, window)
    }
}

impl Selection {
    fn events(&self) -> Result<Vec<Event>, Failure> {
        let mut events = pending(&Bus::at(&self.dir))?;
        events.retain(|event| self.handle.as_ref().is_none_or(|source| *source == event.source));
        Ok(events)
    }
}

/// Returns the event's name. With no window given, the bus's own applies.
pub fn publish(bus: &Bus, draft: &Draft, window: Option<Duration>) -> Result<String, Failure> {
    let config = config(bus)?;
    // A standing window must not swallow different news of the same type.
    let dedup = window.map_or(Dedup::Identical(config.dedup_window), Dedup::SameKind);
    bus.publish(draft, dedup).map_err(failure)
}

fn check(out: &mut impl Write, events: &[Event], as_json: bool) -> io::Result<()> {
    for event in events {
        if as_json {
            json::write_line(out, &to_json(event))?;
        } else {
            let name = printable(event.name.as_bytes());
            writeln!(out, "[{}] {name} ({} ago)", event.priority, in_largest_unit(event.age()))?;
        }
    }
    Ok(())
}

fn read(out: &mut impl Write, bus: &Bus, name: &str, as_json: bool) -> Result<(), Failure> {
    let content = bus.read(name).map_err(failure)?;
    if !as_json {
        return Ok(write!(out, "{}", printable(content.as_bytes()))?);
    }
    let event = Event::parse(name, content.as_bytes()).with_context(|| {
        format!("{name:?} lacks a source, type or priority\nhelp: read it without --json")
    })?;
    Ok(json::write_line(out, &to_json(&event))?)
}

fn prune(out: &mut impl Write, bus: &Bus, max_bytes: Option<u64>) -> Result<(), Failure> {
    let max_bytes = max_bytes.unwrap_or(config(bus)?.retention_max_bytes);
    let Some(Pruned { removed, kept }) = bus.prune(max_bytes).map_err(failure)? else {
        return Ok(writeln!(out, "Pruned 0 events (no processed directory)")?);
    };
    let (count, left, limit) = (counted(removed.events, "event"), kb(kept.bytes), kb(max_bytes));
    let between = if removed.events == 0 { "/" } else { "remaining," };
    Ok(writeln!(out, "Pruned {count} ({left} {between} {limit} limit)")?)
}

fn status(out: &mut impl Write, bus: &Bus, as_json: bool) -> Result<(), Failure> {
    let (timeout, pending) = (config(bus)?.ack_timeout, pending(bus)?);
    let Tally { events, bytes } = bus.processed().map_err(failure)?;
    let by_priority = Priority::ALL.map(|priority| {
        (priority.as_str(), pending.iter().filter(|e| e.priority == priority).count())
    });
    let oldest = pending.iter().map(Event::time).min().map(|time| format!("{time:.0}"));
    let stale = pending.iter().filter(|event| !timeout.is_zero() && event.age() > timeout).count();

    if as_json {
        let status = json!({
            "pending": pending.len(),
            "by_priority": Value::from_iter(by_priority),
            "oldest_pending": oldest,
            "stale": stale,
            "processed": events,
            "processed_bytes": bytes,
        });
        return Ok(json::write_line(out, &status)?);
    }
    write!(out, "Pending: {} total", pending.len())?;
    if let Some(oldest) = oldest {
        let counts = by_priority.map(|(priority, count)| format!("{priority}={count}"));
        write!(out, " ({})\nOldest pending: {oldest}", counts.join(", "))?;
    }
    // The original tool says "1 events" here, and scripts may match that.
    writeln!(out, "\nProcessed: {events} events ({})", kb(bytes))?;
    if stale > 0 {
        let (stale, timeout) = (counted(stale, "stale event"), timeout.as_secs());
        writeln!(out, "WARNING: {stale} (unacked > {timeout}s)")?;
    }
    Ok(())
}

fn config(bus: &Bus) -> Result<Config, Failure> {
    let config = bus.config().map_err(failure)?;
    for key in &config.unknown_keys {
        writeln!(io::stderr(), "warning: unknown key {key:?} in config.yaml")?;
    }
    Ok(config)
}

fn pending(bus: &Bus) -> Result<Vec<Event>, Failure> {
    let listing = bus.list().map_err(failure)?;
    for name in &listing.malformed {
        writeln!(io::stderr(), "warning: skipped {name:?}: no readable source, type and priority")?;
    }
    Ok(listing.events)
}

fn to_json(event: &Event) -> Value {
    json!({
        "name": event.name,
        "time": event.time(),
        "source": event.source,
        "type": event.kind,
        "priority": event.priority.as_str(),
        "payload": event.payload,
    })
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn kb(bytes: u64) -> String {
    format!("{:.1} KB", bytes as f64 / 1024.0)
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
