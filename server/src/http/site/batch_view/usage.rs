//! Renders what a batch's validated tasks used, with a histogram of their run times.

use crate::http::site::view::format::format_count;
use crate::http::site::view::message::label_of;
use crate::http::site::view::{cells, definition_list};
use maud::{Markup, html};
use muster_project::operations::{BatchUsage, Bucket, Spread, SuggestedLimits, run_time_text};
use muster_protocol::units::size_text;

/// The width of the longest bar, in the units of its drawing.
const FULL_WIDTH: f64 = 100.0;
/// A bucket that has any task at all gets a bar that can be seen.
const MIN_WIDTH: f64 = 0.6;

pub(super) fn render(usage: &BatchUsage, validated: u64) -> Markup {
    let spread = |spread: &Spread, text: fn(f64) -> String| {
        format!("median {}, highest {}", text(spread.median), text(spread.max))
    };
    let SuggestedLimits { time_limit, memory, max_output } = &usage.suggested;
    let limits = [("time_limit", Some(time_limit)), ("memory", memory.as_ref()), ("max_output", max_output.as_ref())];
    let limits = limits.iter().filter_map(|&(field, value)| Some(format!("{} {}", label_of(field), value?)));
    let facts = cells![
        spread(&usage.run_seconds, run_time_text),
        usage.peak_memory.as_ref().map(|memory| spread(memory, |bytes| size_text(bytes as u64))).unwrap_or_default(),
        Vec::from_iter(limits).join(" · "),
    ];
    html! {
        h2 { "Run times" }
        div.card {
            (histogram(&usage.run_seconds.buckets))
            (definition_list(["Run time", "Peak memory", "Suitable limits"], facts))
            @if usage.tasks < validated {
                p.soft { "These figures are from a sample of " (format_count(usage.tasks)) " validated tasks." }
            }
        }
    }
}

/// Renders a table with a bar in each row, so that it reads as well with a screen reader as on a phone.
fn histogram(buckets: &[Bucket]) -> Markup {
    let highest = buckets.iter().map(|bucket| bucket.count).max().unwrap_or(1);
    html! {
        table.histogram {
            thead { tr { th.number scope="col" { "Seconds" } th.number scope="col" { "Tasks" } td {} } }
            tbody { @for Bucket { from, to, count } in buckets {
                @let width = (FULL_WIDTH * *count as f64 / highest as f64).max(MIN_WIDTH);
                tr {
                    th.number scope="row" { (from) " – " (to) }
                    td.number { (format_count(*count)) }
                    td { @if *count > 0 {
                        svg viewBox={ "0 0 " (FULL_WIDTH) " 1" } preserveAspectRatio="none" aria-hidden="true" {
                            rect.bars.c0 width=(format!("{width:.1}")) height="1" {}
                        }
                    } }
                }
            } }
        }
    }
}
