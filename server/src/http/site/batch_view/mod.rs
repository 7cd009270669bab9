//! The parts of a batch's pages that admins and submitters share.

mod cancel;
mod report;
mod usage;

pub(super) use cancel::{cancel, cancel_form};
pub(super) use report::{BatchReport, failure_report};

use super::request::WebRequest;
use super::response::PageResult;
use super::view::format::{format_count, relative_time};
use super::view::list::{FETCH_LIMIT, number, paginate, table, text};
use super::view::{Tone, badge, cells, link};
use maud::{Markup, html};
use muster_db::Batch;
use muster_project::operations::BatchSummary;
use muster_protocol::{BatchId, SubmitterId};

/// Renders a page of batches, newest first: a submitter's own for the portal, or else all for the admin.
pub(super) async fn batch_table(web: &WebRequest, owner: Option<SubmitterId>, if_empty: &str) -> PageResult<Markup> {
    let before = web.query.parsed("after").unwrap_or(BatchId(i64::MAX));
    let mut batches = web.read().await?.batches_before(owner, before, FETCH_LIMIT).await?;
    let pager = paginate(web, &mut batches, |batch| batch.id);
    let section = if owner.is_some() { "portal" } else { "admin" };
    let rows = batches.iter().map(|batch| {
        let name = html! {
            (link(web, format_args!("{section}/batches/{}", batch.id), format!("{} · {}", batch.id, batch.app)))
            @if let Some(name) = &batch.name { small { bdi { (name) } } }
        };
        let ended =
            html! { (progress(batch)) small { (format_count(batch.validated)) " of " (format_count(batch.jobs)) " validated" } };
        let submitted = html! { (relative_time(web, batch.created_at)) @if owner.is_none() { small { "by " (batch.submitter) } } };
        cells![name, batch_badge(&batch.into()), ended, format_count(batch.failed), submitted]
    });
    let columns = [text("Batch"), text("State"), text("Progress"), number("Failed").minor(), text("Submitted").minor()];
    Ok(html! { (table(columns, rows, if_empty)) (pager) })
}

pub(super) fn title(batch: &Batch) -> String {
    let name = batch.name.as_ref().map_or(String::new(), |name| format!(" · {name}"));
    format!("Batch {}{name}", batch.id)
}

fn progress(batch: &Batch) -> Markup {
    html! { progress value=(batch.ended()) max=(batch.jobs.max(1)) aria-label="Tasks that have ended" {} }
}

fn batch_badge(summary: &BatchSummary) -> Markup {
    state_badge(&summary.status.replace('_', " "))
}

/// Renders the state of a batch or a task.
pub(super) fn state_badge(state: &str) -> Markup {
    let tone = match state {
        "running" | "unfinished" => Tone::Busy,
        "done" | "validated" => Tone::Good,
        "failed" => Tone::Bad,
        _ => Tone::Plain,
    };
    badge(tone, state)
}
