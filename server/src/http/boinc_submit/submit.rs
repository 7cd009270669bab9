//! The remote submission RPCs that create a batch, add its jobs, and estimate its duration.

use super::caller::{RemoteCaller, check_batch_name};
use super::job_requests::{JobRequestBuilder, jobs_in};
use super::message::Node;
use super::{XmlStream, write_xml};
use muster_db::{BatchState, NamedBatch};
use muster_model::App;
use muster_project::error::ProjectError::Invalid;
use muster_project::error::{Context, ProjectError, Result, ensure};
use muster_project::operations::create_work::{
    InvalidJob, RemoteSubmitInfo, WorkRequest, batch_closed_error, create_work,
};
use muster_project::operations::{DEFAULT_FPOPS, Payer, stage};
use muster_project::transactions::{JOBS_PER_COMMIT, retry_on_conflict};
use muster_protocol::{BatchId, Time};
use std::time::Duration;
use tokio::sync::Semaphore;

/// How long an inline file is kept while the jobs that will use it are created.
const INLINE_FILE_HOLD_TIME: Duration = Duration::from_secs(6 * 3600);
/// Limits concurrent submissions, because each occupies a thread and holds all its jobs in memory.
static SUBMIT_PERMITS: Semaphore = Semaphore::const_new(2);

pub(super) async fn create_batch(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let app = caller.app(request.required("app_name")?).await?;
    let batch = &new_batch(caller, &app, request.text("batch_name"), request.time("expire_time")?).await?;
    retry_on_conflict(|| async {
        let mut session = caller.project.database.write().await?;
        session.store_named_batch(batch).await?;
        session.commit().await
    })
    .await?;
    Ok(write_xml(|xml| _ = xml.leaf("batch_id", batch.id)))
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
        Some(id) => empty_batch(caller, app, BatchId(id)).await?,
        None => new_batch(caller, app, batch_element.text("batch_name"), None).await?,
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
        tracing::warn!("batch {id} of {}: {warning}", caller.submitter.name);
    }
    Ok(id)
}

fn job_label(index: usize) -> String {
    format!("job {index}, counted from 0")
}

/// Builds a batch with a reserved id, without storing it.
async fn new_batch(caller: &RemoteCaller, app: &App, name: &str, expires_at: Option<Time>) -> Result<NamedBatch> {
    check_batch_name(name)?;
    let submitter = &caller.submitter;
    let mut session = caller.project.database.write().await?;
    let payer = Payer::in_default_bank(&mut session, submitter).await?.id;
    let id = session.reserve_batch_id().await?;
    session.commit().await?;
    let name = if name.is_empty() { format!("{}:{}:{id}", submitter.name, app.name) } else { name.into() };
    Ok(NamedBatch {
        id,
        app: app.id,
        association: payer,
        name,
        state: BatchState::AwaitsJobs,
        expires_at,
        created_at: muster_project::now(),
    })
}

async fn empty_batch(caller: &RemoteCaller, app: &App, id: BatchId) -> Result<NamedBatch> {
    let batch = caller.batch(id).await?;
    let state = batch.state();
    let payer = batch.terms.association;
    ensure!(
        batch.app == app.name,
        Conflict,
        "batch {id} belongs to {}, not to {}; create another batch",
        batch.app,
        app.name
    );
    if state != BatchState::AwaitsJobs {
        return Err(batch_closed_error(id));
    }
    let name = batch.name.unwrap_or_default();
    let expires_at = batch.expires_at;
    let created_at = batch.created_at;
    Ok(NamedBatch { id, app: app.id, association: payer, name, state, expires_at, created_at })
}
