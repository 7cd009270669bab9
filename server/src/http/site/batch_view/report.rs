//! Renders how a batch is going: its counts, what it waits for, its failures and its run times.

use super::{batch_badge, progress, usage};
use crate::http::site::request::WebRequest;
use crate::http::site::response::PageResult;
use crate::http::site::view::format::{format_count, percent, relative_time};
use crate::http::site::view::message::{message, with_buttons};
use crate::http::site::view::{cells, definition_list, key_figures};
use maud::{Markup, html};
use muster_db::{Batch, Submitter};
use muster_project::operations::{self, BatchDetails};
use muster_protocol::units::{duration_text, size_text};
use std::fmt::Display;

/// What comes before each line of a program's stderr in the text of a failure.
const STDERR_PREFIX: &str = "  | ";

pub(crate) struct BatchReport<'a> {
    batch: &'a Batch,
    pub(crate) details: BatchDetails,
    /// What the batch waits for, if it has no obstacle.
    ordinary_reasons: Vec<String>,
}

impl BatchReport<'_> {
    /// Reads the report as `viewer` may see it, who for an admin is the built-in submitter.
    pub(crate) async fn read<'a>(
        web: &WebRequest,
        viewer: &Submitter,
        batch: &'a Batch,
    ) -> PageResult<BatchReport<'a>> {
        let project = web.project();
        let mut details = operations::batch_details(project, batch).await?;
        // Stored failures quote errors from the file store and the project's scripts, which may contain private paths.
        for obstacle in details.obstacles.iter_mut().filter(|_| viewer.id != Submitter::PROJECT) {
            *obstacle = with_buttons(&project.without_private_paths(obstacle));
        }
        let mut ordinary_reasons = Vec::new();
        if details.summary.state == "running" && details.obstacles.is_empty() {
            ordinary_reasons = operations::explain_batch(project, viewer, batch).await?.reasons;
        }
        Ok(BatchReport { batch, details, ordinary_reasons })
    }

    pub(crate) fn is_running(&self) -> bool {
        self.details.summary.state == "running"
    }

    /// Renders the counts, the obstacles, and a card of facts that ends with `actions`.
    pub(crate) fn overview(&self, web: &WebRequest, actions: Markup) -> Markup {
        let BatchReport { batch, details, .. } = self;
        let counts = [
            ("tasks", batch.jobs),
            ("validated", batch.validated),
            ("failed", batch.failed),
            ("cancelled", batch.cancelled_jobs),
            ("instances unsent", batch.unsent),
            ("in progress", batch.in_progress),
        ];
        let of_stage = [("waiting", batch.waiting), ("held", batch.held)].into_iter().filter(|&(_, count)| count > 0);
        let time_left = details.seconds_left.filter(|_| self.is_running() && details.obstacles.is_empty());
        let names = ["State", "Ended", "Time left", "Application", "Submitter", "Urgency", "Submitted", "Files"];
        let facts = cells![
            html! { (batch_badge(&details.summary)) @for reason in &self.ordinary_reasons { " " (message(reason)) } },
            html! { (percent(batch.ended(), batch.jobs)) (progress(batch)) },
            time_left.map(|left| format!("about {}, at its pace so far", duration_text(left))).unwrap_or_default(),
            batch.app,
            html! { @if web.is_admin() { (batch.submitter) " in " (batch.bank) } },
            html! { @if web.is_admin() { (batch.priority_inputs.urgency) } },
            relative_time(web, batch.created_at),
            if batch.retired { "released for deletion".into() } else { size_text(batch.space.total_bytes()) },
        ];
        html! {
            @for obstacle in &details.obstacles { p.note.busy { (message(obstacle)) } }
            (key_figures(counts.into_iter().chain(of_stage).map(|(name, count)| (name, format_count(count)))))
            div.card { (definition_list(names, facts)) (actions) }
        }
    }

    pub(crate) fn failures(&self) -> Markup {
        let BatchDetails { failures, empty_outputs, unverified_note, .. } = &self.details;
        html! {
            @if !failures.is_empty() { h2 { "Failures by cause" } }
            @for cause in failures { div.note.bad { (failure_report(cause)) } }
            @if let Some(empty) = empty_outputs { div.note.busy { (failure_report(empty)) } }
            @if let Some(note) = unverified_note { p.note.plain { (message(note)) } }
        }
    }

    pub(crate) fn run_times(&self) -> Markup {
        self.details.usage.as_ref().map(|usage| usage::render(usage, self.batch.validated)).unwrap_or_default()
    }
}

/// Renders a failure's text. The lines of stderr are a volunteer's, and are shown as they are.
pub(crate) fn failure_report(failure: &impl Display) -> Markup {
    let text = failure.to_string();
    let lines = Vec::from_iter(text.lines());
    html! {
        @for run in lines.chunk_by(|one, next| one.starts_with(STDERR_PREFIX) && next.starts_with(STDERR_PREFIX)) {
            @if run[0].starts_with(STDERR_PREFIX) {
                pre { @for line in run { (line[STDERR_PREFIX.len()..]) "\n" } }
            } @else {
                p { (message(run[0].trim())) }
            }
        }
    }
}
