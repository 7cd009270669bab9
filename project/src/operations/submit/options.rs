//! Translates a submission's options into the `JobSpec` that the resolver takes.

use super::Submission;
use super::app_templates::AppTemplates;
use super::combinations::Combinations;
use super::placeholders::ArgumentTemplate;
use super::stages::Parents;
use crate::Project;
use crate::accounts::is_short_line;
use crate::error::ProjectError::NotFound;
use crate::error::{Result, bail, ensure};
use crate::operations::job_spec::{FileOptions, JobSpec};
use muster_config::templates::JobParameters;
use muster_model::{App, Version};
use muster_scheduler::resources::ResourceRequest;
use muster_validator::{JobAttributes, JobTarget};

async fn resolve_target(project: &Project, submission: &Submission) -> Result<Option<JobTarget>> {
    Ok(Some(match (submission.target_host, &submission.target_user, &submission.target_team) {
        (None, None, None) => return Ok(submission.broadcast.then_some(JobTarget::Everyone)),
        (Some(id), None, None) => {
            let host = project.database.read().await?.known_host(id).await?;
            ensure!(host.is_some(), NotFound, "there is no host {id}; see `muster host list`");
            JobTarget::Host(id)
        }
        (None, Some(email), None) => match project.credentials(email).await {
            Ok(account) => JobTarget::User(account.user.id),
            Err(crate::accounts::AccountError::Failed(error)) => return Err(error),
            Err(error) => bail!(NotFound, "{email}: {error}; see `muster user list`"),
        },
        (None, None, Some(name)) => {
            let missing =
                || format!("there is no team {name:?}; give it a member with `muster user set EMAIL --team NAME`");
            // A database may reject a query for a string that cannot be a team's name.
            ensure!(is_short_line(name), NotFound, "{}", missing());
            let team = project.database.read().await?.team_named(name).await?;
            JobTarget::Team(team.ok_or_else(|| NotFound(missing()))?.id)
        }
        _ => bail!(Invalid, "tasks can have only one of `target_host`, `target_user` and `target_team`"),
    }))
}

/// Builds the attributes that all of the submission's jobs share. Fails if no host could ever be sent such a job.
pub(super) async fn build_attributes(
    project: &Project,
    submission: &Submission,
    app: &App,
    parents: &Parents,
    combinations: &Combinations<'_>,
    arguments: &ArgumentTemplate,
) -> Result<JobAttributes> {
    let target = resolve_target(project, submission).await?;
    ensure!(
        !app.settings.deprecated,
        Conflict,
        "{0} is deprecated; undo that with `muster app set {0} --deprecated=false`",
        app.name
    );
    if let Some(pinned) = submission.app_version {
        let exists = app.live_versions().any(|version| version.number == pinned);
        ensure!(exists, NotFound, "{} has no version {pinned} that is in use; see `muster version list`", app.name);
    }
    Ok(JobAttributes {
        argument_passing: submission.argument_passing(app, combinations, arguments)?,
        has_folders: submission.check_folders(app, &parents.folder_names)?
            || submission.output_for_current_wrapper().is_some(),
        has_parents: !parents.is_empty(),
        priority: submission.priority,
        keywords: submission.keywords.clone(),
        pinned_version: submission.app_version,
        target,
        broadcast: submission.broadcast.then(|| arguments.for_broadcast()).transpose()?,
        ..JobAttributes::default()
    })
}

impl Submission {
    /// Returns the versions that the jobs may be sent with.
    pub(super) fn versions_sent<'a>(&self, app: &'a App) -> impl Iterator<Item = &'a Version> {
        let pinned = self.app_version;
        let for_tester = false;
        app.live_versions().filter(move |version| match pinned {
            Some(number) => number == version.number,
            None => !app.versions.is_superseded(version, for_tester),
        })
    }
}

pub(super) fn job_spec<'a>(
    submission: &'a Submission,
    columns: &'a [String],
    templates: &'a AppTemplates,
    request: &ResourceRequest,
    attributes: &JobAttributes,
) -> JobSpec<'a> {
    JobSpec {
        overrides: JobParameters {
            fpops_estimate: submission.fpops,
            fpops_bound: submission.fpops_bound,
            disk: submission.disk.map(|bytes| bytes as f64),
            bandwidth: submission.bandwidth.map(|bytes| bytes as f64),
            seconds_allowed: submission.deadline_seconds.map(|seconds| seconds as f64),
            credit: submission.credit,
            quorum: request.quorum,
            replicas: request.replicas,
            size_class: submission.size_class,
            ..JobParameters::default()
        },
        template: templates.parameters,
        fallbacks: JobParameters::default(),
        output_template: templates.output.as_deref(),
        files: FileOptions {
            outputs: submission.output_names().collect(),
            max_output: submission.max_output,
            optional: &submission.optional,
            no_validate: &submission.no_validate,
            stdout: submission.stdout.as_ref(),
            sticky: submission.sticky,
            columns,
        },
        attributes: JobAttributes {
            shape: request.shape.clone(),
            memory: request.memory,
            time_limit: request.time_limit,
            spread: request.spread(),
            ..attributes.clone()
        },
    }
}
