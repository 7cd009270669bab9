//! The forms with which a submitter changes a batch.

use super::{limits, own_batch};
use crate::http::site::batch_view::{self, BatchReport};
use crate::http::site::request::WebRequest;
use crate::http::site::response::{PageError, PageResult, redirect, refusal};
use crate::http::site::view::form::Form;
use crate::http::site::view::message::{field_of_flag, label_of};
use maud::{Markup, html};
use muster_db::Batch;
use muster_project::error::{ProjectError, Result};
use muster_project::operations::{self, RetryOutcome, RetrySelection};
use std::collections::BTreeMap;

pub(super) fn pause_form(web: &WebRequest, batch: &Batch, report: &BatchReport<'_>) -> Markup {
    let can_resume = batch.suspended || (batch.has_paused_version && report.details.summary.paused);
    let (name, button) = if can_resume { ("resume", "Resume") } else { ("pause", "Pause") };
    html! { @if report.is_running() { (Form::new(web, name).button(button, "")) } }
}

/// Renders nothing unless a retry could help.
pub(super) fn retry_form(web: &WebRequest, batch: &Batch, report: &BatchReport<'_>) -> Markup {
    let has_failures = batch.failed > 0 || !report.details.failures.is_empty() || batch.has_paused_version;
    if !has_failures || batch.cancelled || batch.retired || batch.broadcasts {
        return Markup::default();
    }
    let form = Form::new(web, "retry");
    let options = Vec::from_iter(report.details.retry_with.iter().flat_map(|advice| advice.options.split(' ')));
    let advised: BTreeMap<_, _> =
        options.chunks_exact(2).filter_map(|option| Some((field_of_flag(option[0])?, option[1]))).collect();
    let [advised_fields, other_fields] = limits::retry_fields(&form, &advised);
    let fields = html! {
        p { "A retry runs the failed tasks again, with the application's newest version." }
        div.fields { (advised_fields) }
        details open[limits::is_any_given(&web.form)] {
            summary { "Change " @if !advised.is_empty() { "other " } "limits" }
            p.soft { "An empty field keeps its limit." }
            div.fields { (other_fields) }
            (form.checkbox("allow_infeasible", label_of("allow_infeasible"), false))
        }
    };
    html! { div.card { (form.render("Retry", fields)) } }
}

pub(super) fn retire_form(web: &WebRequest, batch: &Batch, report: &BatchReport<'_>) -> Markup {
    let form = Form::new(web, "retire");
    let fields = html! {
        p { "The batch's inputs and outputs are deleted permanently, which frees their space. Its tasks cannot run again afterwards." }
        (form.checkbox("force", label_of("force"), false))
    };
    html! { @if !report.is_running() && !batch.retired { (form.render_collapsed("Delete its files", "Yes, delete them", fields)) } }
}

pub(crate) async fn change(web: WebRequest) -> PageResult {
    let batch = own_batch(&web).await?;
    let project = web.project().clone();
    let submitter = web.submitter()?.clone();
    let done = match web.posted_form() {
        "cancel" => return batch_view::cancel(&web, &batch).await,
        "pause" => operations::pause(&project, &batch).await.map(|()| "paused").map_err(refusal)?,
        "resume" => operations::resume(&project, &batch).await.map(|_| "resumed").map_err(refusal)?,
        "retry" => {
            let selection = RetrySelection {
                limits: limits::read(&web.form).map_err(refusal)?,
                allow_infeasible: web.form.has("allow_infeasible"),
                ..RetrySelection::default()
            };
            let retrying = async move { operations::retry(&project, &submitter, &batch, &selection).await };
            match run_to_end(retrying).await? {
                RetryOutcome { left: 1.., .. } => "partly_retried",
                RetryOutcome { retried: 0, reopened: 0, resumed: false, limits_changed: false, .. } => "not_retried",
                _ => "retried",
            }
        }
        "retire" => {
            let force = web.form.has("force");
            run_to_end(async move { operations::retire_if_fetched(&project, &batch, force).await }).await?;
            "retired"
        }
        _ => return Err(PageError::NotFound),
    };
    redirect(format!("{}?done={done}", web.route))
}

/// Runs an operation that goes on even if the browser leaves the page.
async fn run_to_end<T: Send + 'static>(operation: impl Future<Output = Result<T>> + Send + 'static) -> PageResult<T> {
    tokio::spawn(operation).await.map_err(ProjectError::from)?.map_err(refusal)
}
