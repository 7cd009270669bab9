//! Checks a resource request against the active hosts, using the scheduler's own code. The request's jobs are
//! charged to an association, which is a submitter within one bank of the fair-share tree.

use super::forecast::{Estimate, Feasibility, Forecast, request_json, status};
use super::surveyor::Surveyor;
use crate::Project;
use crate::error::ProjectError::Forbidden;
use crate::error::Result;
use muster_db::SubmissionSpec;
use muster_model::{App, Association, ShareLimits};
use muster_protocol::{BatchId, SubmissionId};
use muster_scheduler::resources::ResourceRequest;
use muster_scheduler::{HostSurvey, Queue, QueueRef};
use muster_validator::Lane;

/// How long a job with no time limit is assumed to run.
const ASSUMED_HOURS: f64 = 1.0;
pub(super) const NO_ACTIVE_HOST_WARNING: &str =
    "no host is active, so muster could not check whether any host can run these tasks";

/// A resource request with the jobs that it makes. A submission has one, except that a scale comparison has one for
/// each scale.
pub(super) struct ResolvedRequest {
    pub(super) request: ResourceRequest,
    pub(super) spec: SubmissionSpec,
}

/// Returns the forecast for a submission with one request.
pub(super) async fn forecast_single(
    surveyor: &mut Surveyor<'_>,
    app: &App,
    resolved: &ResolvedRequest,
    association: &Association,
) -> Result<Forecast> {
    let is_targeted = resolved.spec.attributes.target.is_some();
    let survey = if is_targeted { HostSurvey::default() } else { surveyor.survey(app, resolved, association).await? };
    let no_host_warning = (!is_targeted && survey.active_hosts == 0).then(|| NO_ACTIVE_HOST_WARNING.into());
    let warnings = Vec::from_iter(no_host_warning.or_else(|| surveyor.sample_warning(&survey)));
    resolved.check_limits(association, &survey)?;
    let shortfall = survey.shortfall();
    let (requested, best_on_any_host) = shortfall.as_ref().and_then(|shortfall| shortfall.amounts).unzip();
    let is_checked = survey.active_hosts > 0;
    let is_feasible = shortfall.is_none();
    let feasibility = Feasibility {
        status: status(is_checked, is_feasible),
        matching_hosts: survey.matching_hosts,
        constraint: shortfall.as_ref().map(|shortfall| shortfall.constraint.name().into()),
        asked: requested,
        nearest: best_on_any_host,
        reason: shortfall.map(|shortfall| shortfall.to_string()),
    };
    Ok(Forecast {
        request: request_json(&resolved.request),
        derived: resolved.request.derived.clone(),
        feasibility,
        estimate: resolved.estimate(&survey),
        warnings,
        ..Forecast::default()
    })
}

impl ResolvedRequest {
    /// Fails if a single job exceeds one of the association's limits, because such a job would wait for ever.
    pub(super) fn check_limits(&self, association: &Association, survey: &HostSurvey) -> Result<()> {
        let or_zero = |count: Option<u32>| count.map_or(0.0, f64::from);
        let requested = (or_zero(self.request.cores_per_task()), or_zero(self.request.gpus_per_task()));
        // The job can run if it is within the limits on the host where it is charged least.
        let (cores, gpus) = survey.min_charged.unwrap_or(requested);
        // The storage quota is checked separately, against what is stored now.
        let limits = ShareLimits { exceeded_storage_quota: None, ..association.limits };
        let idle = Association { limits, used: Default::default(), ..association.clone() };
        let Some((name, limit)) = idle.limit_reached(cores, gpus) else { return Ok(()) };
        Err(Forbidden(format!(
            "a single one of these tasks is over {}'s limit {name} = {limit}; ask for less, or have an admin raise the limit",
            association.submitter
        )))
    }

    pub(super) fn new_survey(&self, project: &Project) -> HostSurvey {
        let (hosts_needed, users_needed) = self.hosts_and_users_needed(project);
        HostSurvey::new(hosts_needed, users_needed)
    }

    pub(super) fn hosts_and_users_needed(&self, project: &Project) -> (u64, u32) {
        let hosts_needed = self.request.nodes.unwrap_or(1).max(self.spec.replicas.into());
        let users_needed = if project.config().dispatch.one_per_user { self.spec.replicas } else { 1 };
        (hosts_needed, users_needed)
    }

    /// Builds the queue that the jobs would wait in. `index` is the request's position in its submission.
    pub(super) async fn queue(&self, project: &Project, index: usize) -> Result<Queue> {
        // The scheduler caches its findings by submission, so each request needs an id. No stored id is negative.
        let submission = SubmissionId(-1 - index as i64);
        let first = project.database.read().await?.next_job_id().await?;
        let SubmissionSpec { app, cost, attributes, layout, jobs, .. } = self.spec.clone();
        Ok(Queue {
            id: QueueRef::Hypothetical,
            batch: BatchId(0),
            app,
            submission,
            jobs: first..=first + jobs as i64 - 1,
            cost,
            attributes: attributes.into(),
            layout: layout.into(),
            lane: Lane::default(),
        })
    }

    /// Estimates the usage if each job runs on the largest host that fits or, if none does, gets what it asks for.
    pub(super) fn estimate(&self, survey: &HostSurvey) -> Estimate {
        let request = &self.request;
        let is_exclusive = self.spec.attributes.is_exclusive();
        let hours_per_task = request.time_limit.map_or(ASSUMED_HOURS, |seconds| seconds as f64 / 3600.0);
        let hours = |requested: Option<u32>, on_largest_host: Option<f64>| {
            // An exclusive job takes its whole host, so without a host only an amount of 0 is known.
            let known_without_host = requested.filter(|&count| count == 0 || !is_exclusive);
            let amount = on_largest_host.or(known_without_host.map(f64::from))?;
            Some(request.tasks as f64 * f64::from(self.spec.replicas) * amount * hours_per_task)
        };
        Estimate {
            core_hours: hours(request.cores_per_task(), survey.largest.map(|fit| fit.charged_cores)),
            gpu_hours: hours(request.gpus_per_task(), survey.largest.map(|fit| fit.charged_gpus)),
            hours_per_task,
            assumed: request.time_limit.is_none(),
        }
    }
}
