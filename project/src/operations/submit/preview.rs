//! Builds one job of a submission as `submit` would, for a run on this computer. Its inputs go to a store of the
//! caller's, and nothing is written to the project.

use super::Submission;
use super::drafts::{disk_bound, mark_executables, starting_size};
use super::plan::{Purpose, SubmissionPlan, plan};
use super::survey::NO_ACTIVE_HOST_WARNING;
use super::surveyor::Surveyor;
use crate::Project;
use crate::error::{Result, ensure};
use crate::files::FileStore;
use crate::operations::{FileSource, NamedFile, find_batch};
use muster_db::Submitter;
use muster_model::App;
use muster_protocol::files::{Download, JobPayload};
use muster_protocol::text::counted;
use muster_scheduler::Queue;
use std::sync::Arc;

pub(in crate::operations) struct SubmissionPreview<'a> {
    /// The queue that the job would wait in, or for a scale comparison one for each scale.
    pub(in crate::operations) queues: Vec<Queue>,
    /// The job's task number, and how many jobs the submission makes.
    pub(in crate::operations) number: u64,
    pub(in crate::operations) tasks: u64,
    pub(in crate::operations) sizes: InputSizes,
    pub(in crate::operations) warnings: Vec<String>,
    plan: SubmissionPlan<'a>,
    index: u64,
    own_inputs: Vec<Download>,
}

/// The bytes that a job's files take before it has written anything.
pub(in crate::operations) struct InputSizes {
    /// All the job's files, with the largest of the app's versions.
    pub(in crate::operations) starting: u64,
    /// The job's own files, those of the job whose own are largest, and the number that chooses that job.
    pub(in crate::operations) own_input: u64,
    pub(in crate::operations) largest_input: u64,
    pub(in crate::operations) largest_task: u64,
}

impl<'a> SubmissionPreview<'a> {
    pub(in crate::operations) async fn new(
        project: &Project,
        submitter: &Submitter,
        submission: &'a Submission,
        app: &App,
        files: &FileStore,
        task: Option<u64>,
    ) -> Result<SubmissionPreview<'a>> {
        submission.check_name()?;
        if let Some(name) = submission.passed_names().next() {
            crate::bail!(
                Invalid,
                "{name} comes from another batch, and a trial has only this computer's files; try an earlier stage, or \
                 fetch that batch and give a fetched file or folder as {name}=PATH"
            );
        }
        let counts_hosts = false;
        let mut surveyor = Surveyor::new(project, counts_hosts).await?;
        let mut plan = plan(&mut surveyor, submitter, submission, Purpose::LocalRun { app, files }, &[]).await?;
        let tasks = plan.members[0].request.tasks;
        let first_task = submission.first_task.unwrap_or(0);
        let task = task.unwrap_or(first_task);
        ensure!(
            (first_task..first_task + tasks).contains(&task),
            Invalid,
            "there is no task {task}; this makes {}, counted from {first_task}",
            counted(tasks, "task")
        );
        let index = task - first_task;
        let first_number = match submission.batch {
            Some(id) => find_batch(project, submitter, id).await?.next_task,
            None => first_task,
        };
        let number = first_number + index;

        let mut shared = plan.members[0].spec.layout.inputs.clone();
        shared.extend(store_all(files, &submission.inputs, submission.sticky).await?);
        let combinations = &plan.combinations;
        let own = combinations.file_positions(index).zip(submission.own_file_lists());
        let own = Vec::from_iter(own.map(|(position, list)| list[position].clone()));
        let own_inputs = store_all(files, &own, false).await?;
        let own_sizes =
            Vec::from_iter(submission.own_file_lists().map(|list| Vec::from_iter(list.iter().map(unpacked_size))));
        let own_size = |index| {
            combinations.file_positions(index).zip(&own_sizes).map(|(position, sizes)| sizes[position]).sum::<u64>()
        };
        let largest = combinations.with_largest_files(&own_sizes);
        let largest_input = own_size(largest);
        let sizes = InputSizes {
            starting: starting_size(app, &shared, &own_inputs),
            own_input: own_size(index),
            largest_input,
            largest_task: first_task + largest,
        };
        let disk = disk_bound(&plan, &shared, &[Download { size: largest_input, ..Download::default() }])?;
        let mut queues = Vec::new();
        for (position, member) in plan.members.iter().enumerate() {
            let mut queue = member.queue(project, position).await?;
            queue.cost.disk = disk;
            Arc::make_mut(&mut queue.layout).inputs = shared.clone();
            queues.push(queue);
        }

        let mut warnings = std::mem::take(&mut plan.forecast.warnings);
        warnings.retain(|warning| warning != NO_ACTIVE_HOST_WARNING);
        let obstacle = plan.forecast.feasibility.reason.take();
        warnings.extend(obstacle.map(|reason| format!("the active hosts cannot run this; {reason}")));
        Ok(SubmissionPreview { queues, number, tasks, sizes, warnings, plan, index, own_inputs })
    }

    /// Whether the app's templates apply, which they would not once the submission named a file.
    pub(in crate::operations) fn uses_templates(&self) -> bool {
        self.plan.uses_templates
    }

    /// Returns the job's payload in one of the queues. Only a scale comparison uses `host_class`.
    pub(in crate::operations) fn payload(&self, queue_index: usize, host_class: String) -> JobPayload {
        let SubmissionPlan { combinations, arguments, members, .. } = &self.plan;
        let scale = members[queue_index].request.scale.filter(|_| members.len() > 1);
        let cells = scale.map_or(Vec::new(), |scale| vec![scale.to_string(), host_class]);
        JobPayload {
            inputs: self.own_inputs.clone(),
            ..combinations.get(self.index).into_payload(arguments, self.number, &cells)
        }
    }
}

async fn store_all(store: &FileStore, files: &[NamedFile], sticky: bool) -> Result<Vec<Download>> {
    let mut stored = Vec::new();
    for file in files {
        stored.push(store.publish(&file.name, &file.source).await?);
    }
    mark_executables(&mut stored, files, sticky);
    Ok(stored)
}

fn unpacked_size(file: &NamedFile) -> u64 {
    match &file.source {
        FileSource::Path(path) => path.metadata().map_or(0, |metadata| metadata.len()),
        FileSource::Archive(packed) => packed.archive.unpacked_size,
        FileSource::Embedded(_) | FileSource::Stored { .. } => 0,
    }
}
