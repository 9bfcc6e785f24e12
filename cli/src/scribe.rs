//! `nbs-scribe-log` and `nbs-scribe-query`: recording decisions and finding them.

use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{ArgGroup, Parser};
use nbs_store::bus::{self, Bus};
use nbs_store::scribe::{self, Decision, Draft, Error, Filter, Id, Pattern, Records, Status};
use nbs_store::text::printable;
use serde_json::{Value, json};

use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;

const DEFAULT_BUS: &str = ".nbs/events";

/// Add a decision to the log and print its id
#[derive(Parser)]
#[command(name = "nbs-scribe-log", version)]
#[command(after_help = "Exit codes: 0 success, 1 error, 4 invalid arguments")]
pub struct Log {
    /// The log, such as .nbs/scribe/live-log.md
    log_file: PathBuf,
    /// What was decided, in one line
    #[arg(allow_hyphen_values = true)]
    summary: String,
    /// Who decided
    #[arg(long, value_name = "A,B,C")]
    participants: String,
    /// Why, in one to three sentences
    #[arg(long, value_name = "TEXT")]
    rationale: String,
    /// Where it was discussed, as in live.chat:~L42
    #[arg(long, value_name = "FILE:~LINE")]
    chat_ref: Option<String>,
    /// Commits or files
    #[arg(long, value_name = "PATHS")]
    artefacts: Option<String>,
    /// Separated by commas
    #[arg(long, value_name = "TAGS")]
    risk_tags: Option<String>,
    /// decided, superseded, reversed or mitigated
    #[arg(long, default_value = "decided")]
    status: Status,
    /// The decision that this one replaces
    #[arg(long, value_name = "ID")]
    supersedes: Option<Id>,
    /// The bus to tell [default: .nbs/events, if it exists]
    #[arg(long, value_name = "DIR")]
    bus_dir: Option<PathBuf>,
}

/// Find decisions in the log and its archives
#[derive(Parser)]
#[command(name = "nbs-scribe-query", version)]
#[command(group = ArgGroup::new("question").required(true).multiple(true).args(
    ["pattern", "id", "last", "by", "tag", "count", "superseded", "json"]
))]
#[command(after_help = "Filters combine. Exit codes: 0 found, 1 no match, 4 invalid arguments")]
pub struct Query {
    /// The chat whose log to search: chat/X.chat has scribe/X-log.md
    #[arg(long, value_name = "FILE")]
    chat: PathBuf,
    /// Only decisions with this text
    pattern: Option<String>,
    /// Take the pattern as an extended regular expression
    #[arg(long, requires = "pattern")]
    regex: bool,
    /// Only the decision with this id
    #[arg(long)]
    id: Option<Id>,
    /// Only decisions with this among their participants
    #[arg(long, value_name = "HANDLE")]
    by: Option<String>,
    /// Only decisions with this among their risk tags
    #[arg(long)]
    tag: Option<String>,
    /// Only corrections: decisions that supersede another
    #[arg(long)]
    superseded: bool,
    /// Only the last N of those that match
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Print just how many there are
    #[arg(long)]
    count: bool,
    /// Print a JSON object per decision
    #[arg(long)]
    json: bool,
}

impl Run for Log {
    fn run(self) -> Outcome {
        let draft = Draft {
            summary: self.summary,
            supersedes: self.supersedes,
            chat_ref: self.chat_ref.unwrap_or_default(),
            participants: self.participants,
            artefacts: self.artefacts.unwrap_or_default(),
            risk_tags: self.risk_tags.unwrap_or_default(),
            status: self.status,
            rationale: self.rationale,
        };
        let log = scribe::Log::at(&self.log_file).map_err(failure)?;
        let id = log.append(&draft).map_err(failure)?;
        let bus = Bus::at(self.bus_dir.as_deref().unwrap_or(Path::new(DEFAULT_BUS)));
        // The decision is stored, and a caller that saw a failure would log it again.
        match scribe::announce(&bus, &id, &draft.summary) {
            Ok(()) => {}
            Err(bus::Error::NoDirectory(_)) if self.bus_dir.is_none() => {}
            Err(error) => {
                let cause = Failure::from(error).message();
                _ = writeln!(io::stderr(), "warning: logged, but the bus was not told: {cause}");
            }
        }
        writeln!(io::stdout(), "{id}")?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Run for Query {
    fn run(self) -> Outcome {
        let filter = self.filter().map_err(failure)?;
        let mut records = Records::of_chat(&self.chat).map_err(failure)?;
        records.retain(&filter);
        if let Some(count) = self.last {
            records.keep_last(count);
        }
        self.print(&records)?;
        // A total of none is still an answer.
        if records.count() > 0 || (self.count && filter.is_empty()) {
            return Ok(ExitCode::SUCCESS);
        }
        writeln!(io::stderr(), "No decision matches.")?;
        Ok(ExitCode::FAILURE)
    }
}

impl Query {
    fn filter(&self) -> Result<Filter, Error> {
        let pattern = match &self.pattern {
            Some(expression) if self.regex => Some(Pattern::extended(expression)?),
            text => text.clone().map(Pattern::Literal),
        };
        let (id, by, tag) = (self.id.clone(), self.by.clone(), self.tag.clone());
        Ok(Filter { pattern, id, by, tag, is_correction: self.superseded })
    }

    fn print(&self, records: &Records) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        if self.count {
            writeln!(out, "{}", records.count())?;
            return out.flush();
        }
        let names_files =
            records.has_archives && self.id.is_none() && self.last.is_none() && !self.json;
        for volume in records.volumes.iter().filter(|volume| !volume.decisions.is_empty()) {
            let file = printable(volume.path.file_name().unwrap_or_default().as_bytes());
            if names_files {
                writeln!(out, "[{file}]")?;
            }
            for decision in &volume.decisions {
                if self.json {
                    crate::json::write_line(&mut out, &to_json(decision, &file))?;
                } else {
                    write!(out, "{}", printable(decision.text.as_bytes()))?;
                }
            }
        }
        out.flush()
    }
}

fn to_json(decision: &Decision, file: &str) -> Value {
    json!({
        "id": decision.id.to_string(),
        "summary": decision.summary,
        "supersedes": decision.supersedes.as_ref().map(Id::to_string),
        "chat_ref": decision.value("Chat ref"),
        "participants": decision.list("Participants"),
        "artefacts": decision.value("Artefacts"),
        "risk_tags": decision.list("Risk tags"),
        "status": decision.value("Status"),
        "rationale": decision.field("Rationale"),
        "file": file,
    })
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Io(_) => error.into(),
        _ => Failure::new(INVALID, error),
    }
}
