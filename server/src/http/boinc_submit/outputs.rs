//! Serves outputs to anyone with the right link: one file, or a zip of a job's or a batch's outputs.

use super::batches::task_ranges;
use crate::http::zip::{ZipDownload, stream_zip};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use muster_db::{Batch, OutputKey, StoredOutput};
use muster_project::Project;
use muster_project::error::ProjectError::{Invalid, NotFound};
use muster_project::error::{ProjectError, Result, bail};
use muster_protocol::names::{check_job_name, split_instance_name};
use muster_protocol::web::parameter;
use muster_protocol::{BatchId, JobId, md5_hex};
use muster_validator::Job;
use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use tokio::runtime::Handle;

/// One message covers both cases, so that only the owner learns whether a job or batch exists.
fn unknown_error() -> ProjectError {
    NotFound("there is no such job or batch, or auth_str is not right for it".into())
}

/// A file or zip that is streamed to a submitter.
pub(crate) struct OutputDownload {
    pub(crate) name: String,
    /// `None` for a zip, whose size is not known in advance.
    pub(crate) size: Option<u64>,
    pub(crate) chunks: BoxStream<'static, Result<Bytes>>,
}

/// An output that has been fully uploaded and is not deleted.
pub(super) struct AvailableOutput {
    position: u32,
    /// The name under which the output was uploaded.
    pub(super) name: String,
    pub(super) stored: StoredOutput,
}

pub(crate) async fn get_output(project: &Arc<Project>, query: &str) -> Result<OutputDownload> {
    let query_value = |name| parameter(query, name);
    let proof = parameter(query, "auth_str");
    let number = |name| query_value(name).parse::<i64>().map_err(|_| Invalid(format!("{name} must be a whole number")));
    match query_value("cmd").as_str() {
        "result_file" => {
            let name = query_value("result_name");
            let (job, instance) = split_instance_name(&name).ok_or_else(unknown_error)?;
            let job = job_named(project, job).await?;
            authorize(project, job.batch, &proof, Some(&name)).await?;
            one_file(project, &job, instance, number("file_num")?).await
        }
        "workunit_file" => {
            let job = job_named(project, &query_value("wu_name")).await?;
            authorize(project, job.batch, &proof, None).await?;
            one_file(project, &job, canonical(&job)?, number("file_num")?).await
        }
        "workunit_files" => {
            let id = JobId(number("wu_id")?);
            let job = project.database.snapshot().await?.lock_jobs(&[id]).await?.pop().ok_or_else(unknown_error)?;
            authorize(project, job.batch, &proof, Some(&id.to_string())).await?;
            let stored = project.database.read().await?.outputs_of(&[id]).await?;
            let outputs = Vec::from_iter(available_outputs(&job, canonical(&job)?, &stored));
            zip_of(project, format!("job_{id}.zip"), stream::iter(outputs).map(Ok).boxed())
        }
        "batch_files" => {
            let id = BatchId(number("batch_id")?);
            let source = project.clone();
            let batch = authorize(project, id, &proof, Some(&id.to_string())).await?;
            let pages =
                stream::iter(task_ranges(&batch)).then(move |tasks| canonical_outputs(source.clone(), id, tasks));
            let outputs = pages.map_ok(|page| stream::iter(page).map(Ok)).try_flatten();
            zip_of(project, format!("batch_{id}.zip"), outputs.boxed())
        }
        _ => bail!(Invalid, "cmd must be result_file, workunit_file, workunit_files or batch_files"),
    }
}

fn zip_of(
    project: &Arc<Project>,
    name: String,
    mut outputs: BoxStream<'static, Result<AvailableOutput>>,
) -> Result<OutputDownload> {
    let source = project.clone();
    let pack = move |zip: &mut ZipDownload| {
        while let Some(AvailableOutput { name, stored, .. }) = Handle::current().block_on(outputs.try_next())? {
            zip.add(&name, stored.size(), source.files.blocking_reader(&stored))?;
        }
        Ok(())
    };
    Ok(OutputDownload { name, size: None, chunks: stream_zip(project, pack, Ok)? })
}

async fn job_named(project: &Project, name: &str) -> Result<Job> {
    check_job_name(name).map_err(|_| unknown_error())?;
    project.database.snapshot().await?.lock_jobs_named(&[name]).await?.pop().ok_or_else(unknown_error)
}

/// Returns the batch if `proof` is right. The proof is the MD5 of the owner's account key followed by `subject`, or the
/// key itself if there is no subject.
async fn authorize(project: &Project, batch: BatchId, proof: &str, subject: Option<&str>) -> Result<Batch> {
    let mut session = project.database.snapshot().await?;
    let batch = session.batch(batch).await?.ok_or_else(unknown_error)?;
    let account = session.account_of(batch.submitter_id).await?.ok_or_else(unknown_error)?;
    let key = project.unseal_keys(&session.credentials_by_id(account.user).await?.ok_or_else(unknown_error)?)?.key;
    let expected = subject.map_or(key.clone(), |subject| md5_hex(format!("{key}{subject}")));
    // Keyed digests are compared so that the timing reveals nothing about the right proof.
    if project.keys.digest(proof) == project.keys.digest(&expected) { Ok(batch) } else { Err(unknown_error()) }
}

fn canonical(job: &Job) -> Result<u32> {
    job.progress.canonical.ok_or_else(|| NotFound(format!("{} has no validated result; see query_batch", job.name)))
}

/// Returns the instance's outputs that have been fully uploaded and are not deleted.
pub(super) fn available_outputs(
    job: &Job,
    number: u32,
    stored: &HashMap<OutputKey, StoredOutput>,
) -> impl Iterator<Item = AvailableOutput> {
    job.layout.outputs.iter().zip(0..).filter_map(move |(output, position)| {
        let stored =
            stored.get(&(job.key(number), position)).filter(|stored| stored.sha256.is_some() && !stored.deleted)?;
        let name = job.output_name(number, position)? + &output.suffix;
        Some(AvailableOutput { position, name, stored: stored.clone() })
    })
}

async fn canonical_outputs(project: Arc<Project>, batch: BatchId, tasks: Range<u64>) -> Result<Vec<AvailableOutput>> {
    let mut session = project.database.snapshot().await?;
    let mut jobs = session.lock_jobs_by_task(batch, tasks).await?;
    jobs.retain(|job| job.progress.canonical.is_some());
    let stored = session.outputs_of_loaded(&jobs).await?;
    let of_job = |job| Some(available_outputs(job, canonical(job).ok()?, &stored));
    Ok(jobs.iter().filter_map(of_job).flatten().collect())
}

async fn one_file(project: &Project, job: &Job, number: u32, position: i64) -> Result<OutputDownload> {
    let stored = project.database.read().await?.outputs_of(&[job.id]).await?;
    let output = available_outputs(job, number, &stored).find(|output| i64::from(output.position) == position);
    let AvailableOutput { name, stored, .. } = output.ok_or_else(|| {
        NotFound(format!("there is no output {position}, counted from 0: it was never uploaded, or has been deleted"))
    })?;
    project.files.check_chunk_sizes(&stored.chunks).await.map_err(io::Error::other)?;
    Ok(OutputDownload { name, size: Some(stored.size()), chunks: project.read_output(&stored) })
}
