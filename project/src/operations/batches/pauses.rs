//! Builds the messages that describe pauses. A version is paused, in one batch or in all, when its first results are
//! all bad.

use super::failures::FailureCause;
use crate::Project;
use crate::error::Result;
use muster_model::{App, Version};
use muster_protocol::{AppId, BatchId, VersionId};
use muster_scheduler::{Catalog, Queue};
use muster_validator::{Pause, Symptom};
use serde::Serialize;
use std::sync::Arc;

/// A version that is paused in every batch.
#[derive(Serialize)]
pub struct PausedVersion {
    pub app: String,
    pub version: String,
    pub reason: String,
    /// One of the failures, with its stderr.
    pub example: Option<FailureCause>,
}

pub(super) async fn paused_versions(
    project: &Project,
    catalog: &Catalog,
    app: Option<AppId>,
) -> Result<Vec<PausedVersion>> {
    let mut found = Vec::new();
    for app in catalog.apps.values().filter(|candidate| app.is_none_or(|id| id == candidate.id)) {
        for (version, pause) in version_pauses(project, catalog, app) {
            found.push(PausedVersion {
                app: app.name.clone(),
                version: version_label(version),
                reason: describe_version_pause(app, version, pause),
                example: FailureCause::of_pause(project, app, pause).await?,
            });
        }
    }
    Ok(found)
}

/// Returns the paused versions among those that the app's new jobs would be sent with.
pub(super) fn version_pauses<'a>(
    project: &Project,
    catalog: &'a Catalog,
    app: &'a App,
) -> Vec<(&'a Version, &'a Pause)> {
    let paused = &catalog.queues.pauses().everywhere;
    if paused.is_empty() {
        return Vec::new();
    }
    let served: Vec<VersionId> =
        app.current_versions(&project.project_config().classes).into_iter().map(|(id, _)| id).collect();
    let versions = app.versions.iter().filter(|version| served.contains(&version.id));
    versions.filter_map(|version| Some((version, paused.get(&version.id)?))).collect()
}

/// Returns the batch's own pauses, except those of versions that its jobs are no longer sent with.
pub(super) fn batch_pauses<'a>(catalog: &'a Catalog, app: &'a App, batch: BatchId) -> Vec<(&'a Version, &'a Pause)> {
    let Some(paused) = catalog.queues.pauses().in_batches.get(&batch) else { return Vec::new() };
    let queues = Vec::from_iter(catalog.queues.all().into_iter().filter(|queue| queue.batch == batch));
    let is_in_use = |version: &&Version| {
        let needs_version = |queue: &&Arc<Queue>| {
            queue.attributes.pinned_version == Some(version.number) || queue.lane.version == Some(version.id)
        };
        !app.versions.is_superseded(version, false) || queues.iter().any(needs_version)
    };
    app.live_versions().filter(is_in_use).filter_map(|version| Some((version, paused.get(&version.id)?))).collect()
}

pub(super) fn describe_batch_pause(
    app: &App,
    batch: BatchId,
    version: &Version,
    pause: &Pause,
    retry_command: Option<&str>,
) -> String {
    let remedy = match (pause.symptom, retry_command) {
        (Symptom::Failed, Some(command)) => format!("It continues with higher limits: `{command}`."),
        (Symptom::Failed, None) => format!(
            "It continues once {} has a new version, or with `muster batch retry {batch}` if the cause was elsewhere.",
            app.name
        ),
        (Symptom::Rejected | Symptom::Disagreed, _) => {
            format!("It continues once {} has a new version or another validator.", app.name)
        }
    };
    format!("The batch is paused for version {}{}. {remedy}", version_label(version), describe_evidence(pause))
}

pub(super) fn describe_version_pause(app: &App, version: &Version, pause: &Pause) -> String {
    format!(
        "Version {} of {} is paused in every batch{}. Add a new version, deprecate this one to go back to the one \
         before, or run `muster batch retry` on a batch of {1} to try it again.",
        version_label(version),
        app.name,
        describe_evidence(pause)
    )
}

fn describe_evidence(pause: &Pause) -> String {
    let hosts: Vec<_> = pause.hosts.iter().map(|host| format!("host {host}")).collect();
    let on_hosts = if hosts.is_empty() { String::new() } else { format!(" on {}", hosts.join(" and ")) };
    let symptom = match pause.symptom {
        Symptom::Failed => "all failed",
        Symptom::Rejected => "were all rejected by the validator",
        Symptom::Disagreed => "all disagreed with those of other computers",
    };
    format!("{on_hosts}: the first {} results {symptom}", pause.results)
}

fn version_label(version: &Version) -> String {
    let class = if version.plan_class.is_empty() { String::new() } else { format!(" {}", version.plan_class) };
    format!("{}{class} ({})", version.number, version.platform)
}
