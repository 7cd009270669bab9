//! The remote submission RPCs that create a batch, add its jobs, and estimate its duration.

use super::caller::{Caller, check_batch_name};
use super::message::Node;
use super::orders::{Orders, jobs_in};
use super::{Answer, written};
use crate::operations::create_work::{RemoteOrder, WorkOrder, create_work, not_awaited};
use crate::operations::{JOBS_PER_COMMIT, Payer, USUAL_FPOPS, retrying, stage};
use anyhow::{Context, Result, ensure};
use muster_db::{BatchState, NamedBatch};
use muster_protocol::{BatchId, Time};
use muster_scheduler::App;
use std::time::Duration;
use tokio::sync::Semaphore;

/// How long an inline file is kept while the jobs that will use it are created.
const INLINE_HOLD: Duration = Duration::from_secs(6 * 3600);
/// Limits concurrent submissions, because each occupies a thread and holds all its jobs in memory.
static SUBMITTING: Semaphore = Semaphore::const_new(2);

pub(super) async fn create_batch(caller: &Caller, request: &Node<'_>) -> Result<Answer> {
    let app = caller.app(request.required("app_name")?).await?;
    let batch = &new_batch(caller, &app, request.text("batch_name"), request.time("expire_time")?).await?;
    retrying(|| async {
        let mut session = caller.project.database.write().await?;
        session.store_named_batch(batch).await?;
        session.commit().await
    })
    .await?;
    Ok(written(|xml| _ = xml.leaf("batch_id", batch.id)))
}

pub(super) async fn submit_batch(caller: &Caller, request: &Node<'_>) -> Result<Answer> {
    let (asked, app) = batch_and_app(caller, request).await?;
    let _turn = SUBMITTING.acquire().await?;
    let submitting = || tokio::runtime::Handle::current().block_on(submit(caller, &app, asked));
    let id = tokio::task::block_in_place(submitting)?;
    Ok(written(|xml| _ = xml.leaf("batch_id", id)))
}

/// Estimates as BOINC does: the total work divided by the whole project's speed, which is derived from recent credit.
pub(super) async fn estimate_batch(caller: &Caller, request: &Node<'_>) -> Result<Answer> {
    let (asked, app) = batch_and_app(caller, request).await?;
    let mut orders = Orders::new(caller, &app, asked)?;
    let mut fpops = 0.0;
    tokio::task::block_in_place(|| {
        for (index, job) in jobs_in(asked)?.into_iter().enumerate() {
            fpops += orders.estimate(job).with_context(|| place_of(index))?.unwrap_or(USUAL_FPOPS);
        }
        anyhow::Ok(())
    })?;
    let credit = caller.project.database.read().await?.recent_credit(crate::now()).await?;
    let flops = if credit > 0.0 { 1e9 * credit / crate::CREDIT_PER_GFLOPS_DAY } else { 1e9 };
    Ok(written(|xml| _ = xml.leaf("seconds", fpops / flops)))
}

async fn batch_and_app<'r, 'a>(caller: &Caller, request: &'r Node<'a>) -> Result<(&'r Node<'a>, App)> {
    let asked = request.child("batch").with_context(|| format!("<{}> has no <batch>; add one", request.name))?;
    Ok((asked, caller.app(asked.required("app_name")?).await?))
}

async fn submit(caller: &Caller, app: &App, asked: &Node<'_>) -> Result<BatchId> {
    let batch = match asked.id("batch_id")? {
        Some(id) => empty_batch(caller, app, BatchId(id)).await?,
        None => new_batch(caller, app, asked.text("batch_name"), None).await?,
    };
    let id = batch.id;
    let mut orders = Orders::new(caller, app, asked)?;
    let mut jobs = Vec::new();
    for (index, job) in jobs_in(asked)?.into_iter().enumerate() {
        jobs.push(orders.order(job, || format!("{}_{id}_{index}", app.name)).with_context(|| place_of(index))?);
    }
    ensure!(!jobs.is_empty(), "the <batch> has no <job>; add one, or use create_batch");
    for files in orders.into_inline_files().chunks(JOBS_PER_COMMIT) {
        stage(&caller.project, files, Some(crate::now() + INLINE_HOLD)).await?;
    }
    let remote = Some(RemoteOrder { batch, user: caller.user.id });
    let order = WorkOrder { app: app.name.clone(), jobs, remote, ..WorkOrder::default() };
    for warning in create_work(&caller.project, &caller.submitter, &order).await?.warnings {
        tracing::warn!("batch {id} of {}: {warning}", caller.submitter.name);
    }
    Ok(id)
}

fn place_of(index: usize) -> String {
    format!("job {index}, counted from 0")
}

/// Builds a batch with a reserved id, without storing it.
async fn new_batch(caller: &Caller, app: &App, name: &str, expires_at: Option<Time>) -> Result<NamedBatch> {
    check_batch_name(name)?;
    let who = &caller.submitter;
    let mut session = caller.project.database.write().await?;
    let payer = Payer::usual(&mut session, who).await?.id;
    let id = session.reserve_batch_id().await?;
    session.commit().await?;
    let name = if name.is_empty() { format!("{}:{}:{id}", who.name, app.name) } else { name.into() };
    Ok(NamedBatch { id, app: app.id, payer, name, state: BatchState::AwaitsJobs, expires_at, created_at: crate::now() })
}

async fn empty_batch(caller: &Caller, app: &App, id: BatchId) -> Result<NamedBatch> {
    let batch = caller.batch(id).await?;
    let state = batch.state();
    let payer = batch.terms.association;
    ensure!(batch.app == app.name, "batch {id} is of {}, not of {}; create another", batch.app, app.name);
    ensure!(state == BatchState::AwaitsJobs, not_awaited(id));
    let name = batch.name.unwrap_or_default();
    let expires_at = batch.expires_at;
    let created_at = batch.created_at;
    Ok(NamedBatch { id, app: app.id, payer, name, state, expires_at, created_at })
}
