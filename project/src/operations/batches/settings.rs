//! Changes a batch's urgency and name, and pauses and resumes it.

use crate::Project;
use crate::accounts::is_short_line;
use crate::error::{Result, ensure};
use crate::transactions::retry_on_conflict;
use muster_db::{Batch, Submitter};
use muster_scheduler::resources::{DEFAULT_URGENCY, MAX_URGENCY};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A key that is left out keeps its value.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Change)]
pub struct BatchChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub urgency: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

pub async fn change_batch(project: &Project, submitter: &Submitter, batch: &Batch, change: &BatchChange) -> Result<()> {
    ensure!(change.urgency.is_some() || change.name.is_some(), Invalid, "give a new `urgency` or a new `name`");
    if let Some(urgency) = change.urgency {
        ensure!(urgency <= MAX_URGENCY, Invalid, "`urgency` must be from 0 to {MAX_URGENCY}");
        check_urgency(submitter, urgency)?;
    }
    change.name.as_deref().map(check_batch_name).transpose()?;
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        if let Some(name) = &change.name {
            session.rename_batch(batch.id, name).await?;
        }
        if let Some(urgency) = change.urgency {
            session.set_urgency(batch.id, urgency).await?;
        }
        session.commit().await
    })
    .await
}

/// Sends no more of the batch's jobs until it is resumed. Instances that hosts hold run on, and count as usual.
pub async fn pause(project: &Project, batch: &Batch) -> Result<()> {
    ensure!(
        !batch.cancelled && !batch.retired,
        Conflict,
        "batch {} is cancelled or retired, so it cannot be paused",
        batch.id
    );
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        session.set_suspended(batch.id, true).await?;
        session.commit().await
    })
    .await
}

/// Ends the batch's pause, whether its submitter or its bad results caused it. Returns whether it was paused.
pub async fn resume(project: &Project, batch: &Batch) -> Result<bool> {
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        let had_bad_results = batch.has_paused_version && session.resume_batch(batch.id).await?;
        let was_suspended = session.set_suspended(batch.id, false).await?;
        session.commit().await.map(|()| had_bad_results || was_suspended)
    })
    .await
}

pub(in crate::operations) fn check_batch_name(name: &str) -> Result<()> {
    ensure!(
        is_short_line(name) && !name.trim().is_empty(),
        Invalid,
        "a batch's name must be one line of 1 to 254 bytes"
    );
    Ok(())
}

pub(in crate::operations) fn check_urgency(submitter: &Submitter, urgency: u8) -> Result<()> {
    ensure!(
        submitter.operator || urgency <= DEFAULT_URGENCY,
        Forbidden,
        "`urgency` {urgency} is for operators; choose from 0 to {DEFAULT_URGENCY}"
    );
    Ok(())
}
