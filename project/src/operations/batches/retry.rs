//! Reruns a batch's failed jobs, or selected jobs even if they are validated.

use super::long_operations::{JobEffect, finish_operation, lock_next_jobs};
use super::new_limits::{self, LimitChange, NewLimits};
use super::stages;
use crate::Project;
use crate::error::ProjectError::{Invalid, NotFound};
use crate::error::{ProjectError, Result, bail, ensure};
use crate::operations::Payer;
use crate::transactions::retry_on_conflict;
use muster_config::Config;
use muster_db::{Batch, BatchOperation, OperationCounts, OperationId, OperationProgress, Session, Submitter};
use muster_protocol::codes::exit_status::DOWNLOAD_FAILED;
use muster_protocol::{AppId, BatchId, HostId, Time, UserId, VersionNumber};
use muster_validator::{InstanceOrigin, Job, Symptom};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Selects the tasks to run again. Give at most one of `tasks`, `host`, `user` and `version`. With none, the failed tasks
/// run again.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RetrySelection {
    /// The tasks with these numbers.
    pub tasks: Option<Vec<u64>>,
    /// The tasks that depend on this host's results. Only for operators.
    #[schema(value_type = Option<i64>)]
    pub host: Option<HostId>,
    /// The tasks that depend on this user's results. Only for operators.
    #[schema(value_type = Option<i64>)]
    pub user: Option<UserId>,
    /// The tasks that depend on results of this version, such as `1.02`, on any platform.
    pub version: Option<String>,
    /// New limits for every task of the batch that is sent from now on.
    #[serde(skip_serializing_if = "NewLimits::is_empty")]
    pub limits: NewLimits,
    /// Set the limits even if no active host fits them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_infeasible: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Rerun)]
pub struct RetryOutcome {
    pub retried: u64,
    /// Unfinished tasks that may now be sent to hosts that have already had them.
    pub reopened: u64,
    /// Tasks that cannot run again: their inputs are deleted, they are purged or cancelled, or they failed and are not
    /// assimilated yet.
    pub left: u64,
    /// True if the batch, or a version of its app, was paused and now continues. Absent otherwise.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resumed: bool,
    /// True if the batch's limits were changed. Absent otherwise.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub limits_changed: bool,
    /// Absent if there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Stores the changes to the batch's limits in the transaction that begins the retry.
pub(in crate::operations) async fn retry(
    project: &Project,
    submitter: &Submitter,
    batch: &Batch,
    selection: &RetrySelection,
    changes: &[LimitChange],
) -> Result<RetryOutcome> {
    let operation = choose_operation(project, submitter, batch, selection).await?;
    check_queue_limit(project, batch, &operation).await?;
    let (id, resumed) = retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        let id = session.begin_operation(batch.id, &operation, crate::now()).await?;
        new_limits::store(&mut session, batch.id, changes).await?;
        let resumed = session.resume_batch(batch.id).await?;
        if !changes.is_empty() {
            session.bump_limits_revision().await?;
        }
        session.commit().await?;
        Ok::<_, ProjectError>((id, resumed))
    })
    .await?;
    stages::review_held_jobs(project, batch).await?;
    let OperationCounts { changed, reopened, skipped } = finish_operation(project, id).await?;
    let left = match operation {
        // Purged failed jobs have no rows, so the number left is derived from the batch's count.
        BatchOperation::Retry { .. } => batch.failed.saturating_sub(changed),
        _ => skipped,
    };
    Ok(RetryOutcome {
        retried: changed,
        reopened,
        left,
        resumed,
        limits_changed: !changes.is_empty(),
        warnings: Vec::new(),
    })
}

/// Lifts the pauses of an app's batches and begins a retry of each paused batch. The caller finishes the returned
/// operations after it commits.
pub(in crate::operations) async fn resume_for_new_version(
    session: &mut Session,
    app: AppId,
) -> Result<Vec<OperationId>> {
    let mut operations = Vec::new();
    let batches = session.paused_batches(app).await?;
    for &batch in &batches {
        let restart_disagreeing = is_paused_for_disagreement(session, batch).await?;
        let retry = BatchOperation::Retry { restart_disagreeing };
        operations.push(session.begin_operation(batch, &retry, crate::now()).await?);
    }
    session.reset_trials(&batches).await?;
    Ok(operations)
}

async fn is_paused_for_disagreement(session: &mut Session, batch: BatchId) -> Result<bool> {
    Ok(session.batch_trial(batch).await?.pauses().values().any(|pause| pause.symptom == Symptom::Disagreed))
}

async fn choose_operation(
    project: &Project,
    submitter: &Submitter,
    batch: &Batch,
    selection: &RetrySelection,
) -> Result<BatchOperation> {
    let RetrySelection { tasks, host, user, version, .. } = selection;
    ensure!(
        submitter.operator || (host.is_none() && user.is_none()),
        Forbidden,
        "only operators may run tasks again by host or user; choose them by task or version, or ask the project's admin"
    );
    Ok(match (tasks, *host, *user, version) {
        (None, None, None, None) => {
            // If other jobs validate, a disagreement points to one bad host, and the next instance settles it.
            let restart_disagreeing = batch.validated == 0
                || is_paused_for_disagreement(&mut project.database.read().await?, batch.id).await?;
            BatchOperation::Retry { restart_disagreeing }
        }
        (Some(tasks), None, None, None) => {
            ensure!(!tasks.is_empty(), Invalid, "the list of tasks is empty; name at least one");
            if let Some(task) = tasks.iter().find(|&&task| task >= batch.next_task) {
                let Batch { id, next_task, .. } = batch;
                bail!(NotFound, "batch {id} has no task {task}; its tasks are numbered below {next_task}");
            }
            BatchOperation::RerunTasks(crate::distinct(tasks.iter().copied()))
        }
        (None, Some(host), None, None) => {
            let known = project.database.read().await?.known_host(host).await?;
            known.ok_or_else(|| NotFound(format!("there is no host {host}; see `muster host list`")))?;
            BatchOperation::RerunWithout(InstanceOrigin::Host(host))
        }
        (None, None, Some(user), None) => {
            let exists = project.database.read().await?.user_ever_existed(user).await?;
            ensure!(exists, NotFound, "there is no user {user}; see `muster user list`");
            BatchOperation::RerunWithout(InstanceOrigin::User(user))
        }
        (None, None, None, Some(version)) => {
            let number = version.parse::<VersionNumber>().map_err(|error| Invalid(error.to_string()))?;
            let app = project.app(&batch.app).await?;
            let versions = app.versions.iter().filter(|version| version.number == number);
            let ids = Vec::from_iter(versions.map(|version| version.id));
            ensure!(!ids.is_empty(), NotFound, "{} has no version {number}; see `muster version list`", app.name);
            BatchOperation::RerunWithout(InstanceOrigin::Versions(ids))
        }
        _ => bail!(Invalid, "tasks are chosen by only one of task, host, user and version; retry once for each"),
    })
}

async fn check_queue_limit(project: &Project, batch: &Batch, operation: &BatchOperation) -> Result<()> {
    let mut session = project.database.snapshot().await?;
    let Some(limit) = Payer::of_batch(&mut session, batch).await?.association.limits.queued_jobs else { return Ok(()) };
    let queued = session.lock_queued_jobs(batch.priority_inputs.association).await?;
    drop(session);
    let more = match operation {
        BatchOperation::Retry { .. } => batch.failed,
        _ => count_ended_among_chosen(project, batch.id, operation).await?,
    };
    ensure!(
        more == 0 || queued + more <= limit,
        Conflict,
        "with {queued} unfinished tasks, {more} more would exceed the limit max_queued_jobs = {limit}; wait for some to finish"
    );
    Ok(())
}

/// Counts the finished jobs that the operation would restart, by applying it to copies of the jobs.
async fn count_ended_among_chosen(project: &Project, batch: BatchId, operation: &BatchOperation) -> Result<u64> {
    let config = project.config();
    let mut progress = OperationProgress {
        batch,
        operation: operation.clone(),
        position: 0,
        counts: OperationCounts::default(),
        finished: false,
    };
    let mut count = 0;
    while let Some(jobs) = lock_next_jobs(&mut project.database.snapshot().await?, &mut progress).await? {
        for mut job in jobs.into_iter().filter(|job| job.progress.is_decided()) {
            count += u64::from(rerun(&mut job, operation, &config, crate::now()) == JobEffect::Changed);
        }
    }
    Ok(count)
}

pub(super) fn rerun(job: &mut Job, operation: &BatchOperation, config: &Config, now: Time) -> JobEffect {
    let changed_if = |is_changed| if is_changed { JobEffect::Changed } else { JobEffect::Skipped };
    let is_decided = job.progress.is_decided();
    match operation {
        BatchOperation::RerunWithout(origin) if job.depends_on(origin) => {
            changed_if(job.rerun_without(origin, config, now))
        }
        BatchOperation::RerunTasks(_) if is_decided => {
            changed_if(!job.progress.is_cancelled() && job.restart(config, now))
        }
        BatchOperation::RerunTasks(_) => reopen(job, true, config, now),
        BatchOperation::Retry { .. } if job.progress.has_failed() => {
            changed_if(job.restart_failed(config, now).is_ok())
        }
        BatchOperation::Retry { restart_disagreeing } if !is_decided => reopen(job, *restart_disagreeing, config, now),
        BatchOperation::RetryDownloads if has_failed_download(job) => {
            let is_changed =
                if job.progress.has_failed() { job.restart_failed(config, now).is_ok() } else { job.forget_errors() };
            changed_if(is_changed)
        }
        _ => JobEffect::None,
    }
}

fn has_failed_download(job: &Job) -> bool {
    job.current_instances()
        .iter()
        .any(|instance| instance.returned.is_some_and(|report| report.exit_status == DOWNLOAD_FAILED))
}

/// Lets an undecided job be sent again, by restarting it or by forgetting its errors.
fn reopen(job: &mut Job, restart_disagreeing: bool, config: &Config, now: Time) -> JobEffect {
    let is_reopened =
        if restart_disagreeing && job.has_disagreement() { job.restart(config, now) } else { job.forget_errors() };
    if is_reopened { JobEffect::Reopened } else { JobEffect::None }
}
