//! Changes a batch's urgency, which is its own factor of priority.

use crate::Project;
use crate::error::{Result, ensure};
use muster_db::{Batch, Submitter};
use muster_scheduler::resources::{DEFAULT_URGENCY, MAX_URGENCY};

pub async fn set_urgency(project: &Project, submitter: &Submitter, batch: &Batch, urgency: u8) -> Result<()> {
    ensure!(urgency <= MAX_URGENCY, Invalid, "`urgency` must be from 0 to {MAX_URGENCY}");
    check_urgency(submitter, urgency)?;
    let mut session = project.database.write().await?;
    session.set_urgency(batch.id, urgency).await?;
    Ok(session.commit().await?)
}

pub(in crate::operations) fn check_urgency(submitter: &Submitter, urgency: u8) -> Result<()> {
    ensure!(
        submitter.operator || urgency <= DEFAULT_URGENCY,
        Forbidden,
        "`urgency` {urgency} is for operators; choose from 0 to {DEFAULT_URGENCY}"
    );
    Ok(())
}
