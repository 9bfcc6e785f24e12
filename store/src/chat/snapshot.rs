//! A chat as it stood at one moment, to be read at leisure without its lock.

use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use super::Result;
use super::archive::{self, Archives, Numbering};
use super::body::Body;
use super::lock::Lock;
use super::message::{self, Line};
use super::positions::Positions;

pub(super) struct Snapshot {
    pub body: Body,
    /// The numbers of the lines that are not archived.
    pub numbers: Range<u64>,
}

impl Snapshot {
    pub fn take(chat: &Path) -> Result<Self> {
        Self::take_and(chat, |_| Ok(())).map(|(snapshot, ())| snapshot)
    }

    pub fn take_with_positions(chat: &Path) -> Result<(Self, Positions)> {
        Self::take_and(chat, |numbers| Ok(Positions::load(chat, numbers)?))
    }

    pub fn senders(&self) -> impl Iterator<Item = String> {
        self.body.header.participants.iter().map(|(name, _)| name.clone())
    }

    /// Visits the lines numbered `from` and up, newest first, until `visit` breaks.
    pub fn walk_back(
        &self,
        from: u64,
        mut visit: impl FnMut(u64, Line) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut walk = |body: &Body, numbering: Numbering| -> Result<ControlFlow<()>> {
            let mut lines = body.backwards();
            let numbers = (0..numbering.lines).rev().map(|index| numbering.number(index));
            for number in numbers.take_while(|&number| number >= from) {
                let Some(line) = lines.next_line()? else { break };
                if visit(number, message::decode(number, &line)).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(if from < numbering.first {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        };
        if walk(&self.body, Numbering::exact(&self.numbers))?.is_break() {
            return Ok(());
        }
        for (path, numbers) in self.archives()? {
            let Some(body) = archive::open(&path)? else { continue };
            if walk(&body, Numbering::of(&body, &numbers)?)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The archives and the numbers of their lines, newest first.
    pub fn archives(&self) -> Result<Vec<(PathBuf, Range<u64>)>> {
        let files = Archives::load(&self.body.path)?.files().into_iter().rev();
        // An archive made since the snapshot holds lines that are in the snapshot too.
        Ok(files.filter(|(_, numbers)| numbers.end <= self.numbers.start).collect())
    }

    fn take_and<T>(chat: &Path, also: impl Fn(&Range<u64>) -> Result<T>) -> Result<(Self, T)> {
        let take = |lock: Option<&Lock>| -> Result<(Self, T)> {
            // Only now is it safe to open: whoever held the lock may have replaced the file.
            let mut body = Body::open(chat)?;
            let numbers = match lock.and_then(|lock| lock.recall(&body.metadata)) {
                Some(numbers) => numbers,
                None => count(&mut body, &Archives::load(chat)?)?,
            };
            let more = also(&numbers)?;
            Ok((Self { body, numbers }, more))
        };
        if let Some(lock) = Lock::shared(chat)? {
            return take(Some(&lock));
        }
        let unlocked = take(None);
        // A lock file that has appeared meanwhile means that we raced with the first writer.
        Lock::shared(chat)?.map_or(unlocked, |lock| take(Some(&lock)))
    }
}

/// Numbers the lines of a chat the slow way.
pub(super) fn count(body: &mut Body, archives: &Archives) -> Result<Range<u64>> {
    Ok(archives.end()..archives.end() + body.survey()?)
}
