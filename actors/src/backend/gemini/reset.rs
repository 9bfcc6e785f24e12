//! When a usage limit ends. Only its dialog tells: `Access resets at 2:51 PM UTC.`

use jiff::civil::Time;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ToSpan};

/// The zones that American English has names for, in hours from UTC. Others are as `GMT+5:30`.
const NAMED_ZONES: &[(&[&str], i8)] = &[
    (&["UTC", "GMT"], 0),
    (&["ADT"], -3),
    (&["AST", "EDT"], -4),
    (&["EST", "CDT"], -5),
    (&["CST", "MDT"], -6),
    (&["MST", "PDT"], -7),
    (&["PST", "AKDT"], -8),
    (&["AKST", "HADT"], -9),
    (&["HST", "HAST"], -10),
];

/// The end of the stated minute, on its next occurrence.
pub fn parse(dialog: &str, now: Timestamp) -> Option<Timestamp> {
    let (stated, _) = dialog.split_once("Access resets at ")?.1.split_once('.')?;
    let [clock, half, zone] = stated.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let time = Time::strptime("%I:%M %p", format!("{clock} {half}")).ok()? + 1.minute();
    let today =
        now.to_zoned_datetime(TimeZone::fixed(offset(zone)?)).with().time(time).build().ok()?;
    Some(if today.timestamp() > now { today } else { today.tomorrow().ok()? }.timestamp())
}

fn offset(zone: &str) -> Option<Offset> {
    if let Some((_, hours)) = NAMED_ZONES.iter().find(|(names, _)| names.contains(&zone)) {
        return Offset::from_hours(*hours).ok();
    }
    let signed = zone.strip_prefix("GMT")?;
    let (hours, minutes) = signed.split_once(':').unwrap_or((signed, "0"));
    let (hours, minutes): (i8, u8) = (hours.parse().ok()?, minutes.parse().ok()?);
    let minutes = i32::from(hours) * 60 + i32::from(hours.signum()) * i32::from(minutes);
    Offset::from_seconds(minutes * 60).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_is_the_next_such_in_the_stated_zone() {
        let now = "2027-01-02T12:00:30Z".parse().unwrap();
        for (stated, expected) in [
            ("2:51 PM UTC", Some("2027-01-02T14:52:00Z")),
            ("12:00\u{202f}PM GMT", Some("2027-01-02T12:01:00Z")),
            ("11:59 PM PST", Some("2027-01-03T08:00:00Z")),
            ("9:00 AM GMT+5:30", Some("2027-01-03T03:31:00Z")),
            ("9:00 AM GMT-3:30", Some("2027-01-02T12:31:00Z")),
            ("9:00 AM XYZ", None),
        ] {
            let reset = parse(&format!("Limit. Access resets at {stated}. More"), now);
            assert_eq!(reset.map(|time| time.to_string()).as_deref(), expected, "{stated}");
        }
    }
}
