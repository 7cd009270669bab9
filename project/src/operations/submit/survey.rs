//! Checks a resource request against the active hosts, using the scheduler's own code.

use super::forecast::{Estimate, Feasibility, Forecast, describe, status};
use crate::Project;
use crate::error::{Result, bail};
use crate::operations::active_hosts::ActiveHosts;
use muster_db::SubmissionSpec;
use muster_model::{App, Association, ShareLimits};
use muster_protocol::{BatchId, SubmissionId, UserId};
use muster_scheduler::resources::ResourceRequest;
use muster_scheduler::{HostHistory, HostSurvey, Queue, QueueRef, RequestContext};
use muster_validator::Lane;

const ASSUMED_HOURS: f64 = 1.0;

/// One of a sweep's requests, or a submission's only one.
pub(super) struct SweepMember {
    pub(super) request: ResourceRequest,
    pub(super) spec: SubmissionSpec,
}

/// Returns the forecast for a submission that is not a sweep. With `thorough`, every host is examined even after enough
/// suitable ones are found.
pub(super) async fn forecast_single(
    project: &Project,
    app: &App,
    member: &SweepMember,
    payer: &Association,
    thorough: bool,
) -> Result<Forecast> {
    let mut survey = member.survey(project);
    let queue = member.queue(project, 0).await?;
    let is_enough = |survey: &HostSurvey| {
        survey.matching_hosts > 0 && survey.shortfall().is_none() && check_limits(payer, member, survey).is_ok()
    };
    let is_targeted = member.spec.attributes.target.is_some();
    if !is_targeted {
        for_each_active_host(project, |context, user| {
            survey.add_host(user, context.evaluate_fit(app, &queue));
            thorough || !is_enough(&survey)
        })
        .await?;
    }
    check_limits(payer, member, &survey)?;
    let shortfall = survey.shortfall();
    let (asked, nearest) = shortfall.as_ref().and_then(|shortfall| shortfall.amounts).unzip();
    let feasibility = Feasibility {
        status: status(survey.active_hosts > 0, shortfall.is_none()),
        matching_hosts: survey.matching_hosts,
        constraint: shortfall.as_ref().map(|shortfall| shortfall.constraint.name().into()),
        asked,
        nearest,
        reason: shortfall.map(|shortfall| shortfall.to_string()),
    };
    let unchecked = || "no host is active, so muster could not check whether any host can run these tasks".to_owned();
    Ok(Forecast {
        request: describe(&member.request),
        derived: member.request.derived.clone(),
        feasibility,
        estimate: member.estimate(&survey),
        warnings: Vec::from_iter((survey.active_hosts == 0 && !is_targeted).then(unchecked)),
        ..Forecast::default()
    })
}

/// Calls `inspect` for each active host, until it returns false.
pub(super) async fn for_each_active_host(
    project: &Project,
    mut inspect: impl FnMut(&mut RequestContext<'_>, UserId) -> bool,
) -> Result<()> {
    let rules = project.project_config();
    let catalog = project.database.snapshot().await?.catalog().await?;
    let mut hosts = ActiveHosts::new(project);
    while let Some(page) = hosts.next().await? {
        project.check_config_files()?;
        for (request, caller) in &page {
            let mut context = RequestContext::new(
                project.round_context(&rules, &catalog),
                request,
                caller,
                HostHistory { held: &[], records: &[] },
                &mut rand::rng(),
            );
            if !inspect(&mut context, caller.user.id) {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Fails if a single job exceeds one of the payer's limits, because such a job would wait for ever.
pub(super) fn check_limits(payer: &Association, member: &SweepMember, survey: &HostSurvey) -> Result<()> {
    let asked = |count: Option<u32>| count.map_or(0.0, f64::from);
    let (cores, gpus) =
        survey.min_charged.unwrap_or((asked(member.request.cores_per_task()), asked(member.request.gpus_per_task())));
    // The storage quota is checked separately, against what is stored now.
    let limits = ShareLimits { passed_storage: None, ..payer.limits };
    if let Some((name, limit)) =
        (Association { limits, used: Default::default(), ..payer.clone() }).limit_reached(cores, gpus)
    {
        bail!(
            Forbidden,
            "a single one of these tasks is over {}'s limit {name} = {limit}; ask for less, or have an admin raise the limit",
            payer.submitter
        );
    }
    Ok(())
}

impl SweepMember {
    pub(super) fn survey(&self, project: &Project) -> HostSurvey {
        let users = if project.config().dispatch.one_per_user { self.spec.replicas } else { 1 };
        HostSurvey::new(self.request.nodes.unwrap_or(1).max(self.spec.replicas.into()), users)
    }

    /// Builds the queue that this member's jobs would wait in. `index` gives it a submission id distinct from other
    /// members'.
    pub(super) async fn queue(&self, project: &Project, index: usize) -> Result<Queue> {
        let id = -1 - index as i64;
        let first = project.database.read().await?.next_job_id().await?;
        let SubmissionSpec { app, cost, attributes, layout, jobs, .. } = self.spec.clone();
        Ok(Queue {
            id: QueueRef::Hypothetical,
            batch: BatchId(0),
            app,
            submission: SubmissionId(id),
            jobs: first..=first + jobs as i64 - 1,
            cost,
            attributes: attributes.into(),
            layout: layout.into(),
            lane: Lane::default(),
        })
    }

    pub(super) fn estimate(&self, survey: &HostSurvey) -> Estimate {
        let request = &self.request;
        let is_exclusive = self.spec.attributes.is_exclusive();
        let hours_per_task = request.time_limit.map_or(ASSUMED_HOURS, |seconds| seconds as f64 / 3600.0);
        let hours = |asked: Option<u32>, on_host: Option<f64>| {
            let amount = on_host.or(asked.filter(|&count| count == 0 || !is_exclusive).map(f64::from))?;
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
