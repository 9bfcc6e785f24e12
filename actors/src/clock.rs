//! The time, for waits of minutes and hours. A test build can put it forward.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;

static SECONDS_AHEAD: AtomicU64 = AtomicU64::new(0);

pub fn now() -> Instant {
    Instant::now() + lead()
}

pub fn wall() -> Timestamp {
    Timestamp::now() + lead()
}

pub fn instant_of(time: Timestamp) -> Instant {
    now() + Duration::try_from(time.duration_since(wall())).unwrap_or_default()
}

/// When a timer must fire for [`now`] to have reached this.
pub fn for_timer(at: Instant) -> Instant {
    at.checked_sub(lead()).unwrap_or_else(Instant::now)
}

#[cfg(debug_assertions)]
pub fn put_forward(by: Duration) {
    SECONDS_AHEAD.fetch_add(by.as_secs(), Ordering::Relaxed);
}

fn lead() -> Duration {
    Duration::from_secs(SECONDS_AHEAD.load(Ordering::Relaxed))
}
