//! The names of a log's archives.
//!
//! A full log sheds entries into `<stem>-<stamp>-archive.md`. The original `nbs-chat-init` retires
//! a whole log as `<stem>-archive-<stamp>.md`.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::Result;
use crate::file;

const STAMP: &str = "%Y%m%d-%H%M%S";
const ENDING_LENGTH: usize = "-20260504-093000-archive".len();

pub(super) struct Archive {
    pub path: PathBuf,
    time: DateTime,
}

/// Newest first.
pub(super) fn all_of(log: &Path) -> Result<Vec<Archive>> {
    let archive = |path: PathBuf| {
        let time = split(stem_of(&path)).filter(|(stem, _)| *stem == stem_of(log))?.1;
        Some(Archive { path, time })
    };
    let mut archives: Vec<_> = markdown_beside(log)?.filter_map(archive).collect();
    archives.sort_by_key(|archive| Reverse((archive.time, archive.path.clone())));
    Ok(archives)
}

/// A log, the other logs in its directory, and the archives of all of them.
pub(super) fn family_of(log: &Path) -> Result<Vec<PathBuf>> {
    let is_kin = |stem: &str| stem == stem_of(log) || stem.ends_with("-log");
    let others = markdown_beside(log)?.filter(|path| is_kin(live_stem_of(path)));
    Ok(others.filter(|path| path.file_name() != log.file_name()).chain([log.into()]).collect())
}

/// Stamps run ahead of the clock where that keeps them distinct and in order.
pub(super) fn path_after(newest: Option<&Archive>, log: &Path, now: Timestamp) -> PathBuf {
    let now = TimeZone::UTC.to_datetime(now);
    let time = newest.map_or(now, |newest| now.max(newest.time.saturating_add(1.second())));
    log.with_file_name(format!("{}-{}-archive.md", stem_of(log), time.strftime(STAMP)))
}

/// The stem of a file or, if it is an archive, of the file that it came from.
pub(super) fn live_stem_of(path: &Path) -> &str {
    split(stem_of(path)).map_or(stem_of(path), |(stem, _)| stem)
}

fn split(stem: &str) -> Option<(&str, DateTime)> {
    let (live, ending) = stem.split_at_checked(stem.len().checked_sub(ENDING_LENGTH)?)?;
    let stamp = ending.strip_suffix("-archive").or(ending.strip_prefix("-archive"))?;
    Some((live, DateTime::strptime(STAMP, stamp.strip_prefix('-')?).ok()?))
}

fn stem_of(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

fn markdown_beside(log: &Path) -> Result<impl Iterator<Item = PathBuf>> {
    let names = file::names_in(file::directory_of(log))?.into_iter();
    Ok(names.filter(|name| name.ends_with(".md")).map(|name| log.with_file_name(name)))
}
