//! Keeps a retirement from deleting outputs that their submitter has not fetched.

use super::{cancel, retire};
use crate::Project;
use anyhow::{Result, ensure};
use muster_db::Batch;
use muster_protocol::words::counted;

/// Without `force`, refuses if the batch has validated outputs that its submitter has not fetched.
pub async fn retire_if_fetched(project: &Project, batch: &Batch, force: bool) -> Result<()> {
    if force {
        return retire(project, batch).await;
    }
    check_fetched(project, batch).await?;
    if batch.ended() < batch.tasks || batch.broadcasts {
        cancel(project, batch).await?;
        // A task may have got its answer just before it was to be cancelled.
        check_fetched(project, batch).await?;
    }
    let current = project.database.read().await?.batch(batch.id).await?;
    retire(project, current.as_ref().unwrap_or(batch)).await
}

async fn check_fetched(project: &Project, batch: &Batch) -> Result<()> {
    let unfetched = project.database.read().await?.count_unfetched(batch.id).await?;
    ensure!(
        unfetched == 0,
        "batch {} has {} whose outputs its submitter, {}, has not fetched, and retiring it would delete them; fetch them \
         first, or retire it with --force",
        batch.id,
        counted(unfetched, "validated task"),
        batch.submitter
    );
    Ok(())
}
