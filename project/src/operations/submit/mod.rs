//! Creates batches or adds to them, atomically. Each submission is planned and written as a draft, which is
//! neither counted nor sent, and one last transaction publishes all the drafts.
//!
//! A new option is a field of [`Submission`]. If it sets something about each job, `options` passes it to the resolver
//! that `create_work` shares. If it decides which jobs there are, `combinations` and `plan` turn it into the parts that
//! `drafts` writes.

mod app_templates;
mod batch_references;
mod checks;
mod combinations;
mod comparison;
mod drafts;
mod fingerprint;
mod folders;
mod forecast;
mod grouping;
mod idempotency;
mod limits;
mod long_jobs;
mod new_limits;
mod options;
mod outputs;
mod own_files;
mod parameters;
mod placeholders;
mod plan;
mod preview;
mod request;
mod resources;
mod stages;
mod survey;
mod surveyor;
mod table;
mod text_list;

pub use batch_references::{BatchOutput, BatchReference};
pub use drafts::discard_abandoned_drafts;
pub use forecast::{Estimate, Feasibility, Forecast};
pub use idempotency::expire_receipts;
pub(super) use long_jobs::checkpoint_advice;
pub(super) use new_limits::check_new_limits;
pub use parameters::Parameter;
pub(super) use plan::check_job_names;
pub(super) use preview::{InputSizes, SubmissionPreview};
pub use request::{Submission, SubmitRequest};
pub use resources::Resources;
pub use table::{Commas, MAX_TABLE_BYTES, TaskTable, read_table};
pub use table::{check_quotes, declared_separator, detect_separator};

use super::payers::{NewJobs, Payer, check_capacity};
use crate::Project;
use crate::error::{Context, ProjectError, Result, ensure};
use crate::transactions::retry_on_conflict;
use drafts::{DraftWriter, discard};
use idempotency::IdempotencyKey;
use muster_db::{Draft, Submitter};
use plan::{Purpose, SubmissionPlan, plan};
use surveyor::Surveyor;
use tokio_util::sync::CancellationToken;

/// A callback that receives the number of steps just completed and the total. A step is an input stored or a job
/// written.
type ProgressCallback<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// Carries out the request and returns one forecast for each submission.
pub async fn submit(
    project: &Project,
    submitter: &Submitter,
    request: &SubmitRequest,
    stop: &CancellationToken,
    progress: ProgressCallback<'_>,
) -> Result<Vec<Forecast>> {
    ensure!(!request.submissions.is_empty(), Invalid, "there is nothing to submit; give at least one submission");
    let key = IdempotencyKey::of(submitter, request).await?;
    if let Some(key) = &key
        && let Some(earlier) = key.find_earlier_reply(project).await?
    {
        return Ok(earlier);
    }
    let purpose = if request.dry_run { Purpose::DryRun } else { Purpose::Submit };
    let mut plans = Vec::new();
    request.submissions.iter().try_for_each(Submission::check_name)?;
    let order = stages::parents_first(&request.submissions)?;
    let counts_hosts = request.dry_run;
    let mut surveyor = Surveyor::new(project, counts_hosts).await?;
    for submission in order.iter().map(|&index| &request.submissions[index]) {
        let planned = async {
            let mut plan = plan(&mut surveyor, submitter, submission, purpose, &plans).await?;
            check_feasibility(&mut plan, request)?;
            Ok::<_, ProjectError>(plan)
        };
        let plan = planned.await.map_err(|error| match &submission.name {
            Some(name) if request.submissions.len() > 1 => error.context(format!("in the action {name}")),
            _ => error,
        })?;
        plans.push(plan);
    }
    drop(surveyor);
    stages::check_cycles(&mut project.database.snapshot().await?, &plans).await?;
    check_capacity(project, &mut project.database.snapshot().await?, &new_jobs(&plans), NewJobs::Planned).await?;
    if request.dry_run {
        return Ok(in_request_order(&order, plans.into_iter().map(|plan| plan.forecast)));
    }
    let steps = |plan: &SubmissionPlan<'_>| plan.submission.files().count() as u64 + plan.forecast.tasks;
    let total = plans.iter().map(steps).sum();
    let mut writer = DraftWriter { project, stop, progress: &|more| progress(more, total), drafts: Vec::new() };
    let published = async {
        for index in 0..plans.len() {
            let (earlier, rest) = plans.split_at_mut(index);
            writer.write(&mut rest[0], earlier).await?;
        }
        publish(project, key.as_ref(), &plans, &order, &writer.drafts).await
    };
    let published = published.await;
    if !matches!(published, Ok(true)) {
        for draft in &writer.drafts {
            // If discarding fails too, the draft stays hidden until a server removes it.
            let _ = discard(project, draft.id).await;
        }
    }
    match (published.context("nothing was submitted")?, &key) {
        (false, Some(key)) => key.find_earlier_reply(project).await?.context("the receipt for that `key` is missing"),
        _ => Ok(in_request_order(&order, plans.into_iter().map(|plan| plan.forecast))),
    }
}

/// Rejects a plan that no active host can run, unless the request allows that. A dry run only records the refusal.
fn check_feasibility(plan: &mut SubmissionPlan<'_>, request: &SubmitRequest) -> Result<()> {
    let forecast = &mut plan.forecast;
    // Only a scale comparison that runs on no class of host has no parts.
    let is_empty = plan.parts.is_empty();
    let Some(reason) = forecast.feasibility.reason.clone() else { return Ok(()) };
    let is_allowed =
        if is_empty { request.dry_run && forecast.feasibility.status == "unchecked" } else { request.allow_infeasible };
    if is_allowed {
        forecast.warnings.push(if is_empty { reason } else { format!("the tasks wait for hosts that fit; {reason}") });
        return Ok(());
    }
    let refusal = match is_empty {
        true => reason,
        false => {
            format!("the active hosts cannot run this; {reason}. With `allow_infeasible` it waits for hosts that can")
        }
    };
    ensure!(request.dry_run, Invalid, "{refusal}");
    forecast.refusal = Some(refusal);
    Ok(())
}

/// Undoes the sorting of a request's submissions. `order` has the index in the request of each item.
fn in_request_order<T>(order: &[usize], items: impl Iterator<Item = T>) -> Vec<T> {
    std::collections::BTreeMap::from_iter(order.iter().zip(items)).into_values().collect()
}

fn new_jobs<'a>(plans: &'a [SubmissionPlan<'_>]) -> Vec<(&'a Payer, u64)> {
    plans.iter().map(|plan| (&plan.payer, plan.forecast.tasks)).collect()
}

/// Publishes the drafts. Returns false if a request with the same key was published meanwhile.
async fn publish(
    project: &Project,
    key: Option<&IdempotencyKey<'_>>,
    plans: &[SubmissionPlan<'_>],
    order: &[usize],
    drafts: &[Draft],
) -> Result<bool> {
    let forecasts = in_request_order(order, plans.iter().map(|plan| &plan.forecast));
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        if let Some(key) = key
            && !key.store_reply(&mut session, &forecasts).await?
        {
            return Ok(false);
        }
        stages::check_cycles(&mut session, plans).await?;
        for draft in drafts {
            ensure!(session.publish_draft(draft).await?, Conflict, "batch {} was cancelled meanwhile", draft.batch);
        }
        check_capacity(project, &mut session, &new_jobs(plans), NewJobs::Added).await?;
        session.commit().await?;
        Ok(true)
    })
    .await
}
