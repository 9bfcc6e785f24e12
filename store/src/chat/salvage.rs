//! Finding the body of a chat whose header is damaged.

use super::body::Row;
use super::header::Header;
use super::message::{self, Line};

/// A file that has no readable header, but mostly holds a chat's lines.
pub(super) struct Wreck<'a> {
    lines: Vec<&'a [u8]>,
    /// How many lines are left of the header, or stand in it.
    header_lines: usize,
}

impl<'a> Wreck<'a> {
    pub fn recognise(file: &'a [u8]) -> Option<Self> {
        if matches!(Header::read(&mut &*file), Ok(Some(_))) {
            return None;
        }
        let lines: Vec<_> = file.split(|&byte| byte == b'\n').collect();
        let is_message = |line: &&[u8]| matches!(message::decode(0, line), Line::Message(_));
        let first_message = lines.iter().position(is_message)?;
        // A document that quotes a message is no chat.
        let is_content = |line: &&&[u8]| !line.trim_ascii().is_empty() && !Header::has_line(line);
        let messages = lines.iter().filter(|line| is_message(line)).count();
        if 2 * messages < lines.iter().filter(is_content).count() {
            return None;
        }
        // Other lines before the first message belong to the body, and have numbers.
        let last = lines[..first_message].iter().rposition(|line| Header::has_line(line));
        Some(Self { header_lines: last.map_or(0, |at| at + 1), lines })
    }

    /// What is left of the header, or else the line that stands in its place.
    pub fn head(&self) -> impl Iterator<Item = Row> {
        self.rows().take(self.header_lines.max(1))
    }

    /// The lines after the [head](Self::head).
    pub fn body_rows(&self) -> impl Iterator<Item = Row> {
        self.rows().skip(self.header_lines.max(1))
    }

    pub fn body(&self) -> Vec<u8> {
        let mut body = self.lines[self.header_lines..].join(&b'\n');
        if !body.ends_with(b"\n") {
            body.push(b'\n');
        }
        body
    }

    fn rows(&self) -> impl Iterator<Item = Row> {
        self.lines.iter().zip(1..).map(|(line, in_file)| Row { in_file, line: line.to_vec() })
    }
}
