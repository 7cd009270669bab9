//! Lets go of what submitters asked the project to keep for a time.

use crate::Project;
use crate::operations::{retire, retrying};
use anyhow::Result;
use muster_db::BatchState;

pub(crate) async fn retire_expired_batches(project: &Project) -> Result<()> {
    let expired = project.database.read().await?.expired_batches(crate::now()).await?;
    for id in expired {
        // Retiring those before it took time, in which it may have been given more.
        let batch = project.database.read().await?.batch(id).await?;
        if let Some(batch) = batch.filter(|it| it.expires_at.is_some_and(|at| at < crate::now())) {
            retire(project, &batch).await?;
            tracing::info!("batch {id} of {} has expired, and is retired", batch.submitter);
        }
    }
    Ok(())
}

/// Jobs that still need one of those files hold it themselves.
pub(crate) async fn release_files_of_ended_batches(project: &Project) -> Result<()> {
    let holders = project.database.read().await?.batches_holding_downloads().await?;
    for id in holders {
        let batch = project.database.read().await?.batch(id).await?;
        if !batch.is_some_and(|it| matches!(it.state(), BatchState::AwaitsJobs | BatchState::InProgress)) {
            retrying(|| async {
                let mut session = project.database.write().await?;
                session.release_downloads_of(id).await?;
                session.commit().await
            })
            .await?;
        }
    }
    Ok(())
}
