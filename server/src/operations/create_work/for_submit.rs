//! An app's own templates, which stand in for the options of a submission that names no file.

use super::supply::Supply;
use super::terms::{layout, limits};
use super::{JobOrder, TemplateShelf, inputs};
use crate::Project;
use crate::operations::{HIGHEST_FPOPS_BOUND, Submission, retrying};
use anyhow::{Result, anyhow, ensure};
use muster_config::templates::JobParameters;
use muster_db::Terms;
use muster_protocol::command_line;
use muster_protocol::files::{Download, Layout};
use muster_protocol::names::check_app_name;
use muster_scheduler::App;

pub(in crate::operations) struct AppTemplates {
    parameters: JobParameters,
    command_line: Option<String>,
    layout: Layout,
    keeps_outputs: bool,
    pub(in crate::operations) warnings: Vec<String>,
}

impl AppTemplates {
    /// `None` if the submission names files, or its app has no template. A dry run leaves out the inputs.
    pub(in crate::operations) async fn of(project: &Project, it: &Submission, dry_run: bool) -> Result<Option<Self>> {
        let names_files = !(it.inputs.is_empty() && it.each.is_empty() && it.outputs.is_empty() && it.stdout.is_none());
        let mut shelf = TemplateShelf::new(project, &it.app);
        if names_files || check_app_name(&it.app).is_err() || shelf.has_own() == [false; 2] {
            return Ok(None);
        }
        let [has_input, has_output] = shelf.has_own();
        let job = JobOrder {
            input_template: has_input.then(|| shelf.input(None)).transpose()?.unwrap_or_default(),
            output_template: has_output.then(|| shelf.output(None)).transpose()?.unwrap_or_default(),
            ..JobOrder::default()
        };
        ensure!(
            job.input_template.inputs_wanted() == 0,
            "the input template of {} takes files for each task; make the tasks with `muster create-work`, or name \
             their files here with --input, --each and --output",
            it.app
        );
        inputs::check(&job)?;
        let inputs = match dry_run {
            true => Vec::new(),
            false => fixed_inputs(project, &job).await?,
        };
        Ok(Some(AppTemplates {
            parameters: job.input_template.parameters,
            command_line: job.input_template.command_line.clone(),
            layout: Layout { reported_later: false, ..layout(&job.output_template, &inputs) },
            keeps_outputs: job.output_template.keeps_outputs(),
            warnings: shelf.warnings().map(ToString::to_string).collect(),
        }))
    }

    /// Gives the submission the template's values where it has the defaults.
    pub(in crate::operations) fn fill(&self, it: &mut Submission, app: &App) -> Result<()> {
        let (given, usual) = (self.parameters, Submission::default());
        if let Some(line) = self.command_line.as_ref().filter(|_| it.arguments.is_empty()) {
            command_line::check_line(line).map_err(|why| anyhow!("the input template of {}: {why}", it.app))?;
            it.arguments = command_line::split(line);
        }
        it.fpops = given.fpops_estimate.filter(|_| it.fpops == usual.fpops).unwrap_or(it.fpops);
        let bound = given.fpops_bound.map(|bound| bound.min(HIGHEST_FPOPS_BOUND));
        it.fpops_bound = it.fpops_bound.or(bound.filter(|&bound| bound >= it.fpops));
        let seconds = given.seconds_allowed.filter(|_| it.deadline_seconds == usual.deadline_seconds);
        it.deadline_seconds = seconds.map_or(it.deadline_seconds, |seconds| seconds.min(365.0 * 86_400.0) as u64);
        it.disk = it.disk.or(given.disk.map(|bytes| bytes as u64));
        it.bandwidth = given.bandwidth.filter(|_| it.bandwidth == 0).map_or(it.bandwidth, |bytes| bytes as u64);
        it.size_class = it.size_class.or(given.size_class.filter(|_| app.settings.size_classes > 0));
        // As in BOINC, one instance means that the app's adaptive replication decides.
        let is_adaptive = app.settings.adaptive_replication && given.replicas.or(given.quorum) == Some(1);
        let counts = [("quorum", given.quorum), ("replicas", given.replicas)];
        if !it.broadcast && !is_adaptive && !counts.iter().any(|(key, _)| it.resources.contains_key(*key)) {
            it.resources.extend(counts.into_iter().filter_map(|(key, count)| Some((key.into(), count?.to_string()))));
        }
        Ok(())
    }

    /// What no option of a submission can say.
    pub(in crate::operations) fn complete(&self, terms: &mut Terms) {
        let given = &self.parameters;
        terms.layout = Layout { columns: std::mem::take(&mut terms.layout.columns), ..self.layout.clone() };
        terms.limits = limits(given, terms.limits, terms.traits.quorum_if_untrusted.unwrap_or(terms.replicas));
        terms.traits.kept_until_retired |= self.keeps_outputs;
        terms.cost.memory = given.memory.map_or(terms.cost.memory, |bytes| bytes as u64);
        terms.cost.credit = terms.cost.credit.or(given.credit.filter(|&credit| credit > 0.0));
    }
}

/// They are lasting, so they are there still when the submission is written.
async fn fixed_inputs(project: &Project, job: &JobOrder) -> Result<Vec<Download>> {
    let wanted = Vec::from_iter(inputs::staged(job));
    let supply = Supply::gather(project, &wanted).await?;
    let described = inputs::describe(job, &supply)?;
    retrying(|| async {
        let mut session = project.database.write().await?;
        supply.hand_over(&mut session, &wanted).await?;
        anyhow::Ok(session.commit().await?)
    })
    .await?;
    Ok(described)
}
