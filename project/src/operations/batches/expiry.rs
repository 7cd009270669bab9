//! Retires expired batches, and releases the files that were held for batches that have ended.

use super::retire;
use crate::Project;
use crate::error::Result;
use crate::transactions::retry_on_conflict;
use muster_db::BatchState;
use muster_protocol::{BatchId, Time};

/// Sets when the batch is retired. With `None`, it never expires.
pub async fn set_expiry(project: &Project, batch: BatchId, expires_at: Option<Time>) -> Result<()> {
    let mut session = project.database.write().await?;
    session.set_expiry(batch, expires_at).await?;
    Ok(session.commit().await?)
}

pub async fn retire_expired_batches(project: &Project) -> Result<()> {
    let expired = project.database.read().await?.expired_batches(crate::now()).await?;
    for id in expired {
        // The batch's expiry may have been extended while earlier batches were being retired.
        let batch = project.database.read().await?.batch(id).await?;
        if let Some(batch) = batch.filter(|batch| batch.expires_at.is_some_and(|at| at < crate::now())) {
            retire(project, &batch).await?;
            tracing::info!(batch = %id, submitter = batch.submitter, "retired an expired batch");
        }
    }
    Ok(())
}

/// Releases the files held for ended batches. A file that a job still needs is kept by that job.
pub async fn release_files_of_ended_batches(project: &Project) -> Result<()> {
    let holders = project.database.read().await?.batches_holding_downloads().await?;
    for id in holders {
        let batch = project.database.read().await?.batch(id).await?;
        if !batch.is_some_and(|batch| matches!(batch.state(), BatchState::AwaitsJobs | BatchState::InProgress)) {
            retry_on_conflict(|| async {
                let mut session = project.database.write().await?;
                session.release_downloads_of(id).await?;
                session.commit().await
            })
            .await?;
        }
    }
    Ok(())
}
