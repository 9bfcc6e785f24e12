//! `nbs-ts-grep`, `nbs-ts-query` and `nbs-ts-render`. They read files, and need no runtime.

pub mod lines;
mod render;
mod source;

use std::io::{self, BufWriter, Write};
use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::Parser;
use nbs_store::scribe::{self, Pattern};

pub use render::Render;
use source::Source;

use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;

/// Search the logs of a team's agents
#[derive(Parser)]
#[command(name = "nbs-ts-grep", version)]
#[command(after_help = "Exit codes: 0 matches found, 1 none, 4 invalid arguments")]
pub struct Grep {
    /// An extended regular expression, as for `grep -E`
    pattern: String,
    /// The team's name: `live` for live.chat
    tag: String,
    #[arg(required_unless_present = "all")]
    agent: Option<String>,
    /// Search the log of every agent
    #[arg(long, conflicts_with = "agent")]
    all: bool,
    /// The first line to search
    #[arg(long, value_name = "N", default_value = "1")]
    from: NonZeroU64,
    /// The last line to search
    #[arg(long, value_name = "N")]
    to: Option<NonZeroU64>,
    /// Take the pattern as plain text
    #[arg(short = 'F', long)]
    fixed_strings: bool,
}

/// Print a range of lines from an agent's log
#[derive(Parser)]
#[command(name = "nbs-ts-query", version)]
#[command(after_help = "Exit codes: 0 success, 1 error, 4 invalid arguments")]
pub struct Query {
    /// The team's name: `live` for live.chat
    tag: String,
    agent: String,
    /// The first line, as `nbs-ts-grep` numbers them
    #[arg(long, value_name = "N")]
    from: NonZeroU64,
    /// The last line
    #[arg(long, value_name = "N")]
    to: NonZeroU64,
}

impl Run for Grep {
    fn run(self) -> Outcome {
        let range = range(self.from, self.to.unwrap_or(NonZeroU64::MAX))?;
        let pattern = self.pattern()?;
        let (mut out, mut code) = (BufWriter::new(io::stdout().lock()), ExitCode::FAILURE);
        for source in Source::find(&self.tag, self.agent.as_deref())? {
            let visited = source.visit(&range, |number, line| {
                if pattern.is_in(line) {
                    code = ExitCode::SUCCESS;
                    writeln!(out, "{}:{number}:{line}", source.agent)?;
                }
                Ok(())
            });
            match visited {
                // One machine that is out of reach must not hide the other logs.
                Err(failure) if self.all && source.is_afar() => drop(failure.report()),
                visited => drop(visited?),
            }
        }
        out.flush()?;
        Ok(code)
    }
}

impl Grep {
    fn pattern(&self) -> Result<Pattern, Failure> {
        // Plain text is found many times faster.
        if self.fixed_strings || !self.pattern.contains(|c| r"\.[{(*+?|^$)".contains(c)) {
            return Ok(Pattern::Literal(self.pattern.clone()));
        }
        Pattern::extended(&self.pattern).map_err(|error| {
            let cause = match error {
                scribe::Error::BadPattern(cause) => format!("bad regular expression: {cause}"),
                other => other.to_string(),
            };
            Failure::new(INVALID, anyhow!("{cause}\nhelp: -F takes the pattern as plain text"))
        })
    }
}

impl Run for Query {
    fn run(self) -> Outcome {
        let range = range(self.from, self.to)?;
        let mut out = BufWriter::new(io::stdout().lock());
        for source in Source::find(&self.tag, Some(&self.agent))? {
            let last = source.visit(&range, |_, line| writeln!(out, "{line}"))?;
            if last < *range.start() {
                let agent = source.agent;
                let help = "give a lower --from";
                return Err(
                    anyhow!("the log of `{agent}` ends at line {last}\nhelp: {help}").into()
                );
            }
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn range(from: NonZeroU64, to: NonZeroU64) -> Result<RangeInclusive<u64>, Failure> {
    if from > to {
        let error = anyhow!("--from={from} is after --to={to}\nhelp: swap them");
        return Err(Failure::new(INVALID, error));
    }
    Ok(from.get()..=to.get())
}
