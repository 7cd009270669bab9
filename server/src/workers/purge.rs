//! Moves finished jobs out of the database and into the archives.

use super::archive::{Archive, ArchiveOptions};
use super::archive_records::ArchiveRecords;
use super::context::WorkerContext;
use super::job_handler::{JobAction, JobHandler, JobTransaction};
use super::job_poller::JobPoller;
use super::main_loop::run;
use muster_project::error::Result;
use muster_protocol::Time;
use muster_validator::Job;
use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

const TRICKLES_PER_STEP: usize = 1000;

#[derive(Clone, Default)]
pub struct PurgeOptions {
    /// The minimum time since a job's files were deleted.
    pub min_age: Duration,
    /// `None` writes no archive.
    pub archive: Option<ArchiveOptions>,
}

struct Purge(Mutex<Option<Archive>>);

pub(super) async fn purge(worker: &Arc<WorkerContext>) -> Result<()> {
    let options = &worker.options;
    let archive = if options.dry_run { None } else { options.purge.archive };
    let archive = archive.map(|options| Archive::new(&worker.project.folder, options));
    run(worker, JobPoller::new(Purge(archive.into()))).await?;
    let mut more = options.app.is_none() && options.filter == Default::default() && !options.dry_run;
    while more && !worker.stop.is_cancelled() {
        let mut session = worker.project.database.write().await?;
        let removed = session.purge_trickles(worker.due_until() - options.purge.min_age, TRICKLES_PER_STEP).await?;
        session.commit().await?;
        worker.count("trickles", removed);
        more = removed == TRICKLES_PER_STEP;
    }
    Ok(())
}

impl JobHandler for Purge {
    type Finding = ();

    fn cutoff(&self, worker: &WorkerContext) -> Time {
        worker.due_until() - worker.options.purge.min_age
    }

    async fn plan(&self, transaction: &mut JobTransaction<'_>, jobs: &mut [Job]) -> Result<Vec<JobAction<()>>> {
        let outputs = transaction.session.output_records_of_loaded(jobs).await?;
        let with_files: HashSet<_> =
            outputs.iter().filter(|(_, output)| !output.deleted).map(|((instance, _), _)| instance.job).collect();
        let action = |job: &mut Job| {
            // An overdue instance has uploaded since the files were deleted. Purging would orphan its file.
            if with_files.contains(&job.id) {
                job.retention.delete_at.get_or_insert(transaction.now);
            }
            if job.can_be_purged() { JobAction::Apply(()) } else { JobAction::Skip }
        };
        Ok(jobs.iter_mut().map(action).collect())
    }

    async fn apply(&self, transaction: &mut JobTransaction<'_>, jobs: &mut [Job], _: &[&()]) -> Result<()> {
        let ids: Vec<_> = jobs.iter().map(|job| job.id).collect();
        let session = &mut transaction.session;
        let details = session.details_of(&ids).await?;
        let outputs = session.output_records_of_loaded(jobs).await?;
        let entries = session.ledger_entries_of(&ids).await?;
        session.purge_jobs(jobs, &entries, transaction.now).await?;
        jobs.iter().for_each(|job| transaction.worker.report_dry_run(format_args!("{}: purge", job.name)));
        let instances: usize = jobs.iter().map(|job| job.instances.len()).sum();
        transaction.counts.extend([("workunits", jobs.len()), ("results", instances)]);

        // Archive after the deletion but before its commit. A failed deletion then archives nothing, and no deletion is
        // committed without being archived.
        let config = transaction.worker.project.config();
        let app = transaction.app;
        let teams = entries.iter().filter_map(|entry| Some((entry.grant.instance, entry.team?))).collect();
        let records = ArchiveRecords { config: &config, app, details: &details, outputs: &outputs, teams: &teams };
        match &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(archive) => tokio::task::block_in_place(|| archive.add(jobs, &records, transaction.now)),
            None => Ok(()),
        }
    }
}
