//! When the next oracle is due. It does no I/O and reads no clock.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::spec::OracleSpec;
use crate::team::record::OracleRecord;

/// After a pause, a quiet night or a laptop's sleep all are overdue, and start this far apart.
const SPACING: Duration = Duration::from_mins(5);

/// Only an oracle for which something has happened is ever due.
pub fn next<'a>(
    oracles: &'a [OracleSpec],
    records: &BTreeMap<String, OracleRecord>,
    team_started: Timestamp,
) -> Option<(&'a str, Timestamp)> {
    let latest = records.values().filter_map(|record| record.last_run).max();
    let due = oracles.iter().filter_map(|oracle| {
        let (name, every) = (oracle.agent.name.as_str(), oracle.every?);
        let record = records.get(name).filter(|record| record.has_news)?;
        let own =
            record.last_run.map(|last| last + every).max(Some(team_started + oracle.first))?;
        let spaced = latest.map(|latest| latest + SPACING.min(every));
        Some((spaced.map_or(own, |spaced| spaced.max(own)), own, name))
    });
    // Of those that wait for the spacing, the one that has been due longest goes first.
    due.min().map(|(at, _, name)| (name, at))
}
