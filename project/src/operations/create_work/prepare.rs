//! Resolves a requested job's settings, and runs every check that needs none of its files.

use super::JobRequest;
use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail, ensure};
use crate::operations::job_spec::{Conventions, JobSpec, ResolvedJob};
use muster_config::Config;
use muster_config::templates::JobParameters;
use muster_db::Submitter;
use muster_model::App;
use muster_protocol::UserId;
use muster_protocol::client_paths::check_new_job_name;
use muster_protocol::command_line::{self, ArgumentPassing};
use muster_protocol::files::Download;
use muster_validator::credit::Policy;
use muster_validator::{JobAttributes, JobTarget};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

const MAX_KEYWORDS: usize = 1000;

pub(super) struct PreparedJob<'a> {
    /// The job's index in `WorkRequest::jobs`.
    pub(super) index: usize,
    pub(super) request: &'a JobRequest,
    pub(super) command_line: &'a str,
    pub(super) batch_number: u32,
    /// The job's settings, without the attributes that come from its batch.
    pub(super) settings: ResolvedJob,
    /// Empty until the files have been found.
    pub(super) inputs: Vec<Download>,
}

pub(super) struct JobChecker<'a> {
    project: &'a Project,
    config: Arc<Config>,
    submitter: &'a Submitter,
    account: Option<UserId>,
    app: &'a App,
    /// Whether each target that has been looked up exists.
    targets: HashMap<JobTarget, bool>,
    /// The submitter's account, and those of its hosts that have been looked up.
    own_targets: HashSet<JobTarget>,
    pub(super) warnings: BTreeSet<String>,
}

impl<'a> JobChecker<'a> {
    pub(super) fn new(
        project: &'a Project,
        submitter: &'a Submitter,
        account: Option<UserId>,
        app: &'a App,
    ) -> JobChecker<'a> {
        let own_targets = HashSet::from_iter(account.map(JobTarget::User));
        JobChecker {
            project,
            config: project.config(),
            submitter,
            account,
            app,
            targets: HashMap::new(),
            own_targets,
            warnings: BTreeSet::new(),
        }
    }

    /// Looks up the job's target, and must be called before `check`. An error here is a database failure, not a fault
    /// of the job.
    pub(super) async fn look_up_target(&mut self, job: &JobRequest) -> Result<()> {
        let Some(target) = job.target.filter(|target| !self.targets.contains_key(target)) else { return Ok(()) };
        let mut session = self.project.database.read().await?;
        let exists = match target {
            JobTarget::Everyone => true,
            JobTarget::Host(id) => {
                let owner = session.known_host(id).await?.map(|known| known.host.user);
                if owner.is_some() && owner == self.account {
                    self.own_targets.insert(target);
                }
                owner.is_some()
            }
            JobTarget::User(id) => !session.users_by_id(&[id]).await?.is_empty(),
            JobTarget::Team(id) => !session.teams_by_id(&[id]).await?.is_empty(),
        };
        self.targets.insert(target, exists);
        Ok(())
    }

    pub(super) fn check<'j>(&mut self, index: usize, job: &'j JobRequest) -> Result<PreparedJob<'j>> {
        self.prepare(index, job).inspect(|prepared| self.warn_about(prepared))
    }

    fn prepare<'j>(&self, index: usize, job: &'j JobRequest) -> Result<PreparedJob<'j>> {
        let line = match (&job.input_template.command_line, job.command_line.trim()) {
            (None, line) => line,
            (Some(line), "") => line,
            _ => bail!(
                Invalid,
                "the input template has a <command_line>, so the task cannot have one too; leave out one"
            ),
        };
        let master_url = &self.config.master_url;
        check_new_job_name(master_url, &job.name).and(command_line::check_line(line)).map_err(Invalid)?;
        job.template_inputs().check(&job.output_template, master_url)?;
        ensure!(job.keywords.len() <= MAX_KEYWORDS, Invalid, "a task can have at most {MAX_KEYWORDS} keywords");
        self.check_target(job)?;
        let broadcast = job.broadcast.then(|| command_line::split(line));
        let arguments = broadcast.as_deref().unwrap_or_default();
        command_line::check_unwrapped(arguments)
            .map_err(|reason| Invalid(format!("{reason} in a broadcast; put it in an input")))?;
        let spec = JobSpec {
            overrides: job.overrides,
            template: job.input_template.parameters,
            fallbacks: job.parameters,
            output_template: Some(&job.output_template),
            attributes: JobAttributes {
                argument_passing: ArgumentPassing::of(arguments),
                priority: job.priority,
                keywords: job.keywords.clone(),
                pinned_version: job.app_version,
                target: job.target,
                broadcast,
                ..JobAttributes::default()
            },
            ..JobSpec::default()
        };
        let settings = spec.resolve(self.app, &self.config, &Conventions::BOINC)?;
        let batch_number = settings.stated.batch.unwrap_or(0);
        Ok(PreparedJob { index, request: job, command_line: line, batch_number, settings, inputs: Vec::new() })
    }

    /// Checks that the submitter may choose the job's target, and that the target exists.
    fn check_target(&self, job: &JobRequest) -> Result<()> {
        let Some(target) = job.target else { return Ok(()) };
        ensure!(
            self.submitter.operator || self.own_targets.contains(&target),
            Forbidden,
            "a targeted task is sent ahead of everyone's share, so it is for operators; target only your own computers"
        );
        let (kind, id) = match target {
            JobTarget::Everyone => return Ok(()),
            JobTarget::Host(id) => ("host", id.0),
            JobTarget::User(id) => ("user", id.0),
            JobTarget::Team(id) => ("team", id.0),
        };
        ensure!(
            self.targets.get(&target) == Some(&true),
            NotFound,
            "there is no {kind} {id}; see `muster {kind} list`"
        );
        Ok(())
    }

    /// Warns about settings that BOINC also accepts, but that make the job wait or fail.
    fn warn_about(&mut self, PreparedJob { request, settings, .. }: &PreparedJob<'_>) {
        let cost = &settings.cost;
        let app = self.app;
        let name = &self.app.name;
        self.warnings.extend(overruled_flags(&request.parameters, &request.input_template.parameters));
        let mut warn = |text: String| self.warnings.insert(text);
        if app.settings.deprecated {
            warn(format!("{name} is deprecated, so the tasks wait"));
        }
        if app.live_versions().all(|version| request.app_version.is_some_and(|pinned| pinned != version.number)) {
            warn(format!("the tasks wait until {name} has a version for them; see `muster version list`"));
        }
        if cost.fpops_bound.is_some_and(|bound| bound < cost.fpops_estimate) {
            warn("rsc_fpops_bound is below rsc_fpops_est, so clients will abort the tasks; raise it".into());
        }
        if cost.credit.is_some() && app.processing.credit.policy != Policy::Fixed {
            warn(format!("the tasks' own credit takes effect only after `muster app set {name} --credit fixed`"));
        }
        let has_links = request.input_template.files.iter().any(|file| !file.copy)
            || request.output_template.files.iter().any(|file| !file.copy);
        if has_links && app.live_versions().any(|version| version.package.wrapper.is_some()) {
            warn("a wrapped program cannot follow BOINC's links; add <copy_file/> to each <file_ref>".into());
        }
    }
}

/// A warning for each flag of `create_work` to which the template gives another value.
fn overruled_flags(flags: &JobParameters, template: &JobParameters) -> impl Iterator<Item = String> {
    let values = |parameters: &JobParameters| {
        let count = |count: Option<u32>| count.map(f64::from);
        [
            ("rsc_fpops_est", parameters.fpops_estimate),
            ("rsc_fpops_bound", parameters.fpops_bound),
            ("rsc_memory_bound", parameters.memory),
            ("rsc_disk_bound", parameters.disk),
            ("delay_bound", parameters.seconds_allowed),
            ("credit", parameters.credit),
            ("min_quorum", count(parameters.quorum)),
            ("target_nresults", count(parameters.replicas)),
            ("max_error_results", count(parameters.max_errors)),
            ("max_success_results", count(parameters.max_successes)),
            ("max_total_results", count(parameters.max_instances)),
            ("size_class", count(parameters.size_class)),
            ("batch", count(parameters.batch)),
        ]
    };
    values(flags).into_iter().zip(values(template)).filter_map(|((name, flag), (_, template_value))| {
        let (flag, template_value) = flag.zip(template_value).filter(|(flag, template_value)| flag != template_value)?;
        Some(format!(
            "--{name} {flag} is not used: as in BOINC, the input template's <{name}> of {template_value} overrides it; remove \
             that from the template to use the flag"
        ))
    })
}
