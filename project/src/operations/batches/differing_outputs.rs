//! Finds the outputs of jobs that have no canonical instance because their instances disagree.

use super::FetchedOutput;
use crate::Project;
use crate::error::Result;
use muster_db::Session;
use muster_protocol::{BatchId, JobId};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// Returns the outputs of disagreeing instances, keyed by task number, which is a job's number within its batch.
/// Deleted outputs are left out.
pub async fn differing_outputs(
    project: &Project,
    batch: BatchId,
    tasks: RangeInclusive<u64>,
) -> Result<BTreeMap<u64, Vec<FetchedOutput>>> {
    let mut session = project.database.snapshot().await?;
    let differing = session.differing_jobs(batch, tasks, usize::MAX).await?;
    let mut found = differing_outputs_of(&mut session, &Vec::from_iter(differing.iter().map(|job| job.job))).await?;
    Ok(differing.iter().filter_map(|job| Some((job.task, found.remove(&job.job)?))).collect())
}

/// Returns the same for these jobs, keyed by job. `session` must be a snapshot, in which loading jobs takes no locks.
pub(super) async fn differing_outputs_of(
    session: &mut Session,
    ids: &[JobId],
) -> Result<BTreeMap<JobId, Vec<FetchedOutput>>> {
    let mut jobs = session.lock_jobs(ids).await?;
    jobs.retain(|job| job.has_disagreement());
    let mut stored = session.outputs_of_loaded(&jobs).await?;
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for job in &jobs {
        for instance in job.differing_instances() {
            for (output, position) in job.layout.outputs.iter().zip(0..) {
                let uploaded = stored.remove(&(job.key(instance.number), position));
                let Some(uploaded) = uploaded.filter(|upload| upload.sha256.is_some() && !upload.deleted) else {
                    continue;
                };
                found.entry(job.id).or_default().push(FetchedOutput {
                    name: output.name.clone(),
                    size: uploaded.size(),
                    sha256: uploaded.sha256.clone(),
                    deleted: false,
                    packed: output.packed,
                    instance: Some(instance.number),
                    content: None,
                    stored: Some(uploaded),
                });
            }
        }
    }
    Ok(found)
}
