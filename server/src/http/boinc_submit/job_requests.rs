//! Converts the `<job>` elements of a request into `JobRequest`s.

use super::caller::RemoteCaller;
use super::message::Node;
use muster_config::Diagnostics;
use muster_config::templates::{InputTemplate, JobParameters, OutputTemplate};
use muster_model::App;
use muster_project::error::ProjectError::Invalid;
use muster_project::error::{Result, bail, ensure};
use muster_project::files::source::{FileSource, NamedFile};
use muster_project::operations::{JobInput, JobRequest, TEMPLATE_FOLDER, TemplateCache};
use muster_protocol::names::is_portable;
use muster_protocol::xml::shorten;
use muster_protocol::{HostId, TeamId, UserId, VersionNumber, md5_hex};
use muster_validator::JobTarget;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

/// A request may have as many jobs as fit in one transaction.
pub(super) const MAX_JOBS: usize = muster_project::operations::create_work::MAX_JOBS_PER_TRANSACTION;
/// The limit on a batch's inputs and outputs. It is needed because a template multiplies what a small request asks for.
const MAX_FILES: usize = 500_000;
const MAX_TEXT_BYTES: usize = 64 << 20;
/// The limit on the kinds of job in a batch. Each kind has a queue, which the scheduler tests for each host.
const MAX_JOB_KINDS: usize = 1000;
const SPLIT_ADVICE: &str = "split it into several batches";

pub(super) fn jobs_in<'r, 'a>(batch: &'r Node<'a>) -> Result<Vec<&'r Node<'a>>> {
    let jobs = Vec::from_iter(batch.children_named("job"));
    let count = jobs.len();
    ensure!(count <= MAX_JOBS, Invalid, "a batch can have at most {MAX_JOBS} jobs, not {count}; {SPLIT_ADVICE}");
    Ok(jobs)
}

/// Builds the `JobRequest`s of one batch, and enforces the limits on the batch's size.
pub(super) struct JobRequestBuilder<'a> {
    is_operator: bool,
    templates: TemplateCache,
    /// The path of the batch's input template, relative to the project's folder. `output_path` is the same for outputs.
    input_path: Option<String>,
    output_path: Option<String>,
    /// The templates that individual jobs include, keyed by their text.
    input_templates: HashMap<&'a str, Arc<InputTemplate>>,
    output_templates: HashMap<&'a str, Arc<OutputTemplate>>,
    /// The defaults for every job of the batch.
    defaults: JobRequest,
    /// The content of the files that the request itself includes, by physical name.
    inline_files: BTreeMap<String, &'a str>,
    kinds: HashSet<String>,
    file_count: usize,
    text_bytes: usize,
}

impl<'a> JobRequestBuilder<'a> {
    pub(super) fn new(caller: &RemoteCaller, app: &App, batch: &Node<'_>) -> Result<JobRequestBuilder<'a>> {
        let amount = |name| batch.child("job_params").map_or(Ok(None), |given| given.nonzero_number(name));
        let parameters = JobParameters {
            fpops_estimate: amount("rsc_fpops_est")?,
            fpops_bound: amount("rsc_fpops_bound")?,
            memory: amount("rsc_memory_bound")?,
            disk: amount("rsc_disk_bound")?,
            seconds_allowed: amount("delay_bound")?,
            ..JobParameters::default()
        };
        parameters.check().map_err(Invalid)?;
        let defaults = JobRequest {
            overrides: parameters,
            priority: batch.integer("priority")?.unwrap_or(0),
            app_version: batch.integer("app_version_num")?.filter(|&number| number != 0).map(VersionNumber),
            target: caller.user.settings.own_jobs_only.then_some(JobTarget::User(caller.user.id)),
            ..JobRequest::default()
        };
        Ok(JobRequestBuilder {
            is_operator: caller.submitter.operator,
            templates: TemplateCache::project_only(&caller.project, &app.name),
            input_path: template_path(batch, "input_template_filename")?,
            output_path: template_path(batch, "output_template_filename")?,
            input_templates: HashMap::new(),
            output_templates: HashMap::new(),
            defaults,
            inline_files: BTreeMap::new(),
            kinds: HashSet::new(),
            file_count: 0,
            text_bytes: 0,
        })
    }

    /// Returns the job's estimated floating-point operations, if the request or a template gives them. The job needs
    /// neither templates nor inputs for this.
    pub(super) fn estimate(&mut self, job: &Node<'a>) -> Result<Option<f64>> {
        let has_template =
            job.child("input_template").is_some() || self.input_path.is_some() || self.templates.has_app_templates()[0];
        let template = has_template.then(|| self.input_template(job)).transpose()?;
        let of_template = template.and_then(|template| template.parameters.fpops_estimate);
        let fpops_estimate =
            job.nonzero_number("rsc_fpops_est")?.or(self.defaults.overrides.fpops_estimate).or(of_template);
        JobParameters { fpops_estimate, ..JobParameters::default() }.check().map_err(Invalid)?;
        Ok(fpops_estimate)
    }

    pub(super) fn build(&mut self, job: &'a Node<'a>, default_name: impl FnOnce() -> String) -> Result<JobRequest> {
        let targets = [
            job.id("target_team")?.map(|id| JobTarget::Team(TeamId(id))),
            job.id("target_user")?.map(|id| JobTarget::User(UserId(id))),
            job.id("target_host")?.map(|id| JobTarget::Host(HostId(id))),
        ];
        let request = JobRequest {
            name: job.nonempty_text("name").map_or_else(default_name, String::from),
            input_template: self.input_template(job)?,
            output_template: match job.child("output_template") {
                Some(element) => read_once(&mut self.output_templates, element, OutputTemplate::read)?,
                None => self.templates.output(self.output_path.as_deref())?,
            },
            inputs: job.children_named("input_file").map(|file| self.input(file)).collect::<Result<_>>()?,
            command_line: job.text("command_line").into(),
            overrides: JobParameters {
                fpops_estimate: job.nonzero_number("rsc_fpops_est")?,
                ..JobParameters::default()
            }
            .or(self.defaults.overrides),
            priority: job.integer("priority")?.unwrap_or(self.defaults.priority),
            target: targets.into_iter().flatten().next().or(self.defaults.target),
            ..self.defaults.clone()
        };
        self.count_against_limits(&request).map(|()| request)
    }

    pub(super) fn into_inline_files(self) -> Vec<NamedFile> {
        let file =
            |(name, content): (_, &str)| NamedFile { name, source: FileSource::Embedded(content.to_owned().into()) };
        self.inline_files.into_iter().map(file).collect()
    }

    fn input_template(&mut self, job: &Node<'a>) -> Result<Arc<InputTemplate>> {
        let Some(element) = job.child("input_template") else {
            return self.templates.input(self.input_path.as_deref());
        };
        let template = read_once(&mut self.input_templates, element, InputTemplate::read)?;
        let sets_credit = template.parameters.credit.is_some_and(|credit| credit > 0.0);
        ensure!(self.is_operator || !sets_credit, Forbidden, "only operators can set a task's credit; leave it out");
        Ok(template)
    }

    fn input(&mut self, file: &'a Node<'a>) -> Result<JobInput> {
        let fix = "send it with upload_files, and give it the mode local_staged";
        match file.required("mode")? {
            "local_staged" => Ok(JobInput::Staged(file.required("source")?.into())),
            "inline" => {
                let content = file.child("source").filter(|source| !source.has_children());
                let content = &content
                    .ok_or_else(|| Invalid("an inline file needs a <source> of text; escape any < in it".into()))?
                    .content;
                let name = format!("jf_{}", md5_hex(content));
                let previous = self.inline_files.insert(name.clone(), content);
                let is_consistent = previous.is_none_or(|previous| previous == content);
                ensure!(is_consistent, Invalid, "two different inline files have the same MD5; change one");
                Ok(JobInput::Staged(name))
            }
            "remote" => Ok(JobInput::Remote {
                url: file.required("url")?.into(),
                size: file
                    .integer("nbytes")?
                    .ok_or_else(|| Invalid("a remote file needs its size; add <nbytes>".into()))?,
                md5: file.required("md5")?.into(),
            }),
            "local" | "semilocal" => {
                bail!(Invalid, "the server does not read a path or URL for a submitter; {fix}, or use remote")
            }
            "sandbox" => bail!(Invalid, "this project has no sandbox for files; {fix}"),
            other => {
                bail!(Invalid, "there is no mode {:?}; choose from local_staged, inline, remote", shorten(other, 40))
            }
        }
    }

    fn count_against_limits(&mut self, job: &JobRequest) -> Result<()> {
        let input = &job.input_template;
        let output = &job.output_template;
        self.file_count += input.files.len() + output.files.len();
        let folders = input.files.iter().flat_map(|file| &file.remote).flat_map(|remote| &remote.folders);
        self.text_bytes += input.command_line.iter().chain(folders).map(String::len).sum::<usize>();
        if self.file_count > MAX_FILES {
            bail!(Invalid, "a batch can have at most {MAX_FILES} inputs and outputs in all; {SPLIT_ADVICE}");
        }
        if self.text_bytes > MAX_TEXT_BYTES {
            bail!(Invalid, "templates give this batch too many bytes of command lines and URLs; {SPLIT_ADVICE}");
        }
        let JobParameters { memory, seconds_allowed, bandwidth, size_class, .. } = input.parameters;
        let needs = (memory, seconds_allowed, bandwidth, size_class);
        // Jobs with the same output template share one `Arc`, so its address identifies the template.
        self.kinds.insert(format!("{:?} {:p}", (job.priority, job.target, needs), *output));
        ensure!(
            self.kinds.len() <= MAX_JOB_KINDS,
            Invalid,
            "a batch can have at most {MAX_JOB_KINDS} kinds of job, by priority, target, needs and outputs; {SPLIT_ADVICE}"
        );
        Ok(())
    }
}

fn template_path(batch: &Node<'_>, element: &'static str) -> Result<Option<String>> {
    let Some(name) = batch.nonempty_text(element) else { return Ok(None) };
    let is_inside = name.len() <= 255 && name.split('/').all(is_portable);
    if !is_inside {
        bail!(Invalid, "<{element}> must name a file inside the project's folder {TEMPLATE_FOLDER}/, without \"..\"");
    }
    Ok(Some(format!("{TEMPLATE_FOLDER}/{name}")))
}

fn read_once<'a, T>(
    known: &mut HashMap<&'a str, Arc<T>>,
    element: &Node<'a>,
    read: fn(&str, &mut Diagnostics) -> Option<T>,
) -> Result<Arc<T>> {
    if let Some(template) = known.get(element.markup) {
        return Ok(template.clone());
    }
    let mut diagnostics = Diagnostics::new(format!("its <{}>", element.name));
    match read(element.markup, &mut diagnostics) {
        Some(parsed) if !diagnostics.has_errors() => Ok(known.entry(element.markup).or_insert(parsed.into()).clone()),
        _ => Err(Invalid(diagnostics.to_string())),
    }
}
