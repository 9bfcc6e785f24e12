//! `nbs-workers search`: like `grep -E -C`, over a worker's output without its control sequences.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::process::ExitCode;

use anyhow::anyhow;
use nbs_store::scribe::Pattern;

use super::{Roster, failure};
use crate::failure::{Failure, INVALID, Outcome};
use crate::logs::lines::Lines;

pub fn run(roster: &Roster, name: &str, regex: &str, context: usize) -> Outcome {
    let pattern = Pattern::extended(regex).map_err(|error| Failure::new(INVALID, error))?;
    let file = roster.file(name)?;
    // One that was resumed has both.
    let output: Box<dyn Read> = match (File::open(file.log_path()), roster.live_log(name)) {
        (Ok(kept), Some(live)) => Box::new(kept.chain(live.reader(0))),
        (Ok(kept), None) => Box::new(kept),
        (Err(_), Some(live)) => Box::new(live.reader(0)),
        (Err(error), None) => {
            file.read().map_err(failure)?;
            return Err(anyhow!("cannot read {}: {error}", file.log_path().display()).into());
        }
    };

    let (mut lines, mut out) = (Lines::new(output), BufWriter::new(io::stdout().lock()));
    let (mut before, mut last_match, mut number) = (VecDeque::new(), None, 0usize);
    while let Some(line) = lines.next_line()? {
        number += 1;
        let since_match = last_match.map(|last: usize| number - last);
        if pattern.is_in(line) {
            if since_match.is_some_and(|lines| lines - 1 > context.saturating_mul(2)) {
                writeln!(out, "--")?;
            }
            before.drain(..).try_for_each(|line| writeln!(out, "{line}"))?;
            last_match = Some(number);
        } else if since_match.is_none_or(|lines| lines > context) {
            before.push_back(line.to_owned());
            before.drain(..before.len().saturating_sub(context));
            continue;
        }
        writeln!(out, "{line}")?;
    }
    out.flush()?;
    Ok(if last_match.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
