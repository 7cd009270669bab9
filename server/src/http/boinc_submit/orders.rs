//! Converts the `<job>` elements of a request into `JobOrder`s.

use super::caller::Caller;
use super::message::Node;
use anyhow::{Context, Result, bail, ensure};
use muster_config::Diagnostics;
use muster_config::templates::{InputTemplate, JobParameters, OutputTemplate};
use muster_model::App;
use muster_project::files::source::{NamedFile, Source};
use muster_project::operations::create_work::{JobInput, JobOrder, TEMPLATE_FOLDER, TemplateShelf};
use muster_protocol::names::is_carried;
use muster_protocol::xml::shorten;
use muster_protocol::{HostId, TeamId, UserId, VersionNumber, md5_hex};
use muster_validator::Target;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

/// A request may have as many jobs as fit in one transaction.
pub(super) const MOST_JOBS: usize = muster_project::operations::create_work::JOBS_AT_ONCE;
/// The limit on a batch's inputs and outputs. It is needed because a template multiplies what a small request asks for.
const MOST_FILES: usize = 500_000;
const MOST_TEXT: usize = 64 << 20;
/// The limit on the kinds of job in a batch. Each kind has a queue, which the scheduler tests for each host.
const MOST_KINDS: usize = 1000;

pub(super) fn jobs_in<'r, 'a>(batch: &'r Node<'a>) -> Result<Vec<&'r Node<'a>>> {
    let jobs = Vec::from_iter(batch.all("job"));
    ensure!(
        jobs.len() <= MOST_JOBS,
        "a batch can have at most {MOST_JOBS} jobs, not {}; split it into several batches",
        jobs.len()
    );
    Ok(jobs)
}

/// Builds the `JobOrder`s of one batch, and enforces the limits on the batch's size.
pub(super) struct Orders<'a> {
    is_operator: bool,
    shelf: TemplateShelf,
    /// The path of the batch's input template, relative to the project's folder. `output_path` is the same for outputs.
    input_path: Option<String>,
    output_path: Option<String>,
    /// The templates that individual jobs include, keyed by their text.
    inputs: HashMap<&'a str, Arc<InputTemplate>>,
    outputs: HashMap<&'a str, Arc<OutputTemplate>>,
    /// The defaults for every job of the batch.
    common: JobOrder,
    inline_files: BTreeMap<String, &'a str>,
    kinds: HashSet<String>,
    files: usize,
    text: usize,
}

impl<'a> Orders<'a> {
    pub(super) fn new(caller: &Caller, app: &App, batch: &Node<'_>) -> Result<Orders<'a>> {
        let amount = |name| batch.child("job_params").map_or(Ok(None), |given| given.amount(name));
        let parameters = JobParameters {
            fpops_estimate: amount("rsc_fpops_est")?,
            fpops_bound: amount("rsc_fpops_bound")?,
            memory: amount("rsc_memory_bound")?,
            disk: amount("rsc_disk_bound")?,
            seconds_allowed: amount("delay_bound")?,
            ..JobParameters::default()
        };
        parameters.check().map_err(anyhow::Error::msg)?;
        let common = JobOrder {
            overrides: parameters,
            priority: batch.whole("priority")?.unwrap_or(0),
            app_version: batch.whole("app_version_num")?.filter(|&number| number != 0).map(VersionNumber),
            target: caller.user.settings.own_jobs_only.then_some(Target::User(caller.user.id)),
            ..JobOrder::default()
        };
        Ok(Orders {
            is_operator: caller.submitter.operator,
            shelf: TemplateShelf::within(&caller.project, &app.name),
            input_path: template_path(batch, "input_template_filename")?,
            output_path: template_path(batch, "output_template_filename")?,
            inputs: HashMap::new(),
            outputs: HashMap::new(),
            common,
            inline_files: BTreeMap::new(),
            kinds: HashSet::new(),
            files: 0,
            text: 0,
        })
    }

    /// Returns the job's estimated floating-point operations, if the request or a template gives them. The job needs
    /// neither templates nor inputs for this.
    pub(super) fn estimate(&mut self, job: &Node<'a>) -> Result<Option<f64>> {
        let has_template =
            job.child("input_template").is_some() || self.input_path.is_some() || self.shelf.has_own()[0];
        let template = has_template.then(|| self.input_template(job)).transpose()?;
        let of_template = template.and_then(|template| template.parameters.fpops_estimate);
        let fpops_estimate = job.amount("rsc_fpops_est")?.or(self.common.overrides.fpops_estimate).or(of_template);
        JobParameters { fpops_estimate, ..JobParameters::default() }.check().map_err(anyhow::Error::msg)?;
        Ok(fpops_estimate)
    }

    pub(super) fn order(&mut self, job: &'a Node<'a>, default_name: impl FnOnce() -> String) -> Result<JobOrder> {
        let targets = [
            job.id("target_team")?.map(|id| Target::Team(TeamId(id))),
            job.id("target_user")?.map(|id| Target::User(UserId(id))),
            job.id("target_host")?.map(|id| Target::Host(HostId(id))),
        ];
        let request = JobOrder {
            name: Some(job.text("name")).filter(|name| !name.is_empty()).map_or_else(default_name, String::from),
            input_template: self.input_template(job)?,
            output_template: match job.child("output_template") {
                Some(element) => read_once(&mut self.outputs, element, OutputTemplate::read)?,
                None => self.shelf.output(self.output_path.as_deref())?,
            },
            inputs: job.all("input_file").map(|file| self.input(file)).collect::<Result<_>>()?,
            command_line: job.text("command_line").into(),
            overrides: JobParameters { fpops_estimate: job.amount("rsc_fpops_est")?, ..JobParameters::default() }
                .or(self.common.overrides),
            priority: job.whole("priority")?.unwrap_or(self.common.priority),
            target: targets.into_iter().flatten().next().or(self.common.target),
            ..self.common.clone()
        };
        self.count(&request).map(|()| request)
    }

    pub(super) fn into_inline_files(self) -> Vec<NamedFile> {
        let file = |(name, content): (_, &str)| NamedFile { name, source: Source::Embedded(content.to_owned().into()) };
        self.inline_files.into_iter().map(file).collect()
    }

    fn input_template(&mut self, job: &Node<'a>) -> Result<Arc<InputTemplate>> {
        let Some(element) = job.child("input_template") else { return self.shelf.input(self.input_path.as_deref()) };
        let template = read_once(&mut self.inputs, element, InputTemplate::read)?;
        let sets_credit = template.parameters.credit.is_some_and(|credit| credit > 0.0);
        ensure!(self.is_operator || !sets_credit, "only operators can set a task's credit; leave it out");
        Ok(template)
    }

    fn input(&mut self, file: &'a Node<'a>) -> Result<JobInput> {
        let fix = "send it with upload_files, and give it the mode local_staged";
        match file.required("mode")? {
            "local_staged" => Ok(JobInput::Staged(file.required("source")?.into())),
            "inline" => {
                let content = file.child("source").filter(|source| !source.has_children());
                let content = &content.context("an inline file needs a <source> of text; escape any < in it")?.content;
                let name = format!("jf_{}", md5_hex(content));
                let previous = self.inline_files.insert(name.clone(), content);
                ensure!(
                    previous.is_none_or(|previous| previous == content),
                    "two different inline files have the same MD5; change one"
                );
                Ok(JobInput::Staged(name))
            }
            "remote" => Ok(JobInput::Remote {
                url: file.required("url")?.into(),
                size: file.whole("nbytes")?.context("a remote file needs its size; add <nbytes>")?,
                md5: file.required("md5")?.into(),
            }),
            "local" | "semilocal" => {
                bail!("the server does not read a path or URL for a submitter; {fix}, or use remote")
            }
            "sandbox" => bail!("this project has no sandbox for files; {fix}"),
            other => bail!("there is no mode {:?}; choose from local_staged, inline, remote", shorten(other, 40)),
        }
    }

    fn count(&mut self, job: &JobOrder) -> Result<()> {
        let input = &job.input_template;
        let output = &job.output_template;
        self.files += input.files.len() + output.files.len();
        let folders = input.files.iter().flat_map(|file| &file.remote).flat_map(|remote| &remote.folders);
        self.text += input.command_line.iter().chain(folders).map(String::len).sum::<usize>();
        ensure!(
            self.files <= MOST_FILES,
            "a batch can have at most {MOST_FILES} inputs and outputs in all; split it into several batches"
        );
        ensure!(
            self.text <= MOST_TEXT,
            "templates give this batch too many bytes of command lines and URLs; split it into several batches"
        );
        let JobParameters { memory, seconds_allowed, bandwidth, size_class, .. } = input.parameters;
        let needs = (memory, seconds_allowed, bandwidth, size_class);
        self.kinds.insert(format!("{:?} {:p}", (job.priority, job.target, needs), *output));
        ensure!(
            self.kinds.len() <= MOST_KINDS,
            "a batch can have at most {MOST_KINDS} kinds of job, by priority, target, needs and outputs; split it into several batches"
        );
        Ok(())
    }
}

fn template_path(batch: &Node<'_>, element: &'static str) -> Result<Option<String>> {
    let Some(name) = Some(batch.text(element)).filter(|name| !name.is_empty()) else { return Ok(None) };
    let is_inside = name.len() <= 255 && name.split('/').all(is_carried);
    ensure!(is_inside, "<{element}> must name a file inside the project's folder {TEMPLATE_FOLDER}/, without \"..\"");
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
    let template = read(element.markup, &mut diagnostics)
        .filter(|_| !diagnostics.has_errors())
        .with_context(|| diagnostics.to_string())?;
    Ok(known.entry(element.markup).or_insert(template.into()).clone())
}
