//! Telling what a command printed, and how it ended, from all else that comes down the same stream.
//!
//! A far shell's start-up files may print, a terminal echoes, and ssh has its own exit codes. So the
//! command is put between two marks, which a terminal does not show.

use memchr::memmem;

const BEGIN: &str = "begin";
/// As much is kept of what came before the command.
const PREAMBLE: usize = 4096;

/// The marks of one command. No other output has them.
#[derive(Clone)]
pub struct Marks(String);

pub struct Frame {
    lead: Vec<u8>,
    /// Bytes that may be the start of a mark.
    held: Vec<u8>,
    pub preamble: Vec<u8>,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Before,
    Inside,
    Ended(u8),
}

impl Marks {
    pub fn new() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string()[..12].into())
    }

    /// The shell command that prints the first mark.
    pub fn begin(&self) -> String {
        self.print(BEGIN)
    }

    /// The shell command that prints the last mark, with the exit code in this expression.
    pub fn end(&self, code: &str) -> String {
        self.print(code)
    }

    fn print(&self, word: &str) -> String {
        format!(r"printf '\033]nbs;{};%s\007' {word}", self.0)
    }

    pub fn frame(&self) -> Frame {
        let lead = format!("\x1b]nbs;{};", self.0).into();
        Frame { lead, held: Vec::new(), preamble: Vec::new(), stage: Stage::Before }
    }
}

impl Frame {
    /// Takes the stream's next bytes, and returns those of the command.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend(bytes);
        let mut body = Vec::new();
        loop {
            let mark = memmem::find(&self.held, &self.lead);
            let plain = self.held.drain(..mark.unwrap_or_else(|| self.start_of_partial_mark()));
            match self.stage {
                Stage::Before => self.preamble.extend(plain),
                Stage::Inside => body.extend(plain),
                Stage::Ended(_) => drop(plain),
            }
            self.preamble.drain(..self.preamble.len().saturating_sub(PREAMBLE));
            let Some(end) = mark.and_then(|_| memchr::memchr(0x07, &self.held)) else {
                return body;
            };
            let word = String::from_utf8_lossy(&self.held[self.lead.len()..end]);
            self.stage = word.parse().map_or(Stage::Inside, Stage::Ended);
            self.held.drain(..=end);
        }
    }

    fn start_of_partial_mark(&self) -> usize {
        let mut starts = self.held.len().saturating_sub(self.lead.len())..self.held.len();
        starts.find(|&at| self.lead.starts_with(&self.held[at..])).unwrap_or(self.held.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_can_be_split_anywhere() {
        let body = b"\x1b]nbs;other;0\x07 \x1b\xff\x1b]nbs;";
        let stream = [b"motd\x1b]nbs;id;begin\x07", &body[..], b"\x1b]nbs;id;42\x07$ "].concat();
        for size in 1..=stream.len() {
            let mut frame = Marks("id".into()).frame();
            let found: Vec<u8> = stream.chunks(size).flat_map(|chunk| frame.feed(chunk)).collect();
            assert_eq!((&found[..], frame.stage), (&body[..], Stage::Ended(42)));
            assert_eq!(frame.preamble, b"motd");
        }
    }
}
