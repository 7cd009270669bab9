//! The project at a glance, over the last hour, day or month.

use crate::http::site::activity::Activity;
use crate::http::site::batch_view::failure_report;
use crate::http::site::request::WebRequest;
use crate::http::site::response::{self, PageResult};
use crate::http::site::view::chart::{ChartStyle, Period, Series, chart};
use crate::http::site::view::format::format_count;
use crate::http::site::view::message::message;
use crate::http::site::view::{choice_tabs, key_figures, link};
use maud::html;
use muster_db::{Backlog, Measure};
use muster_project::operations::{Stalls, held, stored_failures};
use muster_project::scheduling::DEVICE_KINDS;
use muster_project::storage::storage_warnings;
use std::cmp::Reverse;

const PERIODS: [(&str, &str, Period); 3] =
    [("hour", "Last hour", Period::HOUR), ("day", "Last day", Period::DAY), ("month", "Last month", Period::MONTH)];
/// How many refusal reasons get their own series. With one more for all other reasons, they use every chart colour.
const REASONS_SHOWN: usize = 5;

pub(crate) async fn page(web: WebRequest) -> PageResult {
    let (period, periods) = choice_tabs(&web, "period", &PERIODS);
    let mut session = web.read().await?;
    let activity = Activity::read(&mut session, period, web.now).await?;
    let backlog = Backlog::of_all(&session.backlogs().await?);
    let failures = session.failures_by_cause(None, stored_failures::MAX_CAUSES).await?;
    let apps = session.apps().await?;
    drop(session);
    let stalls = Stalls::find(web.project(), None).await?;

    let each = |named: [(&str, Measure); 3]| named.map(|(name, measure)| activity.series(name, measure));
    let flow = each([("Sent", Measure::Sent), ("Returned", Measure::Returned), ("Validated", Measure::Valid)]);
    let errors = each([("Error", Measure::Failed), ("Invalid", Measure::Invalid), ("Timed out", Measure::TimedOut)]);
    let levels =
        [("Unsent", Measure::Unsent, backlog.unsent), ("In progress", Measure::InProgress, backlog.in_progress)];
    let queue = levels.map(|(name, measure, current)| {
        let mut series = activity.series(name, measure);
        if let Some(last) = series.values.last_mut() {
            *last = last.max(current as f64);
        }
        series
    });
    let mut fleet = Vec::from(
        DEVICE_KINDS.map(|(kind, name)| activity.series_where(name, Measure::Hosts, |subject| subject == kind)),
    );
    fleet.retain(|series| series.values.iter().any(|&hosts| hosts > 0.0));
    let draw = |title: &str, style, series: &[Series]| {
        chart(&title.replace("{}", period.unit()), style, period, web.now, series)
    };
    let storage_warnings = storage_warnings(web.project()).await?;
    let body = html! {
        @for warning in &storage_warnings { p.note.bad { (message(warning)) } }
        @for disk in web.project().full_disks() { p.note.bad { "The disk of " (disk.display()) " is full." } }
        @for line in apps.values().filter_map(held::describe) { p.note.bad { (message(&line)) } }
        @for (failure, count) in &failures { p.note.busy { (message(&stored_failures::describe(failure, *count))) } }
        @for version in &stalls.versions {
            div.note.bad { p { (message(&version.reason)) } @if let Some(example) = &version.example { (failure_report(example)) } }
        }
        @for stalled in &stalls.batches {
            div.note.bad[stalled.paused].busy[!stalled.paused] {
                p { (link(&web, format_args!("admin/batches/{}", stalled.batch), format!("Batch {} of {}", stalled.batch, stalled.app))) }
                @for reason in &stalled.reasons { p { (message(reason)) } }
                @if let Some(example) = &stalled.example { (failure_report(example)) }
            }
        }
        (periods)
        (key_figures([
            ("sent", format_count(activity.total(Measure::Sent))),
            ("returned", format_count(activity.total(Measure::Returned))),
            ("validated", format_count(activity.total(Measure::Valid))),
            ("failed", format_count(Measure::ERRORS.map(|measure| activity.total(measure)).iter().sum::<u64>())),
            ("unsent now", format_count(backlog.unsent)),
            ("in progress now", format_count(backlog.in_progress)),
        ]))
        div.columns {
            (draw("Instances each {}", ChartStyle::Lines, &flow))
            (draw("Queue depth, at its highest each {}", ChartStyle::Lines, &queue))
            (draw("Failures each {}", ChartStyle::StackedBars, &errors))
            (draw("Why requests got no work, each {}", ChartStyle::StackedBars, &refusals(&activity)))
        }
        (draw("Hosts that connected each {}, by device", ChartStyle::Lines, &fleet))
    };
    response::page("Dashboard", body)
}

fn refusals(activity: &Activity) -> Vec<Series> {
    let mut reasons = Vec::from_iter(activity.by_subject(Measure::Refused));
    reasons.sort_by_key(|&(_, count)| Reverse(count));
    let (commonest, rest) = reasons.split_at(reasons.len().min(REASONS_SHOWN));
    let mut series = Vec::new();
    for &(reason, _) in commonest {
        series.push(activity.series_where(reason, Measure::Refused, |subject| subject == reason));
    }
    if !rest.is_empty() {
        let is_rare = |subject: &str| rest.iter().any(|&(reason, _)| reason == subject);
        series.push(activity.series_where("other reasons", Measure::Refused, is_rare));
    }
    series
}
