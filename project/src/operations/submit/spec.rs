//! Derives the settings of a submission's jobs: who may run them, how many instances they get, and what they cost.

use super::Submission;
use super::placeholders::ArgumentTemplate;
use crate::Project;
use crate::accounts::is_short_line;
use crate::error::ProjectError::NotFound;
use crate::error::{Result, bail, ensure};
use crate::operations::job_rules::{DEFAULT_MEMORY_BYTES, check_size_class, check_targets_enabled};
use muster_db::SubmissionSpec;
use muster_model::App;
use muster_protocol::files::{Layout, OutputSpec};
use muster_scheduler::resources::ResourceRequest;
use muster_validator::{Cost, InstanceLimits, JobAttributes, JobTarget};
use std::time::Duration;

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
            JobTarget::Team(
                project.database.read().await?.team_named(name).await?.ok_or_else(|| NotFound(missing()))?.id,
            )
        }
        _ => bail!(Invalid, "tasks can have only one of `target_host`, `target_user` and `target_team`"),
    }))
}

/// Builds the jobs' attributes. Fails if no host could ever be sent such a job.
pub(super) async fn build_attributes(
    project: &Project,
    submission: &Submission,
    app: &App,
    arguments: &ArgumentTemplate,
) -> Result<JobAttributes> {
    let target = resolve_target(project, submission).await?;
    let is_broadcast = submission.broadcast;
    ensure!(
        !app.settings.deprecated,
        Conflict,
        "{0} is deprecated; undo that with `muster app set {0} --deprecated=false`",
        app.name
    );
    if target.is_some() {
        check_targets_enabled(project, is_broadcast)?;
    }
    if let Some(pinned) = submission.app_version {
        let exists = app.live_versions().any(|version| version.number == pinned);
        ensure!(exists, NotFound, "{} has no version {pinned} that is in use; see `muster version list`", app.name);
    }
    check_size_class(app, submission.size_class)?;
    Ok(JobAttributes {
        argument_passing: submission.passing(app, arguments)?,
        priority: submission.priority,
        keywords: submission.keywords.clone(),
        size_class: submission.size_class,
        pinned_version: submission.app_version,
        bandwidth: submission.bandwidth.unwrap_or(0),
        target,
        broadcast: is_broadcast.then(|| arguments.for_broadcast()).transpose()?,
        ..JobAttributes::default()
    })
}

pub(super) fn build_spec(
    submission: &Submission,
    app: &App,
    request: &ResourceRequest,
    traits: &JobAttributes,
) -> Result<SubmissionSpec> {
    let is_adaptive =
        app.settings.adaptive_replication && app.quorum > 1 && request.replicas.is_none() && traits.target.is_none();
    let quorum =
        if is_adaptive { 1 } else { request.quorum.unwrap_or(app.quorum.min(request.replicas.unwrap_or(u32::MAX))) };
    let replicas = request.replicas.unwrap_or(quorum);
    let on_one_host = matches!(traits.target, Some(JobTarget::Host(_))) && !submission.broadcast;
    ensure!(!on_one_host || replicas == 1, Invalid, "one host cannot give two answers; add `quorum` 1");
    let output = |name: &String| OutputSpec {
        name: name.clone(),
        max_size: submission.max_output(),
        optional: submission.optional.contains(name),
        uncompared: submission.no_validate.contains(name),
        ..OutputSpec::default()
    };
    let Submission { fpops_bound, credit, sticky, .. } = *submission;
    let fpops_estimate = submission.fpops();
    let time_allowed = Duration::from_secs(submission.deadline_seconds().max(2 * request.time_limit.unwrap_or(0)));
    Ok(SubmissionSpec {
        app: app.id,
        app_name: app.name.clone(),
        jobs: if submission.broadcast { 0 } else { request.tasks },
        urgency: request.urgency,
        batch_name: submission.name.clone(),
        quorum,
        replicas,
        limits: InstanceLimits::with_retries(if is_adaptive { app.quorum } else { replicas }),
        cost: Cost { fpops_estimate, fpops_bound, memory: DEFAULT_MEMORY_BYTES, disk: 0, time_allowed, credit },
        layout: Layout {
            reported_later: false,
            inputs: Vec::new(),
            outputs: submission.output_names().map(output).collect(),
            sticky,
            stdout: submission.stdout.clone(),
            columns: submission.columns().into(),
        },
        attributes: JobAttributes {
            shape: request.shape.clone(),
            memory: request.memory,
            time_limit: request.time_limit,
            spread: request.spread(),
            quorum_if_untrusted: is_adaptive.then_some(app.quorum),
            ..traits.clone()
        },
    })
}
