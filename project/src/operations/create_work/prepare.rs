//! Derives a job's settings from its templates and parameters, and runs every check that needs none of its files.

use super::JobRequest;
use crate::Project;
use crate::error::ProjectError::Invalid;
use crate::error::{Result, bail, ensure};
use crate::operations::job_rules::{
    DEFAULT_DEADLINE_SECONDS, DEFAULT_DISK_BYTES, DEFAULT_FPOPS, DEFAULT_MEMORY_BYTES, MAX_FPOPS_BOUND,
    check_size_class, check_targets_enabled,
};
use muster_config::templates::{JobParameters, OutputTemplate};
use muster_db::Submitter;
use muster_model::App;
use muster_protocol::client_paths::check_new_job_name;
use muster_protocol::command_line::{self, ArgumentPassing};
use muster_protocol::files::{Download, Layout, OutputSpec};
use muster_protocol::{MasterUrl, UserId};
use muster_validator::credit::Policy;
use muster_validator::{Cost, InstanceLimits, JobAttributes, JobTarget};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

/// BOINC's default.
const DEFAULT_FPOPS_BOUND: f64 = 8.64e13;
const MAX_KEYWORDS: usize = 1000;

pub(super) struct PreparedJob<'a> {
    /// The job's index in `WorkRequest::jobs`.
    pub(super) index: usize,
    pub(super) request: &'a JobRequest,
    pub(super) command_line: &'a str,
    pub(super) batch_number: u32,
    pub(super) quorum: u32,
    pub(super) replicas: u32,
    pub(super) limits: InstanceLimits,
    pub(super) cost: Cost,
    /// The job's attributes, without those that come from its batch.
    pub(super) attributes: JobAttributes,
    /// Empty until the files have been found.
    pub(super) inputs: Vec<Download>,
}

pub(super) struct JobChecker<'a> {
    project: &'a Project,
    master_url: MasterUrl,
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
        who: &'a Submitter,
        account: Option<UserId>,
        app: &'a App,
    ) -> JobChecker<'a> {
        let own_targets = HashSet::from_iter(account.map(JobTarget::User));
        let master_url = project.config().master_url.clone();
        JobChecker {
            project,
            master_url,
            submitter: who,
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
                self.own_targets.extend(owner.filter(|_| owner == self.account).map(|_| target));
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
        let given = job.overrides.or(job.input_template.parameters).or(job.parameters);
        let line = match (&job.input_template.command_line, job.command_line.trim()) {
            (None, line) => line,
            (Some(line), "") => line,
            _ => bail!(
                Invalid,
                "the input template has a <command_line>, so the task cannot have one too; leave out one"
            ),
        };
        check_new_job_name(&self.master_url, &job.name)
            .and(given.check())
            .and(command_line::check_line(line))
            .map_err(Invalid)?;
        super::inputs::check(job, &self.master_url)?;
        ensure!(job.keywords.len() <= MAX_KEYWORDS, Invalid, "a task can have at most {MAX_KEYWORDS} keywords");
        let credit = given.credit.filter(|&credit| credit > 0.0);

        let quorum = given.quorum.unwrap_or(1);
        let replicas = given.replicas.unwrap_or(quorum);
        self.check_target(job, replicas)?;
        let app = self.app;
        let is_adaptive = app.settings.adaptive_replication && app.quorum > 1 && replicas == 1 && job.target.is_none();
        let defaults = InstanceLimits { max_errors: 1, max_successes: 1, max_instances: 1 };
        let limits = limits(&given, defaults, if is_adaptive { app.quorum } else { replicas });
        JobParameters { max_instances: Some(limits.max_instances), ..given }.check().map_err(Invalid)?;

        let size_class = given.size_class.filter(|_| app.settings.size_classes > 0);
        check_size_class(app, size_class)?;
        let broadcast = job.broadcast.then(|| command_line::split(line));
        let arguments = broadcast.as_deref().unwrap_or_default();
        command_line::check_unwrapped(arguments)
            .map_err(|reason| Invalid(format!("{reason} in a broadcast; put it in an input")))?;
        let traits = JobAttributes {
            argument_passing: ArgumentPassing::of(arguments),
            has_explicit_memory: given.memory.is_some(),
            priority: job.priority,
            keywords: job.keywords.clone(),
            size_class,
            pinned_version: job.app_version,
            bandwidth: given.bandwidth.unwrap_or(0.0) as u64,
            target: job.target,
            broadcast,
            quorum_if_untrusted: is_adaptive.then_some(app.quorum),
            kept_until_retired: job.output_template.keeps_outputs(),
            ..JobAttributes::default()
        };
        let cost = Cost {
            fpops_estimate: given.fpops_estimate.unwrap_or(DEFAULT_FPOPS),
            fpops_bound: Some(given.fpops_bound.unwrap_or(DEFAULT_FPOPS_BOUND).min(MAX_FPOPS_BOUND)),
            memory: given.memory.map_or(DEFAULT_MEMORY_BYTES, |bytes| bytes as u64),
            disk: given.disk.map_or(DEFAULT_DISK_BYTES, |bytes| bytes as u64),
            time_allowed: Duration::from_secs(
                given.seconds_allowed.map_or(DEFAULT_DEADLINE_SECONDS, |seconds| seconds as u64),
            ),
            credit,
        };
        let batch_number = given.batch.unwrap_or(0);
        Ok(PreparedJob {
            index,
            request: job,
            command_line: line,
            batch_number,
            quorum,
            replicas,
            limits,
            cost,
            attributes: traits,
            inputs: Vec::new(),
        })
    }

    fn check_target(&self, job: &JobRequest, replicas: u32) -> Result<()> {
        let Some(target) = job.target else { return Ok(()) };
        ensure!(
            self.submitter.operator || self.own_targets.contains(&target),
            Forbidden,
            "a targeted task is sent ahead of everyone's share, so it is for operators; target only your own computers"
        );
        check_targets_enabled(self.project, job.broadcast)?;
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
        let is_one_host = matches!(target, JobTarget::Host(_)) && !job.broadcast;
        ensure!(
            !is_one_host || replicas == 1,
            Invalid,
            "one host cannot give two answers; set min_quorum and target_nresults to 1"
        );
        Ok(())
    }

    /// Warns about settings that BOINC also accepts, but that make the job wait or fail.
    fn warn_about(&mut self, PreparedJob { request: order, cost, .. }: &PreparedJob<'_>) {
        let app = self.app;
        let name = &self.app.name;
        self.warnings.extend(overruled_flags(&order.parameters, &order.input_template.parameters));
        let mut warn = |applies: bool, text: &dyn Fn() -> String| self.warnings.extend(applies.then(text));
        warn(app.settings.deprecated, &|| format!("{name} is deprecated, so the tasks wait"));
        warn(
            app.live_versions().all(|version| order.app_version.is_some_and(|pinned| pinned != version.number)),
            &|| format!("the tasks wait until {name} has a version for them; see `muster version list`"),
        );
        warn(cost.fpops_bound.is_some_and(|bound| bound < cost.fpops_estimate), &|| {
            "rsc_fpops_bound is below rsc_fpops_est, so clients will abort the tasks; raise it".into()
        });
        warn(cost.credit.is_some() && app.processing.credit.policy != Policy::Fixed, &|| {
            format!("the tasks' own credit takes effect only after `muster app set {name} --credit fixed`")
        });
        let has_links = order.input_template.files.iter().any(|file| !file.copy)
            || order.output_template.files.iter().any(|file| !file.copy);
        warn(has_links && app.live_versions().any(|version| version.package.wrapper.is_some()), &|| {
            "a wrapped program cannot follow BOINC's links; add <copy_file/> to each <file_ref>".into()
        });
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

/// Returns the job's limits. As in BOINC, they are raised to allow for the first `replicas` instances.
pub(super) fn limits(given: &JobParameters, defaults: InstanceLimits, replicas: u32) -> InstanceLimits {
    InstanceLimits {
        max_errors: given.max_errors.unwrap_or(defaults.max_errors),
        max_successes: given.max_successes.unwrap_or(defaults.max_successes).max(replicas),
        max_instances: given.max_instances.unwrap_or(defaults.max_instances).max(replicas),
    }
}

pub fn layout(template: &OutputTemplate, inputs: &[Download]) -> Layout {
    let outputs = template.files.iter().map(|file| OutputSpec {
        name: file.open_name.clone(),
        max_size: file.max_size,
        optional: file.optional,
        uncompared: file.no_validate,
        linked: !file.copy,
        gzip_when_done: file.gzip,
        suffix: file.suffix.clone(),
    });
    let reported_later = !template.report_immediately;
    Layout { inputs: inputs.into(), outputs: outputs.collect(), reported_later, ..Layout::default() }
}
