//! `nbs-remote-build`.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, value_parser};
use nbs_actors::session::PlainText;
use nbs_runtime::linux::DirWatch;
use nbs_store::chat::{Chat, Handle};
use regex_lite::Regex;

use super::job::{self, Job};
use crate::chat::print_unread;
use crate::failure::{Failure, Outcome};
use crate::tools::Run;
use crate::ts::{Patience, seconds};

/// Run a build in a session, and print its output and your chat messages as they come
#[derive(Parser)]
#[command(name = "nbs-remote-build", version)]
#[command(
    after_help = "Exit codes: 0 the build ended, well or not, 1 error, 2 session not found, \
                        3 timed out, 4 invalid arguments"
)]
pub struct Build {
    /// Its handle or name
    session: String,
    /// For the session's shell, as one argument
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    command: String,
    /// Take a last line that matches as the end; needed only where there is no POSIX shell
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true, value_parser = Regex::new)]
    prompt: Option<Regex>,
    /// Interrupt the build after this long
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = seconds)]
    timeout: Duration,
    /// Print a dot this often
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    poll: u32,
    #[command(flatten)]
    member: Member,
    /// Print no dots
    #[arg(long)]
    quiet: bool,
}

#[derive(Args)]
pub struct Member {
    /// A chat on this machine
    #[arg(long, value_name = "FILE", requires = "handle")]
    chat: Option<PathBuf>,
    /// Who you are in that chat
    #[arg(long, value_name = "NAME")]
    handle: Option<Handle>,
}

/// Prints a terminal's output as text and in whole lines, so that a message begins a line too.
#[derive(Default)]
struct Lines {
    text: PlainText,
    unfinished: String,
}

impl Member {
    pub fn get(self) -> Option<(Chat, Handle)> {
        self.chat.map(Chat::at).zip(self.handle)
    }
}

impl Run for Build {
    fn run(self) -> Outcome {
        let (session, member) = (job::open(&self.session)?, self.member.get());
        let watch = |(chat, _): &(Chat, Handle)| anyhow::Ok(DirWatch::new(&chat.directory()?)?);
        let news = member.as_ref().map(watch).transpose()?;
        let check_chat = || -> Result<(), Failure> {
            news.iter().for_each(DirWatch::clear);
            Ok(member.iter().try_for_each(|(chat, handle)| print_unread(chat, handle))?)
        };
        check_chat()?;

        let mut job = match self.prompt {
            Some(pattern) => Job::start_at_prompt(&session, &self.command, pattern)?,
            None => Job::start(&session, &self.command)?,
        };
        let (limit, poll) =
            (Patience::of(self.timeout).deadline, Duration::from_secs(self.poll.into()));
        let mut next_dot = (!self.quiet).then(|| Instant::now() + poll);
        let (mut output, mut has_dots) = (Lines::default(), false);
        let is_past = |time: Option<Instant>| time.is_some_and(|time| time <= Instant::now());
        let code = loop {
            let deadline = limit.into_iter().chain(next_dot).min();
            let patience = Patience { deadline, interrupt: news.as_ref().map(AsFd::as_fd) };
            let code = job.follow(patience, &mut output)?;
            if code.is_some() || is_past(limit) {
                break code;
            }
            if is_past(next_dot) {
                write!(io::stderr(), ".")?;
                (next_dot, has_dots) = (Some(Instant::now() + poll), true);
            }
            check_chat()?;
        };
        output.flush()?;
        if has_dots {
            writeln!(io::stderr())?;
        }
        if let Some(code @ 1..) = code.ok_or_else(|| job.time_out(self.timeout))? {
            writeln!(io::stderr(), "warning: the build exited with {code}")?;
        }
        check_chat()?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = self.text.convert(bytes);
        let (whole, rest) = text.split_at(text.rfind('\n').map_or(0, |end| end + 1));
        if !whole.is_empty() {
            write!(io::stdout(), "{}{whole}", std::mem::take(&mut self.unfinished))?;
        }
        self.unfinished += rest;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.unfinished.is_empty() { Ok(()) } else { self.write_all(b"\n") }
    }
}
