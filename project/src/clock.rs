//! Reads the wall clock, and formats times.

use muster_protocol::Time;
use std::time::SystemTime;

/// Returns the current time. This is the only place that reads the wall clock; pure code is passed the result.
pub fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Formats a time in UTC. `format` is as for C's `strftime`.
pub fn utc(time: Time, format: &str) -> String {
    jiff::Timestamp::from_millisecond(time.0).unwrap_or_default().strftime(format).to_string()
}

/// Reads a day such as `2027-01-31`, and returns its start in UTC.
pub fn parse_day(text: &str) -> Option<Time> {
    let day: jiff::civil::Date = text.parse().ok()?;
    Some(Time(day.to_zoned(jiff::tz::TimeZone::UTC).ok()?.timestamp().as_millisecond()))
}
