//! The admin pages for batches, their progress and their jobs.

use super::job;
use crate::http::site::batch_view::{self, BatchReport, batch_table, cancel_form};
use crate::http::site::request::{WebRequest, url_encode};
use crate::http::site::response::{self, PageError, PageResult, redirect};
use crate::http::site::view::form::search;
use crate::http::site::view::list::{FETCH_LIMIT, paginate, table, text};
use crate::http::site::view::{cells, choice_tabs, link};
use crate::http::site::volunteer::tasks::state_badge;
use maud::html;
use muster_db::Batch;
use muster_project::operations::find_submitter;

pub(crate) async fn list(web: WebRequest) -> PageResult {
    if let Some(id) = web.query.parsed("job") {
        let job = web.read().await?.lock_jobs(&[id]).await?.pop().ok_or(PageError::NotFound)?;
        return redirect(format!("admin/tasks/{}", job.name));
    }
    if let Some(name) = Some(web.query.text("task")).filter(|name| !name.is_empty()) {
        return redirect(format!("admin/tasks/{}", url_encode(name)));
    }
    let batches = batch_table(&web, None, "Nothing has been submitted yet. Start with “muster submit”.").await?;
    let body = html! { (search(&web, "task", "A task's name")) (batches) };
    response::page("Batches", body)
}

async fn find(web: &WebRequest) -> PageResult<Batch> {
    web.read().await?.batch(web.id()?).await?.ok_or(PageError::NotFound)
}

pub(crate) async fn show(web: WebRequest) -> PageResult {
    let batch = find(&web).await?;
    let admin = find_submitter(web.project(), None).await?;
    let report = BatchReport::read(&web, &admin, &batch).await?;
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
    let body = html! {
        (report.overview(&web, cancel_form(&web, &batch)))
        (report.failures())
        (report.run_times())
        h2 { "Tasks" } (views)
        (table([text("Task"), text("Outcome"), text("Replicas").minor()], rows, "There are no tasks, or they have been purged.")) (pager)
    };
    response::page(batch_view::title(&batch), body)
}

pub(crate) async fn cancel(web: WebRequest) -> PageResult {
    batch_view::cancel(&web, &find(&web).await?).await
}
