//! `nbs-remote-read`.

use std::ops::RangeInclusive;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use nbs_runtime::ssh::{Host, Ssh, quoted};

use super::call::Call;
use super::path::{FarPath, NO_TRANSFER};
use super::show::Shown;
use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;

const BAD_PATTERN: u8 = 96;

/// Print a file on another machine, or a part of it
#[derive(Parser)]
#[command(name = "nbs-remote-read", version)]
#[command(after_help = "--lines applies first, then --grep, --head and --tail.\n\n\
    Exit codes: 0 success, 1 error, 2 file not found, 3 transfer failed, 4 invalid arguments")]
pub struct Read {
    /// NAME or USER@NAME
    host: Host,
    /// The file's absolute path there
    path: FarPath,
    /// Only the first N lines
    #[arg(long, value_name = "N")]
    head: Option<u32>,
    /// Only the last N lines
    #[arg(long, value_name = "N")]
    tail: Option<u32>,
    /// Only lines M to N, counted from 1
    #[arg(long, value_name = "M-N", value_parser = range)]
    lines: Option<RangeInclusive<u32>>,
    /// Only the lines that match, as for grep
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    grep: Option<String>,
}

impl Run for Read {
    fn run(self) -> Outcome {
        let ssh = Ssh::to(&self.host);
        let reply =
            Call::new(&ssh, self.script()).without_link(NO_TRANSFER).run(&mut Shown::new())?;
        if reply.code == BAD_PATTERN {
            let why = reply.stderr.trim_end();
            let error = anyhow!("{why}\nhelp: --grep takes a basic regular expression");
            return Err(Failure::new(INVALID, error));
        }
        self.path.check(&self.host, "read", &reply)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Read {
    /// It filters there, so that the end of a huge log costs no more than its own size.
    fn script(&self) -> String {
        let grep = self.grep.as_ref().map(|pattern| format!("grep -a -e {}", quoted(pattern)));
        let trial = grep
            .as_ref()
            .map(|grep| format!("{grep} </dev/null; [ $? = 1 ] || exit {BAD_PATTERN}\n"));
        let filters = [
            self.lines
                .as_ref()
                .map(|lines| format!("sed -n '{},{1}p;{1}q'", lines.start(), lines.end())),
            // To match nothing is no failure.
            grep.map(|grep| format!("{{ {grep} || [ $? = 1 ]; }}")),
            self.head.map(|count| format!("head -n {count}")),
            self.tail.map(|count| format!("tail -n {count}")),
        ];
        let pipeline = filters.into_iter().flatten().reduce(|left, right| left + " | " + &right);
        [trial.unwrap_or_default(), self.path.open(), pipeline.unwrap_or("cat".into())].concat()
    }
}

fn range(text: &str) -> Result<RangeInclusive<u32>> {
    let range = text.split_once('-').and_then(|(m, n)| Some(m.parse().ok()?..=n.parse().ok()?));
    let range = range.filter(|range| *range.start() > 0 && !range.is_empty());
    range.context("it is no range of lines\nhelp: give the first and the last, as in 10-20")
}
