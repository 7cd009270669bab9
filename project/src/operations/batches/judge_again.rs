//! Revalidates an app's disagreeing instances when its validator changes.

use super::long_operations::{JobEffect, finish_operation};
use crate::Project;
use crate::error::Result;
use crate::operations::apps::check_replication;
use crate::transactions::retry_on_conflict;
use muster_config::Config;
use muster_db::{BatchOperation, OperationCounts, Session};
use muster_model::App;
use muster_protocol::{InstanceKey, Time};
use muster_validator::{Job, ProcessingConfig};
use std::collections::HashSet;

/// Stores a changed app. If its validation settings differ from `before`, its batches' pauses are lifted and their
/// disagreeing instances become due for validation. Returns how many jobs were reopened (`changed`), and how many could
/// not be because their outputs are deleted (`skipped`).
pub async fn change_app(project: &Project, app: &App, before: &ProcessingConfig) -> Result<OperationCounts> {
    check_replication(app)?;
    let begin = || async {
        let mut session = project.database.write().await?;
        let mut operations = Vec::new();
        if !app.processing.validates_like(before) {
            let batches = session.batches_lacking_canonical(app.id).await?;
            for &batch in &batches {
                operations.push(session.begin_operation(batch, &BatchOperation::JudgeAgain, crate::now()).await?);
            }
            session.reset_trials(&batches).await?;
        }
        session.update_app(app).await?;
        session.commit().await.map(|()| operations)
    };
    let mut total = OperationCounts::default();
    for operation in retry_on_conflict(begin).await? {
        let counts = finish_operation(project, operation).await?;
        total.changed += counts.changed;
        total.skipped += counts.skipped;
    }
    Ok(total)
}

pub(super) async fn instances_with_deleted_outputs(
    session: &mut Session,
    jobs: &[Job],
) -> Result<HashSet<InstanceKey>> {
    let differing: Vec<_> = jobs.iter().filter(|job| job.has_disagreement()).map(|job| job.id).collect();
    let outputs = session.output_records_of(&differing).await?;
    Ok(outputs.into_iter().filter(|(_, output)| output.deleted).map(|((instance, _), _)| instance).collect())
}

pub(super) fn reopen(job: &mut Job, deleted: &HashSet<InstanceKey>, config: &Config, now: Time) -> JobEffect {
    if !job.has_disagreement() || job.progress.is_cancelled() {
        return JobEffect::None;
    }
    let id = job.id;
    let has_outputs = |number| !deleted.contains(&InstanceKey { job: id, number });
    if job.revalidate(has_outputs, config, now) { JobEffect::Changed } else { JobEffect::Skipped }
}
