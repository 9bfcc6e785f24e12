//! Blanking the lines that are not base64, and posting what they said.

use std::fmt::Write;
use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use jiff::Timestamp;

use super::body::{Body, Row};
use super::message::{self, Line};
use super::revision::{Entry, Mode, Revision};
use super::salvage::Wreck;
use super::{Chat, Error, Handle, Result, bridge, writer};
use crate::file::Doing;
use crate::text::printable;

const MAX_REPORT: usize = 64 * 1024;
/// Base64 of `repaired`, which readers skip. Spaces would lose their number if an editor trimmed them.
const BLANK: &[u8] = b"cmVwYWlyZWQ=";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    pub damage: Vec<Damage>,
    /// The chat file that holds the corrupt lines as they were.
    pub copy: Option<PathBuf>,
}

/// A run of corrupt lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// Counted from 1, as an editor does.
    pub lines: RangeInclusive<usize>,
    pub bytes: Vec<u8>,
}

impl Chat {
    /// Blanks the corrupt lines, after rebuilding the header if that is damaged.
    pub fn repair(&self, mode: Mode) -> Result<Repair> {
        let path = self.resolve()?;
        match Body::open(&path) {
            Err(refusal @ Error::NotAChat(_)) => {
                let file = fs::read(&path).doing("read", &path)?;
                let wreck = Wreck::recognise(&file).ok_or(refusal)?;
                let mut damage = Vec::new();
                let rows = wreck.head().chain(wreck.body_rows().filter(is_corrupt));
                rows.for_each(|row| Damage::record(&mut damage, &row));
                if mode == Mode::DryRun {
                    return Ok(Repair { damage, copy: None });
                }
                let copy = writer::rebuild_header(&path)?;
                Ok(Repair { copy, ..self.blank(mode, Some(damage))? })
            }
            _ => self.blank(mode, None),
        }
    }

    /// The blanks keep their numbers, and arrive together with the report. That is of the `known`
    /// damage, if the lines have moved since it was found.
    fn blank(&self, mode: Mode, known: Option<Vec<Damage>>) -> Result<Repair> {
        let sender = Handle::repairer();
        let ((damage, report), copy) = self.revise(mode, |_, rows| {
            let mut revision = Revision::keeping(rows);
            let mut damage = Vec::new();
            for (row, entry) in rows.iter().zip(&mut revision.0) {
                if is_corrupt(row) {
                    entry.line = BLANK.into();
                    Damage::record(&mut damage, row);
                }
            }
            let damage = known.unwrap_or(damage);
            let report = (!damage.is_empty()).then(|| report(&damage));
            revision.0.extend(report.iter().map(|report| Entry {
                was: None,
                line: message::encode(sender.as_str(), Some(Timestamp::now()), report.as_bytes()),
            }));
            Ok((revision, (damage, report)))
        })?;
        if let (Some(report), Mode::Apply) = (report, mode) {
            let audience = self.visitors()?.into_iter().collect();
            bridge::announce(&self.resolve()?, &sender, report.as_bytes(), audience);
        }
        Ok(Repair { damage, copy })
    }
}

impl Damage {
    pub fn count_lines(damage: &[Self]) -> usize {
        damage.iter().map(|run| run.lines.clone().count()).sum()
    }

    /// `line 9` or `lines 9-11`.
    pub fn place(&self) -> String {
        match (self.lines.start(), self.lines.end()) {
            (first, last) if first == last => format!("line {first}"),
            (first, last) => format!("lines {first}-{last}"),
        }
    }

    fn record(damage: &mut Vec<Self>, row: &Row) {
        match damage.last_mut().filter(|run| run.lines.end() + 1 == row.in_file) {
            Some(run) => {
                run.lines = *run.lines.start()..=row.in_file;
                run.bytes.push(b'\n');
                run.bytes.extend(&row.line);
            }
            None => damage.push(Self { lines: row.in_file..=row.in_file, bytes: row.line.clone() }),
        }
    }
}

fn is_corrupt(row: &Row) -> bool {
    matches!(message::decode(0, &row.line), Line::Corrupt)
}

fn report(damage: &[Damage]) -> String {
    let count = Damage::count_lines(damage);
    let mut report = format!("[AUTO-REPAIR] Recovered {count} corrupt line(s) from chat file.");
    for run in damage {
        let (heading, text) = match str::from_utf8(&run.bytes) {
            Ok(_) => ("Recovered text", printable(&run.bytes)),
            Err(_) => {
                let hex = run.bytes.iter().take(MAX_REPORT).map(|byte| format!("{byte:02x}"));
                ("Unrecoverable", hex.collect())
            }
        };
        let _ = write!(report, "\n--- {heading} ({}) ---\n{text}", run.place());
    }
    report.truncate(report.floor_char_boundary(MAX_REPORT));
    report
}
