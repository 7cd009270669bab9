//! Formats numbers and times for display.

use crate::http::site::request::WebRequest;
use maud::{Markup, html};
use muster_project::utc;
use muster_protocol::Time;
use muster_protocol::text::counted;

/// Formats a count with thousands separators, as in `1,234,567`.
pub(crate) fn format_count(count: impl TryInto<u64>) -> String {
    let digits = count.try_into().unwrap_or(0).to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// Formats an amount, with decimals only if it is below 100 and not whole.
pub(crate) fn format_amount(amount: f64) -> String {
    match amount {
        100.0.. => format_count(amount.round() as u64),
        _ if amount.fract() == 0.0 => format!("{:.0}", amount.abs()),
        ..0.01 => format!("{amount:.4}"),
        _ => format!("{amount:.2}"),
    }
}

/// Formats a number compactly, as in `1.5k`.
pub(super) fn format_compact(number: f64) -> String {
    let (scale, suffix) =
        [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|&(scale, _)| number >= scale).unwrap_or((1.0, ""));
    format!("{}{suffix}", (number / scale * 1e6).round() / 1e6)
}

pub(crate) fn format_flops(flops: f64) -> String {
    let (scale, prefix) =
        [(1e15, "P"), (1e12, "T"), (1e9, "G")].into_iter().find(|&(scale, _)| flops >= scale).unwrap_or((1e6, "M"));
    format!("{:.1} {prefix}FLOPS", flops / scale)
}

pub(crate) fn percent(part: u64, whole: u64) -> String {
    if whole == 0 { "–".into() } else { format!("{:.1}%", 100.0 * part as f64 / whole as f64) }
}

pub(crate) fn date(time: Time) -> Markup {
    html! { time datetime=(utc(time, "%F")) { (utc(time, "%-d %b %Y")) } }
}

/// Renders a time relative to now, or as a date if it is more than 30 days away.
pub(crate) fn relative_time(web: &WebRequest, time: Time) -> Markup {
    let seconds = web.now.since(time).max(time.since(web.now)).as_secs();
    let unit = [(86_400, "day"), (3600, "hour"), (60, "minute")].into_iter().find(|&(length, _)| seconds >= length);
    let text = match unit.map(|(length, name)| counted(seconds / length, name)) {
        _ if seconds > 30 * 86_400 => utc(time, "%-d %b %Y"),
        None => "just now".into(),
        Some(span) if time > web.now => format!("in {span}"),
        Some(span) => format!("{span} ago"),
    };
    html! { time datetime=(utc(time, "%FT%TZ")) title=(utc(time, "%F %T UTC")) { (text) } }
}

pub(crate) fn optional_relative_time(web: &WebRequest, time: Option<Time>) -> Markup {
    time.map(|time| relative_time(web, time)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_show_what_matters_of_them() {
        assert_eq!(
            [0.0, -0.0, 0.0004, 1.256, 12.0, 999.6, 1234567.0].map(format_amount),
            ["0", "0", "0.0004", "1.26", "12", "1,000", "1,234,567"]
        );
        assert_eq!([0.05, 250.0, 2500.0, 4e6].map(format_compact), ["0.05", "250", "2.5k", "4M"]);
    }
}
