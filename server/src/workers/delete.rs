//! Deletes outputs that are no longer needed, and releases inputs. The decision is committed before any deletion.

use super::archive_records::job_xml;
use super::backups::await_backups;
use super::context::WorkerContext;
use super::job_handler::{JobAction, JobHandler, JobOutputs, JobTransaction};
use super::like_pattern::LikePattern;
use muster_db::{Chunk, OutputKey, StoredOutput};
use muster_model::App;
use muster_project::error::Result;
use muster_project::files::sha256_hex;
use muster_project::scripts::worker_error::WorkerError;
use muster_protocol::Time;
use muster_protocol::group::RESULTS_POSITION;
use muster_validator::{InstanceState, Job, RetentionPolicy, RetentionState};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct DeleteOptions {
    /// How long to keep fetched outputs. `None` uses the project's setting.
    pub keep_fetched: Option<Duration>,
    pub keep_inputs: bool,
    pub keep_outputs: bool,
    /// Selects jobs by their XML, in the form that the archive has.
    pub pattern: Option<LikePattern>,
    /// A mirror to delete unused downloads from, in place of the store.
    pub download_folder: Option<PathBuf>,
    /// Also look through the whole store for files that the database does not know.
    pub orphans: bool,
}

pub(super) struct Delete;

type Outputs = Vec<(OutputKey, StoredOutput)>;

pub(super) fn retention(worker: &WorkerContext) -> RetentionPolicy {
    let upkeep = worker.project.config().maintenance;
    let options = &worker.options.delete;
    let after_fetch = options.keep_fetched.or(upkeep.keep_fetched);
    let DeleteOptions { keep_inputs, keep_outputs, .. } = *options;
    RetentionPolicy { after_report: upkeep.delete_delay, after_fetch, keep_inputs, keep_outputs, keep_answer: false }
}

/// Returns the latest `delete_at` that this retention setting could move earlier.
pub(super) fn latest_to_review(retention: RetentionPolicy) -> Time {
    let awaiting = RetentionState::AWAITS_RETENTION_PERIOD;
    if retention.after_fetch.is_some() { awaiting } else { awaiting - Duration::from_millis(1) }
}

fn output_keys(job: &Job, number: u32) -> impl Iterator<Item = OutputKey> {
    (0..job.layout.outputs.len() as u32).map(move |position| (job.key(number), position))
}

/// Returns the outputs that the job no longer needs and that are not yet deleted.
fn deletable_outputs(worker: &WorkerContext, job: &Job, stored: &HashMap<OutputKey, StoredOutput>) -> Outputs {
    if worker.options.delete.keep_outputs {
        return Vec::new();
    }
    // The leader of a group that was never reported may hold the group's upload.
    let with_upload = |number| output_keys(job, number).chain([(job.key(number), RESULTS_POSITION)]);
    let keys = job.instances_with_unneeded_outputs().flat_map(with_upload);
    keys.filter_map(|key| Some((key, stored.get(&key).filter(|output| !output.deleted)?.clone()))).collect()
}

fn release_files(worker: &WorkerContext, job: &mut Job, outputs: &JobOutputs, now: Time) -> Outputs {
    let policy = RetentionPolicy { keep_answer: outputs.awaited.contains(&job.id), ..retention(worker) };
    if job.release_unneeded_files(policy, now) { deletable_outputs(worker, job, &outputs.stored) } else { Vec::new() }
}

/// Returns the paths of the job's outputs that stay. A deletable output may share them.
fn kept_paths<'a>(job: &Job, stored: &'a HashMap<OutputKey, StoredOutput>, deletable: &Outputs) -> HashSet<&'a String> {
    let keys = job.instances.iter().flat_map(|instance| output_keys(job, instance.number));
    let kept = keys.filter(|key| deletable.iter().all(|(other, _)| other != key)).filter_map(|key| stored.get(&key));
    kept.filter(|output| !output.deleted).flat_map(StoredOutput::paths).collect()
}

/// Returns the canonical outputs that must be intact before any other output is deleted. Until they are collected, the
/// matching outputs of other valid instances could replace them.
fn replaceable_outputs<'a>(job: &Job, stored: &'a HashMap<OutputKey, StoredOutput>) -> Vec<&'a StoredOutput> {
    let has_other_valid = job.instances.iter().filter(|instance| instance.state == InstanceState::Valid).count() > 1;
    let canonical = job.progress.canonical.filter(|_| has_other_valid && job.retention.cleared_at.is_none());
    let keys = canonical.into_iter().flat_map(|number| output_keys(job, number));
    keys.filter_map(|key| stored.get(&key)).filter(|output| output.sha256.is_some()).collect()
}

/// Whether the outputs can be deleted at once: no file is to be removed or checked, and no answer is known to be damaged.
fn needs_no_run(job: &Job, stored: &HashMap<OutputKey, StoredOutput>, deletable: &Outputs) -> bool {
    let kept = kept_paths(job, stored, deletable);
    // An output in the database may be the spare of one in the store, which must be checked first.
    let is_spared = |chunk: &Chunk| chunk.path.as_ref().map_or(kept.is_empty(), |path| kept.contains(path));
    deletable.iter().flat_map(|(_, output)| &output.chunks).all(is_spared)
        && !replaceable_outputs(job, stored).into_iter().any(is_damaged_in_database)
}

fn is_damaged_in_database(output: &StoredOutput) -> bool {
    output.paths().next().is_none() && output.sha256 != Some(sha256_hex(&output.content().unwrap_or_default()))
}

async fn check_canonical_outputs(
    worker: &WorkerContext,
    job: &Job,
    stored: &HashMap<OutputKey, StoredOutput>,
) -> Result<()> {
    for output in replaceable_outputs(job, stored) {
        worker.project.files.check_content(output).await?;
    }
    Ok(())
}

impl JobHandler for Delete {
    /// The outputs that were deleted from the store.
    type Finding = Outputs;

    /// A single pass may use a shorter retention for fetched outputs than the one their deletion was scheduled with.
    fn cutoff(&self, worker: &WorkerContext) -> Time {
        if worker.is_one_pass() { latest_to_review(retention(worker)) } else { worker.due_until() }
    }

    async fn plan(&self, transaction: &mut JobTransaction<'_>, jobs: &mut [Job]) -> Result<Vec<JobAction<Outputs>>> {
        let worker = transaction.worker;
        let outputs = transaction.outputs(jobs).await?;
        let action = |job: &mut Job| {
            let pattern = worker.options.delete.pattern.as_ref();
            if pattern.is_some_and(|pattern| !pattern.matches(&job_xml(job, &worker.project.config()))) {
                return JobAction::Skip;
            }
            let before = job.retention;
            let deletable = release_files(worker, job, &outputs, transaction.now);
            let releases = job.retention.inputs_released && !before.inputs_released && job.has_inputs();
            if releases || !deletable.is_empty() || job.retention.cleared_at != before.cleared_at {
                let inputs = if releases { ", and its inputs unless they are used elsewhere" } else { "" };
                worker.report_dry_run(format_args!("{}: delete {} of its outputs{inputs}", job.name, deletable.len()));
                transaction.counts.push(("workunits", 1));
            }
            match deletable.is_empty() {
                true if job.retention == before => JobAction::Skip,
                false if !worker.options.dry_run && !needs_no_run(job, &outputs.stored, &deletable) => JobAction::Lease,
                _ => JobAction::Apply(deletable),
            }
        };
        Ok(jobs.iter_mut().map(action).collect())
    }

    async fn run_leased(
        &self,
        worker: &WorkerContext,
        _: &App,
        jobs: &[Job],
    ) -> Result<Vec<(Outputs, Option<WorkerError>)>> {
        if !await_backups(worker).await? {
            return Ok(vec![(Vec::new(), None); jobs.len()]);
        }
        let stored = worker.project.database.poll().await?.outputs_of_loaded(jobs).await?;
        // In a store that is not mounted, every file would seem to be gone already.
        if let Err(error) = worker.project.files.owner().await {
            let error = WorkerError::transient("an output cannot be deleted", format!("{error:#}"));
            return Ok(vec![(Vec::new(), Some(error)); jobs.len()]);
        }
        let mut found = Vec::new();
        let mut paths = Vec::new();
        for job in jobs {
            if let Err(error) = check_canonical_outputs(worker, job, &stored).await {
                let cause = "a task's answer cannot be read, so the outputs that agreed with it are kept";
                found.push((Vec::new(), Some(WorkerError::transient(cause, format!("{error:#}")))));
                continue;
            }
            let deletable = deletable_outputs(worker, job, &stored);
            let kept = kept_paths(job, &stored, &deletable);
            paths.extend(
                deletable.iter().flat_map(|(_, output)| output.paths()).filter(|path| !kept.contains(path)).cloned(),
            );
            found.push((deletable, None));
        }
        let paths = muster_project::distinct(paths.into_iter());
        let outcomes = worker.project.files.delete_chunks(paths.clone()).await?;
        let errors: HashMap<_, _> =
            paths.into_iter().zip(outcomes).filter_map(|(path, outcome)| Some((path, outcome.err()?))).collect();
        for (removed, job_error) in &mut found {
            removed.retain(|(_, output)| {
                let Some(error) = output.paths().find_map(|path| errors.get(path)) else { return true };
                *job_error = Some(WorkerError::transient("an output cannot be deleted", format!("{error:#}")));
                false
            });
        }
        Ok(found)
    }

    async fn apply(&self, transaction: &mut JobTransaction<'_>, jobs: &mut [Job], findings: &[&Outputs]) -> Result<()> {
        if findings.iter().all(|removed| removed.is_empty()) && jobs.iter().all(|job| job.retention.delete_at.is_none())
        {
            return Ok(());
        }
        let outputs = transaction.outputs(jobs).await?;
        let mut deleted = Vec::new();
        for (job, removed) in jobs.iter_mut().zip(findings) {
            // An output uploaded meanwhile is a different file, and is left for the next run.
            let deletable = release_files(transaction.worker, job, &outputs, transaction.now);
            let (done, remaining): (Outputs, Outputs) =
                deletable.into_iter().partition(|output| removed.contains(output));
            if !remaining.is_empty() {
                job.retention.delete_at = Some(transaction.now);
            }
            for (key, output) in done {
                transaction.session.count_output(job.batch, key.1, outputs.stored.get(&key), &output.into_deleted());
                deleted.push(key);
            }
        }
        transaction.counts.push(("outputs", deleted.len()));
        Ok(transaction.session.mark_outputs_deleted(&deleted).await?)
    }
}
