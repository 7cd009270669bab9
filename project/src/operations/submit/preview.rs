//! Builds one job of a submission as `submit` would, for a run on this computer. Its inputs go to a store of the
//! caller's, and nothing is written to the project.

use super::Submission;
use super::drafts::{disk_bound, mark_executables, starting_size};
use super::plan::{Purpose, SubmissionPlan, plan};
use super::survey::NO_ACTIVE_HOST_WARNING;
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
    /// The queue that the job would wait in, or for a sweep one for each scale.
    pub(in crate::operations) queues: Vec<Queue>,
    /// The job's task number, and how many jobs the submission makes.
    pub(in crate::operations) number: u64,
    pub(in crate::operations) tasks: u64,
    pub(in crate::operations) sizes: InputSizes,
    pub(in crate::operations) warnings: Vec<String>,
    plan: SubmissionPlan<'a>,
    index: usize,
    own_inputs: Vec<Download>,
}

/// The bytes that a job's files take before it has written anything.
pub(in crate::operations) struct InputSizes {
    /// All the job's files, with the largest of the app's versions.
    pub(in crate::operations) starting: u64,
    /// The job's file of `each`, the largest such file, and the index of the job that has it.
    pub(in crate::operations) own_input: u64,
    pub(in crate::operations) largest_input: u64,
    pub(in crate::operations) largest_task: usize,
}

impl<'a> SubmissionPreview<'a> {
    pub(in crate::operations) async fn new(
        project: &Project,
        submitter: &Submitter,
        submission: &'a Submission,
        app: &App,
        files: &FileStore,
        index: u64,
    ) -> Result<SubmissionPreview<'a>> {
        submission.check_name()?;
        let mut plan = plan(project, submitter, submission, Purpose::LocalRun { app, files }).await?;
        let tasks = plan.members[0].request.tasks;
        ensure!(
            index < tasks,
            Invalid,
            "there is no task {index}; this makes {}, counted from 0",
            counted(tasks, "task")
        );
        let first_number = match submission.batch {
            Some(id) => find_batch(project, submitter, id).await?.next_task,
            None => 0,
        };
        let number = first_number + index;
        let index = index as usize;

        let mut shared = plan.members[0].spec.layout.inputs.clone();
        shared.extend(store_all(files, &submission.inputs, submission.sticky).await?);
        let own_inputs = store_all(files, submission.each.get(index..=index).unwrap_or_default(), false).await?;
        let each_sizes = Vec::from_iter(submission.each.iter().map(unpacked_size));
        let largest_input = each_sizes.iter().copied().max().unwrap_or(0);
        let sizes = InputSizes {
            starting: starting_size(app, &shared, &own_inputs),
            own_input: each_sizes.get(index).copied().unwrap_or(0),
            largest_input,
            largest_task: each_sizes.iter().position(|&size| size == largest_input).unwrap_or(0),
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

    /// Returns the job's payload in one of the queues. Only a sweep uses `host_class`.
    pub(in crate::operations) fn payload(&self, queue_index: usize, host_class: String) -> JobPayload {
        let SubmissionPlan { submission, arguments, members, .. } = &self.plan;
        let scale = members[queue_index].request.scale.filter(|_| members.len() > 1);
        let cells = scale.map_or(Vec::new(), |scale| vec![scale.to_string(), host_class]);
        JobPayload {
            inputs: self.own_inputs.clone(),
            ..submission.job_payload(arguments, self.index, self.number, &cells)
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
