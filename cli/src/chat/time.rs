//! The ways to write a time on the command line.

use anyhow::{Result, anyhow};
use clap::Args;
use jiff::civil::DateTime;
use jiff::{Span, Timestamp, ZonedDateTime};
use nbs_store::chat::Period;

#[derive(Args)]
pub struct Bounds {
    /// Only from this time on: an age such as 1h30m, a date, a time, or epoch seconds
    #[arg(long, value_name = "TIME", value_parser = parse)]
    after: Option<Timestamp>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = parse)]
    before: Option<Timestamp>,
}

impl From<Bounds> for Period {
    fn from(Bounds { after, before }: Bounds) -> Self {
        Self { after, before }
    }
}

pub fn parse(text: &str) -> Result<Timestamp> {
    parse_at(text, &ZonedDateTime::now()).ok_or_else(|| {
        anyhow!(
            "not a time\nhelp: write an age (`90s`, `1h30m`, `2d`), a local time (`2026-05-04`, \
             `2026-05-04T09:30`), a time with `Z` or an offset, or seconds since the epoch"
        )
    })
}

fn parse_at(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        // A short number is more likely an age without its unit than a day in 1970.
        return Timestamp::from_second(text.parse().ok().filter(|_| text.len() >= 10)?).ok();
    }
    if let Ok(instant) = text.parse() {
        return Some(instant);
    }
    let zoned = match text.parse::<DateTime>() {
        Ok(local) => local.to_zoned_datetime(now.time_zone().clone()),
        Err(_) => now.checked_sub(text.parse::<Span>().ok()?.abs()),
    };
    Some(zoned.ok()?.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings() -> Result<()> {
        let now = "2026-05-04T12:00:00+02:00[+02:00]".parse()?;
        for (text, expected) in [
            ("90s", "2026-05-04T09:58:30Z"),
            ("5m", "2026-05-04T09:55:00Z"),
            ("1h30m", "2026-05-04T08:30:00Z"),
            ("2d ago", "2026-05-02T10:00:00Z"),
            ("1777887000", "2026-05-04T09:30:00Z"),
            ("2026-05-04", "2026-05-03T22:00:00Z"),
            ("2026-05-04T09:30:00", "2026-05-04T07:30:00Z"),
            ("2026-05-04 09:30", "2026-05-04T07:30:00Z"),
            ("2026-05-04T09:30:00Z", "2026-05-04T09:30:00Z"),
            ("2026-05-04T09:30:00+0100", "2026-05-04T08:30:00Z"),
        ] {
            assert_eq!(parse_at(text, &now), Some(expected.parse()?), "{text}");
        }
        for text in ["", "30", "soon", "2026-13-01", "99999999999999999999"] {
            assert_eq!(parse_at(text, &now), None, "{text}");
        }
        Ok(())
    }
}
