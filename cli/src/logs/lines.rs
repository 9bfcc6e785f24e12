//! Terminal output as lines of plain text, in bounded memory.

use std::io::{self, Read};

use nbs_actors::session::PlainText;

/// A longer line counts as several.
const MAX_LINE_BYTES: usize = 1 << 20;

pub struct Lines<R> {
    output: R,
    buffer: Vec<u8>,
    plain: PlainText,
    text: String,
    /// How much of `text` has been handed out.
    taken: usize,
}

impl<R: Read> Lines<R> {
    pub fn new(output: R) -> Self {
        let (plain, buffer) = (PlainText::default(), vec![0; 64 << 10]);
        Self { output, buffer, plain, text: String::new(), taken: 0 }
    }

    /// The last line need not be finished.
    pub fn next_line(&mut self) -> io::Result<Option<&str>> {
        let (length, newline) = loop {
            let rest = &self.text[self.taken..];
            match rest.find('\n') {
                Some(length @ ..=MAX_LINE_BYTES) => break (length, 1),
                _ if rest.len() > MAX_LINE_BYTES => {
                    break (rest.floor_char_boundary(MAX_LINE_BYTES), 0);
                }
                _ if self.fill()? => {}
                _ if self.text.is_empty() => return Ok(None),
                _ => break (self.text.len(), 0),
            }
        };
        let line = &self.text[self.taken..][..length];
        self.taken += length + newline;
        Ok(Some(line))
    }

    /// Drops what was taken, and says whether there was more output.
    fn fill(&mut self) -> io::Result<bool> {
        self.text.drain(..std::mem::take(&mut self.taken));
        let count = self.output.read(&mut self.buffer)?;
        self.text += self.plain.convert(&self.buffer[..count]);
        Ok(count > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_of(output: impl Read) -> Vec<String> {
        let mut lines = Lines::new(output);
        std::iter::from_fn(|| lines.next_line().unwrap().map(String::from)).collect()
    }

    #[test]
    fn reads_may_end_anywhere() {
        let output = "\x1b[1;31m日本\x1b[0m語\r\n\r\n\x1b]0;title\x07é".as_bytes();
        for split in 0..output.len() {
            let (first, second) = output.split_at(split);
            assert_eq!(lines_of(first.chain(second)), ["日本語", "", "é"]);
        }
    }

    #[test]
    fn only_a_line_past_the_limit_is_cut_and_between_characters() {
        let (full, almost) = ("x".repeat(MAX_LINE_BYTES), "x".repeat(MAX_LINE_BYTES - 1));
        let output = format!("{full}\n{almost}é!\n");
        assert!(lines_of(output.as_bytes()) == [&full, &almost, "é!"]);
    }
}
