//! Batches that exist before their jobs do, as in BOINC's remote submission.

use super::Payer;
use super::create_work::batch_closed_error;
use crate::Project;
use crate::accounts::is_short_line;
use crate::error::{Result, ensure};
use crate::transactions::retry_on_conflict;
use muster_db::{Batch, BatchState, NamedBatch, Submitter};
use muster_model::App;
use muster_protocol::{BatchId, Time};

pub fn check_name(name: &str) -> Result<()> {
    ensure!(is_short_line(name), Invalid, "a batch's name must be one line of up to 254 bytes");
    Ok(())
}

/// Builds a batch with a reserved id, without storing it. An empty `name` is replaced by a generated one.
pub async fn reserve(project: &Project, submitter: &Submitter, app: &App, name: &str) -> Result<NamedBatch> {
    check_name(name)?;
    let mut session = project.database.write().await?;
    let association = Payer::in_default_bank(&mut session, submitter).await?.id;
    let id = session.reserve_batch_id().await?;
    session.commit().await?;
    let name = if name.is_empty() { format!("{}:{}:{id}", submitter.name, app.name) } else { name.into() };
    Ok(NamedBatch {
        id,
        app: app.id,
        association,
        name,
        state: BatchState::AwaitsJobs,
        expires_at: None,
        created_at: crate::now(),
    })
}

/// Stores a batch whose jobs come in a later request.
pub async fn create_empty(
    project: &Project,
    submitter: &Submitter,
    app: &App,
    name: &str,
    expires_at: Option<Time>,
) -> Result<BatchId> {
    let batch = NamedBatch { expires_at, ..reserve(project, submitter, app, name).await? };
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        session.store_named_batch(&batch).await?;
        session.commit().await
    })
    .await?;
    Ok(batch.id)
}

/// Checks that a stored batch can still be given jobs of `app`.
pub fn awaiting_jobs(batch: Batch, app: &App) -> Result<NamedBatch> {
    let id = batch.id;
    let state = batch.state();
    ensure!(
        batch.app == app.name,
        Conflict,
        "batch {id} belongs to {}, not to {}; create another batch",
        batch.app,
        app.name
    );
    if state != BatchState::AwaitsJobs {
        return Err(batch_closed_error(id));
    }
    Ok(NamedBatch {
        id,
        app: app.id,
        association: batch.priority_inputs.association,
        name: batch.name.unwrap_or_default(),
        state,
        expires_at: batch.expires_at,
        created_at: batch.created_at,
    })
}
