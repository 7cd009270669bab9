//! Applies an app's own templates in place of the options of a submission that names no files.

use super::input_resolver::InputResolver;
use super::prepare::{layout, limits};
use super::{JobRequest, TemplateCache, inputs};
use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{ProjectError, Result, ensure};
use crate::operations::{DEFAULT_FPOPS, MAX_FPOPS_BOUND, Submission};
use crate::transactions::retry_on_conflict;
use muster_config::templates::JobParameters;
use muster_db::SubmissionSpec;
use muster_model::App;
use muster_protocol::command_line;
use muster_protocol::files::{Download, Layout, OutputSpec};
use muster_protocol::names::check_app_name;

pub(in crate::operations) struct AppTemplates {
    parameters: JobParameters,
    command_line: Option<String>,
    layout: Layout,
    keeps_outputs: bool,
    pub(in crate::operations) warnings: Vec<String>,
}

impl AppTemplates {
    /// Loads the app's templates. Returns `None` if the submission names files or the app has no template. A dry run
    /// leaves out the templates' inputs.
    pub(in crate::operations) async fn load(
        project: &Project,
        submission: &Submission,
        dry_run: bool,
    ) -> Result<Option<Self>> {
        let names_files = !(submission.inputs.is_empty()
            && submission.each.is_empty()
            && submission.outputs.is_empty()
            && submission.stdout.is_none());
        let mut cache = TemplateCache::new(project, &submission.app);
        if names_files || check_app_name(&submission.app).is_err() || cache.has_app_templates() == [false; 2] {
            return Ok(None);
        }
        let [has_input, has_output] = cache.has_app_templates();
        let job = JobRequest {
            input_template: has_input.then(|| cache.input(None)).transpose()?.unwrap_or_default(),
            output_template: has_output.then(|| cache.output(None)).transpose()?.unwrap_or_default(),
            ..JobRequest::default()
        };
        ensure!(
            job.input_template.inputs_wanted() == 0,
            Invalid,
            "the input template of {} takes files for each task; make the tasks with `muster create-work`, or name \
             their files here with `inputs`, `each` and `outputs`",
            submission.app
        );
        inputs::check(&job, &project.config().master_url)?;
        let inputs = match dry_run {
            true => Vec::new(),
            false => fixed_inputs(project, &job).await?,
        };
        Ok(Some(AppTemplates {
            parameters: job.input_template.parameters,
            command_line: job.input_template.command_line.clone(),
            layout: Layout { reported_later: false, ..layout(&job.output_template, &inputs) },
            keeps_outputs: job.output_template.keeps_outputs(),
            warnings: cache.warnings().map(ToString::to_string).collect(),
        }))
    }

    pub(in crate::operations) fn outputs(&self) -> &[OutputSpec] {
        &self.layout.outputs
    }

    /// Fills the submission's unset options from the template, except where a value would conflict with an option that
    /// is set.
    pub(in crate::operations) fn fill_unset_options(&self, submission: &mut Submission, app: &App) -> Result<()> {
        let template = self.parameters;
        if let Some(line) = self.command_line.as_ref().filter(|_| submission.arguments.is_empty()) {
            command_line::check_line(line)
                .map_err(|error| Invalid(format!("the input template of {}: {error}", submission.app)))?;
            submission.arguments = command_line::split(line);
        }
        let requested_bound = submission.fpops_bound.unwrap_or(f64::MAX);
        submission.fpops = submission.fpops.or(template.fpops_estimate.map(|estimate| estimate.min(requested_bound)));
        let estimate = submission.fpops.unwrap_or(DEFAULT_FPOPS);
        let has_time_limit = submission.resources.contains_key("time_limit");
        let bound = template.fpops_bound.map(|bound| bound.min(MAX_FPOPS_BOUND));
        submission.fpops_bound = submission.fpops_bound.or(bound.filter(|&bound| bound >= estimate && !has_time_limit));
        let seconds = template.seconds_allowed.map(|seconds| seconds.min(365.0 * 86_400.0) as u64);
        submission.deadline_seconds = submission.deadline_seconds.or(seconds);
        // The template's disk bound allows only for its own output sizes, so it grows with `max_output`.
        let growth =
            self.outputs().iter().map(|output| submission.max_output.unwrap_or(0).saturating_sub(output.max_size));
        submission.disk = submission.disk.or(template.disk.map(|bytes| growth.fold(bytes as u64, u64::saturating_add)));
        submission.bandwidth = submission.bandwidth.or(template.bandwidth.map(|bytes| bytes as u64));
        submission.size_class = submission.size_class.or(template.size_class.filter(|_| app.settings.size_classes > 0));
        // As in BOINC, one instance means that the app's adaptive replication decides, unless the job has a target.
        let is_targeted =
            submission.target_host.is_some() || submission.target_user.is_some() || submission.target_team.is_some();
        let is_adaptive =
            app.settings.adaptive_replication && !is_targeted && template.replicas.or(template.quorum) == Some(1);
        let counts = [("quorum", template.quorum), ("replicas", template.replicas)];
        if !submission.broadcast
            && !is_adaptive
            && !counts.iter().any(|(key, _)| submission.resources.contains_key(*key))
        {
            submission
                .resources
                .extend(counts.into_iter().filter_map(|(key, count)| Some((key.into(), count?.to_string()))));
        }
        Ok(())
    }

    /// Adds to `spec` the template's values that have no submission option, and the template's outputs as modified by
    /// the submission's options.
    pub(in crate::operations) fn complete_spec(&self, spec: &mut SubmissionSpec, submission: &Submission) {
        let template = &self.parameters;
        spec.layout = Layout { columns: std::mem::take(&mut spec.layout.columns), ..self.layout.clone() };
        for output in &mut spec.layout.outputs {
            output.max_size = submission.max_output.unwrap_or(output.max_size);
            output.optional |= submission.optional.contains(&output.name);
            output.uncompared |= submission.no_validate.contains(&output.name);
        }
        spec.limits = limits(template, spec.limits, spec.attributes.quorum_if_untrusted.unwrap_or(spec.replicas));
        spec.attributes.kept_until_retired |= self.keeps_outputs;
        spec.attributes.has_explicit_memory = template.memory.is_some();
        spec.cost.memory = template.memory.map_or(spec.cost.memory, |bytes| bytes as u64);
        spec.cost.credit = spec.cost.credit.or(template.credit.filter(|&credit| credit > 0.0));
    }
}

/// Resolves the inputs that the template names itself. These files are kept permanently, so they still exist when the
/// submission is written.
async fn fixed_inputs(project: &Project, job: &JobRequest) -> Result<Vec<Download>> {
    let required = Vec::from_iter(inputs::staged(job));
    let resolver = InputResolver::resolve(project, &required).await?;
    let described = inputs::describe(job, &resolver)?;
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        resolver.attach_to_jobs(&mut session, &required).await?;
        Ok::<_, ProjectError>(session.commit().await?)
    })
    .await?;
    Ok(described)
}
