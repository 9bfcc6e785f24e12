//! Reading a session's log, as it was written or as plain text.

use std::io::{self, Read, Write};

use nbs_actors::session::PlainText;
use nbs_runtime::log::{Log, Reader};

/// A control sequence that an offset cuts is taken to have begun no further back than this.
const LOOK_BACK: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Raw,
    /// Without control sequences.
    Plain,
}

/// A place in a log, from which to read on.
pub struct Output {
    log: Log,
    reader: Reader,
    plain: Option<PlainText>,
    buffer: Vec<u8>,
    /// Bytes that were rotated away before we came to them.
    skipped: u64,
}

impl Output {
    /// The offset may be in the middle of a control sequence or a character.
    pub fn at(log: Log, offset: u64, form: Form) -> io::Result<Self> {
        let offset = offset.min(log.end()?);
        let start = if form == Form::Plain { offset.saturating_sub(LOOK_BACK) } else { offset };
        let oldest = log.segments()?.first().copied().unwrap_or(0);
        let mut output = Self {
            reader: log.clone().reader(start.max(oldest)),
            log,
            plain: (form == Form::Plain).then(PlainText::default),
            buffer: vec![0; 64 << 10],
            skipped: oldest.saturating_sub(offset),
        };
        output.copy_to(offset, &mut io::sink())?;
        Ok(output)
    }

    /// The last lines, and the place after them. Reads ever further back until it has enough.
    pub fn last_lines(log: Log, count: usize, form: Form) -> io::Result<(Vec<u8>, Self)> {
        let (end, mut reach) = (log.end()?, 16u64 << 10);
        loop {
            let start = end.saturating_sub(reach);
            let (mut output, mut text) = (Self::at(log.clone(), start, form)?, Vec::new());
            output.copy_to(end, &mut text)?;
            let lines: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').collect();
            // The first line may have been cut, so there must be one to spare.
            let has_enough = lines.len() > count;
            if has_enough || start == 0 || output.skipped > 0 {
                output.skipped = 0;
                return Ok((lines[lines.len().saturating_sub(count)..].concat(), output));
            }
            reach *= 4;
        }
    }

    pub fn offset(&self) -> u64 {
        self.reader.offset()
    }

    /// Copies what there is now. It returns even if more keeps coming.
    pub fn copy_new(&mut self, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        self.copy_to(self.log.end()?, out)
    }

    /// As [`copy_new`](Self::copy_new), to standard output, with a warning of any gap.
    pub fn print_new(&mut self) -> io::Result<()> {
        let mut out = io::stdout().lock();
        self.copy_new(&mut out).and_then(|()| out.flush())?;
        self.warn_of_gap()
    }

    /// Says on standard error how much was missed since the last warning, if any was.
    pub fn warn_of_gap(&mut self) -> io::Result<()> {
        match std::mem::take(&mut self.skipped) {
            0 => Ok(()),
            gap => writeln!(
                io::stderr(),
                "warning: {gap} bytes are left out, as the log no longer has them"
            ),
        }
    }

    pub fn copy_to(&mut self, end: u64, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        while let left @ 1.. = end.saturating_sub(self.offset()) {
            let (before, wanted) = (self.offset(), left.min(self.buffer.len() as u64) as usize);
            let count @ 1.. = self.reader.read(&mut self.buffer[..wanted])? else { break };
            self.skipped += self.offset() - before - count as u64;
            let bytes = &self.buffer[..count];
            out.write_all(self.plain.as_mut().map_or(bytes, |it| it.convert(bytes).as_bytes()))?;
        }
        Ok(())
    }
}
