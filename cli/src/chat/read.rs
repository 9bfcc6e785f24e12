//! `read` and `poll`.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use clap::Args;
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::wait_readable;
use nbs_store::chat::{Chat, Handle, Page, Query, Start};

use super::failure;
use super::print::{self, Format};
use super::time::Bounds;
use crate::failure::{Failure, INVALID, Outcome};

const TIMED_OUT: u8 = 3;

#[derive(Args)]
pub struct Read {
    file: PathBuf,
    /// Only the last N messages
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Leave out the newest N messages
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    offset: usize,
    /// Only what follows this handle's last post
    #[arg(long, value_name = "HANDLE")]
    since: Option<String>,
    /// Only what this handle has not read, which then counts as read; overrides --since
    #[arg(long, value_name = "HANDLE")]
    unread: Option<Handle>,
    #[command(flatten)]
    bounds: Bounds,
    /// Go on to print new messages as they come
    #[arg(long, short, conflicts_with_all = ["offset", "before"])]
    follow: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Poll {
    file: PathBuf,
    /// Whose messages; one that has never read starts at the next post
    handle: Handle,
    /// Give up after this long, with exit code 3
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    timeout: u32,
    #[command(flatten)]
    format: Format,
}

/// Waits for a chat to change.
struct Changes<'a> {
    chat: &'a Chat,
    /// Made at the first wait: closing one takes longer than all the rest of a command.
    watch: Option<DirWatch>,
}

impl Read {
    pub(super) fn run(self) -> Result<(), Failure> {
        let Self { file, last, offset, since, unread, bounds, follow, format } = self;
        let start = unread.map(Start::Unread).or(since.map(Start::AfterPostBy));
        let mut query = Query {
            period: bounds.into(),
            offset,
            last,
            ..Query::new(start.unwrap_or(Start::Live))
        };
        let is_unread = matches!(query.start, Start::Unread(_));
        if follow && is_unread && (last.is_some() || query.period.after.is_some()) {
            let error = anyhow!(
                "--follow would repeat the unread messages that a filter leaves out\n\
                 help: use --unread without --last and --after"
            );
            return Err(Failure::new(INVALID, error));
        }

        let chat = Chat::at(file);
        let mut changes = Changes { chat: &chat, watch: None };
        let mut end = deliver(&chat, &query, format)?.live.end;
        while follow && changes.wait(None)? {
            if !is_unread {
                query = Query { start: Start::Number(end), last: None, ..query };
            }
            // If another program has cut the chat short, this follows it down.
            end = deliver(&chat, &query, format)?.live.end;
        }
        Ok(())
    }
}

impl Poll {
    pub(super) fn run(self) -> Outcome {
        let deadline = Instant::now() + Duration::from_secs(self.timeout.into());
        let chat = Chat::at(self.file);
        // From here on, what is posted between two polls waits for the second.
        chat.enrol(&self.handle).map_err(failure)?;
        let query = Query::new(Start::Unread(self.handle));
        let mut changes = Changes { chat: &chat, watch: None };
        while deliver(&chat, &query, self.format)?.messages.is_empty() {
            if !changes.wait(Some(deadline))? {
                return Ok(TIMED_OUT.into());
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Changes<'_> {
    /// Says whether to look again, which is until the deadline.
    fn wait(&mut self, deadline: Option<Instant>) -> Result<bool, Failure> {
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(false);
        }
        if let Some(watch) = &self.watch {
            wait_readable([Some(watch.as_fd())], deadline)?;
            watch.clear();
        } else {
            let directory = self.chat.directory().map_err(failure)?;
            let watch = DirWatch::new(&directory);
            self.watch =
                Some(watch.with_context(|| format!("cannot watch {}", directory.display()))?);
        }
        Ok(true)
    }
}

/// As `read --unread` does, but any failure has exit code 1.
pub fn print_unread(chat: &Chat, reader: &Handle) -> anyhow::Result<()> {
    let query = Query::new(Start::Unread(reader.clone()));
    deliver(chat, &query, Format { json: false }).map(drop).map_err(|e| anyhow!(e.message()))
}

fn deliver(chat: &Chat, query: &Query, format: Format) -> Result<Page, Failure> {
    let page = chat.read(query).map_err(failure)?;
    // A failed write leaves by here, so what was not delivered stays unread.
    format.messages(&page.messages)?;
    if let (Start::Unread(reader), Some(up_to)) = (&query.start, page.read_up_to) {
        print::until_taken()?;
        chat.offer(reader, up_to).map_err(failure)?;
    }

    print::warn_of_corrupt(&page.corrupt)?;
    if page.left_out > 0 {
        writeln!(
            io::stderr(),
            "warning: the filters left out {} unread message(s); everything from the first of \
             them on stays unread\nhelp: use --unread alone to catch up",
            page.left_out
        )?;
    }
    Ok(page)
}
