//! Status reports, OSC 7501: how an agent's CLI tells its terminal what it is doing.
//!
//! The emulator drops sequences that it does not know, so these are looked for beside it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::{memchr2, memmem};

/// A program asks with this whether reports are wanted, and the same bytes say yes.
pub(super) const PROBE: &[u8] = b"\x1b]7501;?\x1b\\";

const OPENING: &[u8] = b"\x1b]7501;";
const MAX_BODY: usize = 16 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// `idle`, `working`, `blocked`, `done` or `error`.
    pub state: String,
    pub kind: String,
    pub message: String,
}

pub(super) enum Sighting {
    Probe,
    /// `None` withdraws the last one.
    Report(Option<Report>),
}

#[derive(Default)]
pub(super) struct ReportScanner {
    /// The part of a sequence that earlier output ended with.
    held: Vec<u8>,
}

impl ReportScanner {
    /// Takes bytes up to the end of the next sequence, or part of one, and says how many.
    pub fn scan(&mut self, bytes: &[u8]) -> (usize, Option<Sighting>) {
        let Some(missing @ [_, ..]) = OPENING.get(self.held.len()..) else {
            return self.scan_body(bytes);
        };
        let common = missing.len().min(bytes.len());
        if bytes[..common] == missing[..common] {
            self.held.extend(&bytes[..common]);
            return (common, None);
        }
        self.held.clear();
        let is_cut_opening = |&start: &usize| OPENING.starts_with(&bytes[start..]);
        let cut = || (bytes.len().saturating_sub(OPENING.len())..bytes.len()).find(is_cut_opening);
        (memmem::find(bytes, OPENING).or_else(cut).unwrap_or(bytes.len()), None)
    }

    fn scan_body(&mut self, bytes: &[u8]) -> (usize, Option<Sighting>) {
        let end = memchr2(0x07, 0x1b, bytes);
        let body = &bytes[..end.unwrap_or(bytes.len())];
        self.held.extend(body.iter().take(MAX_BODY - self.held.len()));
        let sighting = end.and_then(|_| parse(&std::mem::take(&mut self.held)[OPENING.len()..]));
        (body.len(), sighting)
    }
}

fn parse(body: &[u8]) -> Option<Sighting> {
    if body == b"?" {
        return Some(Sighting::Probe);
    }
    let mut report = Report::default();
    for (key, value) in
        str::from_utf8(body).ok()?.split(':').filter_map(|pair| pair.split_once('='))
    {
        match key {
            "state" => report.state = value.into(),
            "kind" => report.kind = value.into(),
            "msg" => {
                let message = STANDARD.decode(value).unwrap_or_default();
                report.message = nbs_store::text::printable(&message).into();
            }
            // It is about a subagent or a background shell.
            "id" => return None,
            _ => {}
        }
    }
    Some(Sighting::Report(Some(report).filter(|report| report.state != "clear")))
}
