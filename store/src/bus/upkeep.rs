//! How full a bus is, and keeping it from growing without bound.

use std::fs;
use std::time::Duration;

use super::event::{self, Name};
use super::{Bus, Event, PROCESSED, Result, TEMP_PREFIX, event_names};
use crate::file;

/// Tidying spares this many of the newest events that are news, whoever has been told of them.
pub const NEWS_KEPT: usize = 1000;
/// Tidying spares all that is younger, so that one who is told of an event has time to read it.
const TIDY_AFTER: Duration = Duration::from_hours(1);

/// A number of event files and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub events: usize,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pruned {
    pub removed: Tally,
    pub kept: Tally,
}

impl Bus {
    /// What is in `processed/`.
    pub fn processed(&self) -> Result<Tally> {
        Ok(self.prune(u64::MAX)?.unwrap_or_default().kept)
    }

    /// Removes the oldest processed events until the rest fit in `max_bytes`. Gives nothing if
    /// there is no `processed/`.
    pub fn prune(&self, max_bytes: u64) -> Result<Option<Pruned>> {
        self.must_exist()?;
        let processed = self.dir.join(PROCESSED);
        let mut pruned = Pruned::default();
        for name in event_names(&processed)?.iter().rev() {
            let path = processed.join(&name.text);
            // Another pruner may have been there first.
            let Ok(bytes) = fs::metadata(&path).map(|metadata| metadata.len()) else { continue };
            let tally = if pruned.removed.events == 0 && pruned.kept.bytes + bytes <= max_bytes {
                &mut pruned.kept
            } else {
                file::remove(&path)?;
                &mut pruned.removed
            };
            *tally = Tally { events: tally.events + 1, bytes: tally.bytes + bytes };
        }
        Ok(processed.is_dir().then_some(pruned))
    }

    /// Removes what killed publishers left, acknowledges old events, and prunes `processed/` to
    /// the configured size. News stays pending while `is_awaited` says so.
    pub fn tidy(&self, is_awaited: impl Fn(&Event) -> bool) -> Result<()> {
        let config = self.config()?;
        let is_old = |name: &Name| event::age(name.micros) > TIDY_AFTER;
        for text in file::names_in(&self.dir)? {
            if text.strip_prefix(TEMP_PREFIX).and_then(Name::parse).is_some_and(|n| is_old(&n)) {
                file::remove(&self.dir.join(text))?;
            }
        }

        let (echoes, mut news): (Vec<_>, Vec<_>) =
            event_names(&self.dir)?.into_iter().partition(Name::is_from_bridge);
        self.ack_each(echoes.iter().filter(|name| is_old(name)).map(|name| &*name.text))?;

        news.truncate(news.len().saturating_sub(NEWS_KEPT));
        let surplus = self.read_events(|name| is_old(name) && news.binary_search(name).is_ok())?;
        let spent = surplus.events.iter().filter(|event| !is_awaited(event));
        self.ack_each(spent.map(|event| &*event.name))?;

        self.prune(config.retention_max_bytes).map(drop)
    }
}
