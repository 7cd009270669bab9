//! Applies new limits and resources to a batch's stored submissions, with the checks that a new submission gets.

use super::drafts::starting_size;
use super::survey::{ResolvedRequest, forecast_single};
use super::surveyor::Surveyor;
use super::{Resources, Submission};
use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail, ensure};
use crate::operations::Payer;
use crate::operations::batches::{LimitChange, NewLimits};
use crate::transactions::JOBS_PER_COMMIT;
use muster_db::{Batch, SubmissionLimits, SubmissionSpec};
use muster_model::App;
use muster_protocol::Resource;
use muster_protocol::units::size_text;
use muster_scheduler::resources::{RESOURCE_KEYS, ResourceRequest};
use muster_validator::{InstanceLimits, SentLimits};
use std::time::Duration;

const SIZE_KEYS: [&str; 5] = ["cores_per_task", "gpus_per_task", "gpu_type", "exclusive", "scale"];
const OTHER_KEYS: [&str; 4] = ["time_limit", "memory", "memory_per_cpu", "memory_per_gpu"];
/// A submission keeps all of its earlier limits, for the instances that were sent with them.
const MAX_CHANGES: usize = 100;

/// Returns the changes that the limits make, and warnings about them. It stores nothing.
pub(in crate::operations) async fn check_new_limits(
    project: &Project,
    batch: &Batch,
    limits: &NewLimits,
    allow_infeasible: bool,
) -> Result<(Vec<LimitChange>, Vec<String>)> {
    let mut changes = Vec::<LimitChange>::new();
    let mut warnings = Vec::new();
    if limits.is_empty() {
        return Ok((changes, warnings));
    }
    let given = given_options(limits)?;
    let app = project.app(&batch.app).await?;
    let mut session = project.database.snapshot().await?;
    let submissions = session.lock_limits(batch.id).await?;
    let payer = Payer::of_batch(&mut session, batch).await?;
    drop(session);
    if given.resources.gpu_type.is_some() {
        project.check_config_files()?;
    }
    let coprocessors = project.project_config().classes.coprocessors();
    let counts_hosts = false;
    let mut surveyor = Surveyor::new(project, counts_hosts).await?;
    let mut surveyed = Vec::new();
    for before in submissions {
        let (after, request) = revise(&before, &given, limits, &coprocessors)?;
        if after == before {
            continue;
        }
        // A batch that was filled by many small submissions is checked once for each set of requirements.
        let requirements = (after.cost, request.clone());
        if !surveyed.contains(&requirements) {
            surveyed.push(requirements);
            let resolved = ResolvedRequest { spec: spec_for_survey(&app, &after), request };
            let forecast = forecast_single(&mut surveyor, &app, &resolved, &payer.association).await?;
            if let Some(reason) = forecast.feasibility.reason {
                ensure!(
                    allow_infeasible,
                    Invalid,
                    "the active hosts cannot run this; {reason}. With `allow_infeasible` it waits for hosts that can"
                );
                warnings.push(format!("the tasks wait for hosts that fit; {reason}"));
            }
        }
        changes.push(LimitChange { before, after });
    }
    let lowered = changes.iter().find(|change| change.after.cost.disk < change.before.cost.disk);
    if let Some(change) = lowered {
        check_disk(project, &app, batch, change.after.cost.disk).await?;
    }
    warnings.dedup();
    Ok((changes, warnings))
}

/// Checks the limits on their own, and returns them as the options of a submission.
fn given_options(limits: &NewLimits) -> Result<Submission> {
    let is_fixed = |key: &&String| {
        let key = key.as_str();
        RESOURCE_KEYS.contains(&key) && !SIZE_KEYS.contains(&key) && !OTHER_KEYS.contains(&key)
    };
    if let Some(key) = limits.resources.keys().find(is_fixed) {
        bail!(Invalid, "a retry cannot change `{key}`; it changes limits, and the cores, GPUs and memory of each task");
    }
    let NewLimits { max_output, disk, deadline_seconds, fpops, fpops_bound, .. } = *limits;
    let resources = Resources::from(limits.resources.clone());
    let given =
        Submission { max_output, disk, deadline_seconds, fpops, fpops_bound, resources, ..Submission::default() };
    given.check_numbers()?;
    Ok(given)
}

fn revise(
    before: &SubmissionLimits,
    given: &Submission,
    limits: &NewLimits,
    coprocessors: &[Resource],
) -> Result<(SubmissionLimits, ResourceRequest)> {
    ensure!(
        !before.has_named_jobs,
        Conflict,
        "the batch has tasks from BOINC's tools, each with limits of its own; create them again with other limits"
    );
    let options = given.resources.parse()?.over(&before.attributes, given.resources.exclusive.is_some());
    let requests = options.resolve(coprocessors).map_err(Invalid)?;
    let Some(request) = requests.first().filter(|request| requests.len() == 1 && request.spread().is_none()) else {
        bail!(Invalid, "a retry takes one `scale`, of one host at most");
    };
    let mut after = before.clone();
    if SIZE_KEYS.iter().any(|&key| limits.resources.contains_key(key)) {
        ensure!(
            before.attributes.host_class.is_none(),
            Conflict,
            "the batch compares sizes on classes of host, so its cores and GPUs cannot be changed"
        );
        after.attributes.shape = request.shape.clone();
    }
    after.attributes.memory = request.memory;
    after.attributes.time_limit = request.time_limit;

    let cost = &mut after.cost;
    for output in &mut after.layout.outputs {
        let max_size = given.max_output.unwrap_or(output.max_size);
        cost.disk = cost.disk.saturating_add(max_size.saturating_sub(output.max_size));
        output.max_size = max_size;
    }
    cost.disk = given.disk.unwrap_or(cost.disk);
    let deadline = given.deadline_seconds.unwrap_or(cost.time_allowed.as_secs());
    cost.time_allowed = Duration::from_secs(deadline.max(2 * request.time_limit.unwrap_or(0)));
    cost.fpops_estimate = given.fpops.unwrap_or(cost.fpops_estimate);
    // The bound also caps credit, so a lower one would take credit from instances that were sent before.
    ensure!(
        given.fpops_bound.is_none_or(|new| cost.fpops_bound.is_some_and(|old| new >= old)),
        Invalid,
        "a retry can only raise the `fpops_bound` that a batch has; to end tasks sooner, give `time_limit`"
    );
    cost.fpops_bound = given.fpops_bound.or(cost.fpops_bound);
    given.check_cost(cost)?;

    let sent_with = |limits: &SubmissionLimits| SentLimits::current(&limits.cost, &limits.attributes, &limits.layout);
    if sent_with(&after) != sent_with(before) {
        let earlier = &mut after.attributes.earlier_limits;
        ensure!(earlier.len() < MAX_CHANGES, Conflict, "a batch's limits can be changed at most {MAX_CHANGES} times");
        earlier.push(sent_with(before));
    }
    Ok((after, request.clone()))
}

/// Describes one job with these limits. Whether there are enough hosts for its quorum does not depend on a retry.
fn spec_for_survey(app: &App, limits: &SubmissionLimits) -> SubmissionSpec {
    SubmissionSpec {
        app: app.id,
        app_name: app.name.clone(),
        jobs: 1,
        urgency: 0,
        batch_name: None,
        first_task: 0,
        quorum: 1,
        replicas: 1,
        limits: InstanceLimits::NO_RETRY,
        cost: limits.cost,
        layout: limits.layout.clone(),
        attributes: limits.attributes.clone(),
    }
}

/// Fails if the program and inputs of some job of the batch take more than `disk`.
async fn check_disk(project: &Project, app: &App, batch: &Batch, disk: u64) -> Result<()> {
    let mut from = 0;
    loop {
        let jobs = project.database.read().await?.job_records(batch.id, from, JOBS_PER_COMMIT).await?;
        let Some(last) = jobs.last() else { return Ok(()) };
        from = last.task + 1;
        for job in &jobs {
            let size = starting_size(app, &job.layout.inputs, &job.payload.inputs);
            ensure!(
                disk >= size,
                Invalid,
                "`disk` is below the {} that the program and inputs of task {} take; raise it",
                size_text(size),
                job.task
            );
        }
    }
}
