//! The remote submission RPCs that create a batch, add its jobs, and estimate its duration.

use super::caller::RemoteCaller;
use super::job_requests::{JobRequestBuilder, jobs_in};
use super::message::Node;
use super::{XmlStream, write_xml};
use muster_model::App;
use muster_project::error::ProjectError::Invalid;
use muster_project::error::{Context, ProjectError, Result, ensure};
use muster_project::operations::create_work::{InvalidJob, RemoteSubmitInfo, WorkRequest, create_work};
use muster_project::operations::{DEFAULT_FPOPS, named_batches, stage};
use muster_project::transactions::JOBS_PER_COMMIT;
use muster_protocol::BatchId;
use std::time::Duration;
use tokio::sync::Semaphore;

/// How long an inline file is kept while the jobs that will use it are created.
const INLINE_FILE_HOLD_TIME: Duration = Duration::from_secs(6 * 3600);
/// Limits concurrent submissions, because each occupies a thread and holds all its jobs in memory.
static SUBMIT_PERMITS: Semaphore = Semaphore::const_new(2);

pub(super) async fn create_batch(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let app = caller.app(request.required("app_name")?).await?;
    let name = request.text("batch_name");
    let expires_at = request.time("expire_time")?;
    let id = named_batches::create_empty(&caller.project, &caller.submitter, &app, name, expires_at).await?;
    Ok(write_xml(|xml| _ = xml.leaf("batch_id", id)))
}

pub(super) async fn submit_batch(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let (batch_element, app) = batch_and_app(caller, request).await?;
    let _permit = SUBMIT_PERMITS.acquire().await?;
    let submitting = || tokio::runtime::Handle::current().block_on(submit(caller, &app, batch_element));
    let id = tokio::task::block_in_place(submitting)?;
    Ok(write_xml(|xml| _ = xml.leaf("batch_id", id)))
}

/// Estimates as BOINC does: the total work divided by the whole project's speed, which is derived from recent credit.
pub(super) async fn estimate_batch(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let (batch_element, app) = batch_and_app(caller, request).await?;
    let mut builder = JobRequestBuilder::new(caller, &app, batch_element)?;
    let mut fpops = 0.0;
    tokio::task::block_in_place(|| {
        for (index, job) in jobs_in(batch_element)?.into_iter().enumerate() {
            fpops += builder.estimate(job).with_context(|| job_label(index))?.unwrap_or(DEFAULT_FPOPS);
        }
        Ok::<_, ProjectError>(())
    })?;
    let credit = caller.project.database.read().await?.recent_credit(muster_project::now()).await?;
    let flops = if credit > 0.0 { 1e9 * credit / crate::http::CREDIT_PER_GFLOPS_DAY } else { 1e9 };
    Ok(write_xml(|xml| _ = xml.leaf("seconds", fpops / flops)))
}

async fn batch_and_app<'r, 'a>(caller: &RemoteCaller, request: &'r Node<'a>) -> Result<(&'r Node<'a>, App)> {
    let batch_element =
        request.child("batch").ok_or_else(|| Invalid(format!("<{}> has no <batch>; add one", request.name)))?;
    Ok((batch_element, caller.app(batch_element.required("app_name")?).await?))
}

async fn submit(caller: &RemoteCaller, app: &App, batch_element: &Node<'_>) -> Result<BatchId> {
    let batch = match batch_element.id("batch_id")? {
        Some(id) => named_batches::awaiting_jobs(caller.batch(BatchId(id)).await?, app)?,
        None => {
            named_batches::reserve(&caller.project, &caller.submitter, app, batch_element.text("batch_name")).await?
        }
    };
    let id = batch.id;
    let mut builder = JobRequestBuilder::new(caller, app, batch_element)?;
    let mut jobs = Vec::new();
    for (index, job) in jobs_in(batch_element)?.into_iter().enumerate() {
        jobs.push(builder.build(job, || format!("{}_{id}_{index}", app.name)).with_context(|| job_label(index))?);
    }
    ensure!(!jobs.is_empty(), Invalid, "the <batch> has no <job>; add one, or use create_batch");
    for files in builder.into_inline_files().chunks(JOBS_PER_COMMIT) {
        stage(&caller.project, files, Some(muster_project::now() + INLINE_FILE_HOLD_TIME)).await?;
    }
    let remote = Some(RemoteSubmitInfo { batch, user: caller.user.id });
    let work_request = WorkRequest { app: app.name.clone(), jobs, remote, ..WorkRequest::default() };
    let locate = |job: InvalidJob| job.error.context(job_label(job.index));
    for warning in create_work(&caller.project, &caller.submitter, &work_request, locate).await?.warnings {
        tracing::warn!(batch = %id, submitter = caller.submitter.name, %warning, "accepted a batch with a warning");
    }
    Ok(id)
}

fn job_label(index: usize) -> String {
    format!("job {index}, counted from 0")
}
