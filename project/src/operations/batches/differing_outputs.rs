//! Finds the outputs of jobs that have no canonical instance because their instances disagree.

use super::FetchedOutput;
use crate::Project;
use crate::error::Result;
use muster_protocol::BatchId;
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
    let numbers: BTreeMap<_, _> = differing.iter().map(|differing| (differing.job, differing.task)).collect();
    // In a snapshot, this only loads the jobs and takes no locks.
    let jobs = session.lock_jobs(&Vec::from_iter(numbers.keys().copied())).await?;
    let mut stored = session.outputs_of_loaded(&jobs).await?;
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for job in &jobs {
        for instance in job.differing_instances() {
            for (output, position) in job.layout.outputs.iter().zip(0..) {
                let uploaded = stored.remove(&(job.key(instance.number), position));
                let Some(uploaded) = uploaded.filter(|upload| upload.sha256.is_some() && !upload.deleted) else {
                    continue;
                };
                found.entry(numbers[&job.id]).or_default().push(FetchedOutput {
                    name: output.name.clone(),
                    size: uploaded.size(),
                    sha256: uploaded.sha256.clone(),
                    deleted: false,
                    packed: output.packed,
                    instance: Some(instance.number),
                    stored: Some(uploaded),
                });
            }
        }
    }
    Ok(found)
}
