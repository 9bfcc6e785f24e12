//! Terminal output as plain text, line by line.

use alacritty_terminal::vte::{Params, Parser, Perform};

/// Strips control sequences from a stream, however it is cut into pieces.
#[derive(Default)]
pub struct PlainText {
    parser: Parser,
    lines: Lines,
}

#[derive(Default)]
struct Lines {
    text: String,
    /// Whether the current line has anything on it.
    is_begun: bool,
    /// The cursor has moved along the line, or off it, since the last character.
    gap: Option<char>,
}

impl PlainText {
    pub fn convert(&mut self, output: &[u8]) -> &str {
        self.lines.text.clear();
        self.parser.advance(&mut self.lines, output);
        &self.lines.text
    }
}

impl Perform for Lines {
    fn print(&mut self, character: char) {
        self.text.extend(self.gap.take().filter(|_| self.is_begun));
        self.text.extend(Some(character).filter(|c| *c == '\t' || !c.is_control()));
        self.is_begun = true;
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\n' => {
                self.text.push('\n');
                (self.is_begun, self.gap) = (false, None);
            }
            b'\r' => self.gap = Some('\n'),
            b'\t' => self.print('\t'),
            _ => {}
        }
    }

    /// Full-screen programs move the cursor where others print spaces and newlines.
    fn csi_dispatch(&mut self, _: &Params, _: &[u8], _: bool, action: char) {
        match action {
            'C' | 'G' => _ = self.gap.get_or_insert(' '),
            'A' | 'B' | 'E' | 'F' | 'H' | 'd' | 'f' => self.gap = Some('\n'),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_and_characters_may_be_split_anywhere() {
        let output =
            "\x1b[31mré\x1b[0m\x1b[3Cd\r\n\x1b]0;title\x07\r\n1%\r2%\x1b[5;1Hend".as_bytes();
        for split in 0..output.len() {
            let mut plain = PlainText::default();
            let text = plain.convert(&output[..split]).to_owned() + plain.convert(&output[split..]);
            assert_eq!(text, "ré d\n\n1%\n2%\nend");
        }
    }
}
