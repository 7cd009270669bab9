//! Decides which of the given values and the template's values apply to a job.

use super::{Conventions, DEFAULT_FPOPS, JobSpec, MAX_DEADLINE_SECONDS, MAX_FPOPS_BOUND};
use crate::error::ProjectError::Invalid;
use crate::error::Result;
use muster_config::templates::JobParameters;
use muster_model::App;

impl JobSpec<'_> {
    pub(super) fn stated_parameters(&self, app: &App, conventions: &Conventions) -> Result<JobParameters> {
        let template = if conventions.template_yields { self.yielding_template(app) } else { self.template };
        let mut stated = self.overrides.or(template).or(self.fallbacks);
        if conventions.checks_as_template {
            stated.check().map_err(Invalid)?;
        }
        stated.credit = stated.credit.filter(|&credit| credit > 0.0);
        stated.size_class = stated.size_class.filter(|_| app.settings.size_classes > 0);
        Ok(if conventions.ignores_void_options { stated } else { self.overrides.or(stated) })
    }

    /// Returns the template's values, changed so that none of them conflicts with an option that was given.
    fn yielding_template(&self, app: &App) -> JobParameters {
        let given = &self.overrides;
        let mut template = self.template;

        template.fpops_estimate = template.fpops_estimate.map(|fpops| fpops.min(given.fpops_bound.unwrap_or(f64::MAX)));
        let estimate = given.fpops_estimate.or(template.fpops_estimate).unwrap_or(DEFAULT_FPOPS);
        let bound = template.fpops_bound.map(|bound| bound.min(MAX_FPOPS_BOUND));
        template.fpops_bound = bound.filter(|&bound| bound >= estimate && self.attributes.time_limit.is_none());
        template.seconds_allowed = template.seconds_allowed.map(|seconds| seconds.min(MAX_DEADLINE_SECONDS as f64));

        // The template's disk bound allows only for its own output sizes, so it grows with `max_output`.
        let outputs = self.output_template.iter().flat_map(|template| &template.files);
        let growth = outputs.map(|output| self.files.max_output.unwrap_or(0).saturating_sub(output.max_size) as f64);
        template.disk = template.disk.map(|bytes| bytes + growth.sum::<f64>());

        // As in BOINC, a template that asks for one instance leaves the decision to adaptive replication.
        let replicas = template.replicas.or(template.quorum);
        let is_adaptive = replicas.and_then(|count| app.adaptive_quorum(count, self.attributes.target)).is_some();
        if is_adaptive || self.attributes.broadcast.is_some() || given.replicas.or(given.quorum).is_some() {
            template.quorum = None;
            template.replicas = None;
        }
        template
    }
}
