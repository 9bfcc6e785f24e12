//! Telling when a shell has finished what was sent to it.
//!
//! Senders count the lines that they type, and the shell's marks count the lines that it has read.
//! A prompt at which the two agree is a completion for certain. If the shell's count is behind,
//! either a program took some lines as its input or they are still on their way, and only then
//! does time decide: the shell must stay at its prompt for a moment.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use nbs_actors::loose::Action;
use serde::{Deserialize, Serialize};

use super::note::Note;
use super::session::Session;
use super::shell::{Mark, Marks, Prompt, Shell};
use super::wait::{Patience, Progress, Waited};
use crate::failure::Failure;

/// Longer than input takes to reach a shell, on another machine too.
const SETTLING: Duration = Duration::from_millis(500);
/// By this time a shell has reached the user's start-up files, which may be interrupted.
const START_UP: Duration = Duration::from_secs(1);
const INTERRUPT: u8 = 0x03;
/// Enter, and Ctrl-C, -D and -O, each of which may earn a prompt. To count too many is safe.
const LINE_ENDS: &[u8] = b"\r\n\x03\x04\x0f";

/// What the senders and the waiters of a session tell each other.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
struct Ledger {
    /// The shell's count, once it has read all that was sent.
    lines_due: u64,
    /// The log's end before the last input.
    sent_at: u64,
    /// The same for the last input that ended a line. Other keys earn no prompt of their own.
    line_sent_at: u64,
    /// The shell's count at the last completion that was reported, and the offset after its mark.
    lines_reported: u64,
    reported_at: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Completion {
    pub exit_code: i32,
    /// The offset after the command's output.
    pub end: u64,
    lines: u64,
}

/// Judges a shell's marks, from the last input on.
struct Judge {
    lines_due: u64,
    /// A mark that counts no more than this is an old one, printed again.
    lines_seen: u64,
    verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Busy,
    Likely { completion: Completion, unless_busy_by: Instant },
    Certain(Completion),
}

impl Session {
    /// Waits until the shell is done with all that was sent, unless that has been reported.
    pub fn wait_complete(&self, patience: Patience) -> Result<Waited<Completion>, Failure> {
        let before = self.ledger()?.value;
        let Some(mut marks) = self.marks(before.line_sent_at.max(before.reported_at)) else {
            return self.wait(patience, || Ok(Progress::Pending));
        };
        let mut judge = Judge::new(before.lines_due, before.lines_reported);
        let waited = self.wait(patience, || {
            let now = Instant::now();
            for (mark, end) in marks.read_to(self.log().end()?)? {
                judge.hear(mark, end, now);
            }
            Ok(judge.progress(now))
        })?;
        if let Waited::Got(Completion { lines, end, .. }) = waited {
            let mut ledger = self.ledger()?;
            let now = ledger.value;
            if lines > now.lines_reported {
                let lines_due = lines + now.lines_due.saturating_sub(before.lines_due);
                ledger.save(Ledger {
                    lines_due,
                    lines_reported: lines,
                    reported_at: end,
                    ..now
                })?;
            }
        }
        Ok(waited)
    }

    /// Its shell's marks from this offset on, if it is a shell that makes any.
    pub fn marks(&self, offset: u64) -> Option<Marks> {
        Some(Shell { nonce: self.label()?.nonce? }.marks(self.log().reader(offset)))
    }

    /// The log's end before the last `send` or `keys`.
    pub fn sent_at(&self) -> Result<u64, Failure> {
        Ok(self.ledger()?.value.sent_at)
    }

    /// The lines are counted first, and stay counted after a failure, as they may have been typed.
    pub(super) fn type_in(&self, bytes: &[u8], action: Action) -> Result<(), Failure> {
        if bytes.contains(&INTERRUPT) {
            self.await_first_prompt()?;
        }
        let mut ledger = self.ledger()?;
        let before = ledger.value;
        let lines = bytes.iter().filter(|byte| LINE_ENDS.contains(byte)).count() as u64;
        let (lines_due, sent_at) = (before.lines_due + lines, self.log().end()?);
        let line_sent_at = if lines > 0 { sent_at } else { before.line_sent_at };
        ledger.save(Ledger { lines_due, sent_at, line_sent_at, ..before })?;
        self.act(action)
            .map(drop)
            .inspect_err(|_| drop(ledger.save(Ledger { lines_due, ..before })))
    }

    /// A shell that is interrupted as it starts dies, or never marks a prompt.
    fn await_first_prompt(&self) -> Result<(), Failure> {
        let started = self
            .label()
            .and_then(|label| label.started.duration_until(Timestamp::now()).try_into().ok());
        let left = START_UP.saturating_sub(started.unwrap_or(START_UP));
        let Some(mut marks) = self.marks(0).filter(|_| !left.is_zero()) else { return Ok(()) };
        let is_prompting = || {
            Ok(if marks.read_to(self.log().end()?)?.is_empty() {
                Progress::Pending
            } else {
                Progress::Done(())
            })
        };
        self.wait(Patience::of(left), is_prompting).map(drop)
    }

    fn ledger(&self) -> anyhow::Result<Note<Ledger>> {
        Note::lock(self.dir().join("input.json"))
    }
}

impl Judge {
    fn new(lines_due: u64, lines_seen: u64) -> Self {
        Self { lines_due, lines_seen, verdict: Verdict::Busy }
    }

    fn hear(&mut self, mark: Mark, end: u64, now: Instant) {
        self.verdict = match (self.verdict, mark) {
            (Verdict::Certain(_), _) => return,
            (_, Mark::Start) => Verdict::Busy,
            (_, Mark::Prompt(Prompt { lines, .. })) if lines <= self.lines_seen => return,
            (_, Mark::Prompt(Prompt { lines, exit_code, has_input })) => {
                self.lines_seen = lines;
                let completion = Completion { exit_code, end, lines };
                match (lines >= self.lines_due, has_input) {
                    (true, _) => Verdict::Certain(completion),
                    (false, true) => Verdict::Busy,
                    (false, false) => {
                        Verdict::Likely { completion, unless_busy_by: now + SETTLING }
                    }
                }
            }
        };
    }

    fn progress(&self, now: Instant) -> Progress<Completion> {
        match self.verdict {
            Verdict::Busy => Progress::Pending,
            Verdict::Likely { unless_busy_by: at, .. } if now < at => Progress::Due(at),
            Verdict::Likely { completion, .. } | Verdict::Certain(completion) => {
                Progress::Done(completion)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompt(lines: u64, has_input: bool) -> Mark {
        Mark::Prompt(Prompt { lines, exit_code: lines as i32, has_input })
    }

    /// The exit code that is reported at once, and the one after the shell has settled.
    fn judge(lines_due: u64, lines_seen: u64, marks: &[Mark]) -> [Option<i32>; 2] {
        let (mut judge, now) = (Judge::new(lines_due, lines_seen), Instant::now());
        marks.iter().for_each(|mark| judge.hear(*mark, 0, now));
        [now, now + SETTLING].map(|at| match judge.progress(at) {
            Progress::Done(completion) => Some(completion.exit_code),
            Progress::Pending | Progress::Due(_) => None,
        })
    }

    #[test]
    fn the_first_prompt_completes_nothing() {
        assert_eq!(judge(1, 0, &[prompt(0, false)]), [None, None]);
    }

    #[test]
    fn a_prompt_that_crosses_the_next_input_is_not_its_completion() {
        let crossed = [prompt(1, false), Mark::Start, prompt(2, false)];
        assert_eq!(judge(2, 0, &crossed[..2]), [None, None]);
        assert_eq!(judge(2, 0, &crossed), [Some(2), Some(2)]);
        assert_eq!(judge(2, 0, &[prompt(1, true)]), [None, None]);
    }

    #[test]
    fn lines_that_a_program_took_delay_the_verdict() {
        assert_eq!(judge(5, 0, &[prompt(1, false)]), [None, Some(1)]);
    }

    #[test]
    fn old_marks_printed_again_are_ignored() {
        assert_eq!(judge(4, 3, &[Mark::Start, prompt(2, false), prompt(3, false)]), [None, None]);
    }
}
