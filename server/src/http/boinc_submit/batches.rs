//! The remote submission RPCs that query, abort and retire batches.

use super::caller::RemoteCaller;
use super::message::Node;
use super::{XmlStream, success, write_xml, xml_chunk};
use futures::{StreamExt, TryStreamExt, stream};
use muster_db::{Batch, BatchState};
use muster_project::error::{ProjectError, Result, ensure};
use muster_project::{Project, operations};
use muster_protocol::xml::XmlWriter;
use muster_protocol::{BatchId, Time};
use muster_validator::{InstanceState, Job};
use std::ops::Range;
use std::sync::Arc;

const JOBS_PER_PAGE: u64 = 500;
const BATCHES_PER_PAGE: usize = 100;
const MAX_BATCH_NAMES: usize = 10_000;
/// The name of each bit of a job's failures, from the lowest bit up.
const FAILURE_NAMES: [&str; 6] = [
    "couldnt_send_result",
    "too_many_error_results",
    "too_many_success_results",
    "too_many_total_results",
    "cancelled",
    "no_canonical_result",
];

pub(super) fn query_batches(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let project = caller.project.clone();
    let submitter_id = caller.submitter.id;
    let with_cpu_time = request.flag("get_cpu_time")?;
    let page = move |after| {
        let project = project.clone();
        async move {
            let batches = project.database.read().await?.batches(Some(submitter_id), after, BATCHES_PER_PAGE).await?;
            let Some(last) = batches.last().map(|batch| batch.id) else { return Ok(None) };
            let mut xml = String::new();
            for batch in batches.into_iter().filter(|batch| !batch.retired) {
                xml.extend(["<batch>\n", &batch_fields_xml(&project, &batch, with_cpu_time).await?, "</batch>\n"]);
            }
            Ok(Some((xml, last)))
        }
    };
    Ok(stream::try_unfold(BatchId(0), page).boxed())
}

pub(super) async fn query_batch(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let batch = caller.batch_in(request).await?;
    let with_details = request.flag("get_job_details")?;
    let project = caller.project.clone();
    let head = batch_fields_xml(&caller.project, &batch, request.flag("get_cpu_time")?).await?;
    let jobs =
        stream::iter(task_ranges(&batch)).then(move |tasks| list_jobs(project.clone(), batch.id, tasks, with_details));
    // BOINC's C++ binding reports a failure unless it meets this end tag.
    Ok(xml_chunk(head).chain(jobs).chain(xml_chunk("<jobs></jobs>\n".into())).boxed())
}

/// Lists every job whatever `<min_mod_time>` says, so that no change can be missed.
pub(super) async fn query_batch2(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let names = request.texts("batch_name");
    let mut batches = Vec::new();
    let project = caller.project.clone();
    ensure!(names.len() <= MAX_BATCH_NAMES, Invalid, "ask for at most {MAX_BATCH_NAMES} batches at a time");
    for name in names {
        batches.push(caller.batch_named(name).await?);
    }
    let time = write_xml(|xml| _ = xml.leaf("server_time", muster_project::now().0 as f64 / 1000.0));
    Ok(time.chain(stream::iter(batches).then(move |batch| list_statuses(project.clone(), batch))).boxed())
}

pub(super) async fn abort_batch(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    operations::cancel(&caller.project, &caller.batch_in(request).await?).await.map(|_| success())
}

/// Retires the batch even if it has unfetched outputs. BOINC's protocol can neither mark outputs as fetched nor force a
/// retirement.
pub(super) async fn retire_batch(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    operations::retire(&caller.project, &caller.batch_in(request).await?).await.map(|()| success())
}

pub(super) async fn set_expire_time(caller: &RemoteCaller, request: &Node<'_>) -> Result<XmlStream> {
    let batch = caller.batch_in(request).await?;
    let expires_at = request.time("expire_time")?;
    operations::set_expiry(&caller.project, batch.id, expires_at).await.map(|()| success())
}

/// Splits the batch's task numbers into ranges that are read one at a time.
pub(super) fn task_ranges(batch: &Batch) -> Vec<Range<u64>> {
    (0..batch.next_task).step_by(JOBS_PER_PAGE as usize).map(|first| first..first + JOBS_PER_PAGE).collect()
}

async fn batch_fields_xml(project: &Project, batch: &Batch, with_cpu_time: bool) -> Result<String> {
    let totals = project.database.read().await?.batch_totals(batch.id).await?;
    let state = batch.state();
    let ended = batch.ended();
    let seconds = |time: Option<Time>| time.map_or(0, Time::unix_seconds);
    let is_complete = ended == batch.jobs && ![BatchState::AwaitsJobs, BatchState::InProgress].contains(&state);
    Ok(XmlWriter::fragment(|xml| {
        xml.leaf("id", batch.id)
            .leaf("create_time", batch.created_at.unix_seconds())
            .leaf("expire_time", seconds(batch.expires_at))
            .leaf("est_completion_time", 0)
            .leaf("njobs", batch.jobs)
            .leaf("fraction_done", ended as f64 / batch.jobs.max(1) as f64)
            .leaf("nerror_jobs", batch.failed + batch.cancelled_jobs)
            .leaf("state", state as u8)
            .leaf("completion_time", seconds(totals.last_report.filter(|_| is_complete)))
            .leaf("credit_estimate", 0)
            .leaf("credit_canonical", totals.canonical_credit)
            .leaf("name", batch.name.as_deref().unwrap_or_default())
            .leaf("app_name", &batch.app);
        if with_cpu_time {
            xml.leaf("total_cpu_time", totals.cpu_seconds);
        }
    }))
}

async fn list_jobs(project: Arc<Project>, batch: BatchId, tasks: Range<u64>, with_details: bool) -> Result<String> {
    let mut session = project.database.snapshot().await?;
    let jobs = session.lock_jobs_by_task(batch, tasks).await?;
    let ids = session.instance_ids(&jobs).await?;
    Ok(XmlWriter::fragment(|xml| {
        for job in &jobs {
            let canonical = job.progress.canonical.and_then(|number| ids.get(&job.key(number)));
            xml.element("job", |xml| {
                xml.leaf("id", job.id).leaf("name", &job.name).leaf("canonical_instance_id", canonical.unwrap_or(&0));
                if with_details {
                    write_details(xml, job);
                }
            });
        }
    }))
}

fn write_details(xml: &mut XmlWriter, job: &Job) {
    let failures = job.progress.failures;
    let canonical = job.progress.canonical;
    for (name, _) in FAILURE_NAMES.iter().zip(0..).filter(|(_, bit)| failures.0 >> bit & 1 == 1) {
        xml.leaf("error", name);
    }
    for (instance, report) in job.instances.iter().filter_map(|instance| Some((instance, instance.returned?))) {
        if failures.any() && instance.state == InstanceState::Failed {
            xml.leaf("exit_status", report.exit_status);
        } else if canonical == Some(instance.number) {
            xml.leaf("cpu_time", report.cpu_seconds);
        }
    }
    let is_running = job.instances.iter().any(|instance| instance.state == InstanceState::InProgress);
    xml.leaf("status", status(job, is_running, ["done", "error", "in_progress", "queued"]));
}

async fn list_statuses(project: Arc<Project>, batch: Batch) -> Result<String> {
    let load = |tasks| async {
        Ok::<_, ProjectError>(project.database.snapshot().await?.lock_jobs_by_task(batch.id, tasks).await?)
    };
    let mut pages = stream::iter(task_ranges(&batch)).then(load).boxed();
    let mut count = 0;
    let mut listed = String::new();
    while let Some(jobs) = pages.try_next().await? {
        count += jobs.len();
        listed.extend(jobs.iter().map(|job| {
            let status = status(job, job.was_sent(), ["DONE", "ERROR", "IN_PROGRESS", "UNSENT"]);
            XmlWriter::document("job", |xml| _ = xml.leaf("job_name", &job.name).leaf("status", status))
        }));
    }
    Ok(format!("<batch_size>{count}</batch_size>\n{listed}"))
}

/// Picks the word for the job's state. Each RPC has its own four words.
fn status(job: &Job, is_started: bool, [done, failed, started, waiting]: [&'static str; 4]) -> &'static str {
    match job.progress {
        progress if progress.canonical.is_some() => done,
        progress if progress.failures.any() => failed,
        _ if is_started => started,
        _ => waiting,
    }
}
