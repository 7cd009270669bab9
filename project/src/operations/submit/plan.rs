//! Takes a submission through every check that comes before anything is stored.

use super::app_templates::AppTemplates;
use super::combinations::Combinations;
use super::comparison::{COMPARISON_COLUMNS, compare_scales};
use super::forecast::ExampleTask;
use super::options::{build_attributes, job_spec};
use super::placeholders::ArgumentTemplate;
use super::stages::Parents;
use super::survey::{self, ResolvedRequest};
use super::surveyor::Surveyor;
use super::{Forecast, Submission};
use super::{limits, long_jobs};
use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{Result, ensure};
use crate::files::FileStore;
use crate::operations::batches::check_urgency;
use crate::operations::job_spec::Conventions;
use crate::operations::{Payer, find_batch};
use crate::project::app_named;
use muster_config::templates::JobParameters;
use muster_db::{SubmissionSpec, Submitter};
use muster_model::App;
use muster_protocol::client_paths::check_new_job_name;
use muster_scheduler::resources::{ResourceOptions, ResourceRequest};
use muster_validator::JobAttributes;
use muster_validator::credit::Policy;
use std::sync::Arc;

/// What a plan is made for.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Submit,
    /// Every active host is examined, even after enough suitable ones are found.
    DryRun,
    /// One job is to run on this computer. `app` stands for the project's, and new files go into `files`.
    LocalRun {
        app: &'a App,
        files: &'a FileStore,
    },
}

pub(super) struct SubmissionPlan<'a> {
    pub(super) submission: &'a Submission,
    pub(super) parents: Parents,
    pub(super) combinations: Combinations<'a>,
    pub(super) arguments: ArgumentTemplate,
    pub(super) app: Arc<App>,
    /// The submitter and bank that the jobs are charged to.
    pub(super) payer: Payer,
    /// One request, or for a scale comparison one for each scale.
    pub(super) members: Vec<ResolvedRequest>,
    /// One part, or for a scale comparison one for each scale and host class. They lack the inputs and their disk space
    /// so far.
    pub(super) parts: Vec<PlanPart>,
    /// The disk bound, if the submission or the template states one.
    pub(super) disk: Option<u64>,
    pub(super) uses_templates: bool,
    pub(super) forecast: Forecast,
    /// The task numbers of the drafts that are written so far.
    pub(super) written_tasks: Vec<std::ops::Range<u64>>,
}

pub(super) struct PlanPart {
    pub(super) spec: SubmissionSpec,
    /// Extra cells that are appended to each job's own.
    pub(super) cells: Vec<String>,
}

/// Checks and plans a submission. `earlier` are plans of the same request, which it may name as its parents.
pub(super) async fn plan<'a>(
    surveyor: &mut Surveyor<'_>,
    submitter: &Submitter,
    submission: &'a Submission,
    purpose: Purpose<'_>,
    earlier: &[SubmissionPlan<'_>],
) -> Result<SubmissionPlan<'a>> {
    let project = surveyor.project;
    let mut combinations = Combinations::of(submission)?;
    submission.check_parents()?;
    let parents = match purpose {
        Purpose::LocalRun { .. } => Parents::default(),
        Purpose::Submit | Purpose::DryRun => Parents::find(project, submitter, submission, earlier).await?,
    };
    if let Some(inheritance) = parents.inheritance() {
        combinations.inherit(submission, inheritance)?;
    }
    let templates = AppTemplates::load(project, submission, purpose).await?;
    let (options, requests) = resource_requests(project, submission, &combinations)?;
    ensure!(!submission.app.is_empty(), Invalid, "name the app that runs the tasks, with `app`");
    let app = match (purpose, earlier.iter().find(|plan| plan.app.name == submission.app)) {
        (Purpose::LocalRun { app, .. }, _) => Arc::new(app.clone()),
        (_, Some(plan)) => plan.app.clone(),
        (_, None) => Arc::new(app_named(&surveyor.catalog.apps, &submission.app)?.clone()),
    };
    submission.check_numbers()?;
    let mut names = combinations.names.clone();
    let is_comparison = requests.len() > 1;
    if is_comparison {
        names.extend(COMPARISON_COLUMNS.map(String::from));
    }
    submission.check_files(&app, &names, &templates.output_names(), &parents.folder_names)?;
    check_job_names(project, &app)?;
    let arguments = match &templates.arguments {
        Some(arguments) if submission.table.is_none() && submission.params.is_empty() => {
            ArgumentTemplate::parse_leniently(arguments, &names)?
        }
        from_template => ArgumentTemplate::parse(from_template.as_ref().unwrap_or(&submission.arguments), &names)?,
    };
    let mut warnings = Vec::from_iter(submission.check_used_columns(&arguments)?);
    if !submission.allow_empty_cells {
        combinations.check_inherited_cells(&arguments)?;
    }
    warnings.extend(parents.warnings.iter().cloned());
    warnings.extend(outdated_wrapper_warning(submission, &app));
    warnings.extend(submission.ungrouped_version_warning(&app));
    check_rights(submitter, submission, &requests)?;
    let payer = find_payer(project, submitter, submission, &options).await?;
    let attributes = JobAttributes {
        association: Some(payer.id),
        ..build_attributes(project, submission, &app, &parents, &combinations, &arguments).await?
    };
    let mut members = Vec::new();
    let mut disk = None;
    let mut limits = Vec::new();
    let mut are_jobs_long = false;
    for mut request in requests {
        let given = job_spec(submission, &combinations.columns, &templates, &request, &attributes);
        let job = given.resolve(&app, &project.config(), &Conventions::SUBMIT)?;
        submission.check_cost(&job.cost)?;
        adopt_template_counts(&mut request, &job.stated);
        disk = job.stated.disk.map(|_| job.cost.disk);
        limits = limits::describe(submission, &job, &project.config().resources);
        let has_estimate = job.stated.fpops_estimate.is_some();
        let mut spec = job.into_draft_spec(&app, if submission.broadcast { 0 } else { request.tasks });
        spec.urgency = request.urgency;
        spec.first_task = submission.first_task.unwrap_or(0);
        spec.batch_name = submission.name.clone();
        spec.layout.inputs = templates.inputs.clone();
        spec.attributes.group = submission.grouping(&app, &spec, is_comparison)?;
        are_jobs_long |= long_jobs::are_long(&request, &spec, has_estimate);
        members.push(ResolvedRequest { request, spec });
    }
    let (parts, mut forecast) = match &members[..] {
        [one] => {
            let forecast = survey::forecast_single(surveyor, &app, one, &payer.association).await?;
            (vec![PlanPart { spec: one.spec.clone(), cells: Vec::new() }], forecast)
        }
        _ => {
            ensure!(
                attributes.target.is_none(),
                Invalid,
                "a scale comparison chooses its hosts, so it cannot have a target; give `scale` one name"
            );
            compare_scales(surveyor, &app, &members, &payer.association, options.max_classes).await?
        }
    };
    if app.live_versions().next().is_none() {
        let fix = "the tasks wait for `muster version add`, or `version release`";
        warnings.push(format!("{} has no version in use; {fix}", app.name));
    }
    if are_jobs_long && long_jobs::starts_over(&app) {
        warnings.push(long_jobs::checkpoint_advice(&app.name));
    }
    if submission.credit.is_some() && app.processing.credit.policy != Policy::Fixed {
        warnings.push(format!("`credit` takes effect only after `muster app set {} --credit fixed`", app.name));
    }
    forecast.example =
        parts.first().map(|part| example(submission, &combinations, &arguments, part)).unwrap_or_default();
    // A job with no files at all is a way to test the hosts, so it gets no warning.
    let ExampleTask { inputs, outputs, .. } = &forecast.example;
    // A local run finds out which files the program writes.
    let is_local = matches!(purpose, Purpose::LocalRun { .. });
    if !inputs.is_empty() && outputs.is_empty() && app.processing.assimilator.is_none() && !is_local {
        warnings.push("nothing that the program writes will be kept; name its files with `outputs` or `stdout`".into());
    }
    if options.max_classes.is_some() && members.len() == 1 {
        warnings.push("`max_classes` applies only to a scale comparison, which is a `scale` of several names".into());
    }
    forecast.warnings.extend(warnings.into_iter().chain(templates.warnings));
    forecast.derived.extend(parents.derived.iter().cloned());
    forecast.limits = limits;
    forecast.name = submission.name.clone();
    forecast.tasks = parts.iter().map(|part| part.spec.jobs).sum();
    Ok(SubmissionPlan {
        submission,
        parents,
        combinations,
        arguments,
        app,
        payer,
        members,
        parts,
        disk,
        uses_templates: templates.is_used,
        forecast,
        written_tasks: Vec::new(),
    })
}

/// Puts the template's quorum and replicas into a request that has none, so that the forecast shows them.
fn adopt_template_counts(request: &mut ResourceRequest, stated: &JobParameters) {
    if let (None, Some(quorum)) = (stated.replicas, stated.quorum) {
        request.derived.push(format!("replicas = {quorum}, from `quorum`"));
    }
    request.quorum = stated.quorum;
    request.replicas = stated.replicas.or(stated.quorum);
}

/// Checks that the app's name gives valid job names. A job is named after its app, its batch and its number.
pub(in crate::operations) fn check_job_names(project: &Project, app: &App) -> Result<()> {
    let longest = format!("{}_9999999999_999999999", app.name);
    check_new_job_name(&project.config().master_url, &longest)
        .map_err(|reason| Invalid(format!("tasks are named after their app, and {reason}. The app needs another name")))
}

/// Returns a warning if the jobs may be sent with a version whose wrapper restarts a program in an uncleaned folder.
fn outdated_wrapper_warning(submission: &Submission, app: &App) -> Option<String> {
    let version = submission.versions_sent(app).find(|version| version.package.has_outdated_wrapper())?;
    Some(format!(
        "{} {} has the wrapper of an earlier muster, which restarts a program in a folder that still has the last run's files; have the program \
         added again with `muster version add --wrap`",
        app.name, version.number
    ))
}

fn example(
    submission: &Submission,
    combinations: &Combinations<'_>,
    arguments: &ArgumentTemplate,
    PlanPart { spec, cells }: &PlanPart,
) -> ExampleTask {
    let own = submission.own_file_lists().filter_map(|files| files.first());
    let given = submission.inputs.iter().chain(own).map(|file| &file.name).chain(submission.passed_names()).cloned();
    ExampleTask {
        arguments: combinations.first().into_payload(arguments, spec.first_task, cells).arguments,
        inputs: spec.layout.inputs.iter().map(|file| file.name.clone()).chain(given).collect(),
        outputs: spec.layout.outputs.iter().map(|output| output.name.clone()).collect(),
    }
}

fn resource_requests(
    project: &Project,
    submission: &Submission,
    combinations: &Combinations<'_>,
) -> Result<(ResourceOptions, Vec<ResourceRequest>)> {
    let given = &submission.resources;
    let mut options = given.parse()?;
    if let Some(listed) = combinations.listed_count() {
        ensure!(
            options.tasks.is_none(),
            Invalid,
            "`tasks` cannot go with `each`, `table` or `params`, which say how many tasks there are; leave it out"
        );
        options.tasks = Some(listed);
    }
    let counts = options.tasks.is_some() || given.nodes.is_some() || given.quorum.is_some() || given.replicas.is_some();
    ensure!(
        !(submission.broadcast && counts),
        Invalid,
        "`broadcast` gives each host one task, so leave out `tasks`, `nodes`, `each`, `table`, `params`, `quorum` and `replicas`"
    );
    if given.gpu_type.is_some() {
        project.check_config_files()?;
    }
    let requests = options.resolve(&project.project_config().classes.coprocessors()).map_err(Invalid)?;
    ensure!(
        !submission.broadcast || requests.iter().all(|request| request.spread().is_none()),
        Invalid,
        "`broadcast` cannot go with a `scale` of several nodes"
    );
    Ok((options, requests))
}

fn check_rights(submitter: &Submitter, submission: &Submission, requests: &[ResourceRequest]) -> Result<()> {
    let is_targeted = submission.broadcast
        || submission.target_host.is_some()
        || submission.target_user.is_some()
        || submission.target_team.is_some();
    ensure!(
        submitter.operator || !is_targeted,
        Forbidden,
        "`broadcast` and the `target_*` options send tasks ahead of everyone's share, so they are for operators"
    );
    ensure!(submitter.operator || submission.credit.is_none(), Forbidden, "`credit` is for operators; leave it out");
    requests.iter().try_for_each(|request| check_urgency(submitter, request.urgency))
}

async fn find_payer(
    project: &Project,
    submitter: &Submitter,
    submission: &Submission,
    options: &ResourceOptions,
) -> Result<Payer> {
    let Some(id) = submission.batch else {
        let mut session = project.database.snapshot().await?;
        return match &options.bank {
            Some(bank) => Payer::in_bank(&mut session, submitter, bank).await,
            None => Payer::in_default_bank(&mut session, submitter).await,
        };
    };
    let batch = find_batch(project, submitter, id).await?;
    ensure!(!batch.cancelled, Conflict, "batch {id} is cancelled; leave out `batch` to start a new one");
    ensure!(!batch.retired, Conflict, "batch {id} is retired; leave out `batch` to start a new one");
    ensure!(
        check_urgency(submitter, batch.priority_inputs.urgency).is_ok(),
        Forbidden,
        "an operator has raised batch {id} to urgency {}, so only an operator can add to it; leave out `batch`",
        batch.priority_inputs.urgency
    );
    ensure!(
        options.urgency.is_none() && options.bank.is_none(),
        Invalid,
        "`urgency` and `bank` belong to the whole batch, so they cannot go with `batch`; see `muster batch set`"
    );
    Payer::of_batch(&mut project.database.snapshot().await?, &batch).await
}
