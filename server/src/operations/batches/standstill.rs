//! Why a batch stands still. `batch show`, `batch wait`, `explain`, `status` and the dashboard all take their reasons
//! from [`Standstill::of`], so a new reason is added there.

use super::failures::Cause;
use super::pauses::{self, PausedVersion};
use super::waiting::{Depth, survey_batches};
use super::{Waiting, obstacles};
use crate::Project;
use crate::operations::{held, troubles};
use anyhow::Result;
use muster_db::Batch;
use muster_protocol::{AppId, BatchId};
use muster_scheduler::{App, Catalog};
use serde::Serialize;

#[derive(Serialize)]
pub struct Standstill {
    pub batch: BatchId,
    pub app: String,
    /// Everything that holds the batch up and will not pass by waiting alone, in sentences. Empty if nothing does.
    pub reasons: Vec<String>,
    /// A pause keeps every active host from being sent its tasks.
    pub paused: bool,
    /// One of the results that caused a pause, with its stderr or its first difference.
    pub example: Option<Cause>,
}

/// All that stands still in a project.
pub struct Standstills {
    pub batches: Vec<Standstill>,
    pub versions: Vec<PausedVersion>,
}

impl Standstill {
    /// `waiting` is absent if the batch has nothing to send, or the hosts could not be surveyed.
    pub async fn of(
        project: &Project,
        catalog: &Catalog,
        batch: &Batch,
        waiting: Option<&Waiting>,
    ) -> Result<Standstill> {
        let mut standstill =
            Standstill { batch: batch.id, app: batch.app.clone(), reasons: Vec::new(), paused: false, example: None };
        let Some(app) = catalog.apps.values().find(|app| app.name == batch.app) else { return Ok(standstill) };
        if batch.unsent > 0 && !batch.cancelled {
            standstill.add_pauses(project, catalog, app, waiting).await?;
        }
        let reasons = &mut standstill.reasons;
        if let Some(waiting) = waiting.filter(|_| !standstill.paused) {
            reasons.extend(obstacles(project, waiting));
        }
        let held_up = project.database.read().await?.troubles_by_cause(None, Some(batch.id), troubles::KINDS).await?;
        reasons.extend(held_up.iter().map(|(trouble, count)| troubles::line(trouble, *count)));
        reasons.extend(held::line(app).filter(|_| batch.assimilated < batch.tasks));
        Ok(standstill)
    }

    async fn add_pauses(
        &mut self,
        project: &Project,
        catalog: &Catalog,
        app: &App,
        waiting: Option<&Waiting>,
    ) -> Result<()> {
        let is_blocked = waiting.is_some_and(Waiting::is_blocked);
        let mut found = pauses::of_batch(catalog, app, self.batch);
        self.reasons.extend(found.iter().map(|(version, pause)| pauses::batch_line(app, self.batch, version, pause)));
        // A paused version is no concern of a batch that goes on with another.
        if is_blocked && found.is_empty() && waiting.is_some_and(Waiting::has_met_pause) {
            found = pauses::of_versions(project, catalog, app);
            self.reasons.extend(found.iter().map(|(version, pause)| pauses::version_line(app, version, pause)));
        }
        if let Some((_, pause)) = found.first() {
            self.paused = is_blocked;
            self.example = Cause::of_pause(project, app, pause).await?;
        }
        Ok(())
    }
}

impl Standstills {
    /// Goes through the active hosts once for all batches, and only until enough of them are found able.
    pub async fn find(project: &Project, app: Option<AppId>) -> Result<Standstills> {
        let mut session = project.database.snapshot().await?;
        let catalog = session.catalog().await?;
        let unfinished = session.unfinished_batches(app).await?;
        drop(session);
        let sending = unfinished.iter().filter(|batch| needs_survey(project, batch)).map(|batch| batch.id).collect();
        let waiting = survey_batches(project, &catalog, &sending, Depth::UntilSatisfied).await?;
        let mut batches = Vec::new();
        for batch in &unfinished {
            let standstill = Standstill::of(project, &catalog, batch, waiting.get(&batch.id)).await?;
            batches.extend(Some(standstill).filter(|it| !it.reasons.is_empty()));
        }
        Ok(Standstills { batches, versions: pauses::paused_versions(project, &catalog, app).await? })
    }
}

/// While the admin's files are broken, the server goes by other rules than this process would.
pub(super) fn needs_survey(project: &Project, batch: &Batch) -> bool {
    (batch.unsent > 0 || batch.broadcasts) && project.check_rules().is_ok()
}
