//! Times, sizes, spans and version numbers, and how people write them.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

/// A moment, in milliseconds of Unix time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Time(pub i64);

impl Time {
    pub const NEVER: Time = Time(i64::MAX);

    pub const fn from_unix_seconds(seconds: i64) -> Time {
        Time(seconds.saturating_mul(1000))
    }

    pub fn unix_seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    /// Returns the time since `earlier`, or zero if `earlier` is in fact later, as it can be after a clock is set back.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, duration: Duration) -> Time {
        Time(self.0.saturating_sub(duration.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

/// An app version's number: `1.05` is 105.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VersionNumber(pub u32);

impl FromStr for VersionNumber {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = match text.split_once('.') {
            // BOINC reads a bare 2 as 0.02, which is never what was meant.
            None => text.parse::<u32>().ok().filter(|&number| number >= 100),
            Some((major, minor)) => match (major.parse::<u16>(), minor.parse::<u8>()) {
                (Ok(major), Ok(minor @ 0..100)) => Some(100 * u32::from(major) + u32::from(minor)),
                _ => None,
            },
        };
        number
            .filter(|number| (1..10_000_000).contains(number))
            .map(VersionNumber)
            .ok_or_else(|| format!("{text:?} is not a version; write MAJOR.MINOR with a minor below 100, such as 1.00"))
    }
}

impl fmt::Display for VersionNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}", self.0 / 100, self.0 % 100)
    }
}

/// Formats a client version, which is encoded as 10000 × major + 100 × minor + release.
pub fn client_version_text(version: u32) -> String {
    format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100)
}

/// Reads `8.0.2`, or BOINC's `80002`, of which `800` is an older spelling for 8.0.0.
pub fn parse_client_version(text: &str) -> Result<u32, String> {
    let parts: Option<Vec<u32>> = text.split('.').map(|part| part.parse().ok()).collect();
    match parts.as_deref() {
        Some(&[short @ ..10_000]) => Ok(100 * short),
        Some(&[whole @ ..1_000_000]) => Ok(whole),
        Some(&[major @ ..100, minor @ ..100]) => Ok(10_000 * major + 100 * minor),
        Some(&[major @ ..100, minor @ ..100, release @ ..100]) => Ok(10_000 * major + 100 * minor + release),
        _ => Err(format!("{text:?} is not a client version; write one such as 7.20.5")),
    }
}

const MAX_SIZE_BYTES: u128 = 1 << 50;
const MAX_DURATION_SECONDS: u128 = 365 * 86_400;

/// Reads `1.5G`, `200 MB` and the like. A bare number is refused: some mean bytes by it, others megabytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) = split_unit(text);
    let factor: u128 = match unit.to_ascii_lowercase().as_str() {
        "b" => 1,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        "t" | "tib" => 1 << 40,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        _ => return Err(format!("{text:?} needs a number and a unit (B, K, M, G, T, or KB to TB), such as 500M")),
    };
    scaled(number, factor)
        .map(|(numerator, denominator)| numerator / denominator)
        .filter(|bytes| (1..=MAX_SIZE_BYTES).contains(bytes))
        .and_then(|bytes| bytes.try_into().ok())
        .ok_or_else(|| format!("{text:?} is not a size from 1B to 1024T"))
}

/// Reads `90s`, `1.5h`, `7d`, `H:MM:SS` or `D-H:MM:SS`, rounded up to whole seconds. A bare number is minutes, as in Slurm.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = if text.contains(':') {
        clock_seconds(text)
    } else {
        let (number, unit) = split_unit(text);
        let factor = match unit {
            "s" => Some(1),
            "m" | "" => Some(60),
            "h" => Some(3600),
            "d" => Some(86_400),
            _ => None,
        };
        factor.and_then(|factor| scaled(number, factor)).map(|(numerator, denominator)| numerator.div_ceil(denominator))
    };
    seconds
        .filter(|seconds| (1..=MAX_DURATION_SECONDS).contains(seconds))
        .and_then(|seconds| seconds.try_into().ok())
        .map(Duration::from_secs)
        .ok_or_else(|| format!("{text:?} is not a time from 1s to 365d; write it as 90s, 30m, 1.5h, 7d or H:MM:SS"))
}

fn clock_seconds(text: &str) -> Option<u128> {
    if let Some((days, clock)) = text.split_once('-').filter(|(_, clock)| !clock.contains('-')) {
        return Some(86_400 * u128::from(days.parse::<u32>().ok()?) + clock_seconds(clock)?);
    }
    let parts = text.split(':').map(|part| part.parse::<u32>().ok().map(u128::from)).collect::<Option<Vec<_>>>()?;
    match parts[..] {
        [hours, minutes @ 0..60, seconds @ 0..60] => Some(3600 * hours + 60 * minutes + seconds),
        _ => None,
    }
}

fn split_unit(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    (number, unit.trim_start())
}

/// `number × factor` as an exact fraction, because binary floats would round `4.35KB` down to 4349.
fn scaled(number: &str, factor: u128) -> Option<(u128, u128)> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    Some((digits.checked_mul(factor)?, 10u128.checked_pow(fraction.len().try_into().ok()?)?))
}

/// A byte count as people read it: `1.5 GiB`.
pub fn size_text(bytes: u64) -> String {
    match [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
        None => format!("{bytes} B"),
    }
}

/// A number of seconds as people read it: `2.5 h`.
pub fn duration_text(seconds: f64) -> String {
    match [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")].into_iter().find(|(length, _)| seconds >= 2.0 * length) {
        Some((length, unit)) => format!("{:.1} {unit}", seconds / length),
        None => format!("{seconds:.0} s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_exact_and_need_a_unit() {
        assert_eq!(parse_size("1.5G"), Ok(3 << 29));
        assert_eq!(parse_size("4.35 kb"), Ok(4350));
        assert!(parse_size("4096").unwrap_err().contains("unit"));
        for bad in ["0B", "G", "-1G", "1.2.3G", "1025T", "1e999G"] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn spans_round_up_and_default_to_minutes() {
        for (text, seconds) in [("90", 5400), ("0.5s", 1), ("1.5h", 5400), ("7d", 604_800), ("30:00:05", 108_005)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for bad in ["0", "366d", "1:60:00", "1:30", "soon", ""] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn version_numbers_count_the_minor_as_a_whole_number() {
        for (text, number) in [("1.00", 100), ("1.5", 105), ("1.05", 105), ("203", 203)] {
            assert_eq!(text.parse(), Ok(VersionNumber(number)));
        }
        assert_eq!(VersionNumber(105).to_string(), "1.05");
        assert!("2".parse::<VersionNumber>().is_err());
        assert!("1.2.3".parse::<VersionNumber>().is_err());
        assert!("1.100".parse::<VersionNumber>().is_err());
    }
}
