//! Prepares a script's input for a job: copies of the outputs, BOINC's arguments, and a JSON file with the rest.

use super::arguments;
use super::call::ScriptCall;
use super::exit::ScriptExit;
use super::job_json::describe_host;
use super::parse::{ScriptRole, job_command_line};
use super::scratch::{create_scratch, scratch_write_error};
use super::worker_error::WorkerError;
use crate::Project;
use crate::error::{Outage, ProjectError, Result};
use crate::files::FileStore;
use crate::files::archive::unpack_output;
use muster_db::{InstanceDetails, JobDetails, OutputKey, StoredOutput};
use muster_model::App;
use muster_protocol::names::instance_name;
use muster_protocol::{HostId, JobId};
use muster_validator::{Instance, Job};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The loaded outputs and details from which scripts' inputs are built.
pub struct ScriptInput<'a> {
    project: &'a Project,
    /// The store that holds the outputs and inputs.
    files: &'a FileStore,
    app: &'a App,
    outputs: HashMap<OutputKey, StoredOutput>,
    details: HashMap<JobId, JobDetails>,
}

impl<'a> ScriptInput<'a> {
    /// Loads the jobs' outputs. Instance ids, stderr and other details are loaded only if `with_details` is set.
    pub async fn load(project: &'a Project, app: &'a App, jobs: &[Job], with_details: bool) -> Result<ScriptInput<'a>> {
        let mut session = project.database.poll().await?;
        let detailed: Vec<_> = if with_details { jobs.iter().map(|job| job.id).collect() } else { Vec::new() };
        Ok(ScriptInput {
            project,
            files: &project.files,
            app,
            outputs: session.outputs_of_loaded(jobs).await?,
            details: session.details_of(&detailed).await?,
        })
    }

    pub fn from_outputs(
        project: &'a Project,
        app: &'a App,
        outputs: HashMap<OutputKey, StoredOutput>,
    ) -> ScriptInput<'a> {
        ScriptInput::in_store(project, &project.files, app, outputs, HashMap::new())
    }

    pub(crate) fn in_store(
        project: &'a Project,
        files: &'a FileStore,
        app: &'a App,
        outputs: HashMap<OutputKey, StoredOutput>,
        details: HashMap<JobId, JobDetails>,
    ) -> ScriptInput<'a> {
        ScriptInput { project, files, app, outputs, details }
    }

    /// Gives the instances very high ids, as if they were newer than any that another database has seen.
    pub fn with_unknown_ids(mut self) -> ScriptInput<'a> {
        let instances = self.details.values_mut().flat_map(|job| job.instances.values_mut());
        instances.zip(0..).for_each(|(instance, index)| instance.id = i64::from(i32::MAX) - index);
        self
    }

    pub fn unreadable_output(error: ProjectError) -> WorkerError {
        WorkerError::transient("an output cannot be read from the file store", format!("{error:#}"))
    }

    /// Returns an instance's outputs in layout order. An entry is `None` only for a missing optional output.
    pub fn outputs(&self, job: &Job, number: u32) -> Result<Vec<Option<&StoredOutput>>, WorkerError> {
        let stored = |(output, position): (&muster_protocol::files::OutputSpec, u32)| {
            let complete = self.outputs.get(&(job.key(number), position)).filter(|stored| stored.sha256.is_some());
            let lost =
                || WorkerError::transient("the database has no record of an output; run `muster audit`", &output.name);
            if complete.is_some() || output.optional { Ok(complete) } else { Err(lost()) }
        };
        job.layout.outputs.iter().zip(0..).map(stored).collect()
    }

    pub fn stderr(&self, job: &Job, number: u32) -> &str {
        self.details_of(job, number).map_or("", |details| &details.stderr)
    }

    fn details_of(&self, job: &Job, number: u32) -> Option<&InstanceDetails> {
        self.details.get(&job.id)?.instances.get(&number)
    }

    /// Runs a script on the instances in `numbers`. If `numbers` is empty, the script is told that the job failed.
    pub async fn run(
        &self,
        role: ScriptRole,
        script: &[String],
        job: &Job,
        numbers: &[u32],
    ) -> Result<ScriptExit, WorkerError> {
        for input in job.inputs().filter(|input| input.is_stored() && role != ScriptRole::Assimilator) {
            if self.files.size(&input.route()).await.ok().flatten() != Some(input.size) {
                let cause = "an input is missing from the file store, or damaged";
                return Err(WorkerError::transient(cause, input.route()));
            }
        }
        let folder = create_scratch(self.project).map_err(scratch_write_error)?;
        let mut results = Vec::new();
        let returned = job.instances.iter().filter(|instance| numbers.is_empty() && instance.returned.is_some());
        for instance in numbers.iter().filter_map(|&number| job.instance(number)).chain(returned).collect::<Vec<_>>() {
            let mut result = self.describe_instance(job, instance).await?;
            result["outputs"] = if numbers.is_empty() {
                json!([])
            } else {
                self.copy_outputs(job, instance.number, folder.path()).await?
            };
            results.push(result);
        }
        let mut job_json = self.describe_job(job, folder.path()).await?;
        job_json["results"] = results.into();
        let argv = match numbers {
            [] => arguments::for_failed_job(role, script, &job_json),
            _ => arguments::expand_tokens(role, script, &job_json),
        };
        let call = ScriptCall::new(self.project, role, &argv, self.app.processing.script_seconds);
        call.with_job_json(folder.path(), &job_json)?.run().await
    }

    async fn copy_outputs(&self, job: &Job, number: u32, folder: &Path) -> Result<Value, WorkerError> {
        let mut described = Vec::new();
        for (position, stored) in self.outputs(job, number)?.into_iter().enumerate() {
            let spec = &job.layout.outputs[position];
            let path = folder.join(job.output_name(number, position as u32).unwrap_or_default() + &spec.suffix);
            if let Some(stored) = stored.filter(|_| spec.packed) {
                self.unpack(stored, path.clone()).await?;
            } else if let Some(stored) = stored {
                let mut copy = tokio::fs::File::create(&path).await.map_err(scratch_write_error)?;
                let copied = self.files.copy_output(stored, &mut copy).await;
                copied.map_err(|error| copy_error(error, ScriptInput::unreadable_output))?;
            }
            let size = stored.map(StoredOutput::size);
            let md5 = stored.map(|stored| &stored.md5);
            described.push(json!({"name": spec.name, "path": path.to_string_lossy(), "size": size, "md5": md5}));
        }
        Ok(described.into())
    }

    /// Makes `folder` of an output that is a folder or a pattern, and that has passed its check.
    async fn unpack(&self, stored: &StoredOutput, folder: PathBuf) -> Result<(), WorkerError> {
        self.files.check_content(stored).await.map_err(ScriptInput::unreadable_output)?;
        let archive = self.files.blocking_reader(stored);
        let unpacked = async { tokio::task::spawn_blocking(move || unpack_output(archive, u64::MAX, &folder)).await? };
        unpacked.await.map(drop).map_err(|error| copy_error(error, ScriptInput::unreadable_output))
    }

    async fn describe_job(&self, job: &Job, folder: &Path) -> Result<Value, WorkerError> {
        let folder = folder.join("inputs");
        let mut inputs = Vec::new();
        for input in job.inputs().filter(|input| input.is_stored()) {
            let path = folder.join(&input.name);
            std::fs::create_dir_all(path.parent().unwrap_or(&folder)).map_err(scratch_write_error)?;
            let unreadable =
                |error| WorkerError::transient("an input cannot be read from the file store", format!("{error:#}"));
            let linked = self.files.link_or_copy(input, &path).await;
            linked.map_err(|error| copy_error(error, unreadable))?;
            let name = &input.name;
            let path = path.to_string_lossy();
            inputs.push(
                json!({"name": name, "path": path, "size": input.size, "md5": input.md5, "sha256": input.sha256}),
            );
        }
        Ok(json!({
            "id": job.id,
            "name": job.name,
            "app": self.app.name,
            "batch": job.batch_number(),
            "task": self.details.get(&job.id).map(|details| details.task),
            "command_line": job_command_line(job),
            "arguments": job.payload.arguments,
            "inputs": inputs,
            "error_mask": job.progress.failures.0,
        }))
    }

    async fn describe_instance(&self, job: &Job, instance: &Instance) -> Result<Value, WorkerError> {
        let assignment = instance.assignment.as_ref();
        let returned = instance.returned;
        let number = instance.number;
        let sent_with = assignment.and_then(|assignment| assignment.version);
        let version = self.app.versions.iter().find(|version| Some(version.id) == sent_with);
        let (user, host) =
            describe_host(self.project, assignment.map_or(HostId(0), |assignment| assignment.host)).await?;
        Ok(json!({
            "id": self.details_of(job, number).map(|details| details.id),
            "name": instance_name(&job.name, number),
            "version_num": version.map(|version| version.number.0),
            "plan_class": version.map(|version| &version.plan_class),
            "exit_status": returned.map(|returned| returned.exit_status),
            "elapsed_time": returned.map(|returned| returned.elapsed_seconds),
            "cpu_time": returned.map(|returned| returned.cpu_seconds),
            "granted_credit": instance.credit,
            "stderr": self.stderr(job, number),
            "user": user,
            "host": host,
        }))
    }
}

/// Describes a failed copy from the file store into a script's folder, by the side that failed.
fn copy_error(error: ProjectError, unreadable: impl FnOnce(ProjectError) -> WorkerError) -> WorkerError {
    if error.outage() == Some(Outage::Disk) { scratch_write_error(error) } else { unreadable(error) }
}
