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

pub(super) async fn purge(shift: &Arc<Shift>) -> Result<()> {
    let orders = &shift.orders;
    let archive =
        orders.purge.archive.filter(|_| !orders.dry_run).map(|orders| Archive::new(&shift.project.folder, orders));
    run(shift, JobCrew::new(Purge(archive.into()))).await?;
    let mut more = orders.app.is_none() && orders.filter == Default::default() && !orders.dry_run;
    while more && !shift.stop.is_cancelled() {
        let mut session = shift.project.database.write().await?;
        let removed = session.purge_trickles(shift.due_until() - orders.purge.least_age, TRICKLES_PER_STEP).await?;
        session.commit().await?;
        shift.count("trickles", removed);
        more = removed == TRICKLES_PER_STEP;
    }
    Ok(())
}

impl JobDuty for Purge {
    type Finding = ();

    fn horizon(&self, shift: &Shift) -> Time {
        shift.due_until() - shift.orders.purge.least_age
    }

    async fn plan(&self, step: &mut Step<'_>, jobs: &mut [Job]) -> Result<Vec<Course<()>>> {
        let outputs = step.session.outputs_of_loaded(jobs).await?;
        let with_files: HashSet<_> =
            outputs.iter().filter(|it| !it.1.deleted).map(|((instance, _), _)| instance.job).collect();
        let course = |job: &mut Job| {
            // An overdue instance has uploaded since the files were deleted. Purging would orphan its file.
            if with_files.contains(&job.id) {
                job.keeping.delete_at.get_or_insert(step.now);
            }
            if job.can_be_purged() { Course::Settle(()) } else { Course::Skip }
        };
        Ok(jobs.iter_mut().map(course).collect())
    }

    async fn settle(&self, step: &mut Step<'_>, jobs: &mut [Job], _: &[&()]) -> Result<()> {
        let (ids, session): (Vec<_>, _) = (jobs.iter().map(|job| job.id).collect(), &mut step.session);
        let details = session.details_of(&ids).await?;
        let outputs = session.outputs_of_loaded(jobs).await?;
        let entries = session.entries_of(&ids).await?;
        session.purge_jobs(jobs, &entries, step.now).await?;
        jobs.iter().for_each(|job| step.shift.foresee(format_args!("{}: purge", job.name)));
        step.counts.extend([("workunits", jobs.len()), ("results", jobs.iter().map(|job| job.instances.len()).sum())]);

        // Archive after the deletion but before its commit. A failed deletion then archives nothing, and no deletion is
        // committed without being archived.
        let config = step.shift.project.config();
        let app = step.app;
        let teams = entries.iter().filter_map(|entry| Some((entry.grant.instance, entry.team?))).collect();
        let archived = Archived { config: &config, app, details: &details, outputs: &outputs, teams: &teams };
        match &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(archive) => tokio::task::block_in_place(|| archive.add(jobs, &archived, step.now)),
            None => Ok(()),
        }
    }
}
