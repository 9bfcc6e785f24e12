//! `nbs-team events` and `logs`. Both read files, so they need no runtime and outlast any.

use std::io::{self, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::Args;
use nbs_actors::afar::Place;
use nbs_actors::events::{self, Entry};
use nbs_actors::session::PlainText;
use nbs_runtime::holder::output_log;
use nbs_runtime::linux::DirWatch;
use nbs_runtime::log::Log;
use nbs_runtime::signals::wait_readable;
use nbs_store::text::printable;

use crate::client::Team;
use crate::failure::{Failure, INVALID, Outcome};

#[derive(Args)]
pub struct Events {
    /// Go on showing events as they happen
    #[arg(short, long)]
    follow: bool,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Logs {
    agent: String,
    /// Go on showing output as it comes
    #[arg(short, long)]
    follow: bool,
    /// Only the last N lines
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// The bytes as they were written, control sequences and all
    #[arg(long, conflicts_with = "last")]
    raw: bool,
}

impl Events {
    pub fn run(self, team: &Team) -> Outcome {
        let mut reader = events::Reader::new(&team.dir());
        print_growing(team.dir().path(), self.follow, |out| {
            while let Some(entry) = reader.next_entry()? {
                writeln!(
                    out,
                    "{}",
                    if self.json { serde_json::to_string(&entry)? } else { line(&entry) }
                )?;
            }
            Ok(())
        })
    }
}

impl Logs {
    pub fn run(self, team: &Team) -> Outcome {
        if let Some(place) = team.place_of(&self.agent) {
            return self.run_at(&place);
        }
        let dir = team.dir().agent(&self.agent);
        if self.agent.is_empty() || self.agent.contains(['/', '.']) || !dir.is_dir() {
            let error = anyhow!(
                "no agent `{}` has run in this team\nhelp: `nbs-team status` lists them",
                self.agent
            );
            return Err(Failure::new(INVALID, error));
        }
        let (log, mut plain) = (output_log(&dir), PlainText::default());
        let (mut lines, offset) = match self.last {
            Some(count) => last_lines(&log, count, &mut plain)?,
            None => (String::new(), 0),
        };
        let (mut reader, mut buffer) = (log.reader(offset), vec![0; 64 << 10]);
        print_growing(&dir, self.follow, |out| {
            out.write_all(std::mem::take(&mut lines).as_bytes())?;
            while let count @ 1.. = reader.read(&mut buffer)? {
                let output = &buffer[..count];
                out.write_all(if self.raw { output } else { plain.convert(output).as_bytes() })?;
            }
            Ok(())
        })
    }
}

impl Logs {
    fn run_at(self, place: &Place) -> Outcome {
        let flags = [
            self.follow.then(|| "--follow".into()),
            self.raw.then(|| "--raw".into()),
            self.last.map(|count| format!("--last={count}")),
        ];
        let words = ["logs".into(), self.agent].into_iter().chain(flags.into_iter().flatten());
        crate::link::run_at(place, words)
    }
}

pub fn line(Entry { time, event, .. }: &Entry) -> String {
    format!("{time:.3}  {}", printable(event.to_string().as_bytes()))
}

/// Calls `print` now and, to follow, whenever the directory has changed.
fn print_growing(
    dir: &Path,
    follow: bool,
    mut print: impl FnMut(&mut dyn Write) -> io::Result<()>,
) -> Outcome {
    let changes = follow.then(|| DirWatch::new(dir)).transpose()?;
    let mut out = BufWriter::new(io::stdout().lock());
    loop {
        print(&mut out)?;
        out.flush()?;
        let Some(changes) = &changes else { return Ok(ExitCode::SUCCESS) };
        wait_readable([Some(changes.as_fd())], None)?;
        changes.clear();
    }
}

/// Reads ever further back until it has enough. Returns the lines and the offset after them.
fn last_lines(log: &Log, count: usize, plain: &mut PlainText) -> io::Result<(String, u64)> {
    let (end, mut reach) = (log.end()?, 16u64 << 10);
    loop {
        let (mut reader, mut output) = (log.clone().reader(end.saturating_sub(reach)), Vec::new());
        reader.read_to_end(&mut output)?;
        *plain = PlainText::default();
        let lines: Vec<&str> = plain.convert(&output).split_inclusive('\n').collect();
        // The first line may have been cut, so there must be one to spare.
        if lines.len() > count || (output.len() as u64) < reach {
            return Ok((lines[lines.len().saturating_sub(count)..].concat(), reader.offset()));
        }
        reach *= 4;
    }
}
