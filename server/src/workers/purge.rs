//! Moves finished jobs out of the database and into the archives.

use super::archive::{Archive, ArchiveOrders};
use super::boinc_form::Archived;
use super::errands::run;
use super::job_crew::JobCrew;
use super::job_duty::{Course, JobDuty, Step};
use super::shift::Shift;
use anyhow::Result;
use muster_protocol::Time;
use muster_validator::Job;
use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

const TRICKLES_PER_STEP: usize = 1000;

#[derive(Clone, Default)]
pub struct PurgeOrders {
    /// The minimum time since a job's files were deleted.
    pub least_age: Duration,
    /// `None` writes no archive.
    pub archive: Option<ArchiveOrders>,
}

struct Purge(Mutex<Option<Archive>>);

pub(super) async fn purge(worker: &Arc<Shift>) -> Result<()> {
    let options = &worker.orders;
    let archive =
        options.purge.archive.filter(|_| !options.dry_run).map(|options| Archive::new(&worker.project.folder, options));
    run(worker, JobCrew::new(Purge(archive.into()))).await?;
    let mut more = options.app.is_none() && options.filter == Default::default() && !options.dry_run;
    while more && !worker.stop.is_cancelled() {
        let mut session = worker.project.database.write().await?;
        let removed = session.purge_trickles(worker.due_until() - options.purge.least_age, TRICKLES_PER_STEP).await?;
        session.commit().await?;
        worker.count("trickles", removed);
        more = removed == TRICKLES_PER_STEP;
    }
    Ok(())
}

impl JobDuty for Purge {
    type Finding = ();

    fn horizon(&self, worker: &Shift) -> Time {
        worker.due_until() - worker.orders.purge.least_age
    }

    async fn plan(&self, transaction: &mut Step<'_>, jobs: &mut [Job]) -> Result<Vec<Course<()>>> {
        let outputs = transaction.session.outputs_of_loaded(jobs).await?;
        let with_files: HashSet<_> =
            outputs.iter().filter(|(_, output)| !output.deleted).map(|((instance, _), _)| instance.job).collect();
        let action = |job: &mut Job| {
            // An overdue instance has uploaded since the files were deleted. Purging would orphan its file.
            if with_files.contains(&job.id) {
                job.keeping.delete_at.get_or_insert(transaction.now);
            }
            if job.can_be_purged() { Course::Settle(()) } else { Course::Skip }
        };
        Ok(jobs.iter_mut().map(action).collect())
    }

    async fn settle(&self, transaction: &mut Step<'_>, jobs: &mut [Job], _: &[&()]) -> Result<()> {
        let ids: Vec<_> = jobs.iter().map(|job| job.id).collect();
        let session = &mut transaction.session;
        let details = session.details_of(&ids).await?;
        let outputs = session.outputs_of_loaded(jobs).await?;
        let entries = session.entries_of(&ids).await?;
        session.purge_jobs(jobs, &entries, transaction.now).await?;
        jobs.iter().for_each(|job| transaction.shift.foresee(format_args!("{}: purge", job.name)));
        transaction
            .counts
            .extend([("workunits", jobs.len()), ("results", jobs.iter().map(|job| job.instances.len()).sum())]);

        // Archive after the deletion but before its commit. A failed deletion then archives nothing, and no deletion is
        // committed without being archived.
        let config = transaction.shift.project.config();
        let app = transaction.app;
        let teams = entries.iter().filter_map(|entry| Some((entry.grant.instance, entry.team?))).collect();
        let records = Archived { config: &config, app, details: &details, outputs: &outputs, teams: &teams };
        match &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(archive) => tokio::task::block_in_place(|| archive.add(jobs, &records, transaction.now)),
            None => Ok(()),
        }
    }
}
