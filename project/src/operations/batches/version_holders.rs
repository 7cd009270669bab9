//! Finds the jobs that still use some versions, and takes those versions from them.

use super::long_operations::change_jobs;
use crate::Project;
use crate::error::Result;
use crate::transactions::{JOBS_PER_COMMIT, retry_on_conflict};
use muster_protocol::{JobId, VersionId};

/// Returns the jobs that a host is running with one of the versions, or that can be sent with no other.
pub async fn jobs_holding_versions(project: &Project, versions: &[VersionId]) -> Result<Vec<JobId>> {
    let mut session = project.database.snapshot().await?;
    let mut jobs = Vec::new();
    for &version in versions {
        jobs.extend(session.jobs_holding(version).await?);
    }
    Ok(crate::distinct(jobs.into_iter()))
}

/// Aborts the jobs' instances of these versions, so that the jobs run again with another. Doing it twice is harmless.
pub async fn abort_versions(project: &Project, versions: &[VersionId], jobs: &[JobId]) -> Result<()> {
    for ids in jobs.chunks(JOBS_PER_COMMIT) {
        retry_on_conflict(|| async {
            let config = project.config();
            let mut session = project.database.write().await?;
            let jobs = session.lock_jobs(ids).await?;
            change_jobs(project, &mut session, jobs, |job| job.abort_versions(versions, &config, crate::now())).await?;
            session.commit().await
        })
        .await?;
    }
    Ok(())
}
