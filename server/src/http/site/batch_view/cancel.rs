//! The form that cancels a batch.

use crate::http::site::request::WebRequest;
use crate::http::site::response::{PageResult, redirect};
use crate::http::site::view::form::Form;
use maud::{Markup, html};
use muster_db::Batch;
use muster_project::operations;
use std::time::Duration;

/// How long the response waits for a cancellation. A large batch takes longer, and finishes in the background.
const CANCEL_WAIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Renders nothing if the batch has no task left to cancel.
pub(crate) fn cancel_form(web: &WebRequest, batch: &Batch) -> Markup {
    let is_open = batch.ended() < batch.jobs || (batch.broadcasts && !batch.cancelled);
    let opener = if batch.cancelled { "Tasks are still being ended" } else { "Cancel this batch" };
    let warning = html! { p { "The batch's unfinished tasks are cancelled permanently, and running tasks earn no credit. Results that are already validated are kept." } };
    html! { @if is_open { (Form::new(web, "cancel").render_collapsed(opener, "Yes, cancel it", warning)) } }
}

pub(crate) async fn cancel(web: &WebRequest, batch: &Batch) -> PageResult {
    let project = web.project().clone();
    let id = batch.id;
    // Commit the cancellation first: the response confirms it, and may be sent before the spawned task starts.
    let operation = operations::begin_cancel(&project, id).await?;
    tracing::info!(user = %web.user()?.id, batch = %id, "a batch was cancelled on the site");
    let ending = tokio::spawn(async move {
        if let Err(error) = operations::finish_operation(&project, operation).await {
            tracing::error!(batch = %id, error = %format_args!("{error:#}"), "cannot end a batch's tasks yet");
        }
    });
    let _ = tokio::time::timeout(CANCEL_WAIT_TIMEOUT, ending).await;
    redirect(format!("{}?done=cancelled", web.route))
}
