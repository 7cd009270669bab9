//! Applies the defaults and the checks that hold for a job however it was submitted.

use super::{
    Conventions, DEFAULT_DEADLINE_SECONDS, DEFAULT_DISK_BYTES, DEFAULT_FPOPS, DEFAULT_MEMORY_BYTES, JobSpec,
    MAX_FPOPS_BOUND, ResolvedJob,
};
use crate::error::ProjectError::Invalid;
use crate::error::{Result, ensure};
use muster_config::Config;
use muster_config::templates::JobParameters;
use muster_model::App;
use muster_validator::{Cost, InstanceLimits, JobAttributes, JobTarget};
use std::time::Duration;

impl JobSpec<'_> {
    pub(in crate::operations) fn resolve(
        self,
        app: &App,
        config: &Config,
        conventions: &Conventions,
    ) -> Result<ResolvedJob> {
        let stated = self.stated_parameters(app, conventions)?;
        let stated_replicas = stated.replicas.or(stated.quorum);
        let quorum_if_untrusted = app
            .adaptive_quorum(stated_replicas.unwrap_or(1), self.attributes.target)
            .filter(|_| stated_replicas.is_none() || conventions.one_replica_is_adaptive);
        let default_quorum = if quorum_if_untrusted.is_some() { 1 } else { (conventions.default_quorum)(app) };
        let quorum = stated.quorum.unwrap_or(default_quorum.min(stated_replicas.unwrap_or(u32::MAX)));
        let replicas = stated_replicas.unwrap_or(quorum);
        let job = ResolvedJob {
            stated,
            quorum,
            replicas,
            limits: limits(&stated, quorum_if_untrusted.unwrap_or(replicas), conventions),
            cost: cost(&stated, self.attributes.time_limit, conventions),
            layout: self.layout(conventions),
            attributes: JobAttributes {
                has_explicit_memory: stated.memory.is_some(),
                size_class: stated.size_class,
                bandwidth: stated.bandwidth.unwrap_or(0.0) as u64,
                quorum_if_untrusted,
                kept_until_retired: self.output_template.is_some_and(|template| template.keeps_outputs()),
                ..self.attributes
            },
        };
        check_target(&job, config, conventions)?;
        if conventions.checks_as_template {
            JobParameters { max_instances: Some(job.limits.max_instances), ..stated }.check().map_err(Invalid)?;
        }
        let classes = app.settings.size_classes;
        ensure!(
            stated.size_class.is_none_or(|class| class < classes),
            Invalid,
            "{} has {classes} size classes, counted from 0; see `muster app set --size-classes`",
            app.name
        );
        Ok(job)
    }
}

/// Returns the job's limits. As in BOINC, they are raised to allow for the first `replicas` instances.
fn limits(stated: &JobParameters, replicas: u32, conventions: &Conventions) -> InstanceLimits {
    let defaults = (conventions.default_limits)(replicas);
    InstanceLimits {
        max_errors: stated.max_errors.unwrap_or(defaults.max_errors),
        max_successes: stated.max_successes.unwrap_or(defaults.max_successes).max(replicas),
        max_instances: stated.max_instances.unwrap_or(defaults.max_instances).max(replicas),
    }
}

fn cost(stated: &JobParameters, time_limit: Option<u64>, conventions: &Conventions) -> Cost {
    let deadline = stated.seconds_allowed.map_or(DEFAULT_DEADLINE_SECONDS, |seconds| seconds as u64);
    Cost {
        fpops_estimate: stated.fpops_estimate.unwrap_or(DEFAULT_FPOPS),
        fpops_bound: stated.fpops_bound.or(conventions.default_fpops_bound).map(|bound| bound.min(MAX_FPOPS_BOUND)),
        memory: stated.memory.map_or(DEFAULT_MEMORY_BYTES, |bytes| bytes as u64),
        disk: stated.disk.map_or(DEFAULT_DISK_BYTES, |bytes| bytes as u64),
        time_allowed: Duration::from_secs(deadline.max(2 * time_limit.unwrap_or(0))),
        credit: stated.credit,
    }
}

fn check_target(job: &ResolvedJob, config: &Config, conventions: &Conventions) -> Result<()> {
    let Some(target) = job.attributes.target else { return Ok(()) };
    let is_broadcast = job.attributes.broadcast.is_some();
    let (is_on, option) = match is_broadcast {
        true => (config.dispatch.broadcast, "enable_assignment_multi"),
        false => (config.dispatch.targeted, "enable_assignment"),
    };
    ensure!(
        is_on,
        Conflict,
        "tasks of this kind are sent only with <{option}>1</{option}> in config.xml; add that first"
    );
    let is_for_one_host = matches!(target, JobTarget::Host(_)) && !is_broadcast;
    ensure!(
        !is_for_one_host || job.replicas == 1,
        Invalid,
        "one host cannot give two answers; {}",
        conventions.single_instance_hint
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns what `submit` and BOINC's tools each make of these values, for an adaptive app with a quorum of 3.
    fn stated(overrides: JobParameters, template: JobParameters) -> [JobParameters; 2] {
        let mut app = App::new("app", 3);
        app.settings.adaptive_replication = true;
        let spec = JobSpec { overrides, template, ..JobSpec::default() };
        [Conventions::SUBMIT, Conventions::BOINC].map(|conventions| spec.stated_parameters(&app, &conventions).unwrap())
    }

    #[test]
    fn a_templates_bound_yields_to_a_larger_estimate_only_in_submit() {
        let given = JobParameters { fpops_estimate: Some(9.0), ..JobParameters::default() };
        let template = JobParameters { fpops_bound: Some(5.0), ..JobParameters::default() };
        assert_eq!(stated(given, template).map(|stated| stated.fpops_bound), [None, Some(5.0)]);
    }

    #[test]
    fn a_credit_of_zero_counts_only_as_an_option_of_submit() {
        let zero = JobParameters { credit: Some(0.0), ..JobParameters::default() };
        assert_eq!(stated(zero, JobParameters::default()).map(|stated| stated.credit), [Some(0.0), None]);
        assert_eq!(stated(JobParameters::default(), zero).map(|stated| stated.credit), [None, None]);
    }

    #[test]
    fn only_a_given_quorum_of_one_turns_adaptive_replication_off_in_submit() {
        let one = JobParameters { quorum: Some(1), ..JobParameters::default() };
        assert_eq!(stated(JobParameters::default(), one)[0].quorum, None);
        assert_eq!(stated(one, JobParameters::default())[0].quorum, Some(1));
    }
}
