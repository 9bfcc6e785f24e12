//! A chat file as text for an editor, and the way back.
//!
//! No lock is held while a person edits. Each line carries its index, so one that comes back as it
//! went out keeps its exact bytes, and readers keep their places.

use std::fmt::Write;
use std::path::PathBuf;

use jiff::Timestamp;

use super::body::Row;
use super::message::{self, Line};
use super::revision::{Entry, Mode, Revision};
use super::snapshot::Snapshot;
use super::{Chat, Error, Handle, HandleError, Result, check_text};
use crate::text;

const GUIDE: &str = "\
# One message a line. Change, move or delete lines, and leave their numbers as they are.
# Add a message as `+ handle: text`. In text, write \\n, \\t, \\\\ and \\xNN for any byte.
# A number with `!` marks a line that is no message: keep it, delete it, or make it one.
# Whatever is posted meanwhile is kept. An empty file changes nothing.
";

/// The lines of a chat file as they were when an edit began.
pub struct Draft {
    first: u64,
    rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub changed: usize,
    pub removed: usize,
    pub added: usize,
    /// The chat file that holds the changed and removed lines as they were.
    pub copy: Option<PathBuf>,
}

/// What is wrong with a line of an edited draft.
#[derive(Debug, thiserror::Error)]
pub enum Mistake {
    #[error(
        "it is not `NUMBER [TIME] handle: text`\n\
         help: write a line break as \\n, and start a new message with `+ `"
    )]
    Shape,
    #[error("number {0} is unknown or used twice\nhelp: start a new message with `+ `")]
    Number(usize),
    #[error("`{0}` is not a time\nhelp: write it as in 2026-05-04T09:30:00Z")]
    Time(String),
    #[error("a backslash starts no escape\nhelp: write \\\\ for a backslash")]
    Escape,
    #[error("it is not UTF-8\nhelp: save the file as UTF-8")]
    Encoding,
    #[error(transparent)]
    Handle(#[from] HandleError),
    #[error(transparent)]
    Text(Box<Error>),
}

impl Chat {
    pub fn draft(&self) -> Result<Draft> {
        let snapshot = Snapshot::take(&self.resolve()?)?;
        Ok(Draft { first: snapshot.numbers.start, rows: snapshot.body.rows()? })
    }

    /// Puts `edited` in the place of the draft's lines, and keeps what was posted since.
    pub fn edit(&self, draft: &Draft, edited: &[u8]) -> Result<Edit> {
        let entries = draft.parse(edited)?;
        let added = entries.iter().filter(|entry| entry.was.is_none()).count();
        let is_changed =
            |entry: &&Entry| entry.was.is_some_and(|was| draft.rows[was].line != entry.line);
        let changed = entries.iter().filter(is_changed).count();
        let removed = draft.rows.len() + added - entries.len();
        if entries == Revision::keeping(&draft.rows).0 {
            return Ok(Edit { changed, removed, added, copy: None });
        }
        let ((), copy) = self.revise(Mode::Apply, |first, rows| {
            Ok((draft.rebase(&entries, first, rows).ok_or(Error::Overtaken)?, ()))
        })?;
        Ok(Edit { changed, removed, added, copy })
    }
}

impl Draft {
    pub fn text(&self) -> String {
        let lines = (0..self.rows.len()).map(|index| self.render(index) + "\n");
        GUIDE.to_owned() + &lines.collect::<String>()
    }

    /// Allows for posts and for archiving, unless that took a line which the edit touches.
    fn rebase(&self, entries: &[Entry], first: u64, rows: &[Row]) -> Option<Revision> {
        let archived = usize::try_from(first.checked_sub(self.first)?).ok()?;
        let (gone, live) = self.rows.split_at_checked(archived)?;
        let entries = entries.strip_prefix(&Revision::keeping(gone).0[..])?;
        let current = Revision::keeping(rows).0;
        let posts = current.strip_prefix(&Revision::keeping(live).0[..])?;
        let shifted = entries.iter().map(|Entry { was, line }| Entry {
            was: was.map(|index| index - archived),
            line: line.clone(),
        });
        Some(Revision(shifted.chain(posts.iter().cloned()).collect()))
    }

    fn render(&self, index: usize) -> String {
        let line = &self.rows[index].line;
        let Line::Message(message) = message::decode(0, line) else {
            return format!("{index}! {}", escape(line));
        };
        let time = message.time.map(|time| format!("[{time}] ")).unwrap_or_default();
        let (sender, text) = (escape(message.sender.as_bytes()), escape(&message.text));
        format!("{index} {time}{sender}: {text}").trim_ascii_end().to_owned()
    }

    fn parse(&self, edited: &[u8]) -> Result<Vec<Entry>> {
        let edited = str::from_utf8(edited).map_err(|error| {
            let line = edited[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
            Error::Draft { line, mistake: Mistake::Encoding }
        })?;
        if text::lines(edited).all(|line| line.trim().is_empty()) {
            return Ok(Revision::keeping(&self.rows).0);
        }
        let mut is_free = vec![true; self.rows.len()];
        (text::lines(edited).map(str::trim_ascii).zip(1..))
            .filter(|(text, _)| !text.is_empty() && !text.starts_with('#'))
            .map(|(text, line)| {
                self.parse_line(text, &mut is_free)
                    .map_err(|mistake| Error::Draft { line, mistake })
            })
            .collect()
    }

    fn parse_line(&self, text: &str, is_free: &mut [bool]) -> Result<Entry, Mistake> {
        let (label, rest) = text.split_once(' ').ok_or(Mistake::Shape)?;
        if label == "+" {
            return Ok(Entry { was: None, line: encode(rest, Some(Timestamp::now()), None)? });
        }
        let index = label.trim_end_matches('!').parse().map_err(|_| Mistake::Shape)?;
        if !is_free.get_mut(index).is_some_and(std::mem::take) {
            return Err(Mistake::Number(index));
        }
        let old = &self.rows[index].line;
        let line = match message::decode(0, old) {
            _ if text == self.render(index) => old.clone(),
            _ if label.ends_with('!') => return Err(Mistake::Shape),
            Line::Message(old) => encode(rest, None, Some(&old.sender))?,
            Line::Foreign | Line::Corrupt => encode(rest, None, None)?,
        };
        Ok(Entry { was: Some(index), line })
    }
}

/// The body line for `[TIME] handle: text`. The old sender may stay, even if `send` would refuse it.
fn encode(
    text: &str,
    time: Option<Timestamp>,
    old_sender: Option<&str>,
) -> Result<Vec<u8>, Mistake> {
    let bracketed = text.strip_prefix('[').and_then(|text| text.split_once("] "));
    let (time, text) = match bracketed.filter(|(time, _)| time.starts_with(char::is_numeric)) {
        Some((time, rest)) => {
            (Some(time.parse().map_err(|_| Mistake::Time(escape(time.as_bytes())))?), rest)
        }
        None => (time, text),
    };
    let without_text = || Some((text.strip_suffix(':')?, ""));
    let (sender, text) = text.split_once(": ").or_else(without_text).ok_or(Mistake::Shape)?;
    let sender = String::from_utf8(unescape(sender)?).map_err(|_| Mistake::Encoding)?;
    if old_sender != Some(&sender) || sender.len() > Handle::MAX_LEN {
        sender.parse::<Handle>()?;
    }
    let text = unescape(text)?;
    check_text(&text).map_err(|error| Mistake::Text(error.into()))?;
    Ok(message::encode(&sender, time, &text))
}

/// One line that no terminal acts on, and that an editor can trim without changing it.
fn escape(bytes: &[u8]) -> String {
    let mut line = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\\' => line.push_str(r"\\"),
                '\n' => line.push_str(r"\n"),
                '\t' => line.push_str(r"\t"),
                c if c.is_control() => push_hex(&mut line, c.to_string().as_bytes()),
                c => line.push(c),
            }
        }
        push_hex(&mut line, chunk.invalid());
    }
    line.strip_suffix(' ').map(|rest| format!(r"{rest}\x20")).unwrap_or(line)
}

fn push_hex(line: &mut String, bytes: &[u8]) {
    bytes.iter().for_each(|byte| _ = write!(line, r"\x{byte:02x}"));
}

fn unescape(line: &str) -> Result<Vec<u8>, Mistake> {
    let (mut input, mut bytes) = (line.bytes(), Vec::new());
    let digit = |byte: Option<u8>| char::from(byte?).to_digit(16);
    while let Some(byte) = input.next() {
        bytes.push(match (byte, (byte == b'\\').then(|| input.next())) {
            (_, None | Some(Some(b'\\'))) => byte,
            (_, Some(Some(b'n'))) => b'\n',
            (_, Some(Some(b't'))) => b'\t',
            (_, Some(Some(b'x'))) => {
                let digits = digit(input.next()).zip(digit(input.next()));
                digits.map(|(high, low)| (high * 16 + low) as u8).ok_or(Mistake::Escape)?
            }
            _ => return Err(Mistake::Escape),
        });
    }
    Ok(bytes)
}
