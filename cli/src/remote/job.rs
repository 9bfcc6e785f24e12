//! One command, typed into the shell of a session and followed to its end.

use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::anyhow;
use nbs_actors::home::Home;
use nbs_actors::session::PlainText;
use nbs_runtime::{log, ssh};
use regex_lite::Regex;

use super::frame::{Frame, Marks, Stage};
use crate::failure::Failure;
use crate::ts::{self, Mark, NOT_FOUND, Patience, Progress, Session, TIMED_OUT, Waited};

/// A terminal drops the end of a line that is much longer, unless a line editor is reading it.
const MAX_LINE: usize = 800;
const CTRL_C: u8 = 0x03;
/// How long a command gets to heed it.
const GRACE: Duration = Duration::from_secs(5);

pub struct Job<'a> {
    session: &'a Session,
    log: log::Reader,
    end: End,
}

/// How its end is told.
enum End {
    /// By our marks, or by the shell's own if Ctrl-C has made it drop the rest of our line.
    Marked { frame: Frame, prompts: Option<ts::Marks> },
    /// By a last line that matches, in a program that need be no shell.
    Prompt { pattern: Regex, text: Box<PlainText>, line: String, is_echoed: bool },
}

/// The command's exit code, unless it ended at a mere prompt.
pub type Code = Option<i32>;

/// A session that can take a command.
pub fn open(word: &str) -> Result<Session, Failure> {
    let session = Session::resolve(&Home::from_environment()?, word).ok();
    session.filter(|session| session.death().is_none()).ok_or_else(|| {
        let help = "help: `nbs-ts list` shows the sessions, and `nbs-remote-session` starts one";
        Failure::new(NOT_FOUND, anyhow!("no session {word:?} is alive\n{help}"))
    })
}

impl<'a> Job<'a> {
    /// The shell itself runs the script, so a `cd` or a variable in it lasts.
    pub fn start(session: &'a Session, script: &str) -> Result<Self, Failure> {
        let (marks, offset) = (Marks::new(), session.log().end()?);
        let (begin, script, end) =
            (marks.begin(), in_short_lines(script), marks.end("$__nbs_code"));
        let line = format!(
            "{begin}; eval \"$(printf %b {script})\"; __nbs_code=$?; {end}; (exit $__nbs_code)"
        );
        session.send(line.as_bytes())?;
        let end = End::Marked { frame: marks.frame(), prompts: session.marks(offset) };
        Ok(Self { session, log: session.log().reader(offset), end })
    }

    pub fn start_at_prompt(
        session: &'a Session,
        line: &str,
        pattern: Regex,
    ) -> Result<Self, Failure> {
        let log = session.log().reader(session.log().end()?);
        session.send(line.as_bytes())?;
        let end =
            End::Prompt { pattern, text: Box::default(), line: String::new(), is_echoed: false };
        Ok(Self { session, log, end })
    }

    /// Passes on its output. `None` if patience ran out first.
    pub fn follow(
        &mut self,
        patience: Patience,
        output: &mut impl Write,
    ) -> Result<Option<Code>, Failure> {
        let (session, handle) = (self.session, &self.session.handle);
        let look = || Ok(self.advance(output)?.map_or(Progress::Pending, Progress::Done));
        match session.wait(patience, look)? {
            Waited::Got(code) => Ok(Some(code)),
            Waited::TimedOut | Waited::Interrupted => Ok(None),
            Waited::Ended(death) => Err(anyhow!(
                "session {handle} {} before the command had finished\n\
                 help: `nbs-ts screen {handle}` shows its last words",
                death.ending
            )
            .into()),
        }
    }

    /// Interrupts a command that has had this long. Another's that is in its way is left alone.
    pub fn time_out(mut self, timeout: Duration) -> Failure {
        let handle = &self.session.handle;
        let fate = if matches!(&self.end, End::Marked { frame, .. } if frame.stage == Stage::Before)
        {
            "it has not begun, and still waits for the session's shell"
        } else {
            let pressed = self.session.press(&[CTRL_C]);
            match pressed.and_then(|()| self.follow(Patience::of(GRACE), &mut io::sink())) {
                Ok(Some(_)) => "it was interrupted",
                Ok(None) if matches!(self.end, End::Prompt { .. }) => {
                    "no last line matched --prompt, even after Ctrl-C"
                }
                Ok(None) => "it runs on in spite of Ctrl-C",
                Err(failure) => return failure,
            }
        };
        let error = anyhow!(
            "the command did not finish in {timeout:?}; {fate}\n\
             help: raise --timeout; `nbs-ts screen {handle}` shows the session"
        );
        Failure::new(TIMED_OUT, error)
    }

    fn advance(&mut self, output: &mut impl Write) -> io::Result<Option<Code>> {
        let (log, so_far) = (&mut self.log, self.session.log().end()?);
        let mut read_to = |offset: u64| {
            let (mut bytes, length) = (Vec::new(), offset.saturating_sub(log.offset()));
            log.by_ref().take(length).read_to_end(&mut bytes).map(|_| bytes)
        };
        match &mut self.end {
            End::Marked { frame, prompts } => {
                let marks = prompts.as_mut().map(|marks| marks.read_to(so_far)).transpose()?;
                for (mark, offset) in marks.unwrap_or_default() {
                    output.write_all(&frame.feed(&read_to(offset)?))?;
                    if let (Mark::Prompt(prompt), Stage::Inside) = (mark, frame.stage) {
                        return Ok(Some(Some(prompt.exit_code)));
                    }
                }
                output.write_all(&frame.feed(&read_to(so_far)?))?;
                Ok(match frame.stage {
                    Stage::Ended(code) => Some(Some(code.into())),
                    Stage::Before | Stage::Inside => None,
                })
            }
            End::Prompt { pattern, text, line, is_echoed } => {
                *line += text.convert(&read_to(so_far)?);
                if let Some(end) = line.rfind('\n') {
                    output.write_all(line.drain(..=end).as_str().as_bytes())?;
                    *is_echoed = true;
                }
                Ok((*is_echoed && pattern.is_match(line)).then_some(None))
            }
        }
    }
}

/// One quoted argument for `printf %b`, continued over as many lines as it takes.
fn in_short_lines(script: &str) -> String {
    let escaped = ssh::escaped(script);
    let pieces: Vec<_> = escaped.as_bytes().chunks(MAX_LINE).map(String::from_utf8_lossy).collect();
    format!("'{}'", pieces.join("'\\\r'"))
}
