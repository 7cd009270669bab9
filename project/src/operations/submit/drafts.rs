//! Writes a submission's files and jobs as a draft, which is neither counted nor sent, and removes abandoned drafts.

use super::plan::{PlanPart, SubmissionPlan};
use super::stages::ParentCells;
use crate::Project;
use crate::error::ProjectError::Conflict;
use crate::error::{Context, ProjectError, Result, bail, ensure};
use crate::operations::job_spec::DEFAULT_DISK_BYTES;
use crate::operations::{MAX_CONCURRENT_FILES, NamedFile, await_deleters};
use crate::storage::check_quota;
use crate::transactions::JOBS_PER_COMMIT;
use futures::{StreamExt, TryStreamExt, stream};
use muster_db::{Draft, EachParent};
use muster_model::{App, Version};
use muster_protocol::SubmissionId;
use muster_protocol::boinc_properties::PhysicalFile;
use muster_protocol::files::{Download, JobPayload};
use muster_protocol::units::size_text;
use muster_wrapper::output_names::is_packed;
use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// A draft that has not been written to for this long is assumed to belong to a killed process.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
/// How many transactions write jobs concurrently. PostgreSQL gives each its own core.
const MAX_CONCURRENT_COMMITS: usize = 3;
/// Roughly how much of their arguments and cells the jobs of one transaction may have.
const MAX_TEXT_BYTES_PER_COMMIT: usize = 1 << 20;

pub(super) struct DraftWriter<'a> {
    pub(super) project: &'a Project,
    pub(super) stop: &'a CancellationToken,
    pub(super) progress: &'a (dyn Fn(u64) + Sync),
    /// The drafts begun so far, complete or not.
    pub(super) drafts: Vec<Draft>,
}

impl DraftWriter<'_> {
    pub(super) async fn write(&mut self, plan: &mut SubmissionPlan<'_>, earlier: &[SubmissionPlan<'_>]) -> Result<()> {
        let submission = plan.submission;
        let app = &plan.app;
        let storing = async {
            let inputs = self.store_all(&submission.inputs, submission.sticky).await?;
            let mut own = Vec::new();
            for files in submission.own_file_lists() {
                own.push(self.store_all(files, false).await?);
            }
            Ok::<_, ProjectError>((inputs, own))
        };
        let (inputs, own) = self.stop.run_until_cancelled(storing).await.context("interrupted")??;
        let template_inputs = plan.parts.iter().take(1).flat_map(|part| &part.spec.layout.inputs);
        let shared = Vec::from_iter(template_inputs.chain(&inputs).cloned().chain(plan.parents.folder_placeholders()));
        let combinations = &plan.combinations;
        let own_inputs = |index| {
            Vec::from_iter(
                combinations.file_positions(index).zip(&own).map(|(position, stored)| stored[position].clone()),
            )
        };
        let sizes = Vec::from_iter(own.iter().map(|stored| Vec::from_iter(stored.iter().map(Download::unpacked_size))));
        let disk = disk_bound(plan, &shared, &own_inputs(combinations.with_largest_files(&sizes)))?;
        let mut batch = submission.batch;
        for PlanPart { spec, cells } in &plan.parts {
            let mut spec = spec.clone();
            spec.layout.inputs = shared.clone();
            spec.cost.disk = disk;
            let stage = plan.parents.stage_plan(spec.jobs, earlier)?;
            let mut session = self.project.database.write().await?;
            let Some(draft) = session.begin_draft(batch, spec, crate::now()).await? else {
                bail!(
                    NotFound,
                    "{} has no such batch, or it is cancelled; see `muster batch list`, or leave out `batch`",
                    app.name
                );
            };
            if let Some(stage) = &stage {
                session.add_stage(&draft, stage).await?;
            }
            session.commit().await?;
            batch = Some(draft.batch);
            plan.written_tasks.push(draft.first_task..draft.first_task + draft.spec.jobs);
            self.drafts.push(draft.clone());
            // The quota now counts the shared inputs. It is checked again when the draft is published.
            let job_text_bytes = mean_text_bytes(plan, cells)?;
            let submitter = &plan.payer.association.submitter;
            let text_bytes = job_text_bytes * draft.spec.jobs;
            check_quota(self.project, &mut self.project.database.read().await?, submitter, text_bytes).await?;
            let payload = |index: usize, parent: Option<&ParentCells>| JobPayload {
                inputs: own_inputs(index as u64),
                ..combinations.child(index as u64, parent).into_payload(
                    &plan.arguments,
                    draft.first_task + index as u64,
                    cells,
                )
            };
            self.write_jobs(&draft, job_text_bytes, payload, plan, &own, stage.and_then(|stage| stage.each)).await?;
            self.ensure_stored(&Vec::from_iter(inputs.iter().zip(&submission.inputs))).await?;
        }
        plan.forecast.batch = batch;
        Ok(())
    }

    async fn write_jobs(
        &self,
        draft: &Draft,
        job_text_bytes: u64,
        payload: impl Fn(usize, Option<&ParentCells>) -> JobPayload,
        plan: &SubmissionPlan<'_>,
        own: &[Vec<Download>],
        each: Option<EachParent>,
    ) -> Result<()> {
        let count = draft.spec.jobs as usize;
        // Jobs with more than two replicas, or with much text, get proportionally smaller transactions.
        let by_replicas = 2 * JOBS_PER_COMMIT / draft.spec.replicas.max(2) as usize;
        let job_bytes = job_text_bytes as usize + size_of::<String>() * draft.spec.layout.columns.len();
        let per_commit = by_replicas.min(MAX_TEXT_BYTES_PER_COMMIT / job_bytes.max(1)).max(1);
        let lists = Vec::from_iter(plan.submission.own_file_lists());
        let write_from = async |done: usize| {
            ensure!(!self.stop.is_cancelled(), Internal, "interrupted");
            let range = done..count.min(done + per_commit);
            let parents = match each.as_ref().zip(plan.combinations.inheritance.as_ref()) {
                Some((each, inheritance)) => {
                    inheritance.cells.read(self.project, each, done as u64..range.end as u64).await?
                }
                None => HashMap::new(),
            };
            let payloads = Vec::from_iter(range.clone().map(|index| {
                payload(index, each.as_ref().and_then(|each| parents.get(&each.parent_of(index as u64)?)))
            }));
            // Others may be filling the disk at the same time. This check is one system call, outside the transaction.
            let remaining = (count - done) as u64;
            self.project.files.reserve.check_jobs(remaining, remaining * job_text_bytes)?;
            let mut session = self.project.database.write().await?;
            let extended = match session.extend_draft(draft, done as u64, &payloads, crate::now()).await {
                Ok(extended) => extended,
                Err(error) => {
                    drop(session);
                    return Err(self.find_name_clash(draft, range).await.unwrap_or(error.into()));
                }
            };
            ensure!(
                extended,
                Conflict,
                "the submission made no progress for an hour and was treated as abandoned; submit it again"
            );
            session.commit().await?;
            let used =
                crate::distinct(range.flat_map(|index| plan.combinations.file_positions(index as u64).enumerate()));
            let used =
                Vec::from_iter(used.into_iter().map(|(list, position)| (&own[list][position], &lists[list][position])));
            self.ensure_stored(&used).await?;
            (self.progress)(payloads.len() as u64);
            Ok(())
        };
        let writing = stream::iter((0..count).step_by(per_commit)).map(&write_from);
        writing.buffer_unordered(MAX_CONCURRENT_COMMITS).try_collect().await
    }

    /// Returns an error if another job already has one of these jobs' names. BOINC's tools let a job have any name,
    /// even one of the form that `submit` uses.
    async fn find_name_clash(&self, draft: &Draft, range: Range<usize>) -> Option<ProjectError> {
        let names = Vec::from_iter(range.map(|index| draft.job_name(index as u64)));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let mut session = self.project.database.read().await.ok()?;
        let name = session.job_names_among(&names).await.ok()?.pop()?;
        Some(Conflict(format!("a task from BOINC's tools has the name {name}; submit again, as a new batch")))
    }

    async fn store_all(&self, files: &[NamedFile], sticky: bool) -> Result<Vec<Download>> {
        // Many rows of a table may name the same file, which is read once.
        let mut first_by_source = HashMap::new();
        let first_of = |(index, file): (usize, &NamedFile)| *first_by_source.entry(file.source.key()).or_insert(index);
        let firsts = Vec::from_iter(files.iter().enumerate().map(first_of));
        let publishing = stream::iter((0..files.len()).filter(|&index| firsts[index] == index))
            .map(|index| self.project.files.publish(&files[index].name, &files[index].source));
        let mut published = publishing.buffered(MAX_CONCURRENT_FILES).boxed();
        let mut stored: Vec<Download> = Vec::with_capacity(files.len());
        for (file, &first) in files.iter().zip(&firsts) {
            let download = match stored.get(first) {
                Some(earlier) => Download { name: file.name.clone(), ..earlier.clone() },
                None => published.try_next().await?.context("an input was not stored")?,
            };
            stored.push(download);
            (self.progress)(1);
        }
        mark_executables(&mut stored, files, sticky);
        Ok(stored)
    }

    /// Stores again any of the files that a deleter removed before the draft referred to them.
    async fn ensure_stored(&self, files: &[(&Download, &NamedFile)]) -> Result<()> {
        await_deleters(self.project, &Vec::from_iter(files.iter().map(|(stored, _)| stored.sha256.clone()))).await?;
        let ensuring = stream::iter(0..files.len())
            .map(|index| self.project.files.ensure_published(files[index].0, &files[index].1.source));
        ensuring.buffer_unordered(MAX_CONCURRENT_FILES).boxed().try_collect().await
    }
}

/// Makes each stored input executable on hosts if its file is.
pub(super) fn mark_executables(stored: &mut [Download], files: &[NamedFile], sticky: bool) {
    for (download, _) in stored.iter_mut().zip(files).filter(|(_, file)| file.source.is_executable()) {
        // A client keeps one file mode for each name, and another job may use the same content as plain data.
        let name = download.client_name("runnable");
        download.physical = Some(PhysicalFile { name, sticky, executable: true, ..PhysicalFile::default() }.into());
    }
}

/// Returns the disk space that each job may use. `job_inputs` are those of the job whose own are largest.
/// Fails if that job's files alone would exceed it.
pub(super) fn disk_bound(plan: &SubmissionPlan<'_>, shared: &[Download], job_inputs: &[Download]) -> Result<u64> {
    let submission = plan.submission;
    let input_bytes = starting_size(&plan.app, shared, job_inputs);
    // A template's size limits are often far above the real sizes, so its outputs count only if `max_output` is
    // given.
    let outputs = match submission.max_output {
        Some(_) => plan.members.first().map_or(0, |member| member.spec.layout.outputs.len()),
        None => submission.output_names().count(),
    } as u64;
    // A folder or a pattern is on the disk twice, since the wrapper packs it there.
    let outputs = outputs + submission.output_names().filter(|name| is_packed(name)).count() as u64;
    let disk = plan
        .disk
        .unwrap_or((input_bytes + DEFAULT_DISK_BYTES).saturating_add(outputs.saturating_mul(submission.max_output())));
    ensure!(
        disk >= input_bytes,
        Invalid,
        "`disk` is below the {} that a task's program and inputs take; raise it",
        size_text(input_bytes)
    );
    Ok(disk)
}

/// Returns about the mean size of the arguments and cells that are stored with each job.
fn mean_text_bytes(plan: &SubmissionPlan<'_>, part_cells: &[String]) -> Result<u64> {
    let mean = plan.combinations.sample(|combination| {
        let payload = combination.into_payload(&plan.arguments, plan.forecast.tasks, part_cells);
        Ok(payload.arguments.iter().chain(&payload.cells).map(String::len).sum())
    })?;
    Ok(mean as u64)
}

/// Returns the most disk space that a job takes before it has written anything.
pub(super) fn starting_size(app: &App, inputs: &[Download], job_inputs: &[Download]) -> u64 {
    let package = |version: &Version| version.package.size_in_slot(&version.platform);
    let program = app.live_versions().map(package).max().unwrap_or(0);
    program + inputs.iter().chain(job_inputs).map(Download::unpacked_size).sum::<u64>()
}

pub(super) async fn discard(project: &Project, draft: SubmissionId) -> Result<()> {
    loop {
        let mut session = project.database.write().await?;
        let more = session.discard_draft(draft, JOBS_PER_COMMIT).await?;
        session.commit().await?;
        if !more {
            return Ok(());
        }
    }
}

pub async fn discard_abandoned_drafts(project: &Project) -> Result<()> {
    let drafts = project.database.read().await?.drafts_idle_since(crate::now() - ABANDONED_AFTER).await?;
    for draft in drafts {
        discard(project, draft).await?;
        tracing::info!(submission = %draft, "removed a submission that was never finished");
    }
    Ok(())
}
