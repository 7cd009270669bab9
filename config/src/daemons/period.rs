//! Parses the `<period>` of a periodic task.

use super::{Daemon, DaemonAction};
use crate::number::parse_number;
use crate::{ConfigElement, Diagnostics};
use std::time::Duration;

const DAY_SECONDS: f64 = 86_400.0;
/// BOINC looks for due periodic tasks this often, so a period of 0 means this interval.
const CRON_INTERVAL: Duration = Duration::from_secs(300);
const MONTH: &str = "months";
/// The units and their lengths in seconds. A unit may be abbreviated, and the first match wins.
const UNITS: [(&str, f64); 10] = [
    ("minutes", 60.0),
    ("mins", 60.0),
    ("seconds", 1.0),
    ("secs", 1.0),
    ("hours", 3600.0),
    ("hrs", 3600.0),
    ("days", DAY_SECONDS),
    ("weeks", 7.0 * DAY_SECONDS),
    ("wks", 7.0 * DAY_SECONDS),
    (MONTH, 30.0 * DAY_SECONDS),
];

/// Reads a period. A missing or invalid period is replaced by one day. It is an error if muster would run the periodic
/// task, and a warning otherwise.
pub(super) fn read(period: Option<&ConfigElement>, task: &Daemon, diagnostics: &mut Diagnostics) -> Duration {
    let (line, text) = period.map_or((task.line, ""), |period| (period.line, period.text()));
    let Some((span, unit)) = parse(text) else {
        let problem = if period.is_some() {
            format!("<period> cannot be {text:?}")
        } else {
            "this <task> has no <period>".into()
        };
        let report = if task.action() == DaemonAction::Run { Diagnostics::error } else { Diagnostics::warning };
        report(diagnostics, line, problem, "write a number and a unit, such as <period>6 hours</period>");
        return Duration::from_secs_f64(DAY_SECONDS);
    };
    if unit == MONTH && !task.disabled {
        let problem = "muster reads a month as 30 days, but BOINC reads it as one minute";
        diagnostics.warning(line, problem, "write it in days");
    }
    if span.is_zero() { CRON_INTERVAL } else { span }
}

fn parse(text: &str) -> Option<(Duration, &'static str)> {
    let text = text.to_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let (unit, seconds) = UNITS.into_iter().find(|(name, _)| name.starts_with(&text[number.len()..]))?;
    let seconds = parse_number(number.trim())? * seconds;
    (seconds == 0.0 || (1.0..=36_500.0 * DAY_SECONDS).contains(&seconds))
        .then(|| (Duration::from_secs_f64(seconds), unit))
}
