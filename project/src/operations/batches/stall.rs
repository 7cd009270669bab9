//! Finds out why a batch is stalled. `batch show`, `batch wait`, `explain`, `status` and the dashboard all take their
//! reasons from [`Stall::of`], so a new reason is added there.

use super::diagnosis::{SurveyDepth, survey_batches};
use super::failures::{self, FailureCause};
use super::obstacles::obstacles;
use super::pauses::{self, PausedVersion};
use super::stages;
use super::{BatchDiagnosis, BatchSummary};
use crate::Project;
use crate::error::Result;
use crate::operations::{held, stored_failures};
use muster_db::{Batch, StoredFailure};
use muster_model::App;
use muster_protocol::{AppId, BatchId};
use muster_scheduler::Catalog;
use serde::Serialize;
use std::collections::HashMap;

type FailuresByBatch = HashMap<BatchId, Vec<(StoredFailure, u64)>>;

/// The reasons why one batch is stalled.
#[derive(Serialize)]
pub struct Stall {
    pub batch: BatchId,
    pub app: String,
    /// A message for each obstacle that will not go away by waiting alone. Empty if there is no such obstacle.
    pub reasons: Vec<String>,
    /// Whether a pause keeps the batch's jobs from every active host.
    pub paused: bool,
    /// One of the instances that caused a pause, with its stderr or its first difference.
    pub example: Option<FailureCause>,
}

/// A project's stalled batches and paused versions.
pub struct Stalls {
    pub batches: Vec<Stall>,
    pub versions: Vec<PausedVersion>,
}

impl Stall {
    /// Collects the reasons why the batch is stalled. `diagnosis` is `None` if the batch has nothing to send or the hosts
    /// could not be surveyed.
    pub async fn of(
        project: &Project,
        catalog: &Catalog,
        batch: &Batch,
        diagnosis: Option<&BatchDiagnosis>,
    ) -> Result<Stall> {
        Stall::with_failures(project, catalog, batch, diagnosis, &read_failures(project).await?).await
    }

    async fn with_failures(
        project: &Project,
        catalog: &Catalog,
        batch: &Batch,
        diagnosis: Option<&BatchDiagnosis>,
        stored: &FailuresByBatch,
    ) -> Result<Stall> {
        let mut stall = Stall::of_released_jobs(project, catalog, batch, diagnosis, stored).await?;
        stall.reasons.extend(stages::describe_holds(&mut project.database.snapshot().await?, batch).await?);
        Ok(stall)
    }

    /// Adds what stalls the batches that this one waits for. A report on all batches gives those their own entries.
    pub(super) async fn add_ancestors(&mut self, project: &Project, catalog: &Catalog, batch: &Batch) -> Result<()> {
        let ancestors = stages::working_ancestors(&mut project.database.snapshot().await?, batch).await?;
        let sending = ancestors.iter().filter(|batch| needs_survey(project, batch)).map(|batch| batch.id).collect();
        let diagnosis = survey_batches(project, catalog, &sending, SurveyDepth::UntilSatisfied).await?;
        let stored = read_failures(project).await?;
        for ancestor in &ancestors {
            let id = ancestor.id;
            let stall = Stall::of_released_jobs(project, catalog, ancestor, diagnosis.get(&id), &stored).await?;
            self.reasons
                .extend(stall.reasons.iter().map(|reason| format!("Batch {id}, which this one waits for: {reason}")));
        }
        Ok(())
    }

    async fn of_released_jobs(
        project: &Project,
        catalog: &Catalog,
        batch: &Batch,
        diagnosis: Option<&BatchDiagnosis>,
        stored: &FailuresByBatch,
    ) -> Result<Stall> {
        let mut stall =
            Stall { batch: batch.id, app: batch.app.clone(), reasons: Vec::new(), paused: false, example: None };
        let Some(app) = catalog.apps.values().find(|app| app.name == batch.app) else { return Ok(stall) };
        let can_retry = diagnosis.is_some_and(|diagnosis| diagnosis.queues.iter().any(|queue| queue.can_retry));
        let retry_command = if can_retry || batch.has_paused_version {
            failures::retry_command(project, batch.id).await?
        } else {
            None
        };
        if batch.unsent > 0 && !batch.cancelled {
            stall.add_pauses(project, catalog, app, diagnosis, retry_command.as_deref()).await?;
        }
        let reasons = &mut stall.reasons;
        let is_running = BatchSummary::from(batch).state == "running";
        if is_running && batch.suspended {
            stall.paused = true;
            reasons.push(format!(
                "The batch is paused, so hosts only finish the tasks that they have. Continue it with `muster batch resume {}`.",
                batch.id
            ));
        }
        if is_running && app.settings.deprecated {
            reasons.push(format!(
                "{0} is deprecated, so none of the batch's tasks is sent. Cancel the batch, or have the admin run `muster app set {0} --deprecated=false`.",
                app.name
            ));
        } else if !stall.paused
            && let Some(diagnosis) = diagnosis
        {
            reasons.extend(obstacles(project, diagnosis, retry_command.as_deref()));
        }
        let of_batch = stored.get(&batch.id).into_iter().flatten();
        reasons.extend(of_batch.map(|(failure, count)| stored_failures::describe(failure, *count)));
        if batch.assimilated < batch.jobs {
            reasons.extend(held::describe(app));
        }
        Ok(stall)
    }

    async fn add_pauses(
        &mut self,
        project: &Project,
        catalog: &Catalog,
        app: &App,
        diagnosis: Option<&BatchDiagnosis>,
        retry_command: Option<&str>,
    ) -> Result<()> {
        let is_blocked = diagnosis.is_some_and(BatchDiagnosis::is_blocked);
        let mut found = pauses::batch_pauses(catalog, app, self.batch);
        self.reasons.extend(
            found
                .iter()
                .map(|(version, pause)| pauses::describe_batch_pause(app, self.batch, version, pause, retry_command)),
        );
        // A paused version is not reported for a batch that can continue with another version.
        if is_blocked && found.is_empty() && diagnosis.is_some_and(BatchDiagnosis::has_pause_refusal) {
            found = pauses::version_pauses(project, catalog, app);
            self.reasons
                .extend(found.iter().map(|(version, pause)| pauses::describe_version_pause(app, version, pause)));
        }
        if let Some((_, pause)) = found.first() {
            self.paused = is_blocked;
            self.example = FailureCause::of_pause(project, app, pause).await?;
        }
        Ok(())
    }
}

impl Stalls {
    /// Finds all stalled batches and paused versions. One pass over the active hosts serves all batches, and it stops
    /// once enough suitable hosts are found.
    pub async fn find(project: &Project, app: Option<AppId>) -> Result<Stalls> {
        let mut session = project.database.snapshot().await?;
        let catalog = session.catalog().await?;
        let unfinished = session.unfinished_batches(app).await?;
        drop(session);
        let sending = unfinished.iter().filter(|batch| needs_survey(project, batch)).map(|batch| batch.id).collect();
        let diagnosis = survey_batches(project, &catalog, &sending, SurveyDepth::UntilSatisfied).await?;
        let stored = read_failures(project).await?;
        let mut batches = Vec::new();
        for batch in &unfinished {
            let stall = Stall::with_failures(project, &catalog, batch, diagnosis.get(&batch.id), &stored).await?;
            if !stall.reasons.is_empty() {
                batches.push(stall);
            }
        }
        Ok(Stalls { batches, versions: pauses::paused_versions(project, &catalog, app).await? })
    }
}

async fn read_failures(project: &Project) -> Result<FailuresByBatch> {
    Ok(project.database.read().await?.failures_by_batch(stored_failures::MAX_CAUSES).await?)
}

/// Whether the batch should be checked against the active hosts. The check is skipped while the configuration files
/// have errors, because the server then uses different rules than this process would.
pub(super) fn needs_survey(project: &Project, batch: &Batch) -> bool {
    (batch.unsent > 0 || batch.broadcasts) && project.check_config_files().is_ok()
}
