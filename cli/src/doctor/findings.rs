//! The results of checks, printed as they come.

use std::io::{self, Write};
use std::process::ExitCode;

use nbs_actors::status::State;
use nbs_store::text::printable;

use crate::failure::{Failure, Outcome};
use crate::style::Palette;

#[derive(Default)]
pub struct Findings {
    may_fix: bool,
    pub failures: usize,
    /// How many of those `--fix` would try to mend.
    pub fixable: usize,
}

impl Findings {
    pub fn new(may_fix: bool) -> Self {
        Self { may_fix, ..Self::default() }
    }

    pub fn check(&mut self, claim: &str, holds: bool, help: &str) {
        if holds { self.pass(claim) } else { self.fail(&format!("{claim}\nhelp: {help}")) }
    }

    pub fn pass(&mut self, claim: &str) {
        print("PASS", State::Running, claim);
    }

    /// Worth knowing, and no fault.
    pub fn note(&mut self, text: &str) {
        print("NOTE", State::Waiting, text);
    }

    pub fn fail(&mut self, problem: &str) {
        self.failures += 1;
        print("FAIL", State::Failed, problem);
    }

    /// A problem that `fix` mends, by doing what `remedy` says.
    pub fn mend(&mut self, problem: &str, remedy: &str, fix: impl FnOnce() -> Result<(), Failure>) {
        match self.may_fix.then(fix) {
            Some(Ok(())) => print("DONE", State::Running, &format!("{problem}\nfixed: {remedy}")),
            Some(Err(failure)) => {
                self.fail(&format!("{problem}\ncannot fix it: {}", failure.message()))
            }
            None => {
                self.fixable += 1;
                self.fail(&format!("{problem}\nhelp: `nbs-doctor --fix` does this: {remedy}"));
            }
        }
    }

    pub fn outcome(&self) -> Outcome {
        Ok(if self.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// A reader that has gone is no reason to leave a fix half done.
fn print(label: &str, tone: State, text: &str) {
    let label = Palette::of(&io::stdout()).state(tone, label);
    let text = printable(text.trim_end().as_bytes()).replace('\n', "\n      ");
    let _ = writeln!(io::stdout(), "{label}  {text}");
}
