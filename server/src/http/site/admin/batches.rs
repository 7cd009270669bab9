//! The admin pages for batches, their progress and their jobs.

use super::job;
use crate::http::site::request::{WebRequest, url_encode};
use crate::http::site::response::{self, PageError, PageResult, redirect};
use crate::http::site::view::form::{Form, search};
use crate::http::site::view::format::{format_count, percent, relative_time};
use crate::http::site::view::list::{FETCH_LIMIT, number, paginate, table, text};
use crate::http::site::view::{Tone, badge, cells, choice_tabs, definition_list, key_figures, link};
use crate::http::site::volunteer::tasks::state_badge;
use maud::{Markup, html};
use muster_db::Batch;
use muster_project::operations::{self, BatchSummary};
use muster_protocol::BatchId;
use std::time::Duration;

/// How long the response waits for a cancellation. A large batch takes longer, and finishes in the background.
const CANCEL_WAIT_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) async fn list(web: WebRequest) -> PageResult {
    if let Some(id) = web.query.parsed("job") {
        let job = web.read().await?.lock_jobs(&[id]).await?.pop().ok_or(PageError::NotFound)?;
        return redirect(format!("admin/tasks/{}", job.name));
    }
    if let Some(name) = Some(web.query.text("task")).filter(|name| !name.is_empty()) {
        return redirect(format!("admin/tasks/{}", url_encode(name)));
    }
    let mut batches =
        web.read().await?.batches_before(web.query.parsed("after").unwrap_or(BatchId(i64::MAX)), FETCH_LIMIT).await?;
    let pager = paginate(&web, &mut batches, |batch| batch.id);
    let rows = batches.iter().map(|batch| {
        let name = link(&web, format_args!("admin/batches/{}", batch.id), format!("{} · {}", batch.id, batch.app));
        let name = html! { (name) @if let Some(batch_name) = &batch.name { br; small { (batch_name) } } };
        let ended =
            html! { (progress(batch)) small { (format_count(batch.validated)) " of " (format_count(batch.jobs)) " validated" } };
        cells![name, batch.submitter, state(batch), ended, format_count(batch.failed), relative_time(&web, batch.created_at)]
    });
    let columns = [
        text("Batch"),
        text("Submitter").minor(),
        text("State"),
        text("Progress"),
        number("Failed").minor(),
        text("Submitted").minor(),
    ];
    let body = html! {
        (search(&web, "task", "A task's name"))
        (table(columns, rows, "Nothing has been submitted yet. Start with “muster submit”.")) (pager)
    };
    response::page("Batches", body)
}

async fn find(web: &WebRequest) -> PageResult<Batch> {
    web.read().await?.batch(web.id()?).await?.ok_or(PageError::NotFound)
}

pub(crate) async fn show(web: WebRequest) -> PageResult {
    let batch = find(&web).await?;
    let mut session = web.read().await?;
    let (given_up, views) = choice_tabs(&web, "show", &[("all", "All", false), ("failed", "Given up", true)]);
    let mut tasks =
        session.job_ids_by_task(batch.id, given_up, web.query.parsed("after").unwrap_or(0), FETCH_LIMIT).await?;
    let pager = paginate(&web, &mut tasks, |&(task, _)| task + 1);
    let mut jobs = session.lock_jobs(&Vec::from_iter(tasks.iter().map(|&(_, job_id)| job_id))).await?;
    jobs.sort_by_key(|job| tasks.iter().position(|&(_, job_id)| job_id == job.id));
    let rows = jobs.iter().map(|job| {
        let replicas = html! { @for instance in &job.instances { (state_badge(instance.state)) " " } };
        cells![link(&web, format_args!("admin/tasks/{}", job.name), &job.name), job::outcome(job), replicas]
    });
    let ended = html! { (percent(batch.ended(), batch.jobs)) (progress(&batch)) };
    let about = cells![
        state(&batch),
        batch.app,
        format!("{} in {}", batch.submitter, batch.bank),
        batch.priority_inputs.urgency,
        relative_time(&web, batch.created_at),
        ended
    ];
    let is_open = batch.ended() < batch.jobs || (batch.broadcasts && !batch.cancelled);
    let opener = if batch.cancelled { "Tasks are still being ended" } else { "Cancel this batch" };
    let warning = html! { p { "The batch's unfinished tasks are cancelled permanently, and running tasks earn no credit. Results that are already validated are kept." } };
    let counts = [
        ("tasks", batch.jobs),
        ("validated", batch.validated),
        ("failed", batch.failed),
        ("cancelled", batch.cancelled_jobs),
        ("instances unsent", batch.unsent),
        ("in progress", batch.in_progress),
    ];
    let body = html! {
        (key_figures(counts.map(|(name, count)| (name, format_count(count)))))
        div.card {
            (definition_list(["State", "Application", "Submitter", "Urgency", "Submitted", "Ended"], about))
            p { code { "muster batch show " (batch.id) } " shows why the batch is waiting, and why attempts have failed." }
            @if is_open { (Form::new(&web, "cancel").render_collapsed(opener, "Yes, cancel it", warning)) }
        }
        h2 { "Tasks" } (views)
        (table([text("Task"), text("Outcome"), text("Replicas").minor()], rows, "There are no tasks, or they have been purged.")) (pager)
    };
    let name = batch.name.as_ref().map_or(String::new(), |name| format!(" · {name}"));
    response::page(format!("Batch {}{name}", batch.id), body)
}

pub(crate) async fn cancel(web: WebRequest) -> PageResult {
    let project = web.project().clone();
    let batch = find(&web).await?;
    let id = batch.id;
    // Commit the cancellation first: the response confirms it, and may be sent before the spawned task starts.
    let operation = operations::begin_cancel(&project, id).await?;
    tracing::info!(admin = %web.user()?.id, batch = %id, "an admin cancelled a batch");
    let ending = tokio::spawn(async move {
        if let Err(error) = operations::finish_operation(&project, operation).await {
            tracing::error!(batch = %id, error = %format_args!("{error:#}"), "cannot end a batch's tasks yet");
        }
    });
    let _ = tokio::time::timeout(CANCEL_WAIT_TIMEOUT, ending).await;
    redirect(format!("admin/batches/{id}?done=cancelled"))
}

fn progress(batch: &Batch) -> Markup {
    html! { progress value=(batch.ended()) max=(batch.jobs.max(1)) aria-label="Tasks that have ended" {} }
}

fn state(batch: &Batch) -> Markup {
    let state = BatchSummary::from(batch).status.replace('_', " ");
    let tones = [("running", Tone::Busy), ("done", Tone::Good), ("failed", Tone::Bad)];
    badge(tones.into_iter().find(|&(name, _)| name == state).map_or(Tone::Plain, |(_, tone)| tone), &state)
}
