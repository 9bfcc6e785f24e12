//! `nbs-team events` and `logs`. Both read files, so they need no runtime and outlast any.

use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::Args;
use nbs_actors::afar::Place;
use nbs_actors::events::{self, Entry};
use nbs_runtime::holder::output_log;
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::wait_while_heard;
use nbs_store::text::printable;

use crate::client::Team;
use crate::failure::{Failure, INVALID, Outcome};
use crate::output::{Form, Output};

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
                let line =
                    if self.json { serde_json::to_string(&entry)? + "\n" } else { line(&entry) };
                out.write_all(line.as_bytes())?;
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
        let (log, form) = (output_log(&dir), if self.raw { Form::Raw } else { Form::Plain });
        let (mut lines, mut output) = match self.last {
            Some(count) => Output::last_lines(log, count, form)?,
            None => (Vec::new(), Output::at(log, 0, form)?),
        };
        print_growing(&dir, self.follow, |out| {
            out.write_all(&std::mem::take(&mut lines))?;
            output.copy_new(out)
        })
    }

    fn run_at(self, place: &Place) -> Outcome {
        let flags = [
            self.follow.then(|| "--follow".into()),
            self.raw.then(|| "--raw".into()),
            self.last.map(|count| format!("--last={count}")),
        ];
        crate::link::visit::print_logs(
            place,
            [self.agent].into_iter().chain(flags.into_iter().flatten()),
        )
    }
}

/// With its newline. Token counts get none, as `report` adds them up.
pub fn line(Entry { time, event, .. }: &Entry) -> String {
    match event {
        events::Event::Used { .. } => String::new(),
        _ => format!("{time:.3}  {}\n", printable(event.to_string().as_bytes())),
    }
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
        // Through `ssh`, no signal says that the reader has left.
        if !wait_while_heard(changes.as_fd(), io::stdout().as_fd())? {
            return Ok(ExitCode::SUCCESS);
        }
        changes.clear();
    }
}
