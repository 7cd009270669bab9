//! Gathers the details of a batch's progress: its priority, pace, failures and obstacles.

use super::diagnosis::{SurveyDepth, survey_batches};
use super::empty_outputs::{self, EmptyOutputs};
use super::failures::{self, FailureCause};
use super::stall::needs_survey;
use super::{
    BatchSummary, BatchUsage, InstanceCounts, RetryAdvice, Stall, batch_usage, grouping, platform_differences,
};
use crate::Project;
use crate::error::{Context, Result};
use crate::operations::stored_failures::{self, FailureGroup};
use muster_db::Batch;
use muster_protocol::{BatchId, Time};
use muster_scheduler::priority;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct BatchDetails {
    #[serde(flatten)]
    pub summary: BatchSummary,
    pub results: InstanceCounts,
    /// The estimated time left, at the batch's pace so far. Null until a task has ended.
    pub seconds_left: Option<f64>,
    /// What the validated tasks used. Null until there is one.
    pub usage: Option<BatchUsage>,
    /// The unfinished batches that its waiting or held tasks need. Absent if there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<i64>)]
    pub waits_for: Vec<BatchId>,
    pub priority: i64,
    pub factors: Vec<PriorityFactor>,
    pub failures: Vec<FailureCause>,
    /// Null if no validated output is empty.
    pub empty_outputs: Option<EmptyOutputs>,
    /// Explains the unverified results. Absent if there are none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unverified_note: Option<String>,
    /// Says how the tasks are grouped. Absent if they go alone and no size was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group_note: Option<String>,
    /// What the validator or assimilator cannot finish, as in `muster status`.
    #[schema(value_type = Vec<serde_json::Value>)]
    pub troubles: Vec<FailureGroup>,
    /// A message for each of those failures, and for every other obstacle that waiting alone will not remove.
    pub obstacles: Vec<String>,
    /// Whether all of the batch's remaining tasks are set aside.
    pub stuck: bool,
    /// The retry that raises the limits which attempts have exceeded. Absent if none needs to be raised.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_with: Option<RetryAdvice>,
    /// Whether every task that could be sent has failed on each active host that can run it, and none is running.
    #[serde(default)]
    pub exhausted: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PriorityFactor {
    pub name: String,
    pub value: f64,
    pub weight: f64,
    pub product: f64,
}

pub async fn batch_details(project: &Project, batch: &Batch) -> Result<BatchDetails> {
    let mut session = project.database.snapshot().await?;
    let sharing = project.config().sharing;
    let now = crate::now();
    let results = InstanceCounts::of(session.count_instances(None, Some(batch.id)).await?);
    let tree = session.share_tree(false).await?;
    let pace = session.batch_speed(batch.id).await?;
    let stored_failures =
        session.failures_by_batch(stored_failures::MAX_CAUSES).await?.remove(&batch.id).unwrap_or_default();
    let catalog = session.catalog().await?;
    let waits_for = super::stages::awaited_batches(&mut session, batch).await?;
    drop(session);
    let factors = batch.priority_inputs.factors(&tree, &tree.factors(now, &sharing), &sharing, now);
    let sending = needs_survey(project, batch).then_some(batch.id).into_iter().collect();
    let diagnosis = survey_batches(project, &catalog, &sending, SurveyDepth::UntilSatisfied).await?.remove(&batch.id);
    let mut stall = Stall::of(project, &catalog, batch, diagnosis.as_ref()).await?;
    if batch.waiting > 0 {
        stall.add_ancestors(project, &catalog, batch).await?;
    }
    let app = catalog.apps.values().find(|app| app.name == batch.app).context("the batch's app is missing")?;
    // The example in `stall` is not used, because a paused version's example may come from another submitter's
    // batch.
    let (failures, retry_with) = failures::by_cause(project, app, batch.id).await?;
    let group_note = grouping::describe(&mut project.database.read().await?, app, batch.id).await?;
    let ended = batch.ended();
    let set_aside: u64 =
        stored_failures.iter().filter(|(failure, _)| failure.retry_at == Time::NEVER).map(|(_, count)| count).sum();
    let exhausted =
        diagnosis.is_some_and(|diagnosis| diagnosis.is_exhausted()) && results.in_progress + results.pending == 0;
    let can_end = !batch.broadcasts && batch.held == 0 && !exhausted;
    let started = pace.first_sent.filter(|_| ended > 0 && can_end);
    Ok(BatchDetails {
        summary: BatchSummary::new(batch, stall.paused),
        seconds_left: started
            .map(|start| (now.since(start).as_secs_f64() * (batch.jobs - ended) as f64 / ended as f64).round()),
        usage: batch_usage(project, batch).await?,
        waits_for,
        priority: priority(&factors),
        factors: factors
            .map(|factor| PriorityFactor {
                name: factor.name.into(),
                value: factor.value,
                weight: factor.weight,
                product: factor.value * factor.weight,
            })
            .into(),
        failures,
        empty_outputs: empty_outputs::find(project, batch.id).await?,
        unverified_note: platform_differences::describe_unverified(app, results.unverified),
        group_note,
        troubles: stored_failures.iter().map(|(failure, count)| FailureGroup::new(failure, *count)).collect(),
        obstacles: stall.reasons,
        retry_with: retry_with.filter(|_| !batch.cancelled && !batch.retired && !batch.broadcasts),
        exhausted,
        stuck: !batch.broadcasts
            && set_aside > 0
            && set_aside + batch.assimilated >= batch.jobs
            && results.unsent + results.in_progress == 0,
        results,
    })
}
