//! A screen that follows a session's log. Terminal bytes reach the runtime no other way, so a
//! slow screen never slows the child.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use nbs_runtime::holder::{Size, output_log};
use nbs_runtime::log;

use super::screen::{Output, Screen};
use super::skim::skim;

/// A screen that is made late is rebuilt from no more than this.
const MAX_REPLAY: u64 = 2 << 20;
/// Other actors get a turn after this much.
const CHUNK: usize = 16 << 10;
/// This much is skimmed at a time. The more there is, the greater the part that is left out.
const BATCH: u64 = 512 << 10;
/// After each so many bytes, the log is left to grow for a while.
const FLOOD: u64 = 64 << 10;
const REST: Duration = Duration::from_millis(10);
const LAST_OUTPUT_BYTES: u64 = 32 << 10;
const LAST_OUTPUT_LINES: usize = 8;

pub struct Follower {
    pub screen: Screen,
    reader: log::Reader,
    /// Read, and not yet on the screen.
    batch: VecDeque<u8>,
    /// All before this is on the screen.
    offset: u64,
    rested_at: u64,
    /// Queries before this offset had their answer, or gave up on it, long ago.
    live_from: u64,
    known_end: u64,
    /// Someone waits to see the output up to here.
    required: u64,
}

impl Follower {
    /// Follows the output that starts at `history.start` and is live from `history.end`.
    pub fn new(dir: &Path, size: Size, history: Range<u64>) -> Self {
        let start = history.start.max(history.end.saturating_sub(MAX_REPLAY));
        let reader = output_log(dir).reader(start);
        let end = history.end;
        Self {
            screen: Screen::new(size),
            reader,
            batch: VecDeque::new(),
            offset: start,
            rested_at: start,
            live_from: end,
            known_end: end,
            required: end,
        }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn is_behind(&self) -> bool {
        self.offset() < self.known_end
    }

    /// Whether the replay is over.
    fn is_live(&self) -> bool {
        self.offset() >= self.live_from
    }

    /// Whether all that was required has been read.
    pub fn is_current(&self) -> bool {
        self.offset() >= self.required
    }

    pub fn require(&mut self, end: u64) {
        self.required = end;
        self.grow_to(end);
    }

    pub fn grow_to(&mut self, end: u64) {
        self.known_end = self.known_end.max(end);
    }

    /// How long to let output gather before the next look, if much has come since the last rest.
    pub fn take_rest(&mut self) -> Option<Duration> {
        (self.offset - self.rested_at >= FLOOD).then(|| {
            self.rested_at = self.offset;
            REST
        })
    }

    /// Takes in one chunk. `look` sees the screen at each live status report or title.
    pub fn advance(&mut self, mut look: impl FnMut(&Screen)) -> io::Result<()> {
        let (output, until) = match self.is_live() {
            true => (Output::Live, self.known_end),
            false => (Output::Replayed, self.live_from),
        };
        if self.batch.is_empty() {
            let wanted = until.saturating_sub(self.offset).min(BATCH);
            let mut bytes = Vec::with_capacity(wanted as usize);
            if self.reader.by_ref().take(wanted).read_to_end(&mut bytes)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.batch = skim(&bytes, self.screen.rows()).into();
        }
        let count = self.batch.len().min(CHUNK);
        let stated = |screen: &Screen| (screen.report().cloned(), screen.title());
        let mut rest = &self.batch.make_contiguous()[..count];
        while !rest.is_empty() {
            let before = stated(&self.screen);
            rest = self.screen.feed(rest, output);
            if output == Output::Live && stated(&self.screen) != before {
                look(&self.screen);
            }
        }
        self.batch.drain(..count);
        if self.batch.is_empty() {
            (self.batch, self.offset) = (VecDeque::new(), self.reader.offset());
        }
        Ok(())
    }
}

/// What a session that has ended left on its screen.
pub fn last_screen(dir: &Path, size: Size) -> io::Result<Screen> {
    let mut follower = Follower::new(dir, size, 0..output_log(dir).end()?);
    while follower.is_behind() {
        follower.advance(|_| {})?;
    }
    follower.screen.end_update();
    Ok(follower.screen)
}

/// The last lines that this part of a session's log leaves on a screen.
pub fn last_output(dir: &Path, part: Range<u64>) -> Vec<String> {
    let start = part.start.max(part.end.saturating_sub(LAST_OUTPUT_BYTES));
    let (mut reader, mut bytes) = (output_log(dir).reader(start), Vec::new());
    let _ = reader.by_ref().take(part.end.saturating_sub(start)).read_to_end(&mut bytes);
    if reader.offset() > part.end {
        // It has been rotated away, and these bytes are later ones.
        return Vec::new();
    }
    let mut screen = Screen::new(Size::DEFAULT);
    screen.replay(&bytes);
    let written = screen.lines().filter(|line| !line.is_empty());
    let mut lines: Vec<String> = written.rev().take(LAST_OUTPUT_LINES).collect();
    lines.reverse();
    lines
}
