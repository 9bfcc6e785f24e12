//! The local time, found quickly.

use std::path::Path;
use std::{env, fs};

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

/// Like [`ZonedDateTime::now`], whose first call lists the whole time zone database and so takes
/// as long as all the rest of a send. Only a `TZ` that names no zone file goes that way here.
pub(crate) fn now() -> ZonedDateTime {
    let name = env::var("TZ").unwrap_or_else(|_| "/etc/localtime".to_owned());
    let file = fs::read(Path::new("/usr/share/zoneinfo").join(name.trim_start_matches(':')));
    let zone = file.ok().and_then(|data| TimeZone::tzif(&name, &data).ok());
    Timestamp::now().to_zoned_datetime(zone.unwrap_or_else(TimeZone::system))
}
