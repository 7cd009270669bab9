//! Loads an app's own templates, which apply to a submission that names no files.

use super::Submission;
use super::plan::Purpose;
use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{ProjectError, Result, ensure};
use crate::operations::templates::{InputResolver, TemplateCache, TemplateInputs};
use crate::transactions::retry_on_conflict;
use muster_config::templates::{JobParameters, OutputTemplate};
use muster_protocol::command_line;
use muster_protocol::files::Download;
use muster_protocol::names::check_app_name;
use std::sync::Arc;

/// What `templates/APP_in` and `templates/APP_out` add to a submission. The default adds nothing.
#[derive(Default)]
pub(super) struct AppTemplates {
    pub(super) is_used: bool,
    pub(super) parameters: JobParameters,
    /// The input template's command line, if the submission has no arguments of its own.
    pub(super) arguments: Option<Vec<String>>,
    pub(super) inputs: Vec<Download>,
    pub(super) output: Option<Arc<OutputTemplate>>,
    pub(super) warnings: Vec<String>,
}

impl AppTemplates {
    /// Returns the default value if the submission names files or the app has no template. A dry run leaves out the
    /// templates' inputs.
    pub(super) async fn load(project: &Project, submission: &Submission, purpose: Purpose<'_>) -> Result<AppTemplates> {
        let app = &submission.app;
        let names_files = submission.files().next().is_some()
            || submission.passed_names().next().is_some()
            || submission.output_names().next().is_some();
        // An invalid name must not become part of a path. Planning reports it when it looks up the app.
        if names_files || check_app_name(app).is_err() {
            return Ok(AppTemplates::default());
        }
        let mut cache = TemplateCache::new(project, app);
        let [has_input, has_output] = cache.has_app_templates();
        let default_path = None;
        let input = if has_input { cache.input(default_path)? } else { Arc::default() };
        let output = if has_output { Some(cache.output(default_path)?) } else { None };
        ensure!(
            input.inputs_wanted() == 0,
            Invalid,
            "the input template of {app} takes files for each task; make the tasks with `muster create-work`, or name \
             their files here with `inputs`, `each` and `outputs`"
        );
        let inputs = TemplateInputs { template: &input, given: &[] };
        inputs.check(&output.clone().unwrap_or_default(), &project.config().master_url)?;
        let line = if submission.arguments.is_empty() { input.command_line.as_deref() } else { None };
        if let Some(line) = line {
            command_line::check_line(line).map_err(|error| Invalid(format!("the input template of {app}: {error}")))?;
        }
        Ok(AppTemplates {
            is_used: has_input || has_output,
            parameters: input.parameters,
            arguments: line.map(command_line::split),
            inputs: match purpose {
                _ if input.files.is_empty() => Vec::new(),
                Purpose::Submit => fixed_inputs(project, inputs).await?,
                Purpose::DryRun => Vec::new(),
                Purpose::LocalRun { files, .. } => inputs
                    .downloads(&InputResolver::preview(project, &Vec::from_iter(inputs.staged()), files).await?)?,
            },
            output,
            warnings: cache.warnings().map(ToString::to_string).collect(),
        })
    }

    pub(super) fn output_names(&self) -> Vec<&String> {
        self.output.iter().flat_map(|template| &template.files).map(|file| &file.open_name).collect()
    }
}

/// Resolves the inputs that the template names itself. These files are kept permanently, so they still exist when the
/// submission is written.
async fn fixed_inputs(project: &Project, inputs: TemplateInputs<'_>) -> Result<Vec<Download>> {
    let required = Vec::from_iter(inputs.staged());
    let resolver = InputResolver::resolve(project, &required).await?;
    let downloads = inputs.downloads(&resolver)?;
    retry_on_conflict(|| async {
        let mut session = project.database.write().await?;
        resolver.attach_to_jobs(&mut session, &required).await?;
        Ok::<_, ProjectError>(session.commit().await?)
    })
    .await?;
    Ok(downloads)
}
